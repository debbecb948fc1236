//! Adapting a recording to another build of its program.
//!
//! The new build runs as one mutant, from its first instruction, in a script that holds what the old
//! build met in the world. Each answer is logged as a recording's would be.

mod installed;
mod log;

use core::cell::Cell;

use calltable::{Class, Descriptors, Flow};
use env_protocol::control_block::Ending;
use env_protocol::script::Object;
use env_protocol::{Head, Kind, Lack, Request, flag};
use linux_raw_sys::errno::{EAGAIN, EINTR};
use linux_raw_sys::general::*;
pub use log::{instruction, interrupted, refilled, runs, signal, stopped};

use super::call::{Answer, Call, Halt, fail, give};
use super::{End, progress, raise, recorded, tasks};
use crate::base_replay::script::{self, Event};
use crate::context::Context;
use crate::memory::Program;
use crate::replay::calls;
use crate::space::regions;
use crate::state::{Global, launch};
use crate::{port, sys};

/// How many recorded calls a new build may leave out in a row, and still be found in step.
const LOOKAHEAD: u32 = 256;
/// Where Linux begins to place mappings, downwards, when addresses are not random.
const MAPPINGS_END: u64 = 0x7fff_f7ff_f000;

/// The events after the last fork and the last draw of random bytes that were repeated.
static FORKS: Global<Cell<u32>> = Global::zeroed();
static DRAWS: Global<Cell<u32>> = Global::zeroed();

pub fn is_on() -> bool {
    launch().base_replay.adapts != 0
}

/// Tells the host that the program has asked for something that the recording does not hold.
pub fn lacks(lack: Lack, name: &[u8]) {
    let words = [lack as u64, name.as_ptr() as u64, name.len() as u64];
    port::ask(Request::Lack, &words);
}

/// The program reads a part of the file with this key that the recorded one never saw.
pub fn lacks_bytes(file: u64) {
    let objects = script::table::<Object>(script::contents().objects);
    if let Some(object) = objects.iter().find(|object| object.file == file) {
        lacks(Lack::Bytes, script::bytes(object.path));
    }
}

/// The highest free addresses. The adapted recording's own mutants need the arena.
pub fn place(length: u64) -> Option<u64> {
    let (mut end, length) = (MAPPINGS_END, sys::whole_pages(length));
    while let Some(taken) = regions::within(end.checked_sub(length)?..end).next() {
        end = regions::at(taken.start)?.start;
    }
    Some(end - length)
}

/// Whether the events after this one may depend on the program's having got it.
fn is_input(head: Head) -> bool {
    let Some(call) = calltable::lookup(head.number).filter(|_| head.is(Kind::Call)) else {
        return !head.is(Kind::Thread);
    };
    !sys::failed(head.result)
        && (matches!(call.flow, Flow::In | Flow::Copy { .. })
            || call.class == Class::Task
            || matches!(head.number, __NR_wait4 | __NR_waitid | __NR_rt_sigtimedwait)
            || calltable::descriptors(head.number, &head.args) == Descriptors::Accepts)
}

/// Puts a call in step with the next one like it, unless that would pass over an input.
fn catch_up(call: &mut Call) {
    let cursor = progress::cursor();
    let is_near = |event: &Event| {
        let mut passed = (cursor..event.index).filter_map(script::event);
        event.index - cursor <= LOOKAHEAD
            && event.head().thread == call.thread.number()
            && !passed.any(|passed| is_input(passed.head()))
    };
    call.step = script::later(call.key, cursor).next().filter(is_near);
}

/// The first event like this call that has not been taken from `next`.
fn take_next(call: &Call, next: &Cell<u32>) -> Option<Event> {
    let event = script::later(call.key, next.get().max(progress::branch())).next()?;
    next.set(event.index + 1);
    Some(event)
}

fn fork(call: &mut Call, context: &mut Context) -> Answer {
    let [flags, _, _, child_tid, ..] = call.args;
    if call.step.is_some_and(|event| event.head().has(flag::CHILD)) {
        call.flags = flag::CHILD;
        if call.number == __NR_clone {
            if flags as u32 & CLONE_CHILD_SETTID != 0 {
                give(child_tid, &tasks::pid())?;
            }
            calls::cloned(call.thread, context, &call.head(0));
        }
        return Ok(0);
    }
    let Some(event) = take_next(call, &FORKS) else {
        lacks(Lack::Process, b"");
        return fail(EAGAIN);
    };
    progress::pass(event.index);
    call.child = event.head().child as u32;
    recorded::repeat(call, event)
}

fn choose_answer(call: &mut Call, context: &mut Context) -> Answer {
    if let Some(answer) = installed::answer(call, context) {
        call.step = None;
        return answer;
    }
    if call.step.is_none() {
        catch_up(call);
    }
    let [first, second, third, ..] = call.args;
    match call.number {
        __NR_fork | __NR_vfork => return fork(call, context),
        __NR_clone if first as u32 & CLONE_THREAD == 0 => return fork(call, context),
        // What the peers said may depend on these bytes.
        __NR_getrandom if let Some(event) = take_next(call, &DRAWS) => {
            return recorded::repeat(call, event);
        }
        // The signal that ends a server must wait until its other threads have nothing left to do.
        __NR_rt_sigtimedwait if call.step.is_none() && !call.expired && tasks::count() > 1 => {
            return Err(Halt::Wait(Some(1)));
        }
        __NR_connect if call.precedent().is_none() => {
            let mut address = [0; 128];
            let address = &mut address[..(third as u32).min(128) as usize];
            if crate::memory::read_into(second, address) {
                lacks(Lack::Peer, address);
            }
        }
        _ => {}
    }
    call.answer(context)
}

/// Answers a call, and logs it unless it has to wait.
pub fn answer(call: &mut Call, context: &mut Context) -> Answer {
    // The new build's output need not be the recorded one, even where its calls are.
    progress::stray();
    let before = calltable::before(call.number, &call.args, &Program);
    let stack = context.registers.rsp;
    let answer = match choose_answer(call, context) {
        Err(Halt::Wait(_) | Halt::Sleep(_)) if raise::has_pending(call.thread) => fail(EINTR),
        answer => answer,
    };
    let result = match answer {
        Ok(result) => result,
        Err(Halt::Error(number)) => sys::error(number),
        Err(Halt::Gone | Halt::End(End(Ending::Exit | Ending::Executed | Ending::Signal, _))) => 0,
        Err(_) => return answer,
    };
    log::call(call, &before, result, stack);
    answer
}
