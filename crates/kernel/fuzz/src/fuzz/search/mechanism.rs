//! The interface between the search and its mechanisms, and the names that they all use.

pub use program::Program;
pub use rand::RngExt;
pub use serde::{Deserialize, Serialize};
pub use serde_json::{Value, json};
pub use store::search::SearchFigures;
pub use syzlang::{CallId, Target};
use vm::Abilities;

pub use super::run::{CallRun, Mode, Proposal, Run};
pub use super::seeds::{Seed, Seeds};
pub use super::state::State;
pub use super::workshop::{Order, Workshop};

/// A mechanism keeps its own data, and shares only [`State`] with the others. It implements the
/// methods that it needs. One that is switched off is only asked to report.
pub trait Mechanism: Send {
    /// Programs to run in a row. None, if it has nothing to do for now.
    fn propose(&mut self, _state: &mut State<'_>) -> Vec<Proposal> {
        Vec::new()
    }

    /// In place of [`Self::propose`], for a mechanism without a share: about how many programs to
    /// make, and how. They are made without the search's lock.
    fn order<'t>(&mut self, _state: &mut State<'t>) -> Option<(usize, Order<'t>)> {
        None
    }

    /// May change how a new program or a mutant is run, whoever proposed it.
    fn amend(&mut self, _proposal: &mut Proposal, _state: &mut State<'_>) {}

    /// Sees the result of every proposal, and knows its own by [`Proposal::note`].
    fn observe(&mut self, _run: &Run<'_>, _state: &mut State<'_>) {}

    /// One of its own proposals will have no result: the call with the index `culprit` was held
    /// back, or stopped the guest.
    fn abandon(&mut self, _proposal: &Proposal, _culprit: usize, _state: &mut State<'_>) {}

    fn end_window(&mut self, _state: &mut State<'_>) {}

    /// Adds its counters to `run.search`. Those named `tried` and `won` make a row on the dashboard.
    fn report(&self, _state: &State<'_>, _out: &mut SearchFigures) {}

    /// What it passes on to the next run, which may be on another build.
    fn save(&self, _state: &State<'_>) -> Option<Value> {
        None
    }

    fn load(&mut self, _saved: &Value, _state: &mut State<'_>) {}
}

impl Mechanism for () {}

pub struct Definition {
    /// On the command line, and in what is saved.
    pub name: &'static str,
    pub build: fn(&mut State<'_>) -> Box<dyn Mechanism>,
    /// `--with` and `--without` take its name.
    pub has_switch: bool,
    /// The part of all time that its proposals may take. Those without one share the rest.
    pub share: Option<f64>,
    /// In its place, in a run with a focus.
    pub share_in_focus: Option<f64>,
    /// In place of both, on a kernel that reports data races.
    pub share_with_kcsan: Option<f64>,
    /// It is off whenever that mechanism is.
    pub part_of: Option<&'static str>,
    /// What a guest with these abilities lacks for it.
    pub lack: fn(Abilities) -> Option<&'static str>,
}

impl Definition {
    /// A switch with no code of its own, which others read with [`State::is_on`]. It also gives
    /// other definitions their defaults.
    pub const fn named(name: &'static str) -> Self {
        Self {
            name,
            build: |_| Box::new(()),
            has_switch: true,
            share: None,
            share_in_focus: None,
            share_with_kcsan: None,
            part_of: None,
            lack: |_| None,
        }
    }
}

/// Counters for a way of making a call.
#[derive(Default, Serialize)]
pub struct Tries {
    pub tried: u64,
    took_effect: u64,
    /// It gave a new edge.
    won: u64,
}

impl Tries {
    pub fn count(&mut self, took_effect: bool, won: bool) {
        self.tried += 1;
        self.took_effect += u64::from(took_effect);
        self.won += u64::from(won);
    }
}
