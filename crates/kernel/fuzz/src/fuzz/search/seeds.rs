//! Calls that wait for a mechanism to follow them up. Each kind of call gets equal time, however
//! many of another wait, so cheap calls get more turns.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use program::{Program, Rng};
use rand::RngExt;
use rustc_hash::FxHashMap;
use syzlang::CallId;

use super::run::Run;
use super::state::State;

const WAITING_PER_CALL: usize = 6;
/// The chance that a call with nothing new becomes a seed, if none of its kind waits.
const RESEED: f64 = 1.0 / 256.0;
/// What a turn costs before its result is in, so that no call takes a whole queue of turns.
pub const DEPOSIT: Duration = Duration::from_millis(1);
/// A call out of focus is charged this many times its time.
pub const OUT_OF_FOCUS_PRICE: u32 = 16;
/// A run that finds something is charged only its time divided by this. One check in the kernel
/// often hides the next, so the call should get its next turn sooner.
const WINNER_DISCOUNT: u32 = 4;

/// One call of a program.
#[derive(Clone)]
pub struct Seed {
    pub program: Arc<Program>,
    pub index: usize,
    /// A bit for each call of the program that succeeded.
    pub successes: u64,
    /// What it is filed under.
    pub id: CallId,
    /// The turns that it has had.
    pub turns: u32,
}

impl Seed {
    pub fn of(run: &Run<'_>, index: usize) -> Self {
        let successes = run.calls.iter().map(|it| u64::from(it.result.succeeded()));
        Self {
            program: Arc::clone(&run.proposal.program),
            index,
            successes: successes.rfold(0, |bits, bit| bits << 1 | bit),
            id: run.calls[index].id,
            turns: 0,
        }
    }

    /// Ends with the seed's call. It leaves out calls that have stopped a guest, which would get
    /// it held back.
    pub fn prefix(&self, state: &State<'_>) -> Program {
        (self.program).prefix(state.target, self.index, |index| {
            self.succeeded(index) && !state.costs.has_crashed(self.program.calls[index].id)
        })
    }

    pub fn succeeded(&self, index: usize) -> bool {
        self.successes >> index & 1 == 1
    }
}

#[derive(Default)]
struct Lane {
    waiting: VecDeque<Seed>,
    spent: Duration,
    /// Among the lanes.
    arrival: usize,
    is_out_of_focus: bool,
}

#[derive(Default)]
pub struct Seeds {
    lanes: FxHashMap<CallId, Lane>,
    /// The lanes in which any wait, by time spent and by arrival.
    order: BTreeSet<(Duration, usize, CallId)>,
}

impl Seeds {
    /// Takes a call of the run when it reached new code, when it is the first of its kind, and now
    /// and then, since a resumed campaign finds little that is new.
    pub fn offer(&mut self, run: &Run<'_>, rng: &mut Rng) {
        for (index, it) in run.traced() {
            if it.call.properties.fail_nth > 0 || it.call.properties.concurrent {
                break;
            }
            // Without its descriptor, a call does not get as far as its other arguments.
            if it.result.errno() == Some(libc::EBADF) {
                continue;
            }
            if !it.new_code.is_empty()
                || !self.lanes.contains_key(&it.id)
                || !self.is_waiting(it.id) && rng.random_bool(RESEED)
            {
                self.push(Seed::of(run, index));
            }
        }
    }

    pub fn is_waiting(&self, id: CallId) -> bool {
        self.lanes.get(&id).is_some_and(|it| !it.waiting.is_empty())
    }

    /// The newest of a call goes first, and the oldest makes room.
    pub fn push(&mut self, seed: Seed) {
        self.room_for(&seed).push_front(seed);
    }

    /// Behind the others of its call, so that they take turns.
    pub fn push_last(&mut self, seed: Seed) {
        self.room_for(&seed).push_back(seed);
    }

    fn room_for(&mut self, seed: &Seed) -> &mut VecDeque<Seed> {
        let arrival = self.lanes.len();
        let lane = self.lanes.entry(seed.id).or_insert_with(|| Lane {
            arrival,
            ..Lane::default()
        });
        self.order.insert((lane.spent, lane.arrival, seed.id));
        lane.waiting.truncate(WAITING_PER_CALL - 1);
        &mut lane.waiting
    }

    pub fn pop(&mut self, state: &State<'_>) -> Option<Seed> {
        let &(.., id) = self.order.first()?;
        let lane = self.lanes.entry(id).or_default();
        lane.is_out_of_focus = !state.weights.is_in_focus(id);
        let seed = lane.waiting.pop_front();
        self.charge(id, DEPOSIT, false);
        seed
    }

    pub fn charge(&mut self, id: CallId, time: Duration, won: bool) {
        let lane = self.lanes.entry(id).or_default();
        self.order.remove(&(lane.spent, lane.arrival, id));
        let price = if lane.is_out_of_focus {
            time.saturating_mul(OUT_OF_FOCUS_PRICE)
        } else if won {
            time / WINNER_DISCOUNT
        } else {
            time
        };
        lane.spent = lane.spent.saturating_add(price);
        if !lane.waiting.is_empty() {
            self.order.insert((lane.spent, lane.arrival, id));
        }
    }
}
