//! How far a mutant has got: in the recording, and towards its limits.

use core::cell::Cell;
use core::sync::atomic::Ordering::Relaxed;

use env_protocol::Head;
use env_protocol::control_block::{CALLS_PER_MESSAGE, Ending, Report};
use env_protocol::script::SIGNAL_KEY;

use super::{End, Flow};
use crate::base_replay::control_block;
use crate::base_replay::script::{self, Event};
use crate::probes;
use crate::state::Global;

struct Progress {
    branch: Cell<u32>,
    /// The event that it is expected to repeat next.
    cursor: Cell<u32>,
    /// Signals before this event have been delivered. Reading a late message can pass others by.
    signals: Cell<u32>,
    calls: Cell<u32>,
    messages: Cell<u32>,
    strayed: Cell<u32>,
    applied: Cell<u32>,
}

#[unsafe(link_section = ".restored")]
static PROGRESS: Global<Progress> = Global(Progress {
    branch: Cell::new(0),
    cursor: Cell::new(0),
    signals: Cell::new(0),
    calls: Cell::new(0),
    messages: Cell::new(0),
    strayed: Cell::new(0),
    applied: Cell::new(0),
});

pub fn start_at(event: u32) {
    PROGRESS.branch.set(event);
    PROGRESS.cursor.set(event);
    PROGRESS.signals.set(event);
}

/// The next recorded signal that it has not had.
pub fn next_signal() -> Option<Event> {
    script::later(SIGNAL_KEY, PROGRESS.signals.get()).next()
}

pub fn pass_signal(event: u32) {
    PROGRESS.signals.update(|signals| signals.max(event + 1));
    pass(event);
}

pub fn branch() -> u32 {
    PROGRESS.branch.get()
}

pub fn cursor() -> u32 {
    PROGRESS.cursor.get()
}

pub fn calls() -> u32 {
    PROGRESS.calls.get()
}

pub fn expected() -> Option<Event> {
    script::event(cursor())
}

/// Moves on to the event after this one, unless it is behind already.
pub fn pass(event: u32) {
    if event >= cursor() {
        PROGRESS.cursor.set(event + 1);
    }
}

/// Passes the expected event, if it is one that `wanted` accepts.
pub fn take_if(wanted: impl FnOnce(&Head) -> bool) -> Option<Event> {
    expected()
        .filter(|event| wanted(&event.head()))
        .inspect(|event| pass(event.index))
}

/// The call that is being answered is not the recorded one.
pub fn stray() {
    if !has_strayed() {
        PROGRESS.strayed.set(calls() + 1);
    }
}

pub fn has_strayed() -> bool {
    PROGRESS.strayed.get() != 0
}

pub fn apply_edit() {
    PROGRESS.applied.update(|applied| applied + 1);
}

/// The program has been told something that a splice has changed. All splices count as one edit.
pub fn meet_splice() {
    PROGRESS.applied.update(|applied| applied.max(1));
}

/// Whether all so far has been as it was recorded.
pub fn is_faithful() -> bool {
    !has_strayed() && PROGRESS.applied.get() == 0
}

pub fn count_call() -> Flow {
    PROGRESS.calls.update(|calls| calls.saturating_add(1));
    let most = control_block::order()
        .depth
        .saturating_mul(CALLS_PER_MESSAGE);
    match calls() >= most && !probes::is_reporting() {
        true => Err(End(Ending::Calls, 0)),
        false => Ok(()),
    }
}

/// Comes before the message moves, so that the program has dealt with the one before.
pub fn count_message() -> Flow {
    if PROGRESS.messages.get() >= control_block::order().depth && !probes::is_reporting() {
        return Err(End(Ending::Depth, 0));
    }
    PROGRESS.messages.update(|messages| messages + 1);
    Ok(())
}

pub fn fill_in(report: &Report) {
    report.calls.store(calls(), Relaxed);
    report.messages.store(PROGRESS.messages.get(), Relaxed);
    report.strayed.store(PROGRESS.strayed.get(), Relaxed);
    report.applied.store(PROGRESS.applied.get(), Relaxed);
}
