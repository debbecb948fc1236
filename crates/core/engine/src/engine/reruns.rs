//! Handing out the runs that jobs need, and taking their results.

use std::cmp::Reverse;
use std::time::Duration;

use super::{Engine, Flight};
use crate::budget::Account;
use crate::executors::Epoch;
use crate::jobs::{Context, Job, JobState, Minimise, Recheck, Retriage, Task, Triage};
use crate::{EntryId, Input, Loss, Observation, Place, Purpose, Request, Scope, State, Ticket};

/// Jobs of one purpose under way, for each executor that is up. More would only
/// lengthen the wait between the runs of each.
const JOBS_PER_EXECUTOR: usize = 32;

/// The order in which jobs get runs, and the account that pays.
const ORDER: [(Purpose, Account); 7] = [
    (Purpose::Retriage, Account::Retriage),
    (Purpose::Recheck, Account::Recheck),
    (Purpose::Minimise, Account::Minimise),
    (Purpose::Triage, Account::Common),
    (Purpose::Recheck, Account::Common),
    (Purpose::Minimise, Account::Common),
    (Purpose::Triage, Account::NewCode),
];

/// Triage gets more time while each input brings this many locations. Fewer often come along with
/// another input's.
const LARGE_GAIN: usize = 4;

/// Rechecks and minimising then give up their own shares while each brings this many.
const URGENT_GAIN: usize = 16;

/// The expected cost of a run when nothing was measured.
const UNKNOWN_COST: Duration = Duration::from_millis(5);

impl<I: Input> Engine<I> {
    /// The next run for this place, or `None` if the caller should explore.
    pub fn next(&mut self, place: Place, scope: Scope) -> Option<Request<I>> {
        let epoch = self.executors.asks(place, self.budget.now());
        let job = match scope {
            Scope::All => {
                return ORDER.into_iter().find_map(|(purpose, account)| {
                    let account = self.payer(purpose, account)?;
                    if !self.budget.allows(account) {
                        return None;
                    }
                    let job = self.take_job(purpose, account, place.executor, epoch)?;
                    Some(self.launch(job, account, place))
                });
            }
            Scope::Retriage => {
                self.take_job(Purpose::Retriage, Account::Retriage, place.executor, epoch)
            }
            Scope::Entry(id) => self.start_due_job(id, epoch),
            Scope::Begun => self.take_begun_job(),
        }?;
        let account = Account::of(job.purpose);
        Some(self.launch(job, account, place))
    }

    /// Triage is paid for by what it would bring.
    fn payer(&self, purpose: Purpose, account: Account) -> Option<Account> {
        match (account, self.queue.best_gain(&self.corpus.ledger)) {
            (Account::Recheck | Account::Minimise, URGENT_GAIN..) if self.favours_new_code => None,
            _ if purpose != Purpose::Triage => Some(account),
            (Account::NewCode, gain) => (gain >= LARGE_GAIN).then_some(account),
            (_, 0) if self.queue.len() > 0 => Some(Account::OldCode),
            _ => Some(account),
        }
    }

    fn launch(&mut self, job: Job<I>, account: Account, place: Place) -> Request<I> {
        self.tickets += 1;
        let request = Request {
            ticket: Ticket(self.tickets),
            purpose: job.purpose,
            input: job.input(&self.corpus).clone(),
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
            executor: place.executor,
            account,
            estimate,
        };
        self.flights.insert(request.ticket, flight);
        request
    }

    /// Answers a request. A ticket that was answered before is ignored.
    pub fn complete(&mut self, ticket: Ticket, run: &Observation, cost: Duration) {
        let Some((mut job, executor)) = self.end_flight(ticket, cost) else {
            return;
        };
        let input = job.input(&self.corpus).clone();
        if job.purpose == Purpose::Minimise {
            // A step of minimising is a new input, and can find new signal.
            self.observe(&input, run, cost, executor, None);
        } else {
            let elements = run.elements(input.parts());
            self.corpus.ledger.see(elements.map(|(_, element)| element));
        }
        let state = job.feed(run, cost, &mut self.context());
        self.requeue(job, state);
    }

    /// Answers a request that will give no result. `cost` is charged to the
    /// share of its purpose.
    pub fn lost(&mut self, ticket: Ticket, loss: Loss, cost: Duration) {
        if let Some((mut job, _)) = self.end_flight(ticket, cost) {
            let state = job.lose(loss, &mut self.context());
            self.requeue(job, state);
        }
    }

    fn context(&mut self) -> Context<'_, I> {
        Context {
            corpus: &mut self.corpus,
            counters: &mut self.counters,
            now: self.budget.now(),
            next_epoch: self.executors.next_epoch(),
        }
    }

    /// A job that this executor may run: one under way if possible, else a new one.
    fn take_job(
        &mut self,
        purpose: Purpose,
        account: Account,
        executor: u32,
        epoch: Epoch,
    ) -> Option<Job<I>> {
        let up = self.executors.up(self.budget.now());
        let suits = |job: &Job<I>| up == 1 || job.last_executor != Some(executor);
        loop {
            let lane = &mut self.lanes[purpose as usize];
            let mut job = match lane.ready.iter().position(suits) {
                Some(position) => lane.ready.remove(position)?,
                None if lane.jobs() >= JOBS_PER_EXECUTOR * up => return None,
                None => self.start_job(purpose, account, epoch)?,
            };
            let state = job.review(&mut self.context());
            if state == JobState::RunAgain && suits(&job) {
                return Some(job);
            }
            self.requeue(job, state);
        }
    }

    fn take_begun_job(&mut self) -> Option<Job<I>> {
        loop {
            let ready = self
                .lanes
                .iter_mut()
                .find_map(|lane| lane.ready.pop_front());
            let mut job = ready.or_else(|| self.start_triage())?;
            if job.review(&mut self.context()) == JobState::RunAgain {
                return Some(job);
            }
        }
    }

    fn start_due_job(&mut self, id: EntryId, epoch: Epoch) -> Option<Job<I>> {
        let (index, now) = (self.corpus.index(id)?, self.budget.now());
        let (entry, agenda) = (&self.corpus.slots[index].entry, &self.corpus.agenda);
        let purpose = if let State::Retriage { value } = entry.state {
            let was_waiting = self.corpus.stored.remove(&(value, Reverse(index)));
            was_waiting.then_some(Purpose::Retriage)?
        } else if agenda.is_due(index, now, epoch) && self.budget.allows(Account::Recheck) {
            Purpose::Recheck
        } else if agenda.unminimised.contains(&(true, entry.picks, index))
            && self.budget.allows(Account::Minimise)
        {
            Purpose::Minimise
        } else {
            return None;
        };
        self.job_for(index, purpose, epoch)
    }

    fn start_job(&mut self, purpose: Purpose, account: Account, epoch: Epoch) -> Option<Job<I>> {
        let now = self.budget.now();
        loop {
            let agenda = &mut self.corpus.agenda;
            let index = match (purpose, account) {
                (Purpose::Triage, _) => return self.start_triage(),
                (Purpose::Minimise, _) => agenda.next_to_minimise()?,
                (Purpose::Recheck, Account::Recheck) => agenda.next_recheck(now, epoch)?,
                // On the common account only first rechecks run, which minimising waits for.
                (Purpose::Recheck, _) => agenda.next_unchecked(now)?,
                (Purpose::Retriage, _) => self.corpus.stored.pop_last()?.1.0,
            };
            if let Some(job) = self.job_for(index, purpose, epoch) {
                return Some(job);
            }
        }
    }

    /// `None` if the entry is to be minimised, and there is no step to try.
    fn job_for(&mut self, index: usize, purpose: Purpose, epoch: Epoch) -> Option<Job<I>> {
        self.corpus.withdraw(index);
        let slot = &self.corpus.slots[index];
        let cost = slot.entry.cost;
        let task = if slot.entry.state != State::Active {
            Task::Retriage(Retriage::new(index, &slot.entry, self.rule))
        } else if purpose == Purpose::Recheck {
            Task::Recheck(Recheck::new(index, epoch >= slot.fresh_epoch))
        } else if let Some(task) = Minimise::start(index, &mut self.context()) {
            Task::Minimise(task)
        } else {
            self.corpus.schedule(index, self.budget.now());
            return None;
        };
        Some(Job::new(task, purpose, cost))
    }

    fn start_triage(&mut self) -> Option<Job<I>> {
        let candidate = self.queue.pop(&mut self.corpus.ledger)?;
        let (executor, cost) = (candidate.executor, candidate.cost);
        let task = Task::Triage(Triage::new(candidate, self.rule));
        let mut job = Job::new(task, Purpose::Triage, cost);
        job.last_executor = Some(executor);
        Some(job)
    }

    fn end_flight(&mut self, ticket: Ticket, cost: Duration) -> Option<(Job<I>, u32)> {
        let Flight {
            mut job,
            executor,
            account,
            estimate,
        } = self.flights.remove(&ticket)?;
        self.budget.settle(account, estimate, cost);
        self.lanes[job.purpose as usize].in_flight -= 1;
        job.last_executor = Some(executor);
        Some((job, executor))
    }

    fn requeue(&mut self, job: Job<I>, state: JobState) {
        if state == JobState::RunAgain {
            self.lanes[job.purpose as usize].ready.push_back(job);
        }
    }
}
