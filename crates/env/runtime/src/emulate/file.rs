//! Calls that read, write or seek in a file, and so work on its [`Content`].

use env_protocol::script::{ItemKind, Medium};
use linux_raw_sys::errno::{EINVAL, ENXIO, ESPIPE};
use linux_raw_sys::general::*;

use super::buffers::Buffers;
use super::call::{Answer, Call, Halt, fail};
use super::content::Content;
use super::descriptors::{self, Open};
use super::queue::{self, Front};
use super::spliced::Sink;
use super::{changing, input, progress, views};
use crate::sys;

/// How many of a file's next messages are searched for a position.
const LOOKAHEAD: usize = 256;

/// The recorded message that a read at this position stands for.
pub fn message_at(call: &Call, open: &Open, position: u64) -> Option<u32> {
    let kind = match call.number {
        __NR_mmap => ItemKind::Mapping,
        _ => ItemKind::Message,
    };
    let mut fitting = open.input.waiting().take(LOOKAHEAD).filter(|index| {
        let item = queue::item(*index);
        item.offset == position && item.is(kind)
    });
    let first = fitting.next()?;
    let in_step = call.step.and_then(|step| {
        let mut all = [first].into_iter().chain(fitting);
        all.find(|index| queue::item(*index).event == step.index)
    });
    Some(in_step.unwrap_or(first))
}

/// Reads from `from`, or else from the file's own position. Like Linux, it fills all the room
/// unless the file ends.
pub fn read(call: &mut Call, open: &Open, from: Option<u64>, room: u64, sink: Sink) -> Answer {
    views::collect_stores(open);
    if changing::changes(open) {
        return changing::read(call, open, from, room, sink);
    }
    if room == 0 {
        return Ok(0);
    }
    let (content, position) = (Content::of(open), from.unwrap_or(open.position.get()));
    let count = content.readable(call.number, position, room)?;
    // The message has no say in the bytes. It keeps the mutant in step, and may hold an error.
    let queue = &open.input;
    if queue.active().is_some() {
        call.step = None;
    } else if let Some(index) = message_at(call, open, position) {
        input::take(call, open, index)?;
    } else if count > 0 {
        progress::count_message()?;
    }
    if let Some(Front::Fails(error)) = queue.front() {
        queue.advance(0);
        return fail(error);
    }
    queue.abandon();
    content.deliver(position, count, sink)?;
    if from.is_none() {
        open.position.set(position + count);
    }
    Ok(count as i64)
}

pub fn write(open: &Open, position: Option<u64>, buffers: Buffers, count: u64) -> Result<(), Halt> {
    let appends = open.flags.get() & O_APPEND != 0;
    let offset = (!appends).then(|| position.unwrap_or(open.position.get()));
    let end = Content::of(open).write(offset, buffers, count);
    if position.is_none() {
        open.position.set(end);
    }
    views::show_write(open, end - count..end)
}

/// The size to tell the program. `recorded` is what the same question got in the recording.
pub fn size(call: &Call, open: &Open, recorded: Option<u64>) -> Result<u64, Halt> {
    let content = Content::of(open);
    if !changing::changes(open) {
        return content.tell_size(call.number);
    }
    let recorded = recorded.unwrap_or(content.seen_size());
    Ok(changing::size(open, recorded))
}

pub fn seek(call: &mut Call) -> Answer {
    let [descriptor, distance, whence, ..] = call.args;
    let open = descriptors::get(descriptor)?;
    if let Some(result) = call
        .stepped()
        .filter(|_| Content::of(open).is_as_recorded())
    {
        return Ok(result);
    }
    // Any other failure may depend on the size or the position.
    if call.stepped() == Some(sys::error(ESPIPE)) {
        return fail(ESPIPE);
    }
    let base = match whence as u32 {
        _ if matches!(open.medium(), Medium::Stream | Medium::Datagrams) => return fail(ESPIPE),
        SEEK_SET => 0,
        SEEK_CUR => open.position.get(),
        SEEK_DATA | SEEK_HOLE => {
            return match size(call, open, None)? {
                size if distance >= size => fail(ENXIO),
                size if whence as u32 == SEEK_HOLE => Ok(size as i64),
                _ => Ok(distance as i64),
            };
        }
        SEEK_END => {
            let end = call.precedent().map(|it| it.head().result);
            let end = end.and_then(|end| u64::try_from(end).ok());
            size(call, open, end.map(|end| end.wrapping_sub(distance)))?
        }
        _ => return fail(EINVAL),
    };
    match (base as i64).checked_add(distance as i64) {
        Some(position @ 0..) => Ok(position),
        _ => fail(EINVAL),
    }
}
