//! Decides what runs next, and learns from what ran. All guests share one search.
//!
//! `plan` hands out runs and `learn` takes their results. The other modules are one mechanism
//! each, and know nothing of one another. `docs/internals/search.md` explains them.

mod bursts;
mod chains;
mod experiment;
mod explorer;
mod faults;
mod figures;
mod forms;
mod hints;
mod history;
mod holds;
mod imports;
mod learn;
mod mutators;
mod options;
mod origin;
mod pickers;
mod plan;
mod relations;
mod remote;
mod seeds;
mod shares;
mod steering;
mod stops;
mod tally;
#[cfg(test)]
mod tests;
mod windows;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use engine::Engine;
use program::{COMPAT_SHARE, CallTable, Program, Rng};
use rand::SeedableRng;

use self::bursts::Bursts;
use self::explorer::Explorer;
use self::faults::Faults;
pub use self::figures::Lessons;
use self::hints::Hints;
use self::holds::Holds;
pub use self::imports::Import;
use self::imports::Imports;
pub use self::learn::observation;
pub use self::options::{Mechanism, PickerKind, ResourceTyping, SearchOptions, Strategy};
pub use self::origin::{Origin, Plan};
use self::remote::Remote;
use self::shares::Shares;
use self::steering::Steering;
use self::tally::Tally;
use self::windows::Windows;
use super::FuzzOptions;
use super::costs::Costs;
use super::lives::Lives;
use super::subject::Subject;
use crate::Calls;
use crate::focus::Focus;
use crate::guest::Abilities;

/// How far the chance of the 32-bit entry moves in a window, for each point that its share is off.
const COMPAT_GAIN: f64 = 1.0;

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
    /// Executions and their time.
    pub by_purpose: BTreeMap<&'static str, (u64, Duration)>,
}

/// What the kernel under test gives the search.
pub struct Ground {
    pub abilities: Abilities,
    pub focus: Option<Arc<Focus>>,
}

pub struct Search<'t> {
    calls: &'t Calls,
    options: &'t FuzzOptions,
    on: BTreeSet<Mechanism>,
    pub engine: Engine<Subject<'t>>,
    pub costs: Costs,
    pub counters: Counters,
    pub imports: Imports,
    explorer: Explorer<'t>,
    windows: Windows,
    shares: Shares,
    hints: Hints,
    holds: Holds,
    bursts: Bursts,
    faults: Faults,
    remote: Remote,
    races: store::search::Yield,
    focus: Option<Arc<Focus>>,
    steering: Option<Steering>,
    tally: Tally,
    /// Runs that go before any other exploring.
    postponed: Vec<(Origin, Program)>,
    compat_bias: f64,
    /// All calls and 32-bit calls, when the window began.
    calls_before_window: (u64, u64),
    rng: Rng,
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
        options: &'t FuzzOptions,
        ground: Ground,
    ) -> Self {
        let (target, count) = (&calls.target, calls.target.calls.len());
        let limit = options.max_executions.unwrap_or(u64::MAX);
        let (switches, seed) = (&options.search, options.seed);
        let on = switches.mechanisms(ground.abilities);
        // A blind run never finds code, so it would be on one long plateau.
        let plateaus = on.contains(&Mechanism::Plateau) && !options.setting.guest.blind;
        let mut search = Self {
            calls,
            options,
            engine,
            costs,
            counters: Counters::default(),
            imports: Imports::default(),
            explorer: Explorer::new(target, table, &on, switches.resource_typing, seed),
            windows: Windows::new(switches.strategy, options.jobs, plateaus),
            shares: Shares::default(),
            hints: Hints::new(target),
            holds: Holds::default(),
            bursts: Bursts::new(count),
            faults: Faults::new(count),
            remote: Remote::new(count),
            races: store::search::Yield::default(),
            steering: (ground.focus.as_ref()).map(|it| Steering::new(count, it.functions())),
            focus: ground.focus,
            tally: Tally::new(target),
            postponed: Vec::new(),
            compat_bias: COMPAT_SHARE,
            calls_before_window: (0, 0),
            rng: Rng::seed_from_u64(seed),
            unplanned: limit,
            unfinished: limit,
            on,
        };
        search.reweigh();
        search
    }

    pub fn is_done(&self) -> bool {
        self.unfinished == 0
            || self.options.retriage_only && self.engine.summary().retriage_backlog == 0
    }

    fn has(&self, mechanism: Mechanism) -> bool {
        self.on.contains(&mechanism)
    }

    /// Brings the weights of calls up to date.
    pub fn reweigh(&mut self) {
        let mut weights = match self.has(Mechanism::Costs) {
            true => self.costs.weights(),
            false => vec![1.0; self.calls.target.calls.len()],
        };
        let explorer = &mut self.explorer;
        explorer.uniform.set_weights(&weights);
        let focus = self.steering.as_mut();
        let factors = [
            explorer.weights_for(self.windows.current),
            focus.map(|it| it.weights(&explorer.history)),
        ];
        for factors in factors.into_iter().flatten() {
            weights.iter_mut().zip(factors).for_each(|(w, by)| *w *= by);
        }
        explorer.steered.set_weights(&weights);
    }

    fn begin_window(&mut self) {
        self.explorer.begin_window();
        self.hold_compat_share();
        self.reweigh();
    }

    /// Mutants inherit their calls, so no fixed chance would give one call in ten.
    fn hold_compat_share(&mut self) {
        let now = (self.counters.calls, self.counters.calls_32_bit);
        let before = std::mem::replace(&mut self.calls_before_window, now);
        let share = (now.1 - before.1) as f64 / (now.0 - before.0).max(1) as f64;
        let bias = self.compat_bias + COMPAT_GAIN * (COMPAT_SHARE - share);
        self.compat_bias = bias.clamp(-0.75, 0.5);
        self.explorer.uniform.set_compat_bias(self.compat_bias);
        self.explorer.steered.set_compat_bias(self.compat_bias);
    }
}
