//! Trying an entry without claims: one from another build, or a dormant one.

use std::time::Duration;

use super::trial::{Standard, Trial};
use super::{Context, JobState};
use crate::ledger::Ledger;
use crate::{Entry, Evidence, Input, Observation, Reason, Rule, State, Verdict, judge_stored};

pub(crate) struct Retriage {
    pub index: usize,
    trial: Trial,
}

impl Retriage {
    pub fn new<I: Input>(index: usize, entry: &Entry<I>, rule: Rule) -> Self {
        // Leniency would hand back the very claims that a recheck released.
        let standard = match entry.state {
            State::Dormant(Reason::SignalLost) => Standard::Rule(rule),
            _ => Standard::Lenient,
        };
        Self {
            index,
            trial: Trial::new(standard, entry.input.parts()),
        }
    }

    pub fn feed<I: Input>(
        &mut self,
        run: &Observation,
        cost: Duration,
        cx: &mut Context<I>,
    ) -> JobState {
        let ledger = &cx.corpus.ledger;
        let entry = &cx.corpus.slots[self.index].entry;
        self.trial.add(run, cost, ledger);
        let parts = self.judge_parts(entry);
        let undecided =
            |&(element, _): &(u64, _)| self.trial.verdict(element, ledger) == Verdict::RunAgain;
        let wanted = self.wanted(entry, ledger);
        // Two runs without its signal say little about an entry known to be flaky.
        let unlucky = cx.corpus.slots[self.index].was_flaky
            && judge_stored(Evidence {
                hits: 0,
                runs: self.trial.runs,
            }) == Verdict::RunAgain
            && self.trial.passed(ledger).is_empty();
        if self.trial.runs < 2
            || unlucky
            || parts.contains(&Verdict::RunAgain)
            || wanted.iter().any(undecided)
            || self.trial.is_promising(ledger)
        {
            return JobState::RunAgain;
        }

        let passed = self.trial.passed(ledger);
        let reason = if !parts.is_empty() && parts.iter().all(|&v| v == Verdict::Reject) {
            let ran = earners(entry).any(|part| self.trial.parts[part].executed >= 2);
            Some(if ran {
                Reason::CallsFail
            } else {
                Reason::CallsNotRun
            })
        } else if passed.is_empty() && entry.state == State::Dormant(Reason::SignalLost) {
            Some(Reason::SignalLost)
        } else {
            None
        };
        let ledger = &mut cx.corpus.ledger;
        for (element, kind) in wanted {
            if self.trial.verdict(element, ledger) == Verdict::Reject {
                ledger.backoff.strike(element, Some(kind));
            }
        }
        if let Some(reason) = reason {
            cx.corpus.make_dormant(self.index, reason);
        } else {
            cx.corpus.slots[self.index].entry.minimised = true;
            cx.corpus.set_state(self.index, State::Active);
            self.trial.award(&passed, self.index, cx.corpus);
            cx.claims_are_new(self.index);
        }
        JobState::Done
    }

    /// Whether each part that earned claims still does as well as it did.
    fn judge_parts<I>(&self, entry: &Entry<I>) -> Vec<Verdict> {
        let judge = |part: usize| {
            let counts = self.trial.parts[part];
            let hits = if entry.succeeded[part] {
                counts.succeeded
            } else {
                counts.executed
            };
            judge_stored(Evidence {
                hits,
                runs: self.trial.runs,
            })
        };
        earners(entry).map(judge).collect()
    }

    /// The elements worth all six runs, each with its kind of part: uncovered
    /// locations, not known for noise, in parts that earned claims before.
    fn wanted<I: Input>(&self, entry: &Entry<I>, ledger: &Ledger) -> Vec<(u64, u32)> {
        let any_part = earners(entry).next().is_none();
        let sightings = self.trial.sightings.iter();
        sightings
            .filter(|(_, sighting)| any_part || entry.earned[sighting.part])
            .filter(|&(&element, _)| {
                !ledger.covers(element) && ledger.backoff.strikes(element) == 0
            })
            .map(|(&element, sighting)| (element, entry.input.kind(sighting.part)))
            .collect()
    }
}

fn earners<I>(entry: &Entry<I>) -> impl Iterator<Item = usize> {
    (0..entry.earned.len()).filter(|&part| entry.earned[part])
}
