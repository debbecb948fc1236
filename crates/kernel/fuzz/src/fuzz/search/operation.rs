//! One call on one kind of object: how well it does there, and the states that it has led to.

use std::sync::Arc;
use std::time::Duration;

use program::{Program, Rng};
use rand::RngExt;
use syzlang::{CallId, Target};

use super::run::CallRun;
use super::weights::CallWeights;

/// The states that an operation keeps, if it is particular to its kind and if it is not.
const MOST_STATES: usize = 12;
const MOST_COMMON_STATES: usize = 2;
/// The chance that a state takes another history that is as short, so that its arguments vary.
const DRIFT: f64 = 1.0 / 16.0;
/// Results up to this are told apart, and larger ones only by their magnitude.
const SMALL_RESULT: u64 = 8;
/// An operation that takes longer is drawn less often, in proportion.
const AFFORDABLE: Duration = Duration::from_micros(120);
/// Its time and its successes follow about this many runs.
const MEMORY: f64 = 8.0;
/// What is left of the weight of one that always fails. It may be waiting for its state.
const FAILING: f64 = 0.05;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// It succeeded, with this class of result.
    Result(u8),
    /// It succeeded, and was the first to reach this location.
    Code(u32),
}

impl Outcome {
    pub fn of(call: &CallRun<'_>, target: &Target) -> Option<Self> {
        let result = call.result.result.filter(|_| call.result.succeeded())?;
        Some(match call.new_code.first() {
            Some(&location) => Self::Code(location),
            None if target[call.id].returns.is_some() => Self::Result(0),
            None if result <= SMALL_RESULT => Self::Result(result as u8),
            None => Self::Result(SMALL_RESULT as u8 + 1 + result.ilog2().min(16) as u8 / 4),
        })
    }
}

pub struct ObjectState {
    outcome: Outcome,
    /// It ends with the operation.
    pub history: Arc<Program>,
    /// The episodes that have started from it.
    pub visits: u32,
}

pub struct Operation {
    pub id: CallId,
    pub states: Vec<ObjectState>,
    /// It has reached code of its own on this kind.
    pub is_particular: bool,
    /// It makes an object of the kind, and takes none.
    pub is_maker: bool,
    reached_focus: bool,
    runs: f64,
    successes: f64,
    /// The mean of the logarithm of its seconds, which one slow run hardly moves.
    slowness: f64,
    /// How often it is drawn.
    pub weight: f64,
}

impl Operation {
    pub fn new(id: CallId) -> Self {
        Self {
            id,
            states: Vec::new(),
            is_particular: false,
            is_maker: false,
            reached_focus: false,
            runs: 0.0,
            successes: 1.0,
            slowness: AFFORDABLE.as_secs_f64().ln(),
            weight: 0.0,
        }
    }

    /// `time` includes making the other objects that it took.
    pub fn note(&mut self, call: &CallRun<'_>, time: Duration, weights: &CallWeights) {
        self.is_particular |= !call.new_code.is_empty();
        let is_in_focus = |&edge: &u64| weights.has_in_focus(engine::location(edge));
        self.reached_focus = self.reached_focus || call.result.signal.iter().any(is_in_focus);
        self.runs += 1.0;
        let part = (1.0 + self.runs).min(MEMORY).recip();
        self.successes += part * (f64::from(call.result.succeeded()) - self.successes);
        // New code is slow only while the emulator translates it.
        if call.new_code.is_empty() {
            self.slowness += part * (time.max(AFFORDABLE).as_secs_f64().ln() - self.slowness);
        }
    }

    pub fn is_in_focus(&self, weights: &CallWeights) -> bool {
        weights.focus.is_none() || self.reached_focus && weights.is_in_focus(self.id)
    }

    /// From 0 to 1, by its time and its successes.
    pub fn fitness(&self) -> f64 {
        AFFORDABLE.as_secs_f64() / self.slowness.exp() * self.successes.max(FAILING)
    }

    /// Keeps the history, which has at most `length` calls, if its outcome is new or it is shorter
    /// than the last. Says whether the outcome was new.
    pub fn offer(
        &mut self,
        outcome: Outcome,
        length: usize,
        has_room: bool,
        rng: &mut Rng,
        history: impl FnOnce() -> Arc<Program>,
    ) -> bool {
        if let Some(known) = self.states.iter_mut().find(|it| it.outcome == outcome) {
            let known_length = known.history.calls.len();
            if length < known_length || rng.random_bool(DRIFT) {
                let history = history();
                if history.calls.len() <= known_length {
                    known.history = history;
                }
            }
            return false;
        }
        let most = match self.is_particular {
            true => MOST_STATES,
            false => MOST_COMMON_STATES,
        };
        if self.states.len() >= most || !has_room {
            // Code is new only once, so it takes the place of the state that has been tried most.
            let most_tried = (0..self.states.len()).max_by_key(|&at| self.states[at].visits);
            match (outcome, most_tried) {
                (Outcome::Code(_), Some(at)) => drop(self.states.swap_remove(at)),
                _ => return false,
            }
        }
        self.states.push(ObjectState {
            outcome,
            history: history(),
            visits: 0,
        });
        true
    }
}
