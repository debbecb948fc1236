//! Decides what runs next, and learns from what ran. All guests share one search.
//!
//! `plan` asks the mechanisms for runs, and `learn` shows them the results. `mechanism` is their
//! interface, `mechanisms` has a file for each, and `state` is all that they share.
//! `docs/internals/search.md` explains them.

mod archive;
mod constants;
mod figures;
mod forms;
mod history;
mod holds;
mod imports;
mod learn;
mod mechanism;
mod mechanisms;
mod operation;
mod pickers;
mod plan;
mod relations;
mod roles;
mod run;
mod seeds;
mod sequences;
mod share;
mod silent;
mod state;
mod steering;
mod stops;
#[cfg(test)]
mod tests;
mod weights;
mod windows;
mod workshop;
mod yields;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use engine::Engine;
use program::{CallTable, Mutators, Rng};
use rand::SeedableRng;
use vm::Abilities;

pub use self::figures::{Lessons, learned_descriptions};
use self::history::History;
use self::holds::Holds;
pub use self::imports::Import;
use self::mechanism::Mechanism;
pub use self::mechanisms::{lack, switches};
pub use self::plan::Plan;
pub use self::roles::Role;
use self::roles::Roles;
pub use self::run::Mode;
use self::run::Proposal;
use self::share::Share;
use self::state::State;
use self::weights::CallWeights;
use self::windows::Windows;
use self::workshop::Workshop;
use super::costs::Costs;
use super::lives::Lives;
use super::options::FuzzOptions;
use super::subject::{Subject, TreeCache};
use crate::Calls;
use crate::focus::Focus;

#[derive(Default)]
pub struct Counters {
    pub first_result: Option<Instant>,
    pub calls: u64,
    pub calls_succeeded: u64,
    pub calls_blocked: u64,
    pub calls_32_bit: u64,
    pub guest_restarts: u64,
    /// By diagnosis.
    pub guests_lost: BTreeMap<String, u64>,
    pub lives: Lives,
    /// Reports, by title.
    pub ignored: BTreeMap<String, u64>,
    pub programs_held_back: u64,
    pub repro_time: Duration,
    /// The jobs' time in which nothing ran, by cause.
    pub time_lost: BTreeMap<&'static str, Duration>,
    /// Executions and their time.
    pub by_purpose: BTreeMap<&'static str, (u64, Duration)>,
}

/// What the kernel under test gives the search.
pub struct KernelContext {
    pub abilities: Abilities,
    /// Whether its sites can be silenced.
    pub has_sites: bool,
    pub focus: Option<Arc<Focus>>,
}

/// A mechanism that is on.
struct Slot {
    name: &'static str,
    mechanism: Box<dyn Mechanism>,
    share: Option<Share>,
    /// Its share shrinks while new programs find more. That of work which the run needs does not.
    gives_way: bool,
}

pub struct Search<'t> {
    calls: &'t Calls,
    pub state: State<'t>,
    pub counters: Counters,
    slots: Vec<Slot>,
    switched_off: Vec<Box<dyn Mechanism>>,
    /// The slot that is spending its share.
    turn: Option<usize>,
    /// Proposals that have yet to be planned, each with its slot.
    queue: VecDeque<(usize, Proposal)>,
    /// New programs and mutants, for when no mechanism has a share to spend.
    stock: VecDeque<(usize, Proposal)>,
    holds: Holds,
    roles: Roles,
    /// Runs that may yet be planned, and those that may yet finish.
    unplanned: u64,
    unfinished: u64,
}

impl<'t> Search<'t> {
    pub fn new(
        calls: &'t Calls,
        table: CallTable,
        engine: Engine<Subject<'t>>,
        trees: Arc<TreeCache<'t>>,
        costs: Costs,
        options: &'t FuzzOptions,
        kernel: KernelContext,
    ) -> Self {
        let mut on = mechanisms::on(&options.search, kernel.abilities);
        on.retain(|&name| kernel.has_sites || name != mechanisms::SILENT_SITES.name);
        let history = History::new(calls.target.calls.len());
        let windows = Windows::new(options.search.strategy, options.run.jobs);
        let mut state = State {
            workshop: Arc::new(Workshop {
                target: &calls.target,
                uniform: table.clone(),
                steered: table.clone(),
                window: windows.current,
                history: history.clone(),
                relations: Default::default(),
                good_arguments: Default::default(),
            }),
            target: &calls.target,
            options,
            on,
            rng: Rng::seed_from_u64(options.run.seed),
            engine,
            trees,
            imports: Default::default(),
            archive: Default::default(),
            sequences: Default::default(),
            constants: Default::default(),
            costs,
            history,
            relations: Default::default(),
            yields: Default::default(),
            windows,
            weights: CallWeights::new(table, calls.target.calls.len(), kernel.focus),
            mutator_weights: Mutators::PRIOR,
            good_arguments: Default::default(),
        };
        let (mut slots, mut switched_off) = (Vec::new(), Vec::new());
        for definition in mechanisms::ALL {
            let mechanism = (definition.build)(&mut state);
            if state.is_on(definition.name) {
                let in_focus = definition
                    .share_in_focus
                    .filter(|_| state.weights.focus.is_some());
                let with_kcsan = definition
                    .share_with_kcsan
                    .filter(|_| kernel.abilities.races);
                slots.push(Slot {
                    name: definition.name,
                    gives_way: definition.has_switch && with_kcsan.is_none(),
                    mechanism,
                    share: with_kcsan.or(in_focus).or(definition.share).map(Share::new),
                });
            } else {
                switched_off.push(mechanism);
            }
        }
        // Imports have a share only until they have all run.
        let following_up = slots
            .iter_mut()
            .filter(|slot| slot.name != mechanisms::import::DEFINITION.name);
        Share::fit(
            following_up
                .filter_map(|slot| slot.share.as_mut())
                .collect(),
        );
        let limit = options.run.max_executions.unwrap_or(u64::MAX);
        let mut search = Self {
            calls,
            state,
            counters: Counters::default(),
            slots,
            switched_off,
            turn: None,
            queue: VecDeque::new(),
            stock: VecDeque::new(),
            holds: Holds::default(),
            roles: Roles::default(),
            unplanned: limit,
            unfinished: limit,
        };
        search.reweigh();
        search
    }

    pub fn is_done(&self) -> bool {
        let State {
            options, engine, ..
        } = &self.state;
        self.unfinished == 0 || options.retriage_only && engine.summary().retriage_backlog == 0
    }

    /// Brings the weights of calls up to date, and the workshop.
    pub fn reweigh(&mut self) {
        let state = &mut self.state;
        let by_cost = if state.is_on(mechanisms::COSTS.name) {
            // A slow call is worth its time for as long as it finds new code.
            let found = state.history.frontier_weights();
            let weights = state.costs.weights().into_iter().zip(found);
            weights
                .map(|(weight, found)| (weight * found.sqrt()).min(weight.max(1.0)))
                .collect()
        } else {
            vec![1.0; state.target.calls.len()]
        };
        (state.weights).update(by_cost, state.windows.current, &state.history);
        state.renew_workshop();
    }
}
