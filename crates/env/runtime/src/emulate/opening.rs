//! Calls that open, copy or close descriptors. These choose the answer, and leave its effect to
//! [`descriptors::follow`].

use calltable::Descriptors;
use env_protocol::script::{ItemKind, Medium, NO_OBJECT};
use linux_raw_sys::errno::{EAGAIN, EBADF, EEXIST, EINVAL, EISDIR, ENOENT, ENOTDIR};
use linux_raw_sys::general::*;

use super::call::{Answer, Call, Halt, fail, give};
use super::content::Content;
use super::descriptors::{self, is_free, lowest_free};
use super::paths::{self, Found};
use super::{buffers, input, progress, queue};
use crate::base_replay::script;
use crate::sys;

pub fn answer(call: &mut Call, known: &calltable::Call, effect: Descriptors) -> Answer {
    let [first, second, third, ..] = call.args;
    call.fail_in_step()?;
    match effect {
        Descriptors::Opens if known.path_arg().is_some() => open_path(call),
        Descriptors::Opens => {
            choose_unused(call);
            new_descriptor(call, 0)
        }
        Descriptors::OpensPair => {
            choose_unused(call);
            let one = lowest_free(0)?;
            let pair = [one, lowest_free(one + 1)?].map(|descriptor| descriptor as u32);
            give(descriptors::pair_at(call.number, &call.args), &pair)?;
            Ok(0)
        }
        Descriptors::Accepts => accept(call),
        Descriptors::Duplicates => {
            descriptors::get(first)?;
            match call.number {
                __NR_dup => new_descriptor(call, 0),
                __NR_fcntl => new_descriptor(call, (third as u32).into()),
                _ if u64::from(second as u32) >= descriptors::LIMIT => fail(EBADF),
                __NR_dup3 if first as u32 == second as u32 => fail(EINVAL),
                _ => Ok((second as u32).into()),
            }
        }
        Descriptors::Closes if call.step.is_none() => descriptors::get(first).map(|_| 0),
        _ => Ok(0),
    }
}

/// The recorded number, if it can be had.
fn new_descriptor(call: &Call, from: u64) -> Answer {
    match call.stepped() {
        Some(recorded) if is_free(recorded as u64) => Ok(recorded),
        _ => Ok(lowest_free(from)? as i64),
    }
}

/// Takes the next socket, pipe or the like that the recorded program opened in the same way.
fn choose_unused(call: &mut Call) {
    let mut events = (call.step.into_iter()).chain(script::later(call.key, progress::branch()));
    let unused = events.find(|event| {
        !sys::failed(event.head().result) && !descriptors::was_opened(event.note.made)
    });
    if let Some(event) = unused {
        call.made = event.note.made;
    }
}

fn open_path(call: &mut Call) -> Answer {
    let flags = descriptors::flags_of(call.number, &call.args);
    let creates = flags & O_CREAT != 0 || flags & O_TMPFILE == O_TMPFILE;
    let is_null =
        descriptors::with_path(call.number, &call.args, |path| path == Some(b"/dev/null"));
    let is_device = is_null || descriptors::medium_of(call.number, &call.args) == Medium::Random;
    let (mut key, mut is_new) = (call.key, false);
    match call
        .precedent()
        .map(|event| (event.head().result, event.note.made))
    {
        Some((0.., object)) => call.made = object,
        Some((error, _)) if error != sys::error(ENOENT) => return Ok(error),
        _ if is_device || flags & O_TMPFILE == O_TMPFILE => is_new = !is_device,
        Some(_) if !creates => return fail(ENOENT),
        _ => {
            call.found = paths::find(call);
            match call.found {
                Found::File(..) | Found::Folder
                    if creates && flags & O_EXCL != 0 && call.is_changed =>
                {
                    return fail(EEXIST);
                }
                Found::Folder if creates || flags & O_ACCMODE != O_RDONLY => return fail(EISDIR),
                Found::Folder => {}
                Found::File(_, NO_OBJECT) if flags & O_DIRECTORY != 0 => return fail(ENOTDIR),
                Found::File(file, object) => (key, call.made) = (file, object),
                _ if creates => {
                    (key, is_new) = (paths::fresh_key(call), true);
                    call.found = Found::File(key, NO_OBJECT);
                }
                _ => return paths::missing(call),
            }
        }
    }
    if is_new || flags & O_TRUNC != 0 {
        Content::of_object(call.made, key).truncate(0);
    }
    new_descriptor(call, 0)
}

fn accept(call: &mut Call) -> Answer {
    let [listener, address, length_at, ..] = call.args;
    let open = descriptors::get(listener)?;
    let next = open.input.waiting().next();
    let Some(index) = next.filter(|index| queue::item(*index).is(ItemKind::Connection)) else {
        call.step = None;
        return Err(match open.blocks() {
            true => Halt::Wait(None),
            false => Halt::Error(EAGAIN),
        });
    };
    input::take(call, open, index)?;
    let item = queue::item(index);
    buffers::put_sized(address, length_at, script::bytes(item.address))?;
    call.made = item.made as u32;
    new_descriptor(call, 0)
}
