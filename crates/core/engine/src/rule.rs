//! Deciding from hits and runs whether signal is reliable.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The margin of hits over misses that admits, and of misses over hits that rejects.
/// Two admits 90%-reliable signal 98.8% of the time, in 2.4 runs on average.
const MARGIN: u32 = 2;

/// The majority decides at this many runs. It is odd so that there is no tie,
/// and costs 80%-reliable signal 0.15 points against no limit.
const SEQUENTIAL_RUNS: u32 = 9;

/// How much higher an estimate must be to take a weak claim. With the estimate
/// (hits + 1) / (runs + 2), 4 of 4 then beats 3 of 4, and 8 of 8 beats 75 of 100.
const CLEAR_GAIN: f64 = 0.15;

/// Retriage admits at this many hits within this many runs. Two in six pass 95.9%
/// of 60%-reliable signal, so a new build loses little of what a corpus had.
const RETRIAGE_HITS: u32 = 2;
const RETRIAGE_RUNS: u32 = 6;

/// How often an element was seen in runs from a clean state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    pub hits: u32,
    pub runs: u32,
}

impl Evidence {
    /// Adds one run.
    pub fn record(&mut self, hit: bool) {
        self.hits = self.hits.saturating_add(hit.into());
        self.runs = self.runs.saturating_add(1);
    }

    pub(crate) fn misses(self) -> u32 {
        self.runs.saturating_sub(self.hits)
    }

    /// Laplace's estimate of the chance of a hit, which distrusts few runs.
    pub(crate) fn estimate(self) -> f64 {
        (f64::from(self.hits) + 1.0) / (f64::from(self.runs) + 2.0)
    }

    /// Misses a quarter of its runs or more.
    pub(crate) fn is_weak(self) -> bool {
        self.misses() > 0 && self.misses().saturating_mul(4) >= self.runs
    }

    pub(crate) fn clearly_beats(self, other: Self) -> bool {
        other.is_weak() && self.estimate() >= other.estimate() + CLEAR_GAIN
    }
}

/// What the evidence so far says about an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Admit(Evidence),
    Reject,
    RunAgain,
}

/// How much evidence new signal needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Rule {
    /// Three hits in three runs.
    Strict,
    /// Three hits before three misses.
    #[serde(rename = "3-of-5")]
    ThreeOfFive,
    /// A margin of two, either way.
    #[default]
    Sequential,
}

impl Rule {
    /// Judges the re-runs so far. The discovering run is not one of them.
    pub fn judge(self, evidence: Evidence) -> Verdict {
        let (hits, misses) = (evidence.hits, evidence.misses());
        let (admit, reject) = match self {
            Self::Strict => (hits >= 3 && misses == 0, misses > 0),
            Self::ThreeOfFive => (hits >= 3 && hits > misses, misses >= 3),
            Self::Sequential => {
                let decided = hits.abs_diff(misses) >= MARGIN || evidence.runs >= SEQUENTIAL_RUNS;
                (decided && hits > misses, decided)
            }
        };
        verdict(evidence, admit, reject)
    }
}

/// The lenient rule for inputs stored for another build.
pub fn judge_stored(evidence: Evidence) -> Verdict {
    let is_out_of_reach = evidence.misses() > RETRIAGE_RUNS - RETRIAGE_HITS;
    verdict(evidence, evidence.hits >= RETRIAGE_HITS, is_out_of_reach)
}

fn verdict(evidence: Evidence, admit: bool, reject: bool) -> Verdict {
    match (admit, reject) {
        (true, _) => Verdict::Admit(evidence),
        (false, true) => Verdict::Reject,
        (false, false) => Verdict::RunAgain,
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Strict => "strict",
            Self::ThreeOfFive => "3-of-5",
            Self::Sequential => "sequential",
        })
    }
}

/// A name that belongs to no rule.
#[derive(Debug, thiserror::Error)]
#[error("there is no triage rule {0:?}\n  help: use strict, 3-of-5 or sequential")]
pub struct UnknownRule(String);

impl FromStr for Rule {
    type Err = UnknownRule;

    fn from_str(name: &str) -> Result<Self, UnknownRule> {
        [Self::Strict, Self::ThreeOfFive, Self::Sequential]
            .into_iter()
            .find(|rule| rule.to_string() == name)
            .ok_or_else(|| UnknownRule(name.to_owned()))
    }
}
