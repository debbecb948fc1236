//! What the mechanisms share: the corpus, and what is known about making programs.

use std::sync::Arc;

use engine::{Engine, EntryId};
use program::{GoodArguments, Maker, Mutators, Program, Rng};
use syzlang::Target;

use super::archive::{Archive, Kind};
use super::constants::Constants;
use super::history::History;
use super::imports::Imports;
use super::relations::Relations;
use super::run::Picked;
use super::sequences::Sequences;
use super::weights::CallWeights;
use super::windows::Windows;
use super::workshop::Workshop;
use super::yields::Yields;
use crate::fuzz::costs::Costs;
use crate::fuzz::options::FuzzOptions;
use crate::fuzz::subject::{Subject, TreeCache};

pub struct State<'t> {
    pub target: &'t Target,
    pub options: &'t FuzzOptions,
    /// The names of the mechanisms that are on.
    pub on: Vec<&'static str>,
    pub rng: Rng,
    pub engine: Engine<Subject<'t>>,
    pub trees: Arc<TreeCache<'t>>,
    pub imports: Imports,
    pub archive: Archive,
    pub sequences: Sequences,
    pub constants: Constants,
    pub costs: Costs,
    pub history: History,
    pub relations: Relations,
    pub yields: Yields,
    pub windows: Windows,
    pub weights: CallWeights,
    pub mutator_weights: Mutators<f64>,
    pub good_arguments: GoodArguments,
    pub workshop: Arc<Workshop<'t>>,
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
        self.workshop.make(&mut self.rng, make)
    }

    pub fn renew_workshop(&mut self) {
        self.workshop = Arc::new(Workshop {
            target: self.target,
            uniform: self.weights.uniform.clone(),
            steered: self.weights.steered.clone(),
            window: self.windows.current,
            history: self.history.clone(),
            relations: self.relations.clone(),
            good_arguments: self.good_arguments.clone(),
        });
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

    /// The number of a kind that the program's last call is an operation of, if any is known.
    pub fn kind_of_last_call(&self, program: &Program) -> Option<usize> {
        let (call, taken) = (
            program.calls.last()?,
            program.objects_taken(self.target).pop()?,
        );
        let kinds = Kind::of(call, &taken, self.target, &self.weights.uniform);
        self.archive.number(*kinds.first()?)
    }

    /// As [`Sequences::after`].
    pub fn episode(&mut self, start: &Program, kind: usize, steps: usize) -> Program {
        let mut maker = Maker {
            target: self.target,
            table: &self.weights.uniform,
            rng: &mut self.rng,
            picker: &mut (),
            good: &self.good_arguments,
        };
        (self.sequences).after(start, kind, steps, &self.archive, &mut maker)
    }
}
