//! What a run of a campaign is asked to do.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use regex::Regex;

use super::search::options::SearchOptions;
use crate::focus::FocusOptions;
use crate::{Choice, Setting};

pub struct FuzzOptions {
    pub campaign: PathBuf,
    pub setting: Setting,
    pub choice: Choice,
    pub search: SearchOptions,
    pub focus: FocusOptions,
    pub rule: engine::Rule,
    pub jobs: u32,
    pub seed: u64,
    /// Counted from the first program.
    pub time: Option<Duration>,
    pub max_executions: Option<u64>,
    /// Reports with a title that one of these matches are only counted.
    pub ignored: Vec<Regex>,
    /// The most of the time for which one more guest reproduces findings.
    pub repro_percent: u32,
    /// Ignore stored claims and statistics.
    pub cold: bool,
    /// Check the stored programs on this build, and do nothing else.
    pub retriage_only: bool,
    /// First try the stored findings on this build.
    pub recheck: bool,
    pub sync: Option<fleet::Options>,
    /// When the user gave the command.
    pub launched: Instant,
}

impl FuzzOptions {
    pub(crate) fn ignores(&self, title: &str) -> bool {
        self.ignored.iter().any(|pattern| pattern.is_match(title))
    }
}
