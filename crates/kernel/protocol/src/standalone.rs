//! How the host has the agent run a compiled C reproducer.

use crate::mailbox;

/// Before the first request, the host hands over parts of at most this size in the mailbox's ring.
/// The first holds the time limit in milliseconds and then the arguments, one a line. The others
/// are the binary.
pub const PART_BYTES: usize = 8 * (mailbox::WORDS - mailbox::RING_START);
/// After the time limit: its output goes to the console as it comes, and not once it has ended.
pub const LIVE: &str = " live";

/// Console: followed by a line that it printed.
pub const OUTPUT_LINE: &str = "trapline: output: ";
/// The host keeps 256 KiB of the console, where each line gains its prefixes.
pub const MAX_OUTPUT_BYTES: u64 = 64 << 10;
/// Console: followed by its exit code, by [`TIMED_OUT`], or by why it did not run.
pub const END_LINE: &str = "trapline: reproducer ended: ";
pub const TIMED_OUT: &str = "out of time";
