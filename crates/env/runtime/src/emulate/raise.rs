//! A mutant's signals: its faults, those that it sends itself, and the recorded ones.

use env_protocol::control_block::Ending;
use env_protocol::{Kind, flag};
use linux_raw_sys::errno::{EINVAL, ESRCH};
use linux_raw_sys::general::*;

use super::call::{Answer, Call, fail};
use super::{End, Flow, adapt, paths, progress, tasks};
use crate::base_replay::script::Event;
use crate::context::{Context, Info};
use crate::replay::threads;
use crate::signals::{self, Effect};
use crate::state::Thread;
use crate::sys::bit;

/// The signals that show a bug.
const CRASHES: u64 = bit(SIGILL)
    | bit(SIGTRAP)
    | bit(SIGABRT)
    | bit(SIGBUS)
    | bit(SIGFPE)
    | bit(SIGSEGV)
    | bit(SIGSYS);

const MSG_NOSIGNAL: u32 = 0x4000;

fn death(signal: u32) -> End {
    match CRASHES & bit(signal) {
        0 => End(Ending::Exit, 128 + signal),
        _ => End(Ending::Signal, signal),
    }
}

fn deliver(context: &mut Context, info: &Info) -> Flow {
    match signals::effect(info.signal) {
        Effect::Fatal => Err(death(info.signal)),
        Effect::Handled if !signals::enter_handler(threads::current(), context, info) => {
            Err(death(SIGSEGV))
        }
        _ => Ok(()),
    }
}

pub fn fault(context: &mut Context, info: &Info) -> Flow {
    let masked = threads::current().blocks(info.signal);
    if masked || signals::effect(info.signal) != Effect::Handled {
        return Err(death(info.signal));
    }
    let here = context.registers.rip;
    if progress::take_if(|head| head.has(flag::FAULT) && head.args[0] == here).is_none() {
        paths::HAS_FAULTED.set(true);
    }
    adapt::signal(context, info, true);
    deliver(context, info)
}

/// Delivers a recorded signal to the running thread.
pub fn repeat(context: &mut Context, event: Event) -> Flow {
    let first = event.pieces().next();
    let info: Info = first.map(|piece| piece.value()).unwrap_or_default();
    progress::pass_signal(event.index);
    threads::current().emulated.remove_pending(info.signal);
    adapt::signal(context, &info, false);
    deliver(context, &info)
}

pub fn has_pending(thread: &Thread) -> bool {
    thread.emulated.pending.get() & !thread.mask.get() != 0
}

/// Delivers a signal that the program has sent itself, if the running thread lets one in.
pub fn deliver_pending(context: &mut Context) -> Flow {
    let thread = threads::current();
    if !has_pending(thread) {
        return Ok(());
    }
    let signal = (thread.emulated.pending.get() & !thread.mask.get()).trailing_zeros() + 1;
    let info = Info {
        signal,
        code: SI_TKILL,
        address: tasks::pid().into(),
        ..Info::default()
    };
    thread.emulated.remove_pending(info.signal);
    if let Some(event) =
        progress::take_if(|head| head.is(Kind::Signal) && head.number == info.signal)
    {
        progress::pass_signal(event.index);
    }
    adapt::signal(context, &info, false);
    deliver(context, &info)
}

/// The signal that comes with `EPIPE`. Most programs die of it, and never see the error.
pub fn broken_pipe(call: &Call) -> Flow {
    let flags = calltable::message_flags(call.number, &call.args);
    let masked = call.thread.blocks(SIGPIPE);
    match signals::effect(SIGPIPE) {
        _ if masked || flags & MSG_NOSIGNAL != 0 => {}
        Effect::Fatal => return Err(death(SIGPIPE)),
        Effect::Handled => call.thread.emulated.add_pending(SIGPIPE),
        _ => {}
    }
    Ok(())
}

/// No signal reaches another process.
pub fn send(call: &mut Call) -> Answer {
    let [first, second, third, ..] = call.args.map(|arg| arg as u32);
    let named = |tid: u32| tasks::from(0).find(|thread| thread.emulated.tid.get() == tid);
    let (signal, receiver) = match call.number {
        __NR_tkill => (second, named(first)),
        __NR_tgkill | __NR_rt_tgsigqueueinfo => (third, named(second)),
        _ if first == 0 || first == tasks::pid() => {
            let mut threads = tasks::from(call.thread.number());
            let willing = threads.find(|thread| !thread.blocks(second));
            (second, willing.or(Some(call.thread)))
        }
        _ => (second, None),
    };
    let Some(receiver) = receiver else {
        return (call.precedent()).map_or(fail(ESRCH), |event| Ok(event.head().result));
    };
    let masked = receiver.blocks(signal);
    match signal {
        0 | SIGSTOP => {}
        65.. => return fail(EINVAL),
        _ if !masked && signals::effect(signal) == Effect::Fatal => {
            return Err(death(signal).into());
        }
        _ => receiver.emulated.add_pending(signal),
    }
    Ok(0)
}
