//! What the mechanisms share: the corpus, and what is known about making programs.

use std::sync::Arc;

use engine::{Engine, EntryId};
use program::{GoodArguments, Maker, Mutators, Program, Rng};
use rand::RngExt;
use syzlang::Target;

use super::constants::Constants;
use super::history::History;
use super::imports::Imports;
use super::pickers::Picking;
use super::relations::Relations;
use super::run::Picked;
use super::weights::CallWeights;
use super::windows::{Chooser, Windows};
use crate::fuzz::costs::Costs;
use crate::fuzz::options::FuzzOptions;
use crate::fuzz::search_options::PickerKind;
use crate::fuzz::subject::{Subject, TreeCache};

/// The part of the programs whose calls are chosen uniformly, whoever has the window.
const EXPLORATION: f64 = 0.25;

pub struct State<'t> {
    pub target: &'t Target,
    pub options: &'t FuzzOptions,
    /// The names of the mechanisms that are on.
    pub on: Vec<&'static str>,
    pub rng: Rng,
    pub engine: Engine<Subject<'t>>,
    pub trees: Arc<TreeCache<'t>>,
    pub imports: Imports,
    pub constants: Constants,
    pub costs: Costs,
    pub history: History,
    pub relations: Relations,
    pub windows: Windows,
    pub weights: CallWeights,
    pub mutator_weights: Mutators<f64>,
    pub good_arguments: GoodArguments,
}

impl State<'_> {
    pub fn is_on(&self, mechanism: &str) -> bool {
        self.on.contains(&mechanism)
    }

    /// An entry of the corpus, by its weight.
    pub fn pick_entry(&mut self) -> Option<(EntryId, Arc<Program>)> {
        let entry = self.engine.pick(None, &mut self.rng)?;
        Some((entry.id, entry.input.program()?))
    }

    /// Makes something of the calls that the window's chooser picks.
    pub fn make<T>(&mut self, make: impl FnOnce(&mut Maker<'_>) -> T) -> (T, Picked) {
        let (chooser, table) = if self.rng.random_bool(EXPLORATION) {
            (Chooser::Exploration, &self.weights.uniform)
        } else {
            (self.windows.current, &self.weights.steered)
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
        let made = make(&mut Maker {
            target: self.target,
            table,
            rng: &mut self.rng,
            picker: &mut picking,
            good: &self.good_arguments,
        });
        let calls = picking.chosen;
        (made, Picked { chooser, calls })
    }

    /// Makes something with no picker's say.
    pub fn make_unpicked<T>(&mut self, make: impl FnOnce(&mut Maker<'_>, &Costs) -> T) -> T {
        let mut maker = Maker {
            target: self.target,
            table: &self.weights.uniform,
            rng: &mut self.rng,
            picker: &mut (),
            good: &self.good_arguments,
        };
        make(&mut maker, &self.costs)
    }
}
