//! What the search tells `status`, and what it passes on to the next run.

use serde::{Deserialize, Serialize};
use store::search::{Figures, Relation, Relations};
use store::{Record, Scope};

use super::chains::Reason;
use super::{Mechanism, Search};

/// Holds names and programs but no addresses, so it is a fair start on any build.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Lessons {
    relations: Vec<Relation>,
    chains: Vec<(Reason, String)>,
}

impl Record for Lessons {
    const NAME: &'static str = "kernel-search-1";
    const SCOPE: Scope = Scope::Global;
}

impl Search<'_> {
    pub fn lessons(&self) -> Lessons {
        Lessons {
            relations: self.explorer.relations.export(&self.calls.target),
            chains: self.explorer.chains.export(&self.calls.target),
        }
    }

    pub fn take_lessons(&mut self, lessons: &Lessons) {
        let target = &self.calls.target;
        self.explorer.relations.import(target, &lessons.relations);
        if self.has(Mechanism::Replay) {
            self.explorer.chains.import(target, &lessons.chains);
        }
    }

    pub fn figures(&self) -> Figures {
        let (target, explorer) = (&self.calls.target, &self.explorer);
        let mut out = store::search::Search {
            resource_typing: self.options.search.resource_typing.to_string(),
            arch: self.options.choice.arch.to_string(),
            mechanisms: self.on.iter().map(ToString::to_string).collect(),
            calls_32_bit: self.counters.calls_32_bit,
            hints: self.hints.figures,
            bursts: self.bursts.figures,
            faults: self.faults.figures,
            races: self.races,
            remote: self.remote.figures,
            relations: Relations {
                tested: explorer.relations.tested,
                confirmed: explorer.relations.export(target),
            },
            calls_with_good_arguments: explorer.good.calls() as u64,
            ..Default::default()
        };
        self.windows.report(&mut out);
        explorer.chains.report(target, &mut out);
        explorer.mutators.report(&mut out);
        self.tally.report(target, &mut out);
        if let Some(typing) = &explorer.typing {
            let counts = typing.produced.iter().zip(&typing.steered);
            for (resource, (&produced, &steered)) in target.resources.iter().zip(counts) {
                if produced > 0 {
                    let figures = out.resources.entry(resource.name.clone()).or_default();
                    (figures.produced, figures.steered) = (produced, steered);
                }
            }
        }
        let focus = self.focus.as_ref();
        Figures {
            search: out,
            focus: focus.map(|focus| focus.report(|location| self.engine.has_seen(location))),
        }
    }
}
