//! Which comparisons are worth a run to meet.

use std::collections::VecDeque;
use std::sync::Arc;

use program::{Comparison, Hint, Program, Rng};
use rustc_hash::FxHashMap;
use syzlang::{CallId, Target};

use super::origin::Origin;
use super::seeds::{Seed, Seeds};

/// The rest wait for the call's next trace.
const HINTS_PER_TRACE: usize = 10;
const MAX_READY: usize = 256;
/// Below this, a match is nearly always chance.
const LEAST_CONFIDENCE: f32 = 0.15;
/// An operand is tried this often, and after that only on much better grounds.
const TRIES: u8 = 2;
const MUCH_BETTER: f32 = 0.2;
/// About 30 MB. Past it, tries at operands that are not constants are forgotten.
const MAX_OPERANDS: usize = 1 << 20;

/// What is known about one value at one place in the kernel.
#[derive(Clone, Copy, Default)]
struct Operand {
    constant: bool,
    /// The other operand has been seen equal to it.
    met: bool,
    tries: u8,
    confidence: f32,
}

pub struct Hints {
    pub seeds: Seeds,
    /// Copies of seeds with distinctive values, to be traced next.
    tainted: Vec<Seed>,
    ready: VecDeque<(Arc<Program>, usize, Hint)>,
    operands: FxHashMap<(u32, u64), Operand>,
    pub figures: store::search::Hints,
}

impl Hints {
    pub fn new(target: &Target) -> Self {
        Self {
            seeds: Seeds::new(target.calls.len()),
            tainted: Vec::new(),
            ready: VecDeque::new(),
            operands: FxHashMap::default(),
            figures: store::search::Hints::default(),
        }
    }

    pub fn next(
        &mut self,
        target: &Target,
        in_focus: impl Fn(CallId) -> bool,
        rng: &mut Rng,
    ) -> Option<(Origin, Program)> {
        if let Some((program, call, hint)) = self.ready.pop_front() {
            return Some((Origin::Hint { call }, hint.apply(target, &program)));
        }
        let seed = self.tainted.pop().or_else(|| {
            let seed = self.seeds.pop(in_focus)?;
            let tainted = program::tainted(target, &seed.program, seed.call, rng);
            self.tainted.extend(tainted.map(|program| Seed {
                program: Arc::new(program),
                ..seed
            }));
            Some(seed)
        })?;
        let program = Program::clone(&seed.program);
        Some((Origin::Trace(seed), program))
    }

    /// Takes note of a call's comparisons, and returns how many of its constants are new.
    pub fn learn(&mut self, comparisons: &[Comparison]) -> u64 {
        let mut new = 0;
        for comparison in comparisons.iter().filter(|it| it.constant) {
            let key = (comparison.site, comparison.first);
            // Only a guest that lies has this many.
            if self.figures.constants >= MAX_OPERANDS as u64 / 2 {
                break;
            }
            let operand = self.operands.entry(key).or_default();
            new += u64::from(!operand.constant);
            operand.constant = true;
            operand.met |= comparison.first == comparison.second;
        }
        self.figures.constants += new;
        new
    }

    /// Queues the best changes that would meet operands not yet met.
    pub fn harvest(
        &mut self,
        target: &Target,
        program: &Arc<Program>,
        call: usize,
        comparisons: &[Comparison],
    ) {
        if self.operands.len() >= MAX_OPERANDS {
            self.operands.retain(|_, operand| operand.constant);
        }
        let room = MAX_READY.saturating_sub(self.ready.len());
        let is_worth_a_run = |hint: &Hint| {
            let operand = self.operands.entry((hint.site, hint.wanted)).or_default();
            let is_better = hint.confidence > operand.confidence + MUCH_BETTER;
            // What one call has met, another may still be barred by, so a sure match gets a try.
            let tries = if operand.met { 0 } else { TRIES };
            let worth = operand.tries < tries || (is_better && hint.confidence > 0.5);
            if worth {
                operand.tries = operand.tries.saturating_add(1);
                operand.confidence = operand.confidence.max(hint.confidence);
            }
            worth
        };
        let best = program::hints(target, program, call, comparisons)
            .into_iter()
            .take_while(|hint| hint.confidence >= LEAST_CONFIDENCE)
            .filter(is_worth_a_run)
            .take(HINTS_PER_TRACE.min(room));
        self.ready
            .extend(best.map(|hint| (Arc::clone(program), call, hint)));
    }
}
