//! All that the search knows about the program that it fuzzes.

use std::time::Duration;

use env::fault::{Kind, Report};
use env::probes::{Compared, Comparison, Probing, Watch};
use patch::Patch;

use crate::Result;

/// The branch of the patch that stands for a process's whole recording.
pub const WHOLE: u64 = 0;

/// A message that lies past every recording's last.
pub const END: u64 = u64::MAX;

/// One worker's copy of the program.
pub trait Target {
    /// Makes the next run start a new base replay.
    fn restart(&mut self);

    /// Takes the base replay to a message, or to the [`END`]. Returns the signal on the way.
    fn advance(&mut self, process: u32, message: u64, watch: Watch) -> Result<Vec<u64>>;

    /// Whether a process may have a fault with no change to its recording.
    fn may_fail(&self, process: u32) -> bool;

    /// What later runs observe besides blocks.
    fn set_probing(&mut self, probing: &Probing);

    /// Those in the blocks that have been reached since the last call.
    fn new_comparisons(&mut self) -> Vec<Comparison>;

    /// Runs patches of one branch, for at most `depth` messages each.
    fn run(
        &mut self,
        patches: &[Patch],
        watch: Watch,
        depth: u32,
        timeout: Duration,
    ) -> Result<Vec<Run>>;

    /// Runs a patch in a fresh process. Reports the fault with this key, or else the one that ends it.
    /// If that came after a wrong guess, the error's cause is an [`env::execute::WrongGuess`].
    fn confirm(&mut self, patch: &Patch, key: u64, timeout: Duration) -> Result<Option<Report>>;

    /// Lets [`Watch::New`] report these elements once more.
    fn revive(&mut self, elements: &[u64]);
}

#[derive(Clone, Debug)]
pub struct Run {
    pub end: End,
    /// The fault that ended it, and those that it reported on its way.
    pub fault: Option<Fault>,
    pub reported: Vec<Fault>,
    pub output: Vec<u8>,
    pub signal: Vec<u64>,
    pub compared: Vec<Compared>,
    pub calls: u32,
    /// Whether it got as far as one of its edits.
    pub differs: bool,
}

impl Run {
    /// Whether its patch could serve as a parent.
    pub fn is_sound(&self) -> bool {
        self.fault.is_none_or(|fault| fault.kind == Kind::Exit)
            && !matches!(self.end, End::Timeout | End::Crash | End::RuntimeFault(_))
    }

    pub fn faults(&self) -> impl Iterator<Item = Fault> {
        self.reported.iter().copied().chain(self.fault)
    }

    pub fn hangs(&self) -> bool {
        self.fault.is_some_and(|fault| fault.kind == Kind::Hang)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub kind: Kind,
    /// Equal for faults with the same signal and stack.
    pub key: u64,
    /// The heap guard caught it.
    pub is_misuse: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum End {
    Exit(u8),
    /// At the limit on messages or on calls.
    Depth,
    /// It waits for input, and none is left.
    Idle,
    Executed,
    Memory,
    Timeout,
    Crash,
    /// On the call with this number.
    Unemulated(u32),
    RuntimeFault(String),
}

impl End {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Exit(_) => "exit",
            Self::Depth => "depth",
            Self::Idle => "idle",
            Self::Executed => "exec",
            Self::Memory => "memory",
            Self::Timeout => "timeout",
            Self::Crash => "crash",
            Self::Unemulated(_) => "unemulated",
            Self::RuntimeFault(_) => "runtime_fault",
        }
    }
}
