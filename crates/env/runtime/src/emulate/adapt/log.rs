//! Logging what the emulation does, as the events from which a replay does the same.

use core::cell::Cell;
use core::ops::Range;

use calltable::{Before, Descriptors, Flow};
use env_protocol::place::MAX_THREADS;
use env_protocol::{Head, Kind, Role, flag};
use linux_raw_sys::errno::EINTR;
use linux_raw_sys::general::*;
use zerocopy::IntoBytes;

use super::{installed, is_on};
use crate::base_replay::script::{self, Event};
use crate::context::{Context, Info};
use crate::emulate::call::Call;
use crate::emulate::content::Content;
use crate::emulate::{descriptors, file, progress, queue};
use crate::instructions::Instruction;
use crate::memory::{self, Program};
use crate::record::{Entry, chooses_buffer};
use crate::replay::threads;
use crate::state::{Global, Thread};
use crate::sys::{self, READ_WRITE, whole_pages};

const CONSOLES: u32 = flag::STDOUT | flag::STDERR;

/// That of the last event, which is as late as the recording has been followed.
static TIME: Global<Cell<u64>> = Global::zeroed();
/// The thread of the last event, until it has run on from there.
static READY: Global<Cell<Option<u32>>> = Global(Cell::new(None));
/// By thread: whether it has yet to run for the first time.
static UNSTARTED: Global<[Cell<bool>; MAX_THREADS as usize]> = Global::zeroed();

/// The parts of mapped files that the call in hand has changed: start, end and protection.
static REFILLED: Global<[Cell<[u64; 3]>; 64]> = Global::zeroed();

pub fn refilled(range: Range<u64>, protection: u32) {
    if is_on()
        && let Some(free) = REFILLED.iter().find(|it| it.get()[1] == 0)
    {
        free.set([range.start, range.end, protection.into()]);
    }
}

fn begin(thread: &Thread, head: Head) -> Entry {
    let passed = script::event(progress::cursor().saturating_sub(1));
    TIME.update(|time| time.max(passed.map_or(0, |event| event.head().time)));
    READY.set(Some(thread.number()));
    Entry::stamped(Head {
        thread: thread.number(),
        time: TIME.get(),
        ..head
    })
}

/// The running thread has come to a call.
pub fn stopped() {
    if is_on() {
        READY.set(None);
    }
}

/// A thread that stands at no call is about to run.
pub fn runs(thread: &Thread) {
    if is_on() && UNSTARTED[thread.number() as usize].replace(false) {
        begin(thread, Head::new(Kind::Thread)).end();
    }
}

pub fn instruction(instruction: &Instruction, address: u64, [a, b, c, d]: [u64; 4]) {
    if is_on() {
        let args = [address, a, b, c, d, instruction.form()];
        let mut head = Head::with_args(Kind::Instruction, &args);
        head.number = instruction.number;
        begin(threads::current(), head).end();
    }
}

/// A signal is about to be delivered to the running thread.
pub fn signal(context: &Context, info: &Info, is_fault: bool) {
    if !is_on() {
        return;
    }
    let thread = threads::current();
    runs(thread);
    let mut head = Head::with_args(Kind::Signal, &[context.registers.rip]);
    head.number = info.signal;
    if is_fault {
        head.flags = flag::FAULT;
    } else if READY.get() == Some(thread.number()) {
        head.flags = flag::AT_ONCE;
    }
    let mut entry = begin(thread, head);
    entry.bytes(Role::State, 0, info.as_bytes());
    entry.end();
}

/// A signal ends the wait at which the running thread stands.
pub fn interrupted(context: &Context) {
    if is_on() {
        let waiting = Call::new(threads::current(), context, false);
        let before = calltable::before(waiting.number, &waiting.args, &Program);
        call(&waiting, &before, sys::error(EINTR), context.registers.rsp);
    }
}

/// The recorded event whose descriptor the call has got or named.
fn counterpart(call: &Call) -> Option<Event> {
    match calltable::descriptors(call.number, &call.args) {
        Descriptors::Accepts => {
            let taken = descriptors::get(call.args[0]).ok()?.input.waiting().start;
            script::event(queue::item(taken.checked_sub(1)?).event)
        }
        Descriptors::Opens if call.made == env_protocol::script::NO_OBJECT => None,
        _ => call.precedent(),
    }
}

fn flags(call: &Call, known: &calltable::Call, head: &Head, stack: u64) -> u32 {
    let is_done = !sys::failed(head.result);
    match (known.flow, call.number) {
        (Flow::Out | Flow::Copy { .. }, _) => {
            let usual = || Some(descriptors::get(call.args[0]).ok()?.recorded()?.console);
            let recorded = call.precedent().map(|event| event.head().flags & CONSOLES);
            recorded.or_else(usual).unwrap_or(0)
        }
        (_, __NR_mmap) if is_done && call.args[3] as u32 & MAP_ANONYMOUS == 0 => flag::BACKED,
        _ if chooses_buffer(head, stack) => flag::SIZE_UNUSED,
        _ => 0,
    }
}

/// Adds the bytes that a successful call has moved, and that the call table does not list.
fn add_unlisted(entry: &mut Entry, call: &Call, head: &Head) -> Option<()> {
    let [first, second, third, fourth, fifth, offset] = call.args;
    let result = head.result as u64;
    match call.number {
        __NR_mmap if head.has(flag::BACKED) && !installed::is_open_at(fifth) => {
            let size = file::size(call, descriptors::get(fifth).ok()?, None).ok()?;
            let length = size.saturating_sub(offset).min(whole_pages(second));
            entry.memory(Role::Content, result, length);
        }
        __NR_sendfile => {
            let from = descriptors::get(second).ok()?;
            let end = memory::read(third).unwrap_or(from.position.get());
            let mut copy = |_, bytes: &[u8]| {
                entry.bytes(Role::Copied, 0, bytes);
                Ok(())
            };
            let start = end.checked_sub(result)?;
            Content::of(from).deliver(start, result, &mut copy).ok()?;
        }
        __NR_clone => {
            let is_thread = first as u32 & CLONE_THREAD != 0;
            if is_thread {
                UNSTARTED[call.child as usize].set(true);
            }
            if first as u32 & CLONE_CHILD_SETTID != 0 && (is_thread || head.has(flag::CHILD)) {
                entry.memory(Role::Written, fourth, 4);
            }
        }
        __NR_exit if !call.thread.emulated.alive.get() => {
            let word = Some(call.thread.emulated.clear_tid.get()).filter(|word| *word != 0)?;
            entry.memory(Role::Written, word, 4);
        }
        _ => {}
    }
    Some(())
}

/// `stack` is the stack pointer with which the call was made.
pub fn call(call: &Call, before: &Before, result: i64, stack: u64) {
    let mut head = call.head(result);
    let Some(known) = calltable::lookup(call.number) else {
        return begin(call.thread, head).end();
    };
    head.flags |= flags(call, known, &head, stack);
    let (number, args, mut entry) = (call.number, &call.args, begin(call.thread, head));
    calltable::outputs(number, args, before, result, &Program, &mut |it| {
        entry.output(it)
    });
    calltable::inputs(number, args, result, &Program, &mut |it| entry.input(it));
    if !sys::failed(result) {
        add_unlisted(&mut entry, call, &head);
    }
    for [start, end, protection] in REFILLED.iter().map(Cell::take).take_while(|it| it[1] != 0) {
        entry.bytes(
            Role::Protection,
            start,
            [end - start, READ_WRITE.into()].as_bytes(),
        );
        entry.memory(Role::Content, start, end - start);
        entry.bytes(
            Role::Protection,
            start,
            [end - start, protection].as_bytes(),
        );
    }
    // Sources get their names from these.
    let is_name = |role| matches!(role, Role::Local | Role::Peer | Role::File);
    if !sys::failed(result) || number == __NR_connect {
        for piece in counterpart(call).iter().flat_map(Event::pieces) {
            if is_name(piece.role) {
                entry.bytes(piece.role, 0, piece.bytes);
            }
        }
    }
    entry.end();
}
