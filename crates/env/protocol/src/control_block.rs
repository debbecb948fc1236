//! The shared memory in which the host orders mutants, and the runtime reports how they ended.
//!
//! It starts as zeros. A mutant can scribble on it, so the host checks what it reads.

use core::cell::UnsafeCell;
use core::sync::atomic::{AtomicU32, AtomicU64};

use crate::Plain;
use crate::event::numbered;
use crate::script::plain;

/// The most mutants in one order, and the most that their patches and outputs hold together.
pub const BATCH: usize = 256;
pub const CHANGES: usize = 1 << 16;
pub const SPLICES: usize = 1 << 16;
pub const DATA_BYTES: usize = 64 << 20;
pub const OUTPUT_BYTES: usize = 16 << 20;

/// In place of a depth: no count of messages or calls ends the mutant.
pub const UNLIMITED: u32 = u32::MAX;
/// A mutant may make this many calls for each message of its depth.
pub const CALLS_PER_MESSAGE: u32 = 8;

/// A change's `item` is this plus a file's number, if it splices that file.
pub const FIRST_FILE: u32 = 1 << 31;

numbered! {
    /// How a process gets from the end of one mutant to the start of the next.
    Reset {
        Restore = 1,
        Fork = 2,
        /// It runs one mutant, and exits.
        Never = 3,
    }
}

numbered! {
    Action {
        /// `value` bytes of the control block's data arrive.
        Data = 1,
        Recorded = 2,
        /// One transfer moves at most `value` bytes.
        Short = 3,
        /// One call fails with error `value`.
        Error = 4,
        /// Stands for an edit without steps.
        Drop = 5,
        /// The recorded bytes, with `value` of the control block's splices from `start` on.
        Spliced = 6,
    }
}

numbered! {
    Ending {
        /// With status `value`.
        Exit = 1,
        Depth = 2,
        Calls = 3,
        Idle = 4,
        Executed = 5,
        Memory = 6,
        Timeout = 7,
        /// By signal `value`.
        Signal = 8,
        Probe = 9,
        /// At call `value`.
        Unemulated = 10,
    }
}

plain! {
    /// One step of a patch. A mutant's changes are in order of item.
    Change {
        item: u32,
        /// An [`Action`].
        action: u32,
        value: u32,
        /// Where its bytes lie in the control block's data.
        start: u32,
    }

    /// New bytes in the place of some recorded ones.
    Splice {
        /// Where they lie once all splices are made.
        at: u64,
        /// The offset of the recorded bytes that follow them.
        resumes: u64,
        /// Where they lie in the control block's data.
        start: u32,
        length: u32,
    }

    /// What comes before the bytes of each write, when only the standard streams are kept.
    Label {
        console: u32,
        length: u32,
    }
}

#[repr(C)]
pub struct Report {
    /// An [`Ending`].
    pub ending: AtomicU32,
    pub value: AtomicU32,
    pub calls: AtomicU32,
    pub messages: AtomicU32,
    /// The first call that was not the recorded one, counted from one.
    pub strayed: AtomicU32,
    pub applied: AtomicU32,
    /// How many bytes of output were kept.
    pub output: AtomicU32,
    /// What the probes made of it.
    pub token: AtomicU64,
}

#[repr(C, align(4096))]
pub struct ControlBlock {
    /// The host counts this up with each order. The runtime sleeps on it.
    pub ordered: AtomicU32,
    /// The runtime sets this to `ordered` once it is done.
    pub served: AtomicU32,
    /// The event before which the base replay is to stand.
    pub target: AtomicU32,
    /// How many mutants to run there, and how many have been reported.
    pub count: AtomicU32,
    pub finished: AtomicU32,
    pub depth: AtomicU32,
    /// The room for each mutant's output.
    pub output: AtomicU32,
    /// Whether to keep only what goes to the standard streams, with a [`Label`] on each write.
    pub labelled: AtomicU32,
    /// In nanoseconds of processor time.
    pub timeout: AtomicU64,
    /// Mutant `n` has the changes from `bounds[n]` to `bounds[n + 1]`.
    pub bounds: [AtomicU32; BATCH + 1],
    pub reports: [Report; BATCH],
    pub changes: UnsafeCell<[Change; CHANGES]>,
    pub splices: UnsafeCell<[Splice; SPLICES]>,
    pub data: UnsafeCell<[u8; DATA_BYTES]>,
    pub outputs: UnsafeCell<[u8; OUTPUT_BYTES]>,
}
