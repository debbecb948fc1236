//! A program as the agent runs it: a flat list of steps.

pub const PAGE_SIZE: u64 = 4096;
/// Where a program's pointers point. It lies below 4 GiB, so 32-bit calls can reach it.
pub const DATA_START: u64 = 0x2000_0000;
pub const DATA_SIZE: u64 = 16 << 20;
pub const MAX_CALLS: usize = 64;
/// How many results one program can keep for its later calls.
pub const MAX_SLOTS: usize = 256;
/// The most that a program's steps take once encoded.
pub const MAX_PROGRAM_BYTES: usize = 2 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Const(u64),
    /// `slot / divide + add` (a `divide` of 0 means 1), or `fallback` if no call filled the slot.
    Result {
        slot: u8,
        fallback: u64,
        divide: u64,
        add: u64,
    },
}

/// How a number lies in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Little {
        bytes: u8,
    },
    Big {
        bytes: u8,
    },
    /// 20 digits.
    Decimal,
    /// `0x` and 16 digits.
    Hex,
    /// 23 digits.
    Octal,
}

/// Offsets count from [`DATA_START`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step<'a> {
    Write {
        offset: u32,
        bytes: &'a [u8],
    },
    /// Prepares memory that a call will write to.
    Zero {
        offset: u32,
        length: u32,
    },
    WriteResult {
        offset: u32,
        encoding: Encoding,
        value: Operand,
    },
    /// One more argument for the next call, which is a pseudo-call.
    Seventh(Operand),
    /// `slot` receives the result if the call succeeds.
    Call {
        number: u32,
        args: [Operand; 6],
        slot: Option<u8>,
    },
    /// Fills a slot from memory, if the last call succeeded.
    ReadResult {
        offset: u32,
        encoding: Encoding,
        slot: u8,
    },
}
