//! Deciding whether a program's new signal comes back.

use std::collections::BTreeSet;
use std::time::Duration;

use super::trial::{Standard, Trial};
use super::{Context, Progress};
use crate::ledger::Target;
use crate::queue::Candidate;
use crate::{EntryId, Observation, Program, Rule, Verdict};

pub(crate) struct Triage<P> {
    program: P,
    parent: Option<EntryId>,
    targets: Vec<Target>,
    /// The targets not yet rejected. Only these prolong the job.
    hopeful: Vec<u64>,
    trial: Trial,
}

impl<P: Program> Triage<P> {
    pub fn new(candidate: Candidate<P>, rule: Rule) -> Self {
        let Candidate {
            mut program,
            targets,
            parent,
            ..
        } = candidate;
        let useful = targets.iter().map(|t| t.call + 1).max().unwrap_or(1);
        if useful < program.calls()
            && let Some(cut) = program.keep(&Vec::from_iter(0..useful))
            && cut.calls() == useful
        {
            program = cut;
        }
        let mut trial = Trial::new(Standard::Rule(rule), program.calls());
        targets.iter().for_each(|t| trial.expect(t.element, t.call));
        let hopeful = targets.iter().map(|t| t.element).collect();
        Self {
            program,
            parent,
            targets,
            hopeful,
            trial,
        }
    }

    pub fn program(&self) -> &P {
        &self.program
    }

    pub fn review(&mut self, cx: &mut Context<P>) -> Progress {
        if self.trial.runs > 0 {
            return self.decide(cx);
        }
        cx.corpus.ledger.drop_claimed(&mut self.targets);
        if self.targets.is_empty() {
            Progress::Done
        } else {
            Progress::RunAgain
        }
    }

    pub fn feed(&mut self, run: &Observation, cost: Duration, cx: &mut Context<P>) -> Progress {
        self.trial.add(run, cost, &cx.corpus.ledger);
        self.decide(cx)
    }

    fn decide(&mut self, cx: &mut Context<P>) -> Progress {
        let ledger = &cx.corpus.ledger;
        let verdict = |element: &u64| self.trial.verdict(*element, ledger);
        self.hopeful
            .retain(|element| verdict(element) != Verdict::Reject);
        let undecided = self.hopeful.iter().any(|e| verdict(e) == Verdict::RunAgain);
        if undecided || self.trial.is_promising(ledger) {
            return Progress::RunAgain;
        }
        self.finish(cx);
        Progress::Done
    }

    fn finish(&mut self, cx: &mut Context<P>) {
        let ledger = &mut cx.corpus.ledger;
        let passed = self.trial.passed(ledger);
        ledger.stop_chasing(&self.targets);
        let mut triaged = BTreeSet::new();
        for &Target { element, call } in &self.targets {
            let kind = self.program.kind(call);
            triaged.insert(kind);
            let admitted = matches!(self.trial.verdict(element, ledger), Verdict::Admit(_));
            if !admitted && !ledger.is_firm(element) {
                ledger.backoff.strike(element, Some(kind));
                let counters = cx.counters.entry(kind).or_default();
                counters.flaky = counters.flaky.saturating_add(1);
            }
        }
        let earned: BTreeSet<_> = passed
            .iter()
            .map(|&(_, call)| self.program.kind(call))
            .collect();
        for kind in triaged {
            let counters = cx.counters.entry(kind).or_default();
            counters.triaged = counters.triaged.saturating_add(1);
            counters.admitted = counters
                .admitted
                .saturating_add(earned.contains(&kind).into());
        }
        if !passed.is_empty() {
            let index = cx.corpus.admit(self.program.clone(), self.parent);
            self.trial.award(&passed, index, cx.corpus);
            cx.claims_are_new(index);
            cx.corpus.shelve(index, cx.now);
        }
    }

    /// Signal that comes with a dead guest is backed off like back-off, or every
    /// sighting of it would cost two more boots.
    pub fn abandon(&mut self, deadly: bool, cx: &mut Context<P>) {
        let ledger = &mut cx.corpus.ledger;
        ledger.stop_chasing(&self.targets);
        if deadly {
            for target in &self.targets {
                ledger
                    .backoff
                    .strike(target.element, Some(self.program.kind(target.call)));
            }
        }
    }
}
