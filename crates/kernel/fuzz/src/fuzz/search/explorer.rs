//! Makes the programs that explore: new ones, chains, replays and mutants.

use std::collections::BTreeSet;

use engine::{Engine, EntryId};
use program::{CallTable, GoodArguments, Maker, Program, Rng, Typing};
use rand::Rng as _;
use syzlang::{CallId, Target};

use super::chains::Chains;
use super::history::History;
use super::mutators::MutatorWeights;
use super::options::{Mechanism, PickerKind, ResourceTyping};
use super::origin::{Made, Making};
use super::pickers::Picking;
use super::relations::Relations;
use super::windows::{Chooser, Force, Rescue};
use crate::fuzz::costs::Costs;
use crate::fuzz::subject::Subject;

/// Mutants of one entry that run in a row. They take the same paths through the kernel, which an
/// emulator then finds in its caches.
const BROOD: u32 = 12;
/// The chance of a new program instead of a brood. 0.8 / (0.8 + 0.2 * 12) makes a quarter of the
/// exploring programs new.
const GENERATE: f64 = 0.8;
/// The part of the new programs that are chains.
const CHAIN: f64 = 0.4;
/// The part of the chains that are replays, as a rule and when a window amplifies them.
const REPLAY: (f64, f64) = (0.25, 0.75);
/// The part of the programs whose calls are chosen uniformly, whoever has the window.
const EXPLORATION: f64 = 0.25;
/// The share of mutants that are offered a second program to splice from.
const DONOR: f64 = 0.25;

/// The entry that is being mutated.
#[derive(Default)]
struct Brood {
    parent: EntryId,
    program: Program,
    left: u32,
}

pub struct Explorer<'t> {
    target: &'t Target,
    makes_chains: bool,
    /// Weighed by cost alone.
    pub uniform: CallTable,
    /// Weighed for whoever has the window.
    pub steered: CallTable,
    pub history: History,
    pub relations: Relations,
    pub chains: Chains,
    pub good: GoodArguments,
    pub mutators: MutatorWeights,
    pub typing: Option<Typing>,
    brood: Brood,
}

impl<'t> Explorer<'t> {
    pub fn new(
        target: &'t Target,
        table: CallTable,
        on: &BTreeSet<Mechanism>,
        typing: ResourceTyping,
        seed: u64,
    ) -> Self {
        let live = typing == ResourceTyping::Live;
        Self {
            target,
            makes_chains: on.contains(&Mechanism::Chains),
            uniform: table.clone(),
            steered: table,
            history: History::new(target.calls.len()),
            relations: Relations::default(),
            chains: Chains::new(target),
            good: GoodArguments::default(),
            mutators: MutatorWeights::new(
                on.contains(&Mechanism::MutatorWeights),
                on.contains(&Mechanism::Arguments),
            ),
            typing: (typing != ResourceTyping::Off)
                .then(|| Typing::new(target.resources.len(), live, seed)),
            brood: Brood::default(),
        }
    }

    pub fn is_between_broods(&self) -> bool {
        self.brood.left == 0
    }

    pub fn begin_window(&mut self) {
        self.history.begin_window();
        self.chains.begin_window();
        self.mutators.begin_window();
    }

    /// By call: what the window's chooser multiplies weights by. `None` if it leaves them alone.
    pub fn weights_for(&self, window: Chooser) -> Option<Vec<f32>> {
        Some(match window {
            Chooser::Picker(PickerKind::Frontier) => self.history.frontier_weights(),
            Chooser::Forced(Force::AntiPrior) => self.history.anti_prior_weights(),
            Chooser::Forced(Force::Amplify(Rescue::ColdSkipped)) => self.history.stale_weights(),
            _ => return None,
        })
    }

    pub fn make(
        &mut self,
        window: Chooser,
        engine: &mut Engine<Subject<'t>>,
        rng: &mut Rng,
    ) -> (Made, Program) {
        let (mut chooser, table) = match rng.random_bool(EXPLORATION) {
            true => (Chooser::Exploration, &self.uniform),
            false => (window, &self.steered),
        };
        let mut picking = Picking {
            kind: match chooser {
                Chooser::Picker(kind) => kind,
                _ => PickerKind::Uniform,
            },
            history: &self.history,
            relations: &self.relations,
            chosen: Vec::new(),
        };
        let mut maker = Maker {
            target: self.target,
            table,
            rng,
            picker: &mut picking,
            good: &self.good,
        };
        let replay = match window {
            Chooser::Forced(Force::Amplify(Rescue::Replay)) => REPLAY.1,
            _ => REPLAY.0,
        };
        let weights = &self.mutators.weights;
        let (making, program) = if let Some(parent) = self.brood.next(engine, maker.rng)
            && let mut program = self.brood.program.clone()
            && let donor = donor(engine, maker.rng)
            && let mutators = maker.mutate(&mut program, donor.as_ref(), weights)
            && !mutators.is_empty()
        {
            (Making::Mutate { parent, mutators }, program)
        } else if !self.makes_chains || !maker.rng.random_bool(CHAIN) {
            (Making::Generate, maker.generate())
        } else if maker.rng.random_bool(replay)
            && let Some(chain) = self.chains.pick(maker.rng)
        {
            let mut chain = maker.renew(chain);
            maker.mutate(&mut chain, None, weights);
            chooser = Chooser::Replay;
            (Making::Replay, chain)
        } else {
            (Making::Chain, maker.chain(self.typing.as_mut()))
        };
        let made = Made {
            making,
            chooser,
            chosen: picking.chosen,
            compares: false,
        };
        (made, program)
    }

    /// An entry of the corpus, with calls that overlap.
    pub fn race(
        &self,
        engine: &mut Engine<Subject<'t>>,
        rng: &mut Rng,
    ) -> Option<(EntryId, Program)> {
        let entry = engine.pick(rng)?;
        let program = self.unpicked(rng, |maker| maker.race(&entry.program.program()))?;
        Some((entry.id, program))
    }

    /// `lead` is that of the stem's last call.
    pub fn burst(
        &self,
        stem: &Program,
        lead: CallId,
        costs: &Costs,
        rng: &mut Rng,
    ) -> Option<Program> {
        // Slow calls save little by sharing a program.
        if !(stem.calls.last()).is_some_and(|call| self.uniform.allows_copy(call.id, rng)) {
            return None;
        }
        self.unpicked(rng, |maker| {
            maker.burst(stem, costs.repeats(lead), |call| !costs.has_crashed(call))
        })
    }

    /// Makes something with no picker's say.
    fn unpicked<T>(&self, rng: &mut Rng, make: impl FnOnce(&mut Maker<'_>) -> T) -> T {
        make(&mut Maker {
            target: self.target,
            table: &self.uniform,
            rng,
            picker: &mut (),
            good: &self.good,
        })
    }
}

impl Brood {
    /// The entry to mutate, or `None` where a new program is due.
    fn next(&mut self, engine: &mut Engine<Subject<'_>>, rng: &mut Rng) -> Option<EntryId> {
        if self.left == 0 {
            if rng.random_bool(GENERATE) {
                return None;
            }
            let parent = engine.pick(rng)?;
            *self = Self {
                parent: parent.id,
                program: parent.program.program(),
                left: BROOD,
            };
        }
        self.left -= 1;
        Some(self.parent)
    }
}

fn donor(engine: &mut Engine<Subject<'_>>, rng: &mut Rng) -> Option<Program> {
    let entry = rng.random_bool(DONOR).then(|| engine.pick(rng))??;
    Some(entry.program.program())
}
