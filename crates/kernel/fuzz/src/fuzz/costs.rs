//! What each call costs, so that slow and blocking calls are picked less.

use std::collections::BTreeMap;

use kernel_protocol::Effects;
use program::{Call, Program};
use serde::{Deserialize, Serialize};
use syzlang::{CallId, Target};
use vm::{CallResult, Execution};

use crate::Calls;

/// Calls up to this many times the typical call's cost are all picked alike. Past that, each
/// gets the same time and not the same number of turns.
const AFFORDABLE: f32 = 2.0;
const LOWEST_WEIGHT: f32 = 0.004;
/// A derived call is less likely to get anywhere than a written one, and a wide kernel has more
/// of them.
const DERIVED_WEIGHT: f32 = 0.5;
/// The running mean follows about this many runs.
const MEMORY: u32 = 64;
/// The repeats of a call may take about as long as a whole program does under emulation.
const REPEATS_MICROSECONDS: f32 = 5000.0;
const FEWEST_REPEATS: usize = 4;
const MOST_REPEATS: usize = 16;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Cost {
    runs: u32,
    microseconds: f32,
    /// A guest stopped in the call as it is described. For this run alone: the next may be on a
    /// kernel with the fix.
    #[serde(skip)]
    crashed: bool,
    #[serde(skip)]
    is_derived: bool,
}

/// By `CallId`.
pub struct Costs(Vec<Cost>);

impl Costs {
    pub fn new(target: &Target, stored: &BTreeMap<String, Cost>) -> Self {
        Self(
            target
                .calls
                .iter()
                .map(|call| Cost {
                    is_derived: call.attributes.derived,
                    ..stored.get(&call.name).copied().unwrap_or_default()
                })
                .collect(),
        )
    }

    pub fn export(&self, target: &Target) -> BTreeMap<String, Cost> {
        let named = target
            .calls
            .iter()
            .map(|call| call.name.clone())
            .zip(self.0.iter().copied());
        named.filter(|(_, cost)| cost.runs > 0).collect()
    }

    pub fn record(&mut self, calls: &Calls, program: &Program, execution: &Execution) {
        let made = || {
            (program.calls.iter().map(|call| call.id))
                .zip(&execution.calls)
                .filter(|(_, result)| result.entered)
        };
        // Time outside the calls went on containing them, closing what they opened and undoing
        // what they did. It is shared by how much of that each is likely to have caused.
        let blame = |id: CallId, result: &CallResult| {
            let effects = calls.effects(id);
            let leaves_nothing = effects == Effects::NONE && calls.target[id].produces.is_empty();
            if result.result.is_none() {
                // Its own time is in there too, since it was killed before it could be timed.
                1000.0
            } else if effects.has(Effects::CONTAINED) {
                16.0
            } else if !result.succeeded() || leaves_nothing {
                0.25
            } else if effects.has(Effects::TASK | Effects::KEEPER) {
                8.0
            } else {
                2.0
            }
        };
        let all_blame: f32 = made().map(|(id, result)| blame(id, result)).sum();
        let outside = execution
            .duration
            .saturating_sub(made().map(|(_, it)| it.duration).sum());
        for (id, result) in made() {
            let share = outside.mul_f32(blame(id, result) / all_blame);
            let cost = &mut self.0[id.0 as usize];
            // The first run mostly measures the emulator translating new code.
            if cost.runs > 0 {
                let sample = (result.duration + share).as_secs_f32() * 1e6;
                cost.microseconds += (sample - cost.microseconds) / cost.runs.min(MEMORY) as f32;
            }
            cost.runs = cost.runs.saturating_add(1);
        }
    }

    pub fn record_crash(&mut self, call: &Call) {
        self.0[call.id.0 as usize].crashed |= call.properties.fail_nth == 0 && !call.has_pinned();
    }

    pub fn has_crashed(&self, call: CallId) -> bool {
        self.0[call.0 as usize].crashed
    }

    /// How often one program can afford to make the call.
    pub fn repeats(&self, call: CallId) -> usize {
        let repeats = REPEATS_MICROSECONDS / self.0[call.0 as usize].microseconds.max(1.0);
        (repeats as usize).clamp(FEWEST_REPEATS, MOST_REPEATS)
    }

    /// By `CallId`, from 0 to 1.
    pub fn weights(&self) -> Vec<f32> {
        let mut known: Vec<_> = self
            .0
            .iter()
            .map(|cost| cost.microseconds)
            .filter(|&it| it > 0.0)
            .collect();
        known.sort_by(f32::total_cmp);
        let affordable = known
            .get(known.len() / 2)
            .map_or(1.0, |median| median * AFFORDABLE);
        let weight = |cost: &Cost| {
            let prior = if cost.is_derived { DERIVED_WEIGHT } else { 1.0 };
            prior * (affordable / cost.microseconds.max(affordable)).max(LOWEST_WEIGHT)
        };
        self.0.iter().map(weight).collect()
    }
}
