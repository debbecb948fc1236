//! For a target on which a program is cheap to run only while the caller stands at its start.
//!
//! Such a caller cannot serve [`Engine::next`], which asks for any entry at any time. It names the
//! entries that it can run now, and takes on at once whatever work its own runs give rise to.

use rand::Rng;

use super::Engine;
use crate::budget::Account;
use crate::jobs::{Job, Progress};
use crate::{Claim, Entry, EntryId, Place, Program, Purpose, Request, State};

impl<P: Program> Engine<P> {
    pub fn entry(&self, id: EntryId) -> Option<&Entry<P>> {
        Some(&self.corpus.slots[self.corpus.index(id)?].entry)
    }

    /// [`Engine::entries`] without the first `skipped`.
    pub fn entries_after(&self, skipped: usize) -> impl Iterator<Item = &Entry<P>> {
        let slots = self.corpus.slots.get(skipped..).unwrap_or_default();
        slots.iter().map(|slot| &slot.entry)
    }

    /// Chooses one of these entries to mutate, by the weights of [`Engine::pick`].
    pub fn pick_among(
        &mut self,
        ids: &[EntryId],
        rng: &mut (impl Rng + ?Sized),
    ) -> Option<&Entry<P>> {
        self.corpus.pick_among(ids, rng)
    }

    /// Reports the mean cost of some mutants of an entry. It does not count as time spent.
    pub fn time_mutants(&mut self, parent: EntryId, mean: std::time::Duration) {
        self.corpus.time_mutant(parent, mean);
    }

    /// Notes locations that were reached by a run which must not join the corpus.
    pub fn see(&mut self, locations: impl IntoIterator<Item = u32>) {
        self.corpus.ledger.seen.extend(locations);
    }

    /// The elements that are claimed, and not weakly. Another sighting of one is of no use.
    pub fn firm(&self) -> impl Iterator<Item = u64> {
        self.corpus.ledger.firm()
    }

    /// The summary's two figures of coverage, seen and claimed, for the locations that count.
    pub fn coverage_among(&self, counts: impl Fn(u32) -> bool) -> (usize, usize) {
        let ledger = &self.corpus.ledger;
        let seen = ledger.seen.iter().filter(|&&location| counts(location));
        let claimed = seen
            .clone()
            .filter(|&&location| ledger.covers(location.into()));
        (seen.count(), claimed.count())
    }

    pub fn is_firm(&self, element: u64) -> bool {
        self.corpus.ledger.is_firm(element)
    }

    /// Admits a program without triage, and without claims.
    pub fn adopt(&mut self, program: P) -> EntryId {
        let index = self.corpus.admit(program, None);
        self.corpus.touch(index);
        let entry = &mut self.corpus.slots[index].entry;
        (entry.minimised, entry.confirmed) = (true, true);
        entry.id
    }

    /// Gives an entry those of the elements that nobody holds, on the caller's word.
    pub fn vouch(&mut self, id: EntryId, elements: &[u64]) {
        let Some(index) = self.corpus.index(id) else {
            return;
        };
        let free = |&&element: &&u64| self.corpus.ledger.holder(element).is_none();
        let new = elements.iter().filter(free);
        let mut claims = Vec::from_iter(new.map(|&element| Claim::new(element, 1, 1)));
        if !claims.is_empty() {
            claims.extend(&self.corpus.slots[index].entry.claims);
            claims.sort_unstable_by_key(|claim| claim.element);
            claims.dedup_by_key(|claim| claim.element);
            self.corpus.set_claims(index, claims);
            self.corpus.touch(index);
        }
    }

    /// The next run of every job under way and of every program that waits for triage, whatever
    /// their share of the time. Callers that take these after each report get only their own work.
    pub fn take_waiting(&mut self, place: Place) -> Vec<Request<P>> {
        self.guests.asks(place, self.budget.now());
        let mut requests = Vec::new();
        while let Some(mut job) = self.next_waiting() {
            if job.review(&mut self.context()) == Progress::RunAgain {
                let account = account_of(job.purpose);
                requests.push(self.launch(job, account, place));
            }
        }
        requests
    }

    fn next_waiting(&mut self) -> Option<Job<P>> {
        let mut lanes = self.lanes.iter_mut();
        let ready = lanes.find_map(|lane| lane.ready.pop_front());
        ready.or_else(|| self.start_triage())
    }

    /// Starts the work that this entry is due for, if there is time for it. A retriage always has
    /// time. The job's later runs come from [`Engine::take_waiting`].
    pub fn tend(&mut self, id: EntryId, place: Place) -> Option<Request<P>> {
        let (index, now) = (self.corpus.index(id)?, self.budget.now());
        let epoch = self.guests.asks(place, now);
        let (entry, agenda) = (&self.corpus.slots[index].entry, &self.corpus.agenda);
        let has_time = |purpose| self.budget.allows(account_of(purpose));
        let purpose = if let State::Retriage { value } = entry.state {
            let key = (value, std::cmp::Reverse(index));
            self.corpus
                .stored
                .remove(&key)
                .then_some(Purpose::Retriage)?
        } else if agenda.is_due(index, now, epoch) && has_time(Purpose::Recheck) {
            Purpose::Recheck
        } else if agenda.unminimised.contains(&(true, entry.picks, index))
            && has_time(Purpose::Minimise)
        {
            Purpose::Minimise
        } else {
            return None;
        };
        let job = self.job_for(index, purpose, epoch)?;
        Some(self.launch(job, account_of(purpose), place))
    }
}

fn account_of(purpose: Purpose) -> Account {
    match purpose {
        Purpose::Triage => Account::Common,
        Purpose::Minimise => Account::Minimise,
        Purpose::Recheck => Account::Recheck,
        Purpose::Retriage => Account::Retriage,
    }
}
