//! The search on a kernel, as the run loop sees it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use base::text::{count, safe_line};
use base::{Error, Result, with_help};
use campaign::{Checkpoint, Due, Fuzzer, Rechecked, Storable, Supervisor};
use fleet::Delivery;
use kbuild::Kernel;
use store::{Build, Finding, Run};
use vm::Cause;

use super::memory::Memory;
use super::pump::{News, Shared, Stopped};
use super::search::Search;
use super::subject::Subject;
use super::unreached::Unreached;
use super::{FuzzOptions, entries};
use crate::bugs::Bugs;
use crate::repro::{Origin, Sighting, inbox};
use crate::{Focus, KernelFigures, Provenance};

/// Holds the console and programs of the latest guest that stopped with no report.
const LOST_GUEST_FILE: &str = "lost-guest.log";
/// From the first result on. The calls that are likely to reach a focus are tried first.
const FOCUS_PATIENCE: Duration = Duration::from_secs(10);

pub struct KernelFuzzer<'s, 't> {
    pub options: &'s FuzzOptions,
    pub shared: &'s Shared<'t>,
    pub kernel: &'s Kernel,
    pub stop: &'s AtomicBool,
    pub news: Receiver<News>,
    pub build: Build,
    pub provenance: &'s dyn Fn() -> Provenance,
    pub bugs: Arc<Bugs>,
    /// By `CallId`: why a peer's program may not make the call.
    pub reasons: Vec<Option<String>>,
    /// The title of what the first guest reported while it booted.
    pub boot_report: Option<String>,
    /// The focus, until a call has reached it or the user has been told that none has.
    pub unreached_focus: Option<Arc<Focus>>,
    pub unreached_lines: Option<Unreached<'t>>,
}

impl Storable for Subject<'_> {
    fn text(&self) -> String {
        self.save()
    }

    fn delivery(&self) -> Option<u64> {
        self.delivery
    }
}

impl<'t> Fuzzer for KernelFuzzer<'_, 't> {
    type Input = Subject<'t>;

    /// What is learned takes megabytes to write.
    const MEMORY_INTERVAL: Duration = Duration::from_secs(20);

    fn recheck(&mut self, finding: &Finding, supervisor: &mut Supervisor<'_>) -> Result<Rechecked> {
        // A peer's findings are for the peer to check, on its own build.
        let is_due = finding.count_here() > 0 && !self.options.ignores(&finding.title);
        match is_due {
            true => self.try_finding(finding, supervisor),
            false => Ok(Rechecked::Settled),
        }
    }

    fn poll(&mut self, supervisor: &mut Supervisor<'_>) -> Result<()> {
        for item in self.news.try_iter() {
            match item {
                News::Stopped(stopped) => self.record_stop(stopped, supervisor)?,
                News::Note(line) => supervisor.note(&line),
                News::Warning(text) => supervisor.warn(&text),
            }
        }
        Ok(())
    }

    fn began(&self) -> Option<Instant> {
        self.shared.search().counters.first_result
    }

    fn is_done(&self) -> bool {
        self.shared.search().is_done()
    }

    fn import(&mut self, delivery: &Delivery) -> usize {
        let imports = entries::imports(&self.shared.calls.target, &self.reasons, delivery);
        let taken = imports.len();
        self.shared.search().state.imports.add(imports);
        taken
    }

    fn checkpoint(
        &mut self,
        due: Due,
        supervisor: &mut Supervisor<'_>,
    ) -> Result<Checkpoint<Subject<'t>>> {
        self.empty_inbox(supervisor)?;
        let mut guard = self.shared.search();
        let search = &mut *guard;
        search.reweigh();
        let (began, by_purpose) = (search.counters.first_result, &search.counters.by_purpose);
        let mut checkpoint = Checkpoint::take(&mut search.state.engine, due, began, by_purpose);
        checkpoint.waiting_imports = search.state.imports.unfinished.clone();
        self.add_figures(search, &mut checkpoint.status.run);
        let memory = due.memory.then(|| Memory::of(search, &mut checkpoint));
        let mut warnings = search.state.trees.take_warnings();
        let is_due = began.is_some_and(|it| it.elapsed() > FOCUS_PATIENCE);
        if let Some(focus) = self.unreached_focus.take_if(|_| is_due)
            && !focus.is_reached(|at| search.state.engine.has_seen(at))
        {
            let why = focus.why_unreached(self.shared.calls, &self.reasons);
            warnings.push(with_help(
                format!(
                    "no call has reached the code in focus yet: {}",
                    safe_line(&why)
                ),
                "`trapline kernel interfaces` lists what is described",
            ));
        }
        drop(guard);

        warnings.iter().for_each(|text| supervisor.warn(text));
        if let Some(memory) = memory {
            memory.save(&mut checkpoint.batch, self.options.cold);
        }
        Ok(checkpoint)
    }

    fn conclude(&mut self, supervisor: &mut Supervisor<'_>) -> Result<()> {
        (self.unreached_lines.take()).map_or(Ok(()), |it| it.explain(self.shared, supervisor))
    }

    fn doubt(&self, unclear_findings: u64) -> Option<Error> {
        let (options, counters) = (self.options, &self.shared.search().counters);
        let dir = options.run.dir.display();
        // A corpus that needs no retriage is no failure, unless the run is to vouch for the kernel.
        let may_be_idle = options.retriage_only && !options.run.is_check;
        if counters.lives.are_all_lost() {
            let help = format!("{dir}/{LOST_GUEST_FILE} has the last one's console and programs");
            Some(Error::failed("every guest was lost, with no report from the kernel").help(help))
        } else if counters.calls == 0 && !may_be_idle {
            Some(Error::failed("the run made no call"))
        } else if unclear_findings > 0 {
            let findings = count(unclear_findings, "stored finding", "stored findings");
            let help = format!(
                "make a reproducer with `trapline repro {dir} FINDING --kernel BUILD_WITH_THE_BUG`, \
                 or pass --ignore-finding"
            );
            Some(Error::failed(format!("{findings} could not be shown to be gone")).help(help))
        } else {
            None
        }
    }
}

impl KernelFuzzer<'_, '_> {
    pub fn record_stop(&self, stopped: Stopped, supervisor: &mut Supervisor<'_>) -> Result<()> {
        let (console, programs) = (stopped.console, stopped.programs);
        match stopped.cause {
            Cause::Lost(how) => {
                let account = format!("The guest {how}.\n\n{console}\n{programs}");
                let log = supervisor.campaign.write_file(LOST_GUEST_FILE, &account)?;
                let log = log.display();
                supervisor.note(&format!("a guest {how}, and is being replaced; see {log}"));
                Ok(())
            }
            Cause::Report(report) => {
                let sighting = Sighting {
                    kind: report.kind.as_str().into(),
                    kernel: format!("{} ({})", self.build.release, self.build.path),
                    report: self.shared.machine.symbolise(&report.text),
                    console,
                    programs,
                    origin: Origin::new(&self.build, &self.options.setting),
                    provenance: Some((self.provenance)()),
                };
                let finding = self.record(&report.title, &sighting, supervisor)?;
                finding.offer_life(&stopped.life)
            }
        }
    }

    /// Stores the other bugs that reproductions have met.
    fn empty_inbox(&self, supervisor: &mut Supervisor<'_>) -> Result<()> {
        let options = self.options;
        inbox::collect(&options.run.dir, |site, sighting| {
            let title = self.bugs.name_or_ignore(&site, |it| options.ignores(it));
            if options.ignores(&title) {
                return Ok(());
            }
            self.record(&title, &sighting, supervisor).map(drop)
        })
    }

    fn record(
        &self,
        title: &str,
        seen: &Sighting,
        supervisor: &mut Supervisor<'_>,
    ) -> Result<Finding> {
        let finding = seen.record(&mut supervisor.campaign, &self.bugs, title)?;
        supervisor.meet(&finding);
        Ok(finding)
    }

    fn add_figures(&self, search: &Search<'_>, run: &mut Run) {
        let counters = &search.counters;
        run.calls = counters.calls;
        let lost = counters.time_lost.iter();
        run.seconds_lost = lost
            .map(|(&cause, time)| (cause.into(), time.as_secs_f64()))
            .collect();
        if self.options.setting.guest.blind {
            run.backlog.retriage = 0;
        }
        let figures = KernelFigures {
            kernel: self.build.path.clone(),
            accelerator: self.shared.machine.accelerator().to_string(),
            cannot_show: (self.kernel.unseen())
                .map(|all| all.iter().map(|it| it.kind.to_owned()).collect()),
            calls_succeeded: counters.calls_succeeded,
            calls_blocked: counters.calls_blocked,
            guest_restarts: counters.guest_restarts,
            guests_lost: counters.guests_lost.clone(),
            ignored: counters.ignored.clone(),
            held_back: search.holds(),
            programs_held_back: counters.programs_held_back,
            repro_seconds: counters.repro_time.as_secs_f64(),
        };
        figures.add_to(run);
    }
}
