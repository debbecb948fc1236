//! C that is compiled into the agent, and copied into the C reproducers that use it.
//!
//! It includes no header, and touches no thread-local storage, since a fuzzed call can take that
//! away. `syscall` fails with -1 in a reproducer and with a negated error in the agent, so test its
//! result with `< 0`. `#if Agent` holds only in the agent. `csource`'s `support` module gives the
//! other conditions, and the layout that it needs to pick out definitions.

use crate::step::{DATA_SIZE, DATA_START};

/// The most that a file system's image may take once it is inflated.
pub const MAX_IMAGE_BYTES: u64 = 256 << 20;

/// The macros that the C gets from Rust.
pub const CONSTANTS: [(&str, u64); 3] = [
    ("DATA_START", DATA_START),
    ("DATA_SIZE", DATA_SIZE),
    ("MOST_IMAGE_BYTES", MAX_IMAGE_BYTES),
];

pub struct Source {
    /// For the compiler's messages.
    pub path: &'static str,
    pub text: &'static str,
}

/// Embeds C files that lie beside the caller.
macro_rules! sources {
    ($($path:literal),* $(,)?) => {
        &[$($crate::c::Source { path: $path, text: include_str!($path) }),*]
    };
}
pub(crate) use sources;

/// Each comes after those that it uses, and before the [pseudo-calls](crate::pseudo::SOURCES).
pub const COMMON: &[Source] = sources!["constants.c", "base.c", "environment.c", "replies.c"];
