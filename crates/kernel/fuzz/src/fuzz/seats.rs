//! The guests of a run. Jobs take turns on them, and one that no job has is paused.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use engine::Place;
use program::Program;
use rustc_hash::FxHashSet;
use vm::{Accelerator, Guest, Machine, Site, Sites, Snapshot};

use super::pace::Pace;
use super::search::Role;
use crate::repro::history::History;
use crate::{Calls, Result};

/// A guest gathers state that no reset undoes, and claims must be confirmed in a guest that never
/// saw them made. Lives start at the first length and double up to the second.
const FIRST_LIFE: Duration = Duration::from_secs(60);
const LONGEST_LIFE: Duration = Duration::from_secs(960);
/// For how long a guest goes on after a program has changed all of it, and after one that may have.
/// A restore costs an emulator about a second of translating.
const SPOILED_TIME: Duration = Duration::from_secs(15);
const DOUBTFUL_TIME: Duration = Duration::from_secs(45);
/// Under KVM it costs a tenth of that.
const KVM_SPEED_UP: u32 = 10;
/// More sites are silenced at a restore, after which an emulator translates all code again. That is
/// done early once the known sites that still report have cost about as much.
pub const WASTE_LIMIT: u64 = 1 << 20;

/// A place for a guest of one role, which lasts through all of its restores.
pub struct Seat<'t> {
    pub role: Role,
    pub place: Place,
    pub pace: Pace,
    /// Between turns. `None` before the first, and after a life has ended.
    pub life: Option<Life<'t>>,
    /// The guest of the last life, to be restored.
    used: Option<Guest<'t>>,
    next_length: Duration,
}

/// A guest from one restore to the next.
pub struct Life<'t> {
    pub guest: Guest<'t>,
    ends: Instant,
    /// For how long the guest has run.
    pub age: Duration,
    /// The age at which it is restored for what its programs have left behind.
    last_age: Duration,
    pub history: History,
    /// Sites that have reported since they could have been silenced.
    pub waste: u64,
}

impl Life<'_> {
    pub fn is_over(&self) -> bool {
        Instant::now() >= self.ends
            || self.age >= self.last_age
            || self.waste > WASTE_LIMIT
            || self.history.is_full()
    }

    /// The guest has finished this program.
    pub fn record(&mut self, calls: &Calls, program: &Arc<Program>, accelerator: Accelerator) {
        self.history.push(&calls.target, program);
        let time = if calls.spoils(program) {
            SPOILED_TIME
        } else if calls.is_unpredictable(program) {
            DOUBTFUL_TIME
        } else {
            return;
        };
        let time = match accelerator {
            Accelerator::Kvm => time / KVM_SPEED_UP,
            Accelerator::Emulation => time,
        };
        self.last_age = self.last_age.min(self.age + time);
    }
}

impl<'t> Seat<'t> {
    pub fn end(&mut self, life: Life<'t>) {
        if Instant::now() >= life.ends {
            self.next_length = (self.next_length * 2).min(LONGEST_LIFE);
        }
        self.place.boot += 1;
        self.used = Some(life.guest);
    }
}

pub struct Seats<'t> {
    machine: &'t Machine,
    snapshot: Option<Arc<Snapshot<'t>>>,
    sites: Option<Sites>,
    pool: Mutex<Pool<'t>>,
}

struct Pool<'t> {
    /// The one that has waited longest first.
    idle: VecDeque<Seat<'t>>,
    seats: u32,
    /// The guest that the run began with, if it has no snapshot, until a seat has it.
    first: Option<Guest<'t>>,
}

impl<'t> Seats<'t> {
    pub fn new(machine: &'t Machine, first: Guest<'t>, sites: Option<Sites>) -> Self {
        let snapshot = first.snapshot().ok();
        Self {
            machine,
            sites,
            pool: Mutex::new(Pool {
                idle: VecDeque::new(),
                seats: 0,
                first: snapshot.is_none().then_some(first),
            }),
            snapshot,
        }
    }

    fn pool(&self) -> MutexGuard<'_, Pool<'t>> {
        self.pool.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// There are only as many of a role as jobs have wanted at once.
    pub fn take(&self, role: Role) -> Seat<'t> {
        let mut pool = self.pool();
        let position = pool.idle.iter().position(|seat| seat.role == role);
        if let Some(seat) = position.and_then(|it| pool.idle.remove(it)) {
            return seat;
        }
        pool.seats += 1;
        Seat {
            role,
            place: Place {
                executor: pool.seats,
                boot: 0,
            },
            pace: Pace::default(),
            life: None,
            used: None,
            next_length: FIRST_LIFE,
        }
    }

    pub fn put_back(&self, mut seat: Seat<'t>) {
        let live = seat.life.as_mut().map(|it| &mut it.guest);
        // If QEMU has ended, the next turn finds that out.
        let _ = live.or(seat.used.as_mut()).map(Guest::pause);
        self.pool().idle.push_back(seat);
    }

    /// Ends the guests that no job has, and returns for how long each has run.
    pub fn end_lives(&self) -> Vec<Duration> {
        let idle = std::mem::take(&mut self.pool().idle).into_iter();
        idle.filter_map(|seat| Some(seat.life?.age)).collect()
    }

    /// The seat's life or a new one, with a guest that is fit for its role. `known` gives the
    /// locations that the corpus has no more use for.
    pub fn prepare(
        &self,
        seat: &mut Seat<'t>,
        known: impl FnOnce() -> FxHashSet<u32>,
        halt: &AtomicBool,
    ) -> Result<Life<'t>> {
        if let Some(life) = seat.life.take() {
            return Ok(life);
        }
        let guest = self.fresh_guest(seat.used.take(), halt)?;
        let role = seat.role;
        if let Some(sites) = self.sites.as_ref().filter(|_| role != Role::AsBuilt) {
            let known = (role == Role::NewCode).then(known).unwrap_or_default();
            sites.silence(&guest, |site| match (role, site) {
                (Role::Comparisons, Site::Comparison) => false,
                (Role::Edges, Site::Block(_) | Site::LastBlock) => false,
                (Role::NewCode, Site::Block(location)) => known.contains(&location),
                _ => true,
            })?;
        }
        Ok(Life {
            guest,
            ends: Instant::now() + seat.next_length,
            age: Duration::ZERO,
            last_age: Duration::MAX,
            history: History::default(),
            waste: 0,
        })
    }

    fn fresh_guest(&self, used: Option<Guest<'t>>, halt: &AtomicBool) -> Result<Guest<'t>> {
        match (&self.snapshot, used) {
            (Some(_), Some(mut guest)) => guest.restore().map(|()| guest),
            (Some(snapshot), None) => Guest::start_from(snapshot),
            (None, used) => {
                drop(used);
                let first = self.pool().first.take();
                first.map_or_else(|| Guest::boot(self.machine, halt), Ok)
            }
        }
    }
}
