//! Tries a campaign's stored findings on the build that is about to be fuzzed.

use std::time::Duration;

use campaign::{Rechecked, Supervisor};
use store::Finding;
use vm::{Cause, GuestOptions, Stop};

use super::fuzzer::KernelFuzzer;
use super::pump::Stopped;
use crate::proof::{Check, Verdict};
use crate::repro::{Case, Header, Lab, Machines, PROGRAM_FILE, history};
use crate::{Error, Result};

/// Last programs that are quiet prove nothing, so one guest is enough to see whether they are.
const GUESTS_WITHOUT_REPRODUCER: u32 = 1;
const NO_REPRODUCER: &str = "it has no reproducer";
/// Stands in the place of the last programs, for a report that needed none.
pub const WHILE_BOOTING: &str = "# No program had run: the kernel was booting.\n";

enum Standing {
    Gone,
    /// It did not recur, but may still be there, for this reason.
    Unclear(String),
    /// The kernel made a report, in these programs. It may be of another bug.
    Reported(Box<Stop>, String),
}

impl KernelFuzzer<'_, '_> {
    /// Records any report as an occurrence.
    pub fn try_finding(
        &self,
        finding: &Finding,
        supervisor: &mut Supervisor<'_>,
    ) -> Result<Rechecked> {
        let id = &finding.id;
        supervisor.note(&format!("trying finding {id}: {}", finding.title));
        if finding.histories().iter().any(|it| it == WHILE_BOOTING) {
            // This run's own boot was the test. Only its first report is seen.
            match &self.boot_report {
                Some(title) if finding.is_titled(title) => return Ok(Rechecked::Settled),
                Some(title) => {
                    supervisor.note(&format!("finding {id} may be hidden behind {title}"));
                    return Ok(Rechecked::Unclear);
                }
                None if finding.histories().iter().all(|it| it == WHILE_BOOTING) => {
                    supervisor.note(&format!("finding {id} is gone: the kernel boots quietly"));
                    return Ok(Rechecked::Settled);
                }
                None => {}
            }
        }
        let why = match self.standing(finding)? {
            Standing::Gone => {
                supervisor.note(&format!("finding {id} is gone: its reproducer runs clean"));
                return Ok(Rechecked::Settled);
            }
            Standing::Unclear(why) => why,
            Standing::Reported(stop, programs) => {
                let title = |cause: &Cause| match cause {
                    Cause::Report(report) => report.title.clone(),
                    Cause::Lost(_) => String::new(),
                };
                let mut stopped = Stopped::new(*stop, programs);
                let is_same = finding.is_titled(&title(&stopped.cause));
                self.shared.namer.name(&mut stopped.cause);
                let why = format!("its guest first {}", stopped.cause);
                if !self.options.ignores(&title(&stopped.cause)) {
                    self.record_stop(stopped, supervisor)?;
                }
                if is_same {
                    return Ok(Rechecked::Settled);
                }
                why
            }
        };
        let text = format!("finding {id} may still be there: {why}");
        text.lines().for_each(|line| supervisor.note(line));
        Ok(Rechecked::Unclear)
    }

    /// The run's options, with the accelerator that it has settled on.
    fn guest(&self) -> GuestOptions {
        GuestOptions {
            accelerator: Some(self.shared.machine.accelerator()),
            console_log: None,
            ..self.options.setting.guest.clone()
        }
    }

    /// Fails only if it is interrupted.
    fn standing(&self, finding: &Finding) -> Result<Standing> {
        let tried = match finding.attachment(PROGRAM_FILE) {
            Ok(Some(text)) => self.try_reproducer(finding, &text),
            Ok(None) => self.try_last_programs(finding),
            Err(error) => Err(unusable(error)),
        };
        match tried {
            Err(error) if !error.is_interrupted() => Ok(Standing::Unclear(error.to_string())),
            tried => tried,
        }
    }

    fn try_reproducer(&self, finding: &Finding, text: &str) -> Result<Standing> {
        let header = Header::parse(text).map_err(unusable)?;
        let mut needs = header.clone().unwrap_or_default().needs;
        needs.guest = match &header {
            Some(header) => self.on_this_build(&header.needs.guest),
            None => self.guest(),
        };
        let case = Case::parse(&self.shared.calls.target, text, needs).map_err(unusable)?;
        let mut header = header.unwrap_or_default();
        header.title.get_or_insert_with(|| finding.title.clone());
        self.check(&header, &case, None)
    }

    fn try_last_programs(&self, finding: &Finding) -> Result<Standing> {
        for text in finding.histories() {
            let Some(program) = history::parse(&self.shared.calls.target, &text).pop() else {
                continue;
            };
            let case = Case::plain(program, self.guest());
            let header = Header {
                title: Some(finding.title.clone()),
                ..Header::default()
            };
            let standing = self.check(&header, &case, Some(GUESTS_WITHOUT_REPRODUCER));
            if matches!(standing, Ok(Standing::Reported(..)))
                || standing.as_ref().is_err_and(Error::is_interrupted)
            {
                return standing;
            }
        }
        Ok(Standing::Unclear(NO_REPRODUCER.into()))
    }

    /// The run's modules and set-up program belong to the build, and take the place of older ones.
    fn on_this_build(&self, needed: &GuestOptions) -> GuestOptions {
        let (mut guest, run) = (needed.clone(), self.guest());
        if !guest.modules.is_empty() && !run.modules.is_empty() {
            guest.modules.clone_from(&run.modules);
        }
        if guest.setup.is_some() && run.setup.is_some() {
            guest.setup.clone_from(&run.setup);
        }
        let more = run.append.iter().filter(|it| !needed.append.contains(it));
        guest.append.extend(more.cloned());
        guest.blind = run.blind;
        guest
    }

    fn check(&self, header: &Header, case: &Case, guests: Option<u32>) -> Result<Standing> {
        let (machines, guest) = (Machines::default(), self.guest());
        let mut lab = Lab::new(&machines, self.kernel, self.shared.calls, &guest, self.stop);
        lab.longest_trial = Duration::MAX;
        lab.expect(header);
        let check = Check {
            kernel: self.kernel,
            calls: self.shared.calls,
            header,
            case,
            guests,
        };
        check.can_tell()?;
        let mut checked = check.run(&mut lab, &mut |_| {})?;
        let stop = checked.trials.pop().and_then(|trial| trial.stop);
        Ok(match (stop, checked.verdict) {
            (Some(stop), _) if matches!(stop.cause, Cause::Report(_)) => {
                Standing::Reported(stop, case.to_text(&self.shared.calls.target))
            }
            (Some(stop), _) => Standing::Unclear(format!("the guest {}", stop.cause)),
            (None, Verdict::Unclear(why)) => Standing::Unclear(why),
            (None, _) => Standing::Gone,
        })
    }
}

fn unusable(why: impl std::fmt::Display) -> Error {
    Error::bad_input(format!("its {PROGRAM_FILE} cannot be used: {why}"))
}
