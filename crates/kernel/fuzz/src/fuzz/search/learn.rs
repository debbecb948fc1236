//! Taking a run's result to each mechanism that it concerns.

use std::sync::Arc;
use std::time::{Duration, Instant};

use engine::{Loss, Observation, Outcome, Sighting, location};
use program::{Manner, Program};
use rand::Rng;
use syzlang::CallId;

use super::chains::Reason;
use super::experiment::{Experiment, Step};
use super::origin::{Made, Making};
use super::seeds::Seed;
use super::shares::Work;
use super::steering::Visit;
use super::windows::{Chooser, Force, Rescue};
use super::{Mechanism, Origin, Search};
use crate::fuzz::subject::Subject;
use crate::guest::Execution;

/// A new comparison constant, against a call with new edges.
const CONSTANT_REWARD: f64 = 0.25;
/// The chance that a call with nothing new becomes a seed, if none of its kind waits.
const RESEED: f64 = 1.0 / 256.0;

/// What one call showed for the first time.
#[derive(Clone, Default)]
struct Finds {
    edges: u32,
    locations: Vec<u32>,
    constants: u64,
}

impl Finds {
    fn reason(&self) -> Option<Reason> {
        match self {
            _ if !self.locations.is_empty() => Some(Reason::ProgramCounter),
            _ if self.edges > 0 => Some(Reason::Edge),
            _ => (self.constants > 0).then_some(Reason::Constant),
        }
    }
}

/// An exploring run that has ended. The lists have an item for each call.
struct Run {
    program: Arc<Program>,
    execution: Execution,
    leads: Vec<CallId>,
    finds: Vec<Finds>,
}

impl Run {
    fn has_new_edges(&self) -> bool {
        self.finds.iter().any(|finds| finds.edges > 0)
    }

    fn has_new_code(&self) -> bool {
        self.finds.iter().any(|finds| !finds.locations.is_empty())
    }

    fn seed(&self, call: usize) -> Seed {
        let results = self.execution.calls.iter().rev();
        Seed {
            program: Arc::clone(&self.program),
            call,
            successes: results.fold(0, |bits, it| bits << 1 | u64::from(it.succeeded())),
            lead: self.leads[call],
            turns: 0,
        }
    }
}

impl<'t> Search<'t> {
    /// `program` is that of an exploring run.
    pub fn finished(
        &mut self,
        origin: Origin,
        subject: &Subject<'t>,
        program: Program,
        mut execution: Execution,
        guest: u32,
    ) {
        let cost = execution.duration;
        self.count(&origin, &subject.ids, &execution);
        if let Origin::Engine(ticket, _) = origin {
            return self.engine.complete(ticket, &observation(execution), cost);
        }
        let program = match origin {
            Origin::Import(_) => subject.program(),
            _ => program,
        };
        execution
            .calls
            .resize_with(program.calls.len(), Default::default);
        let lead = |&id: &CallId| self.explorer.uniform.primary(id);
        let mut run = Run {
            leads: subject.ids.iter().map(lead).collect(),
            finds: vec![Finds::default(); program.calls.len()],
            program: Arc::new(program),
            execution,
        };
        if origin.compares() {
            self.learn_comparisons(&origin, &mut run);
        } else {
            self.learn_edges(&origin, subject, &mut run, guest);
        }
        let won = run.has_new_edges();
        match origin {
            Origin::Engine(..) => {}
            Origin::Made(made) => self.credit(made, &run),
            Origin::Trace(copies) => {
                let won = run.finds.iter().any(|finds| finds.constants > 0);
                self.hints.seeds.charge(copies.lead, cost, won);
            }
            Origin::Hints(copies) => {
                self.hints
                    .seeds
                    .charge(copies.lead, cost, run.has_new_code());
                let figures = &mut self.hints.figures;
                for (call, finds) in run.program.calls.iter().zip(&run.finds).skip(copies.first) {
                    figures.tried += 1;
                    figures.won += u64::from(finds.edges > 0);
                    figures.numbers_discovered +=
                        u64::from(call.has_pinned() && !finds.locations.is_empty());
                }
            }
            Origin::Burst(lead) => {
                self.bursts.seeds.charge(lead, cost, run.has_new_code());
                let ended = run.execution.calls.last().is_some_and(|it| it.entered);
                self.bursts.figures.count(ended, won);
            }
            Origin::Fault(seed) => {
                self.faults
                    .seeds
                    .charge(seed.lead, cost, run.has_new_code());
                let failures = (0..run.leads.len())
                    .filter(|&call| run.program.calls[call].manner.fail_nth > 0)
                    .map(|call| {
                        (
                            run.execution.calls[call].fault_injected,
                            run.finds[call].edges > 0,
                        )
                    });
                self.faults.finished(seed, failures);
            }
            Origin::Race { .. } => {
                let mut calls = run.program.calls.iter().zip(&run.execution.calls);
                let raced = calls.any(|(call, result)| call.manner.concurrent && result.entered);
                self.races.count(raced, won);
            }
            Origin::Experiment(experiment) => self.advance(experiment, &run.execution),
            Origin::Import(import) => self.imports.end(&import),
        }
    }

    fn learn_comparisons(&mut self, origin: &Origin, run: &mut Run) {
        self.engine.spend(run.execution.duration);
        self.hints.begin_trace();
        for (call, result) in run.execution.calls.iter().enumerate() {
            run.finds[call].constants = self.hints.learn(&result.comparisons);
        }
        if let Origin::Trace(copies) = *origin {
            let (target, most) = (&self.calls.target, self.costs.repeats(copies.lead));
            (self.hints).harvest(target, &run.program, &run.execution.calls, copies, most);
            return;
        }
        for call in (0..run.leads.len()).filter(|&call| run.finds[call].constants > 0) {
            if !self.hints.seeds.is_waiting(run.leads[call]) {
                self.hints.seeds.push(run.seed(call));
            }
        }
    }

    fn learn_edges(&mut self, origin: &Origin, subject: &Subject<'t>, run: &mut Run, guest: u32) {
        let (target, table) = (&self.calls.target, &self.explorer.uniform);
        let mut calls = run.program.calls.iter();
        // A manner's or a changed constant's time is not what the call costs as a rule.
        if calls.all(|call| call.manner == Manner::default() && !call.has_pinned()) {
            self.costs.record(self.calls, &subject.ids, &run.execution);
        }
        (self.tally).record(target, table, &run.program, &run.execution);
        if let Some((steering, focus)) = self.steering.as_mut().zip(self.focus.as_ref()) {
            let calls = run.leads.iter().zip(&run.execution.calls);
            let visits = calls.flat_map(|(&call, result)| {
                result.signal.iter().filter_map(move |&edge| {
                    Some(Visit {
                        call,
                        function: focus.function_of(location(edge))?,
                        closeness: focus.closeness(location(edge)),
                    })
                })
            });
            steering.record(visits, is_unsteered(origin));
        }

        let cost = run.execution.duration;
        let observed = take_observation(&mut run.execution);
        let novelty = (self.engine).observe(subject, &observed, cost, guest, origin.parent());
        for (result, observed) in run.execution.calls.iter_mut().zip(observed.calls) {
            result.signal = observed.signal;
        }
        for Sighting {
            call,
            element,
            new_location,
        } in novelty.first_seen
        {
            let finds = &mut run.finds[call];
            finds.edges += 1;
            finds
                .locations
                .extend(new_location.then(|| location(element)));
        }
        for call in (0..run.leads.len()).filter(|&call| run.execution.calls[call].entered) {
            self.learn_call(origin, run, call);
        }
    }

    fn learn_call(&mut self, origin: &Origin, run: &Run, index: usize) {
        let (call, result) = (&run.program.calls[index], &run.execution.calls[index]);
        let (lead, finds) = (run.leads[index], &run.finds[index]);
        let cause = match origin {
            Origin::Hints(_) => Some(Rescue::Hints),
            Origin::Fault(_) => Some(Rescue::Faults),
            Origin::Made(made) if made.chooser == Chooser::Replay => Some(Rescue::Replay),
            _ => (self.explorer.history.is_stale(lead)).then_some(Rescue::ColdSkipped),
        };
        self.windows.found(finds.locations.len() as u64, cause);
        if call.manner.remote {
            let (succeeded, won) = (result.succeeded(), finds.edges > 0);
            (self.remote).finished(lead, succeeded, result.deferred_work, won);
        }
        let mut so_far = run.program.calls[..=index].iter();
        // Without its descriptor, a call does not get as far as its other arguments.
        if result.errno() != Some(libc::EBADF)
            && so_far.all(|it| it.manner.fail_nth == 0 && !it.manner.concurrent)
        {
            self.sow(run, index);
        }
        // Repeats of one program say nothing new about its calls.
        if !matches!(
            origin,
            Origin::Made(_) | Origin::Hints(_) | Origin::Burst(_)
        ) {
            return;
        }
        let previous = index.checked_sub(1).map(|index| run.leads[index]);
        self.explorer.history.record(previous, lead, finds.edges);
        if finds.edges > 0 && result.succeeded() && self.has(Mechanism::Arguments) {
            self.explorer.good.keep(call);
        }
        if !finds.locations.is_empty()
            && self.learns_relations()
            && !self.explorer.relations.explains(&run.leads[..index], lead)
            && let Some(experiment) = Experiment::new(
                &run.program,
                &run.leads,
                index,
                &run.execution,
                finds.locations.clone(),
            )
        {
            self.explorer.relations.queue(Box::new(experiment));
        }
    }

    /// Offers a call to hints, bursts and fault injection: when it reached new code, when it is the
    /// first of its kind, and now and then, since a resumed campaign finds little that is new.
    fn sow(&mut self, run: &Run, call: usize) {
        let lead = run.leads[call];
        let is_new = !run.finds[call].locations.is_empty();
        let is_lucky = self.rng.random_bool(RESEED);
        let takers = [
            (Mechanism::Hints, &mut self.hints.seeds),
            (Mechanism::Bursts, &mut self.bursts.seeds),
            (Mechanism::Faults, &mut self.faults.seeds),
        ];
        for (_, seeds) in takers.into_iter().filter(|it| self.on.contains(&it.0)) {
            if is_new || !seeds.has_had(lead) || is_lucky && !seeds.is_waiting(lead) {
                seeds.push(run.seed(call));
            }
        }
    }

    fn credit(&mut self, made: Made, run: &Run) {
        let (target, time) = (&self.calls.target, run.execution.duration);
        let is_mutant = matches!(made.making, Making::Mutate { .. });
        // A mutant's other calls are its parent's.
        let own = |(lead, _): &(&CallId, &Finds)| !is_mutant || made.chosen.contains(lead);
        let reward =
            |finds: &Finds| f64::from(finds.edges > 0) + CONSTANT_REWARD * finds.constants as f64;
        if !is_mutant || !made.chosen.is_empty() {
            let rewards = run.leads.iter().zip(&run.finds).filter(own);
            let reward = rewards.map(|(_, finds)| reward(finds)).sum();
            self.windows.credit(made.chooser, reward, time);
        }

        let reasons = run.finds.iter().zip(&run.leads);
        let best = reasons.filter_map(|(finds, &lead)| Some((finds.reason()?, lead)));
        let best = best.min_by_key(|it| it.0);
        let chains = &mut self.explorer.chains;
        match &made.making {
            Making::Generate => {}
            Making::Mutate { .. } if made.compares => {}
            Making::Mutate { mutators, .. } => {
                (self.explorer.mutators).record(mutators, run.has_new_edges(), time);
            }
            Making::Chain => chains.figures.generated += 1,
            Making::Replay => {
                chains.figures.replayed += 1;
                best.inspect(|_| chains.won_on_replay(target, &run.program));
            }
        }
        if let (Making::Chain | Making::Replay, Some((reason, call))) = (&made.making, best)
            && self.on.contains(&Mechanism::Replay)
            && run.program.calls.len() <= program::LONGEST_CHAIN
        {
            chains.offer(target, &run.program, reason, call);
        }
        if made.compares && best.is_some() {
            let made = Made {
                compares: false,
                ..made
            };
            // It has yet to show its edges.
            let again = (Origin::Made(made), Program::clone(&run.program));
            self.postponed.push(again);
        }
    }

    fn advance(&mut self, mut experiment: Box<Experiment>, execution: &Execution) {
        let signal = execution.calls.last().map_or(&[][..], |call| &call.signal);
        let relations = &mut self.explorer.relations;
        match experiment.feed(signal) {
            Step::RunAgain => return relations.queue(experiment),
            Step::Confirmed(relation) => relations.add(relation),
            Step::Refuted => {}
        }
        relations.tested += 1;
    }

    /// The guest stopped before it got to this program.
    pub fn cancelled(&mut self, origin: Origin, program: Program) {
        self.unplanned += 1;
        if let Some(work) = origin.work() {
            self.shares.settle(work, Duration::ZERO);
        }
        match origin {
            Origin::Engine(ticket, _) => self.engine.lost(ticket, Loss::Waiting, Duration::ZERO),
            Origin::Made(_) | Origin::Burst(_) | Origin::Race { .. } => {}
            Origin::Import(import) => self.imports.put_back(import),
            // These are tried only once or twice, so they must not go untried.
            Origin::Trace(_) | Origin::Hints(_) | Origin::Fault(_) | Origin::Experiment(_) => {
                self.postponed.push((origin, program));
            }
        }
    }

    pub(super) fn count(&mut self, origin: &Origin, ids: &[CallId], execution: &Execution) {
        self.unfinished -= 1;
        let (counters, time) = (&mut self.counters, execution.duration);
        counters.first_result.get_or_insert_with(Instant::now);
        let totals = counters.by_purpose.entry(origin.purpose()).or_default();
        *totals = (totals.0 + 1, totals.1 + time);
        for (&id, call) in ids.iter().zip(&execution.calls) {
            counters.calls += u64::from(call.entered);
            counters.calls_succeeded += u64::from(call.succeeded());
            counters.calls_blocked += u64::from(call.blocked);
            counters.calls_32_bit += u64::from(call.entered && self.calls.target[id].compat);
        }
        if let Some(work) = origin.work() {
            self.shares.settle(work, time);
        }
        let amplified = match self.windows.current {
            Chooser::Forced(Force::Amplify(Rescue::Hints)) => Some(Work::Hints),
            Chooser::Forced(Force::Amplify(Rescue::Faults)) => Some(Work::Faults),
            _ => None,
        };
        self.shares.pass(time, amplified);
        if self.windows.pass(time) {
            self.begin_window();
        }
    }
}

/// Whether neither the focus nor the corpus had a say in the program.
fn is_unsteered(origin: &Origin) -> bool {
    matches!(
        origin,
        Origin::Made(Made {
            making: Making::Generate | Making::Chain,
            chooser: Chooser::Exploration,
            ..
        })
    )
}

pub fn observation(mut execution: Execution) -> Observation {
    take_observation(&mut execution)
}

/// Leaves the execution without its signal.
fn take_observation(execution: &mut Execution) -> Observation {
    let calls = execution.calls.iter_mut().map(|call| engine::CallResult {
        outcome: match call.result {
            None => Outcome::NotRun,
            Some(_) if call.succeeded() => Outcome::Succeeded,
            Some(_) => Outcome::Failed,
        },
        signal: std::mem::take(&mut call.signal),
    });
    Observation {
        calls: calls.collect(),
    }
}
