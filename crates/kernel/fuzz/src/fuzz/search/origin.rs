//! Why a program runs. It travels with the run, so credit is right however late the result is.

use engine::{EntryId, Purpose, Ticket};
use program::{Mutator, Program};
use syzlang::CallId;

use super::experiment::Experiment;
use super::imports::Import;
use super::seeds::Seed;
use super::shares::Work;
use super::windows::Chooser;
use crate::fuzz::subject::Subject;

/// A run that has been decided on.
pub enum Plan<'t> {
    Explore(Origin, Program),
    /// From a clean state.
    Rerun(Origin, Subject<'t>),
}

pub enum Origin {
    Engine(Ticket, Purpose),
    Made(Made),
    /// Traces comparisons, for hints.
    Trace(Copies),
    /// Each copy has one hint applied.
    Hints(Copies),
    Burst(CallId),
    Fault(Seed),
    Race {
        parent: EntryId,
    },
    Experiment(Box<Experiment>),
    Import(Import),
}

/// The calls at the end of a program, which are all forms of one call.
#[derive(Clone, Copy)]
pub struct Copies {
    pub lead: CallId,
    pub first: usize,
    /// The last shows what the call compares in the state that the one before it left.
    pub ends_in_echo: bool,
}

/// A program that the explorer made.
#[derive(Clone)]
pub struct Made {
    pub making: Making,
    pub chooser: Chooser,
    /// The calls that the picker settled on.
    pub chosen: Vec<CallId>,
    /// It traces comparisons instead of edges.
    pub compares: bool,
}

#[derive(Clone)]
pub enum Making {
    Generate,
    Chain,
    Replay,
    Mutate {
        parent: EntryId,
        mutators: Vec<Mutator>,
    },
}

impl Origin {
    pub fn compares(&self) -> bool {
        matches!(
            self,
            Self::Trace(_) | Self::Made(Made { compares: true, .. })
        )
    }

    pub fn parent(&self) -> Option<EntryId> {
        match self {
            Self::Race { parent }
            | Self::Made(Made {
                making: Making::Mutate { parent, .. },
                ..
            }) => Some(*parent),
            _ => None,
        }
    }

    /// The share of the time that pays for it.
    pub fn work(&self) -> Option<Work> {
        match self {
            Self::Engine(..) | Self::Made(_) => None,
            Self::Trace(_) | Self::Hints(_) => Some(Work::Hints),
            Self::Burst(_) => Some(Work::Bursts),
            Self::Fault(_) => Some(Work::Faults),
            Self::Race { .. } => Some(Work::Races),
            Self::Experiment(_) => Some(Work::Relations),
            Self::Import(_) => Some(Work::Imports),
        }
    }

    pub fn purpose(&self) -> &'static str {
        match self {
            Self::Engine(_, Purpose::Triage) => "triage",
            Self::Engine(_, Purpose::Minimise) => "minimise",
            Self::Engine(_, Purpose::Recheck) => "recheck",
            Self::Engine(_, Purpose::Retriage) => "retriage",
            Self::Made(made) => match made.making {
                Making::Generate | Making::Chain => "generate",
                Making::Replay => "replay",
                Making::Mutate { .. } => "mutate",
            },
            Self::Trace(_) | Self::Hints(_) => "hints",
            Self::Burst(_) => "bursts",
            Self::Fault(_) => "faults",
            Self::Race { .. } => "races",
            Self::Experiment(_) => "relations",
            Self::Import(_) => "import",
        }
    }
}
