//! Finding out which earlier calls let a call reach new code, by removing them one at a time.

use engine::location;
use program::Program;
use syzlang::{CallId, Target};

use super::relations::Relation;
use crate::guest::Execution;

/// The latest few, since each costs a run.
const MAX_SUSPECTS: usize = 4;

/// The whole program runs before and after the removals. Without the run after, code that is
/// reached only once or twice in a boot would be put down to whichever call was removed next.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Before,
    Without(CallId),
    /// A loss must happen twice, or flaky code would pass for it.
    WithoutAgain(CallId),
    After,
}

pub struct Experiment {
    /// It ends in the call that reached `locations`, which narrow to what the needed calls enable.
    program: Program,
    locations: Vec<u32>,
    /// What the removal under way has lost.
    lost: Vec<u32>,
    /// The calls that may be removed.
    removable: Vec<usize>,
    /// The kinds of call not yet removed, the latest last. All of a kind go together, or one
    /// would stand in for another.
    suspects: Vec<CallId>,
    /// Latest first.
    needed: Vec<CallId>,
    /// For each call of the program.
    leads: Vec<CallId>,
    stage: Stage,
}

pub enum Step {
    RunAgain,
    Confirmed(Relation),
    Refuted,
}

impl Experiment {
    /// `None` if no call is suspect. Those that make the call's arguments are not: descriptions
    /// already say so. Nor are those that the kernel does not support.
    pub fn new(
        program: &Program,
        leads: &[CallId],
        call: usize,
        execution: &Execution,
        locations: Vec<u32>,
    ) -> Option<Self> {
        let producers = program.dependencies(call);
        let is_suspect = |&index: &usize| {
            let result = &execution.calls[index];
            result.result.is_some()
                && !matches!(result.errno(), Some(libc::ENOSYS | libc::EOPNOTSUPP))
                && !producers.contains(&index)
        };
        let removable: Vec<usize> = (0..call).filter(is_suspect).collect();
        let mut suspects = Vec::new();
        for &index in removable.iter().rev() {
            if suspects.len() < MAX_SUSPECTS && !suspects.contains(&leads[index]) {
                suspects.insert(0, leads[index]);
            }
        }
        (!suspects.is_empty()).then(|| Self {
            program: program.truncated(call + 1),
            locations,
            lost: Vec::new(),
            removable,
            suspects,
            leads: leads[..=call].to_vec(),
            needed: Vec::new(),
            stage: Stage::Before,
        })
    }

    pub fn program(&self, target: &Target) -> Program {
        match self.stage {
            Stage::Without(kind) | Stage::WithoutAgain(kind) => {
                let removed = self.removable.iter().filter(|&&it| self.leads[it] == kind);
                removed.rfold(self.program.clone(), |program, &index| {
                    program.without_call(target, index)
                })
            }
            Stage::Before | Stage::After => self.program.clone(),
        }
    }

    /// `signal` is that of the last call.
    pub fn feed(&mut self, signal: &[u64]) -> Step {
        let reached = |wanted: &u32| signal.iter().any(|&edge| location(edge) == *wanted);
        match self.stage {
            Stage::Before => self.locations.retain(reached),
            Stage::Without(kind) => {
                self.lost = self.locations.clone();
                self.lost.retain(|it| !reached(it));
                if !self.lost.is_empty() {
                    self.stage = Stage::WithoutAgain(kind);
                    return Step::RunAgain;
                }
            }
            Stage::WithoutAgain(kind) => {
                self.lost.retain(|it| !reached(it));
                if !self.lost.is_empty() {
                    self.needed.push(kind);
                    self.locations = std::mem::take(&mut self.lost);
                }
            }
            Stage::After if !self.locations.iter().all(reached) => return Step::Refuted,
            Stage::After => {
                return Step::Confirmed(Relation {
                    first: self.needed.get(1).copied(),
                    second: self.needed[0],
                    call: self.leads[self.leads.len() - 1],
                });
            }
        }
        self.stage = match self.suspects.pop() {
            _ if self.locations.is_empty() || self.needed.len() > 2 => return Step::Refuted,
            Some(kind) => Stage::Without(kind),
            None if self.needed.is_empty() => return Step::Refuted,
            None => Stage::After,
        };
        Step::RunAgain
    }
}
