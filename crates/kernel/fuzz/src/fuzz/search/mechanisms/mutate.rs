//! Mutants of corpus entries, and the weighing of mutators by their wins.

use std::time::Duration;

use mutation::{Prior, Tally, Tuning, Weights};
use program::{Mutator, Mutators, Rng};

use super::{arguments, faults, races};
use crate::fuzz::search::mechanism::*;
use crate::fuzz::subject::Subject;

pub const DEFINITION: Definition = Definition {
    build: |state| Box::new(Mutate::new(state)),
    has_switch: false,
    ..Definition::named("mutate")
};

pub const WEIGHTS: Definition = Definition::named("mutator-weights");

/// Mutants of one entry that run in a row. They take the same paths through the kernel, which an
/// emulator then finds in its caches.
const BATCH: usize = 12;
/// The chance of a batch instead of one new program. It leaves 0.8 / (0.8 + 0.2 * 12), a quarter,
/// of the exploring programs new.
const BATCH_CHANCE: f64 = 0.2;
/// The share of mutants that are offered a second program to splice from.
const DONOR: f64 = 0.25;
/// How often a mutant keeps its parent's failed allocation or concurrency. Those are slow, and
/// have their own shares of the time.
const KEEP_PROPERTIES: f64 = 0.25;
/// A mutant costs its time in seconds. The fading, once in each window, gives a memory of about
/// 100 seconds.
const TUNING: Tuning = Tuning {
    prior: Prior::Wins(20.0),
    max_factor: 3.0,
    fade: 0.98,
};

struct Mutate {
    weights: Weights<{ Mutator::ALL.len() }>,
}

struct MadeBy(Vec<Mutator>);

impl Mutate {
    fn new(state: &mut State<'_>) -> Self {
        if !state.is_on(arguments::DEFINITION.name) {
            state.mutator_weights[Mutator::GoodArguments] = 0.0;
        }
        Self {
            weights: Weights::new(state.mutator_weights.0, TUNING),
        }
    }

    /// The mutators of one mutant share its win and its time.
    fn record(&mut self, used: &[Mutator], won: bool, time: Duration) {
        let part = 1.0 / used.len() as f64;
        for &mutator in used {
            self.weights
                .count_use(mutator as usize, part * time.as_secs_f64());
            if won {
                self.weights.count_win(mutator as usize, part);
            }
        }
    }
}

/// What is settled about a mutant before it is made.
struct Recipe<'t> {
    donor: Option<Subject<'t>>,
    keeps_faults: bool,
    keeps_races: bool,
}

impl<'t> Recipe<'t> {
    fn draw(state: &mut State<'t>) -> Self {
        let (has_donor, keeps) = (
            state.rng.random_bool(DONOR),
            state.rng.random_bool(KEEP_PROPERTIES),
        );
        let donor = has_donor.then(|| state.engine.pick(None, &mut state.rng));
        Self {
            donor: donor.flatten().map(|entry| entry.input.clone()),
            keeps_faults: keeps && state.is_on(faults::DEFINITION.name),
            keeps_races: keeps && state.is_on(races::DEFINITION.name),
        }
    }
}

fn mutant(
    parent: &Program,
    recipe: Recipe<'_>,
    weights: &Mutators<f64>,
    workshop: &Workshop<'_>,
    rng: &mut Rng,
) -> Option<Proposal> {
    let (mut program, donor) = (parent.clone(), recipe.donor.and_then(|it| it.program()));
    let (used, picked) = workshop.make(rng, |maker| {
        maker.mutate(&mut program, donor.as_deref(), weights)
    });
    for call in &mut program.calls {
        let old = std::mem::take(&mut call.properties);
        if recipe.keeps_faults {
            call.properties.fail_nth = old.fail_nth;
        }
        if recipe.keeps_races {
            (call.properties.concurrent, call.properties.rerun) = (old.concurrent, old.rerun);
        }
    }
    (!used.is_empty()).then(|| Proposal {
        picked: Some(picked),
        ..Proposal::new(DEFINITION.name, program, MadeBy(used))
    })
}

impl Mechanism for Mutate {
    fn order<'t>(&mut self, state: &mut State<'t>) -> Option<(usize, Order<'t>)> {
        if !state
            .rng
            .random_bool(BATCH_CHANCE * state.yields.part_for(DEFINITION.name))
        {
            return None;
        }
        let entry = state.engine.pick(None, &mut state.rng)?;
        let (id, parent, weights) = (entry.id, entry.input.clone(), state.mutator_weights);
        let recipes = Vec::from_iter((0..BATCH).map(|_| Recipe::draw(state)));
        let order: Order<'t> = Box::new(move |workshop, rng| {
            let Some(parent) = parent.program() else {
                return Vec::new();
            };
            let make = |recipe| mutant(&parent, recipe, &weights, workshop, rng);
            let mut batch = Vec::from_iter(recipes.into_iter().filter_map(make));
            batch.iter_mut().for_each(|it| it.parent = Some(id));
            batch
        });
        Some((BATCH, order))
    }

    fn observe(&mut self, run: &Run<'_>, _: &mut State<'_>) {
        if let Some(MadeBy(used)) = run.proposal.note().filter(|_| !run.compares()) {
            self.record(used, run.has_new_edges(), run.time);
        }
    }

    fn end_window(&mut self, state: &mut State<'_>) {
        if state.is_on(WEIGHTS.name) {
            self.weights.reweigh();
            state.mutator_weights = Mutators(self.weights.current);
        }
    }

    fn report(&self, state: &State<'_>, out: &mut SearchFigures) {
        let total: f64 = state.mutator_weights.0.iter().sum();
        for (mutator, Tally { uses, wins }) in Mutator::ALL.into_iter().zip(self.weights.tallies) {
            let figures = store::search::Mutator {
                uses,
                wins,
                share: state.mutator_weights[mutator] / total,
            };
            out.mutators.insert(mutator.name().into(), figures);
        }
    }
}
