//! Shares the runs out among guests that each keep only some of KCOV's sites.
//!
//! A job uses one guest at a time, in turns. Only the turn of [`Role::NewCode`] asks the mechanisms
//! for proposals. Those that need another role are parked until its turn.

use std::collections::VecDeque;

use engine::Place;
use rand::RngExt;
use rustc_hash::FxHashSet;

use super::mechanisms::SILENT_SITES;
use super::plan::{CALLS_PER_STEP_APART, Plan};
use super::run::{Mode, Proposal};
use super::{Search, silent};

/// The part of the new programs and mutants that report every edge, so that new paths through old
/// code are still found. They do so only while triage has time for them.
const EDGE_SAMPLE: f64 = 1.0 / 32.0;
const SHORT_BACKLOG: usize = 256;
const PARKED_PER_JOB: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Runs everything, on the kernel as it was built.
    AsBuilt,
    /// Keeps only the sites of code that the corpus lacks, and those of the focus.
    NewCode,
    /// Keeps all sites but those of comparisons.
    Edges,
    /// Keeps only the sites of comparisons.
    Comparisons,
}

impl Role {
    pub fn next(self) -> Self {
        match self {
            Self::AsBuilt => Self::AsBuilt,
            Self::NewCode => Self::Comparisons,
            Self::Comparisons => Self::Edges,
            Self::Edges => Self::NewCode,
        }
    }
}

#[derive(Default)]
pub struct Roles {
    pub silent_runs: u64,
    /// Each with the slot of its mechanism, whose share has been reserved.
    for_edges: VecDeque<(usize, Proposal)>,
    for_comparisons: VecDeque<(usize, Proposal)>,
}

impl Roles {
    fn parked(&self) -> usize {
        self.for_edges.len() + self.for_comparisons.len()
    }
}

impl Search<'_> {
    pub fn first_role(&self) -> Role {
        if self.state.is_on(SILENT_SITES.name) {
            Role::NewCode
        } else {
            Role::AsBuilt
        }
    }

    pub fn known_locations(&self) -> FxHashSet<u32> {
        silent::known(&self.state)
    }

    /// `None` when the role has nothing to run for now. `until_reruns` is the guest's own count of
    /// the proposals that go before its next re-runs.
    pub fn plan_for(&mut self, role: Role, place: Place, until_reruns: &mut u64) -> Option<Plan> {
        if self.unplanned == 0 {
            return None;
        }
        let plan = match role {
            Role::AsBuilt => return self.plan(place, until_reruns),
            Role::NewCode => self.plan_for_new_code(until_reruns),
            Role::Comparisons => self.unpark(|roles| &mut roles.for_comparisons),
            Role::Edges => {
                *until_reruns = 1 + self.counters.calls / CALLS_PER_STEP_APART;
                (self.unpark(|roles| &mut roles.for_edges)).or_else(|| self.rerun(place))
            }
        }?;
        self.unplanned -= 1;
        Some(plan)
    }

    fn plan_for_new_code(&mut self, until_reruns: &mut u64) -> Option<Plan> {
        let room = PARKED_PER_JOB * self.state.options.run.jobs as usize;
        *until_reruns = until_reruns.checked_sub(1)?;
        while self.roles.parked() < room && !self.state.options.retriage_only {
            let (by, mut proposal) = self.next_allowed();
            if proposal.mode == Mode::NewCode && self.wants_edges(&proposal) {
                proposal.mode = Mode::Edges;
            }
            match proposal.mode {
                Mode::NewCode => return Some(Plan::Proposed(by, proposal)),
                Mode::Edges | Mode::CleanEdges => &mut self.roles.for_edges,
                Mode::Comparisons => &mut self.roles.for_comparisons,
            }
            .push_back((by, proposal));
        }
        None
    }

    fn wants_edges(&mut self, proposal: &Proposal) -> bool {
        let state = &mut self.state;
        proposal.picked.is_some()
            && state.rng.random_bool(EDGE_SAMPLE)
            && state.engine.summary().triage_backlog < SHORT_BACKLOG
    }

    fn unpark(
        &mut self,
        queue: fn(&mut Roles) -> &mut VecDeque<(usize, Proposal)>,
    ) -> Option<Plan> {
        let (by, proposal) = queue(&mut self.roles).pop_front()?;
        Some(Plan::Proposed(by, proposal))
    }

    /// A guest has stopped, so some of the parked proposals may have to be held back.
    pub(super) fn review_parked(&mut self) {
        let roles = &mut self.roles;
        let parked = Vec::from_iter(
            roles
                .for_edges
                .drain(..)
                .chain(roles.for_comparisons.drain(..)),
        );
        for (by, proposal) in parked.into_iter().rev() {
            self.settle(by, Default::default());
            self.queue.push_front((by, proposal));
        }
    }
}
