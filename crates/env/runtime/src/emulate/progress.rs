//! How far a mutant has got: in the recording, and towards its limits.

use core::cell::Cell;

use env_protocol::Head;
use env_protocol::control_block::{CALLS_PER_MESSAGE, Counts, Ending};
use env_protocol::script::SIGNAL_KEY;
use zerocopy_derive::FromZeros;

use super::{End, Flow};
use crate::base_replay::control_block;
use crate::base_replay::script::{self, Event};
use crate::probes;
use crate::state::Global;

#[derive(FromZeros)]
struct Position {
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
static POSITION: Global<Position> = Global::zeroed();

/// Makes ready for mutants that branch at an event.
pub fn start_at(event: u32) {
    POSITION.branch.set(event);
    POSITION.cursor.set(event);
    POSITION.signals.set(event);
}

/// The next recorded signal that it has not had.
pub fn next_signal() -> Option<Event> {
    script::later(SIGNAL_KEY, POSITION.signals.get()).next()
}

pub fn pass_signal(event: u32) {
    POSITION.signals.update(|signals| signals.max(event + 1));
    pass(event);
}

pub fn branch() -> u32 {
    POSITION.branch.get()
}

pub fn cursor() -> u32 {
    POSITION.cursor.get()
}

pub fn calls() -> u32 {
    POSITION.calls.get()
}

pub fn expected() -> Option<Event> {
    script::event(cursor())
}

/// Moves on to the event after this one, unless it is behind already.
pub fn pass(event: u32) {
    if event >= cursor() {
        POSITION.cursor.set(event + 1);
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
        POSITION.strayed.set(calls() + 1);
    }
}

pub fn has_strayed() -> bool {
    POSITION.strayed.get() != 0
}

pub fn apply_edit() {
    POSITION.applied.update(|applied| applied + 1);
}

/// The program has been told something that a splice has changed. All splices count as one edit.
pub fn meet_splice() {
    POSITION.applied.update(|applied| applied.max(1));
}

/// Whether all so far has been as it was recorded.
pub fn is_faithful() -> bool {
    !has_strayed() && POSITION.applied.get() == 0
}

pub fn count_call() -> Flow {
    POSITION.calls.update(|calls| calls.saturating_add(1));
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
    if POSITION.messages.get() >= control_block::order().depth && !probes::is_reporting() {
        return Err(End(Ending::Depth, 0));
    }
    POSITION.messages.update(|messages| messages + 1);
    Ok(())
}

pub fn counts() -> Counts {
    Counts {
        calls: calls(),
        messages: POSITION.messages.get(),
        strayed: POSITION.strayed.get(),
        applied: POSITION.applied.get(),
    }
}
