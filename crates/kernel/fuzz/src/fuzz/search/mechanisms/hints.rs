//! Traces what the kernel compares a call's arguments with, and then tries those values.

use std::cmp::Reverse;
use std::collections::VecDeque;

use program::Hint;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::fuzz::search::constants::{Constants, Operand};
use crate::fuzz::search::mechanism::*;

pub const DEFINITION: Definition = Definition {
    build: |_| Box::new(Hints::default()),
    share: Some(0.16),
    lack: |guest| (!guest.comparisons).then_some("CONFIG_KCOV_ENABLE_COMPARISONS"),
    ..Definition::named("hints")
};

/// The part of the new programs and mutants that trace comparisons instead of edges.
const COMPARING: f64 = 1.0 / 48.0;
/// Copies of a traced call with distinctive values. Each has only some of them marked.
const MARKED_COPIES: usize = 2;
/// Below this, a match is nearly always chance.
const SURE: f32 = 0.15;
/// Small numbers never make a sure match. One copy in this many is kept for them all the same,
/// for the constants that were seen last, which lie deepest.
const COPIES_PER_GUESS: usize = 4;
/// An operand is tried this often, and after that only with much more confidence.
const TRIES: u8 = 2;
const MUCH_MORE: f32 = 0.2;
/// About 30 MB. Past it, attempts at operands that are not constants are forgotten.
const MAX_OPERANDS: usize = 1 << 20;

/// The attempts to meet one operand.
#[derive(Clone, Copy, Default)]
struct Attempts {
    count: u8,
    /// The highest of any.
    confidence: f32,
}

#[derive(Default)]
struct Hints {
    seeds: Seeds,
    /// Programs with hints applied. They go before the next trace, so few wait.
    ready: VecDeque<Proposal>,
    attempts: FxHashMap<Operand, Attempts>,
    tried: u64,
    won: u64,
    /// Wins that changed a described constant, such as an ioctl number.
    numbers_discovered: u64,
}

/// A program that traces the comparisons of one call. Its calls from `first` on are copies of that.
struct Trace {
    id: CallId,
    first: usize,
    /// The last copy repeats the one before it, to show what the call compares once it has been
    /// made.
    ends_in_repeat: bool,
}

/// A program whose calls from `first` on are copies of one call, with a hint applied to each.
struct Applied {
    id: CallId,
    first: usize,
    /// For each copy: its operand, and the highest confidence of the attempts before it.
    operands: Vec<(Operand, f32)>,
}

fn operand(hint: &Hint) -> Operand {
    (hint.site, hint.wanted)
}

fn proposal(program: Program, note: impl Send + 'static) -> Proposal {
    Proposal {
        must_run: true,
        ..Proposal::new(DEFINITION.name, program, note)
    }
}

impl Hints {
    fn next_trace(&mut self, state: &mut State<'_>) -> Option<Proposal> {
        let seed = self.seeds.pop(state)?;
        let (prefix, succeeded) = (seed.prefix(state), seed.succeeded(seed.index));
        let (target, first) = (state.target, prefix.calls.len() - 1);
        // Marked copies go first: many a call can succeed only once.
        let marked = (0..MARKED_COPIES).filter_map(|_| {
            program::tainted(target, &prefix, first, &mut state.rng)?
                .calls
                .pop()
        });
        let mut copies = Vec::from_iter(marked);
        copies.push(prefix.calls[first].clone());
        if succeeded {
            copies.push(prefix.calls[first].clone());
        }
        let planned = first + copies.len();
        let program = prefix.followed_by(target, first, copies);
        let trace = Trace {
            id: seed.id,
            first,
            ends_in_repeat: succeeded && program.calls.len() == planned,
        };
        Some(Proposal {
            mode: Mode::Comparisons,
            ..proposal(program, trace)
        })
    }

    /// Queues the best changes that would meet operands not yet met.
    fn apply_hints(&mut self, run: &Run<'_>, trace: &Trace, state: &State<'_>) {
        let (target, program, constants) = (state.target, &run.proposal.program, &state.constants);
        if self.attempts.len() >= MAX_OPERANDS {
            (self.attempts).retain(|operand, _| constants.seen.contains_key(operand));
        }
        let hints_of = |call: usize| {
            let hints = program::hints(target, program, call, &run.calls[call].result.comparisons);
            hints.into_iter().map(move |hint| (call, hint))
        };
        let repeat = program.calls.len() - usize::from(trace.ends_in_repeat);
        let own = Vec::from_iter((trace.first..repeat).flat_map(hints_of));
        let known = FxHashSet::from_iter(own.iter().map(|(_, hint)| operand(hint)));
        let mut later = Vec::from_iter((repeat..program.calls.len()).flat_map(hints_of));
        later.retain(|(_, hint)| !known.contains(&operand(hint)));

        // The hints of the repeat hold only after the call before it.
        for (hints, before) in [(own, None), (later, repeat.checked_sub(1))] {
            let mut calls = Vec::from_iter(before.map(|call| program.calls[call].clone()));
            let (id, first) = (trace.id, trace.first + calls.len());
            let (most, mut operands) = (state.costs.repeats(id), Vec::new());
            for (hints, room) in rank(hints, most, constants) {
                for (call, hint) in hints {
                    if operands.len() < room
                        && let Some(confidence_before) = self.attempt(&hint, constants)
                    {
                        operands.push((operand(&hint), confidence_before));
                        calls.extend(hint.apply(target, program).calls.into_iter().nth(call));
                    }
                }
            }
            if !operands.is_empty() {
                let program = program.followed_by(target, trace.first, calls);
                self.ready.push_back(Proposal {
                    separate_from: Some(first),
                    ..proposal(
                        program,
                        Applied {
                            id,
                            first,
                            operands,
                        },
                    )
                });
            }
        }
    }

    /// Counts an attempt, if the hint is worth one, and returns the confidence of those before it.
    fn attempt(&mut self, hint: &Hint, constants: &Constants) -> Option<f32> {
        let is_met = constants.seen.get(&operand(hint)).is_some_and(|it| it.met);
        let before = (self.attempts.get(&operand(hint)).copied()).unwrap_or_default();
        // What one call has met may still bar another, so a near-certain match gets a try.
        let is_surer = hint.confidence > (before.confidence + MUCH_MORE).max(0.5);
        if !is_surer && (is_met || before.count >= TRIES) {
            return None;
        }
        let now = Attempts {
            count: before.count.saturating_add(1),
            confidence: before.confidence.max(hint.confidence),
        };
        self.attempts.insert(operand(hint), now);
        Some(before.confidence)
    }
}

/// Each with the index of its call.
type CallHints = Vec<(usize, Hint)>;

/// The sure hints and then the guesses, each the best first, with how many copies they may fill.
fn rank(mut hints: CallHints, most: usize, constants: &Constants) -> [(CallHints, usize); 2] {
    hints.sort_by(|one, other| other.1.confidence.total_cmp(&one.1.confidence));
    let (sure, mut guesses): (Vec<_>, Vec<_>) =
        (hints.into_iter()).partition(|(_, hint)| hint.confidence >= SURE);
    let first_run = |hint: &Hint| Some(constants.seen.get(&operand(hint))?.first_run);
    guesses.retain(|(_, hint)| first_run(hint).is_some());
    guesses.sort_by_key(|(_, hint)| Reverse(first_run(hint)));
    [(sure, most - most / COPIES_PER_GUESS), (guesses, most)]
}

impl Mechanism for Hints {
    fn propose(&mut self, state: &mut State<'_>) -> Vec<Proposal> {
        Vec::from_iter(self.ready.pop_front().or_else(|| self.next_trace(state)))
    }

    fn amend(&mut self, proposal: &mut Proposal, state: &mut State<'_>) {
        if state.rng.random_bool(COMPARING) {
            proposal.mode = Mode::Comparisons;
        }
    }

    fn observe(&mut self, run: &Run<'_>, state: &mut State<'_>) {
        if let Some(trace) = run.proposal.note::<Trace>() {
            (self.seeds).charge(trace.id, run.time, run.has_new_constants());
            return self.apply_hints(run, trace, state);
        }
        self.seeds.offer(run, &mut state.rng);
        for (index, call) in run.calls.iter().enumerate() {
            if call.new_constants > 0 && !self.seeds.is_waiting(call.id) {
                self.seeds.push(Seed::of(run, index));
            }
        }
        if let Some(applied) = run.proposal.note::<Applied>() {
            self.seeds.charge(applied.id, run.time, run.has_new_code());
            for it in run.calls.iter().skip(applied.first) {
                self.tried += 1;
                self.won += u64::from(it.new_edges > 0);
                self.numbers_discovered +=
                    u64::from(it.call.has_pinned() && !it.new_code.is_empty());
            }
        }
    }

    /// The copies after the culprit were never made, so their attempts are taken back.
    fn abandon(&mut self, proposal: &Proposal, culprit: usize, _: &mut State<'_>) {
        let Some(applied) = proposal.note::<Applied>() else {
            return;
        };
        let made = (culprit + 1).saturating_sub(applied.first);
        for (operand, confidence_before) in applied.operands.iter().skip(made) {
            if let Some(attempts) = self.attempts.get_mut(operand) {
                attempts.count = attempts.count.saturating_sub(1);
                attempts.confidence = attempts.confidence.min(*confidence_before);
            }
        }
    }

    fn report(&self, state: &State<'_>, out: &mut SearchFigures) {
        let figures = json!({
            "traced": state.constants.runs,
            "constants": state.constants.seen.len(),
            "tried": self.tried,
            "won": self.won,
            "numbers_discovered": self.numbers_discovered,
        });
        out.set(DEFINITION.name, figures);
    }
}
