//! The plain view of one process's messages.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{Content, Descriptor};

/// How a source behaves, which decides what can happen to its messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A file that is read or written with calls.
    File,
    /// A file that is mapped. Its message keeps its length.
    Mapping,
    /// A stream that is no socket: a pipe, a terminal or an inherited descriptor.
    Pipe,
    /// A stream socket.
    Stream,
    /// A socket that keeps the boundaries of its messages.
    Datagram,
    /// Records that the kernel makes: an eventfd, a timer, inotify and the like.
    Other,
}

impl Kind {
    /// Whether a call may move only a part of a message.
    pub(crate) fn is_stream(self) -> bool {
        matches!(self, Self::File | Self::Pipe | Self::Stream)
    }
}

/// As the program sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    In,
    Out,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    /// Its number in `env show`.
    pub number: u64,
    /// The source's name, free of control characters.
    pub source: Arc<str>,
    pub kind: Kind,
    pub descriptor: Descriptor,
    pub direction: Direction,
    /// The name of the call that moved it.
    pub call: String,
    pub bytes: Vec<u8>,
    /// Whether mutators may change it. Not for a peeked message, or a source that is left alone.
    pub chosen: bool,
    /// When the mutants that branch at it start. Only the order of these matters.
    pub start: u64,
}

/// The messages of one process, in order. Some may be left out.
#[derive(Clone, Debug)]
pub struct Messages {
    process: u32,
    list: Vec<Message>,
    /// Where the chosen messages of each direction are in `list`.
    chosen: [Vec<usize>; 2],
    contents: Vec<Content>,
    /// For each message that reads a content: its index in `contents`, and the offset.
    places: FxHashMap<u64, (usize, u64)>,
}

impl Messages {
    pub fn new(process: u32, mut list: Vec<Message>) -> Self {
        list.sort_by_key(|message| message.number);
        let chosen = [Direction::In, Direction::Out].map(|direction| {
            let fits = |&index: &usize| list[index].chosen && list[index].direction == direction;
            (0..list.len()).filter(fits).collect()
        });
        Self {
            process,
            list,
            chosen,
            contents: Vec::new(),
            places: FxHashMap::default(),
        }
    }

    #[must_use]
    pub fn with_contents(mut self, contents: Vec<Content>) -> Self {
        for (index, content) in contents.iter().enumerate() {
            let reads = content.reads.iter();
            (self.places).extend(reads.map(|&(message, offset)| (message, (index, offset))));
        }
        Self { contents, ..self }
    }

    /// The content that a message reads, and at which offset.
    pub(crate) fn place(&self, message: u64) -> Option<(&Content, u64)> {
        let &(index, offset) = self.places.get(&message)?;
        Some((&self.contents[index], offset))
    }

    pub(crate) fn content(&self, number: u64) -> Option<&Content> {
        let (content, _) = self.place(number)?;
        (content.number == number).then_some(content)
    }

    /// How many messages' bytes the mutants that branch at this one stand for: all of a file's for
    /// its first read, and none for a read of what the program has seen before.
    pub fn stands_for(&self, message: &Message) -> usize {
        let Some((content, offset)) = self.place(message.number) else {
            return 1;
        };
        let own = offset..offset + message.bytes.len() as u64;
        if content.number == message.number {
            content.parts.len()
        } else {
            content.unseen_run(own, message.start).is_some().into()
        }
    }

    pub fn process(&self) -> u32 {
        self.process
    }

    pub fn all(&self) -> &[Message] {
        &self.list
    }

    pub fn get(&self, number: u64) -> Option<&Message> {
        let first = self.from(number).first();
        first.filter(|message| message.number == number)
    }

    /// The messages with this number or a later one.
    pub fn from(&self, number: u64) -> &[Message] {
        &self.list[self.list.partition_point(|message| message.number < number)..]
    }

    /// The numbers of the messages that a mutant can change. Arguments and variables have the last
    /// numbers, but any mutant other than theirs starts too late for them.
    pub(crate) fn reach(&self, branch: u64, depth: u64) -> Range<u64> {
        let real = (self.list).partition_point(|it| it.descriptor != Descriptor::Launch);
        let first_launch = self.list.get(real).map(|it| it.number);
        let end = first_launch.filter(|it| *it > branch).unwrap_or(u64::MAX);
        branch..end.min(branch.saturating_add(depth))
    }

    /// The chosen messages that go one way, and have these numbers.
    pub(crate) fn chosen(
        &self,
        direction: Direction,
        numbers: Range<u64>,
    ) -> impl ExactSizeIterator<Item = &Message> + Clone {
        let all = &self.chosen[direction as usize];
        let place = |number| all.partition_point(|&index| self.list[index].number < number);
        let inside = all.get(place(numbers.start)..place(numbers.end));
        (inside.unwrap_or_default().iter()).map(|&index| &self.list[index])
    }
}
