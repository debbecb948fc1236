//! State machines that are fed one run at a time.

mod minimise;
mod recheck;
mod retriage;
mod triage;
mod trial;

use std::time::Duration;

pub(crate) use minimise::Minimise;
pub(crate) use recheck::Recheck;
pub(crate) use retriage::Retriage;
pub(crate) use triage::Triage;

use crate::budget::Time;
use crate::corpus::Corpus;
use crate::executors::Epoch;
use crate::learned::Counters;
use crate::{Input, Loss, Observation, Purpose};

/// A job ends when its run was the suspect in this many deaths. One death is
/// often the delayed work of an earlier input.
const MAX_KILLS: u32 = 2;

/// A job also ends when this many runs in a row were lost, whoever is to blame.
const MAX_LOSSES: u32 = 8;

/// What jobs may read and change.
pub(crate) struct Context<'a, I> {
    pub corpus: &'a mut Corpus<I>,
    pub counters: &'a mut Counters,
    pub now: Time,
    pub next_epoch: Epoch,
}

impl<I: Input> Context<'_, I> {
    /// Records that an entry's claims rest on runs that have just ended.
    fn claims_are_new(&mut self, index: usize) {
        let slot = &mut self.corpus.slots[index];
        slot.fresh_epoch = self.next_epoch;
        slot.entry.confirmed = false;
        self.corpus.touch(index);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum JobState {
    RunAgain,
    Done,
}

pub(crate) enum Task<I> {
    Triage(Triage<I>),
    Minimise(Minimise<I>),
    Recheck(Recheck),
    Retriage(Retriage),
}

/// A task with at most one run in flight.
pub(crate) struct Job<I> {
    task: Task<I>,
    pub purpose: Purpose,
    /// The executor of its previous run.
    pub last_executor: Option<u32>,
    /// What its next run is expected to cost.
    pub estimate: Duration,
    kills: u32,
    losses: u32,
}

impl<I: Input> Job<I> {
    pub fn new(task: Task<I>, purpose: Purpose, estimate: Duration) -> Self {
        Self {
            task,
            purpose,
            last_executor: None,
            estimate,
            kills: 0,
            losses: 0,
        }
    }

    /// The input of its next run.
    pub fn input<'a>(&'a self, corpus: &'a Corpus<I>) -> &'a I {
        match &self.task {
            Task::Triage(task) => task.input(),
            Task::Minimise(task) => task.input(),
            Task::Recheck(task) => &corpus.slots[task.index].entry.input,
            Task::Retriage(task) => &corpus.slots[task.index].entry.input,
        }
    }

    /// Ends the job if others have done its work while it waited.
    pub fn review(&mut self, cx: &mut Context<I>) -> JobState {
        match &mut self.task {
            Task::Triage(task) => task.review(cx),
            _ => JobState::RunAgain,
        }
    }

    pub fn feed(&mut self, run: &Observation, cost: Duration, cx: &mut Context<I>) -> JobState {
        self.losses = 0;
        self.estimate = cost;
        let state = match &mut self.task {
            Task::Triage(task) => task.feed(run, cost, cx),
            Task::Minimise(task) => task.feed(run, cost, cx),
            Task::Recheck(task) => task.feed(run, cost, cx),
            Task::Retriage(task) => task.feed(run, cost, cx),
        };
        self.schedule_if_done(state, cx)
    }

    pub fn lose(&mut self, loss: Loss, cx: &mut Context<I>) -> JobState {
        self.losses += 1;
        self.kills += u32::from(loss == Loss::Running);
        let deadly = self.kills >= MAX_KILLS;
        let state = if deadly || self.losses >= MAX_LOSSES {
            self.abandon(deadly, cx);
            JobState::Done
        } else if let (Task::Minimise(task), Loss::Running) = (&mut self.task, loss) {
            task.killed_executor(cx)
        } else {
            JobState::RunAgain
        };
        self.schedule_if_done(state, cx)
    }

    fn abandon(&mut self, deadly: bool, cx: &mut Context<I>) {
        match &mut self.task {
            Task::Triage(task) => task.abandon(deadly, cx),
            Task::Minimise(task) => task.keep_original(cx),
            Task::Recheck(Recheck { index, .. }) | Task::Retriage(Retriage { index, .. }) => {
                if deadly {
                    cx.corpus.make_dormant(*index, crate::Reason::KillsGuest);
                }
            }
        }
    }

    fn schedule_if_done(&self, state: JobState, cx: &mut Context<I>) -> JobState {
        if state == JobState::Done
            && let Task::Minimise(Minimise { index, .. })
            | Task::Recheck(Recheck { index, .. })
            | Task::Retriage(Retriage { index, .. }) = self.task
        {
            cx.corpus.schedule(index, cx.now);
        }
        state
    }
}
