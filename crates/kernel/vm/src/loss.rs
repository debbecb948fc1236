//! The ways of losing a guest with no finding. Each text completes "the guest ...".

pub const MEMORY: &str = "ran out of memory";
pub const AGENT_DIED: &str = "lost its agent";
pub const AGENT_STUCK: &str = "has a kernel that runs, but an agent that gets nowhere";
pub const HANG: &str = "hung in the kernel, and gave no stack";
pub const RESET: &str = "reset itself";
pub const KILLED: &str = "was killed from outside";
pub const QEMU_FAILED: &str = "made QEMU fail";
pub const QEMU_STUCK: &str = "stopped answering, as did QEMU";
pub const GARBAGE: &str = "overwrote the memory that it shares with the host";
pub const NO_SCAN: &str = "could not scan for leaks";
pub const SLOW: &str = "became too slow";

/// The word for it in JSON.
pub(crate) fn diagnosis(how: &str) -> &'static str {
    match how {
        MEMORY => "memory",
        AGENT_DIED | AGENT_STUCK => "agent",
        HANG => "hang",
        RESET => "reset",
        KILLED => "killed",
        QEMU_FAILED | QEMU_STUCK => "qemu",
        GARBAGE => "corruption",
        SLOW => "slow",
        _ => "other",
    }
}
