//! The addresses that the runtime takes in a program.
//!
//! They lie below 2 GiB, so that the runtime needs no relocating, and in a range that the
//! sanitizers leave to the program.

use core::ops::Range;

pub const PAGE: u64 = 4096;

/// The addresses from [`IMAGE`] to the end of [`THREADS`].
pub const RESERVED: Range<u64> = 0x7000_0000..0x7a00_0000;

/// The runtime's code and data. The first stack grows down from the end.
pub const IMAGE: Range<u64> = RESERVED.start..0x7010_0000;

/// Two counts of 16 bits for each branch. They lie low, so that any code can name them.
pub const COUNTS: u64 = 0x7080_0000;

pub const HUB: u64 = 0x7100_0000;
pub const CHANNEL: u64 = 0x7110_0000;
/// Where a parent prepares its child's channel.
pub const CHILD_CHANNEL: u64 = 0x7160_0000;

/// Where the child of a `vfork` leaves what it wrote on its parent's stack.
pub const HANDBACK: u64 = 0x71c0_0000;

/// Each thread's state and signal stack.
pub const THREADS: u64 = 0x7200_0000;
pub const THREAD_BYTES: u64 = 128 << 10;
pub const MAX_THREADS: u32 = ((RESERVED.end - THREADS) / THREAD_BYTES) as u32;

/// What a base replay takes besides. Sanitizers leave it alone, and V8's random addresses lie below
/// it.
pub const BASE_REPLAY: Range<u64> = 0x4800_0000_0000..0x4a00_0000_0000;

pub const CONTROL_BLOCK: u64 = BASE_REPLAY.start;
/// The runtime's large tables that a restore puts back.
pub const RESTORED: Range<u64> = 0x4801_0000_0000..0x4801_0000_0000 + 6 * TABLE_BYTES;
/// Those that it does not.
pub const KEPT: Range<u64> = 0x4802_0000_0000..0x4802_0000_0000 + 4 * TABLE_BYTES;
pub const TABLE_BYTES: u64 = 16 << 20;
pub const SCRIPT: u64 = 0x4810_0000_0000;
/// How far into a script all but its events lie. The gap is neither stored nor mapped.
pub const SCRIPT_TABLES: u64 = 4 << 30;
/// Copies of the pages that mutants write to.
pub const SAVED: u64 = 0x4820_0000_0000;
/// Where mappings that a mutant has removed wait to be put back.
pub const PARKED: Range<u64> = 0x4900_0000_0000..BASE_REPLAY.end;

/// Where a mutant gets the mappings that the recording has no address for.
pub const ARENA: Range<u64> = BASE_REPLAY.end..0x4b00_0000_0000;

/// A stack without a limit gets this much in a replay.
pub const MAX_STACK: u64 = 4 << 30;

pub fn overlaps(range: &Range<u64>, other: &Range<u64>) -> bool {
    range.start < other.end && other.start < range.end
}
