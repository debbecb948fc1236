//! One batch of mutants: choosing a parent, mutating it, and learning from the results.

use std::sync::Arc;
use std::time::{Duration, Instant};

use engine::EntryId;
use env::probes::Watch;
use patch::{FollowUp, Mutant, Mutator, Patch};
use rand::RngExt;
use rand::seq::{IndexedRandom, IteratorRandom};

use super::outputs::{self, Digest};
use super::parents::ParentKind;
use super::site::{Depth, Limit};
use super::subject::observation;
use super::suspects::mutant_timeout;
use super::yields::Yield;
use super::{PatchSearch, Rules, Worker};
use crate::Result;
use crate::target::{End, Run, Target};

/// Patches of other messages that one batch may splice from.
const DONORS: usize = 4;
/// A new output is worth this much, where new signal is worth 1 or more.
const OUTPUT_REWARD: f64 = 0.02;
/// A confirmation may take this many times as long as the whole recording does.
const REPLAY_SLACK: u32 = 3;

struct BatchPlan {
    parent: Arc<Patch>,
    kind: ParentKind,
    entry: Option<EntryId>,
    donors: Vec<Arc<Patch>>,
    size: usize,
    depth: u32,
    limit: Limit,
}

struct Tried {
    mutant: Mutant,
    run: Run,
    /// `None` if its output is of no interest.
    digest: Option<Digest>,
    won: bool,
}

impl PatchSearch {
    fn plan_batch(
        &mut self,
        index: usize,
        depth: u32,
        rules: &Rules,
        mutator: &Mutator,
        rng: &mut impl RngExt,
    ) -> BatchPlan {
        self.counters.began.get_or_insert_with(Instant::now);
        let site = &self.sites[index];
        let size = self.allowance(rules).min(site.batch_size(depth) as u64);
        self.counters.in_flight += size;
        let mut plan = BatchPlan {
            parent: Arc::new(Patch::new(site.process, site.message)),
            kind: ParentKind::Recording,
            entry: None,
            donors: Vec::new(),
            size: size as usize,
            depth,
            limit: site.limit(rules.timeout),
        };
        if rules.blackbox {
            return plan;
        }
        let is_available = |kind: ParentKind| match kind {
            ParentKind::Recording => true,
            ParentKind::Output => site.outputs.patches().len() > 0,
            ParentKind::Accepted => !site.accepted.is_empty(),
            ParentKind::Rejected => !site.rejected.is_empty(),
            ParentKind::Sweep => mutator.has_follow_up(FollowUp::Sweep, site.process, site.message),
            ParentKind::Nearby => {
                mutator.has_follow_up(FollowUp::Nearby, site.process, site.message)
            }
        };
        plan.kind = site.parents.choose(is_available, rng);
        let parent = match plan.kind {
            ParentKind::Recording | ParentKind::Sweep | ParentKind::Nearby => None,
            ParentKind::Output => site.outputs.patches().choose(rng),
            ParentKind::Accepted | ParentKind::Rejected => {
                let ids = if plan.kind == ParentKind::Accepted {
                    &site.accepted
                } else {
                    &site.rejected
                };
                let entry = self.engine.pick(Some(ids), rng);
                plan.entry = entry.map(|entry| entry.id);
                entry.map(|entry| &entry.input.patch)
            }
        };
        plan.parent = parent.cloned().unwrap_or(plan.parent);
        let ids = self
            .donors
            .get(&site.process)
            .map_or(&[][..], Vec::as_slice);
        let donors = (0..DONORS).filter_map(|_| self.engine.entry(*ids.choose(rng)?));
        plan.donors = donors.map(|entry| entry.input.patch.clone()).collect();
        plan
    }

    /// Returns the signal that is now worth triage.
    fn learn(
        &mut self,
        index: usize,
        worker: u32,
        plan: &BatchPlan,
        batch: &mut [Tried],
        cost: Duration,
        rules: &Rules,
    ) -> Vec<u64> {
        let mean = cost / batch.len().max(1) as u32;
        let (mut chased, mut executions, mut timed_out) = (Vec::new(), 0, false);
        let mut reward = 0.0;
        for tried in batch.iter_mut() {
            let run = &tried.run;
            if run.differs {
                executions += 1;
                self.counters.count_mutant(run);
            }
            let is_timeout = run.end == End::Timeout;
            if !(is_timeout && plan.limit.hurried) {
                timed_out |= is_timeout;
                self.judge(index, &tried.mutant.patch, run, rules);
            }
            if rules.blackbox || !run.is_sound() || !run.differs {
                self.engine.see(&run.signal);
                continue;
            }
            match self.chase(worker, plan.entry, tried, mean) {
                0 => self.keep_output(index, tried),
                elements => {
                    reward += 1.0 + (elements as f64).ln();
                    chased.extend(&tried.run.signal);
                    tried.won = true;
                }
            }
        }
        let (site, seconds) = (&mut self.sites[index], cost.as_secs_f64());
        site.recent.reward += reward;
        site.parents.credit(plan.kind, Yield { reward, seconds });
        if let Some(parent) = plan.entry {
            self.engine.time_mutant(parent, mean);
        }
        self.sites[index].charge(batch.len(), cost, timed_out);
        if !matches!(self.sites[index].depth, Depth::Always(_)) {
            self.depths.charge(plan.depth, cost);
        }
        self.spend("mutate", executions, cost);
        chased
    }

    /// Takes note of a run's faults.
    pub(super) fn judge(&mut self, index: usize, patch: &Patch, run: &Run, rules: &Rules) {
        if let End::RuntimeFault(what) = &run.end {
            return self.warn("runtime", || {
                format!("a mutant was lost or wrecked trapline's runtime, which is counted and is no finding: {what}")
            });
        }
        for fault in run.faults().filter(|_| run.differs) {
            // A mutant that skips messages can get to slow work that lies past the recording's depth.
            let whole = mutant_timeout(self.longest_replay * REPLAY_SLACK);
            let timeout = self.sites[index].timeout(rules.timeout).max(whole);
            self.suspects.sight(fault, patch, timeout);
        }
    }

    /// Returns how many of a run's elements are worth triage.
    fn chase(
        &mut self,
        worker: u32,
        parent: Option<EntryId>,
        tried: &Tried,
        cost: Duration,
    ) -> usize {
        if tried.run.signal.is_empty() {
            return 0;
        }
        let subject = self.subject(tried.mutant.patch.clone());
        let shown = observation(tried.run.signal.clone(), true);
        (self.engine.observe(&subject, &shown, cost, worker, parent)).chased
    }

    fn keep_output(&mut self, index: usize, tried: &mut Tried) {
        let (site, capacity) = (&mut self.sites[index], outputs::capacity(self.passes));
        let digest = tried.digest.take();
        // Any output is new to a message that has none, which says nothing of that message.
        let is_first = site.outputs.patches().len() == 0;
        if digest.is_some_and(|digest| site.outputs.offer(digest, &tried.mutant.patch, capacity)) {
            site.outputs_changed = true;
            if !is_first {
                site.recent.reward += OUTPUT_REWARD;
            }
        }
    }
}

impl<T: Target> Worker<'_, T> {
    /// Runs one batch at a message, and the triage that it calls for. Returns whether it brought
    /// new signal.
    pub(super) fn explore(&mut self, site: usize) -> Result<bool> {
        let depth = self.next_depth(site)?;
        let (shared, began) = (self.shared, Instant::now());
        let mut search = shared.search();
        let vocabulary = shared.material.processes[&search.sites[site].process].vocabulary;
        let mutator = &mut self.mutators[vocabulary];
        mutator.set_depth(depth.into());
        let plan = search.plan_batch(site, depth, &shared.rules, mutator, &mut self.rng);
        drop(search);
        let batch = self.try_mutants(site, &plan);

        let mut search = shared.search();
        search.counters.in_flight -= plan.size as u64;
        let (mut batch, worker) = (batch?, self.place.executor);
        let chased = search.learn(
            site,
            worker,
            &plan,
            &mut batch,
            began.elapsed(),
            &shared.rules,
        );
        let requests = search.take_reruns(self.place);
        drop(search);

        for tried in batch {
            if tried.won {
                self.mutators[vocabulary].credit(tried.mutant.used);
                self.mutators[vocabulary].plan_follow_ups(&tried.mutant, &tried.run.signal);
            }
        }
        let paid = !chased.is_empty();
        self.serve(site, requests, chased)?;
        Ok(paid)
    }

    fn try_mutants(&mut self, site: usize, plan: &BatchPlan) -> Result<Vec<Tried>> {
        let process = &self.shared.material.processes[&plan.parent.process];
        let (mutator, rng) = (&mut self.mutators[process.vocabulary], &mut self.rng);
        let mutants = (0..plan.size).filter_map(|_| {
            if let Some(follow_up) = plan.kind.follow_up() {
                return mutator.follow(follow_up, &process.messages, plan.parent.branch, rng);
            }
            let donor = plan.donors.choose(rng).map(Arc::as_ref);
            mutator.mutate(&process.messages, &plan.parent, donor, rng)
        });
        let mutants = Vec::from_iter(mutants);
        let patches = Vec::from_iter(mutants.iter().map(|it| it.patch.clone()));
        if patches.is_empty() {
            return Ok(Vec::new());
        }
        let runs = self
            .target
            .run(&patches, Watch::New, plan.depth, plan.limit.timeout)?;
        let blackbox = self.shared.rules.blackbox;
        let tried = |(mutant, run): (Mutant, Run)| {
            let wanted = !blackbox && run.is_sound() && !self.recent.is_repeat(site, &run);
            Tried {
                digest: wanted.then(|| Digest::of(&run)),
                won: false,
                mutant,
                run,
            }
        };
        Ok(mutants.into_iter().zip(runs).map(tried).collect())
    }
}
