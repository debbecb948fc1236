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
use crate::guests::Epoch;
use crate::learned::Counters;
use crate::{Loss, Observation, Program, Purpose};

/// A job ends when its run was the suspect in this many deaths. One death is
/// often the delayed work of an earlier program.
const MAX_KILLS: u32 = 2;

/// A job also ends when this many runs in a row were lost, whoever is to blame.
const MAX_LOSSES: u32 = 8;

/// What jobs may read and change.
pub(crate) struct Context<'a, P> {
    pub corpus: &'a mut Corpus<P>,
    pub counters: &'a mut Counters,
    pub now: Time,
    pub next_epoch: Epoch,
}

impl<P: Program> Context<'_, P> {
    /// Records that an entry's claims rest on runs that have just ended.
    fn claims_are_new(&mut self, index: usize) {
        let slot = &mut self.corpus.slots[index];
        slot.born = self.next_epoch;
        slot.entry.confirmed = false;
        self.corpus.touch(index);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Progress {
    RunAgain,
    Done,
}

pub(crate) enum Task<P> {
    Triage(Triage<P>),
    Minimise(Minimise<P>),
    Recheck(Recheck),
    Retriage(Retriage),
}

/// A task with at most one run in flight.
pub(crate) struct Job<P> {
    task: Task<P>,
    pub purpose: Purpose,
    /// The guest of its previous run.
    pub last_guest: Option<u32>,
    /// What its next run is expected to cost.
    pub estimate: Duration,
    kills: u32,
    losses: u32,
}

impl<P: Program> Job<P> {
    pub fn new(task: Task<P>, purpose: Purpose, estimate: Duration) -> Self {
        Self {
            task,
            purpose,
            last_guest: None,
            estimate,
            kills: 0,
            losses: 0,
        }
    }

    /// The program of its next run.
    pub fn program<'a>(&'a self, corpus: &'a Corpus<P>) -> &'a P {
        match &self.task {
            Task::Triage(task) => task.program(),
            Task::Minimise(task) => task.program(),
            Task::Recheck(task) => &corpus.slots[task.index].entry.program,
            Task::Retriage(task) => &corpus.slots[task.index].entry.program,
        }
    }

    /// Ends the job if others have done its work while it waited.
    pub fn review(&mut self, cx: &mut Context<P>) -> Progress {
        match &mut self.task {
            Task::Triage(task) => task.review(cx),
            _ => Progress::RunAgain,
        }
    }

    pub fn feed(&mut self, run: &Observation, cost: Duration, cx: &mut Context<P>) -> Progress {
        self.losses = 0;
        self.estimate = cost;
        let progress = match &mut self.task {
            Task::Triage(task) => task.feed(run, cost, cx),
            Task::Minimise(task) => task.feed(run, cost, cx),
            Task::Recheck(task) => task.feed(run, cost, cx),
            Task::Retriage(task) => task.feed(run, cost, cx),
        };
        self.shelve_if_done(progress, cx)
    }

    pub fn lose(&mut self, loss: Loss, cx: &mut Context<P>) -> Progress {
        self.losses += 1;
        self.kills += u32::from(loss == Loss::Running);
        let deadly = self.kills >= MAX_KILLS;
        let progress = if deadly || self.losses >= MAX_LOSSES {
            self.abandon(deadly, cx);
            Progress::Done
        } else if let (Task::Minimise(task), Loss::Running) = (&mut self.task, loss) {
            task.killed_guest(cx)
        } else {
            Progress::RunAgain
        };
        self.shelve_if_done(progress, cx)
    }

    fn abandon(&mut self, deadly: bool, cx: &mut Context<P>) {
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

    fn shelve_if_done(&self, progress: Progress, cx: &mut Context<P>) -> Progress {
        if progress == Progress::Done
            && let Task::Minimise(Minimise { index, .. })
            | Task::Recheck(Recheck { index, .. })
            | Task::Retriage(Retriage { index, .. }) = self.task
        {
            cx.corpus.shelve(index, cx.now);
        }
        progress
    }
}
