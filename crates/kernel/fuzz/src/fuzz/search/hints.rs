//! Which comparisons are worth a run to meet.

use std::cmp::Reverse;
use std::collections::VecDeque;

use program::{Comparison, Hint, Program, Rng};
use rustc_hash::{FxHashMap, FxHashSet};
use syzlang::{CallId, Target};

use super::origin::{Copies, Origin};
use super::seeds::Seeds;
use crate::fuzz::costs::Costs;
use crate::guest::CallResult;

/// Copies of a traced call with distinctive values. Each has only some of them marked.
const MARKED_COPIES: usize = 2;
/// Below this, a match is nearly always chance.
const SURE: f32 = 0.15;
/// Small numbers never make a sure match. One copy in this many is kept for them all the same,
/// for the constants that were seen last, which lie deepest.
const COPIES_PER_GUESS: usize = 4;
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
    /// Programs with hints applied. They go before the next trace, so few wait and none is dropped.
    ready: VecDeque<(Origin, Program)>,
    operands: FxHashMap<(u32, u64), Operand>,
    pub figures: store::search::Hints,
}

impl Hints {
    pub fn new(target: &Target) -> Self {
        Self {
            seeds: Seeds::new(target.calls.len()),
            ready: VecDeque::new(),
            operands: FxHashMap::default(),
            figures: store::search::Hints::default(),
        }
    }

    pub fn next(
        &mut self,
        target: &Target,
        costs: &Costs,
        in_focus: impl Fn(CallId) -> bool,
        rng: &mut Rng,
    ) -> Option<(Origin, Program)> {
        self.ready.pop_front().or_else(|| {
            let seed = self.seeds.pop(in_focus)?;
            let stem = seed.stem(target, costs);
            let first = stem.calls.len() - 1;
            // Marked copies go first: many a call can succeed only once.
            let marked =
                (0..MARKED_COPIES).filter_map(|_| program::tainted(target, &stem, first, rng));
            let mut copies: Vec<_> = marked.filter_map(|mut it| it.calls.pop()).collect();
            let plain = std::iter::repeat_n(&stem.calls[first], 1 + usize::from(seed.succeeded()));
            copies.extend(plain.cloned());
            let planned = first + copies.len();
            let program = stem.followed_by(target, first, copies);
            let copies = Copies {
                lead: seed.lead,
                first,
                ends_in_echo: seed.succeeded() && program.calls.len() == planned,
            };
            Some((Origin::Trace(copies), program))
        })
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

    /// Queues the best changes that would meet operands not yet met, `most` of them to a program.
    pub fn harvest(
        &mut self,
        target: &Target,
        program: &Program,
        results: &[CallResult],
        copies: Copies,
        most: usize,
    ) {
        if self.operands.len() >= MAX_OPERANDS {
            self.operands.retain(|_, operand| operand.first_trace > 0);
        }
        let hints_of = |call: usize| {
            let hints = program::hints(target, program, call, &results[call].comparisons);
            hints.into_iter().map(move |hint| (call, hint))
        };
        let echo = program.calls.len() - usize::from(copies.ends_in_echo);
        let own: Vec<_> = (copies.first..echo).flat_map(hints_of).collect();
        let known: FxHashSet<_> = own.iter().map(|(_, it)| (it.site, it.wanted)).collect();
        let mut later: Vec<_> = (echo..program.calls.len()).flat_map(hints_of).collect();
        later.retain(|(_, it)| !known.contains(&(it.site, it.wanted)));

        for (hints, before) in [(own, None), (later, echo.checked_sub(1))] {
            let chosen = self.choose(hints, most);
            if chosen.is_empty() {
                continue;
            }
            let before = before.map(|call| program.calls[call].clone());
            let tries = Copies {
                first: copies.first + usize::from(before.is_some()),
                ends_in_echo: false,
                ..copies
            };
            let changed = (chosen.iter()).filter_map(|(call, hint)| {
                hint.apply(target, program).calls.into_iter().nth(*call)
            });
            let calls = before.into_iter().chain(changed);
            let program = program.followed_by(target, copies.first, calls);
            self.ready.push_back((Origin::Hints(tries), program));
        }
    }

    /// Counts those that it chooses as tried.
    fn choose(&mut self, mut hints: Vec<(usize, Hint)>, most: usize) -> Vec<(usize, Hint)> {
        hints.sort_by(|one, other| other.1.confidence.total_cmp(&one.1.confidence));
        let (sure, mut guesses): (Vec<_>, Vec<_>) =
            hints.into_iter().partition(|it| it.1.confidence >= SURE);
        guesses.retain(|it| self.operand(&it.1).first_trace > 0);
        guesses.sort_by_key(|it| Reverse(self.operand(&it.1).first_trace));
        let mut chosen = Vec::new();
        for (hints, room) in [(sure, most - most / COPIES_PER_GUESS), (guesses, most)] {
            for (call, hint) in hints {
                if chosen.len() < room && self.is_worth_a_try(&hint) {
                    let operand = self.operands.entry((hint.site, hint.wanted)).or_default();
                    operand.tries = operand.tries.saturating_add(1);
                    operand.confidence = operand.confidence.max(hint.confidence);
                    chosen.push((call, hint));
                }
            }
        }
        chosen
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
