//! Calls that wait for a closer look. Each kind of call gets equal time, however many of another
//! wait, so cheap calls get more turns.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use program::Program;
use syzlang::{CallId, Target};

use crate::fuzz::costs::Costs;

const WAITING_PER_CALL: usize = 6;
/// What a turn costs before its result is in, so that no call takes a whole queue of turns.
const DEPOSIT: Duration = Duration::from_millis(1);
/// A call out of focus pays this many times over.
const OUT_OF_FOCUS_PRICE: u32 = 16;
/// Checks come in rows, so a run that passed one pays only a part, and the next comes sooner.
const WINNER_DISCOUNT: u32 = 4;

/// One call of a program.
#[derive(Clone)]
pub struct Seed {
    pub program: Arc<Program>,
    pub call: usize,
    /// A bit for each call of the program that succeeded.
    pub successes: u64,
    /// What it is filed under.
    pub lead: CallId,
    /// The turns that it has had.
    pub turns: u32,
}

impl Seed {
    /// Ends with the seed's call. Calls that have stopped a guest would get it held back.
    pub fn stem(&self, target: &Target, costs: &Costs) -> Program {
        (self.program).prefix(target, self.call, |call| {
            self.successes >> call & 1 == 1 && !costs.has_crashed(self.program.calls[call].id)
        })
    }

    pub fn succeeded(&self) -> bool {
        self.successes >> self.call & 1 == 1
    }
}

#[derive(Clone, Default)]
struct Lane {
    waiting: VecDeque<Seed>,
    spent: Duration,
    /// Among the lanes, from 1; 0 until it has had a seed.
    arrival: u32,
    is_out_of_focus: bool,
}

pub struct Seeds {
    /// By call.
    lanes: Vec<Lane>,
    /// The lanes in which any wait, by time spent and by arrival.
    order: BTreeSet<(Duration, u32, CallId)>,
    arrivals: u32,
}

impl Seeds {
    pub fn new(calls: usize) -> Self {
        Self {
            lanes: vec![Lane::default(); calls],
            order: BTreeSet::new(),
            arrivals: 0,
        }
    }

    pub fn has_had(&self, lead: CallId) -> bool {
        self.lanes[lead.0 as usize].arrival > 0
    }

    pub fn is_waiting(&self, lead: CallId) -> bool {
        !self.lanes[lead.0 as usize].waiting.is_empty()
    }

    /// The newest of a call goes first, and the oldest makes room.
    pub fn push(&mut self, seed: Seed) {
        let lane = &mut self.lanes[seed.lead.0 as usize];
        if lane.arrival == 0 {
            self.arrivals += 1;
            lane.arrival = self.arrivals;
        }
        self.order.insert((lane.spent, lane.arrival, seed.lead));
        lane.waiting.truncate(WAITING_PER_CALL - 1);
        lane.waiting.push_front(seed);
    }

    pub fn pop(&mut self, in_focus: impl Fn(CallId) -> bool) -> Option<Seed> {
        let &(.., lead) = self.order.first()?;
        let lane = &mut self.lanes[lead.0 as usize];
        lane.is_out_of_focus = !in_focus(lead);
        let seed = lane.waiting.pop_front();
        self.charge(lead, DEPOSIT, false);
        seed
    }

    pub fn charge(&mut self, lead: CallId, time: Duration, won: bool) {
        let lane = &mut self.lanes[lead.0 as usize];
        self.order.remove(&(lane.spent, lane.arrival, lead));
        lane.spent = lane.spent.saturating_add(match () {
            () if lane.is_out_of_focus => time.saturating_mul(OUT_OF_FOCUS_PRICE),
            () if won => time / WINNER_DISCOUNT,
            () => time,
        });
        if !lane.waiting.is_empty() {
            self.order.insert((lane.spent, lane.arrival, lead));
        }
    }
}
