//! Finding out what is new in a run's result, and showing it to the mechanisms.

use std::sync::Arc;
use std::time::{Duration, Instant};

use engine::{Loss, Observation, Outcome, location};
use program::Properties;
use vm::Execution;

use super::plan::Plan;
use super::run::{CallRun, Mode, Picked, Proposal, Run};
use super::{Search, silent};
use crate::fuzz::subject::Subject;

/// A new comparison constant, against a call with new edges.
const CONSTANT_REWARD: f64 = 0.25;

impl Search<'_> {
    /// Returns how many sites reported that could be silent.
    pub fn finished(&mut self, plan: Plan, mut execution: Execution, guest: u32) -> u64 {
        self.count(&plan, &execution);
        let (by, mut proposal) = match plan {
            Plan::Proposed(by, proposal) => (by, proposal),
            Plan::Rerun(ticket, ..) => {
                let (engine, time) = (&mut self.state.engine, execution.duration);
                engine.complete(ticket, &observation(execution), time);
                return 0;
            }
        };
        let mut waste = 0;
        if proposal.mode == Mode::NewCode {
            waste = silent::sift(&mut execution, &self.state);
            self.roles.silent_runs += 1;
        }
        let run = self.assess(&proposal, execution, guest);
        for slot in &mut self.slots {
            slot.mechanism.observe(&run, &mut self.state);
        }
        self.state.weights.observe(&run);
        let weights = &self.state.weights;
        let found = run.calls.iter().flat_map(|call| &call.new_code);
        let found = found.filter(|&&it| weights.focus.is_none() || weights.has_in_focus(it));
        (self.state.yields).record(proposal.purpose, found.count(), run.time);
        if !proposal.is_repeat {
            for (index, call) in run.traced() {
                let previous = run.calls[..index].last().map(|it| it.id);
                self.state.history.record(previous, call.id, call.new_edges);
            }
        }
        if let Some(picked) = &proposal.picked {
            self.reward(picked, &run);
            if run.has_new_constants() {
                // It traced comparisons, and has yet to show its edges.
                proposal.mode = Mode::NewCode;
                self.queue.push_front((by, proposal));
            }
        }
        waste
    }

    fn assess<'a>(&mut self, proposal: &'a Proposal, mut ran: Execution, guest: u32) -> Run<'a> {
        let (state, program, time) = (&mut self.state, &proposal.program, ran.duration);
        ran.calls.resize_with(program.calls.len(), Default::default);
        let mut first_seen = Vec::new();
        state.engine.spend(time);
        if proposal.mode == Mode::Comparisons {
            state.constants.runs += 1;
        } else {
            let mut calls = program.calls.iter();
            // With a property or a changed constant, a call does not take its usual time.
            if calls.all(|call| call.properties == Properties::default() && !call.has_pinned()) {
                state.costs.record(self.calls, program, &ran);
            }
            if let Some(parent) = proposal.parent {
                state.engine.time_mutant(parent, time);
            }
            let subject = Subject::new(&state.trees, Arc::clone(program), proposal.delivery);
            let observed = take_observation(&mut ran);
            let novelty = (state.engine).observe(&subject, &observed, time, guest, proposal.parent);
            first_seen = novelty.first_seen;
            for (result, observed) in ran.calls.iter_mut().zip(observed.parts) {
                result.signal = observed.signal;
            }
        }
        let results = program.calls.iter().zip(ran.calls);
        let mut calls = Vec::from_iter(results.map(|(call, result)| CallRun {
            call,
            id: state.weights.uniform.primary(call.id),
            new_edges: 0,
            new_code: Vec::new(),
            new_constants: state.constants.add(&result.comparisons),
            result,
        }));
        for edge in first_seen {
            calls[edge.part].new_edges += 1;
            if edge.new_location {
                calls[edge.part].new_code.push(location(edge.element));
            }
        }
        Run {
            proposal,
            time,
            calls,
        }
    }

    fn reward(&mut self, picked: &Picked, run: &Run<'_>) {
        let is_mutant = run.proposal.parent.is_some();
        if is_mutant && picked.calls.is_empty() {
            return;
        }
        // A mutant's other calls are its parent's.
        let own = (run.calls.iter()).filter(|it| !is_mutant || picked.calls.contains(&it.id));
        let reward = |it: &CallRun<'_>| {
            f64::from(it.new_edges > 0) + CONSTANT_REWARD * it.new_constants as f64
        };
        (self.state.windows).credit(picked.chooser, own.map(reward).sum(), run.time);
    }

    /// The guest stopped before it got to this program.
    pub fn cancelled(&mut self, plan: Plan) {
        self.unplanned += 1;
        match plan {
            Plan::Rerun(ticket, ..) => {
                (self.state.engine).lost(ticket, Loss::Waiting, Duration::ZERO);
            }
            Plan::Proposed(by, proposal) => {
                self.settle(by, Duration::ZERO);
                if proposal.must_run {
                    self.queue.push_front((by, proposal));
                }
            }
        }
    }

    pub(super) fn settle(&mut self, by: usize, time: Duration) {
        if let Some(share) = &mut self.slots[by].share {
            share.settle(time);
        }
    }

    pub(super) fn count(&mut self, plan: &Plan, execution: &Execution) {
        self.unfinished -= 1;
        let (counters, time) = (&mut self.counters, execution.duration);
        counters.first_result.get_or_insert_with(Instant::now);
        let totals = counters.by_purpose.entry(plan.purpose()).or_default();
        *totals = (totals.0 + 1, totals.1 + time);
        for (call, result) in plan.program().calls.iter().zip(&execution.calls) {
            counters.calls_succeeded += u64::from(result.succeeded());
            counters.calls_blocked += u64::from(result.blocked);
            if result.entered {
                let is_32_bit = self.state.target[call.id].compat;
                counters.calls += 1;
                counters.calls_32_bit += u64::from(is_32_bit);
                self.state.weights.count_call(is_32_bit);
            }
        }
        if let Plan::Proposed(by, _) = *plan {
            self.settle(by, time);
        }
        for slot in &mut self.slots {
            if let (Some(share), Plan::Proposed(..)) = (&mut slot.share, plan) {
                let part = if slot.gives_way {
                    self.state.yields.part_for(slot.name)
                } else {
                    1.0
                };
                share.earn(time.mul_f64(part), self.state.windows.amplifies(slot.name));
            }
        }
        if self.state.windows.pass(time) {
            for slot in &mut self.slots {
                slot.mechanism.end_window(&mut self.state);
            }
            self.state.weights.end_window();
            self.state.yields.end_window();
            self.state.history.begin_window();
            self.state.windows.begin();
            self.reweigh();
        }
    }
}

pub fn observation(mut execution: Execution) -> Observation {
    take_observation(&mut execution)
}

/// Leaves the execution without its signal.
fn take_observation(execution: &mut Execution) -> Observation {
    let calls = execution.calls.iter_mut().map(|call| engine::PartResult {
        outcome: match call.result {
            None => Outcome::NotRun,
            Some(_) if call.succeeded() => Outcome::Succeeded,
            Some(_) => Outcome::Failed,
        },
        signal: std::mem::take(&mut call.signal),
    });
    Observation {
        parts: calls.collect(),
    }
}
