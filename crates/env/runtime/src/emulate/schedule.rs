//! Which of a mutant's threads runs next, and what happens when none can.
//!
//! A thread that has to wait just stays at its call, which is tried again at its next turn.

use core::cell::Cell;

use env_protocol::control_block::Ending;
use env_protocol::place::PAGE;
use env_protocol::script::LOOP_SKIP_KEY;
use env_protocol::{Kind, flag};
use linux_raw_sys::errno::EINTR;
use linux_raw_sys::general::*;

use super::call::{Call, Halt, key_of};
use super::idling::{self, Pause};
use super::{End, Flow, adapt, clock, paths, progress, raise, take_effect, tasks};
use crate::base_replay::script;
use crate::context::Context;
use crate::probes;
use crate::replay::threads;
use crate::signals::{self, Effect};
use crate::state::{Global, Thread};
use crate::sys::error;

/// A thread that is out of step lets the others run after this many calls.
const TURN: u32 = 32;

#[unsafe(link_section = ".restored")]
static STRAYED_CALLS: Global<Cell<u32>> = Global::zeroed();
/// How many calls the mutant had made at the last tick.
#[unsafe(link_section = ".restored")]
static CALLS_AT_TICK: Global<Cell<Option<u32>>> = Global(Cell::new(None));

/// What became of an attempt to answer a thread's call.
enum Tried {
    Runs,
    Gone,
    /// It waits for input, for at most so many nanoseconds.
    Waits(Option<u64>),
    Sleeps(u64),
}

/// Answers calls until the program has to run.
pub fn resume(context: &mut Context) -> Flow {
    let yields = context.call().0 == __NR_sched_yield || STRAYED_CALLS.get() >= TURN;
    adapt::stopped();
    idling::stop_as_recorded()?;
    run(context, yields, yields && idling::lets_time_pass())
}

/// A thread that has run for a whole tick without a call may be waiting for another, or for a signal.
/// The recording ends such a loop with a loop skip, whose memory would wipe out the mutation. So
/// here the loop really runs, and is interrupted. Where a tick falls is chance, so any other loop
/// is left alone until the mutant `is_late`.
pub fn ticked(context: &mut Context, is_late: bool) -> Flow {
    // No replay could find the place of a tick again.
    if adapt::is_on() {
        return Ok(());
    }
    if is_late && raise::has_pending(threads::current()) {
        return raise::deliver_pending(context);
    }
    if CALLS_AT_TICK.replace(Some(progress::calls())) != Some(progress::calls()) {
        return Ok(());
    }
    let here = context.registers.rip;
    let is_due = |skip: &script::Event| {
        skip.index == progress::cursor() || skip.head().args[0].abs_diff(here) < PAGE
    };
    let next = script::later(LOOP_SKIP_KEY, progress::cursor()).next();
    match next.filter(is_due) {
        Some(skip) => progress::pass(skip.index),
        None if is_late => {}
        None => return Ok(()),
    }
    run(context, true, is_late)
}

/// With `time_passes`, the first thread that sleeps or waits for a time is woken.
fn run(context: &mut Context, yields: bool, time_passes: bool) -> Flow {
    // Another thread's code must not be taken for the loop of a hang.
    let time_passes = time_passes && tasks::count() > 1 && !probes::seeks_loop();
    let mut first = match follow_recording(context, yields)? {
        Some(thread) => thread.number(),
        None if yields => {
            STRAYED_CALLS.set(0);
            threads::current().number() + 1
        }
        None => threads::current().number(),
    };
    'round: loop {
        // The shortest sleep, and the shortest wait that has a timeout.
        let (mut sleep, mut wait) = (None, None);
        for thread in tasks::from(first) {
            threads::switch(context, thread.number());
            match attempt(context, false)? {
                Tried::Runs => return Ok(()),
                // Another may be waiting to join it.
                Tried::Gone => {
                    first = follow_recording(context, false)?.map_or(first, Thread::number);
                    continue 'round;
                }
                Tried::Waits(Some(time)) | Tried::Sleeps(time) if time_passes => {
                    clock::let_pass(time);
                    return attempt(context, true).map(drop);
                }
                Tried::Sleeps(time) if idling::allows(Pause::Sleep) => {
                    keep_shorter(&mut sleep, time, thread)
                }
                Tried::Waits(Some(time)) | Tried::Sleeps(time) => {
                    keep_shorter(&mut wait, time, thread)
                }
                Tried::Waits(None) => {}
            }
        }
        // Sleeps end first. Then comes what is left of the signals, and only then do waits time out.
        if sleep.is_none() && interrupt(context)? {
            return Ok(());
        }
        let (time, thread) = sleep.or(wait).ok_or(End(Ending::Idle, 0))?;
        threads::switch(context, thread.number());
        idling::count(sleep.map_or(Pause::Wait, |_| Pause::Sleep), context)?;
        clock::let_pass(time);
        return attempt(context, true).map(drop);
    }
}

fn keep_shorter<'a>(shortest: &mut Option<(u64, &'a Thread)>, time: u64, thread: &'a Thread) {
    if shortest.is_none_or(|(other, _)| time < other) {
        *shortest = Some((time, thread));
    }
}

/// Passes the events that are no calls, and finds the thread that the recording would run.
fn follow_recording(context: &mut Context, yields: bool) -> Result<Option<&'static Thread>, End> {
    while let Some(event) = progress::expected() {
        let head = event.head();
        let thread = tasks::numbered(head.thread);
        let runs = thread.filter(|thread| !thread.replayed.in_call.get());
        match Kind::from_number(head.kind) {
            Some(Kind::Call) => {
                let is_current = head.thread == threads::current().number();
                let repeats = |thread: &&Thread| {
                    let (number, args) = match is_current {
                        true => context.call(),
                        false => thread.saved.get().call(),
                    };
                    thread.replayed.in_call.get() && key_of(number, &args) == event.note.key
                };
                return Ok(match is_current {
                    // It goes first in any case.
                    true if !yields => None,
                    true => thread.filter(repeats),
                    false => runs.or(thread.filter(repeats)),
                });
            }
            Some(Kind::Thread) if runs.is_some() => {
                progress::pass(event.index);
                if !progress::expected().is_some_and(|next| next.head().has(flag::AT_ONCE)) {
                    return Ok(runs);
                }
            }
            Some(Kind::Signal)
                if !head.has(flag::FAULT)
                    && let Some(thread) = thread =>
            {
                if thread.blocks(head.number) {
                    progress::pass_signal(event.index);
                    thread.emulated.add_pending(head.number);
                } else {
                    threads::switch(context, thread.number());
                    if thread.replayed.in_call.replace(false) {
                        context.rewind();
                    }
                    raise::repeat(context, event)?;
                    return Ok(Some(thread));
                }
            }
            Some(Kind::End) => break,
            _ if runs.is_some() => return Ok(runs),
            _ => {}
        }
        progress::pass(event.index);
    }
    Ok(None)
}

/// Tries to let the current thread run on.
fn attempt(context: &mut Context, expired: bool) -> Result<Tried, End> {
    let thread = threads::current();
    if !thread.replayed.in_call.get() {
        adapt::runs(thread);
        return raise::deliver_pending(context).map(|()| Tried::Runs);
    }
    let mut call = Call::new(thread, context, expired);
    let answer = match adapt::is_on() {
        true => adapt::answer(&mut call, context),
        false => call.answer(context),
    };
    let result = match answer {
        Ok(result) => result,
        Err(Halt::Error(number)) => error(number),
        Err(Halt::Wait(_) | Halt::Sleep(_)) if raise::has_pending(thread) => error(EINTR),
        Err(Halt::Wait(time)) => return Ok(Tried::Waits(time)),
        Err(Halt::Sleep(time)) => return Ok(Tried::Sleeps(time)),
        Err(Halt::Gone | Halt::End(_)) => 0,
    };
    match call.step {
        Some(event) => progress::pass(event.index),
        None => {
            progress::stray();
            STRAYED_CALLS.update(|calls| calls + 1);
            idling::answered(&call, result)?;
        }
    }
    match answer {
        Err(Halt::End(end)) => return Err(end),
        Err(Halt::Gone) => return progress::count_call().map(|()| Tried::Gone),
        _ => {}
    }
    take_effect(thread, &call.head(result), call.made, progress::cursor());
    paths::remember(&call, result);
    context.registers.rax = result as u64;
    thread.replayed.in_call.set(false);
    progress::count_call()?;
    let at_once = progress::expected().filter(|event| {
        call.step.is_some() && {
            let head = event.head();
            head.is(Kind::Signal) && head.has(flag::AT_ONCE)
        }
    });
    match at_once {
        Some(event) => raise::repeat(context, event)?,
        None => raise::deliver_pending(context)?,
    }
    Ok(Tried::Runs)
}

/// Ends a wait with the next signal that the recorded program got, if that can be delivered.
fn interrupt(context: &mut Context) -> Result<bool, End> {
    let Some(event) = progress::next_signal() else {
        return Ok(false);
    };
    let head = event.head();
    let Some(thread) = tasks::numbered(head.thread) else {
        return Ok(false);
    };
    threads::switch(context, thread.number());
    let number = context.call().0;
    let has_own_mask = matches!(
        number,
        __NR_rt_sigsuspend | __NR_ppoll | __NR_pselect6 | __NR_epoll_pwait | __NR_epoll_pwait2
    );
    let masked = thread.blocks(head.number) && !has_own_mask;
    if masked || signals::effect(head.number) != Effect::Handled {
        return Ok(false);
    }
    let never_restarts = matches!(
        number,
        __NR_pause | __NR_rt_sigsuspend | __NR_rt_sigtimedwait
    ) || calltable::lookup(number)
        .is_some_and(|call| call.awaits_descriptors());
    match signals::action(head.number).get().has(SA_RESTART) && !never_restarts {
        true => context.rewind(),
        false => {
            adapt::interrupted(context);
            context.registers.rax = error(EINTR) as u64;
        }
    }
    thread.replayed.in_call.set(false);
    progress::stray();
    raise::repeat(context, event).map(|()| true)
}
