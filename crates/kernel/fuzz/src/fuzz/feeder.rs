//! One job's runs on their way from the search to a guest, and back.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use engine::Place;
use vm::{Execution, Request};

use super::search::{Mode, Plan, Role, Search};
use crate::Calls;

/// Enough to outlast a pause of the host's, and few enough that results come back fresh.
const QUEUED: usize = 64;

pub fn lock<'s, 't>(search: &'s Mutex<Search<'t>>) -> MutexGuard<'s, Search<'t>> {
    // After a panic in one thread, the others still save what they can.
    search.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Feeder<'s, 't> {
    calls: &'t Calls,
    search: &'s Mutex<Search<'t>>,
    until_reruns: u64,
    /// Runs that are planned and not finished, oldest first. The newest may still be in `unsent`.
    pub flights: VecDeque<Plan>,
    pub unsent: VecDeque<Request>,
}

impl<'s, 't> Feeder<'s, 't> {
    pub fn new(calls: &'t Calls, search: &'s Mutex<Search<'t>>) -> Self {
        Self {
            calls,
            search,
            until_reruns: 0,
            flights: VecDeque::new(),
            unsent: VecDeque::new(),
        }
    }

    /// Fills the queue, as far as the role has anything to run.
    pub fn plan(&mut self, role: Role, place: Place) {
        let (calls, planned) = (self.calls, self.flights.len());
        let mut search = lock(self.search);
        if matches!(role, Role::NewCode | Role::AsBuilt) {
            let orders = search.order((QUEUED - planned).min(self.until_reruns as usize));
            drop(search);
            let made = orders.fill();
            search = lock(self.search);
            search.add_to_stock(made);
        }
        while self.flights.len() < QUEUED
            && let Some(plan) = search.plan_for(role, place, &mut self.until_reruns)
        {
            self.flights.push_back(plan);
        }
        drop(search);
        let request = |plan: &Plan| match plan.mode() {
            Mode::NewCode | Mode::Edges => calls.request(plan.program(), false),
            Mode::CleanEdges => calls.request(plan.program(), true),
            Mode::Comparisons => calls.request_comparisons(plan.program()),
        };
        self.unsent
            .extend(self.flights.range(planned..).map(request));
    }

    /// Takes the results of the oldest runs. Returns how many sites reported that could be silent.
    pub fn finish(&mut self, executions: Vec<Execution>, place: Place) -> u64 {
        let mut search = lock(self.search);
        let runs = self.flights.drain(..executions.len()).zip(executions);
        runs.map(|(plan, it)| search.finished(plan, it, place.executor))
            .sum()
    }

    /// The guest stopped before it got to these runs.
    pub fn cancel(&mut self) {
        let mut search = lock(self.search);
        (self.flights.drain(..)).for_each(|plan| search.cancelled(plan));
        self.unsent.clear();
    }
}
