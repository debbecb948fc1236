//! The entries, kept in step with the ledger, the picker and the agenda.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use rand::RngExt;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::agenda::{Agenda, Booking};
use crate::budget::{SECOND, Time};
use crate::executors::Epoch;
use crate::ledger::{Holder, Ledger};
use crate::picker::Picker;
use crate::{Claim, Entry, EntryId, Input, Reason, State, location};

/// The wait for a first recheck. Later ones wait twice as long for each point
/// of the weakest claim's margin of hits over misses, up to 68 minutes.
const RECHECK_WAIT: Time = 2 * SECOND;
const MAX_DOUBLINGS: u32 = 11;

/// The first wait of a dormant entry, which doubles after each try.
const DORMANT_WAIT: Time = 60 * SECOND;

/// Dormant entries are tried after those whose weakest claim has a smaller margin than this.
const DORMANT_STRENGTH: u32 = 4;

/// From this count on, picks cause a save each time that they double.
const PICKS_WORTH_SAVING: u64 = 256;

/// A new entry has double weight for this many picks.
const RECENT_PICKS: u64 = 128;

const MUTANTS_REMEMBERED: u32 = 64;

/// Until they are timed, mutants are taken to cost this share of their entry's
/// run from a clean state. The guess counts as much as this many timed mutants.
const GUESSED_COST_SHARE: f64 = 0.5;
const GUESSED_MUTANTS: f64 = 4.0;

/// What is left of an entry's worth when none of its claims is in focus.
const OUT_OF_FOCUS: f64 = 0.01;

/// A stored cost is reserved for each run, so an absurd one would stall them all.
const MAX_STORED_COST: Duration = Duration::from_secs(10);

pub(crate) struct Slot<I> {
    pub entry: Entry<I>,
    /// A recheck confirms its claims only in a boot of this epoch or later, which the
    /// runs behind those claims cannot have affected.
    pub fresh_epoch: Epoch,
    pub rechecked: bool,
    /// It was stored with a weak claim.
    pub was_flaky: bool,
    /// Times that it went or stayed dormant since the start.
    times_dormant: u32,
    locations: usize,
    /// The sum of the interest in those locations.
    interest: f32,
    timed_mutants: u32,
    /// Their mean time.
    mutant_seconds: f32,
    admitted_now: bool,
    changed: bool,
    counts_changed: bool,
}

pub(crate) struct Corpus<I> {
    pub slots: Vec<Slot<I>>,
    pub ledger: Ledger,
    pub agenda: Agenda,
    /// (Value, index) of the entries whose retriage has not begun.
    pub stored: BTreeSet<(u32, Reverse<usize>)>,
    pub dormant: usize,
    pub awaiting_retriage: usize,
    indexes: FxHashMap<EntryId, usize>,
    picker: Picker,
    changed: Vec<usize>,
    next_id: EntryId,
}

impl<I: Input> Corpus<I> {
    pub fn new(next_id: EntryId) -> Self {
        Self {
            slots: Vec::new(),
            ledger: Ledger::default(),
            agenda: Agenda::default(),
            stored: BTreeSet::new(),
            dormant: 0,
            awaiting_retriage: 0,
            indexes: FxHashMap::default(),
            picker: Picker::default(),
            changed: Vec::new(),
            next_id,
        }
    }

    /// Adds an entry without claims, and returns its index.
    pub fn admit(&mut self, input: I, parent: Option<EntryId>) -> usize {
        if let Some(&parent) = parent.and_then(|id| self.indexes.get(&id)) {
            let slot = &mut self.slots[parent];
            slot.entry.children = slot.entry.children.saturating_add(1);
            slot.counts_changed = true;
            self.weigh(parent);
        }
        // Only an absurd stored id makes the numbering wrap round to used ones.
        while self.indexes.contains_key(&self.next_id) {
            self.next_id = self.next_id.wrapping_add(1);
        }
        let index = self.push(Entry::new(self.next_id, input, State::Active));
        self.slots[index].admitted_now = true;
        index
    }

    pub fn time_mutant(&mut self, parent: EntryId, cost: Duration) {
        if let Some(&index) = self.indexes.get(&parent) {
            let Slot {
                timed_mutants: count,
                mutant_seconds: mean,
                ..
            } = &mut self.slots[index];
            *count = (*count + 1).min(MUTANTS_REMEMBERED);
            *mean += (cost.as_secs_f32() - *mean) / *count as f32;
            self.weigh(index);
        }
    }

    pub fn restore(&mut self, mut entry: Entry<I>, now: Time) -> bool {
        if self.indexes.contains_key(&entry.id) {
            return false;
        }
        let mut claims = std::mem::take(&mut entry.claims);
        let state = std::mem::replace(&mut entry.state, State::Active);
        let was_flaky = claims.iter().any(|claim| claim.evidence.is_weak());
        if state != State::Active {
            claims.clear();
        }
        claims.sort_unstable_by_key(|claim| claim.element);
        claims.dedup_by_key(|claim| claim.element);
        for Claim { evidence, .. } in &mut claims {
            evidence.hits = evidence.hits.min(evidence.runs);
        }
        // A stop between two saves can leave one element with two holders.
        let stored = claims.len();
        claims.retain(|claim| {
            let holder = self.ledger.holder(claim.element);
            holder.is_none_or(|h| claim.evidence.estimate() > h.evidence.estimate())
        });
        let confirmed = entry.confirmed;
        let index = self.push(entry);
        self.slots[index].rechecked = confirmed;
        self.slots[index].was_flaky = was_flaky;
        if claims.len() < stored {
            self.touch(index);
        }
        self.set_state(index, state);
        self.set_claims(index, claims);
        self.schedule(index, now);
        true
    }

    fn push(&mut self, mut entry: Entry<I>) -> usize {
        let index = self.slots.len();
        entry.succeeded.resize(entry.input.parts(), false);
        entry.earned.resize(entry.input.parts(), false);
        entry.cost = entry.cost.min(MAX_STORED_COST);
        self.next_id = self.next_id.max(entry.id.saturating_add(1));
        self.indexes.insert(entry.id, index);
        self.picker.grow();
        self.slots.push(Slot {
            entry,
            fresh_epoch: 0,
            rechecked: false,
            was_flaky: false,
            times_dormant: 0,
            locations: 0,
            interest: 0.0,
            timed_mutants: 0,
            mutant_seconds: 0.0,
            admitted_now: false,
            changed: false,
            counts_changed: false,
        });
        index
    }

    /// Replaces an entry's claims, taking each from whoever holds it.
    pub fn set_claims(&mut self, index: usize, mut claims: Vec<Claim>) {
        for old in std::mem::take(&mut self.slots[index].entry.claims) {
            self.ledger.release(old.element);
        }
        let mut losers = Vec::new();
        for &Claim { element, evidence } in &claims {
            losers.extend(self.ledger.holder(element).map(|holder| holder.index));
            self.ledger.hold(element, Holder { index, evidence });
        }
        losers.sort_unstable();
        losers.dedup();
        for loser in losers {
            let held = |c: &Claim| {
                self.ledger
                    .holder(c.element)
                    .is_some_and(|h| h.index == loser)
            };
            self.slots[loser].entry.claims.retain(held);
            if self.slots[loser].entry.claims.is_empty() {
                self.withdraw(loser);
            }
            self.recount(loser);
            self.touch(loser);
        }
        claims.sort_unstable_by_key(|claim| claim.element);
        claims.shrink_to_fit();
        self.slots[index].entry.claims = claims;
        self.recount(index);
    }

    pub fn set_state(&mut self, index: usize, state: State) {
        let is_dormant = |s: &State| usize::from(matches!(s, State::Dormant(_)));
        let is_stored = |s: &State| usize::from(matches!(s, State::Retriage { .. }));
        let old = &mut self.slots[index].entry.state;
        self.dormant = self.dormant + is_dormant(&state) - is_dormant(old);
        self.awaiting_retriage = self.awaiting_retriage + is_stored(&state) - is_stored(old);
        *old = state;
        self.weigh(index);
    }

    pub fn make_dormant(&mut self, index: usize, reason: Reason) {
        self.slots[index].times_dormant = self.slots[index].times_dormant.saturating_add(1);
        let state = State::Dormant(reason);
        if self.slots[index].entry.state != state {
            self.set_claims(index, Vec::new());
            self.set_state(index, state);
            self.touch(index);
        }
    }

    /// Takes an entry off the agenda, so that only one job works on it.
    pub fn withdraw(&mut self, index: usize) {
        let slot = &self.slots[index];
        self.agenda.cancel(index);
        self.agenda
            .unminimised
            .remove(&(slot.rechecked, slot.entry.picks, index));
    }

    /// Puts an entry that no job is working on in line for what it needs next.
    pub fn schedule(&mut self, index: usize, now: Time) {
        let slot = &self.slots[index];
        let entry = &slot.entry;
        let after =
            |wait: Time, doublings: u32| now.saturating_add(wait << doublings.min(MAX_DOUBLINGS));
        let booking = match entry.state {
            State::Retriage { value } => {
                self.stored.insert((value, Reverse(index)));
                return;
            }
            State::Dormant(_) => Booking {
                due: slot
                    .times_dormant
                    .checked_sub(1)
                    .map_or(now, |times_dormant| after(DORMANT_WAIT, times_dormant)),
                strength: DORMANT_STRENGTH,
                wants_epoch: None,
            },
            State::Active => {
                let margin = |c: &Claim| c.evidence.hits.saturating_sub(c.evidence.misses());
                let Some(margin) = entry.claims.iter().map(margin).min() else {
                    return;
                };
                if !entry.minimised {
                    self.agenda
                        .unminimised
                        .insert((slot.rechecked, entry.picks, index));
                }
                let strength = if slot.rechecked { margin.max(1) } else { 0 };
                Booking {
                    due: after(RECHECK_WAIT, strength),
                    strength,
                    wants_epoch: (!entry.confirmed).then_some(slot.fresh_epoch),
                }
            }
        };
        self.agenda.book(index, booking);
    }

    pub fn pick(
        &mut self,
        among: Option<&[EntryId]>,
        rng: &mut (impl RngExt + ?Sized),
    ) -> Option<&Entry<I>> {
        let index = match among {
            Some(ids) => self
                .picker
                .pick_among(ids.iter().filter_map(|&id| self.index(id)), rng),
            None => self.picker.pick(rng),
        }?;
        Some(self.count_pick(index))
    }

    pub fn index(&self, id: EntryId) -> Option<usize> {
        self.indexes.get(&id).copied()
    }

    fn count_pick(&mut self, index: usize) -> &Entry<I> {
        let slot = &mut self.slots[index];
        let picks = slot.entry.picks.saturating_add(1);
        let line = &mut self.agenda.unminimised;
        if line.remove(&(slot.rechecked, slot.entry.picks, index)) {
            line.insert((slot.rechecked, picks, index));
        }
        slot.entry.picks = picks;
        slot.counts_changed = true;
        if picks >= PICKS_WORTH_SAVING && picks.is_power_of_two() {
            self.touch(index);
        }
        self.weigh(index);
        &self.slots[index].entry
    }

    fn recount(&mut self, index: usize) {
        let slot = &mut self.slots[index];
        let locations = slot
            .entry
            .claims
            .iter()
            .map(|claim| location(claim.element));
        let locations: FxHashSet<_> = locations.collect();
        slot.locations = locations.len();
        slot.interest = locations
            .iter()
            .map(|&it| self.ledger.interest_in(it))
            .sum();
        self.weigh(index);
    }

    fn weigh(&mut self, index: usize) {
        let focused = self.ledger.interest.is_some();
        self.picker.set(index, weight(&self.slots[index], focused));
    }

    /// Marks an entry for saving.
    pub fn touch(&mut self, index: usize) {
        if !std::mem::replace(&mut self.slots[index].changed, true) {
            self.changed.push(index);
        }
    }

    pub fn touch_counts(&mut self) {
        for index in 0..self.slots.len() {
            if self.slots[index].counts_changed {
                self.touch(index);
            }
        }
    }

    pub fn take_changes(&mut self) -> Vec<Entry<I>> {
        let take = |index: usize| {
            let slot = &mut self.slots[index];
            (slot.changed, slot.counts_changed) = (false, false);
            slot.entry.clone()
        };
        self.changed.drain(..).map(take).collect()
    }
}

/// Entries of equal worth get equal time. The other factors are roots, so that
/// no entry takes over. The result is below 2^42, which leaves room to sum
/// 4 million of the largest.
fn weight<I>(slot: &Slot<I>, focused: bool) -> u64 {
    let entry = &slot.entry;
    let locations = match entry.state {
        State::Dormant(_) => return 0,
        State::Retriage { value } => f64::from(value),
        State::Active => slot.locations as f64,
    };
    let mut value = 0.25 + locations.min(1024.0).sqrt();
    if focused {
        value = value * OUT_OF_FOCUS + f64::from(slot.interest).min(1000.0).sqrt();
    }
    let clean = if entry.cost.is_zero() {
        0.01
    } else {
        entry.cost.as_secs_f64()
    };
    let (count, mean) = (
        f64::from(slot.timed_mutants),
        f64::from(slot.mutant_seconds),
    );
    let guessed = GUESSED_MUTANTS * GUESSED_COST_SHARE * clean;
    let seconds = (guessed + count * mean) / (GUESSED_MUTANTS + count);
    let speed = seconds.clamp(1e-5, 10.0).recip();
    let fertility = (1.0 + f64::from(entry.children.min(63))).sqrt();
    let fatigue = (1.0 + entry.picks as f64 / 32.0).sqrt();
    let recency = if slot.admitted_now && entry.picks < RECENT_PICKS {
        2.0
    } else {
        1.0
    };
    ((value * speed * fertility * recency / fatigue * 65536.0) as u64).max(1)
}
