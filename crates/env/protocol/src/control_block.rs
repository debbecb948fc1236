//! The shared memory in which the host orders mutants, and the runtime reports how they ended.
//!
//! It starts as zeros. A mutant can scribble on it, so the host checks what it reads.

use core::sync::atomic::AtomicU32;

use crate::cells::{Array, Slot};
use crate::macros::numbered;
use crate::plain;

/// The most mutants in one order, and the most that their patches and outputs hold together.
pub const BATCH: usize = 256;
pub const CHANGES: usize = 1 << 16;
pub const SPLICES: usize = 1 << 16;
pub const DATA_BYTES: usize = 64 << 20;
pub const OUTPUT_BYTES: usize = 16 << 20;
/// An order's mutants have equal shares of this for their [`Guess`]es.
pub const GUESS_BYTES: usize = 4 << 20;

/// In place of a depth: no count of messages or calls ends the mutant.
pub const UNLIMITED: u32 = u32::MAX;
/// A mutant may make this many calls for each message of its depth.
pub const CALLS_PER_MESSAGE: u32 = 8;

/// A change's `item` is this plus a file's number, if it splices that file.
pub const FIRST_FILE: u32 = 1 << 31;
/// Or this plus the index of a word on the first stack, if its data is the string which that word
/// points to: an argument or an environment variable.
pub const FIRST_STRING: u32 = 1 << 30;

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

numbered! {
    /// What a mutant was told without the recording's word for it. It is kept as one byte, which a
    /// path and a zero follow.
    Guess {
        /// The path leads to nothing, or to an empty folder.
        Missing = 1,
        /// The mutant has changed it in a way that is not followed.
        Unfollowed = 2,
        /// No guess, but the place among them at which a panic or a UBSan report began.
        Alarm = 3,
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

    Order {
        /// Counts up from one in each base replay.
        number: u32,
        /// The event before which the base replay is to stand.
        target: u32,
        /// How many mutants to run there.
        count: u32,
        depth: u32,
        /// The room for each mutant's output.
        output: u32,
        /// Whether to keep only what goes to the standard streams, with a [`Label`] on each write.
        labelled: u32,
        /// In nanoseconds of processor time.
        timeout: u64,
    }

    Report {
        /// An [`Ending`].
        ending: u32,
        value: u32,
        counts: Counts,
        /// How many bytes of output were kept.
        output: u64,
        /// How many bytes its guesses take.
        guesses: u64,
        /// Where its entries start and end in the probes' log, in 32 bits each.
        entries: u64,
    }

    /// What a mutant has done since its branch.
    Counts {
        calls: u32,
        messages: u32,
        /// The first call that was not the recorded one, counted from one.
        strayed: u32,
        /// How many of the patch's edits it has reached.
        applied: u32,
    }
}

#[repr(C, align(4096))]
pub struct ControlBlock {
    /// The number of the latest order. The runtime sleeps on it.
    pub ordered: AtomicU32,
    /// The runtime sets this to `ordered` once it is done.
    pub served: AtomicU32,
    /// How many of the order's mutants have been reported.
    pub finished: AtomicU32,
    pub order: Slot<Order>,
    /// Mutant `n` has the changes from `bounds[n]` to `bounds[n + 1]`.
    pub bounds: [Slot<u32>; BATCH + 1],
    pub reports: [Slot<Report>; BATCH],
    pub changes: Array<Change, CHANGES>,
    pub splices: Array<Splice, SPLICES>,
    pub data: Array<u8, DATA_BYTES>,
    pub outputs: Array<u8, OUTPUT_BYTES>,
    pub guesses: Array<u8, GUESS_BYTES>,
}

impl Change {
    pub fn is(&self, action: Action) -> bool {
        self.action == action as u32
    }
}
