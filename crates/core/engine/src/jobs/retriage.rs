//! Trying an entry without claims: one from another build, or a dormant one.

use std::time::Duration;

use super::trial::{Standard, Trial};
use super::{Context, Progress};
use crate::ledger::Ledger;
use crate::{Entry, Evidence, Observation, Program, Reason, Rule, State, Verdict, judge_stored};

pub(crate) struct Retriage {
    pub index: usize,
    trial: Trial,
}

impl Retriage {
    pub fn new<P: Program>(index: usize, entry: &Entry<P>, rule: Rule) -> Self {
        // Leniency would hand back the very claims that a recheck released.
        let standard = match entry.state {
            State::Dormant(Reason::SignalLost) => Standard::Rule(rule),
            _ => Standard::Lenient,
        };
        Self {
            index,
            trial: Trial::new(standard, entry.program.calls()),
        }
    }

    pub fn feed<P: Program>(
        &mut self,
        run: &Observation,
        cost: Duration,
        cx: &mut Context<P>,
    ) -> Progress {
        let ledger = &cx.corpus.ledger;
        let entry = &cx.corpus.slots[self.index].entry;
        self.trial.add(run, cost, ledger);
        let calls = self.judge_calls(entry);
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
            || calls.contains(&Verdict::RunAgain)
            || wanted.iter().any(undecided)
            || self.trial.is_promising(ledger)
        {
            return Progress::RunAgain;
        }

        let passed = self.trial.passed(ledger);
        let reason = if !calls.is_empty() && calls.iter().all(|&v| v == Verdict::Reject) {
            let ran = earners(entry).any(|call| self.trial.calls[call].executed >= 2);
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
        Progress::Done
    }

    /// Whether each call that earned claims still does as well as it did.
    fn judge_calls<P>(&self, entry: &Entry<P>) -> Vec<Verdict> {
        let judge = |call: usize| {
            let counts = self.trial.calls[call];
            let hits = if entry.succeeded[call] {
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

    /// The elements worth all six runs, each with its kind of call: uncovered
    /// locations, not known for noise, in calls that earned claims before.
    fn wanted<P: Program>(&self, entry: &Entry<P>, ledger: &Ledger) -> Vec<(u64, u32)> {
        let any_call = earners(entry).next().is_none();
        let sightings = self.trial.sightings.iter();
        sightings
            .filter(|(_, sighting)| any_call || entry.earned[sighting.call])
            .filter(|&(&element, _)| {
                !ledger.covers(element) && ledger.backoff.strikes(element) == 0
            })
            .map(|(&element, sighting)| (element, entry.program.kind(sighting.call)))
            .collect()
    }
}

fn earners<P>(entry: &Entry<P>) -> impl Iterator<Item = usize> {
    (0..entry.earned.len()).filter(|&call| entry.earned[call])
}
