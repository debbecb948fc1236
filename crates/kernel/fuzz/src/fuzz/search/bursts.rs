//! Which call gets the next burst. Mutants go where the corpus is large; bursts go to every call.

use program::Program;
use syzlang::{CallId, Target};

use super::seeds::{Seed, Seeds};
use crate::fuzz::costs::Costs;

/// A seed gets the least bursts, and one more for this much freedom in its arguments.
const FREEDOM_PER_TURN: f64 = 3.0;
const TURNS: (u32, u32) = (2, 12);

pub struct Bursts {
    pub seeds: Seeds,
    pub figures: store::search::Yield,
}

impl Bursts {
    pub fn new(calls: usize) -> Self {
        Self {
            seeds: Seeds::new(calls),
            figures: store::search::Yield::default(),
        }
    }

    /// A call, and a stem that ends with it.
    pub fn next(
        &mut self,
        target: &Target,
        costs: &Costs,
        in_focus: impl Fn(CallId) -> bool,
    ) -> Option<(CallId, Program)> {
        let seed = self.seeds.pop(in_focus)?;
        let (lead, stem) = (seed.lead, seed.stem(target, costs));
        let freedom = seed.program.calls[seed.call].freedom(target);
        let turns = seed.turns + 1;
        if turns < TURNS.1.min(TURNS.0 + (freedom / FREEDOM_PER_TURN) as u32) {
            self.seeds.push(Seed { turns, ..seed });
        }
        Some((lead, stem))
    }
}
