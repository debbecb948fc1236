//! What a run of a campaign is asked to do.

use regex::Regex;

use super::search_options::SearchOptions;
use crate::focus::FocusOptions;
use crate::{Choice, Setting};

pub struct FuzzOptions {
    pub run: campaign::Options,
    pub setting: Setting,
    pub choice: Choice,
    pub search: SearchOptions,
    pub focus: FocusOptions,
    pub rule: engine::Rule,
    /// Reports with a title that one of these matches are only counted.
    pub ignored: Vec<Regex>,
    /// The most of the time for which one more guest reproduces findings.
    pub repro_percent: u32,
    /// The most of the jobs' time for which one more guest looks for leaks.
    pub leak_percent: u32,
    /// Ignore stored claims and statistics.
    pub cold: bool,
    /// Check the stored programs on this build, and do nothing else.
    pub retriage_only: bool,
    /// Try the stored reproducers first, if the build is new to them. A check always tries them.
    pub retries_findings: bool,
}

impl FuzzOptions {
    pub const LEAK_PERCENT: u32 = 20;

    /// Every call and mechanism, and no reproducing.
    pub fn plain(run: campaign::Options) -> Self {
        Self {
            run,
            setting: Default::default(),
            choice: Default::default(),
            search: Default::default(),
            focus: Default::default(),
            rule: Default::default(),
            ignored: Vec::new(),
            repro_percent: 0,
            leak_percent: Self::LEAK_PERCENT,
            cold: false,
            retriage_only: false,
            retries_findings: false,
        }
    }

    pub(crate) fn ignores(&self, title: &str) -> bool {
        self.ignored.iter().any(|pattern| pattern.is_match(title))
    }
}
