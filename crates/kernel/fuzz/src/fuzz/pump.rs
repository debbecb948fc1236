//! A job's thread. It keeps one guest fed at a time, and has it restored when it stops.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use vm::{Cause, Event, Machine, POLL, Stop, loss};

use super::feeder::{Feeder, lock};
use super::leaks::Recent;
use super::namer::Namer;
use super::search::{Plan, Role, Search};
use super::seats::{Life, Seat, Seats};
use crate::repro::history::Told;
use crate::runner::{FRUITLESS_GUESTS, fruitless_guests};
use crate::{Calls, Result};

/// Each takes a guest's memory, and next to no processor time.
const MOST_BLOCKED: usize = 2;
/// Changing guests takes about a millisecond, and leaves the processor's caches cold.
const TURN: Duration = Duration::from_millis(300);

/// What the time from a guest's last result to its end is counted as.
const STOPS: &str = "crashes and hangs";

/// What a job tells the thread that owns the campaign.
pub enum News {
    Stopped(Stopped),
    Note(String),
    Warning(String),
}

/// A guest that stopped, with its console and the text of its last programs.
pub struct Stopped {
    pub cause: Cause,
    pub console: String,
    pub programs: String,
    /// All its programs, compressed, if the last are not all.
    pub life: Vec<u8>,
}

impl Stopped {
    pub fn new(stop: Stop, programs: String) -> Self {
        Self {
            cause: stop.cause,
            console: stop.console,
            programs,
            life: Vec::new(),
        }
    }

    fn after(stop: Stop, told: Told) -> Self {
        Self {
            life: told.life,
            ..Self::new(stop, told.last_programs)
        }
    }
}

/// What all pumps share.
pub struct Shared<'t> {
    pub calls: &'t Calls,
    pub machine: &'t Machine,
    pub namer: Namer<'t>,
    pub search: Mutex<Search<'t>>,
    pub seats: Seats<'t>,
    /// `None` unless the run looks for leaks.
    pub recent: Option<Recent>,
    pub halt: AtomicBool,
}

impl<'t> Shared<'t> {
    pub fn search(&self) -> MutexGuard<'_, Search<'t>> {
        lock(&self.search)
    }

    /// For a report that has cost no job its guest.
    pub fn announce(&self, mut stop: Stop, told: impl FnOnce() -> Told, news: &Sender<News>) {
        self.namer.name(&mut stop.cause);
        let mut search = self.search();
        if let Cause::Report(report) = &stop.cause
            && search.state.options.ignores(&report.title)
        {
            *(search.counters.ignored.entry(report.title.clone())).or_default() += 1;
            return;
        }
        drop(search);
        let _ = news.send(News::Stopped(Stopped::after(stop, told())));
    }
}

/// A guest in which a task is blocked. It takes many seconds to tell whether that is a hang, so the
/// job goes on with another guest meanwhile.
struct Blocked<'t> {
    life: Life<'t>,
    executor: u32,
    /// The run that it is in.
    plan: Plan,
}

pub struct Pump<'s, 't> {
    shared: &'s Shared<'t>,
    news: Sender<News>,
    feeder: Feeder<'s, 't>,
    blocked: Vec<Blocked<'t>>,
    /// Guests that have stopped or failed to start since a program was last begun.
    fruitless: u32,
    /// Or the start of the turn.
    last_result: Instant,
}

impl<'s, 't> Pump<'s, 't> {
    pub fn new(shared: &'s Shared<'t>, news: Sender<News>) -> Self {
        Self {
            shared,
            news,
            feeder: Feeder::new(shared.calls, &shared.search),
            blocked: Vec::new(),
            fruitless: 0,
            last_result: Instant::now(),
        }
    }

    pub fn run(mut self) -> Result<()> {
        let shared = self.shared;
        let result = self.take_turns();
        let blocked = self.blocked.iter().map(|it| it.life.age);
        for age in blocked.chain(shared.seats.end_lives()) {
            shared.search().counters.lives.end(age, None);
        }
        result
    }

    fn take_turns(&mut self) -> Result<()> {
        let shared = self.shared;
        let first = shared.search().first_role();
        let (mut role, mut is_idle) = (first, true);
        while !shared.halt.load(Ordering::Relaxed) {
            self.check_blocked();
            let mut seat = shared.seats.take(role);
            self.feeder.plan(role, seat.place);
            is_idle &= self.feeder.flights.is_empty();
            let outcome = match self.feeder.flights.is_empty() {
                true => Ok(()),
                false => self.turn(&mut seat),
            };
            shared.seats.put_back(seat);
            match outcome {
                Err(error) if error.is_interrupted() => return Ok(()),
                Err(error) if self.fruitless >= FRUITLESS_GUESTS => return Err(error),
                _ => {}
            }
            role = role.next();
            if role == first && std::mem::replace(&mut is_idle, true) {
                std::thread::sleep(POLL);
            }
        }
        Ok(())
    }

    /// Fails if the guest could not be started, or stopped.
    fn turn(&mut self, seat: &mut Seat<'t>) -> Result<()> {
        let shared = self.shared;
        let known = || shared.search().known_locations();
        let (began, is_restart) = (Instant::now(), seat.life.is_none());
        let life = shared.seats.prepare(seat, known, &shared.halt);
        if is_restart {
            self.lose_time("restarts", began);
        }
        let mut life = life.inspect_err(|_| {
            self.fruitless += 1;
            self.feeder.cancel();
        })?;
        self.last_result = Instant::now();
        let stop = self.feed(seat, &mut life);
        if stop.is_none()
            && self.should_set_aside(&life)
            && let Some(plan) = self.feeder.flights.pop_front()
        {
            self.lose_time(STOPS, self.last_result);
            self.feeder.cancel();
            seat.place.boot += 1;
            let executor = seat.place.executor;
            self.blocked.push(Blocked {
                life,
                executor,
                plan,
            });
            return Ok(());
        }
        if stop.is_none() && !life.is_over() {
            seat.life = Some(life);
            return Ok(());
        }
        let cause = stop.as_ref().map(|stop| &stop.cause);
        shared.search().counters.lives.end(life.age, cause);
        let outcome = cause.map_or(Ok(()), |cause| Err(fruitless_guests(cause)));
        if let Some(stop) = stop {
            self.fruitless += 1;
            let oldest = self.feeder.flights.pop_front();
            self.report(*stop, &mut life, oldest);
            self.lose_time(STOPS, self.last_result);
            self.feeder.cancel();
        }
        seat.end(life);
        outcome
    }

    fn lose_time(&self, cause: &'static str, since: Instant) {
        *self
            .shared
            .search()
            .counters
            .time_lost
            .entry(cause)
            .or_default() += since.elapsed();
    }

    fn should_set_aside(&self, life: &Life<'t>) -> bool {
        life.guest.is_blocked() && !life.guest.is_reporting() && self.blocked.len() < MOST_BLOCKED
    }

    /// Ends each blocked guest that has got on, or has stopped.
    fn check_blocked(&mut self) {
        for mut blocked in std::mem::take(&mut self.blocked) {
            let Some(event) = blocked.life.guest.poll() else {
                self.blocked.push(blocked);
                continue;
            };
            let Blocked {
                mut life,
                executor,
                plan,
            } = blocked;
            match event {
                Event::Finished(execution) => {
                    let mut search = self.shared.search();
                    search.counters.lives.end(life.age, None);
                    search.finished(plan, execution, executor);
                }
                Event::Stopped(stop) => {
                    (self.shared.search().counters.lives).end(life.age, Some(&stop.cause));
                    self.report(*stop, &mut life, Some(plan));
                }
            }
        }
    }

    /// Returns when the guest stops or is to be set aside, when it has no more to run in this turn,
    /// or when the run ends.
    fn feed(&mut self, seat: &mut Seat<'t>, life: &mut Life<'t>) -> Option<Box<Stop>> {
        let (began, age) = (Instant::now(), life.age);
        // A report that has begun is worth the moment that it takes to end.
        while life.guest.is_reporting()
            || !self.feeder.flights.is_empty() && !self.shared.halt.load(Ordering::Relaxed)
        {
            while (self.feeder.unsent.front()).is_some_and(|request| life.guest.submit(request)) {
                self.feeder.unsent.pop_front();
            }
            life.guest.rest();
            life.age = age + began.elapsed();
            if let Some(stop) = self.collect(seat, life) {
                return Some(stop);
            }
            if self.should_set_aside(life) {
                break;
            }
            if !life.is_over() && (seat.role != Role::NewCode || began.elapsed() < TURN) {
                self.feeder.plan(seat.role, seat.place);
            }
        }
        None
    }

    fn collect(&mut self, seat: &mut Seat<'t>, life: &mut Life<'t>) -> Option<Box<Stop>> {
        let (mut finished, mut stop) = (Vec::new(), None);
        while stop.is_none()
            && let Some(event) = life.guest.poll()
        {
            match event {
                Event::Stopped(stopped) => stop = Some(stopped),
                Event::Finished(execution) => {
                    if seat.pace.is_lost_after(execution.duration) && !life.guest.is_reporting() {
                        stop = Some(life.guest.give_up(loss::SLOW));
                    }
                    finished.push(execution);
                }
            }
        }
        for plan in self.feeder.flights.range(..finished.len()) {
            life.record(
                self.shared.calls,
                plan.program(),
                self.shared.machine.accelerator(),
            );
        }
        if !finished.is_empty() {
            if let Some(recent) = &self.shared.recent {
                let plans = self.feeder.flights.range(..finished.len());
                recent.extend(
                    plans
                        .filter(|it| matches!(it, Plan::Proposed(..)))
                        .map(Plan::program),
                );
            }
            (self.fruitless, self.last_result) = (0, Instant::now());
            life.waste += self.feeder.finish(finished, seat.place);
        }
        while let Some(mut race) = life.guest.take_race() {
            let (plan, execution) = (self.feeder.flights.front(), race.unfinished.take());
            let running = plan.map(|it| &**it.program()).zip(execution.as_ref());
            let told = || life.history.tell_last(&self.shared.calls.target, running);
            self.shared.announce(race, told, &self.news);
        }
        stop
    }

    /// `oldest` is the first run that the guest has not finished.
    fn report(&mut self, mut stop: Stop, life: &mut Life<'t>, oldest: Option<Plan>) {
        self.shared.namer.name(&mut stop.cause);
        let mut search = self.shared.search();
        let is_wanted = search.stopped(&stop.cause);
        let running = match (oldest, &stop.unfinished) {
            (Some(plan), Some(execution)) => {
                self.fruitless = 0;
                search.lost(&plan, execution, &stop.cause);
                Some((plan, execution))
            }
            (plan, _) => {
                plan.into_iter().for_each(|plan| search.cancelled(plan));
                None
            }
        };
        drop(search);
        if is_wanted {
            let running = running.as_ref().map(|(plan, it)| (&**plan.program(), *it));
            let told = std::mem::take(&mut life.history).tell(&self.shared.calls.target, running);
            let _ = self.news.send(News::Stopped(Stopped::after(stop, told)));
        }
    }
}
