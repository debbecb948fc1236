//! The memory that the host shares with the runtime: a [`Hub`], and a [`Channel`] for each process.
//!
//! All of it starts as zeros. The program can scribble on it, so the host checks what it reads.

use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicU32, AtomicU64};

use crate::console::{Consoles, Streams};
use crate::macros::numbered;
use crate::place::PAGE;
use crate::plain;

/// The most processes that can be recorded at once.
pub const SLOTS: usize = 1024;
pub const RING_BYTES: usize = 4 << 20;
/// The runtime wakes the host each time that this much has passed through the ring.
pub const BELL_BYTES: u32 = RING_BYTES as u32 / 4;

numbered! {
    Mode {
        Record = 1,
        Replay = 2,
        /// A replay that waits for a debugger, and shows it the signal that ends the program.
        Debug = 3,
    }
}

numbered! {
    /// What a recorded process waits for the host to do.
    Request {
        /// Trace thread `words[0]`, which is about to execute a program.
        Attach = 1,
        /// Let go of it, since it could not.
        Detach = 2,
        /// Look at the mapping of code that the next event makes. `words` are the descriptor,
        /// address, length, offset and protection.
        Library = 3,
        /// The code at `words[0]` has opened the process's environment. If it is LeakSanitizer's,
        /// write what it should read to the file at descriptor `words[1]`.
        Environment = 4,
        /// Granted if the code at `words[0]` is that with which stdio chooses a file's buffer.
        Stdio = 5,
        /// This and the rest are made only while a recording is adapted. Call `words[0]`, made at
        /// `words[3]`, names the path of `words[2]` bytes at `words[1]`. Granted if that belongs to
        /// the build, with the file's number in `words[0]`. The number then stands for a descriptor
        /// in `Library`, which also fills the mapping, and has its flags in `words[5]`.
        Find = 6,
        /// Leave the device, inode, mode and size of file `words[0]` in `words`.
        Status = 7,
        /// Read file `words[0]`. The other words are address, length and offset. The count is left
        /// in `words[0]`.
        Read = 8,
        /// Take note of [`Lack`] `words[0]`, whose name has `words[2]` bytes at `words[1]`.
        Lack = 9,
    }
}

numbered! {
    /// What a new build has asked for, and its recording does not hold.
    Lack {
        Path = 1,
        /// Some of the file with this path.
        Bytes = 2,
        /// The peer at this socket address.
        Peer = 3,
        Process = 4,
    }
}

numbered! {
    /// Why a replay stopped.
    Verdict {
        /// It reached the image's end, and exits with `words[0]`, as a shell would report that end.
        Finished = 1,
        /// The program made call `words[0]` with `words[1..7]`, which is not the next event.
        OtherCall = 2,
        /// The program raised signal `words[0]` at `words[1]`, which is not the next event.
        OtherSignal = 3,
        /// The program ran instruction `words[0]` at `words[1]`, which is not the next event.
        OtherInstruction = 4,
        /// The call is the recorded one, but its data differs from byte `words[0]` on.
        OtherData = 5,
        /// The event's effect on memory could not be repeated; `words[0]` is an error number.
        Memory = 6,
        /// The runtime could not set itself up or go on; `words` are a call and an error number.
        Broken = 7,
    }
}

plain! {
    /// What the host leaves on the runtime's first stack.
    Launch {
        /// A [`Mode`].
        mode: u64,
        /// The descriptor of the shared memory.
        descriptor: u64,
        slot: u64,
        host: u64,
        /// The program's first instruction and stack pointer.
        entry: u64,
        stack: u64,
        /// For a replay: what to unmap, as pairs of address and length.
        unmap: [[u64; 2]; 32],
        /// For a replay: the seccomp filter.
        filter: Filter,
        /// Zeros for any other process.
        base_replay: BaseReplay,
        /// What a forked mutant adds to the filter.
        child_filter: Filter,
    }

    BaseReplay {
        /// A [`Reset`](crate::control_block::Reset).
        reset: u64,
        /// The descriptor of its script, and the lengths of the script's two parts.
        script: u64,
        event_bytes: u64,
        table_bytes: u64,
        /// The ids of two System V segments.
        control_block: u64,
        board: u64,
        /// How much more memory a mutant may ask for than the recorded program did.
        memory: u64,
        /// The most writable memory that the recorded program can have had.
        recorded_memory: u64,
        /// Not zero if its one mutant is a new build, whose events are logged.
        adapts: u64,
    }

    Filter {
        length: u64,
        steps: [u64; 320],
    }
}

#[repr(C, align(4096))]
pub struct Hub {
    /// Counts up whenever the host should look. It sleeps on this word.
    pub bell: AtomicU32,
    /// The highest process number that has been given out.
    pub processes: AtomicU32,
    /// For each slot, the number of its process, or zero if it is free.
    pub slots: [AtomicU32; SLOTS],
    pub streams: Streams,
    /// Not zero once a 32-bit call has been refused. Those make no event.
    pub refused_32_bit: AtomicU32,
}

#[repr(C, align(4096))]
pub struct Channel {
    /// Zero until the process exists, and `u32::MAX` if it never will.
    pub pid: AtomicU32,
    pub number: AtomicU32,
    pub parent: AtomicU32,
    /// Where the process keeps the shared memory's descriptor.
    pub descriptor: AtomicU32,
    /// A [`Request`], which the host sets back to zero once it has said whether it is granted.
    pub request: AtomicU32,
    pub granted: AtomicU32,
    /// The signal of which the process is dying.
    pub fatal_signal: AtomicU32,
    /// A [`Verdict`].
    pub verdict: AtomicU32,
    /// Set by a replay that waits for its debugger, and cleared by the debugger.
    pub waiting: AtomicU32,
    /// How many events a replay has matched.
    pub matched: AtomicU64,
    pub words: [AtomicU64; 7],
    pub consoles: Consoles,
    pub ring: Ring,
}

impl Channel {
    /// Where a slot's channel lies in the shared memory, which starts with the hub.
    pub const fn offset(slot: u64) -> u64 {
        size_of::<Hub>() as u64 + slot * size_of::<Self>() as u64
    }
}

const _: () = assert!(Channel::offset(1).is_multiple_of(PAGE));

/// A queue of bytes with one writer and one reader. The counters wrap.
#[repr(C)]
pub struct Ring {
    pub written: AtomicU32,
    pub taken: AtomicU32,
    /// Set while the runtime sleeps on the host's counter.
    pub asleep: AtomicU32,
    bytes: UnsafeCell<[u8; RING_BYTES]>,
}

// SAFETY: the bytes are reached only through raw pointers, in the ranges that the counters give
// to one side or the other.
unsafe impl Sync for Ring {}

impl Ring {
    pub fn len(&self) -> usize {
        let waiting = self
            .written
            .load(SeqCst)
            .wrapping_sub(self.taken.load(SeqCst));
        (waiting as usize).min(RING_BYTES)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes from position `from` on, as far as they lie in a row, and at most `limit`.
    pub fn span(&self, from: u32, limit: usize) -> (*mut u8, usize) {
        let offset = from as usize % RING_BYTES;
        (
            self.bytes.get().cast::<u8>().wrapping_add(offset),
            limit.min(RING_BYTES - offset),
        )
    }
}
