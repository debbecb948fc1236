//! How the host has the agent scan for leaks.
//!
//! With no request under way, the host raises [`SCANS_ORDERED`](crate::mailbox::header). The agent
//! ends every program's process, scans, and puts kmemleak's listing at the start of the ring.

/// Of a listing. That is about ten thousand objects, where most repeat a stack and are shortened.
pub const MOST_BYTES: usize = 1 << 20;
const _: () = assert!(MOST_BYTES <= crate::standalone::PART_BYTES);
/// In place of the listing's length.
pub const FAILED: u64 = u64::MAX;
/// A worker's name is this, and then the number of its request since the snapshot, from 0.
pub const TASK_NAME: &str = "program-";
