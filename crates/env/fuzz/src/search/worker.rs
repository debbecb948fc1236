//! One job: passes over the recording, with a visit to each message.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use engine::Place;
use env::execute::{UNLIMITED, WrongGuess};
use env::fault::Kind;
use env::probes::{Probing, Watch};
use patch::{Mutator, Patch};
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;
use rustc_hash::FxHashMap;

use super::Shared;
use super::outputs::Recent;
use super::schedule::Visit;
use super::solve::Solver;
use super::solve::repairs::Repairs;
use super::suspects::{Suspect, confirmation_timeout};
use super::ways::{Way, Ways};
use super::yields::Yield;
use crate::figures::Mutations;
use crate::target::{END, Run, Target, WHOLE};
use crate::{Error, Result};

/// A batch that brings new signal prolongs its visit by this share of the planned time, up to
/// this many times that time.
const PROLONGING: f64 = 0.25;
const MAX_PROLONGED: f64 = 3.0;
const TIDY_INTERVAL: Duration = Duration::from_millis(200);

/// The weights of ways, where plain mutants have 1. A check stops nearly all of those, but an extent
/// only the ones that change a size.
const WITH_CHECKS: f64 = 0.4;
const WITH_EXTENTS: f64 = 0.1;
/// An entry that reached new code has comparisons that no study has seen, and any other seldom does.
const FIRST_STUDY: f64 = 0.4;
const LATER_STUDY: f64 = 0.1;

/// With a sanitizer, every process of a tree may fail.
const REPLAYED_FIRST: usize = 8;
/// How long the end of a run may wait for faults that are not yet confirmed.
const LAST_CONFIRMATIONS: Duration = Duration::from_secs(2);
/// The search gives up after this many passes in a row without a mutant that differs.
const MAX_EMPTY_PASSES: u32 = 10;

pub struct Worker<'a, T> {
    pub(super) shared: &'a Shared<'a>,
    pub(super) target: T,
    pub(super) place: Place,
    pub(super) rng: Xoshiro256PlusPlus,
    /// One for each vocabulary.
    pub(super) mutators: Vec<Mutator>,
    pub(super) recent: Recent,
    pub(super) solver: Solver,
    /// By site, for those that it has studied.
    pub(super) repairs: FxHashMap<usize, Repairs>,
    pub(super) ways: Ways,
    /// Of its present turn: whether that is for repaired mutants, and what it has earned.
    pub(super) is_repairing: bool,
    pub(super) reward: f64,
    /// The time that this pass has spent on its base replay.
    base_replay: Duration,
}

impl<'a, T: Target> Worker<'a, T> {
    pub fn new(shared: &'a Shared<'a>, target: T, number: u32) -> Self {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(shared.rules.seed);
        (0..number).for_each(|_| rng.jump());
        let vocabularies = shared.material.vocabularies.iter();
        let mutator = |tokens: &patch::Tokens| {
            Mutator::new(tokens.clone(), shared.rules.depth.into())
                .with_changing_files(shared.material.changing_files)
        };
        Self {
            shared,
            target,
            place: Place {
                executor: number,
                boot: 0,
            },
            rng,
            mutators: vocabularies.map(mutator).collect(),
            recent: Recent::new(),
            solver: Solver::default(),
            repairs: FxHashMap::default(),
            ways: Ways::default(),
            is_repairing: false,
            reward: 0.0,
            base_replay: Duration::ZERO,
        }
    }

    /// Comes before all passes. It replays the first process, and a few that may fail as they are. The
    /// others wait until a pass gets to them, so that a large tree starts at once.
    pub fn replay_whole(&mut self) -> Result<()> {
        let mut processes = self.shared.material.processes.keys().copied();
        let first = processes.next();
        let failing = processes.filter(|it| self.target.may_fail(*it));
        for process in Vec::from_iter(first.into_iter().chain(failing.take(REPLAYED_FIRST))) {
            self.shared.search().replayed_first.push(process);
            self.replay_process(process)?;
        }
        self.confirm_suspects()
    }

    /// Replays a process to its end, to learn what needs no mutant.
    fn replay_process(&mut self, process: u32) -> Result<()> {
        let began = Instant::now();
        let signal = match self.target.advance(process, END, Watch::New) {
            // The first pass finds out which messages can still be reached.
            Err(error) if error.is::<env::Unfaithful>() => Vec::new(),
            signal => signal?,
        };
        let cost = began.elapsed();
        let mut search = self.shared.search();
        search.longest_replay = search.longest_replay.max(cost);
        search.credit_recording(process, &signal);
        drop(search);
        if !self.target.may_fail(process) {
            return Ok(());
        }
        let whole = Patch::new(process, WHOLE);
        let run = match self.run_one(
            &whole,
            Watch::These(Vec::new()),
            UNLIMITED,
            confirmation_timeout(cost),
        ) {
            Err(error) if error.is::<env::Unfaithful>() => return Ok(()),
            run => run?,
        };
        let mut search = self.shared.search();
        let faults = Vec::from_iter(run.faults().filter(|fault| fault.kind != Kind::Hang));
        (faults.iter()).for_each(|fault| search.suspects.sight(*fault, &whole, cost));
        if !faults.is_empty() {
            search.warnings.push(format!(
                "process {process} fails without any change to its recording; \
                 that is a finding, and mutants that fail in the same way count towards it"
            ));
        }
        Ok(())
    }

    /// Makes passes until the run is over.
    pub fn work(&mut self) -> Result<()> {
        let mut empty_passes = 0;
        while !self.is_over() {
            let before = self.shared.search().counters.executions;
            self.pass()?;
            let search = self.shared.search();
            let empty = search.counters.executions == before && search.counters.in_flight == 0;
            empty_passes = if empty { empty_passes + 1 } else { 0 };
            if empty_passes == MAX_EMPTY_PASSES || search.sites.iter().all(|site| site.closed) {
                return Err(Error::failed(
                    "no mutant can run: the replay gets to none of the chosen messages",
                )
                .help("check `trapline env replay DIR --all`, or choose other sources"));
            }
        }
        let began = Instant::now();
        let (shared, needs_verdict) = (self.shared, self.shared.rules.needs_verdict);
        let is_undecided = || needs_verdict && !shared.search().suspects.has_finding();
        while began.elapsed() < LAST_CONFIRMATIONS || is_undecided() {
            let Some(suspect) = self.shared.search().suspects.next_at_the_end() else {
                break;
            };
            self.confirm(suspect)?;
        }
        Ok(())
    }

    pub(super) fn is_over(&self) -> bool {
        let Shared { halt, rules, .. } = self.shared;
        let spent = |most| self.shared.search().counters.executions >= most;
        halt.load(Ordering::Relaxed) || rules.max_executions.is_some_and(spent)
    }

    fn pass(&mut self) -> Result<()> {
        let base_replay = std::mem::take(&mut self.base_replay);
        let visits = self.shared.search().plan_pass(base_replay, &mut self.rng);
        self.place.boot = self.place.boot.wrapping_add(1);
        self.target.restart();
        self.revive_wanted();
        for visit in visits {
            if self.is_over() {
                return Ok(());
            }
            match self.visit(visit) {
                Err(why) if why.is::<env::Unfaithful>() => {
                    self.close_from(visit.site, &why.to_string())
                }
                visited => visited?,
            }
        }
        self.shared.search().counters.passes += 1;
        Ok(())
    }

    fn visit(&mut self, Visit { site, time }: Visit) -> Result<()> {
        if !self.arrive(site)? {
            return Ok(());
        }
        if !self.shared.rules.blackbox {
            self.rerun_due_entries(site)?;
            self.try_imports(site, time)?;
        }
        let (began, mut factor) = (Instant::now(), 1.0);
        let mut tidied = began;
        loop {
            if self.take_turn(site, time.is_zero())? {
                factor = (factor + PROLONGING).min(MAX_PROLONGED);
            }
            if began.elapsed() >= time.mul_f64(factor) || self.is_over() {
                return self.tidy();
            }
            if tidied.elapsed() >= TIDY_INTERVAL {
                self.tidy()?;
                tidied = Instant::now();
            }
        }
    }

    /// Runs one batch or one study at a message. Returns whether that reached new code.
    fn take_turn(&mut self, site: usize, is_brief: bool) -> Result<bool> {
        let (began, search) = (Instant::now(), self.shared.search());
        let (own, repairs) = (&search.sites[site], self.repairs.get(&site));
        let is_plain = is_brief || own.outgoing || self.shared.rules.blackbox;
        let is_due = repairs.is_none() || !own.unstudied.is_empty();
        let repaired = (repairs.filter(|it| !it.is_empty())).map(|it| {
            if it.has_checks() {
                WITH_CHECKS
            } else {
                WITH_EXTENTS
            }
        });
        let ways = [
            Some((Way::Plain, 1.0)),
            repaired.map(|weight| (Way::Repaired, weight)),
            Some((Way::Study, if is_due { FIRST_STUDY } else { LATER_STUDY })),
        ];
        drop(search);
        let available = ways.into_iter().flatten();
        let way = self.ways.choose(available.filter(|_| !is_plain));
        self.is_repairing = way == Way::Repaired;
        match way {
            Way::Study => self.study(site)?,
            _ => self.explore(site)?,
        }
        let (reward, seconds) = (
            std::mem::take(&mut self.reward),
            began.elapsed().as_secs_f64(),
        );
        self.ways.credit(way, Yield { reward, seconds });
        Ok(reward > 0.0)
    }

    /// Takes the base replay to a message. Returns whether mutants can run there.
    fn arrive(&mut self, index: usize) -> Result<bool> {
        let search = self.shared.search();
        let site = &search.sites[index];
        let (unchanged, is_timed) = (Patch::new(site.process, site.message), site.usual.is_some());
        if site.closed {
            return Ok(false);
        }
        let process = site.process;
        let is_known = is_timed
            || search.replayed_first.contains(&process)
            || search
                .sites
                .iter()
                .any(|it| it.process == process && it.usual.is_some());
        drop(search);
        if !is_known {
            self.replay_process(process)?;
        }
        let began = Instant::now();
        let signal = (self.target).advance(unchanged.process, unchanged.branch, Watch::New)?;
        let advanced = began.elapsed();
        self.base_replay += advanced;
        if !is_timed {
            self.time_recording(index, &unchanged)?;
        }
        let mut search = self.shared.search();
        search.credit_recording(unchanged.process, &signal);
        search.spend("spine", 0, began.elapsed());
        Ok(!search.sites[index].closed)
    }

    /// Gives up a message that the base replay cannot reach, and the later ones of its process.
    fn close_from(&mut self, index: usize, why: &str) {
        let mut search = self.shared.search();
        let (process, message) = (search.sites[index].process, search.sites[index].message);
        let later = search.sites[index..].iter_mut();
        (later.take_while(|site| site.process == process)).for_each(|site| site.closed = true);
        search.warn("unreachable", || {
            format!("process {process} is fuzzed only before message {message}, since {why}")
        });
    }

    /// Publishes the mutators' figures, lets signal that nobody holds be found again, and confirms
    /// the faults that there is time for.
    fn tidy(&mut self) -> Result<()> {
        let mut totals = BTreeMap::<_, Mutations>::new();
        for (name, tally) in self.mutators.iter().flat_map(Mutator::tallies) {
            let total = totals.entry(name).or_default();
            total.uses += tally.uses;
            total.wins += tally.wins;
        }
        let worker = self.place.executor;
        self.shared
            .search()
            .counters
            .mutators
            .insert(worker, totals);
        self.revive_wanted();
        self.confirm_suspects()
    }

    /// The target reports each element once. Which ones it should report again, the engine decides.
    fn revive_wanted(&mut self) {
        if !self.shared.rules.blackbox {
            let wanted = self.shared.search().engine.take_wanted(self.place);
            self.target.revive(&wanted);
        }
    }

    /// What is observed in a run that is to show its counts.
    pub(super) fn counting(&self) -> Probing {
        match self.shared.rules.blackbox || self.shared.search().detours_harm {
            true => Probing::Blocks,
            false => Probing::Counts,
        }
    }

    pub(super) fn run_one(
        &mut self,
        patch: &Patch,
        watch: Watch,
        depth: u32,
        timeout: Duration,
    ) -> Result<Run> {
        self.target.set_probing(&self.counting());
        let mut runs = self
            .target
            .run(std::slice::from_ref(patch), watch, depth, timeout)?;
        (runs.pop()).ok_or_else(|| Error::failed("a mutant gave no result"))
    }

    fn confirm_suspects(&mut self) -> Result<()> {
        while !self.is_over() {
            let mut search = self.shared.search();
            let elapsed = search.counters.elapsed;
            let Some(suspect) = search.suspects.next(elapsed) else {
                break;
            };
            drop(search);
            self.confirm(suspect)?;
        }
        Ok(())
    }

    fn confirm(&mut self, suspect: Suspect) -> Result<()> {
        let began = Instant::now();
        let report = match self
            .target
            .confirm(&suspect.patch, suspect.fault.key, suspect.timeout)
        {
            Ok(_) if self.shared.material.forbids_finding(&suspect.patch) => None,
            Err(error) if error.is::<env::Unfaithful>() => None,
            Err(ref error) if let Some(WrongGuess(path)) = error.cause_as() => {
                let guesses = &mut self.shared.search().suspects.wrong_guesses;
                *guesses.entry(path.clone()).or_default() += 1;
                None
            }
            report => report?,
        };
        let (cost, differs) = (began.elapsed(), !suspect.patch.is_empty());
        let mut search = self.shared.search();
        search.spend("confirm", differs.into(), cost);
        search.suspects.settle(suspect, report, cost);
        Ok(())
    }
}
