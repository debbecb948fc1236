//! The call that is studied, and the programs that try changes to it.

use std::sync::Arc;

use kernel_protocol::step::MAX_CALLS;
use syzlang::{ResourceId, Target};

use super::{Asked, Experiment, Question, Step, Topic, Trace};
use crate::learned::row::Row;
use crate::tree::{Call, Program, Properties, Var};

/// Leaves most of a program to the tries.
const LONGEST_PREFIX: usize = 24;

#[derive(Clone)]
pub(super) struct Bench {
    pub topic: Topic,
    pub before: Vec<Call>,
    /// It names no results.
    pub call: Call,
    pub row: Row,
    pub errno: Option<u16>,
    /// The first kind of descriptor that the call depends on.
    pub device: Option<ResourceId>,
}

impl Bench {
    pub fn new(target: &Target, topic: Topic, prefix: Program, errno: Option<u16>) -> Option<Self> {
        let needed = prefix.dependencies(prefix.calls.len().checked_sub(1)?);
        let mut before = prefix.calls;
        (before.iter_mut()).for_each(|call| call.properties = Properties::default());
        let mut call = before.pop().filter(|_| before.len() <= LONGEST_PREFIX)?;
        call.rename_definitions(|_| None);
        let mut opener = call.descriptor();
        let mut device = None;
        for earlier in needed.iter().rev().map(|&at| &before[at]) {
            if opener.is_some_and(|var| earlier.makes(var)) {
                (opener, device) = (earlier.descriptor(), target[earlier.id].returns.or(device));
            }
        }
        Some(Self {
            topic,
            row: call.row(target)?,
            before,
            call,
            errno,
            device,
        })
    }

    pub fn succeeded(&self) -> bool {
        self.errno.is_none()
    }

    pub fn changed(&self, target: &Target, change: impl FnOnce(&mut Row)) -> Call {
        let (mut call, mut row) = (self.call.clone(), self.row.clone());
        change(&mut row);
        call.set_row(target, &row);
        call
    }

    /// How many tries fit in one program.
    pub fn room(&self) -> usize {
        MAX_CALLS - self.before.len()
    }
}

/// A name that none of the calls uses.
pub(super) fn unused_var(calls: &[Call]) -> Var {
    let mut next = 0;
    for call in calls {
        call.each_definition(|var| next = next.max(var.0 + 1));
    }
    Var(next)
}

impl Step<'_> {
    /// Adds an experiment that makes `tries` after the calls that lead up to the bench.
    pub(super) fn ask(&mut self, bench: &Arc<Bench>, tries: Vec<Call>, asked: Asked) {
        self.ask_after(bench, bench.before.clone(), tries, asked);
    }

    pub(super) fn ask_after(
        &mut self,
        bench: &Arc<Bench>,
        mut calls: Vec<Call>,
        tries: Vec<Call>,
        asked: Asked,
    ) {
        let first = calls.len();
        calls.extend(tries);
        let mut program = Program { calls };
        program.mend_uses(self.target, |_, _| None);
        program.finish(self.target);
        let trace = match &asked {
            Asked::Values(tries) if tries.iter().any(|it| it.is_marked()) => Trace::Comparisons,
            Asked::Commands(_) | Asked::Outputs => Trace::Comparisons,
            Asked::Pointers(_) | Asked::Handles(_) => Trace::Code,
            Asked::Values(_) | Asked::Bench | Asked::Length(_) => Trace::Nothing,
        };
        self.out.experiments.push(Experiment {
            topic: bench.topic,
            program,
            trace,
            question: Question {
                bench: Arc::clone(bench),
                first,
                asked,
            },
        });
    }
}
