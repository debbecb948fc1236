//! The events that lead to a process, and then its own.
//!
//! A forked process starts as a copy of its parent. So its replay starts where the parent's image
//! did, follows the parent to the fork, and takes the child's side there.

use std::ops::Range;

use env_protocol::Kind;

use crate::Result;
use crate::recording::{Event, Events, Process, Recording};

/// An event, and where it stands.
pub struct PlacedEvent {
    pub event: Event,
    pub process: u32,
    /// How many calls of its process came before it.
    pub calls: u64,
}

pub type History<'a> = Box<dyn Iterator<Item = Result<PlacedEvent>> + 'a>;

pub fn own(process: u32, events: Events) -> History<'static> {
    let mut count = 0;
    Box::new(events.map(move |event| {
        let (event, calls) = (event?, count);
        count += u64::from(event.head.is(Kind::Call));
        Ok(PlacedEvent {
            event,
            process,
            calls,
        })
    }))
}

pub fn of(recording: &Recording, process: u32) -> Result<History<'_>> {
    let earlier = before(recording, recording.process(process)?)?;
    Ok(Box::new(
        earlier.chain(own(process, recording.events(process)?)),
    ))
}

/// The events of a process's ancestors that lead to it.
pub fn before<'a>(recording: &'a Recording, mut child: &'a Process) -> Result<History<'a>> {
    let mut parts = Vec::new();
    while let Some(parent) = child.parent {
        let (range, has_start) = before_fork(recording, parent, child.number)?;
        parts.push((parent, range));
        if has_start {
            break;
        }
        child = recording.process(parent)?;
    }
    let steps = |(process, range): (u32, Range<usize>)| -> History {
        match recording.events(process) {
            Ok(events) => Box::new(own(process, events).take(range.end).skip(range.start)),
            Err(error) => Box::new(std::iter::once(Err(error))),
        }
    };
    Ok(Box::new(parts.into_iter().rev().flat_map(steps)))
}

/// The parent's events from its latest start, if it has one, up to the fork.
fn before_fork(recording: &Recording, parent: u32, child: u32) -> Result<(Range<usize>, bool)> {
    let (mut start, mut end) = (None, 0);
    for event in recording.events(parent)? {
        let event = event?;
        // A parent that was killed in the fork never logged it.
        if event.forked() == Some(child) || event.head.is(Kind::End) {
            break;
        }
        if event.head.is(Kind::Start) {
            start = Some(end);
        }
        end += 1;
    }
    Ok((start.unwrap_or(0)..end, start.is_some()))
}
