//! How a guest ended.

use std::fmt;

use super::{Execution, loss};
use crate::crashlog::Report;

pub struct Stop {
    pub cause: Cause,
    pub console: String,
    /// What the oldest request had done, if it had begun. It is the likely cause.
    pub unfinished: Option<Execution>,
}

pub enum Cause {
    /// A kernel bug.
    Report(Report),
    /// Anything else: one of the texts in [`loss`].
    Lost(&'static str),
}

impl Cause {
    /// One word for how a guest was lost.
    pub fn diagnosis(&self) -> Option<&'static str> {
        match self {
            Self::Report(_) => None,
            Self::Lost(how) => Some(loss::diagnosis(how)),
        }
    }
}

/// Completes "the guest ...".
impl fmt::Display for Cause {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Report(report) => write!(out, "reported {}", report.title),
            Self::Lost(how) => out.write_str(how),
        }
    }
}
