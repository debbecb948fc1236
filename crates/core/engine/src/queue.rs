//! Inputs that wait for triage, best first.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::ledger::{Ledger, Target};
use crate::{EntryId, Input, location};

/// An input whose run showed something new.
pub(crate) struct Candidate<I> {
    pub input: I,
    pub targets: Vec<Target>,
    pub cost: Duration,
    pub executor: u32,
    pub parent: Option<EntryId>,
}

/// Lower goes first, field by field.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    /// Of its best target: (out of focus, at a covered location, has failed before).
    novelty: (bool, bool, bool),
    /// For each uncovered location that it would bring. In powers of two, so that jitter does not
    /// outweigh length.
    cost: u32,
    parts: usize,
    arrival: u64,
}

pub(crate) struct Queue<I> {
    waiting: BTreeMap<Rank, Candidate<I>>,
    limit: usize,
    arrivals: u64,
}

impl<I: Input> Queue<I> {
    pub fn new(limit: usize) -> Self {
        Self {
            waiting: BTreeMap::new(),
            limit,
            arrivals: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    /// How many locations the best candidate would bring that have never failed.
    pub fn best_gain(&self, ledger: &Ledger) -> usize {
        let targets = self.waiting.values().take(1).flat_map(|it| &it.targets);
        let is_new =
            |it: &&Target| !ledger.covers(it.element) && ledger.backoff.strikes(it.element) == 0;
        targets.filter(is_new).count()
    }

    pub fn inputs(&self) -> impl Iterator<Item = &I> {
        self.waiting.values().map(|candidate| &candidate.input)
    }

    /// Adds a candidate, and drops the worst one if there are too many.
    pub fn push(&mut self, candidate: Candidate<I>, ledger: &mut Ledger) {
        self.arrivals += 1;
        let Some(rank) = rank(&candidate, self.arrivals, ledger) else {
            return;
        };
        self.waiting.insert(rank, candidate);
        if self.waiting.len() > self.limit
            && let Some((_, worst)) = self.waiting.pop_last()
        {
            ledger.stop_chasing(&worst.targets);
        }
    }

    /// The best candidate, ranked by what is still unclaimed of its targets.
    pub fn pop(&mut self, ledger: &mut Ledger) -> Option<Candidate<I>> {
        loop {
            let (old, mut candidate) = self.waiting.pop_first()?;
            ledger.drop_claimed(&mut candidate.targets);
            match rank(&candidate, old.arrival, ledger) {
                Some(new) if (new.novelty, new.cost) > (old.novelty, old.cost) => {
                    self.waiting.insert(new, candidate);
                }
                Some(_) => return Some(candidate),
                None => {}
            }
        }
    }
}

fn rank<I>(candidate: &Candidate<I>, arrival: u64, ledger: &Ledger) -> Option<Rank> {
    let novelty = |&Target { element, .. }: &Target| {
        let retried = ledger.backoff.strikes(element) > 0 || ledger.holder(element).is_some();
        // Signal that has failed before would otherwise keep all other triage waiting.
        let in_focus = !retried && ledger.interest_in(location(element)) > 0.0;
        (!in_focus, ledger.covers(element), retried)
    };
    let targets = candidate.targets.iter();
    let gain = targets.filter(|t| !ledger.covers(t.element)).count();
    Some(Rank {
        novelty: candidate.targets.iter().map(novelty).min()?,
        cost: (candidate.cost.as_nanos() / gain.max(1) as u128)
            .max(1)
            .ilog2(),
        parts: candidate.targets.iter().map(|t| t.part).max()?,
        arrival,
    })
}
