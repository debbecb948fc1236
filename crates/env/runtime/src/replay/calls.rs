//! Answering a call from its event.

use calltable::{Arg, Class, Region};
use env_protocol::place::MAX_THREADS;
use env_protocol::{Head, Role, Verdict, flag};
use linux_raw_sys::general::*;

use super::{feed, mappings, threads};
use crate::context::Context;
use crate::memory::Program;
use crate::state::Thread;
use crate::{port, signals, sys};

pub fn is_same(head: &Head, context: &Context) -> bool {
    let (number, args) = context.call();
    let kinds = calltable::args_of(number);
    let same = |((kind, now), then): ((&Arg, u64), u64)| match kind {
        Arg::Int | Arg::Flags | Arg::Fd | Arg::DirFd => now as u32 == then as u32,
        _ => now == then,
    };
    number == head.number && kinds.iter().zip(args).zip(head.args).all(same)
}

/// Applies the rest of an event that has no inputs.
pub fn apply_pieces() {
    while let Some(piece) = feed::piece() {
        mappings::apply(piece);
    }
}

/// Returns whether the thread runs on.
pub fn answer(thread: &Thread, context: &mut Context, head: &Head) -> bool {
    signals::emulate(thread, context);
    mappings::before_pieces(head);
    apply_and_compare(head);
    mappings::after_pieces(head);
    context.registers.rax = head.result as u64;
    match calltable::lookup(head.number).map(|call| call.class) {
        _ if sys::failed(head.result) => {}
        Some(Class::Exit) => return false,
        Some(Class::Exec) => {
            feed::matched();
            port::stop(Verdict::Finished, &[0]);
        }
        _ if head.number == __NR_clone => cloned(thread, context, head),
        _ if head.number == __NR_arch_prctl => {
            threads::set_requested_base(thread, head.args);
        }
        _ => {}
    }
    true
}

pub fn cloned(thread: &Thread, context: &mut Context, head: &Head) {
    let [flags, stack, _, _, tls, _] = head.args;
    let [own, other] = thread.replayed.bases.get();
    let tls = if flags as u32 & CLONE_SETTLS != 0 {
        tls
    } else {
        own
    };
    if flags as u32 & CLONE_THREAD != 0 {
        let new = Thread::create(head.child as u32 % MAX_THREADS);
        new.inherit(thread, context, stack);
        new.replayed.bases.set([tls, other]);
    } else if head.has(flag::CHILD) {
        threads::set_base(thread, 0, tls);
        if stack != 0 {
            context.registers.rsp = stack;
        }
    }
}

fn is_input(role: Role) -> bool {
    use Role::*;
    matches!(
        role,
        Sent | SentAddress | SentControl | SentBoundary | Path | Read
    )
}

/// Writes the call's outputs, and then requires its inputs to be the recorded ones.
fn apply_and_compare(head: &Head) {
    let next_input = || loop {
        match feed::piece()? {
            piece if is_input(piece.role) => break Some(piece),
            piece => mappings::apply(piece),
        }
    };
    let differs = |offset| -> ! { port::stop(Verdict::OtherData, &[offset]) };
    let mut next = next_input();
    // Counts the bytes of a message, across its parts.
    let mut sent = 0;
    let mut compare = |region: Region| {
        let mut done = 0;
        while done < region.length {
            let Some(piece) = next.take().filter(|it| it.address == region.address + done) else {
                differs(sent + done);
            };
            let length = piece.length;
            if let Some(offset) = piece.first_difference() {
                differs(sent + done + offset);
            }
            done += length;
            next = next_input();
        }
        if done != region.length {
            differs(sent + region.length);
        }
        if region.role == calltable::Role::Payload {
            sent += done;
        }
    };
    calltable::inputs(head.number, &head.args, head.result, &Program, &mut compare);
    if next.is_some() {
        differs(sent);
    }
}
