//! The thread that keeps one guest fed, and replaces it when it stops.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use engine::Place;
use program::Program;
use vm::{Booting, Cause, Event, Guest, Machine, Request, Stop, loss};

use super::namer::Namer;
use super::pace::Pace;
use super::search::{Mode, Plan, Search};
use crate::repro::history;
use crate::runner::{FRUITLESS_GUESTS, fruitless_guests};
use crate::{Calls, Result};

/// Enough to outlast a pause of the host's, and few enough that results come back fresh.
const QUEUED: usize = 48;
/// A worker's whole life, since any of its programs may have left what a crash needed.
const LAST_PROGRAMS: usize = 256;
/// A guest gathers state that no reset undoes, and claims must be confirmed in a guest that never
/// saw them made. Lives start at the first length and double up to the second.
const FIRST_LIFE: Duration = Duration::from_secs(60);
const LONGEST_LIFE: Duration = Duration::from_secs(960);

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
}

impl Stopped {
    pub fn new(stop: Stop, programs: String) -> Self {
        Self {
            cause: stop.cause,
            console: stop.console,
            programs,
        }
    }
}

/// What all pumps share.
pub struct Shared<'t> {
    pub calls: &'t Calls,
    pub machine: &'t Machine,
    pub namer: Namer<'t>,
    pub search: Mutex<Search<'t>>,
    pub halt: AtomicBool,
}

impl<'t> Shared<'t> {
    pub fn search(&self) -> MutexGuard<'_, Search<'t>> {
        // After a panic in one thread, the others still save what they can.
        self.search.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A pump's first guest, which was started while the campaign was being opened.
pub enum First<'t> {
    Booting(Booting<'t>),
    Ready(Box<Guest<'t>>),
}

pub struct Pump<'s, 't> {
    shared: &'s Shared<'t>,
    news: Sender<News>,
    place: Place,
    until_reruns: u64,
    /// Runs that are planned and not finished, oldest first. The newest may still be in `unsent`.
    flights: VecDeque<Plan>,
    unsent: VecDeque<Request>,
    last_programs: VecDeque<Arc<Program>>,
    pace: Pace,
    /// Guests since a program was last begun.
    fruitless: u32,
}

impl<'s, 't> Pump<'s, 't> {
    pub fn new(shared: &'s Shared<'t>, news: Sender<News>, guest: u32) -> Self {
        Self {
            shared,
            news,
            place: Place {
                executor: guest,
                boot: 0,
            },
            until_reruns: 0,
            flights: VecDeque::new(),
            unsent: VecDeque::new(),
            last_programs: VecDeque::new(),
            pace: Pace::default(),
            fruitless: 0,
        }
    }

    pub fn run(mut self, mut first: Option<First<'t>>) -> Result<()> {
        let (machine, halt) = (self.shared.machine, &self.shared.halt);
        let mut life = FIRST_LIFE;
        while !halt.load(Ordering::Relaxed) {
            let guest = match first.take() {
                Some(First::Ready(guest)) => Ok(*guest),
                Some(First::Booting(booting)) => booting.wait(halt),
                None => Guest::boot(machine, halt),
            };
            self.fruitless += 1;
            let failure = match guest.map(|guest| self.live(guest, life)) {
                Ok(Some(stop)) => {
                    let failure = Some(fruitless_guests(&stop.cause));
                    self.report(*stop);
                    failure
                }
                Ok(None) => {
                    life = (life * 2).min(LONGEST_LIFE);
                    None
                }
                Err(error) if error.is_interrupted() => break,
                Err(error) => Some(error),
            };
            if let Some(failure) = failure.filter(|_| self.fruitless >= FRUITLESS_GUESTS) {
                return Err(failure);
            }
            self.place.boot += 1;
            self.last_programs.clear();
        }
        Ok(())
    }

    fn live(&mut self, guest: Guest<'t>, life: Duration) -> Option<Box<Stop>> {
        let booted = Instant::now();
        let stop = self.feed(guest, life);
        let cause = stop.as_ref().map(|stop| &stop.cause);
        (self.shared.search().counters.lives).end(booted.elapsed(), cause);
        stop
    }

    /// Returns when the guest stops, when its `life` is over, or when the run ends.
    fn feed(&mut self, mut guest: Guest<'t>, life: Duration) -> Option<Box<Stop>> {
        let booted = Instant::now();
        // A report that has begun is worth the moment that it takes to end.
        while !self.shared.halt.load(Ordering::Relaxed) || guest.is_reporting() {
            while let Some(event) = guest.poll() {
                let execution = match event {
                    Event::Finished(execution) => execution,
                    Event::Stopped(stop) => return Some(stop),
                };
                let plan = self.flights.pop_front()?;
                let is_lost = self.pace.is_lost_after(execution.duration);
                if self.last_programs.len() == LAST_PROGRAMS {
                    self.last_programs.pop_front();
                }
                self.last_programs.push_back(Arc::clone(plan.program()));
                (self.shared.search()).finished(plan, execution, self.place.executor);
                self.fruitless = 0;
                if is_lost && !guest.is_reporting() {
                    return Some(guest.give_up(loss::SLOW));
                }
            }
            if booted.elapsed() < life {
                while self.flights.len() < QUEUED && self.plan().is_some() {}
            } else if self.flights.is_empty() && !guest.is_reporting() {
                break;
            }
            while self
                .unsent
                .front()
                .is_some_and(|request| guest.submit(request))
            {
                self.unsent.pop_front();
            }
            guest.rest();
        }
        None
    }

    fn plan(&mut self) -> Option<()> {
        let calls = self.shared.calls;
        let plan = self
            .shared
            .search()
            .plan(self.place, &mut self.until_reruns)?;
        self.unsent.push_back(match plan.mode() {
            Mode::Edges => calls.request(plan.program(), false),
            Mode::CleanEdges => calls.request(plan.program(), true),
            Mode::Comparisons => calls.request_comparisons(plan.program()),
        });
        self.flights.push_back(plan);
        Some(())
    }

    fn report(&mut self, mut stop: Stop) {
        self.shared.namer.name(&mut stop.cause);
        let running =
            (stop.unfinished.as_ref()).and_then(|it| Some((self.flights.pop_front()?, it)));
        let mut search = self.shared.search();
        let is_wanted = search.stopped(&stop.cause);
        if let Some((plan, execution)) = &running {
            self.fruitless = 0;
            search.lost(plan, execution, &stop.cause);
        }
        (self.flights.drain(..)).for_each(|plan| search.cancelled(plan));
        drop(search);
        self.unsent.clear();
        if is_wanted {
            let running = running.as_ref().map(|(plan, it)| (&**plan.program(), *it));
            let programs =
                history::to_text(&self.shared.calls.target, &self.last_programs, running);
            let _ = self.news.send(News::Stopped(Stopped::new(stop, programs)));
        }
    }
}
