//! Sources and messages, worked out from a recording's events.
//!
//! Names and numbers depend on the recording alone, so they mean the same to every command.

mod address;
mod dealings;
mod descriptors;
mod installed;
mod kinds;
mod launch;
mod mentions;
mod messages;
mod socket;
mod surroundings;
mod survey;
mod tally;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};
use std::net::SocketAddr;
use std::ops::ControlFlow;
use std::rc::Rc;

pub(crate) use address::{Address, join, text};
pub use dealings::{Dealings, Moved, PathUse};
pub(crate) use descriptors::descriptor_named_by;
use descriptors::{Common, Table};
pub use installed::Owner;
use patch::Descriptor;
use serde::Serialize;
pub(crate) use surroundings::Surroundings;
pub use survey::Survey;
pub use tally::{Tally, Traffic, tally};

use crate::Result;
use crate::recording::{Event, Events, Piece, Recording, Role};

/// Whatever a program reads from or writes to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    /// Free of control characters.
    pub name: Rc<str>,
    pub kind: SourceKind,
    /// As far as the recording has shown it by now. A [`Survey`] may know better.
    pub descriptor: Descriptor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceKind {
    /// Open before the program started.
    Inherited,
    File,
    /// A file that was mapped as code.
    Library,
    Pipe,
    Socket,
    Accepted,
    /// An eventfd, a timer, inotify and the like.
    Other,
}

impl SourceKind {
    pub fn word(self) -> &'static str {
        match self {
            Self::Inherited => "inherited",
            Self::File => "file",
            Self::Library => "library",
            Self::Pipe => "pipe",
            Self::Socket => "socket",
            Self::Accepted => "accepted",
            Self::Other => "other",
        }
    }
}

/// As the program sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    In,
    Out,
}

/// The two ends of a TCP connection, or of a UDP datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Link {
    pub local: SocketAddr,
    pub peer: SocketAddr,
    pub stream: bool,
    pub accepted: bool,
}

/// One input or output.
pub struct Message<'a> {
    pub process: u32,
    /// Counted from one in each process, inputs and outputs together.
    pub number: u64,
    pub source: Source,
    pub direction: Direction,
    pub event: &'a Event,
    pub length: u64,
    /// Read with `MSG_PEEK`, so that a later message holds the same bytes.
    pub peeked: bool,
    /// Its bytes. A library's are not stored.
    pub(crate) pieces: Vec<&'a Piece>,
    /// The event's pieces that belong to it, with its address and control messages.
    pub(crate) group: &'a [Piece],
    /// How many events of its process came before its own.
    pub(crate) event_index: u64,
    pub(crate) link: Option<Link>,
}

impl Message<'_> {
    pub fn parts(&self) -> impl Iterator<Item = &[u8]> {
        self.pieces.iter().map(|piece| piece.bytes.as_slice())
    }

    pub fn call(&self) -> String {
        crate::describe::call_name(self.event.head.number)
    }
}

pub(crate) enum Transfer<'a> {
    Message(Message<'a>),
    /// Nothing more will go this way on a connection.
    Ended {
        link: Link,
        direction: Direction,
        time: u64,
    },
}

/// Visits the messages of all processes in order of time, until `visit` breaks with a value.
pub fn messages<B>(
    recording: &Recording,
    mut visit: impl FnMut(&Message) -> ControlFlow<B>,
) -> Result<Option<B>> {
    walk(recording, |transfer| match transfer {
        Transfer::Message(message) => visit(&message),
        Transfer::Ended { .. } => ControlFlow::Continue(()),
    })
}

/// A process that has started and not yet ended.
struct Running {
    events: Events,
    next: Option<Event>,
    table: Table,
}

pub(crate) fn walk<B>(
    recording: &Recording,
    visit: impl FnMut(Transfer) -> ControlFlow<B>,
) -> Result<Option<B>> {
    walk_with(recording, &mut Common::default(), visit)
}

fn walk_with<B>(
    recording: &Recording,
    common: &mut Common,
    mut visit: impl FnMut(Transfer) -> ControlFlow<B>,
) -> Result<Option<B>> {
    let inherited = &recording.surroundings().inherited;
    let mut running = HashMap::new();
    let mut queue = BinaryHeap::new();
    let mut waiting = HashSet::<_>::from_iter(recording.processes().iter().map(|it| it.number));
    let mut starting: Vec<(u32, Table, u64)> = Vec::new();
    let mut unstarted = recording.processes().iter();
    loop {
        for (number, table, time) in starting.drain(..) {
            waiting.remove(&number);
            let process = Running {
                events: recording.events(number)?,
                next: None,
                table,
            };
            running.insert(number, process);
            queue.push(Reverse((time, number)));
        }
        let Some(Reverse((time, number))) = queue.pop() else {
            // The first process, or one whose parent was killed before it could record the fork.
            match unstarted.find(|process| waiting.contains(&process.number)) {
                Some(process) => {
                    starting.push((process.number, Table::new(process.number, inherited), 0))
                }
                None => return Ok(None),
            }
            continue;
        };
        let Some(process) = running.get_mut(&number) else {
            continue;
        };
        let event = process.next.take();
        let mut transfers = Vec::new();
        let time = event
            .as_ref()
            .map_or(time, |event| event.head.time.max(time));
        if let Some(event) = &event {
            process.table.follow(event, common, &mut transfers);
            if let Some(child) = event.forked().filter(|child| waiting.contains(child)) {
                starting.push((child, process.table.fork(child), time));
            }
        }
        process.next = process.events.next().transpose()?;
        match &process.next {
            // A call is stamped when it returns, by when its descriptors may have arrived.
            Some(next) if next.piece(Role::SentControl).is_some() => {
                queue.push(Reverse((time, number)))
            }
            Some(next) => queue.push(Reverse((next.head.time.max(time), number))),
            None => {
                process.table.close(0..=u32::MAX, time, &mut transfers);
                running.remove(&number);
            }
        }
        if let ControlFlow::Break(value) = transfers.into_iter().try_for_each(&mut visit) {
            return Ok(Some(value));
        }
    }
}
