//! Finds the first report of a bug in a kernel's console output, and gives it a title that is
//! the same each time that bug strikes.
//!
//! The output is untrusted and may be endless. This crate does no I/O, and knows nothing of
//! guests or of programs. Internal to trapline.

#![forbid(unsafe_code)]

mod annotate;
mod dump;
mod frames;
mod headline;
mod line;
mod report;
mod scanner;

pub use annotate::{Place, Source, annotate};
pub use dump::Dump;
pub use report::{Kind, Report};
pub use scanner::Scanner;

/// Compiles a pattern on first use.
macro_rules! pattern {
    ($pattern:expr) => {{
        static REGEX: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
            regex::Regex::new($pattern).expect("a built-in pattern is well formed")
        });
        &*REGEX
    }};
}
use pattern;
