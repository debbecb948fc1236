//! Files that change while they are read: in the recording, or because the patch edits single reads.
//!
//! A read at the position of a recorded one gets that message, with its edit. Any other gets what
//! the recording has seen there.

use env_protocol::control_block::{Action, Change};

use super::call::{Answer, Call, Halt, fail};
use super::content::Content;
use super::descriptors::Open;
use super::queue::{self, Front};
use super::spliced::Sink;
use super::{file, input, progress, writes};
use crate::base_replay::control_block;

/// The steps of each of the patch's edits to the reads of an open file.
fn edits(open: &Open) -> impl Iterator<Item = &'static [Change]> {
    let [first, end] = open.recorded().map_or([0; 2], |object| object.inputs);
    let all = control_block::patch().chunk_by(|a, b| a.item == b.item);
    all.filter(move |steps| (first..end).contains(&steps[0].item))
}

/// Whether a file is answered read by read. An edit that only adds errors before the recorded bytes
/// does not count, since it leaves the content as it is.
pub fn changes(open: &Open) -> bool {
    let only_fails = |steps: &[Change]| {
        steps.split_last().is_some_and(|(last, others)| {
            last.is(Action::Recorded) && others.iter().all(|it| it.is(Action::Error))
        })
    };
    !Content::of(open).is_steady() || !edits(open).all(only_fails)
}

/// The size that goes with the edits, where the recorded program was told `recorded`.
pub fn size(open: &Open, recorded: u64) -> u64 {
    let content = Content::of(open);
    // Such edits count from the message of the branch, and the mutant may have started before it.
    let is_early = content.recorded.is_some_and(|file| {
        progress::branch() == file.start && progress::cursor() < file.first_read
    });
    let growth = |steps: &[Change]| {
        let item = queue::item(steps[0].item);
        let lengths = steps.iter().map(|it| queue::bytes_of(item, it).len());
        lengths.sum::<usize>() as i64 - item.bytes.length as i64
    };
    let size = match is_early {
        true => recorded,
        false => recorded.saturating_add_signed(edits(open).map(growth).sum()),
    };
    let written = writes::to(content.key)
        .next()
        .filter(|_| !progress::is_faithful());
    size.max(written.map_or(0, |written| written.size))
}

/// The message at a position, unless the mutant has written over it.
fn intact_message(call: &Call, open: &Open, position: u64, room: u64) -> Option<u32> {
    let index = file::message_at(call, open, position)?;
    let overwritten = !progress::is_faithful()
        && writes::to(Content::of(open).key).any(|written| {
            let end = written.offset.saturating_add(written.bytes().len() as u64);
            written.offset < position.saturating_add(room) && position < end
        });
    (!overwritten || control_block::edit(index).is_some()).then_some(index)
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
            let Some(index) = intact_message(call, open, position, room) else {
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
        let content = Content::of(open);
        count = content.seen_size().saturating_sub(position).min(room);
        if count > 0 {
            progress::count_message()?;
        }
        content.deliver(position, count, sink)?;
        position += count;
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
                bytes.deliver(length, &mut |at, piece| sink(count + at, piece))?;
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
