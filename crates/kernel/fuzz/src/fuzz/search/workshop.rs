//! Making programs without the search's lock, which all jobs share.
//!
//! A mechanism decides what to make, and leaves an [`Order`]. A job fills it from a [`Workshop`].

use std::sync::Arc;

use program::{CallTable, GoodArguments, Maker, Rng};
use rand::{RngExt, SeedableRng};
use syzlang::Target;

use super::Search;
use super::history::History;
use super::pickers::Picking;
use super::relations::Relations;
use super::run::{Picked, Proposal};
use super::windows::Chooser;
use crate::fuzz::search_options::PickerKind;

/// The part of the programs whose calls are chosen uniformly, whoever has the window.
const EXPLORATION: f64 = 0.25;

pub type Order<'t> = Box<dyn FnOnce(&Workshop<'t>, &mut Rng) -> Vec<Proposal> + Send + 't>;

/// A copy of what is known about making programs. It is renewed with the weights of calls.
pub struct Workshop<'t> {
    pub target: &'t Target,
    pub uniform: CallTable,
    pub steered: CallTable,
    pub window: Chooser,
    pub history: History,
    pub relations: Relations,
    pub good_arguments: GoodArguments,
}

impl Workshop<'_> {
    /// Makes something of the calls that the window's chooser picks.
    pub fn make<T>(&self, rng: &mut Rng, make: impl FnOnce(&mut Maker<'_>) -> T) -> (T, Picked) {
        let (chooser, table) = if rng.random_bool(EXPLORATION) {
            (Chooser::Exploration, &self.uniform)
        } else {
            (self.window, &self.steered)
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
            rng,
            picker: &mut picking,
            good: &self.good_arguments,
        });
        let calls = picking.chosen;
        (made, Picked { chooser, calls })
    }
}

/// Each with the slot of its mechanism.
pub struct Orders<'t> {
    workshop: Arc<Workshop<'t>>,
    rng: Rng,
    all: Vec<(usize, Order<'t>)>,
}

pub struct Made(Vec<(usize, Vec<Proposal>)>);

impl<'t> Orders<'t> {
    pub fn fill(mut self) -> Made {
        let fill = |(by, order): (usize, Order<'t>)| (by, order(&self.workshop, &mut self.rng));
        Made(self.all.into_iter().map(fill).collect())
    }
}

impl<'t> Search<'t> {
    /// Orders for as many new programs and mutants as the stock lacks of `wanted`.
    pub fn order(&mut self, wanted: usize) -> Orders<'t> {
        let (mut all, mut ordered) = (Vec::new(), 0);
        while self.stock.len() + ordered < wanted {
            for by in 0..self.slots.len() {
                let slot = &mut self.slots[by];
                if slot.share.is_some() {
                    continue;
                }
                if let Some((count, order)) = slot.mechanism.order(&mut self.state) {
                    ordered += count;
                    all.push((by, order));
                    break;
                }
                let proposals = slot.mechanism.propose(&mut self.state);
                if !proposals.is_empty() {
                    self.stock.extend(proposals.into_iter().map(|it| (by, it)));
                    break;
                }
            }
        }
        Orders {
            workshop: Arc::clone(&self.state.workshop),
            rng: Rng::seed_from_u64(self.state.rng.random()),
            all,
        }
    }

    pub fn add_to_stock(&mut self, made: Made) {
        for (by, proposals) in made.0 {
            self.stock.extend(proposals.into_iter().map(|it| (by, it)));
        }
    }
}
