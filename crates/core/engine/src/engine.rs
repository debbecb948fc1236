//! What a caller sees: inputs are picked, runs are reported, entries are saved and restored.

mod reruns;

use std::collections::VecDeque;
use std::time::Duration;

use rand::RngExt;
use rustc_hash::FxHashMap;

use crate::budget::{Account, Budget};
use crate::corpus::Corpus;
use crate::executors::Executors;
use crate::jobs::Job;
use crate::learned::Counters;
use crate::muted::Muted;
use crate::queue::{Candidate, Queue};
use crate::{
    Claim, Entry, EntryId, Input, Interest, KindCounters, Learned, Novelty, Observation, Place,
    Purpose, Rule, Ticket,
};

#[derive(Clone)]
pub struct Config {
    pub rule: Rule,
    /// The most of all time that triage, minimising and rechecks take, 0 to 1.
    pub share: f64,
    /// What triage may take beside that, while each input brings many locations.
    pub new_code_share: f64,
    /// The most of all time that triage takes for inputs that bring no location.
    pub old_code_share: f64,
    /// The most inputs that wait for triage.
    pub queue_limit: usize,
    /// The id of the next new entry. Restoring an entry raises it if needed.
    pub first_id: EntryId,
    /// Signal at these locations is triaged first, and its entries are picked most.
    pub interest: Option<Interest>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            rule: Rule::default(),
            share: 0.28,
            new_code_share: 0.0,
            old_code_share: 1.0,
            queue_limit: 4096,
            first_id: 1,
            interest: None,
        }
    }
}

/// Counts for the status line. Backlogs include the jobs under way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// Entries that are not dormant.
    pub corpus: usize,
    pub dormant: usize,
    pub coverage_seen: usize,
    pub coverage_corpus: usize,
    pub triage_backlog: usize,
    pub minimise_backlog: usize,
    pub retriage_backlog: usize,
}

/// The jobs of one purpose.
struct Lane<I> {
    ready: VecDeque<Job<I>>,
    in_flight: usize,
}

impl<I> Lane<I> {
    fn jobs(&self) -> usize {
        self.ready.len() + self.in_flight
    }
}

struct Flight<I> {
    job: Job<I>,
    executor: u32,
    account: Account,
    estimate: Duration,
}

/// Judges signal, keeps the corpus, and decides which re-runs get time.
pub struct Engine<I> {
    rule: Rule,
    favours_new_code: bool,
    corpus: Corpus<I>,
    queue: Queue<I>,
    budget: Budget,
    executors: Executors,
    /// Indexed by purpose.
    lanes: [Lane<I>; 4],
    flights: FxHashMap<Ticket, Flight<I>>,
    tickets: u64,
    counters: Counters,
    /// Counters of kinds that this run lacks, kept for one that has them.
    absent_kinds: Vec<(String, KindCounters)>,
}

impl<I: Input> Engine<I> {
    pub fn new(config: Config) -> Self {
        let mut corpus = Corpus::new(config.first_id);
        corpus.ledger.interest.clone_from(&config.interest);
        Self {
            rule: config.rule,
            favours_new_code: config.new_code_share > 0.0,
            corpus,
            queue: Queue::new(config.queue_limit),
            budget: Budget::new(&config),
            executors: Executors::default(),
            lanes: std::array::from_fn(|_| Lane {
                ready: VecDeque::new(),
                in_flight: 0,
            }),
            flights: FxHashMap::default(),
            tickets: 0,
            counters: Counters::new(),
            absent_kinds: Vec::new(),
        }
    }

    /// For a target that reports an element once, and then mutes it until [`Engine::take_wanted`]
    /// names it.
    #[must_use]
    pub fn with_muting(mut self) -> Self {
        self.corpus.ledger.muted = Some(Muted::default());
        self
    }

    /// Takes back a stored entry, without a run. Its claims count only if it
    /// is active. A dormant one will be tried, so its input must be able to
    /// run. Returns false, and does nothing, if the id is taken.
    pub fn restore(&mut self, entry: Entry<I>) -> bool {
        self.corpus.restore(entry, self.budget.now())
    }

    /// Admits an input without triage, and without claims.
    pub fn adopt(&mut self, input: I) -> EntryId {
        let index = self.corpus.admit(input, None);
        self.corpus.touch(index);
        let entry = &mut self.corpus.slots[index].entry;
        (entry.minimised, entry.confirmed) = (true, true);
        entry.id
    }

    /// Lets an entry claim those of the elements that nobody holds, without triage.
    pub fn grant(&mut self, id: EntryId, elements: &[u64]) {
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

    /// Chooses an entry to mutate, among these or else among all.
    pub fn pick(
        &mut self,
        among: Option<&[EntryId]>,
        rng: &mut (impl RngExt + ?Sized),
    ) -> Option<&Entry<I>> {
        self.corpus.pick(among, rng)
    }

    /// Reports an exploring run, and queues its input for triage if it showed something new.
    /// `parent` is the entry that the input is a mutant of. `cost` only ranks it in the queue: the
    /// time counts as spent through [`Engine::spend`].
    pub fn observe(
        &mut self,
        input: &I,
        run: &Observation,
        cost: Duration,
        executor: u32,
        parent: Option<EntryId>,
    ) -> Novelty {
        let (targets, first_seen) = self.corpus.ledger.chase(input, run);
        let chased = targets.len();
        if chased > 0 {
            let candidate = Candidate {
                input: input.clone(),
                targets,
                cost,
                executor,
                parent,
            };
            self.queue.push(candidate, &mut self.corpus.ledger);
        }
        Novelty { chased, first_seen }
    }

    /// Reports the signal of a run whose input must not join the corpus.
    pub fn see(&mut self, signal: &[u64]) {
        self.corpus.ledger.see(signal.iter().copied());
    }

    /// The muted elements that the target should report once more, since no entry holds them firmly.
    pub fn take_wanted(&mut self, place: Place) -> Vec<u64> {
        let epoch = self.executors.asks(place, self.budget.now());
        self.corpus.ledger.take_wanted(epoch)
    }

    /// Reports what a mutant of an entry costs. Entries with cheap mutants are picked more.
    pub fn time_mutant(&mut self, parent: EntryId, cost: Duration) {
        self.corpus.time_mutant(parent, cost);
    }

    /// Reports time that went on anything but the engine's requests, which earn their share of it.
    pub fn spend(&mut self, cost: Duration) {
        self.budget.pass(cost);
    }

    /// The entries that changed since the last call, each once.
    pub fn take_changes(&mut self) -> Vec<Entry<I>> {
        self.corpus.take_changes()
    }

    /// Makes the next `take_changes` include entries of which only the counts
    /// of picks and children changed. It is meant for the end of a run.
    pub fn flush_counts(&mut self) {
        self.corpus.touch_counts();
    }

    /// Takes constant time.
    pub fn summary(&self) -> Summary {
        let corpus = &self.corpus;
        let jobs = |purpose: Purpose| self.lanes[purpose as usize].jobs();
        Summary {
            corpus: corpus.slots.len() - corpus.dormant,
            dormant: corpus.dormant,
            coverage_seen: corpus.ledger.seen.len(),
            coverage_corpus: corpus.ledger.coverage(),
            triage_backlog: self.queue.len() + jobs(Purpose::Triage),
            minimise_backlog: corpus.agenda.unminimised.len() + jobs(Purpose::Minimise),
            retriage_backlog: corpus.awaiting_retriage,
        }
    }

    /// Whether any run has reached the location.
    pub fn has_seen(&self, location: u32) -> bool {
        self.corpus.ledger.seen.contains(&location)
    }

    /// The locations that any run has reached.
    pub fn seen(&self) -> impl Iterator<Item = u32> {
        self.corpus.ledger.seen.iter().copied()
    }

    /// Whether an entry claims an element at the location.
    pub fn covers(&self, location: u32) -> bool {
        self.corpus.ledger.covers(location.into())
    }

    /// How often the element has failed to come back.
    pub fn strikes(&self, element: u64) -> u8 {
        self.corpus.ledger.backoff.strikes(element)
    }

    /// The summary's two figures of coverage, seen and claimed, for the locations that count.
    pub fn coverage_among(&self, counts: impl Fn(u32) -> bool) -> (usize, usize) {
        let ledger = &self.corpus.ledger;
        let seen = ledger.seen.iter().filter(|&&location| counts(location));
        let claimed = seen.clone().filter(|&&it| ledger.covers(it.into()));
        (seen.count(), claimed.count())
    }

    /// The elements that are claimed, and not weakly. Another sighting of one is of no use.
    pub fn firm(&self) -> impl Iterator<Item = u64> {
        self.corpus.ledger.firm()
    }

    pub fn entry(&self, id: EntryId) -> Option<&Entry<I>> {
        Some(&self.corpus.slots[self.corpus.index(id)?].entry)
    }

    /// Every entry, in the order of restoring and admission.
    pub fn entries(&self) -> impl Iterator<Item = &Entry<I>> {
        self.entries_after(0)
    }

    /// As [`Engine::entries`], without the first `skipped`.
    pub fn entries_after(&self, skipped: usize) -> impl Iterator<Item = &Entry<I>> {
        self.corpus
            .slots
            .iter()
            .skip(skipped)
            .map(|slot| &slot.entry)
    }

    /// The inputs that wait for triage or are in it. A restart forgets them.
    pub fn on_trial(&self) -> impl Iterator<Item = &I> {
        let ready = self.lanes[Purpose::Triage as usize].ready.iter();
        let jobs = ready.chain(self.flights.values().map(|flight| &flight.job));
        let triages = jobs.filter(|job| job.purpose == Purpose::Triage);
        (self.queue.inputs()).chain(triages.map(|job| job.input(&self.corpus)))
    }

    /// Entries with claims, by reliability: under 10%, under 20%... 90% and up.
    pub fn reliability_histogram(&self) -> [u64; 10] {
        let mut buckets = [0; 10];
        for reliability in self.entries().filter_map(Entry::reliability) {
            buckets[((reliability * 10.0) as usize).min(9)] += 1;
        }
        buckets
    }

    /// What has been learned. `name` gives the lasting name of a kind of part.
    pub fn export(&self, name: impl FnMut(u32) -> String) -> Learned {
        let mut learned = Learned::export(&self.corpus.ledger, &self.counters, name);
        learned.kinds.extend(self.absent_kinds.iter().cloned());
        learned
    }

    /// Takes back what was learned, before the first run. `number` gives this
    /// run's number for a name. On another build, pass
    /// [`Learned::without_addresses`].
    pub fn import(&mut self, learned: Learned, number: impl FnMut(&str) -> Option<u32>) {
        self.absent_kinds = learned.import(&mut self.corpus.ledger, &mut self.counters, number);
    }
}
