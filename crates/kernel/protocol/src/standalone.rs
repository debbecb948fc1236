//! How the host has the agent run a compiled C reproducer.

pub const PROGRAM_FILE: &str = "/trapline-standalone";
/// Its time limit in milliseconds, then its arguments, one a line.
pub const ORDER_FILE: &str = "/trapline-order";

/// Console: followed by a line that it printed.
pub const OUTPUT_LINE: &str = "trapline: output: ";
/// The host keeps 256 KiB of the console, where each line gains its prefixes.
pub const MAX_OUTPUT_BYTES: u64 = 64 << 10;
/// Console: followed by its exit code, by [`TIMED_OUT`], or by why it did not run.
pub const END_LINE: &str = "trapline: reproducer ended: ";
pub const TIMED_OUT: &str = "out of time";
