//! What the search makes of a guest that stopped, and of the programs that would stop another.

use std::sync::Arc;
use std::time::Instant;

use engine::Loss;
use rand::RngExt;
use vm::crashlog::Kind;
use vm::{Cause, Execution, loss};

use super::Search;
use super::forms::Form;
use super::plan::Plan;
use super::run::Proposal;
use crate::figures::HeldBack;

impl Search<'_> {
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
        matches!(cause, Cause::Report(report) if self.state.options.ignores(&report.title))
    }

    /// The guest stopped while it ran this program.
    pub fn lost(&mut self, plan: &Plan, execution: &Execution, cause: &Cause) {
        self.count(plan, execution);
        let (state, time) = (&mut self.state, execution.duration);
        match plan {
            Plan::Rerun(ticket, ..) => state.engine.lost(*ticket, Loss::Running, time),
            Plan::Proposed(by, proposal) => {
                state.engine.spend(time);
                let last = execution.calls.iter().rposition(|call| call.entered);
                (self.slots[*by].mechanism).abandon(proposal, last.unwrap_or(0), state);
            }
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
        let (target, program) = (self.state.target, &**plan.program());
        let mut calls = program.calls.iter().zip(&execution.calls);
        // One command says nothing of the others that its description stands for.
        if let Some((call, _)) = calls.rfind(|(_, result)| result.entered)
            && !Form::of(target, call).is_open
        {
            self.state.costs.record_crash(call);
        }
        let run = (program, execution);
        (self.holds).strike(target, &title, at_once, run, Instant::now());
        self.review_parked();
    }

    /// Takes the calls that are held back out of the proposal, if the rest is worth a run.
    /// Otherwise returns the index of the first. `is_pressed` once several in a row were dropped.
    pub(super) fn hold_back(
        &mut self,
        proposal: &mut Proposal,
        is_pressed: bool,
    ) -> Result<(), usize> {
        let (target, program) = (self.state.target, &proposal.program);
        let barred = (self.holds).barred(target, program, self.state.rng.random(), Instant::now());
        let Some(&first) = barred.first() else {
            return Ok(());
        };
        self.counters.programs_held_back += 1;
        let is_worth_the_rest = proposal.separate_from.is_some_and(|from| first >= from)
            || proposal.picked.is_some() && is_pressed;
        if !is_worth_the_rest || barred.len() == program.calls.len() {
            return Err(first);
        }
        proposal.program = Arc::new(program.with_calls(target, |call| !barred.contains(&call)));
        Ok(())
    }

    pub fn holds(&self) -> Vec<HeldBack> {
        self.holds.report(&self.calls.target, Instant::now())
    }
}
