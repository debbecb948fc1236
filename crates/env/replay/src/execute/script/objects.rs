//! The open files of one image, and what passed through each.
//!
//! The runtime follows descriptors in the same way, so that it works out the same keys.

use std::collections::{BTreeMap, HashSet};

use calltable::{Arg, Call, Descriptors, Flow, Key};
use env_protocol::script::{Item, ItemKind, MAX_DESCRIPTORS, Medium, NO_OBJECT, Object, Span};
use env_protocol::{Role, flag};

use crate::recording::Event;
use crate::sources::Direction;

/// The offset of what is appended to a file.
pub const UNKNOWN: u64 = u64::MAX;

pub struct Draft {
    pub medium: Medium,
    pub is_library: bool,
    /// The first of the peeks since its last input.
    pub peeked_at: Option<u32>,
    console: u32,
    pub file: u64,
    pub position: u64,
    /// Its position at first.
    start: u64,
    appends: bool,
    pub writable: bool,
    /// Whether it has been seen to have positions, and whether to be a regular file.
    seeks: bool,
    pub is_regular: bool,
    /// The number of its file in the script.
    pub content: u32,
    pub path: Span,
    inputs: Vec<Item>,
    outputs: Vec<Item>,
}

impl Draft {
    /// Until it has, the position of an inherited one is unknown.
    pub fn has_moved(&self) -> bool {
        self.seeks || self.position != 0
    }

    pub fn items(&mut self, direction: Direction) -> &mut Vec<Item> {
        match direction {
            Direction::In => &mut self.inputs,
            Direction::Out => &mut self.outputs,
        }
    }
}

/// The finished tables.
#[derive(Default)]
pub struct Tables {
    pub objects: Vec<Object>,
    pub items: Vec<Item>,
}

pub struct Objects {
    pub drafts: Vec<Draft>,
    pub inherited: Vec<[u32; 2]>,
    open: BTreeMap<u32, u32>,
    /// Descriptors that cannot have been inherited, since they were opened or found closed.
    known: HashSet<u32>,
}

impl Objects {
    pub fn new() -> Self {
        let mut objects = Self {
            drafts: Vec::new(),
            inherited: Vec::new(),
            open: BTreeMap::new(),
            known: HashSet::new(),
        };
        (0..3).for_each(|descriptor| objects.inherit(descriptor));
        // A mutant may complain where the recorded program had no cause to.
        objects.drafts[1].console = flag::STDOUT;
        objects.drafts[2].console = flag::STDERR;
        objects
    }

    fn create(&mut self, descriptor: u32, medium: Medium, file: Option<Key>) -> u32 {
        let object = self.drafts.len() as u32;
        self.drafts.push(Draft {
            medium,
            is_library: false,
            peeked_at: None,
            console: 0,
            file: file.unwrap_or(Key::EMPTY.with(!u64::from(object))).0,
            position: 0,
            start: 0,
            appends: false,
            writable: true,
            is_regular: false,
            content: NO_OBJECT,
            path: Span::default(),
            seeks: false,
            inputs: Vec::new(),
            outputs: Vec::new(),
        });
        self.refer(descriptor, object);
        object
    }

    fn refer(&mut self, descriptor: u32, object: u32) {
        if descriptor < MAX_DESCRIPTORS {
            self.known.insert(descriptor);
            self.open.insert(descriptor, object);
        }
    }

    fn inherit(&mut self, descriptor: u32) {
        let object = self.create(descriptor, Medium::Stream, None);
        self.inherited.push([descriptor, object]);
    }

    pub fn of(&self, descriptor: u64) -> Option<u32> {
        self.open.get(&(descriptor as u32)).copied()
    }

    fn draft(&mut self, descriptor: u64) -> Option<&mut Draft> {
        let object = self.of(descriptor)?;
        self.drafts.get_mut(object as usize)
    }

    /// The key of a call that has yet to be followed.
    pub fn key(&mut self, call: &Call, event: &Event) -> Key {
        let head = &event.head;
        let anonymous = call.name() == "mmap" && head.args[3] as i32 & libc::MAP_ANONYMOUS != 0;
        for (kind, value) in call.args().iter().zip(head.args.map(|arg| arg as u32)) {
            if matches!(kind, Arg::Fd | Arg::DirFd)
                && value < MAX_DESCRIPTORS
                && !anonymous
                && self.known.insert(value)
                && head.result != -i64::from(libc::EBADF)
            {
                self.inherit(value);
            }
        }
        let text = |address| {
            let mut paths = event.pieces.iter().filter(|piece| piece.role == Role::Path);
            let path = paths.find(|piece| piece.address == address);
            path.map_or(Key::EMPTY, |path| Key::of_text(&path.bytes))
        };
        Key::of_call(head.number, &head.args, |it| self.of(it.into()), text)
    }

    /// The object that one of a call's messages came from or went to, and its place in the file.
    pub fn end_of(&self, call: &Call, event: &Event, direction: Direction) -> Option<(u32, u64)> {
        let head = &event.head;
        let (arg, position) = match (call.flow, direction) {
            (Flow::Copy { from, offset, .. }, Direction::In) => {
                let updated = offset.and_then(|_| event.piece(Role::Written)?.first_chunk());
                let start =
                    |end: &[u8; 8]| u64::from_le_bytes(*end).wrapping_sub(head.result as u64);
                (from, updated.map(start))
            }
            (Flow::Copy { to, .. }, Direction::Out) => (to, None),
            (Flow::None, _) => (4, Some(head.args[5])),
            _ => (0, calltable::position(head.number, &head.args)),
        };
        let object = self.of(head.args[usize::from(arg)])?;
        let draft = &self.drafts[object as usize];
        match direction == Direction::Out && draft.appends {
            true => Some((object, UNKNOWN)),
            false => Some((object, position.unwrap_or(draft.position))),
        }
    }

    /// Opens the descriptors that a control message passes, and returns the first of their objects.
    pub fn adopt(&mut self, control: &[u8]) -> u32 {
        let first = self.drafts.len() as u32;
        calltable::passed_descriptors(control, &mut |descriptor| {
            self.create(descriptor as u32, Medium::Stream, None);
        });
        first
    }

    /// Takes a call's effect, after its messages, and returns the object that it opened. `spans`
    /// are where the event's pieces lie.
    pub fn follow(
        &mut self,
        call: &Call,
        event: &Event,
        index: u32,
        key: Key,
        spans: &[Span],
    ) -> u32 {
        let (head, first) = (&event.head, event.head.args[0]);
        let path = call
            .path_arg()
            .map(|_| event.piece(Role::Path).unwrap_or_default());
        let medium = Medium::opened_by(call.name(), &head.args, path);
        let effect = calltable::descriptors(head.number, &head.args);
        let made = self.drafts.len() as u32;
        match effect {
            Descriptors::None => self.observe(call, event, index),
            Descriptors::Closes => drop(self.open.remove(&(first as u32))),
            _ if head.result < 0 => {}
            Descriptors::Opens => {
                self.create(head.result as u32, medium, path.map(|_| key));
                let (draft, flags) = (&mut self.drafts[made as usize], open_flags(call, event));
                draft.appends = flags & libc::O_APPEND != 0;
                draft.writable = flags & libc::O_ACCMODE != libc::O_RDONLY;
            }
            Descriptors::Accepts => {
                let peer = [Role::ReceivedAddress, Role::Peer]
                    .iter()
                    .find_map(|role| event.pieces.iter().position(|piece| piece.role == *role));
                if let Some(listener) = self.draft(first) {
                    listener.inputs.push(Item {
                        event: index,
                        kind: ItemKind::Connection as u32,
                        made: made.into(),
                        address: peer.map(|at| spans[at]).unwrap_or_default(),
                        ..Item::default()
                    });
                }
                self.create(head.result as u32, medium, None);
            }
            Descriptors::OpensPair => {
                let ends = event.piece(Role::Written).unwrap_or_default().as_chunks().0;
                for end in ends.iter().take(2) {
                    self.create(u32::from_le_bytes(*end), medium, None);
                }
            }
            Descriptors::Duplicates => {
                if let Some(object) = self.of(first) {
                    self.refer(head.result as u32, object);
                }
            }
            Descriptors::ClosesRange => {
                let range = first as u32..=head.args[1] as u32;
                self.open
                    .retain(|descriptor, _| !range.contains(descriptor));
            }
        }
        if made < self.drafts.len() as u32 {
            made
        } else {
            NO_OBJECT
        }
    }

    /// Learns what a call shows of its descriptors.
    fn observe(&mut self, call: &Call, event: &Event, index: u32) {
        let head = &event.head;
        let count = head.result.max(0) as u64;
        let positioned = calltable::position(head.number, &head.args).is_some();
        if let Flow::Copy { from, offset, .. } = call.flow
            && let Some(source) = self.draft(head.args[usize::from(from)])
        {
            source.seeks |= count > 0;
            if offset.is_none_or(|at| head.args[usize::from(at)] == 0) {
                source.position = source.position.wrapping_add(count);
            }
        }
        let maps = call.name() == "mmap" && head.has(flag::BACKED);
        let Some(draft) = self.draft(head.args[if maps { 4 } else { 0 }]) else {
            return;
        };
        match (call.flow, call.name()) {
            (Flow::None, "lseek") if head.result >= 0 => {
                if head.args[2] as i32 == libc::SEEK_CUR && !draft.has_moved() {
                    draft.start = count.wrapping_sub(head.args[1]);
                }
                (draft.position, draft.seeks) = (count, true)
            }
            _ if let Some(status) = event.status_of_descriptor() => {
                match status.mode & libc::S_IFMT {
                    libc::S_IFREG => draft.is_regular = true,
                    libc::S_IFIFO | libc::S_IFCHR | libc::S_IFSOCK
                        if draft.medium == Medium::File =>
                    {
                        draft.medium = Medium::Stream;
                    }
                    _ => {}
                }
            }
            (Flow::None, _) => draft.seeks |= maps,
            _ if positioned => draft.seeks |= head.result >= 0,
            _ => draft.position = draft.position.wrapping_add(count),
        }
        if call.flow != Flow::None && head.has(flag::STDOUT | flag::STDERR) {
            draft.console = head.flags & (flag::STDOUT | flag::STDERR);
        }
        if call.flow == Flow::In && draft.medium == Medium::Stream && ends_stream(event) {
            draft.inputs.push(Item {
                event: index,
                kind: ItemKind::End as u32,
                offset: UNKNOWN,
                ..Item::default()
            });
        }
    }

    /// Settles which of the inherited and passed objects are files.
    pub fn find_files(&mut self) {
        for draft in &mut self.drafts {
            let is_file = draft.seeks || (draft.is_regular && !draft.inputs.is_empty());
            if draft.medium == Medium::Stream && is_file {
                draft.medium = Medium::File;
            }
        }
    }

    pub fn finish(&self) -> Tables {
        let mut tables = Tables::default();
        for draft in &self.drafts {
            tables.objects.push(Object {
                medium: draft.medium as u32,
                console: draft.console,
                file: draft.file,
                inputs: append(&mut tables.items, &draft.inputs),
                outputs: append(&mut tables.items, &draft.outputs),
                position: draft.start,
                content: draft.content.into(),
                path: draft.path,
            });
        }
        tables
    }
}

/// The flags of a call that opens something.
pub fn open_flags(call: &Call, event: &Event) -> i32 {
    match (call.name(), call.path_arg()) {
        ("creat", _) => libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC,
        // Its flags lie in memory that a recording does not hold.
        ("openat2", _) => libc::O_RDONLY,
        (_, Some(at)) => event.head.args[at + 1] as i32,
        (_, None) => libc::O_RDWR,
    }
}

/// Whether a read met the end of its stream, or lost its peer.
fn ends_stream(event: &Event) -> bool {
    let error = event.head.result.wrapping_neg() as i32;
    event.reads_end() || matches!(error, libc::ECONNRESET | libc::ETIMEDOUT | libc::EIO)
}

/// Returns where the rows start and end.
fn append<T: Copy>(table: &mut Vec<T>, rows: &[T]) -> [u32; 2] {
    table.extend_from_slice(rows);
    [table.len() - rows.len(), table.len()].map(|at| at as u32)
}
