//! Tries a campaign's stored findings on the build that is about to be fuzzed.

use campaign::{Rechecked, Supervisor};
use store::{BuildName, Finding, State, Tried};
use vm::Cause;

use super::fuzzer::KernelFuzzer;
use super::pump::Stopped;
use crate::Result;
use crate::proof::{Met, Plan, Retry, Standing};
use crate::repro::history::{self, WHILE_BOOTING};
use crate::repro::{Header, Origin, is_retriable};

impl KernelFuzzer<'_, '_> {
    /// A check tries every finding, and cannot pass while one is unclear. Any other run tries only
    /// what is new to this build, and goes on whatever it learns.
    pub fn try_finding(
        &self,
        finding: &Finding,
        supervisor: &mut Supervisor<'_>,
    ) -> Result<Rechecked> {
        let is_check = self.options.run.is_check;
        if !is_check && !self.is_worth_trying(finding) {
            return Ok(Rechecked::Settled);
        }
        let id = &finding.id;
        supervisor.note(&format!("trying finding {id}: {}", finding.title));
        let rechecked = match self.judge_by_boot(finding, supervisor)? {
            Some(rechecked) => rechecked,
            None => self.try_programs(finding, supervisor)?,
        };
        Ok(if is_check {
            rechecked
        } else {
            Rechecked::Settled
        })
    }

    fn is_worth_trying(&self, finding: &Finding) -> bool {
        let identity = self.build.identity.trim_end_matches("-blind");
        let is_this =
            |it: &Option<BuildName>| it.as_ref().is_some_and(|it| it.identity == identity);
        let was_seen_here = match &finding.last_seen_on {
            None => Origin::read(finding).is_some_and(|it| it.is_build(identity)),
            seen => is_this(seen),
        };
        let is_known =
            is_this(&finding.last_tried_on) || was_seen_here && finding.state != State::Fixed;
        self.options.retries_findings && is_retriable(finding) && !is_known
    }

    fn note(&self, finding: &Finding, tried: Tried<'_>) -> Result<()> {
        (finding.clone()).note_tried(&(self.provenance)().name, tried)
    }

    /// This run's own boot was the test, and only its first report is seen. `None` if that does
    /// not settle it.
    fn judge_by_boot(
        &self,
        finding: &Finding,
        supervisor: &mut Supervisor<'_>,
    ) -> Result<Option<Rechecked>> {
        let id = &finding.id;
        if !finding.histories().iter().any(|it| it == WHILE_BOOTING) {
            return Ok(None);
        }
        match &self.boot_report {
            Some(title) if finding.is_titled(title) => self.note(finding, Tried::Recurred)?,
            Some(title) => {
                let why = format!("may be hidden behind {title}");
                supervisor.note(&format!("finding {id} {why}"));
                self.note(finding, Tried::Unclear(&format!("it {why}")))?;
                return Ok(Some(Rechecked::Unclear));
            }
            None if history::needs_only_a_boot(finding) => {
                supervisor.note(&format!("finding {id} is gone: the kernel boots quietly"));
                self.note(finding, Tried::Absent)?;
            }
            None => return Ok(None),
        }
        Ok(Some(Rechecked::Settled))
    }

    /// Records any report as an occurrence.
    fn try_programs(
        &self,
        finding: &Finding,
        supervisor: &mut Supervisor<'_>,
    ) -> Result<Rechecked> {
        let mut setting = self.options.setting.clone();
        setting.guest.accelerator = Some(self.shared.machine.accelerator());
        setting.guest.console_log = None;
        if setting.guest.modules.is_empty() {
            setting.guest.modules = Header::of(finding).unwrap_or_default().needs.guest.modules;
        }
        let retry = Retry {
            finding,
            kernel: self.kernel,
            calls: self.shared.calls,
            setting: &setting,
            stop: self.stop,
        };
        // Fixed findings pile up, and most that come back do so at once.
        let is_glance = finding.state == State::Fixed && !self.options.run.is_check;
        let needed = if is_glance { 1 } else { retry.guests_needed() };
        let plan = Plan {
            repeats: 1,
            goes_on: &|tally| tally.masked == 0 && tally.is_open(needed),
        };
        let mut standing = retry.tally(&plan)?.standing(needed);
        if let Standing::Hidden(met) = &mut standing {
            self.shared.namer.name(&mut met.stop.cause);
        }
        standing.note(finding, &(self.provenance)().name)?;
        let (id, doubt) = (&finding.id, standing.doubt());
        match standing {
            Standing::Absent => {
                supervisor.note(&format!("finding {id} is gone: its reproducer runs clean"));
            }
            Standing::Recurs(met) | Standing::Hidden(met) => self.record_met(met, supervisor)?,
            Standing::Lacking(_) | Standing::Unclear(_) => {}
        }
        let Some(why) = doubt else {
            return Ok(Rechecked::Settled);
        };
        let text = format!("finding {id} may still be there: {why}");
        text.lines().for_each(|line| supervisor.note(line));
        Ok(Rechecked::Unclear)
    }

    fn record_met(&self, met: Met, supervisor: &mut Supervisor<'_>) -> Result<()> {
        let mut stopped = Stopped::new(*met.stop, met.programs);
        self.shared.namer.name(&mut stopped.cause);
        match &stopped.cause {
            Cause::Report(report) if self.options.ignores(&report.title) => Ok(()),
            _ => self.record_stop(stopped, supervisor),
        }
    }
}
