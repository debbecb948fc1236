//! Choosing the next run: the engine's, then follow-up work within its share, then exploring.

use std::sync::Arc;
use std::time::Duration;

use engine::{Loss, Place, Purpose, Scope, Ticket};
use program::Program;

use super::Search;
use super::run::{Mode, Proposal};

/// Proposals between two batches of re-runs. The first re-run of a batch pays for all the cleaning
/// that exploring has put off.
const PROPOSALS_BETWEEN_RERUNS: u64 = 128;
/// Triage needs a batch for each of its runs, which a short campaign could not wait for. So
/// batches start close together, and move one proposal apart for this many calls.
pub(super) const CALLS_PER_STEP_APART: u64 = 128;
/// After this many programs in a row were held back, the next runs without its guilty calls.
const CUT_AFTER: u32 = 4;
/// After this many, nothing else seems to be enabled, and it runs with them.
const RUN_ANYWAY_AFTER: u32 = 256;

/// A run that has been decided on.
pub enum Plan {
    /// The engine's own.
    Rerun(Ticket, Purpose, Arc<Program>),
    /// With the index of its mechanism.
    Proposed(usize, Proposal),
}

impl Plan {
    pub fn program(&self) -> &Arc<Program> {
        match self {
            Self::Rerun(.., program) | Self::Proposed(_, Proposal { program, .. }) => program,
        }
    }

    pub fn mode(&self) -> Mode {
        match self {
            Self::Rerun(..) => Mode::CleanEdges,
            Self::Proposed(_, proposal) => proposal.mode,
        }
    }

    pub(super) fn purpose(&self) -> &'static str {
        match self {
            Self::Rerun(_, Purpose::Triage, _) => "triage",
            Self::Rerun(_, Purpose::Minimise, _) => "minimise",
            Self::Rerun(_, Purpose::Recheck, _) => "recheck",
            Self::Rerun(_, Purpose::Retriage, _) => "retriage",
            Self::Proposed(_, proposal) => proposal.purpose,
        }
    }
}

impl Search<'_> {
    /// As [`Search::plan_for`], for the kernel as it was built.
    pub(super) fn plan(&mut self, place: Place, until_reruns: &mut u64) -> Option<Plan> {
        if self.unplanned == 0 {
            return None;
        }
        let is_retriage = self.state.options.retriage_only;
        let rerun = (*until_reruns == 0 || is_retriage).then(|| self.rerun(place));
        let plan = match rerun.flatten() {
            Some(plan) => plan,
            None if is_retriage => return None,
            None => {
                let apart =
                    PROPOSALS_BETWEEN_RERUNS.min(self.counters.calls / CALLS_PER_STEP_APART);
                *until_reruns = until_reruns.checked_sub(1).unwrap_or(apart);
                let (by, mut proposal) = self.next_allowed();
                if proposal.mode == Mode::NewCode {
                    proposal.mode = Mode::Edges;
                }
                Plan::Proposed(by, proposal)
            }
        };
        self.unplanned -= 1;
        Some(plan)
    }

    pub(super) fn rerun(&mut self, place: Place) -> Option<Plan> {
        let (options, engine) = (self.state.options, &mut self.state.engine);
        let request = if options.setting.guest.blind {
            None
        } else if options.retriage_only {
            engine.next(place, Scope::Retriage)
        } else {
            engine.next(place, Scope::All)
        }?;
        let Some(program) = request.input.program() else {
            engine.lost(request.ticket, Loss::Running, Duration::ZERO);
            return None;
        };
        Some(Plan::Rerun(request.ticket, request.purpose, program))
    }

    /// With the slot of its mechanism, whose share it reserves.
    pub(super) fn next_allowed(&mut self) -> (usize, Proposal) {
        let mut dropped = 0;
        loop {
            let Some((by, mut proposal)) = self.queue.pop_front() else {
                self.fill_queue();
                continue;
            };
            if dropped < RUN_ANYWAY_AFTER
                && let Err(culprit) = self.hold_back(&mut proposal, dropped >= CUT_AFTER)
            {
                (self.slots[by].mechanism).abandon(&proposal, culprit, &mut self.state);
                dropped += 1;
                continue;
            }
            if let Some(share) = &mut self.slots[by].share {
                share.reserve();
            }
            return (by, proposal);
        }
    }

    fn fill_queue(&mut self) {
        while let Some(by) = self.next_turn() {
            if self.ask(by) {
                self.turn = Some(by);
                return;
            }
            if let Some(share) = &mut self.slots[by].share {
                share.skip_turn();
            }
        }
        while self.stock.is_empty() {
            let made = self.order(1).fill();
            self.add_to_stock(made);
        }
        if let Some((by, proposal)) = self.stock.pop_front() {
            self.enqueue(by, proposal);
        }
    }

    /// The mechanism whose share of the time is to be spent now.
    fn next_turn(&mut self) -> Option<usize> {
        let going_on = self.turn.take();
        let share = |by: usize| self.slots[by].share.as_ref();
        let can_go_on = |&by: &usize| share(by).is_some_and(|it| it.can_go_on());
        let can_begin = |&by: &usize| share(by).is_some_and(|it| it.can_begin_turn());
        (going_on.filter(can_go_on)).or_else(|| (0..self.slots.len()).find(can_begin))
    }

    /// Queues what the mechanism proposes, and says whether there was anything.
    fn ask(&mut self, by: usize) -> bool {
        for proposal in self.slots[by].mechanism.propose(&mut self.state) {
            self.enqueue(by, proposal);
        }
        !self.queue.is_empty()
    }

    fn enqueue(&mut self, by: usize, mut proposal: Proposal) {
        if proposal.picked.is_some() {
            for slot in &mut self.slots {
                slot.mechanism.amend(&mut proposal, &mut self.state);
            }
        }
        self.queue.push_back((by, proposal));
    }
}
