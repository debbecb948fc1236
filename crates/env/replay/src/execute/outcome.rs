//! How a mutant ended, and what it did on the way.

use env_protocol::control_block::{self, Report};

use super::guesses;
use crate::probes::Observed;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// As a shell reports it, so that death by a signal such as `SIGTERM` is one too.
    Exit(u8),
    Depth,
    Calls,
    /// It waits for input that is gone.
    Idle,
    /// It executed another program.
    Executed,
    /// It asked for more memory than it may have.
    Memory,
    Timeout,
    /// It died of a fault or an abort.
    Signal(u32),
    /// A probe has stopped it, and [`Outcome::observed`] says why.
    Probe,
    /// It made this call, for which there is no answer.
    Unemulated(u32),
    /// trapline's runtime failed, or was wrecked. That says nothing about the program.
    OwnFault(String),
}

impl Ending {
    pub(crate) fn of(report: &Report) -> Self {
        let value = report.value;
        match control_block::Ending::from_number(report.ending) {
            Some(control_block::Ending::Exit) => Self::Exit(value as u8),
            Some(control_block::Ending::Depth) => Self::Depth,
            Some(control_block::Ending::Calls) => Self::Calls,
            Some(control_block::Ending::Idle) => Self::Idle,
            Some(control_block::Ending::Executed) => Self::Executed,
            Some(control_block::Ending::Memory) => Self::Memory,
            Some(control_block::Ending::Timeout) => Self::Timeout,
            Some(control_block::Ending::Signal) => Self::Signal(value),
            Some(control_block::Ending::Probe) => Self::Probe,
            Some(control_block::Ending::Unemulated) => Self::Unemulated(value),
            None => Self::OwnFault("a mutant's report was overwritten".to_owned()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub ending: Ending,
    /// The start of all that it sent, to whatever source.
    pub output: Vec<u8>,
    pub observed: Observed,
    /// These count from the branch.
    pub calls: u32,
    pub messages: u32,
    /// The first call that was not the recorded one, or sent other bytes, counted from one.
    pub strayed: Option<u32>,
    /// How many of the patch's edits it reached.
    pub applied: u32,
    /// If it has a fault: a path about which it was told something false.
    pub wrong_guess: Option<String>,
}

impl Outcome {
    pub(super) fn own_fault(how: String) -> Self {
        Self {
            ending: Ending::OwnFault(how),
            output: Vec::new(),
            observed: Observed::default(),
            calls: 0,
            messages: 0,
            strayed: None,
            applied: 0,
            wrong_guess: None,
        }
    }

    pub(super) fn new(
        report: &Report,
        output: Vec<u8>,
        mut observed: Observed,
        guesses: &[u8],
    ) -> Self {
        let ending = match Ending::of(report) {
            Ending::OwnFault(how) => return Self::own_fault(how),
            ending => ending,
        };
        let wrong_guess = guesses::check(guesses, &mut observed);
        Self {
            ending,
            output,
            wrong_guess,
            observed,
            calls: report.counts.calls,
            messages: report.counts.messages,
            strayed: Some(report.counts.strayed).filter(|call| *call != 0),
            applied: report.counts.applied,
        }
    }
}
