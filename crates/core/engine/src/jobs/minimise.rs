//! Shrinking an entry's input without losing its claims.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::{Context, JobState};
use crate::{Claim, Entry, Evidence, Input, Observation, Outcome};

/// A step is accepted when one of this many runs shows all the stable signal.
const TRIES: u32 = 3;

const MAX_SIMPLIFICATIONS: u32 = 12;

/// The result needs this many runs without a miss, or else is compared with
/// the original after `MAX_COMPARISON_RUNS`. Four pass an input that became
/// 50% reliable once in 16 times.
const CLEAN_RUNS: u32 = 4;
const MAX_COMPARISON_RUNS: u32 = 8;

/// An input, and the part of the original that each of its parts came from.
#[derive(Clone)]
struct Variant<I> {
    input: I,
    origins: Vec<usize>,
}

impl<I: Input> Variant<I> {
    fn keep(&self, parts: &[usize]) -> Option<Self> {
        if parts.is_empty() || parts.len() == self.origins.len() {
            return None;
        }
        let input = self
            .input
            .as_sequence()?
            .keep(parts)
            .filter(|p| p.parts() == parts.len())?;
        Some(Self {
            input,
            origins: parts.iter().map(|&part| self.origins[part]).collect(),
        })
    }
}

#[derive(Clone, Copy)]
enum Stage {
    /// Only the parts that earned claims, and what they depend on.
    Core,
    /// Single removals, of the parts before this one.
    Remove {
        before: usize,
    },
    Simplify {
        n: usize,
        tried: u32,
    },
    Compare,
}

/// Fresh runs of the result. Those that accepted its steps were selected for being hits.
#[derive(Default)]
struct Comparison {
    runs: u32,
    hits: FxHashMap<u64, u32>,
    cost: Duration,
    earned: Vec<bool>,
    succeeded: Vec<u32>,
}

pub(crate) struct Minimise<I> {
    pub index: usize,
    stable: Vec<Claim>,
    best: Variant<I>,
    shrunk: bool,
    stage: Stage,
    /// The step on trial, and its runs so far. There is none when comparing.
    step: Option<Variant<I>>,
    tries: u32,
    comparison: Comparison,
}

impl<I: Input> Minimise<I> {
    /// Returns no job, and marks the entry, if there is no step to try.
    pub fn start(index: usize, cx: &mut Context<I>) -> Option<Self> {
        let entry = &cx.corpus.slots[index].entry;
        let mut stable = entry.claims.clone();
        if stable.iter().any(|claim| !claim.evidence.is_weak()) {
            stable.retain(|claim| !claim.evidence.is_weak());
        }
        let origins = Vec::from_iter(0..entry.input.parts());
        let best = Variant {
            input: entry.input.clone(),
            origins,
        };
        let mut job = Self {
            index,
            stable,
            step: core_parts(entry).and_then(|parts| best.keep(&parts)),
            best,
            shrunk: false,
            stage: Stage::Core,
            tries: 0,
            comparison: Comparison::default(),
        };
        (job.step.is_some() || job.advance(false, cx) == JobState::RunAgain).then_some(job)
    }

    pub fn input(&self) -> &I {
        &self.step.as_ref().unwrap_or(&self.best).input
    }

    pub fn feed(&mut self, run: &Observation, cost: Duration, cx: &mut Context<I>) -> JobState {
        let entry = &cx.corpus.slots[self.index].entry;
        if entry.claims.is_empty() {
            self.keep_original(cx);
            return JobState::Done;
        }
        let origins = &self.step.as_ref().unwrap_or(&self.best).origins;
        let mut shown = FxHashMap::default();
        for (part, element) in run.elements(origins.len()) {
            shown.entry(element).or_insert(part);
        }
        let fails = |(part, &origin): (usize, &usize)| {
            entry.succeeded[origin] && run.outcome(part) != Outcome::Succeeded
        };
        let broke_a_part = origins.iter().enumerate().any(fails);
        if self.step.is_none() {
            if broke_a_part {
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
        if !broke_a_part && missing().next().is_none() {
            return self.advance(true, cx);
        }
        // Back-off seldom takes most of the signal that has never missed, and
        // hardly ever makes a part fail as well.
        let wide = 2 * missing().filter(|c| c.evidence.misses() == 0).count() > self.stable.len();
        let allowed = match (wide, broke_a_part) {
            (true, true) => 1,
            (true, false) => 2,
            (false, _) => TRIES,
        };
        if self.tries < allowed {
            JobState::RunAgain
        } else {
            self.advance(false, cx)
        }
    }

    /// A step that may have killed an executor is not worth a second boot.
    pub fn killed_executor(&mut self, cx: &mut Context<I>) -> JobState {
        if self.step.is_some() {
            self.advance(false, cx)
        } else {
            JobState::RunAgain
        }
    }

    /// Settles the step on trial, and finds the next.
    fn advance(&mut self, accepted: bool, cx: &mut Context<I>) -> JobState {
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
                    return JobState::Done;
                }
            };
        }
        JobState::RunAgain
    }

    /// A part that earned claims is tried only if a part of its kind could
    /// stand in for it.
    fn without(&self, part: usize, entry: &Entry<I>) -> Option<Variant<I>> {
        let Variant { input, origins } = &self.best;
        let rest: Vec<_> = (0..origins.len()).filter(|&other| other != part).collect();
        let has_twin = rest
            .iter()
            .any(|&other| input.kind(other) == input.kind(part));
        if entry.earned[origins[part]] && !has_twin {
            return None;
        }
        self.best.keep(&rest)
    }

    fn simplified(&self, n: usize) -> Option<Variant<I>> {
        let origins = self.best.origins.clone();
        let input = self
            .best
            .input
            .simplify(n)
            .filter(|p| p.parts() == origins.len())?;
        Some(Variant { input, origins })
    }

    fn compare(
        &mut self,
        run: &Observation,
        shown: &FxHashMap<u64, usize>,
        cost: Duration,
        cx: &mut Context<I>,
    ) -> JobState {
        let claims = &cx.corpus.slots[self.index].entry.claims;
        let tally = &mut self.comparison;
        tally.runs += 1;
        tally.cost = tally.cost.saturating_add(cost);
        tally.earned.resize(self.best.origins.len(), false);
        tally.succeeded.resize(self.best.origins.len(), 0);
        for (part, count) in tally.succeeded.iter_mut().enumerate() {
            *count += u32::from(run.outcome(part) == Outcome::Succeeded);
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
            if let Some(&part) = shown.get(&element) {
                *hits += 1;
                tally.earned[part] = true;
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
            return JobState::RunAgain;
        }
        JobState::Done
    }

    fn replace(&mut self, claims: Vec<Claim>, cx: &mut Context<I>) {
        let Comparison {
            runs,
            cost,
            earned,
            succeeded,
            ..
        } = std::mem::take(&mut self.comparison);
        let entry = &mut cx.corpus.slots[self.index].entry;
        entry.input = self.best.input.clone();
        entry.succeeded = succeeded.iter().map(|count| 2 * count > runs).collect();
        entry.earned = earned;
        entry.cost = cost / runs;
        entry.minimised = true;
        cx.corpus.set_claims(self.index, claims);
        cx.claims_are_new(self.index);
    }

    pub fn keep_original(&self, cx: &mut Context<I>) {
        cx.corpus.slots[self.index].entry.minimised = true;
        cx.corpus.touch(self.index);
    }
}

/// The parts that earned claims, and all that they depend on.
fn core_parts<I: Input>(entry: &Entry<I>) -> Option<Vec<usize>> {
    let sequence = entry.input.as_sequence()?;
    let mut needed = entry.earned.clone();
    for part in (0..needed.len()).rev() {
        if needed[part] {
            for earlier in sequence
                .dependencies(part)
                .into_iter()
                .filter(|&d| d < part)
            {
                needed[earlier] = true;
            }
        }
    }
    Some((0..needed.len()).filter(|&part| needed[part]).collect())
}
