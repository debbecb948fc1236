//! The messages of a script.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use env_protocol::script::{NO_OBJECT, Span};
use env_protocol::{Role, flag};
use patch::Descriptor;

use crate::Result;
use crate::recording::{Piece, Recording};
use crate::sources::{Direction, SourceKind, Survey};

/// What the names of the loader's own files start with.
const LOADER_FILES: &str = "/etc/ld.so.";

#[derive(Clone)]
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
    pub(crate) event: u32,
    /// How much depth its mutants use up before they get to it.
    pub(crate) depth_before: u32,
    pub(crate) item: Option<u32>,
    pub(crate) time: u64,
    /// The flag of the standard stream that it went to.
    pub(crate) console: u32,
    /// It reads a file that patches change as a whole.
    pub(super) in_steady_file: bool,
    pub(super) object: u32,
    pub(super) bytes: Span,
}

/// The pieces of a message, by their places in its event.
#[derive(Clone)]
pub struct Parts {
    pub payload: Vec<usize>,
    pub address: Option<usize>,
    pub control: Option<usize>,
    pub peeked: bool,
    /// Whether its descriptor is known to be a regular file.
    pub is_of_file: bool,
}

pub(super) struct Found {
    /// By process: its messages, each after the index of its event.
    pub messages: HashMap<u32, VecDeque<(u64, Message, Parts)>>,
    /// By process: the working folder at the start of each image.
    pub folders: HashMap<u32, Vec<String>>,
}

impl Found {
    pub fn folders_of(&self, process: u32) -> &[String] {
        self.folders.get(&process).map_or(&[], Vec::as_slice)
    }
}

pub(super) fn find_messages(recording: &Recording) -> Result<(Found, Survey)> {
    let (mut messages, mut names) = (HashMap::<_, VecDeque<_>>::new(), HashMap::new());
    let survey = Survey::visiting(recording, |message| {
        let (head, all) = (&message.event.head, &message.event.pieces);
        let index = |piece: &Piece| all.element_offset(piece);
        let with = |role| index(message.group.iter().find(|it| it.role == role)?);
        let parts = Parts {
            payload: message.pieces.iter().filter_map(|it| index(it)).collect(),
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
            depth_before: 0,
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
        let found = messages.entry(message.process).or_default();
        found.push_back((message.event_index, own, parts));
    })?;
    let folders = survey.folders.clone();
    Ok((Found { messages, folders }, survey))
}

/// The two ends of a pipe or of a pair of sockets share a name, and an eventfd is its own other end.
pub(super) fn mark_internal(messages: &mut [Message]) {
    let is_channel = |message: &Message| {
        matches!(message.kind, SourceKind::Pipe | SourceKind::Other)
            || message.source.starts_with("socketpair:")
    };
    let mut writers = HashMap::<_, HashSet<_>>::new();
    let written = messages.iter().filter(|it| it.direction == Direction::Out);
    for message in written.filter(|it| is_channel(it)) {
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
