//! Decides what runs next, and learns from what ran. All guests share one search.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use engine::{Engine, EntryId, Loss, Observation, Outcome, Place, Purpose, Ticket};
use program::{CallTable, Program};
use rand::{Rng, SeedableRng};

use super::FuzzOptions;
use super::costs::Costs;
use super::subject::Subject;
use crate::Calls;
use crate::guest::Execution;

/// Mutants of one entry that run in a row. They take the same paths through the kernel, which an
/// emulator then finds in its caches.
const BROOD: u32 = 8;
/// The chance of a new program instead of a brood. 0.73 / (0.73 + 0.27 * 8) makes a quarter of the
/// exploring programs new.
const GENERATE: f64 = 0.73;
/// Exploring programs between two spells of re-runs. The first re-run of a spell pays for all the
/// cleaning that exploration has put off.
const STRETCH: u64 = 128;
/// The share of mutants that are offered a second program to splice from.
const DONOR: f64 = 0.25;
/// After this many programs in a row were held back, the next runs whatever it holds.
const HOLD_BACK_TRIES: u32 = 16;

#[derive(Clone, Copy)]
pub enum Origin {
    Generate,
    Mutate(EntryId),
    Engine(Ticket, Purpose),
}

impl Origin {
    fn name(self) -> &'static str {
        match self {
            Self::Generate => "generate",
            Self::Mutate(_) => "mutate",
            Self::Engine(_, Purpose::Triage) => "triage",
            Self::Engine(_, Purpose::Minimise) => "minimise",
            Self::Engine(_, Purpose::Recheck) => "recheck",
            Self::Engine(_, Purpose::Retriage) => "retriage",
        }
    }
}

/// A run that has been decided on.
pub enum Plan<'t> {
    Explore(Origin, Program),
    Rerun(Origin, Subject<'t>),
}

#[derive(Default)]
pub struct Counters {
    pub first_result: Option<Instant>,
    pub calls: u64,
    pub calls_succeeded: u64,
    pub calls_blocked: u64,
    pub guest_restarts: u64,
    /// Executions and their time.
    pub by_purpose: BTreeMap<&'static str, (u64, Duration)>,
}

/// The entry that is being mutated.
#[derive(Default)]
struct Brood {
    parent: EntryId,
    program: Program,
    left: u32,
}

pub struct Search<'t> {
    calls: &'t Calls,
    pub engine: Engine<Subject<'t>>,
    pub costs: Costs,
    pub counters: Counters,
    table: CallTable,
    brood: Brood,
    rng: program::Rng,
    blind: bool,
    retriage_only: bool,
    /// Runs that may yet be planned, and those that may yet finish.
    unplanned: u64,
    unfinished: u64,
}

impl<'t> Search<'t> {
    pub fn new(
        calls: &'t Calls,
        table: CallTable,
        engine: Engine<Subject<'t>>,
        costs: Costs,
        options: &FuzzOptions,
    ) -> Self {
        let limit = options.max_executions.unwrap_or(u64::MAX);
        let mut search = Self {
            calls,
            engine,
            costs,
            counters: Counters::default(),
            table,
            brood: Brood::default(),
            rng: program::Rng::seed_from_u64(options.seed),
            blind: options.setting.guest.blind,
            retriage_only: options.retriage_only,
            unplanned: limit,
            unfinished: limit,
        };
        search.reweigh();
        search
    }

    pub fn is_done(&self) -> bool {
        self.unfinished == 0 || self.retriage_only && self.engine.summary().retriage_backlog == 0
    }

    pub fn reweigh(&mut self) {
        self.table.set_weights(&self.costs.weights());
    }

    /// `None` when there is nothing to run for now. `stretch` is the guest's own count of
    /// programs to explore before its next re-runs.
    pub fn plan(&mut self, place: Place, stretch: &mut u64) -> Option<Plan<'t>> {
        if self.unplanned == 0 {
            return None;
        }
        let request = match () {
            () if self.blind => None,
            () if self.retriage_only => Some(self.engine.next_retriage(place)?),
            () if *stretch > 0 => None,
            () => self.engine.next(place),
        };
        if request.is_none() {
            // Triage takes a spell for each run, which a short campaign could not wait for.
            let next = STRETCH.min(self.counters.calls / 128);
            *stretch = stretch.checked_sub(1).unwrap_or(next);
        }
        self.unplanned -= 1;
        Some(match request {
            Some(it) => Plan::Rerun(Origin::Engine(it.ticket, it.purpose), it.program),
            None => self.explore(),
        })
    }

    fn explore(&mut self) -> Plan<'t> {
        let mut tries = 0;
        loop {
            let (origin, program) = self.mutant().unwrap_or_else(|| {
                (
                    Origin::Generate,
                    program::generate(&self.calls.target, &self.table, &mut self.rng),
                )
            });
            tries += 1;
            let tolerance = self
                .costs
                .tolerance(program.calls.iter().map(|call| call.id));
            if tries > HOLD_BACK_TRIES || self.rng.random::<f32>() < tolerance {
                return Plan::Explore(origin, program);
            }
        }
    }

    fn mutant(&mut self) -> Option<(Origin, Program)> {
        if self.brood.left == 0 {
            if self.rng.random_bool(GENERATE) {
                return None;
            }
            let parent = self.engine.pick(&mut self.rng)?;
            self.brood = Brood {
                parent: parent.id,
                program: parent.program.program(),
                left: BROOD,
            };
        }
        self.brood.left -= 1;
        let (id, mut program) = (self.brood.parent, self.brood.program.clone());
        let donor = match self.rng.random_bool(DONOR) {
            true => self
                .engine
                .pick(&mut self.rng)
                .map(|entry| entry.program.program()),
            false => None,
        };
        program::mutate(
            &self.calls.target,
            &self.table,
            &mut self.rng,
            &mut program,
            donor.as_ref(),
        )
        .then_some((Origin::Mutate(id), program))
    }

    pub fn finished(
        &mut self,
        origin: Origin,
        subject: &Subject<'t>,
        execution: Execution,
        guest: u32,
    ) {
        self.count(origin, &execution);
        let cost = execution.duration;
        if !matches!(origin, Origin::Engine(..)) {
            self.costs.record(self.calls, &subject.ids, &execution);
        }
        let run = observation(execution);
        match origin {
            Origin::Generate => _ = self.engine.observe(subject, &run, cost, guest, None),
            Origin::Mutate(parent) => {
                _ = self
                    .engine
                    .observe(subject, &run, cost, guest, Some(parent))
            }
            Origin::Engine(ticket, _) => self.engine.complete(ticket, &run, cost),
        }
    }

    /// The guest stopped while it ran this program.
    pub fn lost(&mut self, origin: Origin, ids: &[syzlang::CallId], execution: &Execution) {
        self.count(origin, execution);
        // A guest that stops while cleaning up is held against the last call.
        if let Some((&id, _)) = ids
            .iter()
            .zip(&execution.calls)
            .rfind(|(_, call)| call.entered)
        {
            self.costs.record_crash(id);
        }
        match origin {
            Origin::Engine(ticket, _) => {
                self.engine.lost(ticket, Loss::Running, execution.duration)
            }
            Origin::Generate | Origin::Mutate(_) => self.engine.spend(execution.duration),
        }
    }

    /// The guest stopped before it got to this program.
    pub fn cancelled(&mut self, origin: Origin) {
        self.unplanned += 1;
        if let Origin::Engine(ticket, _) = origin {
            self.engine.lost(ticket, Loss::Waiting, Duration::ZERO);
        }
    }

    fn count(&mut self, origin: Origin, execution: &Execution) {
        self.unfinished -= 1;
        let counters = &mut self.counters;
        counters.first_result.get_or_insert_with(Instant::now);
        let (executions, time) = counters.by_purpose.entry(origin.name()).or_default();
        *executions += 1;
        *time += execution.duration;
        for call in &execution.calls {
            counters.calls += u64::from(call.entered);
            counters.calls_succeeded += u64::from(call.succeeded());
            counters.calls_blocked += u64::from(call.blocked);
        }
    }
}

pub fn observation(execution: Execution) -> Observation {
    let calls = execution.calls.into_iter().map(|call| engine::CallResult {
        outcome: match call.result {
            None => Outcome::NotRun,
            Some(_) if call.succeeded() => Outcome::Succeeded,
            Some(_) => Outcome::Failed,
        },
        signal: call.signal,
    });
    Observation {
        calls: calls.collect(),
    }
}
