//! How far the work on a finding has got, so that it can stop after any trial and go on later.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use store::{Finding, Reproduced};

use crate::Result;

const FILE: &str = "repro-progress-1.json";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// Looking for programs that give the title in a fresh guest.
    #[default]
    Locating,
    /// None of them did.
    NotFound,
    ShrinkingOptions,
    Shrinking,
    Counting,
    CountingC,
    Done,
}

impl Stage {
    /// Where the last work on `finding` ended, on whatever kernel.
    pub fn of(finding: &Finding) -> Self {
        ReproProgress::read(finding).stage
    }

    pub fn is_last(self) -> bool {
        matches!(self, Self::NotFound | Self::Done)
    }
}

/// The best case itself is in the reproducer's file, where a user may change it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct ReproProgress {
    pub stage: Stage,
    /// The identity of the kernel that all this is about.
    pub kernel: String,
    /// The key of the case that was last written to the reproducer's file.
    pub best: Option<u64>,
    /// How often each candidate has missed, by its key. The search starts its stage again each
    /// time, and these let it pass over what it has tried.
    pub misses: BTreeMap<u64, u32>,
    /// The case has missed, and was given more rounds for that.
    pub repeated: bool,
    /// A used guest can hide the bug, so each candidate gets a fresh one.
    pub fresh_only: bool,
    /// Only some boots show the bug, so each candidate gets several.
    pub by_boot: bool,
    /// A count has had a miss, so each of its guests is booted.
    pub counts_boots: bool,
    /// The best case was taken to hang after a second or two.
    pub hurried: bool,
    /// Such a case turned out not to hang, so each trial waits for the whole verdict.
    pub patient: bool,
    /// The key of the guest's life that is being narrowed, and the numbers of those of its
    /// programs that have fired together.
    pub life: Option<u64>,
    pub life_needed: Vec<Range<usize>>,
    /// Fresh guests that ran the best case; or any case, while there is none.
    pub count: Reproduced,
    /// The latest round in which any of them was hit.
    pub latest_round: u32,
    pub c_count: Reproduced,
    pub c_form: Form,
}

/// How the C runs its calls. A form that misses gives way to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Form {
    /// In `main`, which is the easiest to read.
    #[default]
    Direct,
    /// In a child whose blocked calls are interrupted, as the agent's are.
    Watched,
    /// The same with more rounds, since its timing is not the agent's.
    Repeated,
}

impl Form {
    pub fn next(self) -> Option<Self> {
        match self {
            Self::Direct => Some(Self::Watched),
            Self::Watched => Some(Self::Repeated),
            Self::Repeated => None,
        }
    }
}

impl ReproProgress {
    /// What cannot be read is found out again.
    pub fn read(finding: &Finding) -> Self {
        let text = finding.attachment(FILE).ok().flatten();
        (text.and_then(|text| serde_json::from_str(&text).ok())).unwrap_or_default()
    }

    pub fn write(&self, finding: &Finding) -> Result<()> {
        finding.attach(FILE, &format!("{}\n", serde_json::json!(self)))
    }

    pub fn has_case(&self) -> bool {
        !matches!(self.stage, Stage::Locating | Stage::NotFound)
    }

    /// Until it is counted, a case has the one fresh guest that made it the best.
    pub fn reproduced(&self) -> Reproduced {
        match self.count.tries {
            0 if self.has_case() => Reproduced { hits: 1, tries: 1 },
            _ => self.count,
        }
    }

    pub fn reproduced_c(&self) -> Option<Reproduced> {
        (self.c_count.tries > 0).then_some(self.c_count)
    }
}
