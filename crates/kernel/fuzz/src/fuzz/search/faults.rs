//! Failing each allocation of a call in turn.

use program::Program;
use syzlang::{CallId, Target};

use super::origin::Origin;
use super::seeds::{Seed, Seeds};
use crate::fuzz::costs::Costs;

/// Calls that allocate more than this do so in a loop, where each failure is like the last.
const DEEPEST: u32 = 48;
/// A call that failed has seldom done anything, so the next failures can follow in one program.
const FAILURES_PER_TURN: u32 = 4;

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

    /// The call is made once more after the failures, to meet whatever they left half done.
    pub fn next(
        &mut self,
        target: &Target,
        costs: &Costs,
        in_focus: impl Fn(CallId) -> bool,
    ) -> Option<(Origin, Program)> {
        let mut seed = self.seeds.pop(in_focus)?;
        let stem = seed.stem(target, costs);
        let last = stem.calls.len() - 1;
        let nths = (1..=FAILURES_PER_TURN).map(|nth| seed.turns * FAILURES_PER_TURN + nth);
        let copies = nths.chain([0]).map(|nth| {
            let mut copy = stem.calls[last].clone();
            copy.manner.fail_nth = nth;
            copy
        });
        let program = stem.followed_by(target, last, copies);
        seed.turns += 1;
        Some((Origin::Fault(seed), program))
    }

    /// `failures` has an item for each call that was to fail: whether it did, and whether it won.
    pub fn finished(&mut self, seed: Seed, failures: impl Iterator<Item = (bool, bool)>) {
        let mut has_more = false;
        for (injected, won) in failures {
            self.figures.count(injected, won);
            has_more = injected;
        }
        if has_more && seed.turns * FAILURES_PER_TURN < DEEPEST {
            self.seeds.push(seed);
        }
    }
}
