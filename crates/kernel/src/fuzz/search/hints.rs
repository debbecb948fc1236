//! Which comparisons are worth a run to meet.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;

use program::{Comparison, Hint, Program, Rng};
use rand::Rng as _;
use rustc_hash::FxHashMap;
use syzlang::{CallId, Target};

use super::origin::Origin;
use super::seeds::{Seed, Seeds};

/// The rest wait for the call's next trace.
const HINTS_PER_TRACE: usize = 8;
const MAX_READY: usize = 256;
/// Below this, a match is nearly always chance.
const SURE: f32 = 0.15;
/// Small numbers never make a sure match. A few are tried all the same, for the constants that
/// were seen last, which lie deepest.
const GUESSES_PER_TRACE: usize = 2;
const MAX_WINNERS: usize = 32;
/// An operand is tried this often, and after that only on much better grounds.
const TRIES: u8 = 2;
const MUCH_BETTER: f32 = 0.2;
/// About 30 MB. Past it, tries at operands that are not constants are forgotten.
const MAX_OPERANDS: usize = 1 << 20;

/// What is known about one value at one place in the kernel.
#[derive(Clone, Copy, Default)]
struct Operand {
    /// For a constant, the number of the trace that first showed it, from 1.
    first_trace: u32,
    /// The other operand has been seen equal to it.
    met: bool,
    tries: u8,
    confidence: f32,
}

pub struct Hints {
    pub seeds: Seeds,
    /// Seeds that a hint led to, newest first. Checks come in rows, so these get every other turn.
    winners: VecDeque<Seed>,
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
            winners: VecDeque::new(),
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
            let winner = rng.random_bool(0.5).then(|| self.winners.pop_front());
            let seed = (winner.flatten())
                .or_else(|| self.seeds.pop(in_focus))
                .or_else(|| self.winners.pop_front())?;
            let with = |program| Seed {
                program: Arc::new(program),
                ..seed
            };
            let tainted = program::tainted(target, &seed.program, seed.call, rng);
            self.tainted.extend(tainted.map(with));
            let echoed = program::echoed(target, &seed.program, seed.call);
            Some(echoed.map(with).unwrap_or(seed))
        })?;
        let program = Program::clone(&seed.program);
        Some((Origin::Trace(seed), program))
    }

    pub fn add_winner(&mut self, seed: Seed) {
        self.winners.push_front(seed);
        if self.winners.len() > MAX_WINNERS {
            self.winners
                .pop_back()
                .into_iter()
                .for_each(|it| self.seeds.push(it));
        }
    }

    pub fn begin_trace(&mut self) {
        self.figures.traced += 1;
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
            if operand.first_trace == 0 {
                operand.first_trace = self.figures.traced as u32;
                new += 1;
            }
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
            self.operands.retain(|_, operand| operand.first_trace > 0);
        }
        let hints = program::hints(target, program, call, comparisons);
        let (sure, mut guesses): (Vec<_>, Vec<_>) =
            hints.into_iter().partition(|hint| hint.confidence >= SURE);
        guesses.retain(|hint| self.operand(hint).first_trace > 0);
        guesses.sort_by_key(|hint| Reverse(self.operand(hint).first_trace));
        for (hints, most) in [(guesses, GUESSES_PER_TRACE), (sure, HINTS_PER_TRACE)] {
            let limit = MAX_READY.min(self.ready.len() + most);
            for hint in hints {
                if self.ready.len() < limit && self.claim_a_try(&hint) {
                    self.ready.push_back((Arc::clone(program), call, hint));
                }
            }
        }
    }

    fn operand(&self, hint: &Hint) -> Operand {
        let known = self.operands.get(&(hint.site, hint.wanted));
        known.copied().unwrap_or_default()
    }

    fn claim_a_try(&mut self, hint: &Hint) -> bool {
        let mut operand = self.operand(hint);
        // What one call has met may still bar another, so a near-certain match gets a try.
        let is_better = hint.confidence > (operand.confidence + MUCH_BETTER).max(0.5);
        if !is_better && (operand.met || operand.tries >= TRIES) {
            return false;
        }
        operand.tries = operand.tries.saturating_add(1);
        operand.confidence = operand.confidence.max(hint.confidence);
        self.operands.insert((hint.site, hint.wanted), operand);
        true
    }
}
