//! A program that a mechanism wants to run, and what came of it.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use engine::EntryId;
use program::{Call, Program};
use syzlang::CallId;
use vm::CallResult;

use super::windows::Chooser;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Known sites may be silent, so that the signal has only what the corpus lacks.
    NewCode,
    Edges,
    /// In a worker that no other program has touched.
    CleanEdges,
    Comparisons,
}

/// It travels with the run, so credit is right however late the result comes.
pub struct Proposal {
    pub program: Arc<Program>,
    /// What `status` counts it under.
    pub purpose: &'static str,
    pub mode: Mode,
    /// The entry that it is a mutant of.
    pub parent: Option<EntryId>,
    /// The number under which it came from another worker.
    pub delivery: Option<u64>,
    /// Set for a new program or a mutant.
    pub picked: Option<Picked>,
    /// It repeats calls that have run with these arguments, so it says nothing new about them.
    pub is_repeat: bool,
    /// It will not be proposed again, so it goes to the next guest if its own stops before it.
    pub must_run: bool,
    /// The calls from this index on are separate tries. If some are held back, the others run.
    pub separate_from: Option<usize>,
    pub(super) note: Box<dyn Any + Send>,
}

/// Who chose a program's calls, and which they chose.
pub struct Picked {
    pub chooser: Chooser,
    pub calls: Vec<CallId>,
}

impl Proposal {
    /// `note` is what the mechanism needs to know when the result comes. Its type must be private
    /// to the mechanism, so that no other takes the run for its own.
    pub fn new(purpose: &'static str, program: Program, note: impl Any + Send) -> Self {
        Self {
            program: Arc::new(program),
            purpose,
            mode: Mode::NewCode,
            parent: None,
            delivery: None,
            picked: None,
            is_repeat: false,
            must_run: false,
            separate_from: None,
            note: Box::new(note),
        }
    }

    pub fn note<T: Any>(&self) -> Option<&T> {
        self.note.downcast_ref()
    }
}

/// A proposal that has run to its end.
pub struct Run<'a> {
    pub proposal: &'a Proposal,
    pub time: Duration,
    /// One for each call of the program.
    pub calls: Vec<CallRun<'a>>,
}

pub struct CallRun<'a> {
    pub call: &'a Call,
    /// Its [`program::CallTable::primary`] id, under which the search knows it.
    pub id: CallId,
    pub result: CallResult,
    pub new_edges: u32,
    /// Program counters that no run had reached.
    pub new_code: Vec<u32>,
    /// Constants that no run had seen the kernel compare with.
    pub new_constants: u64,
}

impl Run<'_> {
    pub fn compares(&self) -> bool {
        self.proposal.mode == Mode::Comparisons
    }

    pub fn has_new_edges(&self) -> bool {
        self.calls.iter().any(|call| call.new_edges > 0)
    }

    pub fn has_new_code(&self) -> bool {
        self.calls.iter().any(|call| !call.new_code.is_empty())
    }

    pub fn has_new_constants(&self) -> bool {
        self.calls.iter().any(|call| call.new_constants > 0)
    }

    /// The calls that entered the kernel, each with its index, unless comparisons were traced.
    pub fn traced(&self) -> impl Iterator<Item = (usize, &CallRun<'_>)> {
        let calls = self.calls.iter().enumerate();
        calls.filter(|(_, call)| call.result.entered && !self.compares())
    }
}
