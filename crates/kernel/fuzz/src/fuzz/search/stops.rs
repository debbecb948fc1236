//! What the search makes of a guest that stopped, and of the programs that would stop another.

use std::time::Instant;

use crashlog::Kind;
use engine::Loss;
use program::Program;
use rand::Rng;

use super::forms::Form;
use super::{Origin, Search};
use crate::fuzz::subject::Subject;
use crate::guest::{Cause, Execution, loss};

impl<'t> Search<'t> {
    /// Counts a guest that stopped. Returns false if the user does not want to hear of it.
    pub fn stopped(&mut self, cause: &Cause) -> bool {
        let is_ignored = self.ignores(cause);
        let counters = &mut self.counters;
        counters.guest_restarts += 1;
        if let Some(diagnosis) = cause.diagnosis() {
            *counters.guests_lost.entry(diagnosis.into()).or_default() += 1;
        }
        if let (Cause::Report(report), true) = (cause, is_ignored) {
            *counters.ignored.entry(report.title.clone()).or_default() += 1;
        }
        !is_ignored
    }

    fn ignores(&self, cause: &Cause) -> bool {
        matches!(cause, Cause::Report(report) if self.options.ignores(&report.title))
    }

    /// The guest stopped while it ran this program.
    pub fn lost(
        &mut self,
        origin: Origin,
        subject: &Subject<'t>,
        execution: &Execution,
        cause: &Cause,
    ) {
        self.count(&origin, &subject.ids, execution);
        if let Origin::Import(import) = &origin {
            self.imports.end(import);
        }
        match origin {
            Origin::Engine(ticket, _) => {
                self.engine.lost(ticket, Loss::Running, execution.duration)
            }
            _ => self.engine.spend(execution.duration),
        }
        // A hang costs as much as several boots, and a lost guest has nothing to show for it.
        let (title, at_once) = match cause {
            Cause::Lost(loss::KILLED) => return,
            Cause::Lost(how) => (format!("the guest {how}"), true),
            Cause::Report(it) => (
                it.title.clone(),
                it.kind == Kind::Hang || self.ignores(cause),
            ),
        };
        let (target, program) = (&self.calls.target, subject.program());
        let mut calls = program.calls.iter().zip(&execution.calls);
        // One command says nothing of the others that its description stands for.
        if let Some((call, _)) = calls.rfind(|(_, result)| result.entered)
            && !Form::of(target, call).is_open
        {
            self.costs.record_crash(call);
        }
        let run = (&program, execution);
        (self.holds).strike(target, &title, at_once, run, Instant::now());
    }

    /// The program as it may run, if at all. `is_pressed` once several in a row were dropped.
    pub(super) fn held_back(
        &mut self,
        origin: &Origin,
        program: Program,
        is_pressed: bool,
    ) -> Option<Program> {
        let target = &self.calls.target;
        let barred = (self.holds).barred(target, &program, self.rng.random(), Instant::now());
        let Some(&first) = barred.first() else {
            return Some(program);
        };
        self.counters.programs_held_back += 1;
        let is_worth_the_rest = match origin {
            // Each other copy has a hint of its own, which is tried only once.
            Origin::Hints(copies) => first >= copies.first,
            Origin::Made(_) => is_pressed,
            _ => false,
        };
        let without = |rest: Program, &index: &usize| rest.without_call(target, index);
        (is_worth_the_rest && barred.len() < program.calls.len())
            .then(|| barred.iter().rev().fold(program, without))
    }

    pub fn holds(&self) -> Vec<store::HeldBack> {
        self.holds.report(&self.calls.target, Instant::now())
    }
}
