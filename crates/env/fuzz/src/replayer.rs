//! The real target: a recording's processes, under `env`'s executor.

use std::time::Duration;

use env::execute::{self, Ending, Executor, Outcome, Settings, View, WrongGuess};
use env::fault::Report;
use env::probes::{Comparison, Observed, Probing, Watch};
use env::recording;
use patch::Patch;

use crate::stage::Stage;
use crate::target::{End, Fault, Run, Target};
use crate::{Error, Result};

/// It must stay on the thread that made it, since its process ends with that thread.
pub struct Replayer<'a> {
    stage: &'a Stage,
    /// Of one process at a time, which keeps a large tree from filling the memory.
    executor: Option<(u32, Executor)>,
    probing: Probing,
    /// How far it has asked the plan for comparisons.
    cursor: usize,
}

impl<'a> Replayer<'a> {
    pub fn new(stage: &'a Stage) -> Self {
        Self {
            stage,
            executor: None,
            probing: Probing::Blocks,
            cursor: 0,
        }
    }

    fn executor(&mut self, process: u32) -> Result<&mut Executor> {
        let stage = self.stage;
        let current = self.executor.take().filter(|it| it.0 == process);
        let executor = match current {
            Some((_, executor)) => executor,
            None => Executor::new(stage.load(process)?, stage.settings.clone())?,
        };
        Ok(&mut self.executor.insert((process, executor)).1)
    }

    /// Runs patches of one process from snapshots.
    pub fn outcomes(
        &mut self,
        patches: &[Patch],
        watch: &Watch,
        timeout: Duration,
    ) -> Result<Vec<Outcome>> {
        let Some(first) = patches.first() else {
            return Ok(Vec::new());
        };
        let probing = self.probing.clone();
        let executor = self.executor(first.process)?;
        executor.set_probing(&probing);
        executor.set_timeout(timeout);
        executor.run(patches, watch)
    }

    /// Runs a patch in a fresh process, without a snapshot.
    pub fn afresh(
        &self,
        patch: &Patch,
        timeout: Duration,
        watch: &Watch,
        view: View,
    ) -> Result<Outcome> {
        let settings = Settings {
            timeout,
            ..self.stage.settings.clone()
        };
        let script = &self.stage.load(patch.process)?;
        execute::once(script, &settings, patch, watch, view)
    }

    /// Of all its faults, in the order in which they came.
    pub fn reports(&self, outcome: &Outcome) -> Vec<Report> {
        let faults = outcome.observed.faults();
        Vec::from_iter(faults.map(|fault| self.stage.settings.plan.explain(fault)))
    }
}

/// Asks for no signal, so that a run takes none away from the search.
pub fn unwatched() -> Watch {
    Watch::These(Vec::new())
}

impl Target for Replayer<'_> {
    fn restart(&mut self) {
        self.executor.iter_mut().for_each(|it| it.1.restart());
    }

    fn advance(&mut self, process: u32, message: u64, watch: Watch) -> Result<Vec<u64>> {
        Ok(self.executor(process)?.advance_to(message, &watch)?.signal)
    }

    fn may_fail(&self, process: u32) -> bool {
        use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
        let recording = &self.stage.recording;
        let has_failed = |process: &recording::Process| match process.ending {
            // A sanitizer exits, and so may a program's own handler.
            recording::Ending::Exited(status) => status != 0,
            recording::Ending::Killed(signal) => {
                [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP].contains(&signal.into())
            }
            recording::Ending::Lost => false,
        };
        let children = || execute::followed_children(recording, process).unwrap_or_default();
        let failed = recording.process(process).is_ok_and(has_failed)
            || recording.processes().iter().any(has_failed)
                && children().into_iter().any(has_failed);
        failed || self.stage.heap_guard || self.stage.settings.plan.sees_quiet_faults()
    }

    fn set_probing(&mut self, probing: &Probing) {
        self.probing.clone_from(probing);
    }

    fn new_comparisons(&mut self) -> Vec<Comparison> {
        self.stage.settings.plan.new_comparisons(&mut self.cursor)
    }

    fn run(
        &mut self,
        patches: &[Patch],
        watch: Watch,
        depth: u32,
        timeout: Duration,
    ) -> Result<Vec<Run>> {
        if let Some(first) = patches.first() {
            self.executor(first.process)?.set_depth(depth);
        }
        let outcomes = self.outcomes(patches, &watch, timeout)?;
        Ok(outcomes.into_iter().map(run_of).collect())
    }

    fn confirm(&mut self, patch: &Patch, key: u64, timeout: Duration) -> Result<Option<Report>> {
        // A finding is replayed from what is stored.
        let Some(patch) = &self.stage.numbering.round_trip(patch)? else {
            return Ok(None);
        };
        let outcome = self.afresh(patch, timeout, &unwatched(), View::default())?;
        if let Some(path) = outcome.wrong_guess {
            return Err(Error::failed("a fault follows from a wrong guess").cause(WrongGuess(path)));
        }
        let observed = outcome.observed;
        let last = observed.fault.as_ref().filter(|fault| !fault.is_sequel);
        let fault = observed.faults().find(|fault| fault.key == key).or(last);
        Ok(fault.map(|fault| self.stage.settings.plan.explain(fault)))
    }

    fn revive(&mut self, elements: &[u64]) {
        self.stage.settings.plan.revive(elements);
    }
}

fn run_of(outcome: Outcome) -> Run {
    let Observed {
        signal,
        fault,
        reported,
        compared,
        ..
    } = outcome.observed;
    // Those after a wrong guess must not stand in for real ones with the same stack.
    let mark = u64::from(outcome.wrong_guess.is_some());
    let brief = |it: env::fault::Fault| Fault {
        kind: it.kind,
        key: it.key ^ mark,
        is_misuse: it.is_misuse,
    };
    let end = match outcome.ending {
        Ending::Exit(status) => End::Exit(status),
        Ending::Depth | Ending::Calls => End::Depth,
        Ending::Idle => End::Idle,
        Ending::Executed => End::Executed,
        Ending::Memory => End::Memory,
        Ending::Timeout => End::Timeout,
        // A sanitizer's report that memory ran out is no fault.
        Ending::Probe if fault.is_none() => End::Memory,
        Ending::Signal(_) | Ending::Probe => End::Crash,
        Ending::Unemulated(call) => End::Unemulated(call),
        Ending::OwnFault(what) => End::RuntimeFault(what),
    };
    Run {
        // A process that was lost cannot tell how far it got.
        differs: outcome.applied > 0 || matches!(end, End::RuntimeFault(_)),
        end,
        fault: fault.filter(|it| !it.is_sequel).map(brief),
        reported: reported.into_iter().map(brief).collect(),
        output: outcome.output,
        signal,
        compared,
        calls: outcome.calls,
    }
}

/// Completes "the program ...".
pub fn describe(ending: &Ending) -> String {
    match ending {
        Ending::Exit(status) => format!("exited with status {status}"),
        Ending::Depth | Ending::Calls => "ran to the limit of its depth".into(),
        Ending::Idle => "came to wait for input".into(),
        Ending::Executed => "executed another program".into(),
        Ending::Memory => "ran to the limit of its memory".into(),
        Ending::Timeout => "ran out of time".into(),
        Ending::Signal(signal) => format!("got {}", execute::signal_name(*signal)),
        Ending::Probe => "was stopped".into(),
        Ending::Unemulated(call) => {
            format!(
                "called {}, which is not emulated",
                execute::call_name(*call)
            )
        }
        Ending::OwnFault(what) => format!("was lost or wrecked trapline's runtime: {what}"),
    }
}
