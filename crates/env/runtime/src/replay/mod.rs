//! Replay: the program's calls are answered from events, and none of them is made.

pub mod calls;
pub mod confine;
mod feed;
pub mod mappings;
pub mod threads;

use core::cell::Cell;
use core::sync::atomic::Ordering::SeqCst;

use env_protocol::{Head, Kind, Mode, Role, Verdict, flag};
use linux_raw_sys::general::{__NR_tgkill, SIGABRT};

use crate::context::{Context, Info};
use crate::instructions::Instruction;
use crate::port::{self, channel};
use crate::probes::Next;
use crate::signals::{self, Effect, OWN};
use crate::state::{Global, Thread, is_base_replay, launch};
use crate::sys::{self, bit, sys};
use crate::trap::{self, Trap};
use crate::{base_replay, emulate};

/// Set while a debugger is shown the program's last signal.
static ENDED: Global<Cell<bool>> = Global::zeroed();

pub fn is_debugged() -> bool {
    launch().mode == Mode::Debug as u64
}

pub fn prepare() {
    for signal in (1..=64).filter(|signal| (OWN | bit(SIGABRT)) & bit(*signal) != 0) {
        trap::catch(signal, 0);
    }
    if is_base_replay() {
        base_replay::prepare();
    }
    confine::confine();
}

/// Builds the recorded image in place of the one that the kernel loaded.
pub fn begin(context: &mut Context) {
    if is_base_replay() {
        base_replay::begin();
    }
    while feed::head().is(Kind::Map) {
        mappings::first(&feed::head());
        feed::matched();
    }
    let [first_break, blocked, ignored, stack_limit, ..] = feed::head().args;
    calls::apply_pieces();
    feed::matched();
    mappings::enter(first_break, stack_limit);
    signals::inherit(threads::current(), blocked, ignored);
    if is_debugged() {
        channel().waiting.store(1, SeqCst);
        port::ring_bell();
        while channel().waiting.load(SeqCst) != 0 {
            sys::wait(&channel().waiting, 1, 10);
        }
    }
    context.mask = 0;
    let starts_here = emulate::adapt::is_on() && base_replay::is_target(feed::index());
    if !(starts_here && base_replay::serve(context)) {
        advance(context, true);
    }
}

/// A signal from outside means nothing to a replay.
pub fn signalled() {
    if ENDED.get() {
        port::stop(Verdict::Finished, &[128 + u64::from(SIGABRT)]);
    }
}

pub fn trapped(context: &mut Context, trap: Trap) {
    signalled();
    if matches!(trap.offer(context), Next::Resume) {
        return;
    }
    let (thread, head, here) = (threads::current(), feed::head(), context.registers.rip);
    let expected = |kind| head.is(kind) && head.args[0] == here && head.thread == thread.number();
    match trap {
        Trap::Call => {
            thread.replayed.in_call.set(true);
            return advance(context, false);
        }
        _ if expected(Kind::Instruction) => {
            let [_, a, b, c, d, form] = head.args;
            Instruction::from_form(head.number, form)
                .complete(&mut context.registers, [a, b, c, d]);
            calls::apply_pieces();
            if is_base_replay() {
                emulate::follow_instruction(&head);
            }
        }
        Trap::Instruction(instruction) => port::stop(
            Verdict::OtherInstruction,
            &[instruction.number.into(), here],
        ),
        Trap::Fault(info)
            if expected(Kind::Signal) && head.number == info.signal && head.has(flag::FAULT) =>
        {
            deliver(thread, context)
        }
        Trap::Fault(info) => port::stop(Verdict::OtherSignal, &[info.signal.into(), here]),
    }
    feed::matched();
    advance(context, true);
}

/// Plays events until the program has to run.
pub fn advance(context: &mut Context, mut runnable: bool) {
    loop {
        let head = feed::head();
        if head.is(Kind::End) {
            feed::matched();
            return finish(head.number, head.args[0]);
        }
        if runnable && !head.is(Kind::LoopSkip) && !head.has(flag::AT_ONCE) {
            return;
        }
        let thread = threads::switch(context, head.thread);
        if is_base_replay()
            && base_replay::is_target(feed::index())
            && thread.replayed.in_call.get()
            && calls::is_same(&head, context)
            && base_replay::serve(context)
        {
            return;
        }
        runnable = play(thread, context, &head);
        if is_base_replay() && head.is(Kind::Call) {
            emulate::follow(thread, feed::index());
        }
        feed::matched();
        if is_debugged() {
            // Whoever steps over a call expects to see its output.
            port::ring_bell();
        }
    }
}

/// Returns whether the thread runs on.
fn play(thread: &Thread, context: &mut Context, head: &Head) -> bool {
    let in_call = thread.replayed.in_call.replace(false);
    match Kind::from_number(head.kind) {
        Some(Kind::Call) if in_call && calls::is_same(head, context) => {
            return calls::answer(thread, context, head);
        }
        Some(Kind::Signal) if head.has(flag::AT_ONCE) && !in_call => deliver(thread, context),
        Some(Kind::Signal)
            if in_call
                && !head.has(flag::FAULT)
                && head.args[0].wrapping_add(2) == context.registers.rip =>
        {
            context.rewind();
            deliver(thread, context);
        }
        Some(Kind::Thread) if !in_call => calls::apply_pieces(),
        Some(Kind::LoopSkip) if !in_call => {
            skip_loop(context);
            return false;
        }
        _ => {
            let (number, [a, b, c, d, e, f]) = context.call();
            port::stop(Verdict::OtherCall, &[number.into(), a, b, c, d, e, f]);
        }
    }
    true
}

fn deliver(thread: &Thread, context: &mut Context) {
    let mut info = Info::default();
    while let Some(piece) = feed::piece() {
        info = piece.value();
    }
    if signals::effect(info.signal) == Effect::Handled {
        signals::enter_handler(thread, context, &info);
    }
}

fn skip_loop(context: &mut Context) {
    while let Some(piece) = feed::piece() {
        match (piece.role, piece.address) {
            (Role::State, 0) => context.registers = piece.value(),
            (Role::State, _) if piece.length <= crate::context::FLOAT_BYTES => {
                // The thread is running, so the place where it is saved is free.
                let thread = threads::current();
                thread.save(context);
                piece.write_to(thread.saved.get().float);
                context.load_float(thread.saved.get().float);
            }
            _ => mappings::apply(piece),
        }
    }
}

/// Ends the process as one that has exited with `status`, or was killed by `signal`.
pub fn finish(signal: u32, status: u64) {
    if !is_debugged() || signal != SIGABRT {
        port::stop(Verdict::Finished, &[status]);
    }
    // The signal arrives as the handler returns, so the debugger shows the program's own stack.
    ENDED.set(true);
    let pid = channel().pid.load(SeqCst);
    sys!(__NR_tgkill, pid, pid, SIGABRT);
}
