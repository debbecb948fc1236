//! The programs that are worth running under kmemleak.
//!
//! A leak on a path of its own, such as that of an error, is in the corpus. One that overwrites a
//! pointer takes no new path: it needs an ordinary program that the search has made, or a call
//! that is made twice.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use engine::State;
use program::{Program, Properties, Rng};
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use syzlang::CallId;
use vm::Execution;

use crate::fuzz::pump::Shared;
use crate::fuzz::subject::Subject;

const MOST_RECENT: usize = 4096;

/// The programs that the jobs have finished last.
#[derive(Default)]
pub struct Recent(Mutex<VecDeque<Arc<Program>>>);

impl Recent {
    fn lock(&self) -> MutexGuard<'_, VecDeque<Arc<Program>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn extend<'p>(&self, programs: impl Iterator<Item = &'p Arc<Program>>) {
        let mut all = self.lock();
        all.extend(programs.cloned());
        let surplus = all.len().saturating_sub(MOST_RECENT);
        all.drain(..surplus);
    }

    fn take(&self, rng: &mut Rng) -> Option<Arc<Program>> {
        let mut all = self.lock();
        let index = rng.random_range(0..all.len().max(1));
        all.swap_remove_front(index)
    }
}

pub struct Candidates<'s, 't> {
    shared: &'s Shared<'t>,
    rng: Rng,
    /// How many of the corpus's entries have been seen, and those that have yet to run.
    seen: usize,
    entries: Vec<Subject<'t>>,
    ready: Vec<Arc<Program>>,
    /// The calls in which the guest has stopped.
    risky: BTreeSet<CallId>,
}

impl<'s, 't> Candidates<'s, 't> {
    pub fn new(shared: &'s Shared<'t>, seed: u64) -> Self {
        Self {
            shared,
            rng: Rng::seed_from_u64(seed),
            seen: 0,
            entries: Vec::new(),
            ready: Vec::new(),
            risky: BTreeSet::new(),
        }
    }

    /// Entries and recent programs take turns.
    pub fn next(&mut self) -> Option<Arc<Program>> {
        while self.ready.is_empty() {
            let entry = self.next_entry();
            let recent = (self.shared.recent.as_ref()).and_then(|it| it.take(&mut self.rng));
            if entry.is_none() && recent.is_none() {
                return None;
            }
            for program in recent.into_iter().chain(entry) {
                let is_risky = program.calls.iter().any(|it| self.risky.contains(&it.id));
                if !is_risky {
                    self.ready.extend(variants(&program).map(Arc::new));
                }
                // Under kmemleak it would fail another allocation, with who knows what result.
                if !is_risky || !has_fault(&program) {
                    self.ready.push(program);
                }
            }
        }
        self.ready.pop()
    }

    /// The guest stopped in this program. The jobs' guests survived it, or what it was made from.
    pub fn beware_of(&mut self, program: &Program, execution: &Execution) {
        let mut calls = program.calls.iter().zip(&execution.calls);
        self.risky
            .extend(calls.rfind(|it| it.1.entered).map(|it| it.0.id));
    }

    /// The latest first. Each run takes a stored corpus in another order.
    fn next_entry(&mut self) -> Option<Arc<Program>> {
        let mut new = Vec::new();
        for entry in self.shared.search().state.engine.entries_after(self.seen) {
            self.seen += 1;
            if !matches!(entry.state, State::Dormant(_)) {
                new.push(entry.input.clone());
            }
        }
        new.shuffle(&mut self.rng);
        self.entries.append(&mut new);
        self.entries.pop()?.program()
    }
}

fn has_fault(program: &Program) -> bool {
    program.calls.iter().any(|it| it.properties.fail_nth > 0)
}

/// The program with each call made twice; or, if it fails an allocation, with those that may be the
/// same one. kmemleak follows each allocation from a slab with one of its own, which counts too.
fn variants(program: &Program) -> impl Iterator<Item = Program> {
    let changes: &[fn(&mut Properties)] = match has_fault(program) {
        true => &[
            |it| shift_fault(it, 1),
            |it| shift_fault(it, 2),
            |it| shift_fault(it, 3),
        ],
        false => &[|it| it.rerun = it.rerun.max(1)],
    };
    let changed = changes.iter().map(|change| {
        let mut variant = program.clone();
        (variant.calls.iter_mut()).for_each(|call| change(&mut call.properties));
        variant
    });
    changed.filter(move |it| it != program)
}

fn shift_fault(properties: &mut Properties, less: u32) {
    let nth = properties.fail_nth;
    properties.fail_nth = (2 * nth)
        .saturating_sub(less)
        .clamp(nth, Properties::MAX_FAIL_NTH);
}
