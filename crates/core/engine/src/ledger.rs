//! The one judge of what is new: who holds each element, and which ones have been seen, or are
//! *chased*, that is, wait for triage or are in it.

use std::collections::hash_map::Entry;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::backoff::Backoff;
use crate::executors::Epoch;
use crate::muted::Muted;
use crate::signal::is_open;
use crate::{Evidence, Input, Interest, Observation, Sighting, location};

#[derive(Clone, Copy)]
pub(crate) struct Holder {
    /// The entry's index in the corpus.
    pub index: usize,
    pub evidence: Evidence,
}

/// An element to chase, with the part that showed it.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub element: u64,
    pub part: usize,
}

/// How many elements of some set lie at each location.
#[derive(Default)]
struct Counts(FxHashMap<u32, u32>);

impl Counts {
    fn add(&mut self, element: u64) {
        *self.0.entry(location(element)).or_default() += 1;
    }

    fn remove(&mut self, element: u64) {
        if let Entry::Occupied(mut count) = self.0.entry(location(element)) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct Ledger {
    /// The elements that are held, and not weakly. Nearly every element of
    /// every run stops at this set, so it is kept small enough to stay cached.
    firm: FxHashSet<u64>,
    holders: FxHashMap<u64, Holder>,
    /// The number of held elements at each location.
    covered: Counts,
    chased: FxHashSet<u64>,
    /// The number of chased elements at each location.
    chased_at: Counts,
    pub seen: FxHashSet<u32>,
    /// The elements that have been seen and are not held.
    sighted: FxHashSet<u64>,
    pub backoff: Backoff,
    /// `None` if the target reports every element of every run.
    pub muted: Option<Muted>,
    pub interest: Option<Interest>,
}

impl Ledger {
    pub fn is_firm(&self, element: u64) -> bool {
        self.firm.contains(&element)
    }

    pub fn firm(&self) -> impl Iterator<Item = u64> {
        self.firm.iter().copied()
    }

    pub fn holder(&self, element: u64) -> Option<Holder> {
        self.holders.get(&element).copied()
    }

    pub fn covers(&self, element: u64) -> bool {
        self.covered.0.contains_key(&location(element))
    }

    /// Whether another sighting is of no use.
    pub fn is_settled(&self, element: u64) -> bool {
        self.is_firm(element) || is_open(element) && self.covers(element)
    }

    fn is_chased(&self, element: u64) -> bool {
        self.chased.contains(&element)
            || is_open(element) && self.chased_at.0.contains_key(&location(element))
    }

    pub fn coverage(&self) -> usize {
        self.covered.0.len()
    }

    /// Records the holder of an element, or its latest evidence.
    pub fn hold(&mut self, element: u64, holder: Holder) {
        if self.holders.insert(element, holder).is_none() {
            self.covered.add(element);
            self.seen.insert(location(element));
            self.sighted.remove(&element);
        }
        if holder.evidence.is_weak() {
            self.firm.remove(&element);
        } else {
            self.firm.insert(element);
            if let Some(muted) = &mut self.muted {
                muted.remove(element);
            }
        }
    }

    pub fn release(&mut self, element: u64) {
        self.firm.remove(&element);
        self.sighted.insert(element);
        self.note_muted(element);
        if self.holders.remove(&element).is_some() {
            self.covered.remove(element);
        }
    }

    /// Notes the locations of a run that is not searched for new signal.
    pub fn see(&mut self, signal: impl Iterator<Item = u64>) {
        for element in signal {
            self.seen.insert(location(element));
            self.note_muted(element);
        }
    }

    fn note_muted(&mut self, element: u64) {
        if let Some(muted) = &mut self.muted
            && !self.firm.contains(&element)
        {
            muted.add(element);
        }
    }

    pub fn take_wanted(&mut self, epoch: Epoch) -> Vec<u64> {
        let Some(muted) = &mut self.muted else {
            return Vec::new();
        };
        muted.take_due(epoch, |element| self.chased.contains(&element))
    }

    /// Notes the locations of a run, and starts chasing what is new in it.
    pub fn chase(
        &mut self,
        input: &impl Input,
        observation: &Observation,
    ) -> (Vec<Target>, Vec<Sighting>) {
        let (mut targets, mut first_seen) = (Vec::new(), Vec::new());
        for (part, (result, kind)) in observation.parts.iter().zip(input.kinds()).enumerate() {
            for &element in &result.signal {
                if self.is_settled(element) || self.is_chased(element) {
                    continue;
                }
                self.note_muted(element);
                let new_location = self.seen.insert(location(element));
                if !self.holders.contains_key(&element) && self.sighted.insert(element) {
                    first_seen.push(Sighting {
                        part,
                        element,
                        new_location,
                    });
                }
                if self.backoff.sight(element, kind) {
                    self.chased.insert(element);
                    self.chased_at.add(element);
                    targets.push(Target { element, part });
                }
            }
        }
        (targets, first_seen)
    }

    /// Zero for every location, unless the search has a focus.
    pub fn interest_in(&self, location: u32) -> f32 {
        self.interest.as_ref().map_or(0.0, |it| it(location))
    }

    pub fn stop_chasing(&mut self, targets: &[Target]) {
        for target in targets {
            if self.chased.remove(&target.element) {
                self.chased_at.remove(target.element);
            }
        }
    }

    /// Stops chasing the targets that were firmly claimed meanwhile.
    pub fn drop_claimed(&mut self, targets: &mut Vec<Target>) {
        let claimed = Vec::from_iter(targets.extract_if(.., |t| self.is_settled(t.element)));
        self.stop_chasing(&claimed);
    }
}
