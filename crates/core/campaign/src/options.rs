//! What a run is asked to do, and what it tells the user.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use store::{Finding, Status};

pub struct Options {
    pub dir: PathBuf,
    pub jobs: u32,
    pub seed: u64,
    /// Counted from the first execution.
    pub time: Option<Duration>,
    pub max_executions: Option<u64>,
    /// The user wants to know whether the target has a bug, as with `--fail-on-finding`.
    pub is_check: bool,
    pub sync: Option<fleet::Options>,
    /// When the user gave the command.
    pub launched: Instant,
}

/// Texts are not yet safe to print.
pub enum Update<'a> {
    Saved(&'a Status),
    /// For the first time in this run.
    Finding(&'a Finding),
    /// One line.
    Note(&'a str),
    Warning(&'a str),
}

#[derive(Debug)]
pub enum Verdict {
    Passed,
    /// A check met a finding, or a stored one recurred.
    Findings,
    /// The run ended in order, but its lack of findings shows nothing.
    Unproven(base::Error),
}
