//! Working out the changes to an input that get it past what a program compares.
//!
//! It sees only bytes and the operands that runs have logged, and runs nothing itself.

pub mod direct;
mod fields;
pub mod repairs;
pub mod survey;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use env::probes::{Compared, Comparison, Meaning, Operands};
use patch::Replacement;
use rand::RngExt;
use rand::seq::SliceRandom;
use rustc_hash::{FxHashMap, FxHashSet};

use self::direct::Attempt;

/// The most attempts that one list has, and the most of them with one aim.
const MAX_ATTEMPTS: usize = 384;
const PER_AIM: u32 = 12;
/// An aim that has had more attempts than this gets ever fewer.
const EAGER_ATTEMPTS: u32 = 24;
const MAX_AIMS: usize = 1 << 20;
/// Each observed run of a comparison costs a signal. So one that leads to no attempt is observed
/// half as often after every second time, down to once in so many halvings.
const MAX_HALVINGS: u32 = 5;
/// The most comparisons in the first survey at a message, and in a later one.
const FIRST_SURVEYED: usize = 96;
const LATER_SURVEYED: usize = 16;

struct Known {
    comparison: Comparison,
    /// How often in a row it has run and led to no attempt.
    barren: u32,
    surveys: u32,
}

/// What one worker knows of the comparisons in covered code.
#[derive(Default)]
pub struct Solver {
    /// By location.
    known: BTreeMap<u32, Known>,
    /// By aim.
    attempts: FxHashMap<u64, u32>,
}

impl Solver {
    pub fn add(&mut self, comparisons: Vec<Comparison>) {
        for comparison in comparisons {
            let known = Known {
                comparison,
                barren: 0,
                surveys: 0,
            };
            (self.known.entry(comparison.meaning.location)).or_insert(known);
        }
    }

    pub fn at(&self, locations: &BTreeSet<u32>) -> Arc<[Comparison]> {
        let known = locations.iter().filter_map(|it| self.known.get(it));
        known.map(|it| it.comparison).collect()
    }

    /// The comparisons to observe in a new input.
    pub fn choose(&self, rng: &mut impl RngExt) -> Arc<[Comparison]> {
        let known = self.known.values();
        let due = known.filter(|it| rng.random_ratio(1, 1 << MAX_HALVINGS.min(it.barren / 2)));
        due.map(|it| it.comparison).collect()
    }

    /// The attempts for the operands that stand in the input.
    pub fn direct<R: RngExt>(
        &mut self,
        input: &[u8],
        log: &[Compared],
        rng: &mut R,
    ) -> Vec<Attempt> {
        let is_due = |aim, rng: &mut R| {
            let made = self.attempts.get(&aim).copied().unwrap_or(0);
            made <= EAGER_ATTEMPTS || rng.random_ratio(EAGER_ATTEMPTS / 4, made)
        };
        let (mut all, mut met) = (Vec::new(), FxHashSet::default());
        for compared in log {
            if met.insert((compared.meaning.location, &compared.operands)) {
                all.extend(direct::attempts(input, compared, is_due, rng));
            }
        }
        for location in FxHashSet::from_iter(met.into_iter().map(|it| it.0)) {
            self.known.entry(location).and_modify(|it| it.barren += 1);
        }
        for attempt in &all {
            (self.known.entry(attempt.location)).and_modify(|it| it.barren = 0);
        }
        all
    }

    /// The best of some attempts, in the order in which to make them. `is_open` says whether a
    /// comparison can still lead to a new block.
    pub fn best(
        &mut self,
        mut attempts: Vec<Attempt>,
        is_open: impl Fn(&Meaning) -> bool,
        rng: &mut impl RngExt,
    ) -> Vec<Vec<Replacement>> {
        if self.attempts.len() > MAX_AIMS {
            self.attempts.clear();
        }
        attempts.shuffle(rng);
        attempts.sort_by_key(|it| it.rivals);
        let (mut ranked, mut met, mut ranks) =
            (Vec::new(), FxHashSet::default(), FxHashMap::default());
        for attempt in &attempts {
            let rank = ranks.entry(attempt.aim).or_insert(0);
            if *rank < PER_AIM && met.insert(&attempt.changes) {
                *rank += 1;
                let known = self.known.get(&attempt.location);
                let is_closed = known.is_some_and(|it| !is_open(&it.comparison.meaning));
                let made = self.attempts.get(&attempt.aim).unwrap_or(&0) + *rank;
                ranked.push((made << (2 * u32::from(is_closed)), attempt));
            }
        }
        ranked.sort_by_key(|(cost, _)| *cost);
        ranked.truncate(MAX_ATTEMPTS);
        let take = |(_, attempt): (_, &Attempt)| {
            *self.attempts.entry(attempt.aim).or_default() += 1;
            attempt.changes.clone()
        };
        ranked.into_iter().map(take).collect()
    }

    /// The comparisons of a run that are worth a survey. With `is_first`, earlier surveys of those
    /// that may be checks or bounds do not count.
    pub fn choose_surveyed(
        &mut self,
        log: &[Compared],
        is_wanted: impl Fn(&Meaning) -> bool,
        is_first: bool,
        rng: &mut impl RngExt,
    ) -> BTreeSet<u32> {
        let numbers = (log.iter()).filter(|it| matches!(it.operands, Operands::Numbers { .. }));
        let mut due = Vec::new();
        for location in BTreeSet::from_iter(numbers.map(|it| it.meaning.location)) {
            if let Some(Known {
                comparison,
                surveys,
                ..
            }) = self.known.get(&location)
                && is_wanted(&comparison.meaning)
                && (is_first && !comparison.meaning.is_constant
                    || rng.random_ratio(1, 1 << (2 * surveys.min(&4))))
            {
                due.push((*surveys, location));
            }
        }
        due.shuffle(rng);
        due.sort_by_key(|(surveys, _)| *surveys);
        due.truncate(if is_first {
            FIRST_SURVEYED
        } else {
            LATER_SURVEYED
        });
        due.into_iter().map(|(_, location)| location).collect()
    }

    /// Notes a survey, and whether it has shown that the input moves the comparison.
    pub fn count_survey(&mut self, location: u32, is_moved: bool) {
        if let Some(known) = self.known.get_mut(&location) {
            known.surveys += 1;
            known.barren *= u32::from(!is_moved);
        }
    }
}
