//! One batch of mutants: choosing a parent, mutating it, and learning from the results.

use std::sync::Arc;
use std::time::{Duration, Instant};

use engine::{EntryId, location};
use env::probes::{Probing, Watch, is_block};
use patch::{FollowUp, Mutant, Mutator, Patch};
use rand::RngExt;
use rand::seq::{IndexedRandom, IteratorRandom};

use super::depth::SHORT;
use super::outputs::{self, Digest};
use super::parents::ParentKind;
use super::site::{Depth, Limit};
use super::subject::observation;
use super::suspects::mutant_timeout;
use super::yields::Yield;
use super::{PatchSearch, Rules, Shared, Worker};
use crate::Result;
use crate::target::{End, Run, Target};

/// Patches of other messages that one batch may splice from.
const DONORS: usize = 4;
/// A new output and a new count are worth this much, where new code is worth 1 or more.
const OUTPUT_REWARD: f64 = 0.02;
const COUNT_REWARD: f64 = 0.03;
/// A mutant that is this many bytes longer than its parent runs without counts. It would have new
/// ones, and fill the corpus with long entries, whose mutants are slow and seldom hit what matters.
const MAX_COUNTED_GROWTH: i64 = 32;
/// One in so many studies of what has been studied before is of the recording.
const RECORDING_STUDIES: u32 = 8;
/// What observing adds to a mutant's timeout: for each run of a comparison, and at most.
const HIT_TIME: Duration = Duration::from_micros(5);
const LONGEST_OBSERVING: Duration = Duration::from_millis(200);
/// A confirmation may take this many times as long as the whole recording does.
const REPLAY_SLACK: u32 = 3;

pub struct BatchPlan {
    pub parent: Arc<Patch>,
    /// `None` in a study.
    kind: Option<ParentKind>,
    entry: Option<EntryId>,
    donors: Vec<Arc<Patch>>,
    pub vocabulary: usize,
    pub depth: u32,
    /// Its mutants stop before those of triage would, and so show other counts.
    is_short: bool,
    pub(super) limit: Limit,
}

impl BatchPlan {
    pub fn is_study(&self) -> bool {
        self.kind.is_none()
    }
}

pub struct Tried {
    pub mutant: Mutant,
    pub run: Run,
    /// `None` if its output is of no interest.
    digest: Option<Digest>,
    won: bool,
    /// How many blocks and edges it was the first to reach.
    new_code: usize,
}

impl Tried {
    fn reward(&self) -> f64 {
        match self.new_code {
            0 => 0.0,
            count => 1.0 + (count as f64).ln(),
        }
    }
}

impl PatchSearch {
    /// With the recording as its parent.
    fn plan_unchanged(&mut self, index: usize, depth: u32, shared: &Shared) -> BatchPlan {
        self.counters.began.get_or_insert_with(Instant::now);
        let site = &self.sites[index];
        BatchPlan {
            parent: Arc::new(Patch::new(site.process, site.message)),
            kind: None,
            entry: None,
            donors: Vec::new(),
            vocabulary: shared.material.processes[&site.process].vocabulary,
            depth,
            is_short: depth == SHORT && !matches!(site.depth, Depth::Always(_)),
            limit: site.limit(shared.rules.timeout),
        }
    }

    /// A worker's first study at a message is of the recording.
    pub(super) fn plan_study(
        &mut self,
        index: usize,
        depth: u32,
        is_first: bool,
        shared: &Shared,
        rng: &mut impl RngExt,
    ) -> BatchPlan {
        let mut plan = self.plan_unchanged(index, depth, shared);
        let site = &mut self.sites[index];
        let entry = match is_first {
            true => None,
            false if let Some(id) = site.unstudied.pop_back() => self.engine.entry(id),
            false if rng.random_ratio(1, RECORDING_STUDIES) => None,
            false => self.engine.pick(Some(&site.entries()), rng),
        };
        if let Some(entry) = entry {
            (plan.entry, plan.parent) = (Some(entry.id), entry.input.patch.clone());
        }
        plan
    }

    fn plan_batch(
        &mut self,
        index: usize,
        depth: u32,
        shared: &Shared,
        mutator: &Mutator,
        rng: &mut impl RngExt,
    ) -> BatchPlan {
        let mut plan = self.plan_unchanged(index, depth, shared);
        let site = &self.sites[index];
        if shared.rules.blackbox {
            return plan;
        }
        let is_available = |kind: ParentKind| match kind {
            ParentKind::Recording => true,
            ParentKind::Output => site.outputs.patches().len() > 0,
            ParentKind::Accepted => !site.accepted.is_empty(),
            ParentKind::Rejected => !site.rejected.is_empty(),
            ParentKind::Counted => !site.counted.is_empty(),
            ParentKind::Borrowed => !site.borrowed.is_empty(),
            ParentKind::Sweep => mutator.has_follow_up(FollowUp::Sweep, site.process, site.message),
            ParentKind::Nearby => {
                mutator.has_follow_up(FollowUp::Nearby, site.process, site.message)
            }
        };
        let kind = *plan.kind.insert(site.parents.choose(is_available, rng));
        let mut pick = |ids: &[EntryId]| {
            let entry = self.engine.pick(Some(ids), rng)?;
            plan.entry = Some(entry.id);
            Some(entry.input.patch.clone())
        };
        let parent = match kind {
            ParentKind::Recording | ParentKind::Sweep | ParentKind::Nearby => None,
            ParentKind::Accepted => pick(&site.accepted),
            ParentKind::Rejected => pick(&site.rejected),
            ParentKind::Counted => pick(&site.counted),
            ParentKind::Borrowed => (pick(&site.borrowed))
                .map(|patch| Arc::new(from_message(&patch, site.message)))
                .filter(|patch| shared.material.allows(patch)),
            ParentKind::Output => site.outputs.patches().choose(rng).cloned(),
        };
        plan.parent = parent.unwrap_or(plan.parent);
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
            self.chase(worker, plan.entry, tried, mean);
            if tried.won {
                reward += tried.reward().max(COUNT_REWARD);
                chased.extend(&tried.run.signal);
            } else {
                self.keep_output(index, tried);
            }
        }
        let (site, seconds) = (&mut self.sites[index], cost.as_secs_f64());
        site.recent.reward += reward;
        // Observing makes the mutants of a study slower than their parent's others.
        if let Some(kind) = plan.kind {
            site.parents.credit(kind, Yield { reward, seconds });
            if let Some(parent) = plan.entry {
                self.engine.time_mutant(parent, mean);
            }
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

    /// Notes whether a run has shown anything that is worth triage.
    fn chase(&mut self, worker: u32, parent: Option<EntryId>, tried: &mut Tried, cost: Duration) {
        let signal = &tried.run.signal;
        if signal.is_empty() {
            return;
        }
        // A block that only crashes have reached is new to the corpus.
        let is_new = |it: &&u64| is_block(**it) || !self.engine.has_seen(location(**it));
        let new_code = signal.iter().filter(is_new).count();
        let subject = self.subject(tried.mutant.patch.clone());
        let shown = observation(signal.clone(), true);
        let chased = (self.engine.observe(&subject, &shown, cost, worker, parent)).chased;
        (tried.won, tried.new_code) = (chased > 0, new_code.min(chased));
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

/// A patch that branches at a later message, without its changes before that.
fn from_message(patch: &Patch, branch: u64) -> Patch {
    let mut patch = Patch {
        branch,
        ..patch.clone()
    };
    patch.edits.retain(|it| it.message >= branch);
    patch.rewrites.retain(|it| it.content >= branch);
    patch
}

impl<T: Target> Worker<'_, T> {
    /// Runs one batch of ordinary mutants at a message.
    pub(super) fn explore(&mut self, site: usize) -> Result<()> {
        let (depth, shared) = (self.next_depth(site)?, self.shared);
        let mut search = shared.search();
        let own = &search.sites[site];
        let (process, size) = (
            &shared.material.processes[&own.process],
            own.batch_size(depth),
        );
        let size = search.allowance(&shared.rules).min(size as u64);
        let (mutator, rng) = (&mut self.mutators[process.vocabulary], &mut self.rng);
        mutator.set_depth(depth.into());
        let plan = search.plan_batch(site, depth, shared, mutator, rng);
        drop(search);

        let follow_up = plan.kind.and_then(ParentKind::follow_up);
        let mutants = (0..size).filter_map(|_| {
            if let Some(follow_up) = follow_up {
                return mutator.follow(follow_up, &process.messages, plan.parent.branch, rng);
            }
            let donor = plan.donors.choose(rng).map(Arc::as_ref);
            mutator.mutate(&process.messages, &plan.parent, donor, rng)
        });
        let mut mutants = Vec::from_iter(mutants);
        if self.is_repairing {
            // A follow-up has a parent of its own.
            if follow_up.is_none() {
                self.resize(site, &plan, &mut mutants);
            }
            return self.try_repaired(site, &plan, mutants);
        }
        match self.ways.is_counting && !shared.rules.blackbox {
            true => self.try_counted(site, &plan, mutants).map(drop),
            false => (self.try_batch(site, &plan, mutants, &Probing::Blocks)).map(drop),
        }
    }

    /// Runs mutants with their branches counted. Returns those that have grown too much for that.
    pub(super) fn try_counted(
        &mut self,
        site: usize,
        plan: &BatchPlan,
        mutants: Vec<Mutant>,
    ) -> Result<Vec<Mutant>> {
        let messages = &self.shared.material.processes[&plan.parent.process].messages;
        let most = plan.parent.growth(messages) + MAX_COUNTED_GROWTH;
        let has_own_parent = plan.kind.and_then(ParentKind::follow_up).is_some();
        let (short, long) = (mutants.into_iter())
            .partition(|it| plan.is_short || has_own_parent || it.patch.growth(messages) <= most);
        let probing = match plan.is_short {
            true => Probing::Blocks,
            false => self.counting(),
        };
        self.try_batch(site, plan, short, &probing).map(|_| long)
    }

    /// Runs as many of the mutants as the run's executions allow, and the triage that they call for.
    pub(super) fn try_batch(
        &mut self,
        site: usize,
        plan: &BatchPlan,
        mut mutants: Vec<Mutant>,
        probing: &Probing,
    ) -> Result<Vec<Tried>> {
        let (shared, began) = (self.shared, Instant::now());
        let mut search = shared.search();
        let size = search.allowance(&shared.rules).min(mutants.len() as u64);
        search.counters.in_flight += size;
        drop(search);
        mutants.truncate(size as usize);
        let batch = self.run_mutants(site, plan, mutants, probing);

        let mut search = shared.search();
        search.counters.in_flight -= size;
        let (mut batch, worker, cost) = (batch?, self.place.executor, began.elapsed());
        let chased = search.learn(site, worker, plan, &mut batch, cost, &shared.rules);
        let requests = search.take_reruns(self.place);
        drop(search);

        let mutator = &mut self.mutators[plan.vocabulary];
        for tried in batch.iter().filter(|it| it.won) {
            mutator.credit(tried.mutant.used);
            if matches!(probing, Probing::Counts) {
                self.ways.note_counted_find();
            }
            if tried.new_code > 0 {
                mutator.plan_follow_ups(&tried.mutant, &tried.run.signal);
                // Plain mutants would have found the rest as well, and faster.
                if !self.is_repairing || tried.mutant.is_repaired() {
                    self.reward += tried.reward();
                }
            }
        }
        self.serve(site, requests, chased)?;
        Ok(batch)
    }

    fn run_mutants(
        &mut self,
        site: usize,
        plan: &BatchPlan,
        mutants: Vec<Mutant>,
        probing: &Probing,
    ) -> Result<Vec<Tried>> {
        let patches = Vec::from_iter(mutants.iter().map(|it| it.patch.clone()));
        if patches.is_empty() {
            return Ok(Vec::new());
        }
        let observing = match probing {
            Probing::Comparisons(all, hits) => HIT_TIME * *hits * all.len() as u32,
            _ => Duration::ZERO,
        };
        let timeout = plan.limit.timeout + observing.min(LONGEST_OBSERVING);
        self.target.set_probing(probing);
        let runs = (self.target).run(&patches, Watch::New, plan.depth, timeout)?;
        let blackbox = self.shared.rules.blackbox;
        let tried = |(mutant, run): (Mutant, Run)| {
            let wanted = !blackbox && run.is_sound() && !self.recent.is_repeat(site, &run);
            Tried {
                digest: wanted.then(|| Digest::of(&run)),
                won: false,
                new_code: 0,
                mutant,
                run,
            }
        };
        Ok(mutants.into_iter().zip(runs).map(tried).collect())
    }
}
