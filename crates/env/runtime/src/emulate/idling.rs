//! Telling a mutant that waits for input from one that hangs.
//!
//! A mutant that gets no further in the recording, and keeps pausing, waits for something that will
//! never come. One that keeps making calls without a pause runs into its timeout.

use core::cell::Cell;

use calltable::Descriptors;
use env_protocol::control_block::{Ending, UNLIMITED};
use env_protocol::{Head, Kind};
use linux_raw_sys::errno::{EAGAIN, ECHILD};
use linux_raw_sys::general::{__NR_futex, __NR_sched_yield};

use super::call::{Call, key_of};
use super::{End, Flow, progress, tasks};
use crate::base_replay::{control_block, script};
use crate::context::Context;
use crate::state::Global;
use crate::sys::error;

/// After so many calls without a pause, the sleeps and waits of the other threads end.
const BUSY_CALLS: u32 = 512;
/// The recorded program was busy if so many events in a row neither took input nor waited for any.
const BUSY_EVENTS: u32 = 64;

#[derive(Clone, Copy)]
pub enum Pause {
    /// A wait for input has timed out.
    Wait,
    Sleep,
    /// A call that does not block has found nothing.
    Poll,
}

impl Pause {
    /// How many a mutant may make, beyond those that are left of the recording's.
    fn allowance(self) -> u32 {
        match self {
            Self::Wait => 2,
            _ if control_block::order().depth != UNLIMITED => u32::MAX,
            Self::Sleep => 128,
            Self::Poll => 1024,
        }
    }
}

/// What a mutant has done since it last got further in the recording.
#[derive(Clone, Copy)]
struct Stall {
    cursor: u32,
    /// The mutant's count of calls at the start, and when time last passed.
    began: u32,
    time_passed: u32,
    /// By [`Pause`]: how many it has made, and how many like them the recording has left.
    pauses: [u32; 3],
    recorded: [u32; 3],
}

#[unsafe(link_section = ".restored")]
static STALL: Global<Cell<Option<Stall>>> = Global(Cell::new(None));

fn stall() -> Stall {
    let cursor = progress::cursor();
    let current = STALL.get().filter(|stall| stall.cursor == cursor);
    let stall = current.unwrap_or(Stall {
        cursor,
        began: progress::calls(),
        time_passed: progress::calls(),
        pauses: [0; 3],
        recorded: [0; 3],
    });
    STALL.set(Some(stall));
    stall
}

pub fn allows(pause: Pause) -> bool {
    let (stall, kind) = (stall(), pause as usize);
    stall.pauses[kind] < pause.allowance().saturating_add(stall.recorded[kind])
}

/// Counts a pause at the call where the running thread stands.
pub fn count(pause: Pause, context: &Context) -> Flow {
    let (number, args) = context.call();
    count_at(pause, || key_of(number, &args))
}

fn count_at(pause: Pause, key: impl FnOnce() -> u64) -> Flow {
    if !allows(pause) {
        return Err(End(Ending::Idle, 0));
    }
    let (mut stall, kind) = (stall(), pause as usize);
    stall.pauses[kind] += 1;
    if stall.pauses[kind] == pause.allowance() {
        let alike = script::later(key(), stall.cursor);
        stall.recorded[kind] = alike.filter(|event| event.head().result <= 0).count() as u32;
    }
    if !matches!(pause, Pause::Poll) {
        stall.time_passed = progress::calls();
    }
    STALL.set(Some(stall));
    Ok(())
}

/// Takes note of a call that was not the recorded one.
pub fn answered(call: &Call, result: i64) -> Flow {
    let waits = || calltable::lookup(call.number).is_some_and(|it| it.awaits_descriptors());
    let found_nothing = match call.number {
        __NR_futex => false,
        __NR_sched_yield => tasks::count() > 1,
        _ if result == 0 => !call.expired && waits(),
        _ => result == error(EAGAIN) || result == error(ECHILD),
    };
    match found_nothing {
        true => count_at(Pause::Poll, || call.key),
        false => Ok(()),
    }
}

/// Time stands still while any thread runs, but a busy thread may be waiting for one that sleeps.
/// True once for each long stretch of calls.
pub fn lets_time_pass() -> bool {
    let (stall, time_passed) = (stall(), progress::calls());
    let is_due = time_passed - stall.time_passed >= BUSY_CALLS;
    if is_due {
        STALL.set(Some(Stall {
            time_passed,
            ..stall
        }));
    }
    is_due
}

/// A program that made calls until a signal stopped it does not hang when its mutant does the
/// same. So the mutant gets that signal, once it has made more calls than the recording has left.
pub fn stop_as_recorded() -> Flow {
    if !progress::calls().is_multiple_of(BUSY_CALLS) {
        return Ok(());
    }
    let (stall, events) = (stall(), script::events());
    let next = progress::next_signal().or_else(|| script::event(events.wrapping_sub(1)));
    let Some(event) = next.filter(|event| {
        progress::calls() - stall.began > event.index.saturating_sub(stall.cursor) + BUSY_CALLS
            && was_busy_before(event.index)
    }) else {
        return Ok(());
    };
    let head = event.head();
    match Kind::from_number(head.kind) {
        Some(Kind::End) if head.number != 0 => return Err(End(Ending::Exit, 128 + head.number)),
        Some(Kind::Signal) => {
            progress::pass_signal(event.index);
            if let Some(thread) = tasks::numbered(head.thread) {
                thread.emulated.add_pending(head.number);
            }
        }
        _ => {}
    }
    Ok(())
}

fn was_busy_before(event: u32) -> bool {
    let wants_input = |head: Head| {
        let call = calltable::lookup(head.number).filter(|_| head.is(Kind::Call));
        call.is_some_and(|call| {
            call.flow == calltable::Flow::In
                || calltable::descriptors(head.number, &head.args) == Descriptors::Accepts
                || call.awaits_descriptors()
        })
    };
    let before = (event.saturating_sub(BUSY_EVENTS)..event).filter_map(script::event);
    !before.map(|event| event.head()).any(wants_input)
}
