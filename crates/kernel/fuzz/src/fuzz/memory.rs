//! What a run learns beside its corpus, kept for the next.

use std::collections::BTreeMap;

use campaign::{Checkpoint, EngineMemory};
use engine::Learned;
use serde::{Deserialize, Serialize};
use store::{Batch, Record, Scope};
use syzlang::CallId;

use super::costs::Cost;
use super::search::{Lessons, Search};
use super::subject::Subject;

/// Holds only on the build where it was learned.
#[derive(Default, Serialize, Deserialize)]
pub struct OnBuild(pub EngineMemory);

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
    figures: store::search::Figures,
}

impl Memory {
    pub fn of<'t>(search: &Search<'t>, checkpoint: &mut Checkpoint<Subject<'t>>) -> Self {
        let (state, target) = (&search.state, search.state.target);
        let memory = checkpoint.remember(&state.engine, |kind| target[CallId(kind)].name.clone());
        Self {
            portable: OnAnyBuild {
                learned: memory.learned.clone().without_addresses(),
                costs: state.costs.export(target),
            },
            on_build: OnBuild(memory),
            lessons: search.lessons(),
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
    }
}
