//! The addresses that the runtime takes in a program.
//!
//! They lie below 2 GiB, so that the runtime needs no relocating, and in a range that the
//! sanitizers leave to the program.

use core::ops::Range;

pub const PAGE: u64 = 4096;

/// Everything below.
pub const RESERVED: Range<u64> = 0x7000_0000..0x7a00_0000;

/// The runtime's code and data. The first stack grows down from the end.
pub const IMAGE: Range<u64> = RESERVED.start..0x7010_0000;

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
