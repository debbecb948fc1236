//! One process of a recording, laid out so that a base replay and its mutants need no help from the
//! host.

mod build;
mod contents;
mod files;
mod objects;
mod sealed;

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::ops::ControlFlow;
use std::sync::Arc;

use build::{Builder, Parts};
use contents::Input;
use env_protocol::script::{NO_OBJECT, Span};
use env_protocol::{Kind, Role, flag};
use patch::Descriptor;
use rustix::process::{Resource, getrlimit, setrlimit};
use sealed::Sealed;

use crate::recording::{Event, Parser, Piece, Recording};
use crate::replay::files::Files;
use crate::replay::history;
use crate::sources::{self, Direction, SourceKind};
use crate::{Error, Result, describe, error};

/// What the names of the loader's own files start with.
const LOADER_FILES: &str = "/etc/ld.so.";

pub struct Message {
    /// As in `env show`.
    pub number: u64,
    pub source: Arc<str>,
    pub kind: SourceKind,
    pub direction: Direction,
    /// The number of the call that moved it.
    pub call: u32,
    pub length: u64,
    /// How many programs the process had executed since its first.
    pub image: usize,
    /// It belongs to a library, or to the loader.
    pub library: bool,
    /// Whether it can be edited. Peeks and the mappings of libraries cannot.
    pub branchable: bool,
    pub mapped: bool,
    /// It is moved whole, or not at all.
    pub datagram: bool,
    /// The process itself writes to its source, which may then carry pointers.
    pub internal: bool,
    /// The event at which a mutant of it leaves the base replay.
    pub(super) event: u32,
    /// How much depth its mutants use up before they get to it.
    pub(super) lead: u32,
    pub(super) item: Option<u32>,
    pub(super) time: u64,
    /// The flag of the standard stream that it went to.
    pub(super) console: u32,
    /// It reads a file that patches change as a whole.
    in_steady_file: bool,
    object: u32,
    bytes: Span,
}

/// What a report needs to know of an event.
struct Mention {
    at: u64,
    process: u32,
    calls: u64,
    time: u64,
}

/// What a process does between two executions.
pub(super) struct Image {
    pub start: Event,
    pub file: Sealed,
    /// The process's own first call.
    pub first_call: Option<u32>,
    /// The most writable memory that it can have had.
    pub memory: u64,
    mentions: Vec<Mention>,
}

impl Image {
    /// The nanoseconds that the recorded program took to reach an event from the one before.
    pub fn time_before(&self, event: u64) -> u64 {
        let time = |index: u64| Some(self.mentions.get(index as usize)?.time);
        let before = time(event.wrapping_sub(1)).unwrap_or(self.start.head.time);
        time(event).map_or(0, |time| time.saturating_sub(before))
    }

    pub fn divergence(&self, event: u64, replayed: &str) -> Error {
        let mention = self.mentions.get(event as usize).or(self.mentions.last());
        let recorded = mention.and_then(|mention| {
            let mut bytes = self.file.bytes_from(mention.at);
            Parser::default().take(&mut bytes).ok()?
        });
        let (process, calls) = mention.map_or((0, 0), |it| (it.process, it.calls));
        let recorded = recorded.as_ref().map(describe::event).unwrap_or_default();
        error::unfaithful(process, calls + 1, &recorded, replayed)
    }
}

pub struct Script {
    process: u32,
    messages: Vec<Message>,
    /// By the number of the first read.
    inputs: BTreeMap<u64, Input>,
    pub(super) images: Vec<Image>,
}

impl Script {
    pub fn new(recording: &Recording, process: u32) -> Result<Self> {
        let mut found = find_messages(recording, Some(process))?;
        Self::build(recording, process, &mut found, Files::default())
    }

    /// Makes scripts that lack their libraries, and so serve only to look at their messages. One
    /// pass over the recording does for all of them.
    pub fn outliner(recording: &Recording) -> Result<impl FnMut(u32) -> Result<Self>> {
        let mut found = find_messages(recording, None)?;
        Ok(move |process| Self::build(recording, process, &mut found, Files::empty()))
    }

    fn build(
        recording: &Recording,
        process: u32,
        found: &mut Found,
        mut files: Files,
    ) -> Result<Self> {
        let pid = recording.process(process)?.pid;
        // Each image costs a descriptor, and a recording may have thousands.
        let mut limit = getrlimit(Resource::Nofile);
        limit.current = limit.maximum;
        let _ = setrlimit(Resource::Nofile, limit);
        let mut found = found.remove(&process).unwrap_or_default();
        let mut builder = None::<Builder>;
        let (mut images, mut messages, mut own_events) = (Vec::new(), Vec::new(), 0);
        let mut inputs = BTreeMap::new();
        for step in history::of(recording, process)? {
            let step = step?;
            let mut moved = Vec::new();
            if step.process == process {
                while let Some((_, mut message, parts)) =
                    found.pop_front_if(|it| it.0 == own_events)
                {
                    message.image = images.len();
                    moved.push((message, parts));
                }
                own_events += 1;
            }
            if step.event.head.is(Kind::Start) {
                let folder = builder
                    .as_ref()
                    .map_or(&recording.surroundings().folder, Builder::folder);
                let next = Builder::new(process, step.event, folder.clone())?;
                if let Some(before) = builder.replace(next) {
                    images.push(before.finish(pid, &mut messages, &mut inputs)?);
                }
            } else if let Some(builder) = &mut builder {
                builder.add(&step, moved, &mut files)?;
            }
        }
        let last = builder.ok_or_else(|| {
            error::damaged(
                format!("the recording of process {process}"),
                "it has no start",
            )
        })?;
        images.push(last.finish(pid, &mut messages, &mut inputs)?);
        mark_internal(&mut messages);
        Ok(Self {
            process,
            messages,
            inputs,
            images,
        })
    }

    pub fn process(&self) -> u32 {
        self.process
    }

    /// In order of number.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub fn message(&self, number: u64) -> Option<&Message> {
        self.messages
            .get(usize::try_from(number).ok()?.checked_sub(1)?)
    }

    /// Empty for the mapping of a library.
    pub fn bytes(&self, message: &Message) -> &[u8] {
        let file = &self.images[message.image].file;
        &file.bytes_from(message.bytes.start)[..message.bytes.length as usize]
    }
}

/// By process: its messages, each after the index of its event.
type Found = HashMap<u32, VecDeque<(u64, Message, Parts)>>;

fn find_messages(recording: &Recording, only: Option<u32>) -> Result<Found> {
    let (mut found, mut names) = (Found::new(), HashMap::new());
    sources::messages(recording, |message| {
        if only.is_some_and(|process| message.process != process) {
            return ControlFlow::<()>::Continue(());
        }
        let (head, all) = (&message.event.head, &message.event.pieces);
        let index = |piece: &Piece| {
            (&raw const *piece as usize - all.as_ptr() as usize) / size_of::<Piece>()
        };
        let with = |role| {
            message
                .group
                .iter()
                .find(|piece| piece.role == role)
                .map(index)
        };
        let parts = Parts {
            payload: message.pieces.iter().map(|piece| index(piece)).collect(),
            address: with(Role::ReceivedAddress),
            control: with(Role::ReceivedControl),
            peeked: message.peeked,
            is_of_file: matches!(
                message.source.descriptor,
                Descriptor::File | Descriptor::Redirected
            ),
        };
        let name = &message.source.name;
        let source: &Arc<str> = names
            .entry(name.clone())
            .or_insert_with(|| Arc::from(&**name));
        let own = Message {
            number: message.number,
            source: source.clone(),
            kind: message.source.kind,
            direction: message.direction,
            call: head.number,
            length: message.length,
            image: 0,
            library: name.starts_with(LOADER_FILES),
            branchable: false,
            mapped: i64::from(head.number) == libc::SYS_mmap,
            datagram: false,
            internal: false,
            event: 0,
            lead: 0,
            item: None,
            time: head.time,
            console: match message.direction {
                Direction::In => 0,
                Direction::Out => head.flags & (flag::STDOUT | flag::STDERR),
            },
            in_steady_file: false,
            object: NO_OBJECT,
            bytes: Span::default(),
        };
        let found = found.entry(message.process).or_default();
        found.push_back((message.event_index, own, parts));
        ControlFlow::Continue(())
    })?;
    Ok(found)
}

/// The two ends of a pipe or of a pair of sockets share a name, and an eventfd is its own other end.
fn mark_internal(messages: &mut [Message]) {
    let is_channel = |message: &Message| {
        matches!(message.kind, SourceKind::Pipe | SourceKind::Other)
            || message.source.starts_with("socketpair:")
    };
    let mut writers = HashMap::<_, HashSet<_>>::new();
    for message in messages
        .iter()
        .filter(|it| it.direction == Direction::Out && is_channel(it))
    {
        let objects = writers.entry(message.source.clone()).or_default();
        objects.insert((message.image, message.object));
    }
    let mut internal = HashSet::new();
    for message in messages.iter().filter(|it| it.direction == Direction::In) {
        let is_other_end = |writer: &(usize, u32)| {
            message.source.starts_with("eventfd:") || *writer != (message.image, message.object)
        };
        if (writers.get(&message.source)).is_some_and(|objects| objects.iter().any(is_other_end)) {
            internal.insert(message.source.clone());
        }
    }
    for message in messages {
        message.internal = internal.contains(&message.source);
    }
}
