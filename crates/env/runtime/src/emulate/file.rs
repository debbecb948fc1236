//! Files, which are read by position.
//!
//! A read at the position of a recorded one gets that message, with its edit. Any other is made up
//! of what the mutant has written, and of whatever the recording has seen of the file.

use core::cell::Cell;

use linux_raw_sys::errno::{EINVAL, ESPIPE};
use linux_raw_sys::general::*;
use tape::script::{Cargo, Extent, Medium};

use super::buffers::Buffers;
use super::call::{Answer, Call, Halt, fail};
use super::descriptors::{self, Open};
use super::queue::{self, Front};
use super::{input, progress};
use crate::memory::{self, ZEROS};
use crate::spine::{desk, script};
use crate::state::{Global, Table};

/// How many of a file's next messages are searched for a position.
const LOOKAHEAD: usize = 256;
/// Writes beyond this many succeed, and are forgotten.
const MOST_WRITES: usize = 1024;

/// Takes bytes, with the count of those before them.
pub type Sink<'a> = &'a mut dyn FnMut(u64, &[u8]) -> Result<(), Halt>;

#[derive(Clone, Copy)]
struct Written {
    file: u64,
    offset: u64,
    /// Where its bytes lie in [`BYTES`].
    start: u32,
    length: u32,
}

static WRITES: Global<[Cell<Written>; MOST_WRITES]> = Global(
    [const {
        Cell::new(Written {
            file: 0,
            offset: 0,
            start: 0,
            length: 0,
        })
    }; MOST_WRITES],
);
// SAFETY: any bytes will do, and nothing else has this place.
static BYTES: Table<Cell<u8>> = unsafe { Table::kept(3) };
#[unsafe(link_section = ".restored")]
static WRITE_COUNT: Global<Cell<usize>> = Global(Cell::new(0));

impl Written {
    fn end(&self) -> u64 {
        self.offset.saturating_add(self.length.into())
    }

    fn bytes(&self) -> &'static [u8] {
        let cells = &BYTES.items()[self.start as usize..][..self.length as usize];
        // SAFETY: a cell has its content's layout, and these are not written again in this mutant.
        unsafe { core::slice::from_raw_parts(cells.as_ptr().cast(), cells.len()) }
    }
}

/// What the mutant has written to a file, the latest first.
fn writes(file: u64) -> impl Iterator<Item = Written> {
    let all = WRITES[..WRITE_COUNT.get()].iter().rev().map(Cell::get);
    all.filter(move |written| written.file == file)
}

pub fn was_written(file: u64) -> bool {
    writes(file).next().is_some()
}

pub fn write(open: &Open, position: Option<u64>, buffers: Buffers, count: u64) {
    let offset = position.unwrap_or(open.position.get());
    if position.is_none() {
        open.position.set(offset.saturating_add(count));
    }
    let index = WRITE_COUNT.get();
    let last = WRITES.get(index.wrapping_sub(1)).map(Cell::get);
    let start = last.map_or(0, |last| last.start + last.length);
    let room = BYTES.items().get(start as usize..).unwrap_or_default();
    if index == MOST_WRITES || count > room.len() as u64 || open.flags.get() & O_APPEND != 0 {
        return;
    }
    let mut to = room.as_ptr() as u64;
    for (address, length) in buffers.parts(0, count) {
        memory::copy(to, address, length);
        to += length;
    }
    WRITES[index].set(Written {
        file: open.file.get(),
        offset,
        start,
        length: count as u32,
    });
    WRITE_COUNT.set(index + 1);
}

fn end_of(extent: &Extent) -> u64 {
    extent.offset.saturating_add(extent.bytes.length)
}

/// The extents that reach past a position. What the recorded program wrote after the branch is not
/// among them: the mutant writes for itself.
fn extents(open: &Open, position: u64) -> impl DoubleEndedIterator<Item = &'static Extent> {
    let (all, longest) = (open.recorded()).map_or((&[][..], 0), |object| {
        (script::extents(object), object.longest_extent)
    });
    let first = all.partition_point(|extent| extent.offset.saturating_add(longest) <= position);
    all[first..].iter().filter(move |extent| {
        end_of(extent) > position && (extent.written == 0 || extent.event < progress::branch())
    })
}

/// The end of all that is known of a file.
pub fn size(open: &Open) -> u64 {
    let last = extents(open, 0).next_back().map_or(0, end_of);
    let recorded = extents(open, last).map(end_of).fold(last, u64::max);
    recorded.max(written_size(open))
}

pub fn written_size(open: &Open) -> u64 {
    let ends = writes(open.file.get()).map(|written| written.end());
    ends.max().unwrap_or(0)
}

/// By how many bytes the patch makes a file longer.
pub fn growth(open: &Open) -> i64 {
    let [first, end] = open.recorded().map_or([0; 2], |object| object.inputs);
    let edits = desk::patch().chunk_by(|a, b| a.item == b.item);
    let growth = |steps: &[tape::desk::Change]| {
        let item = queue::item(steps[0].item);
        let lengths = steps
            .iter()
            .map(|change| queue::bytes_of(item, change).len());
        lengths.sum::<usize>() as i64 - item.bytes.length as i64
    };
    edits
        .filter(|steps| (first..end).contains(&steps[0].item))
        .map(growth)
        .sum()
}

/// Some of the bytes from a position on. None at the file's end.
fn content(open: &Open, position: u64) -> &'static [u8] {
    // Where something later, or anything at all, takes over.
    let mut stop = u64::MAX;
    let cut = |bytes: &'static [u8], offset: u64, stop: u64| {
        let from = &bytes[(position - offset) as usize..];
        &from[..from.len().min((stop - position) as usize)]
    };
    for written in writes(open.file.get()).filter(|written| written.end() > position) {
        if written.offset <= position {
            return cut(written.bytes(), written.offset, stop);
        }
        stop = stop.min(written.offset);
    }
    let mut best: Option<&Extent> = None;
    // The latest before the branch is the truest, and failing that the first after it.
    let distance = |extent: &Extent| match progress::branch().checked_sub(extent.event) {
        Some(before) => (false, before),
        None => (true, extent.event),
    };
    for extent in extents(open, position) {
        if extent.offset > position {
            stop = stop.min(extent.offset);
            break;
        }
        best = best
            .filter(|best| distance(best) < distance(extent))
            .or(Some(extent));
    }
    match best {
        Some(best) => cut(script::bytes(best.bytes), best.offset, stop),
        None if stop == u64::MAX => &[],
        None => cut(&ZEROS, position, stop),
    }
}

/// The recorded message that a read at this position stands for.
fn message_at(call: &Call, open: &Open, position: u64, room: u64) -> Option<u32> {
    let cargo = match call.number {
        __NR_mmap => Cargo::Mapping,
        _ => Cargo::Message,
    };
    let mut fitting = open.input.waiting().take(LOOKAHEAD).filter(|index| {
        let item = queue::item(*index);
        item.offset == position && item.is(cargo)
    });
    let first = fitting.next()?;
    let in_step = call.step.and_then(|step| {
        let mut all = [first].into_iter().chain(fitting);
        all.find(|index| queue::item(*index).event == step.index)
    });
    let index = in_step.unwrap_or(first);
    let overwritten = !progress::is_faithful()
        && writes(open.file.get()).any(|written| {
            written.offset < position.saturating_add(room) && position < written.end()
        });
    (!overwritten || desk::edit(index).is_some()).then_some(index)
}

/// Reads from `from`, or else from the file's own position.
pub fn read(call: &mut Call, open: &Open, from: Option<u64>, room: u64, sink: Sink) -> Answer {
    let (queue, mut position) = (&open.input, from.unwrap_or(open.position.get()));
    if queue.resumes_at.get() != position {
        queue.abandon();
    }
    if queue.active().is_some() {
        call.step = None;
    } else if room == 0 || call.stepped() == Some(0) {
        return Ok(0);
    }
    let mut count = 0;
    loop {
        if queue.active().is_none() {
            let Some(index) = message_at(call, open, position, room) else {
                break;
            };
            input::take(call, open, index)?;
            let item = queue::item(index);
            if queue.active().is_none() {
                // It is dropped, and what followed it takes its place.
                position = item.offset + item.bytes.length;
                continue;
            }
        }
        let end = queue
            .active()
            .map_or(0, |item| item.offset + item.bytes.length);
        queue.resumes_at.set(position);
        count = drain(open, room, sink)?;
        position = if queue.active().is_some() {
            position + count
        } else {
            end
        };
        queue.resumes_at.set(position);
        if count > 0 || room == 0 {
            break;
        }
    }
    if count == 0 {
        while count < room
            && let bytes @ [_, ..] = content(open, position)
        {
            if count == 0 {
                progress::count_message()?;
            }
            let length = (bytes.len() as u64).min(room - count);
            sink(count, &bytes[..length as usize])?;
            (count, position) = (count + length, position + length);
        }
    }
    if from.is_none() {
        open.position.set(position);
    }
    Ok(count as i64)
}

/// Moves what fits of the active message. A file has no boundaries between its steps.
fn drain(open: &Open, room: u64, sink: Sink) -> Result<u64, Halt> {
    let (queue, mut count) = (&open.input, 0);
    while count < room {
        match queue.front() {
            Some(Front::Fails(error)) if count == 0 => {
                queue.advance(0);
                return fail(error);
            }
            Some(Front::Moves(bytes, limit)) => {
                let length = (bytes.len() as u64).min(limit).min(room - count);
                sink(count, &bytes[..length as usize])?;
                count += length;
                if length < bytes.len() as u64 {
                    queue.advance(length);
                    break;
                }
                queue.finish_step();
            }
            _ => break,
        }
    }
    Ok(count)
}

pub fn seek(call: &mut Call) -> Answer {
    let [descriptor, distance, whence, ..] = call.args;
    let open = descriptors::get(descriptor)?;
    if let Some(result) = call.stepped().filter(|_| progress::is_faithful()) {
        return Ok(result);
    }
    call.fail_in_step()?;
    let base = match whence as u32 {
        _ if matches!(open.medium(), Medium::Stream | Medium::Datagrams) => return fail(ESPIPE),
        SEEK_SET | SEEK_DATA => 0,
        SEEK_CUR => open.position.get() as i64,
        SEEK_HOLE => return Ok(size(open) as i64),
        SEEK_END => match call.precedent().map(|event| event.head().result) {
            Some(end @ 0..) => {
                (end.wrapping_sub(distance as i64) + growth(open)).max(written_size(open) as i64)
            }
            _ => size(open) as i64 + growth(open),
        },
        _ => return fail(EINVAL),
    };
    match base.checked_add(distance as i64) {
        Some(position @ 0..) => Ok(position),
        _ => fail(EINVAL),
    }
}
