//! Pipes and pairs of sockets whose two ends are the process's own.
//!
//! Such an end gives its recorded messages for as long as the other end is sent the recorded ones.
//! From the first difference on it is *diverted*, and gives what was really sent. That is kept like
//! a file's content, with a length before each datagram.

use core::cell::Cell;
use core::ops::Range;

use calltable::{Key, header};
use env_protocol::Head;
use env_protocol::script::{Item, ItemKind, Medium, NO_OBJECT};
use linux_raw_sys::errno::EAGAIN;
use linux_raw_sys::general::*;
use zerocopy::IntoBytes;
use zerocopy_derive::FromZeros;

use super::buffers::Buffers;
use super::call::{Call, Halt, fail};
use super::content::Content;
use super::descriptors::{self, Open};
use super::queue;
use crate::base_replay::{self, script};
use crate::memory;
use crate::state::Global;

/// What a pipe holds before a write to it would block.
const CAPACITY: u64 = 64 << 10;
const SHUT_RD: u32 = 0;

/// What an open file has if it is one of a pair.
#[derive(Clone, Copy, Default, FromZeros)]
pub struct Pair {
    /// The number of the other end, while that is open.
    twin: u32,
    /// [`SHARINGS`] when it was made.
    made: u32,
    /// The key of what it has been sent. Zero until it is diverted.
    key: u64,
    taken: u64,
    /// Whether the other end will send no more.
    is_shut: bool,
}

/// How often the process may have given descriptors to another.
#[unsafe(link_section = ".restored")]
static SHARINGS: Global<Cell<u32>> = Global::zeroed();
#[unsafe(link_section = ".restored")]
static DIVERSIONS: Global<Cell<u64>> = Global::zeroed();

pub fn join(one: &Open, other: &Open) {
    for (end, twin) in [(one, other), (other, one)] {
        end.pair.set(Pair {
            twin: twin.number(),
            made: SHARINGS.get(),
            ..Pair::default()
        });
    }
}

/// The other end, unless another process may hold one too.
fn twin(open: &Open) -> Option<&'static Open> {
    let pair = open.pair.get();
    descriptors::numbered(pair.twin).filter(|_| pair.made == SHARINGS.get())
}

pub fn is_diverted(open: &Open) -> bool {
    open.pair.get().key != 0
}

fn content(open: &Open) -> Content {
    Content::new(NO_OBJECT, open.pair.get().key)
}

/// How many bytes a diverted end holds.
pub fn held(open: &Open) -> u64 {
    content(open).size().saturating_sub(open.pair.get().taken)
}

/// Whether a diverted end has had all that it will get.
pub fn has_ended(open: &Open) -> bool {
    open.pair.get().is_shut && held(open) == 0
}

fn push(to: &Open, buffers: Buffers, count: u64) {
    if to.medium() == Medium::Datagrams {
        content(to).write(None, Buffers::one(&raw const count as u64, 8), 8);
    }
    content(to).write(None, buffers, count);
}

fn messages(items: Range<u32>) -> impl Iterator<Item = &'static Item> {
    items.map(queue::item).filter(|it| it.is(ItemKind::Message))
}

/// Starts `to` off with what `from` has sent it as recorded, less what it has read.
fn divert(from: &Open, to: &Open) {
    if is_diverted(to) {
        return;
    }
    DIVERSIONS.update(|count| count + 1);
    let key = Key::EMPTY.with(DIVERSIONS.get()).with(0).0 | 1;
    to.pair.update(|pair| Pair { key, ..pair });
    let whole = to.medium() == Medium::Datagrams;
    let size = |item: &Item| if whole { 1 } else { item.bytes.length };
    let first_input = to.recorded().map_or(0, |it| it.inputs[0]);
    let first_output = from.recorded().map_or(0, |it| it.outputs[0]);
    let (inputs, part) = to.input.moved_since(first_input);
    let mut read = messages(inputs).map(size).sum::<u64>() + part;
    for item in messages(from.output.moved_since(first_output).0) {
        let skipped = read.min(size(item));
        read -= skipped;
        if skipped < size(item) {
            let rest = &script::bytes(item.bytes)[skipped as usize..];
            let length = rest.len() as u64;
            push(to, Buffers::one(rest.as_ptr() as u64, length), length);
        }
    }
    // Another thread may have read the start of a long write that has yet to return.
    let taken = if whole { 0 } else { read };
    to.pair.update(|pair| Pair { taken, ..pair });
    to.input.reset([0; 2]);
}

/// Fails a write that does not block, and finds no room.
pub fn check_room(from: &Open) -> Result<(), Halt> {
    match twin(from) {
        Some(to) if !from.blocks() && is_diverted(to) && held(to) >= CAPACITY => fail(EAGAIN),
        _ => Ok(()),
    }
}

/// Passes on a write whose recorded message, if it has one, is still active.
pub fn send(from: &Open, buffers: Buffers, count: u64, is_as_recorded: impl FnOnce() -> bool) {
    if let Some(to) = twin(from).filter(|to| is_diverted(to) || !is_as_recorded()) {
        divert(from, to);
        push(to, buffers, count);
    }
}

/// Diverts an end whose next recorded input follows from a write or a close that has not been made.
pub fn before_read(call: &Call, to: &Open) {
    let Some(from) = twin(to).filter(|_| call.step.is_none() && to.input.active().is_none()) else {
        return;
    };
    let (next, unsent) = (to.input.waiting().next(), from.output.waiting().next());
    let is_early = |next: &Item| {
        (next.is(ItemKind::End) && !to.pair.get().is_shut)
            || unsent.is_some_and(|it| queue::item(it).event < next.event)
    };
    if next.map(queue::item).is_none_or(is_early) {
        divert(from, to);
    }
}

/// Reads from a diverted end. Returns how many bytes were taken, and how many of them fitted.
/// `None` if it holds nothing.
pub fn receive(
    call: &Call,
    open: &Open,
    buffers: Buffers,
    peeks: bool,
) -> Result<Option<[u64; 2]>, Halt> {
    let (content, mut start) = (content(open), open.pair.get().taken);
    if content.tell_size(call.number)? <= start {
        return Ok(None);
    }
    let mut length = held(open).min(buffers.length);
    if open.medium() == Medium::Datagrams {
        content.deliver(start, 8, &mut |at, bytes| {
            length.as_mut_bytes()[at as usize..][..bytes.len()].copy_from_slice(bytes);
            Ok(())
        })?;
        start += 8;
    }
    let count = length.min(buffers.length);
    content.deliver(start, count, &mut |at, bytes| buffers.fill(at, bytes))?;
    if !peeks {
        let taken = start + length;
        open.pair.update(|pair| Pair { taken, ..pair });
    }
    Ok(Some([length, count]))
}

fn shut(from: &Open) {
    let Some(to) = descriptors::numbered(from.pair.get().twin) else {
        return;
    };
    if base_replay::is_mutating() && twin(from).is_some() && !from.output.waiting().is_empty() {
        divert(from, to);
    }
    to.pair.update(|pair| Pair {
        is_shut: true,
        ..pair
    });
}

/// The last descriptor of an open file has been closed.
pub fn forget(open: &Open) {
    shut(open);
    if let Some(other) = descriptors::numbered(open.pair.get().twin) {
        other.pair.update(|pair| Pair { twin: 0, ..pair });
    }
}

/// Takes the effect of a call that has succeeded.
pub fn follow(head: &Head) {
    let [first, second, ..] = head.args;
    let shares = match head.number {
        __NR_fork | __NR_vfork => true,
        __NR_clone => first as u32 & CLONE_THREAD == 0,
        __NR_sendmsg => memory::read::<u64>(second.wrapping_add(header::CONTROL_LENGTH)) != Some(0),
        __NR_shutdown if second as u32 != SHUT_RD => {
            return descriptors::get(first).into_iter().for_each(shut);
        }
        _ => false,
    };
    if shares {
        SHARINGS.update(|count| count + 1);
    }
}
