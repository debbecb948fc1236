//! What a run learns beside its corpus, kept for the next.

use std::collections::{BTreeMap, BTreeSet};

use engine::{EntryId, Learned};
use serde::{Deserialize, Serialize};
use store::{Batch, Record, Scope};
use syzlang::{CallId, Target};

use super::costs::Cost;
use super::search::{Lessons, Search};

/// Holds only on the build where it was learned.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OnBuild {
    pub learned: Learned,
    /// Entries whose claims held in a guest that never saw them made.
    pub confirmed: BTreeSet<EntryId>,
}

impl Record for OnBuild {
    const NAME: &'static str = "kernel-learned-1";
    const SCOPE: Scope = Scope::Build;
}

/// Holds no addresses, so it is a fair start on any build.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OnAnyBuild {
    pub learned: Learned,
    pub costs: BTreeMap<String, Cost>,
}

impl Record for OnAnyBuild {
    const NAME: &'static str = "kernel-calls-1";
    const SCOPE: Scope = Scope::Global;
}

/// A copy of what the search has learned, which can be written out without holding it up.
pub struct Memory {
    on_build: OnBuild,
    portable: OnAnyBuild,
    lessons: Lessons,
    histogram: [u64; 10],
    figures: store::search::Figures,
}

impl Memory {
    pub fn of(search: &Search<'_>, target: &Target) -> Self {
        let learned = search
            .state
            .engine
            .export(|kind| target[CallId(kind)].name.clone());
        let confirmed = search
            .state
            .engine
            .entries()
            .filter(|entry| entry.confirmed);
        let portable = OnAnyBuild {
            learned: learned.clone().without_addresses(),
            costs: search.state.costs.export(target),
        };
        Self {
            on_build: OnBuild {
                learned,
                confirmed: confirmed.map(|entry| entry.id).collect(),
            },
            portable,
            lessons: search.lessons(),
            histogram: search.state.engine.reliability_histogram(),
            figures: search.figures(),
        }
    }

    /// A cold run has a build of its own, but must not overwrite what other runs share.
    pub fn save(self, batch: &mut Batch, cold: bool) {
        self.on_build.save(batch);
        if !cold {
            self.portable.save(batch);
            self.lessons.save(batch);
        }
        batch.search = Some(self.figures);
        let kinds = self.on_build.learned.kinds.iter();
        let triaged = kinds.filter(|(_, counters)| counters.triaged > 0);
        let calls = triaged.map(|(name, it)| {
            let flakiness = store::CallFlakiness {
                triaged: it.triaged,
                admitted: it.admitted,
                flaky_signal: it.flaky,
            };
            (name.clone(), flakiness)
        });
        batch.flakiness = Some(store::Flakiness {
            calls: calls.collect(),
            histogram: self.histogram,
        });
    }
}
