//! The caller's side: runs go out, results come in, entries are saved.

mod in_place;

use std::collections::VecDeque;
use std::time::Duration;

use rand::Rng;
use rustc_hash::FxHashMap;

use crate::budget::{Account, Budget};
use crate::corpus::Corpus;
use crate::guests::{Epoch, Guests};
use crate::jobs::{Context, Job, Minimise, Progress, Recheck, Retriage, Task, Triage};
use crate::learned::Counters;
use crate::queue::{Candidate, Queue};
use crate::{
    Entry, EntryId, Interest, KindCounters, Learned, Loss, Novelty, Observation, Place, Program,
    Purpose, Request, Rule, State, Ticket,
};

/// Jobs of one purpose under way, for each guest that is up. More would only
/// lengthen the wait between the runs of each.
const JOBS_PER_GUEST: usize = 32;

/// Who may ask for a run, in order, and on whose account.
const ORDER: [(Purpose, Account); 6] = [
    (Purpose::Retriage, Account::Retriage),
    (Purpose::Recheck, Account::Recheck),
    (Purpose::Minimise, Account::Minimise),
    (Purpose::Triage, Account::Common),
    (Purpose::Recheck, Account::Common),
    (Purpose::Minimise, Account::Common),
];

/// The expected cost of a run when nothing was measured.
const UNKNOWN_COST: Duration = Duration::from_millis(5);

#[derive(Clone)]
pub struct Config {
    pub rule: Rule,
    /// The most of all time that triage, minimising and rechecks take, 0 to 1.
    pub share: f64,
    /// The most programs that wait for triage.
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
struct Lane<P> {
    ready: VecDeque<Job<P>>,
    in_flight: usize,
}

impl<P> Lane<P> {
    fn jobs(&self) -> usize {
        self.ready.len() + self.in_flight
    }
}

struct Flight<P> {
    job: Job<P>,
    guest: u32,
    account: Account,
    estimate: Duration,
}

/// Judges signal, keeps the corpus, and decides which re-runs get time.
pub struct Engine<P> {
    rule: Rule,
    corpus: Corpus<P>,
    queue: Queue<P>,
    budget: Budget,
    guests: Guests,
    /// Indexed by purpose.
    lanes: [Lane<P>; 4],
    flights: FxHashMap<Ticket, Flight<P>>,
    tickets: u64,
    counters: Counters,
    /// Counters of kinds that this run lacks, kept for one that has them.
    absent_kinds: Vec<(String, KindCounters)>,
}

impl<P: Program> Engine<P> {
    pub fn new(config: Config) -> Self {
        let mut corpus = Corpus::new(config.first_id);
        corpus.ledger.interest = config.interest;
        Self {
            rule: config.rule,
            corpus,
            queue: Queue::new(config.queue_limit),
            budget: Budget::new(config.share),
            guests: Guests::default(),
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

    /// Takes back a stored entry, without a run. Its claims count only if it
    /// is active. A dormant one will be tried, so its program must be able to
    /// run. Returns false, and does nothing, if the id is taken.
    pub fn restore(&mut self, entry: Entry<P>) -> bool {
        self.corpus.restore(entry, self.budget.now())
    }

    /// Chooses an entry to mutate.
    pub fn pick(&mut self, rng: &mut (impl Rng + ?Sized)) -> Option<&Entry<P>> {
        self.corpus.pick(rng)
    }

    /// Reports an exploring run. `parent` is the entry that the program is a
    /// mutant of.
    pub fn observe(
        &mut self,
        program: &P,
        run: &Observation,
        cost: Duration,
        guest: u32,
        parent: Option<EntryId>,
    ) -> Novelty {
        self.budget.pass(cost);
        if let Some(parent) = parent {
            self.corpus.time_mutant(parent, cost);
        }
        self.consider(program, run, cost, guest, parent)
    }

    /// Reports time that went on anything else, such as a lost exploring run.
    pub fn spend(&mut self, cost: Duration) {
        self.budget.pass(cost);
    }

    /// The next run for this place, or `None` if the caller should explore.
    pub fn next(&mut self, place: Place) -> Option<Request<P>> {
        let epoch = self.guests.asks(place, self.budget.now());
        let (job, account) = ORDER.into_iter().find_map(|(purpose, account)| {
            let allowed = self.budget.allows(account);
            let job = allowed.then(|| self.take_job(purpose, account, place.guest, epoch))??;
            Some((job, account))
        })?;
        Some(self.launch(job, account, place))
    }

    /// The next retriage run for this place, whatever its share of the time.
    pub fn next_retriage(&mut self, place: Place) -> Option<Request<P>> {
        let epoch = self.guests.asks(place, self.budget.now());
        let job = self.take_job(Purpose::Retriage, Account::Retriage, place.guest, epoch)?;
        Some(self.launch(job, Account::Retriage, place))
    }

    fn launch(&mut self, job: Job<P>, account: Account, place: Place) -> Request<P> {
        self.tickets += 1;
        let request = Request {
            ticket: Ticket(self.tickets),
            purpose: job.purpose,
            program: job.program(&self.corpus).clone(),
        };
        let estimate = if job.estimate.is_zero() {
            UNKNOWN_COST
        } else {
            job.estimate
        };
        self.budget.reserve(account, estimate);
        self.lanes[job.purpose as usize].in_flight += 1;
        let flight = Flight {
            job,
            guest: place.guest,
            account,
            estimate,
        };
        self.flights.insert(request.ticket, flight);
        request
    }

    /// Answers a request. A ticket that was answered before is ignored.
    pub fn complete(&mut self, ticket: Ticket, run: &Observation, cost: Duration) {
        let Some((mut job, guest)) = self.land(ticket, cost) else {
            return;
        };
        let program = job.program(&self.corpus).clone();
        if job.purpose == Purpose::Minimise {
            // A step of minimising is a new program, and can find new signal.
            self.consider(&program, run, cost, guest, None);
        } else {
            self.corpus.ledger.see(run, program.calls());
        }
        let progress = job.feed(run, cost, &mut self.context());
        self.requeue(job, progress);
    }

    /// Answers a request that will give no result. `cost` is charged to the
    /// share of its purpose.
    pub fn lost(&mut self, ticket: Ticket, loss: Loss, cost: Duration) {
        if let Some((mut job, _)) = self.land(ticket, cost) {
            let progress = job.lose(loss, &mut self.context());
            self.requeue(job, progress);
        }
    }

    /// The entries that changed since the last call, each once.
    pub fn take_changes(&mut self) -> Vec<Entry<P>> {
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

    /// Every entry, in the order of restoring and admission.
    pub fn entries(&self) -> impl Iterator<Item = &Entry<P>> {
        self.corpus.slots.iter().map(|slot| &slot.entry)
    }

    /// The programs that wait for triage or are in it. A restart forgets them.
    pub fn on_trial(&self) -> impl Iterator<Item = &P> {
        let ready = self.lanes[Purpose::Triage as usize].ready.iter();
        let jobs = ready.chain(self.flights.values().map(|flight| &flight.job));
        let triages = jobs.filter(|job| job.purpose == Purpose::Triage);
        (self.queue.programs()).chain(triages.map(|job| job.program(&self.corpus)))
    }

    /// Entries with claims, by reliability: under 10%, under 20%... 90% and up.
    pub fn reliability_histogram(&self) -> [u64; 10] {
        let mut buckets = [0; 10];
        for reliability in self.entries().filter_map(Entry::reliability) {
            buckets[((reliability * 10.0) as usize).min(9)] += 1;
        }
        buckets
    }

    /// What has been learned. `name` gives the lasting name of a kind of call.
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

    /// As [`Engine::observe`], for a run whose time is reported apart.
    pub fn consider(
        &mut self,
        program: &P,
        run: &Observation,
        cost: Duration,
        guest: u32,
        parent: Option<EntryId>,
    ) -> Novelty {
        let (targets, first_seen) = self.corpus.ledger.chase(program, run);
        let chased = targets.len();
        if chased > 0 {
            let candidate = Candidate {
                program: program.clone(),
                targets,
                cost,
                guest,
                parent,
            };
            self.queue.push(candidate, &mut self.corpus.ledger);
        }
        Novelty { chased, first_seen }
    }

    fn context(&mut self) -> Context<'_, P> {
        Context {
            corpus: &mut self.corpus,
            counters: &mut self.counters,
            now: self.budget.now(),
            next_epoch: self.guests.next_epoch(),
        }
    }

    /// A job that this guest may run: one under way if possible, else a new one.
    fn take_job(
        &mut self,
        purpose: Purpose,
        account: Account,
        guest: u32,
        epoch: Epoch,
    ) -> Option<Job<P>> {
        let up = self.guests.up(self.budget.now());
        let suits = |job: &Job<P>| up == 1 || job.last_guest != Some(guest);
        loop {
            let lane = &mut self.lanes[purpose as usize];
            let mut job = match lane.ready.iter().position(suits) {
                Some(position) => lane.ready.remove(position)?,
                None if lane.jobs() >= JOBS_PER_GUEST * up => return None,
                None => self.start_job(purpose, account, epoch)?,
            };
            let progress = job.review(&mut self.context());
            if progress == Progress::RunAgain && suits(&job) {
                return Some(job);
            }
            self.requeue(job, progress);
        }
    }

    fn start_job(&mut self, purpose: Purpose, account: Account, epoch: Epoch) -> Option<Job<P>> {
        let now = self.budget.now();
        loop {
            let agenda = &mut self.corpus.agenda;
            let index = match (purpose, account) {
                (Purpose::Triage, _) => return self.start_triage(),
                (Purpose::Minimise, _) => agenda.next_to_minimise()?,
                (Purpose::Recheck, Account::Recheck) => agenda.next_recheck(now, epoch)?,
                // Beyond their own part, rechecks only clear the way for minimising.
                (Purpose::Recheck, _) => agenda.next_unchecked(now)?,
                (Purpose::Retriage, _) => self.corpus.stored.pop_last()?.1.0,
            };
            if let Some(job) = self.job_for(index, purpose, epoch) {
                return Some(job);
            }
        }
    }

    /// `None` if the entry is to be minimised, and there is no step to try.
    fn job_for(&mut self, index: usize, purpose: Purpose, epoch: Epoch) -> Option<Job<P>> {
        self.corpus.withdraw(index);
        let slot = &self.corpus.slots[index];
        let cost = slot.entry.cost;
        let task = if slot.entry.state != State::Active {
            Task::Retriage(Retriage::new(index, &slot.entry, self.rule))
        } else if purpose == Purpose::Recheck {
            Task::Recheck(Recheck::new(index, epoch >= slot.born))
        } else if let Some(task) = Minimise::start(index, &mut self.context()) {
            Task::Minimise(task)
        } else {
            self.corpus.shelve(index, self.budget.now());
            return None;
        };
        Some(Job::new(task, purpose, cost))
    }

    fn start_triage(&mut self) -> Option<Job<P>> {
        let candidate = self.queue.pop(&mut self.corpus.ledger)?;
        let (guest, cost) = (candidate.guest, candidate.cost);
        let task = Task::Triage(Triage::new(candidate, self.rule));
        let mut job = Job::new(task, Purpose::Triage, cost);
        job.last_guest = Some(guest);
        Some(job)
    }

    fn land(&mut self, ticket: Ticket, cost: Duration) -> Option<(Job<P>, u32)> {
        let Flight {
            mut job,
            guest,
            account,
            estimate,
        } = self.flights.remove(&ticket)?;
        self.budget.settle(account, estimate, cost);
        self.lanes[job.purpose as usize].in_flight -= 1;
        job.last_guest = Some(guest);
        Some((job, guest))
    }

    fn requeue(&mut self, job: Job<P>, progress: Progress) {
        if progress == Progress::RunAgain {
            self.lanes[job.purpose as usize].ready.push_back(job);
        }
    }
}
