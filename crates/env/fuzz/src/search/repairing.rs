//! Running mutants again until the checks that they have spoilt pass.

use std::collections::BTreeSet;

use env::probes::{Compared, Probing};
use patch::{Input, Mutant, Patch};

use super::Worker;
use super::batch::BatchPlan;
use crate::Result;
use crate::target::Target;

/// An inner checksum spoils the outer one again, so two take four runs.
const MAX_RUNS: usize = 8;
/// How many runs of a comparison are observed in one mutant.
pub const HITS: u32 = 24;

/// The last form of a mutant, and what that has logged.
pub struct Repaired {
    pub mutant: Mutant,
    pub log: Vec<Compared>,
    /// The locations of the checks that were repaired, in order.
    checks: Vec<u32>,
}

impl<'a, T: Target> Worker<'a, T> {
    pub(super) fn input(&self, patch: &Patch, depth: u32) -> Input<'a> {
        let messages = &self.shared.material.processes[&patch.process].messages;
        Input::of(messages, patch, depth.into())
    }

    /// Has the lengths and offsets of the mutants' parent follow what they add and remove.
    pub(super) fn resize(&mut self, site: usize, plan: &BatchPlan, mutants: &mut [Mutant]) {
        let Some(repairs) = self.repairs.get(&site) else {
            return;
        };
        let parent = self.input(&plan.parent, plan.depth);
        for mutant in mutants {
            let input = self.input(&mutant.patch, plan.depth);
            let changes = repairs.resize(parent.bytes(), input.bytes(), &mut self.rng);
            if let Some(patch) = input.with(&changes) {
                *mutant = self.mutators[plan.vocabulary].adopt_repaired(patch);
            }
        }
    }

    /// Runs mutants while it observes the checks and these comparisons. Returns one result for each,
    /// unless the run's executions are used up.
    pub(super) fn observe_repaired(
        &mut self,
        site: usize,
        plan: &BatchPlan,
        mut mutants: Vec<Mutant>,
        mut locations: BTreeSet<u32>,
    ) -> Result<Vec<Repaired>> {
        locations.extend(self.repairs.entry(site).or_default().locations());
        let probing = Probing::Comparisons(self.solver.at(&locations), HITS);
        let mut all = Vec::<Repaired>::new();
        let mut running = Vec::from_iter(0..mutants.len());
        for _ in 0..MAX_RUNS {
            let batch = self.try_batch(site, plan, std::mem::take(&mut mutants), &probing)?;
            for (index, tried) in std::mem::take(&mut running).into_iter().zip(batch) {
                let earlier = all.get_mut(index).map(|it| std::mem::take(&mut it.checks));
                let mut last = Repaired {
                    mutant: tried.mutant,
                    log: tried.run.compared,
                    checks: earlier.unwrap_or_default(),
                };
                if let Some((location, patch)) = self.next_repair(site, plan, &last) {
                    last.checks.push(location);
                    mutants.push(self.mutators[plan.vocabulary].adopt_repaired(patch));
                    running.push(index);
                } else if let Some(repairs) = self.repairs.get_mut(&site) {
                    repairs.credit(&last.checks, &last.log);
                }
                match all.get_mut(index) {
                    Some(place) => *place = last,
                    None => all.push(last),
                }
            }
            if running.is_empty() {
                break;
            }
        }
        Ok(all)
    }

    fn next_repair(&self, site: usize, plan: &BatchPlan, last: &Repaired) -> Option<(u32, Patch)> {
        let repairs = self.repairs.get(&site).filter(|it| it.has_checks())?;
        let input = self.input(&last.mutant.patch, plan.depth);
        let (location, change) = repairs.repair(input.bytes(), &last.log)?;
        // One comparison may check several records, but more of a run than this is a wrong repair.
        let is_stuck = last.checks.ends_with(&[location; 3]);
        let patch = input.with(&[change]).filter(|it| *it != *plan.parent)?;
        (!is_stuck).then_some((location, patch))
    }

    /// Runs mutants with their checks repaired, and then with branches counted.
    pub(super) fn try_repaired(
        &mut self,
        site: usize,
        plan: &BatchPlan,
        mutants: Vec<Mutant>,
    ) -> Result<()> {
        if self.repairs.get(&site).is_some_and(|it| it.has_checks()) {
            let ran = self.observe_repaired(site, plan, mutants, BTreeSet::new())?;
            let mutants = ran.into_iter().map(|it| it.mutant);
            let mutants = mutants.filter(|it| plan.is_study() || it.is_repaired());
            self.try_counted(site, plan, mutants.collect()).map(drop)
        } else {
            let long = self.try_counted(site, plan, mutants)?;
            self.try_batch(site, plan, long, &Probing::Blocks).map(drop)
        }
    }
}
