//! Reads, which drain what is left of their source.

use calltable::{MAX_VECTOR, header};
use env_protocol::Role;
use env_protocol::script::{Item, ItemKind, Medium};
use linux_raw_sys::errno::{EAGAIN, EBADF, EINVAL, EISDIR, ESPIPE};
use linux_raw_sys::general::*;

use super::buffers::{self, Buffers};
use super::call::{Answer, Call, Halt, fail, fetch, give};
use super::descriptors::{self, Open};
use super::queue::{self, Front};
use super::{clock, file, pipes, progress, recorded, tasks};
use crate::base_replay::{control_block, script};

const MSG_PEEK: u32 = 0x2;
const MSG_CTRUNC: u32 = 0x8;
const MSG_TRUNC: u32 = 0x20;
const MSG_DONTWAIT: u32 = 0x40;
const MSG_WAITALL: u32 = 0x100;

/// What a read got.
#[derive(Default)]
struct Got {
    /// The call's result.
    length: u64,
    item: Option<&'static Item>,
    cut: bool,
}

pub fn answer(call: &mut Call) -> Answer {
    let [descriptor, header, _, _, address, length_at] = call.args;
    let open = descriptors::get(descriptor)?;
    pipes::before_read(call, open);
    if pipes::is_diverted(open) {
        call.step = call
            .step
            .filter(|_| pipes::held(open) > 0 && call.stepped() > Some(0));
    }
    if open.is_folder.get() {
        return fail(EISDIR);
    }
    if open.input.active().is_none() {
        call.fail_in_step()?;
    }
    if open.flags.get() & O_ACCMODE == O_WRONLY {
        return fail(EBADF);
    }
    if call.number == __NR_recvmmsg {
        return receive_many(call, open);
    }
    let buffers = Buffers::of(call.number, call.args)?;
    let position = calltable::position(call.number, &call.args);
    let flags = calltable::message_flags(call.number, &call.args);
    let is_unedited = is_unedited(open);
    let got = match open.medium() {
        Medium::File if position.is_some_and(|position| (position as i64) < 0) => {
            return fail(EINVAL);
        }
        Medium::File => {
            let mut fill = |at, bytes: &[u8]| buffers.fill(at, bytes);
            return file::read(call, open, position, buffers.length, &mut fill);
        }
        _ if position.is_some() => return fail(ESPIPE),
        _ => receive(call, open, buffers, flags)?,
    };
    // The recording knows what the program's buffers had no room for.
    let is_whole = |item: &Item| got.length == item.bytes.length;
    let recorded = call
        .step
        .filter(|_| is_unedited && got.item.is_some_and(is_whole));
    match (call.number, recorded) {
        (__NR_recvfrom, Some(event)) => return recorded::repeat(call, event),
        (__NR_recvfrom, _) => buffers::put_sized(address, length_at, sender(&got))?,
        (__NR_recvmsg, Some(event)) => {
            complete_header(header, &got, flags)?;
            let then = event.head();
            for piece in event.pieces().filter(|piece| piece.role == Role::Written) {
                let offset = piece.address.wrapping_sub(then.args[1]);
                buffers::put(header.wrapping_add(offset), piece.bytes)?;
            }
            return Ok(then.result);
        }
        (__NR_recvmsg, _) => complete_header(header, &got, flags)?,
        _ => {}
    }
    Ok(got.length as i64)
}

fn sender(got: &Got) -> &'static [u8] {
    got.item.map_or(&[], |item| script::bytes(item.address))
}

fn complete_header(header: u64, got: &Got, flags: u32) -> Result<(), Halt> {
    let [name, _, _, _, place, room] = fetch::<[u64; 6]>(header)?;
    buffers::put_sized(name, header + header::NAME_LENGTH, sender(got))?;
    let mut remarks = if got.cut { MSG_TRUNC } else { 0 };
    let mut control = got.item.map_or(&[][..], |item| script::bytes(item.control));
    if control.len() as u64 > room {
        (control, remarks) = (&[], remarks | MSG_CTRUNC);
    }
    buffers::put(place, control)?;
    if let Some(item) = got.item.filter(|_| flags & MSG_PEEK == 0) {
        descriptors::adopt(control, item.made as u32);
    }
    give(header + header::CONTROL_LENGTH, &(control.len() as u64))?;
    give(header + header::FLAGS, &remarks)
}

/// Messages that were recorded in one call arrive in one.
fn receive_many(call: &mut Call, open: &Open) -> Answer {
    let [_, headers, count, flags, ..] = call.args;
    let count = u64::from(count as u32).min(MAX_VECTOR);
    for (done, header) in (0..).zip(header::each(headers, count)) {
        let got = match receive(call, open, Buffers::of_header(header)?, flags as u32) {
            Err(Halt::Error(_) | Halt::Wait(_)) if done > 0 => return Ok(done),
            got => got?,
        };
        complete_header(header, &got, flags as u32)?;
        give(header + header::MESSAGE_LENGTH, &(got.length as u32))?;
        let next = (open.input.active()).or_else(|| open.input.waiting().next().map(queue::item));
        if got.item.is_none() || next.map(|item| item.event) != got.item.map(|item| item.event) {
            return Ok(done + 1);
        }
    }
    Ok(count as i64)
}

/// Whether the next read will get what was recorded.
pub fn is_unedited(open: &Open) -> bool {
    open.input.active().is_none()
        && !pipes::is_diverted(open)
        && open
            .input
            .waiting()
            .next()
            .and_then(control_block::edit)
            .is_none()
}

/// Takes an item off its queue. The mutant is in step from the item's event on.
pub fn take(call: &mut Call, open: &Open, index: u32) -> Result<(), Halt> {
    let item = queue::item(index);
    if item.is(ItemKind::Message) || item.is(ItemKind::Mapping) {
        progress::count_message()?;
        open.input.begin(index, open.blocks());
    }
    call.step = call.step.filter(|step| step.index == item.event);
    if call.step.is_some() || open.input.waiting().start == index {
        open.input.skip_to(index + 1);
        progress::pass(item.event);
    }
    Ok(())
}

/// A recorded peek can show more than the next read took, or what none ever did.
fn peek_in_step(call: &Call, open: &Open, buffers: Buffers) -> Result<Option<Got>, Halt> {
    let Some(event) = call.step.filter(|_| is_unedited(open)) else {
        return Ok(None);
    };
    let (mut at, mut cut) = (0, false);
    for piece in event.pieces().filter(|piece| piece.role == Role::Received) {
        let count = piece.bytes.len().min((buffers.length - at) as usize);
        buffers.fill(at, &piece.bytes[..count])?;
        (at, cut) = (at + count as u64, cut || count < piece.bytes.len());
    }
    let item = open.input.waiting().next().map(queue::item);
    Ok((!cut).then(|| Got {
        length: event.head().result as u64,
        cut: open.medium() == Medium::Datagrams && item.is_some_and(|item| item.bytes.length > at),
        item,
    }))
}

fn receive(call: &mut Call, open: &Open, buffers: Buffers, flags: u32) -> Result<Got, Halt> {
    let (queue, peeks) = (&open.input, flags & MSG_PEEK != 0);
    let whole = open.medium() == Medium::Datagrams;
    if peeks && let Some(got) = peek_in_step(call, open, buffers)? {
        return Ok(got);
    }
    if buffers.length == 0 && !whole {
        return Ok(Got::default());
    }
    if pipes::is_diverted(open) {
        return receive_own(call, open, buffers, flags);
    }
    if let Some(item) = queue.active() {
        call.step = call.step.filter(|step| step.index == item.event);
    }
    let mut got = Got::default();
    loop {
        let (bytes, limit) = match queue.front() {
            Some(Front::Moves(bytes, limit)) => (bytes, limit),
            Some(Front::Fails(_)) if got.length > 0 => return Ok(got),
            Some(Front::Fails(error)) => {
                queue.advance(0);
                return fail(error);
            }
            None => match queue.waiting().next() {
                // The cursor stays before the read that is to follow.
                Some(index) if peeks && queue::item(index).is(ItemKind::Message) => {
                    progress::count_message()?;
                    queue.skip_to(index + 1);
                    queue.begin(index, open.blocks());
                    continue;
                }
                Some(index) if queue::item(index).is(ItemKind::Message) => {
                    take(call, open, index)?;
                    continue;
                }
                _ if got.length > 0 => return Ok(got),
                Some(index) => {
                    take(call, open, index)?;
                    open.ended.set(true);
                    return Ok(got);
                }
                None => return drained(call, open, buffers, flags),
            },
        };
        let count = (bytes.len() as u64)
            .min(limit)
            .min(buffers.length - got.length);
        bytes.deliver(count, &mut |at, piece| buffers.fill(got.length + at, piece))?;
        got.item = got.item.or(queue.active());
        got.cut = whole && count < bytes.len() as u64;
        got.length += match whole && flags & MSG_TRUNC != 0 {
            true => bytes.len() as u64,
            false => count,
        };
        if peeks && (whole || count > 0) {
            return Ok(got);
        }
        if let Some(item) = queue.active() {
            progress::pass(item.event);
        }
        match whole || count == bytes.len() as u64 {
            true => queue.finish_step(),
            false => queue.advance(count),
        }
        let wants_more = flags & MSG_WAITALL != 0 && got.length < buffers.length && count < limit;
        if whole || (got.length > 0 && !wants_more) {
            return Ok(got);
        }
    }
}

/// A read of what the process has sent itself.
fn receive_own(call: &Call, open: &Open, buffers: Buffers, flags: u32) -> Result<Got, Halt> {
    match pipes::receive(call, open, buffers, flags & MSG_PEEK != 0)? {
        Some([length, count]) => {
            progress::count_message()?;
            Ok(Got {
                length: if flags & MSG_TRUNC != 0 {
                    length
                } else {
                    count
                },
                item: None,
                cut: count < length,
            })
        }
        None if pipes::has_ended(open) => Ok(Got::default()),
        None if !open.blocks() || flags & MSG_DONTWAIT != 0 => fail(EAGAIN),
        None => Err(Halt::Wait(None)),
    }
}

/// A read from a source that has nothing left.
fn drained(call: &mut Call, open: &Open, buffers: Buffers, flags: u32) -> Result<Got, Halt> {
    call.step = None;
    match open.medium() {
        Medium::Random => {
            let length = clock::fill_randomly(buffers)? as u64;
            Ok(Got {
                length,
                ..Got::default()
            })
        }
        _ if open.ended.get() => Ok(Got::default()),
        _ if !open.blocks() || flags & MSG_DONTWAIT != 0 => fail(EAGAIN),
        Medium::Datagrams => Err(Halt::Wait(None)),
        // The other threads may have work to do before this one is told of the end.
        _ if tasks::count() > 1 && !call.expired => Err(Halt::Wait(Some(1))),
        _ => {
            open.ended.set(true);
            Ok(Got::default())
        }
    }
}

/// How many bytes the next read could get.
pub fn available(call: &Call, open: &Open) -> Result<u64, Halt> {
    Ok(match (open.input.front(), open.input.waiting().next()) {
        _ if pipes::is_diverted(open) => pipes::held(open),
        _ if open.medium() == Medium::File => {
            file::size(call, open, None)?.saturating_sub(open.position.get())
        }
        (Some(Front::Moves(bytes, _)), _) => bytes.len() as u64,
        (_, Some(index)) => (control_block::steps(index).iter())
            .map(|change| queue::bytes_of(queue::item(index), change).len() as u64)
            .find(|length| *length > 0)
            .unwrap_or(0),
        _ => 0,
    })
}
