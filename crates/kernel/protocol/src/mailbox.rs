//! The guest memory through which programs go in and results come out.
//!
//! It is an array of 64-bit words: a page of header, then a ring that the host hands out. There
//! is no doorbell. The host keeps the queue full and both sides poll, so the guest needs no driver
//! and takes no interrupt. The constants in the modules below are word indexes.

pub const PAGE_WORDS: usize = 512;
/// The header's page and the ring, which holds at least one program of the largest size.
pub const PAGES: usize = FIRST_PAGES + crate::step::MAX_PROGRAM_BYTES / 8 / PAGE_WORDS;
/// The header lists these, and a request that fits keeps to them, so that few pages are in use.
pub const FIRST_PAGES: usize = 65;
pub const WORDS: usize = PAGES * PAGE_WORDS;
pub const RING_START: usize = PAGE_WORDS;
/// The most requests that can be under way.
pub const QUEUE_LENGTH: usize = 128;

/// KCOV's buffer. Traces lie in it one after another, and the host reads them in place. Every new
/// worker touches each page, so a larger one slows clean runs.
pub const TRACE_PAGES: usize = 512;
pub const TRACE_WORDS: usize = TRACE_PAGES * PAGE_WORDS;
/// A program starts only where this much of it is left. Otherwise it waits for the host to read all.
pub const TRACE_RESERVE: u64 = 96 << 10;
pub const COMPARISON_RESERVE: u64 = 144 << 10;
/// One mount can trace more than either, before its trace is shortened.
pub const MOUNT_RESERVE: u64 = 208 << 10;
/// How many concurrent calls can be under way.
pub const THREADS: usize = 4;
/// KCOV traces one task into a buffer, so each thread has a smaller one, and remote work too.
pub const SIDE_BUFFERS: usize = THREADS + 1;
pub const SIDE_PAGES: usize = 64;
pub const SIDE_WORDS: usize = SIDE_PAGES * PAGE_WORDS;
/// The host sees all the buffers as one, the main one first.
pub const ALL_TRACE_PAGES: usize = TRACE_PAGES + SIDE_BUFFERS * SIDE_PAGES;
/// Until the first request, the page frames of the mailbox's later pages lie here.
pub const LATER_FRAMES: usize = RING_START + ALL_TRACE_PAGES;
/// Kind, two operands and program counter.
pub const COMPARISON_WORDS: usize = 4;

pub mod header {
    pub const MAGIC: usize = 0;
    pub const MAGIC_VALUE: u64 = u64::from_le_bytes(*b"trapline");
    /// Requests that the host has queued.
    pub const SUBMITTED: usize = 1;
    /// Requests whose results the host has read, traces included.
    pub const COLLECTED: usize = 2;
    /// Requests that the guest has begun to run.
    pub const STARTED: usize = 3;
    /// Requests that the guest has run and cleaned up after.
    pub const FINISHED: usize = 4;
    /// The virtual addresses of the kernel's text.
    pub const TEXT_START: usize = 5;
    pub const TEXT_END: usize = 6;
    /// Each is non-zero if the kernel offers it.
    pub const HAS_COMPARISONS: usize = 7;
    pub const HAS_FAULTS: usize = 8;
    pub const HAS_REMOTE: usize = 9;
    /// Raised whenever the supervisor wakes, which shows that the kernel still schedules.
    pub const PULSE: usize = 10;
    /// What the kernel found when it booted.
    pub const CPUS: usize = 11;
    pub const MEMORY_MEGABYTES: usize = 12;
    /// The value of `/proc/sys/kernel/tainted` before the first program.
    pub const TAINTS: usize = 13;
    /// The length of a [part](crate::standalone::PART_BYTES), until the agent has taken it.
    pub const PART_LENGTH: usize = 14;
    /// Non-zero if KCSAN watches for races.
    pub const HAS_RACES: usize = 15;
    /// In a guest that looks for [leaks](crate::leaks): the kernel's time before the first program.
    pub const READY_JIFFIES: usize = 16;
    pub const SCANS_ORDERED: usize = 17;
    pub const SCANS_DONE: usize = 18;
    /// Of the last scan, in bytes.
    pub const LISTING_LENGTH: usize = 19;
    /// Where request `n` starts: `QUEUE + n % QUEUE_LENGTH`.
    pub const QUEUE: usize = 64;
    /// The page frames of the mailbox's first pages. Until the first request, the ring starts with
    /// those of KCOV's buffers.
    pub const FRAMES: usize = QUEUE + super::QUEUE_LENGTH;
    /// Where each section in the list of modules was loaded.
    pub const SECTIONS: usize = FRAMES + super::FIRST_PAGES;
    pub const MAX_SECTIONS: usize = super::PAGE_WORDS - SECTIONS;
}

/// A request is these words, a [`call`] record for each call, the encoded steps, and then what is
/// attached to the calls.
pub mod request {
    /// Non-zero to run in a new worker, with nothing left from earlier programs.
    pub const CLEAN: usize = 0;
    /// The effects of all of its calls.
    pub const EFFECTS: usize = 1;
    pub const CALLS: usize = 2;
    pub const STEP_WORDS: usize = 3;
    /// Written by the guest: how long it took, preparation and cleaning up included.
    pub const TICKS: usize = 4;
    /// Non-zero to trace comparisons, and not program counters.
    pub const COMPARISONS: usize = 5;
    /// How many of its calls are concurrent.
    pub const CONCURRENT: usize = 6;
    /// How many of its calls are remote.
    pub const REMOTE: usize = 7;
    pub const WORDS: usize = 8;
}

pub mod call {
    pub const EFFECTS: usize = 0;
    pub const PROPERTIES: usize = 1;
    /// Zero until the call is made. This word and the rest are written by the guest.
    pub const STATE: usize = 2;
    pub const RESULT: usize = 3;
    /// The trace is the words after `TRACE_START`, up to and including `TRACE_END`.
    pub const TRACE_START: usize = 4;
    pub const TRACE_END: usize = 5;
    pub const TICKS: usize = 6;
    /// The same for the work that it deferred.
    pub const REMOTE_START: usize = 7;
    pub const REMOTE_END: usize = 8;
    /// Any of the bits below.
    pub const REMARKS: usize = 9;
    /// Written by the host: how many words after the record's start its [`rejection`](super::rejection)
    /// and its [`watch`](super::watch) lie. Zero for a call that has none.
    pub const REJECTION: usize = 10;
    pub const WATCH: usize = 11;
    pub const WORDS: usize = 12;

    /// An allocation was made to fail.
    pub const FAULT_INJECTED: u64 = 1;
    /// The agent answered in the kernel's place.
    pub const REFUSED: u64 = 2;
    /// It was to be concurrent, and no thread was free.
    pub const NO_THREAD: u64 = 4;
    /// Not all of its reruns were made.
    pub const RERUNS_CUT: u64 = 8;
    /// Its result is the error in a netlink reply.
    pub const REJECTED: u64 = 16;

    pub const ENTERED: u64 = 1;
    pub const RETURNED: u64 = 2;
    /// It returned after the agent interrupted it.
    pub const INTERRUPTED: u64 = 3;
}

/// What the kernel said of a netlink request that it rejected. Zero stands for nothing.
pub mod rejection {
    pub const ERROR: usize = 0;
    /// From the header of the rejected message.
    pub const LENGTH: usize = 1;
    pub const TYPE: usize = 2;
    /// Offsets count from the start of that message.
    pub const BAD_OFFSET: usize = 3;
    pub const MISSING_TYPE: usize = 4;
    pub const MISSING_NEST: usize = 5;
    /// Text, up to a zero or the end.
    pub const MESSAGE: usize = 6;
    pub const WORDS: usize = 18;
}

/// These words, and then a copy of some of the data area.
pub mod watch {
    pub const OFFSET: usize = 0;
    /// How many words are copied.
    pub const COUNT: usize = 1;
    pub const WORDS: usize = 2;
    pub const MOST_COPIED: usize = 128;
}

/// The error number in a call's raw result, if it failed.
pub fn errno(result: u64) -> Option<u16> {
    let negated = result.wrapping_neg();
    (1..4096).contains(&negated).then_some(negated as u16)
}
