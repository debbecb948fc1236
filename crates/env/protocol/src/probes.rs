//! The [`Board`], on which the host says what to watch in a program, and the runtime what it saw.
//!
//! All of it starts as zeros. The two sides take turns: the host writes only while the runtime is
//! idle. The program can scribble on it, so each side checks what it reads.

use core::ops::Range;

use crate::cells::{List, Slot};
use crate::macros::numbered;
use crate::plain;
use crate::rewriting::{
    Branch, Comparison, MAX_BRANCHES, MAX_COMPARISONS, MAX_SHORTCUTS, Shortcut,
};

/// The probes' own addresses, in a stretch that neither the kernel nor a sanitizer hands out.
pub const RANGE: Range<u64> = 0x4100_0000_0000..0x4110_0000_0000;
pub const BOARD: u64 = RANGE.start;
/// Counters for instrumentation that brings none of its own.
pub const COUNTERS: u64 = RANGE.start + (1 << 30);
/// AFL's classic instrumentation is compiled for this many.
pub const COUNTER_BYTES: u64 = 1 << 16;
/// The arguments and environment variables that a mutant changes.
pub const STRINGS: Range<u64> = RANGE.start + (3 << 29)..RANGE.start + (3 << 29) + (4 << 20);
/// The heap guard's records, and then its blocks.
pub const HEAP: Range<u64> = RANGE.start + (2 << 30)..RANGE.end;

pub const MAX_MAPPINGS: usize = 1 << 14;
pub const MAX_SITES: usize = 1 << 14;
pub const MAX_BLOCKS: usize = 4 << 20;
pub const MAX_EDGES: usize = 32 << 20;
pub const LOG_WORDS: usize = 8 << 20;

pub const INT3: u8 = 0xcc;
/// What the heap guard fills freed memory with where it cannot protect it. No pointer looks so.
pub const POISON: u8 = 0xdf;

numbered! {
    Watch {
        /// Report what has not been seen, and mark it as seen.
        New = 0,
        /// Report what has not been seen, for every mutant.
        Unseen = 1,
        All = 2,
        /// Report only a hash at each call.
        Trace = 3,
    }
}

plain! {
    /// The code of one file, at one of the addresses where the recording has it.
    Mapping {
        address: u64,
        length: u64,
        /// The [`fingerprint`] of its bytes, since another file may lie there at another time.
        fingerprint: u64,
        /// The location of its first byte.
        location: u32,
        /// Not zero if it holds a sanitizer's runtime.
        sanitizer: u32,
        /// Its ranges in [`Board::blocks`] and [`Board::sites`].
        blocks: [u32; 2],
        sites: [u32; 2],
    }

    Block {
        location: u32,
        /// The byte that its `int3` replaces.
        original: u8,
        seen: u8,
        /// An [`Alarm`], or zero. Such a block keeps its `int3`, and gives no coverage.
        alarm: u8,
        unused: u8,
    }
}

numbered! {
    /// The function with which a language's runtime begins to report a failure.
    Alarm {
        RustPanic = 1,
        /// A panic that nothing recovered, or a fatal error.
        GoFailure = 2,
        UndefinedBehavior = 3,
    }
}

numbered! {
    /// What is done with a [`Site`] for as long as a mutant runs.
    Use {
        /// It is `length` counters.
        Counters = 1,
        /// It points to AFL++'s counters, and the number of the last lies at `extra`.
        AflCounters = 2,
        /// It is a pointer, which is aimed at [`COUNTERS`].
        CounterPointer = 3,
        /// It is SanitizerCoverage's callback for guards, which is made to count in the guard.
        GuardCallback = 4,
        /// It is the callback of `trace-pc`, which is made to count edges as AFL does.
        PcCallback = 5,
        // The rest are the allocator's functions, which the heap guard answers.
        Malloc = 6,
        Calloc = 7,
        Realloc = 8,
        Free = 9,
        Memalign = 10,
        PosixMemalign = 11,
        Valloc = 12,
        Pvalloc = 13,
        UsableSize = 14,
        Trim = 15,
    }
}

impl Use {
    /// How many bytes at the site are replaced.
    pub fn replaced(self) -> usize {
        match self {
            Self::Counters | Self::AflCounters => 0,
            Self::CounterPointer => 8,
            Self::GuardCallback => 3,
            Self::PcCallback => 7,
            _ => 2,
        }
    }
}

plain! {
    Site {
        /// A [`Use`].
        purpose: u64,
        address: u64,
        extra: u64,
        /// For counters: the most that there are, and the number of the first one's edge.
        length: u32,
        first_edge: u32,
    }
}

numbered! {
    /// An entry of a log is a word with this in its top byte and a value in the rest.
    Entry {
        /// The value is a location.
        Block = 1,
        /// The value is an edge's number, with its hit-count bucket, 1 to 8, from bit 32 on.
        Edge = 2,
        // For the rest, the value counts the bytes that follow, which are padded to whole words.
        /// A call's number, and the hash of the coverage since the call before.
        Call = 3,
        /// The numbers of the [`Mapping`]s that are in memory, in 32 bits each.
        Mapped = 4,
        /// The [`Stop`] at which the mutant ended.
        Stop = 5,
        /// The [`Stop`] at which a handler of the program's was last given a fault.
        Handled = 6,
        /// An address, and the stack from there on.
        Stack = 7,
        /// Part of a sanitizer's report.
        Report = 8,
        /// A [`Misuse`].
        Misuse = 9,
        /// The [`Raised`] of an alarm, and the stack from its `rsp` on.
        Alarm = 10,
        /// Part of what the program wrote straight after the last alarm.
        AlarmText = 11,
        /// A descriptor in 32 bits, and bytes that were written to it.
        Output = 12,
        /// The byte of the status with which the mutant exited, if [`Board::statuses`] has it.
        Exit = 13,
        /// The program has gone on after the sanitizer's report.
        Survived = 14,
        /// A [`crate::rewriting::Compared`].
        Compared = 15,
    }
}

impl Entry {
    pub const SHIFT: u32 = 56;
}

/// In the order of their DWARF numbers: `rax`, `rdx`, `rcx`, `rbx`, `rsi`, `rdi`, `rbp`, `rsp`,
/// `r8` to `r15`, and `rip`.
pub type Registers = [u64; 17];

plain! {
    Stop {
        registers: Registers,
        /// Zero if no signal stopped it.
        signal: u32,
        /// Not zero if its time ran out.
        timed_out: u32,
        /// The processor's trap number and error code, and the address that faulted.
        trap: u64,
        error: u64,
        address: u64,
        /// Where the signal's handler returns to.
        restorer: u64,
    }

    Raised {
        /// An [`Alarm`].
        alarm: u64,
        registers: Registers,
    }
}

numbered! {
    MisuseKind {
        /// An access that a protected page stopped.
        Overflow = 1,
        UseAfterFree = 2,
        DoubleFree = 3,
        InvalidFree = 4,
        /// A write that was found afterwards, from the bytes that it changed.
        PastOverflow = 5,
        PastUseAfterFree = 6,
    }
}

plain! {
    /// Enough of a call to the allocator to unwind a few frames. All zeros if unknown.
    Caller {
        rsp: u64,
        rbp: u64,
        stack: [u64; 46],
    }

    /// What the heap guard caught.
    Misuse {
        /// A [`MisuseKind`].
        kind: u64,
        address: u64,
        /// Zero if unknown.
        block: u64,
        size: u64,
        allocated: Caller,
        freed: Caller,
    }
}

/// The processor's numbers for [`Stop::trap`], and the bits of a page fault's [`Stop::error`].
pub mod fault {
    pub const BREAKPOINT: u64 = 3;
    pub const GENERAL_PROTECTION: u64 = 13;
    pub const PAGE_FAULT: u64 = 14;
    pub const WRITING: u64 = 1 << 1;
    pub const FETCHING: u64 = 1 << 4;
}

pub type Log = List<u64, LOG_WORDS>;

#[repr(C, align(4096))]
pub struct Board {
    /// A [`Watch`].
    pub watch: Slot<u32>,
    /// Counts up whenever other blocks should have an `int3`.
    pub epoch: Slot<u32>,
    /// An epoch, and the first and last location at which it differs from the one before.
    pub changed: Slot<[u32; 3]>,
    /// Not zero if the `branches` are counted.
    pub counts: Slot<u32>,
    /// How often each of the `comparisons` is logged in one mutant.
    pub hits: Slot<u32>,
    /// Not zero if all that a mutant writes is to be logged.
    pub wants_output: Slot<u32>,
    /// Not zero for each exit status that is a finding.
    pub statuses: [Slot<u8>; 256],
    pub mappings: List<Mapping, MAX_MAPPINGS>,
    pub sites: List<Site, MAX_SITES>,
    /// In order of location.
    pub blocks: List<Block, MAX_BLOCKS>,
    /// It only grows. Branch `n` has the edges `2n` and `2n + 1`.
    pub branches: List<Branch, MAX_BRANCHES>,
    /// Both in order of location.
    pub comparisons: List<Comparison, MAX_COMPARISONS>,
    pub shortcuts: List<Shortcut, MAX_SHORTCUTS>,
    /// For each edge, a bit for each bucket that has been seen.
    pub edges: [Slot<u8>; MAX_EDGES],
    pub base_replay: Log,
    pub mutants: Log,
}

/// Adds a word to a hash.
pub fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Adds bytes to a hash. Those past the last whole word do not count.
pub fn fingerprint(hash: u64, bytes: &[u8]) -> u64 {
    let words = bytes.as_chunks().0.iter();
    words.fold(hash, |hash, word| mix(hash, u64::from_le_bytes(*word)))
}

/// AFL's class, from 1 to 8, of a count that is not zero.
pub const fn bucket(count: u8) -> u8 {
    match count {
        0..=3 => count,
        4..=7 => 4,
        8..=15 => 5,
        16..=31 => 6,
        32..=127 => 7,
        128.. => 8,
    }
}
