//! Finds the first report of a bug in a kernel's console output, and gives it a title that is
//! the same each time that bug strikes. A [`Catalogue`] tells apart the bugs that share a title.
//!
//! The output is untrusted and may be endless. This module does no I/O, and knows nothing of
//! guests or of programs.

#![forbid(unsafe_code)]

mod annotate;
mod catalogue;
mod dump;
mod frames;
mod headline;
mod kind;
mod leak;
mod line;
mod race;
mod report;
mod scanner;
mod site;
mod statement;

pub use annotate::{Place, Source, annotate};
pub use catalogue::Catalogue;
pub use dump::Dump;
pub use headline::{LEAK, LEAK_HEADLINE};
pub use kind::Kind;
pub use leak::{Leak, Orphan, leaks};
pub use race::RACE;
pub use report::Report;
pub use scanner::Scanner;
pub use site::Site;
pub use statement::Statement;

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
