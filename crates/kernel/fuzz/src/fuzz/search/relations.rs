//! Which earlier calls enable a call, as experiments have confirmed.

use program::Rng;
use rand::RngExt;
use rand::seq::{IndexedRandom, IteratorRandom};
use rustc_hash::FxHashMap;
use syzlang::CallId;

const MAX_RELATIONS: usize = 20_000;
/// How often a program with nothing to follow up starts on a relation.
const START: f64 = 0.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relation {
    /// The enabler before `second`, if it takes two.
    pub first: Option<CallId>,
    pub second: CallId,
    pub call: CallId,
}

impl Relation {
    fn is_enabled_by(&self, earlier: &[CallId]) -> bool {
        earlier.contains(&self.second) && self.first.is_none_or(|it| earlier.contains(&it))
    }
}

#[derive(Clone, Default)]
pub struct Relations {
    all: Vec<Relation>,
    by_enabler: FxHashMap<CallId, Vec<Relation>>,
}

impl Relations {
    pub fn all(&self) -> &[Relation] {
        &self.all
    }

    pub fn add(&mut self, relation: Relation) {
        let same = self.by_enabler.get(&relation.second);
        if self.all.len() == MAX_RELATIONS || same.is_some_and(|it| it.contains(&relation)) {
            return;
        }
        self.all.push(relation);
        for enabler in relation.first.into_iter().chain([relation.second]) {
            self.by_enabler.entry(enabler).or_default().push(relation);
        }
    }

    /// Whether a known relation already says why `call` got further after `earlier`.
    pub fn explains(&self, earlier: &[CallId], call: CallId) -> bool {
        self.involving(earlier)
            .any(|it| it.call == call && it.is_enabled_by(earlier))
    }

    fn involving(&self, calls: &[CallId]) -> impl Iterator<Item = &Relation> {
        let known = calls.iter().filter_map(|call| self.by_enabler.get(call));
        known.flatten()
    }

    /// The next step of a relation that `earlier` has begun, or the first step of any.
    pub fn follow(&self, earlier: &[CallId], rng: &mut Rng) -> Option<CallId> {
        let next_steps = self.involving(earlier).filter_map(|it| {
            if it.is_enabled_by(earlier) {
                Some(it.call)
            } else {
                earlier.contains(&it.first?).then_some(it.second)
            }
        });
        next_steps.choose(rng).or_else(|| {
            let relation = self.all.choose(rng).filter(|_| rng.random_bool(START))?;
            Some(relation.first.unwrap_or(relation.second))
        })
    }
}
