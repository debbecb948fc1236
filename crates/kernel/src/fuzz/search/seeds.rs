//! Calls that wait for a closer look. Each kind of call gets its turn, however many of another wait.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use program::Program;
use syzlang::CallId;

const WAITING_PER_CALL: usize = 6;
/// A call out of focus waits this many times as long for its next turn.
const OUT_OF_FOCUS_WAIT: u32 = 16;

/// One call of a program.
#[derive(Clone)]
pub struct Seed {
    pub program: Arc<Program>,
    pub call: usize,
    /// What it is filed under.
    pub lead: CallId,
}

#[derive(Clone, Default)]
struct Lane {
    waiting: VecDeque<Seed>,
    turn: u32,
    has_had_any: bool,
}

pub struct Seeds {
    /// By call.
    lanes: Vec<Lane>,
    /// The lanes in which any wait, by turn.
    order: BTreeSet<(u32, CallId)>,
}

impl Seeds {
    pub fn new(calls: usize) -> Self {
        Self {
            lanes: vec![Lane::default(); calls],
            order: BTreeSet::new(),
        }
    }

    pub fn has_had(&self, lead: CallId) -> bool {
        self.lanes[lead.0 as usize].has_had_any
    }

    pub fn is_waiting(&self, lead: CallId) -> bool {
        !self.lanes[lead.0 as usize].waiting.is_empty()
    }

    /// The newest of a call goes first, and the oldest makes room.
    pub fn push(&mut self, seed: Seed) {
        let lane = &mut self.lanes[seed.lead.0 as usize];
        self.order.insert((lane.turn, seed.lead));
        lane.has_had_any = true;
        lane.waiting.truncate(WAITING_PER_CALL - 1);
        lane.waiting.push_front(seed);
    }

    pub fn pop(&mut self, in_focus: impl Fn(CallId) -> bool) -> Option<Seed> {
        let (_, lead) = self.order.pop_first()?;
        let lane = &mut self.lanes[lead.0 as usize];
        let wait = if in_focus(lead) { 1 } else { OUT_OF_FOCUS_WAIT };
        lane.turn = lane.turn.saturating_add(wait);
        if lane.waiting.len() > 1 {
            self.order.insert((lane.turn, lead));
        }
        lane.waiting.pop_front()
    }
}
