//! Evidence from re-runs of one input, for all that it might claim.

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::corpus::Corpus;
use crate::ledger::Ledger;
use crate::{Claim, Evidence, Input, Observation, Outcome, Rule, Verdict, judge_stored};

/// No trial takes more runs than this.
const MAX_RUNS: u32 = 9;

/// An element that has failed this often is suspect. Noise that every input
/// shows now and then would pass the rule in some trial sooner or later.
const SUSPECT_STRIKES: u8 = 2;

/// A suspect needs two hits and one per strike, up to this many. Six in a row
/// come to 40% noise in one trial of 244, where two come in one of six.
const SUSPECT_HITS: u32 = 6;

#[derive(Clone, Copy)]
pub(super) enum Standard {
    Rule(Rule),
    Lenient,
}

#[derive(Clone, Copy)]
pub(super) struct Hits {
    pub hits: u32,
    /// The first part that showed it, in the latest run that did.
    pub part: usize,
    last_run: u32,
}

#[derive(Clone, Copy, Default)]
pub(super) struct PartCounts {
    pub executed: u32,
    pub succeeded: u32,
}

pub(super) struct Trial {
    standard: Standard,
    pub runs: u32,
    pub parts: Vec<PartCounts>,
    pub sightings: FxHashMap<u64, Hits>,
    cost: Duration,
}

impl Trial {
    pub fn new(standard: Standard, parts: usize) -> Self {
        Self {
            standard,
            runs: 0,
            parts: vec![PartCounts::default(); parts],
            sightings: FxHashMap::default(),
            cost: Duration::ZERO,
        }
    }

    /// Lets an element be judged even if no re-run shows it.
    pub fn expect(&mut self, element: u64, part: usize) {
        self.sightings.insert(
            element,
            Hits {
                hits: 0,
                part,
                last_run: 0,
            },
        );
    }

    pub fn add(&mut self, run: &Observation, cost: Duration, ledger: &Ledger) {
        self.runs += 1;
        self.cost = self.cost.saturating_add(cost);
        for (part, counts) in self.parts.iter_mut().enumerate() {
            counts.executed += u32::from(run.outcome(part) != Outcome::NotRun);
            counts.succeeded += u32::from(run.outcome(part) == Outcome::Succeeded);
        }
        for (part, element) in run.elements(self.parts.len()) {
            if ledger.is_firm(element) {
                continue;
            }
            let unseen = Hits {
                hits: 0,
                part,
                last_run: 0,
            };
            let sighting = self.sightings.entry(element).or_insert(unseen);
            if sighting.last_run != self.runs {
                *sighting = Hits {
                    hits: sighting.hits + 1,
                    part,
                    last_run: self.runs,
                };
            }
        }
    }

    /// Whether this input may claim the element, as the ledger stands now.
    pub fn verdict(&self, element: u64, ledger: &Ledger) -> Verdict {
        let sighting = self
            .sightings
            .get(&element)
            .filter(|_| !ledger.is_firm(element));
        let Some(sighting) = sighting else {
            return Verdict::Reject;
        };
        let evidence = Evidence {
            hits: sighting.hits,
            runs: self.runs,
        };
        let strikes = ledger.backoff.strikes(element);
        let holder = ledger.holder(element);
        let clears_bar = |evidence: Evidence| {
            let hits = (2 + u32::from(strikes)).min(SUSPECT_HITS);
            let convincing = evidence.hits >= hits && evidence.misses() <= 1;
            (strikes < SUSPECT_STRIKES || convincing)
                && holder.is_none_or(|holder| evidence.clearly_beats(holder.evidence))
        };
        let left = MAX_RUNS.saturating_sub(self.runs);
        let at_best = Evidence {
            hits: evidence.hits + left,
            runs: evidence.runs + left,
        };
        match self.by_standard(evidence, sighting.part) {
            Verdict::Admit(_) if clears_bar(evidence) => Verdict::Admit(evidence),
            Verdict::Reject => Verdict::Reject,
            _ if left > 0 && clears_bar(at_best) => Verdict::RunAgain,
            _ => Verdict::Reject,
        }
    }

    fn by_standard(&self, evidence: Evidence, part: usize) -> Verdict {
        match self.standard {
            Standard::Lenient => judge_stored(evidence),
            // The intersection leaves out a run in which the part did not
            // execute, unless that was most of the three.
            Standard::Rule(Rule::Strict) if self.runs - self.parts[part].executed == 1 => {
                let hits = (evidence.hits + 1).min(evidence.runs);
                Rule::Strict.judge(Evidence { hits, ..evidence })
            }
            Standard::Rule(rule) => rule.judge(evidence),
        }
    }

    /// Whether an undecided element has been in every run, which makes it
    /// worth another run even if nobody was looking for it.
    pub fn is_promising(&self, ledger: &Ledger) -> bool {
        self.sightings.iter().any(|(&element, sighting)| {
            sighting.hits == self.runs && self.verdict(element, ledger) == Verdict::RunAgain
        })
    }

    /// The elements that pass, each with the part that earned it.
    pub fn passed(&self, ledger: &Ledger) -> Vec<(Claim, usize)> {
        let pass = |(&element, sighting): (&u64, &Hits)| match self.verdict(element, ledger) {
            Verdict::Admit(evidence) => Some((Claim { element, evidence }, sighting.part)),
            _ => None,
        };
        self.sightings.iter().filter_map(pass).collect()
    }

    /// Gives an entry what passed, and what the runs showed about its parts.
    pub fn award<I: Input>(&self, passed: &[(Claim, usize)], index: usize, corpus: &mut Corpus<I>) {
        let slot = &mut corpus.slots[index];
        slot.rechecked = false;
        let entry = &mut slot.entry;
        entry.cost = self.cost / self.runs.max(1);
        entry.succeeded = self
            .parts
            .iter()
            .map(|c| 2 * c.succeeded > self.runs)
            .collect();
        if !passed.is_empty() {
            entry.earned.fill(false);
        }
        for &(claim, part) in passed {
            entry.earned[part] = true;
            // Without a strike, equally flaky inputs would pass an element
            // round for ever, each after a lucky streak.
            if corpus.ledger.holder(claim.element).is_some() {
                corpus.ledger.backoff.strike(claim.element, None);
            }
        }
        corpus.set_claims(index, passed.iter().map(|&(claim, _)| claim).collect());
    }
}
