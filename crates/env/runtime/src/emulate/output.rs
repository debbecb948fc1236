//! Writes, which succeed unless the patch says otherwise.

use calltable::{MAX_VECTOR, header};
use env_protocol::place::PAGE;
use env_protocol::script::Medium;
use linux_raw_sys::errno::{EBADF, EFAULT, EINVAL, EPIPE};
use linux_raw_sys::general::*;

use super::buffers::Buffers;
use super::call::{Answer, Call, Halt, fail, fetch, give};
use super::descriptors::{self, Open};
use super::queue::{self, Front};
use super::{file, pipes, progress, raise};
use crate::base_replay::{control_block, script};
use crate::{memory, probes};

/// How many of an object's next messages are searched for the one that is in step.
const LOOKAHEAD: usize = 256;
/// A longer message is only checked this far for pages that cannot be read.
const CHECKED_BYTES: u64 = 1 << 20;

pub fn answer(call: &mut Call) -> Answer {
    let [descriptor, headers, count, ..] = call.args;
    let open = writable(call, descriptor)?;
    if call.number != __NR_sendmmsg {
        return send(call, open, Buffers::of(call.number, call.args)?);
    }
    let count = u64::from(count as u32).min(MAX_VECTOR);
    for (done, header) in (0..).zip(header::each(headers, count)) {
        let length = match send(call, open, Buffers::of_header(header)?) {
            Err(Halt::Error(_)) if done > 0 => return Ok(done),
            length => length? as u32,
        };
        give(header + header::MESSAGE_LENGTH, &length)?;
    }
    Ok(count as i64)
}

fn writable(call: &Call, descriptor: u64) -> Result<&'static Open, Halt> {
    let open = descriptors::get(descriptor)?;
    if open.output.active().is_none() {
        call.fail_in_step()?;
    }
    match open.flags.get() & O_ACCMODE {
        O_RDONLY => fail(EBADF),
        _ => Ok(open),
    }
}

/// Begins the recorded message that a write stands for, and says how many bytes may move.
fn admit(call: &mut Call, open: &Open, length: u64) -> Result<u64, Halt> {
    let queue = &open.output;
    progress::count_message()?;
    if queue.active().is_some() {
        call.step = None;
    } else {
        let in_step = call.step.and_then(|step| {
            let mut next = queue.waiting().take(LOOKAHEAD);
            next.find(|index| queue::item(*index).event == step.index)
        });
        if let Some(index) = in_step.or(queue.waiting().next()) {
            queue.skip_to(index + 1);
            queue.begin(index, open.blocks());
        }
    }
    match queue.front() {
        Some(Front::Fails(error)) => {
            queue.advance(0);
            if error == EPIPE {
                raise::broken_pipe(call)?;
            }
            fail(error)
        }
        // The kernel took only a part of it.
        Some(Front::Moves(bytes, _)) if call.step.is_some() && progress::is_faithful() => {
            Ok(length.min(bytes.len() as u64))
        }
        Some(Front::Moves(_, limit)) => Ok(length.min(limit)),
        None => Ok(length),
    }
}

fn complete(open: &Open, count: u64, length: u64) {
    match count < length && !progress::is_faithful() {
        true => open.output.advance(0),
        false => open.output.finish_step(),
    }
}

/// Passes on what the mutant sends to the host, for its output and for the user's patterns.
fn keep(descriptor: u64, open: &Open, address: u64, length: u64) {
    let console = open.recorded().map_or(0, |object| object.console);
    control_block::keep_output(console, address, length);
    probes::wrote(descriptor as u32, address, length);
}

fn send(call: &mut Call, open: &Open, buffers: Buffers) -> Answer {
    if buffers.length == 0 && open.medium() != Medium::Datagrams {
        return Ok(0);
    }
    if call.step.is_none() {
        pipes::check_room(open)?;
    }
    let count = admit(call, open, buffers.length)?;
    for (address, length) in buffers.parts(0, count.min(CHECKED_BYTES)) {
        let mut pages = (0..length).step_by(PAGE as usize).chain([length - 1]);
        if !pages.all(|at| memory::read::<u8>(address.wrapping_add(at)).is_some()) {
            return fail(EFAULT);
        }
    }
    for (address, length) in buffers.parts(0, count) {
        keep(call.args[0], open, address, length);
    }
    let recorded = open.output.active().map(|item| script::bytes(item.bytes));
    let is_as_recorded = || recorded.is_some_and(|bytes| is_same(buffers, count, bytes));
    if !progress::has_strayed() && !is_as_recorded() {
        progress::stray();
    }
    pipes::send(open, buffers, count, is_as_recorded);
    complete(open, count, buffers.length);
    if open.medium() == Medium::File {
        let position = calltable::position(call.number, &call.args);
        file::write(open, position, buffers, count)?;
    }
    Ok(count as i64)
}

fn is_same(buffers: Buffers, count: u64, mut recorded: &[u8]) -> bool {
    count == recorded.len() as u64
        && buffers.parts(0, count).all(|(address, length)| {
            let part;
            (part, recorded) = recorded.split_at(length as usize);
            memory::first_difference(address, part).is_none()
        })
}

pub fn send_file(call: &mut Call) -> Answer {
    let [descriptor, from, position_at, length, ..] = call.args;
    let (to, from) = (writable(call, descriptor)?, descriptors::get(from)?);
    if from.medium() != Medium::File {
        return fail(EINVAL);
    }
    let position = (position_at != 0).then(|| fetch(position_at)).transpose()?;
    let room = admit(call, to, length)?;
    let count = file::read(call, from, position, room, &mut |_, bytes| {
        let (address, length) = (bytes.as_ptr() as u64, bytes.len() as u64);
        keep(descriptor, to, address, length);
        pipes::send(
            to,
            Buffers::one(address, length),
            length,
            progress::is_faithful,
        );
        if to.medium() == Medium::File {
            file::write(to, None, Buffers::one(address, length), length)?;
        }
        Ok(())
    })?;
    complete(to, room, length);
    let end = position.unwrap_or(0u64).wrapping_add(count as u64);
    give(position_at, &end)?;
    Ok(count)
}
