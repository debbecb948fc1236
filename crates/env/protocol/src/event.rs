//! An event as bytes: a [`Head`], then pieces, then a [`PieceHead`] of zeros.
//!
//! Recordings store these bytes, so no number here may ever change its meaning.

use crate::macros::numbered;
use crate::plain;

/// The most bytes in one piece. Longer ranges are split.
pub const MAX_PIECE: u64 = 1 << 30;

numbered! {
    Kind {
        /// A new program image. `args` are its first instruction, its stack pointer, and the
        /// program's own entry point, which comes after its loader.
        Start = 1,
        /// One of the image's first mappings. `args` are address, length and protection.
        Map = 2,
        /// The image begins to run. `args` are the break, the blocked and the ignored signals,
        /// and the stack's limit.
        Enter = 3,
        /// A system call has returned. For `shmat` and `shmdt`, `args[5]` is the segment's length.
        Call = 4,
        /// Signal `number` is delivered. `args[0]` is where the program stood.
        Signal = 5,
        /// The program ran the [`instruction`] `number` at `args[0]`, and got `args[1..5]`.
        /// The bytes of `args[5]` are its length, its register and the bits that it fills.
        Instruction = 6,
        /// A thread runs for the first time, or for the first time since its loop skip.
        Thread = 7,
        /// A thread was stopped between calls. The pieces hold the state that it had reached.
        LoopSkip = 8,
        /// The process has gone. `number` is the signal that killed it, or zero, and `args[0]` is its
        /// status as a shell reports it.
        End = 9,
    }
}

numbered! {
    /// What a piece's bytes are.
    Role {
        /// Written by the kernel: part of an incoming message.
        Received = 1,
        /// Written by the kernel: a socket address.
        ReceivedAddress = 2,
        /// Written by the kernel: control messages.
        ReceivedControl = 3,
        /// Written by the kernel: the length that ends each of several messages.
        ReceivedBoundary = 4,
        /// Written by the kernel: anything else.
        Written = 5,
        /// Read by the kernel: part of an outgoing message.
        Sent = 6,
        /// Read by the kernel: a socket address.
        SentAddress = 7,
        /// Read by the kernel: control messages.
        SentControl = 8,
        /// The length that ends each of several outgoing messages.
        SentBoundary = 9,
        /// Read by the kernel: a path, without its NUL.
        Path = 10,
        /// Read by the kernel: anything else.
        Read = 11,
        /// A message that went from one descriptor to another, outside the program's memory.
        Copied = 12,
        /// A socket's own address, after it was bound, connected or accepted.
        Local = 13,
        /// A socket's peer, after it was connected or accepted.
        Peer = 14,
        /// What a mapping holds at this address. The rest of it is zeros.
        Content = 15,
        /// Content that is left in a program or library: offset and length as 64-bit words, the
        /// file's BLAKE3 hash, and its path.
        Library = 16,
        /// The path of the file that is mapped, or executed.
        File = 17,
        /// An image's arguments, each ended by a NUL.
        Command = 18,
        /// A `siginfo_t`, or a thread's registers. In a call: memory that it was given, which no
        /// replay compares.
        State = 19,
        /// Two 64-bit words: a range's length, and the protection that it has from here on.
        Protection = 20,
        /// Only on disk, in place of bytes that the stream has held before: the true role in 32
        /// bits, and the earlier piece's number in 64.
        Repeat = 32,
    }
}

/// Bits of [`Head::flags`].
pub mod flag {
    /// The call's message went to the standard output that trapline was given.
    pub const STDOUT: u32 = 1;
    pub const STDERR: u32 = 1 << 1;
    /// The signal is delivered straight after the event before, and not at the next call.
    pub const AT_ONCE: u32 = 1 << 2;
    /// The signal came from the program's own instruction.
    pub const FAULT: u32 = 1 << 3;
    /// The call table does not know all that this call wrote.
    pub const UNKNOWN: u32 = 1 << 4;
    /// The runtime answered in the kernel's stead, so that the program would do without.
    pub const REFUSED: u32 = 1 << 5;
    /// A fork, as its child saw it.
    pub const CHILD: u32 = 1 << 6;
    /// The call's pieces say what its range holds, which is not zeros.
    pub const BACKED: u32 = 1 << 7;
    /// A fork left its two processes with writable memory in common.
    pub const SHARES: u32 = 1 << 8;
    /// The code that asked for a file's status does not look at the size in it.
    pub const SIZE_UNUSED: u32 = 1 << 9;
}

/// Values of [`Head::number`] for [`Kind::Instruction`].
pub mod instruction {
    pub const RDTSC: u32 = 1;
    pub const RDTSCP: u32 = 2;
    pub const CPUID: u32 = 3;
    pub const RDRAND: u32 = 4;
    /// What the host writes over the `0f` of a `cpuid`, `rdrand` or `rdseed`: a `hlt`, which faults.
    pub const MARK: u8 = 0xf4;
}

plain! {
    #[derive(PartialEq, Eq)]
    Head {
        /// A [`Kind`].
        kind: u32,
        flags: u32,
        /// Counted from zero in each image. A new thread may take the number of one that has ended.
        thread: u32,
        number: u32,
        args: [u64; 6],
        result: i64,
        /// Nanoseconds since 1970.
        time: u64,
        /// The number of the process or thread that the call started.
        child: u64,
    }

    PieceHead {
        /// A [`Role`], or zero at the end of the event.
        role: u32,
        length: u32,
        address: u64,
    }
}

impl PieceHead {
    /// `length` is at most [`MAX_PIECE`].
    pub fn new(role: Role, address: u64, length: u64) -> Self {
        Self {
            role: role as u32,
            length: length as u32,
            address,
        }
    }
}

impl Head {
    pub fn new(kind: Kind) -> Self {
        Self {
            kind: kind as u32,
            ..Self::default()
        }
    }

    /// The arguments after those that are given are zeros.
    pub fn with_args(kind: Kind, args: &[u64]) -> Self {
        let mut head = Self::new(kind);
        head.args[..args.len()].copy_from_slice(args);
        head
    }

    pub fn is(&self, kind: Kind) -> bool {
        self.kind == kind as u32
    }

    pub fn has(&self, flag: u32) -> bool {
        self.flags & flag != 0
    }
}
