//! A study of one entry: observing what the program compares as it reads that, and trying the
//! changes that follow.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use env::probes::{Compared, Meaning, Probing, Relation};
use patch::{Input, Mutant, Patch, Replacement};
use rand::seq::IteratorRandom;
use rustc_hash::FxHashSet;

use super::Worker;
use super::batch::BatchPlan;
use super::repairing::{HITS, Repaired};
use super::solve::direct::{self, Attempt};
use super::solve::repairs::always_passed;
use super::solve::survey::{Round, Survey};
use crate::Result;
use crate::target::Target;

/// A study of a slow program is broken off after this long.
const LONGEST: Duration = Duration::from_secs(2);
const BATCH: usize = 64;
/// How many promising loops that compare byte by byte are followed, besides any one of the others.
const LOOPS: usize = 4;
/// How many runs of comparisons the first survey at a message observes, and a later one. Each takes
/// about 3 µs.
const FIRST_SURVEY_RUNS: usize = 80_000;
const LATER_SURVEY_RUNS: usize = 6_000;

struct Study<'w, 'a, T> {
    worker: &'w mut Worker<'a, T>,
    site: usize,
    plan: BatchPlan,
    input: &'w Input<'a>,
    began: Instant,
}

impl<T: Target> Worker<'_, T> {
    pub(super) fn study(&mut self, site: usize) -> Result<()> {
        let (began, depth) = (Instant::now(), self.full_depth(site)?);
        let is_first = !self.repairs.contains_key(&site);
        self.repairs.entry(site).or_default();
        let plan =
            (self.shared.search()).plan_study(site, depth, is_first, self.shared, &mut self.rng);
        self.solver.add(self.target.new_comparisons());
        let input = &self.input(&plan.parent, depth);
        let mut study = Study {
            worker: self,
            site,
            plan,
            input,
            began,
        };
        study.run(is_first)
    }
}

impl<'w, T: Target> Study<'w, '_, T> {
    fn run(&mut self, is_first: bool) -> Result<()> {
        let log = self.observe_parent()?;
        let input = self.input.bytes();
        self.find_checks(&log, None)?;
        // First, since a direct attempt gets a loop's first byte right, and it then looks done with.
        self.follow_loops(&log)?;
        let Worker { solver, rng, .. } = &mut *self.worker;
        let attempts = solver.direct(input, &log, rng);
        let mut resizing = attempts.clone();
        resizing.retain(|it| it.changes.iter().any(|it| it.bytes.len() != it.range.len()));
        self.attempt(attempts, &log)?;

        let mut survey = self.survey(&log, is_first)?;
        // A check that was not known has hidden what lies behind it.
        if self.find_checks(&log, Some(&survey))? {
            survey = self.survey(&log, true)?;
            self.find_checks(&log, Some(&survey))?;
        }
        let repairs = self.worker.repairs.entry(self.site).or_default();
        // Those attempts have left the lengths and offsets as they were.
        let has_new_extents = repairs.find_extents(input, &survey);
        let mut attempts = if has_new_extents {
            resizing
        } else {
            Vec::new()
        };
        if let Some(round) = survey.growth_round(&mut self.worker.rng) {
            self.probe(&mut survey, &round)?;
        }
        let open = self.open(&log);
        for (&(location, run), surveyed) in &survey.instances {
            let is_moved = !surveyed.slopes.is_empty() || !surveyed.growth.is_empty();
            if run == 0 {
                self.worker.solver.count_survey(location, is_moved);
            }
            if open.contains(&location) {
                attempts.extend(surveyed.attempts(input));
            }
        }
        self.attempt(attempts, &log)
    }

    fn is_over(&self) -> bool {
        self.began.elapsed() > LONGEST || self.worker.is_over()
    }

    /// A study has many batches, and those that follow a hang should not wait for it again.
    fn renew_limit(&mut self) {
        let shared = self.worker.shared;
        self.plan.limit = shared.search().sites[self.site].limit(shared.rules.timeout);
    }

    fn adopt(&mut self, patch: Patch) -> Mutant {
        self.worker.mutators[self.plan.vocabulary].adopt(patch)
    }

    fn observe_parent(&mut self) -> Result<Vec<Compared>> {
        let probing = Probing::Comparisons(self.worker.solver.choose(&mut self.worker.rng), HITS);
        let parent = vec![self.adopt(Arc::unwrap_or_clone(self.plan.parent.clone()))];
        let mut ran = (self.worker).try_batch(self.site, &self.plan, parent, &probing)?;
        Ok(ran.pop().map(|it| it.run.compared).unwrap_or_default())
    }

    /// The locations of the comparisons that can still lead to a new block.
    fn open(&self, log: &[Compared]) -> FxHashSet<u32> {
        let search = self.worker.shared.search();
        let is_open = |it: &&Meaning| {
            let is_new = |ways: [u32; 2]| !ways.iter().all(|it| search.engine.has_seen(*it));
            it.relation == Relation::Switch || it.successors.is_none_or(is_new)
        };
        let meanings = log.iter().map(|it| &it.meaning);
        meanings.filter(is_open).map(|it| it.location).collect()
    }

    fn attempt(&mut self, attempts: Vec<Attempt>, log: &[Compared]) -> Result<()> {
        let open = self.open(log);
        let Worker { solver, rng, .. } = &mut *self.worker;
        let best = solver.best(attempts, |it| open.contains(&it.location), rng);
        for batch in best.chunks(BATCH) {
            if self.is_over() {
                break;
            }
            let patches = batch.iter().filter_map(|it| self.input.with(it));
            let mut mutants = Vec::from_iter(patches.map(|it| self.adopt(it)));
            self.worker.resize(self.site, &self.plan, &mut mutants);
            self.renew_limit();
            self.worker.try_repaired(self.site, &self.plan, mutants)?;
        }
        Ok(())
    }

    /// Makes each change by itself. Returns a result for each that ran.
    fn observe(
        &mut self,
        input: &Input,
        changes: &[Replacement],
        locations: BTreeSet<u32>,
    ) -> Result<Vec<Option<Repaired>>> {
        let patches = changes
            .iter()
            .map(|it| input.with(std::slice::from_ref(it)));
        let patches = Vec::from_iter(patches.take(if self.is_over() { 0 } else { changes.len() }));
        let are_made = Vec::from_iter(patches.iter().map(Option::is_some));
        let mut mutants = Vec::from_iter(patches.into_iter().flatten().map(|it| self.adopt(it)));
        self.worker.resize(self.site, &self.plan, &mut mutants);
        self.renew_limit();
        let ran = (self.worker).observe_repaired(self.site, &self.plan, mutants, locations)?;
        let mut ran = ran.into_iter();
        let results = are_made
            .into_iter()
            .map(|is_made| is_made.then(|| ran.next())?);
        Ok(results.collect())
    }

    /// Tries the comparisons that look like checks. Returns whether one is.
    fn find_checks(&mut self, log: &[Compared], survey: Option<&Survey>) -> Result<bool> {
        let repairs = self.worker.repairs.entry(self.site).or_default();
        let before = repairs.end_trial();
        repairs.suspect(self.input.bytes(), log, survey, &mut self.worker.rng);
        let trial = repairs.trial(self.input.bytes());
        if !trial.is_empty() {
            self.observe(self.input, &trial, BTreeSet::new())?;
        }
        Ok(self
            .worker
            .repairs
            .entry(self.site)
            .or_default()
            .end_trial()
            > before)
    }

    /// Such a loop shows no new block before its last byte is right.
    fn follow_loops(&mut self, log: &[Compared]) -> Result<()> {
        fn runs_of(log: &[Compared], location: u32) -> Vec<&Compared> {
            Vec::from_iter(log.iter().filter(|it| it.meaning.location == location))
        }
        let meanings = log.iter().rev().map(|it| it.meaning);
        let (open, mut met) = (self.open(log), FxHashSet::default());
        let locations = meanings.filter(|it| it.relation == Relation::Equal && !it.is_constant);
        let locations = locations.map(|it| it.location).filter(|it| met.insert(*it));
        let starts = locations.filter_map(|location| {
            let (equal, changes) = direct::next_byte(self.input.bytes(), &runs_of(log, location))?;
            (!changes.is_empty()).then_some((location, equal, changes))
        });
        let (mut chosen, mut others): (Vec<_>, Vec<_>) =
            starts.partition(|(location, equal, _)| *equal > 0 || open.contains(location));
        others.extend(chosen.drain(LOOPS.min(chosen.len())..));
        chosen.extend(others.into_iter().choose(&mut self.worker.rng));
        for (location, mut equal, mut changes) in chosen {
            let mut input = self.worker.input(&self.plan.parent, self.plan.depth);
            loop {
                let ran = self.observe(&input, &changes, [location].into())?;
                let further =
                    ran.into_iter()
                        .flatten()
                        .find_map(|Repaired { mutant, log, .. }| {
                            let input = self.worker.input(&mutant.patch, self.plan.depth);
                            let next = direct::next_byte(input.bytes(), &runs_of(&log, location))?;
                            (next.0 > equal).then_some((input, next))
                        });
                let Some(further) = further else { break };
                (input, (equal, changes)) = further;
            }
        }
        Ok(())
    }

    fn survey(&mut self, log: &[Compared], is_first: bool) -> Result<Survey<'w>> {
        let (open, passed) = (self.open(log), always_passed(log));
        let Worker {
            solver,
            repairs,
            rng,
            ..
        } = &mut *self.worker;
        let repairs = repairs.entry(self.site).or_default();
        let is_wanted = |it: &Meaning| {
            let may_check = passed.contains_key(&it.location) || !it.is_constant;
            (may_check || open.contains(&it.location)) && !repairs.has_check(it.location)
        };
        let locations = solver.choose_surveyed(log, is_wanted, is_first, rng);
        let runs = if is_first {
            FIRST_SURVEY_RUNS
        } else {
            LATER_SURVEY_RUNS
        };
        let mut survey = Survey::new(self.input.bytes(), log, locations, runs);
        while let Some(round) = survey.next_round().filter(|_| !self.is_over()) {
            self.probe(&mut survey, &round)?;
        }
        Ok(survey)
    }

    fn probe(&mut self, survey: &mut Survey, round: &Round) -> Result<()> {
        let ran = self.observe(self.input, &round.probes, round.locations.clone())?;
        let logs = ran.into_iter().map(|it| it.map(|it| it.log));
        survey.learn(round, &Vec::from_iter(logs));
        Ok(())
    }
}
