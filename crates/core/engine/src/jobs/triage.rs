//! Deciding whether an input's new signal comes back.

use std::collections::BTreeSet;
use std::time::Duration;

use rustc_hash::FxHashSet;

use super::trial::{Standard, Trial};
use super::{Context, JobState};
use crate::ledger::Target;
use crate::queue::Candidate;
use crate::signal::is_open;
use crate::{EntryId, Input, Observation, Rule, Verdict, location, open_edge};

pub(crate) struct Triage<I> {
    input: I,
    parent: Option<EntryId>,
    targets: Vec<Target>,
    /// The targets not yet rejected. Only these prolong the job.
    hopeful: FxHashSet<u64>,
    trial: Trial,
}

impl<I: Input> Triage<I> {
    pub fn new(candidate: Candidate<I>, rule: Rule) -> Self {
        let Candidate {
            mut input,
            targets,
            parent,
            ..
        } = candidate;
        let useful = targets.iter().map(|t| t.part + 1).max().unwrap_or(1);
        if useful < input.parts()
            && let Some(sequence) = input.as_sequence()
            && let Some(cut) = sequence.keep(&Vec::from_iter(0..useful))
            && cut.parts() == useful
        {
            input = cut;
        }
        let mut trial = Trial::new(Standard::Rule(rule), input.parts());
        targets.iter().for_each(|t| trial.expect(t.element, t.part));
        let hopeful = targets.iter().map(|t| t.element).collect();
        Self {
            input,
            parent,
            targets,
            hopeful,
            trial,
        }
    }

    pub fn input(&self) -> &I {
        &self.input
    }

    pub fn review(&mut self, cx: &mut Context<I>) -> JobState {
        if self.trial.runs > 0 {
            return self.decide(cx);
        }
        cx.corpus.ledger.drop_claimed(&mut self.targets);
        if self.targets.is_empty() {
            JobState::Done
        } else {
            JobState::RunAgain
        }
    }

    pub fn feed(&mut self, run: &Observation, cost: Duration, cx: &mut Context<I>) -> JobState {
        self.trial.add(run, cost, &cx.corpus.ledger);
        let open = self
            .targets
            .iter()
            .map(|t| t.element)
            .filter(|&it| is_open(it));
        let open = FxHashSet::from_iter(open);
        let shown = self.trial.sightings.keys().copied();
        let shown = shown.filter(|&it| open.contains(&open_edge(location(it))));
        self.hopeful.extend(shown);
        self.decide(cx)
    }

    fn decide(&mut self, cx: &mut Context<I>) -> JobState {
        let ledger = &cx.corpus.ledger;
        let verdict = |element: &u64| self.trial.verdict(*element, ledger);
        self.hopeful
            .retain(|element| verdict(element) != Verdict::Reject);
        let undecided = self.hopeful.iter().any(|e| verdict(e) == Verdict::RunAgain);
        if undecided || self.trial.is_promising(ledger) {
            return JobState::RunAgain;
        }
        self.finish(cx);
        JobState::Done
    }

    fn finish(&mut self, cx: &mut Context<I>) {
        let ledger = &mut cx.corpus.ledger;
        let passed = self.trial.passed(ledger);
        ledger.stop_chasing(&self.targets);
        let reached = FxHashSet::from_iter(passed.iter().map(|it| location(it.0.element)));
        let mut triaged = BTreeSet::new();
        for &Target { element, part } in &self.targets {
            let kind = self.input.kind(part);
            triaged.insert(kind);
            let admitted = is_open(element) && reached.contains(&location(element))
                || matches!(self.trial.verdict(element, ledger), Verdict::Admit(_));
            if !admitted && !ledger.is_settled(element) {
                ledger.backoff.strike(element, Some(kind));
                let counters = cx.counters.entry(kind).or_default();
                counters.flaky = counters.flaky.saturating_add(1);
            }
        }
        let earned: BTreeSet<_> = passed
            .iter()
            .map(|&(_, part)| self.input.kind(part))
            .collect();
        for kind in triaged {
            let counters = cx.counters.entry(kind).or_default();
            counters.triaged = counters.triaged.saturating_add(1);
            counters.admitted = counters
                .admitted
                .saturating_add(earned.contains(&kind).into());
        }
        if !passed.is_empty() {
            let index = cx.corpus.admit(self.input.clone(), self.parent);
            self.trial.award(&passed, index, cx.corpus);
            cx.claims_are_new(index);
            cx.corpus.schedule(index, cx.now);
        }
    }

    /// Signal whose runs kill their executor is backed off like noise, or every
    /// sighting of it would cost two more boots.
    pub fn abandon(&mut self, deadly: bool, cx: &mut Context<I>) {
        let ledger = &mut cx.corpus.ledger;
        ledger.stop_chasing(&self.targets);
        if deadly {
            for target in &self.targets {
                ledger
                    .backoff
                    .strike(target.element, Some(self.input.kind(target.part)));
            }
        }
    }
}
