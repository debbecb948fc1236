//! Who holds each element, and which ones have been seen or are being chased.

use std::collections::hash_map::Entry;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::luck::Luck;
use crate::{Evidence, Observation, Program, location};

#[derive(Clone, Copy)]
pub(crate) struct Holder {
    /// The entry's index in the corpus.
    pub index: usize,
    pub evidence: Evidence,
}

/// An element to chase, with the call that showed it.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub element: u64,
    pub call: usize,
}

#[derive(Default)]
pub(crate) struct Ledger {
    /// The elements that are held, and not weakly. Nearly every element of
    /// every run stops at this set, so it is kept small enough to stay cached.
    firm: FxHashSet<u64>,
    holders: FxHashMap<u64, Holder>,
    /// The number of held elements at each location.
    covered: FxHashMap<u32, u32>,
    chased: FxHashSet<u64>,
    pub seen: FxHashSet<u32>,
    pub luck: Luck,
}

impl Ledger {
    pub fn is_firm(&self, element: u64) -> bool {
        self.firm.contains(&element)
    }

    pub fn holder(&self, element: u64) -> Option<Holder> {
        self.holders.get(&element).copied()
    }

    pub fn covers(&self, element: u64) -> bool {
        self.covered.contains_key(&location(element))
    }

    pub fn coverage(&self) -> usize {
        self.covered.len()
    }

    /// Records the holder of an element, or its latest evidence.
    pub fn hold(&mut self, element: u64, holder: Holder) {
        if self.holders.insert(element, holder).is_none() {
            *self.covered.entry(location(element)).or_default() += 1;
            self.seen.insert(location(element));
        }
        if holder.evidence.is_weak() {
            self.firm.remove(&element);
        } else {
            self.firm.insert(element);
        }
    }

    pub fn release(&mut self, element: u64) {
        self.firm.remove(&element);
        if self.holders.remove(&element).is_some()
            && let Entry::Occupied(mut count) = self.covered.entry(location(element))
        {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }

    /// Notes the locations of a run that is not searched for new signal.
    pub fn see(&mut self, observation: &Observation, calls: usize) {
        let elements = observation.elements(calls);
        self.seen
            .extend(elements.map(|(_, element)| location(element)));
    }

    /// Notes the locations of a run, and starts chasing what is new in it.
    pub fn chase(&mut self, program: &impl Program, observation: &Observation) -> Vec<Target> {
        let mut targets = Vec::new();
        for (call, result) in observation.calls.iter().take(program.calls()).enumerate() {
            for &element in &result.signal {
                if self.is_firm(element) || self.chased.contains(&element) {
                    continue;
                }
                self.seen.insert(location(element));
                if self.luck.sight(element, program.kind(call)) {
                    self.chased.insert(element);
                    targets.push(Target { element, call });
                }
            }
        }
        targets
    }

    pub fn stop_chasing(&mut self, targets: &[Target]) {
        for target in targets {
            self.chased.remove(&target.element);
        }
    }

    /// Stops chasing the targets that were firmly claimed meanwhile.
    pub fn drop_claimed(&mut self, targets: &mut Vec<Target>) {
        for target in targets.extract_if(.., |t| self.firm.contains(&t.element)) {
            self.chased.remove(&target.element);
        }
    }
}
