//! Which comparisons are worth a run to meet.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use program::{Comparison, Hint, Program, Rng};
use rand::Rng as _;
use rustc_hash::FxHashMap;
use syzlang::{CallId, Target};

use super::origin::Origin;
use super::seeds::{Seed, Seeds};

/// The rest wait for the call's next trace.
const HINTS_PER_TRACE: usize = 8;
/// There are always more hints than time, so the least likely drop out.
const MAX_READY: usize = 1024;
/// The part of the runs that trace while hints wait. Otherwise the first calls' hints would take
/// all the time, and most calls would never be traced.
const TRACING: f64 = 0.45;
/// The part of the traces that follow a winning hint up.
const WINNERS: f64 = 0.25;
/// Below this, a match is nearly always chance.
const SURE: f32 = 0.15;
/// Small numbers never make a sure match. A few are tried all the same, for the constants that
/// were seen last, which lie deepest.
const GUESSES_PER_TRACE: usize = 2;
/// A guess is run as soon as a hint of this confidence.
const GUESS_RANK: f32 = 0.6;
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
    /// Seeds that a hint led to, newest first. Checks come in rows, so these need not wait for a turn.
    winners: VecDeque<Seed>,
    /// Copies of seeds with distinctive values, to be traced next.
    tainted: Vec<Seed>,
    /// By rank and by arrival. The last goes first.
    ready: BTreeMap<(u8, u64), (Arc<Program>, usize, Hint)>,
    arrivals: u64,
    operands: FxHashMap<(u32, u64), Operand>,
    pub figures: store::search::Hints,
}

impl Hints {
    pub fn new(target: &Target) -> Self {
        Self {
            seeds: Seeds::new(target.calls.len()),
            winners: VecDeque::new(),
            tainted: Vec::new(),
            ready: BTreeMap::new(),
            arrivals: 0,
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
        let hint = (!rng.random_bool(TRACING)).then(|| self.next_hint(target));
        (hint.flatten())
            .or_else(|| self.next_trace(target, in_focus, rng))
            .or_else(|| self.next_hint(target))
    }

    fn next_hint(&mut self, target: &Target) -> Option<(Origin, Program)> {
        loop {
            let (_, (program, call, hint)) = self.ready.pop_last()?;
            if self.is_worth_a_try(&hint) {
                let operand = self.operands.entry((hint.site, hint.wanted)).or_default();
                operand.tries = operand.tries.saturating_add(1);
                operand.confidence = operand.confidence.max(hint.confidence);
                return Some((Origin::Hint { call }, hint.apply(target, &program)));
            }
        }
    }

    fn next_trace(
        &mut self,
        target: &Target,
        in_focus: impl Fn(CallId) -> bool,
        rng: &mut Rng,
    ) -> Option<(Origin, Program)> {
        let seed = self.tainted.pop().or_else(|| {
            let winner = rng.random_bool(WINNERS).then(|| self.winners.pop_front());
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
        let mut hints = program::hints(target, program, call, comparisons);
        hints.retain(|hint| self.is_worth_a_try(hint));
        let (sure, mut guesses): (Vec<_>, Vec<_>) =
            hints.into_iter().partition(|hint| hint.confidence >= SURE);
        guesses.retain(|hint| self.operand(hint).first_trace > 0);
        guesses.sort_by_key(|hint| Reverse(self.operand(hint).first_trace));
        let sure = sure.into_iter().take(HINTS_PER_TRACE);
        for hint in sure.chain(guesses.into_iter().take(GUESSES_PER_TRACE)) {
            let rank = match hint.confidence {
                ..SURE => GUESS_RANK,
                confidence => confidence,
            };
            self.arrivals += 1;
            let key = ((rank * 20.0) as u8, self.arrivals);
            self.ready.insert(key, (Arc::clone(program), call, hint));
            if self.ready.len() > MAX_READY {
                self.ready.pop_first();
            }
        }
    }

    fn operand(&self, hint: &Hint) -> Operand {
        let known = self.operands.get(&(hint.site, hint.wanted));
        known.copied().unwrap_or_default()
    }

    fn is_worth_a_try(&self, hint: &Hint) -> bool {
        let operand = self.operand(hint);
        // What one call has met may still bar another, so a near-certain match gets a try.
        let is_better = hint.confidence > (operand.confidence + MUCH_BETTER).max(0.5);
        is_better || (!operand.met && operand.tries < TRIES)
    }
}
