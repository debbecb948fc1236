//! Shrinking an entry's program without losing its claims.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::{Context, Progress};
use crate::{Claim, Entry, Evidence, Observation, Outcome, Program};

/// A step is accepted when one of this many runs shows all the stable signal.
const TRIES: u32 = 3;

const MAX_SIMPLIFICATIONS: u32 = 12;

/// The result needs this many runs without a miss, or else is compared with
/// the original after `MAX_COMPARISON_RUNS`. Four pass a program that became
/// 50% reliable once in 16 times.
const CLEAN_RUNS: u32 = 4;
const MAX_COMPARISON_RUNS: u32 = 8;

/// A program, and the call of the original that each of its calls came from.
#[derive(Clone)]
struct Variant<P> {
    program: P,
    origins: Vec<usize>,
}

impl<P: Program> Variant<P> {
    fn keep(&self, calls: &[usize]) -> Option<Self> {
        if calls.is_empty() || calls.len() == self.origins.len() {
            return None;
        }
        let program = self
            .program
            .keep(calls)
            .filter(|p| p.calls() == calls.len())?;
        Some(Self {
            program,
            origins: calls.iter().map(|&call| self.origins[call]).collect(),
        })
    }
}

#[derive(Clone, Copy)]
enum Stage {
    /// Only the calls that earned claims, and what they depend on.
    Core,
    /// Single removals, of the calls before this one.
    Remove {
        before: usize,
    },
    Simplify {
        n: usize,
        tried: u32,
    },
    Compare,
}

/// Runs of the result alone, since the runs that chose it were the lucky ones.
#[derive(Default)]
struct Comparison {
    runs: u32,
    hits: FxHashMap<u64, u32>,
    cost: Duration,
    earned: Vec<bool>,
    succeeded: Vec<u32>,
}

pub(crate) struct Minimise<P> {
    pub index: usize,
    stable: Vec<Claim>,
    best: Variant<P>,
    shrunk: bool,
    stage: Stage,
    /// The step on trial, and its runs so far. There is none when comparing.
    step: Option<Variant<P>>,
    tries: u32,
    comparison: Comparison,
}

impl<P: Program> Minimise<P> {
    /// Returns no job, and marks the entry, if there is no step to try.
    pub fn start(index: usize, cx: &mut Context<P>) -> Option<Self> {
        let entry = &cx.corpus.slots[index].entry;
        let mut stable = entry.claims.clone();
        if stable.iter().any(|claim| !claim.evidence.is_weak()) {
            stable.retain(|claim| !claim.evidence.is_weak());
        }
        let origins = Vec::from_iter(0..entry.program.calls());
        let best = Variant {
            program: entry.program.clone(),
            origins,
        };
        let mut job = Self {
            index,
            stable,
            step: best.keep(&core_calls(entry)),
            best,
            shrunk: false,
            stage: Stage::Core,
            tries: 0,
            comparison: Comparison::default(),
        };
        (job.step.is_some() || job.advance(false, cx) == Progress::RunAgain).then_some(job)
    }

    pub fn program(&self) -> &P {
        &self.step.as_ref().unwrap_or(&self.best).program
    }

    pub fn feed(&mut self, run: &Observation, cost: Duration, cx: &mut Context<P>) -> Progress {
        let entry = &cx.corpus.slots[self.index].entry;
        if entry.claims.is_empty() {
            self.keep_original(cx);
            return Progress::Done;
        }
        let origins = &self.step.as_ref().unwrap_or(&self.best).origins;
        let mut shown = FxHashMap::default();
        for (call, element) in run.elements(origins.len()) {
            shown.entry(element).or_insert(call);
        }
        let fails = |(call, &origin): (usize, &usize)| {
            entry.succeeded[origin] && run.outcome(call) != Outcome::Succeeded
        };
        let broke_a_call = origins.iter().enumerate().any(fails);
        if self.step.is_none() {
            if broke_a_call {
                shown.clear();
            }
            return self.compare(run, &shown, cost, cx);
        }

        self.tries += 1;
        let missing = || {
            self.stable
                .iter()
                .filter(|claim| !shown.contains_key(&claim.element))
        };
        if !broke_a_call && missing().next().is_none() {
            return self.advance(true, cx);
        }
        // Back-off seldom takes most of the signal that has never missed, and
        // hardly ever makes a call fail as well.
        let wide = 2 * missing().filter(|c| c.evidence.misses() == 0).count() > self.stable.len();
        let allowed = match (wide, broke_a_call) {
            (true, true) => 1,
            (true, false) => 2,
            (false, _) => TRIES,
        };
        if self.tries < allowed {
            Progress::RunAgain
        } else {
            self.advance(false, cx)
        }
    }

    /// A step that may have killed a guest is not worth a second boot.
    pub fn killed_guest(&mut self, cx: &mut Context<P>) -> Progress {
        if self.step.is_some() {
            self.advance(false, cx)
        } else {
            Progress::RunAgain
        }
    }

    /// Settles the step on trial, and finds the next.
    fn advance(&mut self, accepted: bool, cx: &mut Context<P>) -> Progress {
        if let Some(step) = self.step.take().filter(|_| accepted) {
            self.best = step;
            self.shrunk = true;
        } else if let Stage::Simplify { n, .. } = &mut self.stage {
            // An accepted simplification leaves the list, so `n` then stays.
            *n += 1;
        }
        self.tries = 0;
        let entry = &cx.corpus.slots[self.index].entry;
        while self.step.is_none() {
            self.stage = match self.stage {
                Stage::Core => Stage::Remove {
                    before: self.best.origins.len(),
                },
                Stage::Remove { before: 0 } => Stage::Simplify { n: 0, tried: 0 },
                Stage::Remove { before } => {
                    self.step = self.without(before - 1, entry);
                    Stage::Remove { before: before - 1 }
                }
                Stage::Simplify { n, tried } if tried < MAX_SIMPLIFICATIONS => {
                    self.step = self.simplified(n);
                    match self.step {
                        Some(_) => Stage::Simplify {
                            n,
                            tried: tried + 1,
                        },
                        None => Stage::Compare,
                    }
                }
                Stage::Simplify { .. } => Stage::Compare,
                Stage::Compare if self.shrunk => break,
                Stage::Compare => {
                    self.keep_original(cx);
                    return Progress::Done;
                }
            };
        }
        Progress::RunAgain
    }

    /// A call that earned claims is tried only if a call of its kind could
    /// stand in for it.
    fn without(&self, call: usize, entry: &Entry<P>) -> Option<Variant<P>> {
        let Variant { program, origins } = &self.best;
        let rest: Vec<_> = (0..origins.len()).filter(|&other| other != call).collect();
        let has_twin = rest
            .iter()
            .any(|&other| program.kind(other) == program.kind(call));
        if entry.earned[origins[call]] && !has_twin {
            return None;
        }
        self.best.keep(&rest)
    }

    fn simplified(&self, n: usize) -> Option<Variant<P>> {
        let origins = self.best.origins.clone();
        let program = self
            .best
            .program
            .simplify(n)
            .filter(|p| p.calls() == origins.len())?;
        Some(Variant { program, origins })
    }

    fn compare(
        &mut self,
        run: &Observation,
        shown: &FxHashMap<u64, usize>,
        cost: Duration,
        cx: &mut Context<P>,
    ) -> Progress {
        let claims = &cx.corpus.slots[self.index].entry.claims;
        let tally = &mut self.comparison;
        tally.runs += 1;
        tally.cost = tally.cost.saturating_add(cost);
        tally.earned.resize(self.best.origins.len(), false);
        tally.succeeded.resize(self.best.origins.len(), 0);
        for (call, count) in tally.succeeded.iter_mut().enumerate() {
            *count += u32::from(run.outcome(call) == Outcome::Succeeded);
        }
        let left = MAX_COMPARISON_RUNS - tally.runs;
        let mut worse = false;
        let mut renewed = Vec::new();
        for &Claim {
            element,
            evidence: original,
        } in claims
        {
            let hits = tally.hits.entry(element).or_default();
            if let Some(&call) = shown.get(&element) {
                *hits += 1;
                tally.earned[call] = true;
            }
            let at_best = Evidence {
                hits: *hits + left,
                runs: MAX_COMPARISON_RUNS,
            };
            worse |= original.clearly_beats(at_best) || at_best.hits <= at_best.misses();
            renewed.push(Claim {
                element,
                evidence: Evidence {
                    hits: *hits,
                    runs: tally.runs,
                },
            });
        }
        let clean = tally.runs >= CLEAN_RUNS && renewed.iter().all(|c| c.evidence.misses() == 0);
        if worse {
            self.keep_original(cx);
        } else if clean || left == 0 {
            self.replace(renewed, cx);
        } else {
            return Progress::RunAgain;
        }
        Progress::Done
    }

    fn replace(&mut self, claims: Vec<Claim>, cx: &mut Context<P>) {
        let Comparison {
            runs,
            cost,
            earned,
            succeeded,
            ..
        } = std::mem::take(&mut self.comparison);
        let entry = &mut cx.corpus.slots[self.index].entry;
        entry.program = self.best.program.clone();
        entry.succeeded = succeeded.iter().map(|count| 2 * count > runs).collect();
        entry.earned = earned;
        entry.cost = cost / runs;
        entry.minimised = true;
        cx.corpus.set_claims(self.index, claims);
        cx.claims_are_new(self.index);
    }

    pub fn keep_original(&self, cx: &mut Context<P>) {
        cx.corpus.slots[self.index].entry.minimised = true;
        cx.corpus.touch(self.index);
    }
}

/// The calls that earned claims, and all that they depend on.
fn core_calls<P: Program>(entry: &Entry<P>) -> Vec<usize> {
    let mut needed = entry.earned.clone();
    for call in (0..needed.len()).rev() {
        if needed[call] {
            for earlier in entry
                .program
                .dependencies(call)
                .into_iter()
                .filter(|&d| d < call)
            {
                needed[earlier] = true;
            }
        }
    }
    (0..needed.len()).filter(|&call| needed[call]).collect()
}
