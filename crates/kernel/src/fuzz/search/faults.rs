//! Failing each allocation of a call in turn.

use std::sync::Arc;

use program::Program;
use syzlang::CallId;

use super::origin::Origin;
use super::seeds::{Seed, Seeds};

/// Calls that allocate more than this do so in a loop, where each failure is like the last.
const DEEPEST: u32 = 48;

/// A waiting seed's call holds the allocation that was failed last, or zero.
pub struct Faults {
    pub seeds: Seeds,
    pub figures: store::search::Yield,
}

impl Faults {
    pub fn new(calls: usize) -> Self {
        Self {
            seeds: Seeds::new(calls),
            figures: store::search::Yield::default(),
        }
    }

    pub fn next(&mut self, in_focus: impl Fn(CallId) -> bool) -> Option<(Origin, Program)> {
        let mut seed = self.seeds.pop(in_focus)?;
        let manner = &mut Arc::make_mut(&mut seed.program).calls[seed.call].manner;
        manner.fail_nth = manner.fail_nth.min(DEEPEST) + 1;
        let program = Program::clone(&seed.program);
        Some((Origin::Fault(seed), program))
    }

    pub fn finished(&mut self, seed: Seed, injected: bool, won: bool) {
        self.figures.count(injected, won);
        if injected && seed.program.calls[seed.call].manner.fail_nth < DEEPEST {
            self.seeds.push(seed);
        }
    }
}
