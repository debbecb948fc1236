//! What each call shows of a file, or does to it.

use std::collections::{BTreeMap, HashMap, HashSet};

use calltable::{Arg, Call, Descriptors, Flow, Key};
use env_protocol::place::PAGE;
use env_protocol::script::{Span, Status};
use env_protocol::{Role, flag};

use super::model::{Fact, Sighting};
use super::names::{Names, Node};
use crate::execute::script::objects::{Objects, UNKNOWN, open_flags};
use crate::recording::{self, Event};
use crate::sources::{Direction, descriptor_named_by, join, text};

/// One call, before [`Objects`] has followed it.
pub struct CallView<'a> {
    pub call: &'a Call,
    pub event: &'a Event,
    pub index: u32,
    pub key: Key,
    /// Where the event's pieces lie in the script.
    pub spans: &'a [Span],
    pub objects: &'a Objects,
}

#[derive(Default)]
pub struct Tracker {
    pub(super) names: Names,
    pub(super) sightings: Vec<(Node, Sighting)>,
    /// The working folder, and the path of each object.
    pub folder: String,
    pub paths: HashMap<u32, String>,
    /// By the key of each path that exists: that of a call that opened it, or zero for a folder.
    pub known: BTreeMap<u64, u64>,
    /// Objects whose open made their file, until their inode is known.
    created: HashSet<u32>,
}

impl CallView<'_> {
    fn object(&self, arg: usize) -> Option<u32> {
        self.objects.of(self.event.head.args[arg])
    }

    fn end(&self, direction: Direction) -> Option<(u32, u64)> {
        self.objects.end_of(self.call, self.event, direction)
    }

    fn pieces(&self, roles: [Role; 2]) -> impl Iterator<Item = Span> {
        let all = self.event.pieces.iter().zip(self.spans);
        let wanted =
            all.filter(move |(piece, span)| roles.contains(&piece.role) && span.length > 0);
        wanted.map(|(_, span)| *span)
    }
}

impl Tracker {
    pub fn new(folder: String) -> Self {
        let mut tracker = Self::default();
        tracker.know(&folder, 0);
        tracker.folder = folder;
        tracker
    }

    /// Notes that a path exists, and so do the folders above it.
    fn know(&mut self, path: &str, open: u64) {
        let own = Key::of_path(path.as_bytes());
        let above = Key::along(path.as_bytes()).filter(|key| *key != own || open == 0);
        self.known.extend(above.map(|key| (key.0, 0)));
        self.known.entry(own.0).or_insert(open);
    }

    pub fn observe(&mut self, view: &CallView) {
        let (call, event) = (view.call, view.event);
        let [_, second, third, fourth, ..] = event.head.args;
        let (name, result) = (call.name(), event.head.result);
        match (call.flow, name) {
            (_, "lseek") => self.seek(view),
            _ if result < 0 => {}
            (Flow::In, _) => self.read(view, if name.contains("readv") { 1 } else { third }),
            (Flow::Out, _) => self.write(view),
            (Flow::Copy { .. }, _) => {
                self.read(view, fourth.min(1));
                self.write(view);
            }
            (_, "mmap") if fourth as i32 & libc::MAP_ANONYMOUS == 0 => self.map(view),
            (_, "ioctl") if second as u32 == libc::FIONREAD as u32 => {
                let left = event.piece(Role::Written).and_then(<[u8]>::first_chunk);
                if let Some((object, left)) = view.object(0).zip(left) {
                    let position = view.objects.drafts[object as usize].position;
                    let left = u32::from_le_bytes(*left).into();
                    self.note(view, object, ending(position, left));
                }
            }
            (_, "getdents" | "getdents64") => self.note_first(view, Fact::Irregular),
            (_, "ftruncate") => self.note_first(view, Fact::Truncates(second)),
            (_, "fallocate") if second as u32 == 0 => {
                self.note_first(view, Fact::Extends(third.saturating_add(fourth)));
            }
            _ if calltable::descriptors(call.number, &event.head.args) == Descriptors::Opens => {
                self.open(view);
            }
            _ if let Some(status) = event.status() => self.ask(view, status),
            _ => self.follow_paths(view),
        }
    }

    fn note_at(&mut self, view: &CallView, node: Node, object: Option<u32>, fact: Fact) {
        let sighting = Sighting {
            event: view.index,
            object,
            fact,
            is_used: !view.event.head.has(flag::SIZE_UNUSED),
        };
        self.sightings.push((node, sighting));
    }

    fn note(&mut self, view: &CallView, object: u32, fact: Fact) {
        let node = self.names.of_object(object);
        self.note_at(view, node, Some(object), fact);
    }

    /// Notes a fact of the descriptor in the first argument.
    fn note_first(&mut self, view: &CallView, fact: Fact) {
        if let Some(object) = view.object(0) {
            self.note(view, object, fact);
        }
    }

    /// Returns how many bytes there were.
    fn show(&mut self, view: &CallView, object: u32, start: u64, roles: [Role; 2]) -> u64 {
        view.pieces(roles).fold(0, |count, bytes| {
            let offset = start.saturating_add(count);
            self.note(view, object, Fact::Shows { offset, bytes });
            count + bytes.length
        })
    }

    /// `room` is the least that the call had room for.
    fn read(&mut self, view: &CallView, room: u64) {
        let Some((object, offset)) = view.end(Direction::In) else {
            return;
        };
        let count = self.show(view, object, offset, [Role::Received, Role::Copied]);
        if count < room {
            self.note(view, object, ending(offset, count));
        }
    }

    fn write(&mut self, view: &CallView) {
        let Some((object, start)) = view.end(Direction::Out) else {
            return;
        };
        let mut offset = Some(start).filter(|start| *start != UNKNOWN);
        for bytes in view.pieces([Role::Sent, Role::Copied]) {
            self.note(view, object, Fact::Writes { offset, bytes });
            offset = offset.map(|offset| offset.saturating_add(bytes.length));
        }
    }

    fn map(&mut self, view: &CallView) {
        let [_, length, _, flags, _, offset] = view.event.head.args;
        let Some(object) = view.object(4) else {
            return;
        };
        if view.event.piece(Role::Library).is_some() {
            return;
        }
        let count = self.show(view, object, offset, [Role::Content; 2]);
        if count < length.saturating_add(PAGE - 1) / PAGE * PAGE {
            self.note(view, object, ending(offset, count));
        }
        if flags as i32 & libc::MAP_SHARED != 0 && view.objects.drafts[object as usize].writable {
            self.note(view, object, Fact::Shares);
        }
    }

    fn seek(&mut self, view: &CallView) {
        let [_, distance, whence, ..] = view.event.head.args;
        let Some(draft) = view.object(0).map(|it| &view.objects.drafts[it as usize]) else {
            return;
        };
        let result = view.event.head.result;
        let base = (result as u64).wrapping_sub(distance);
        let fact = match whence as i32 {
            _ if result == -i64::from(libc::ESPIPE) => Fact::Irregular,
            libc::SEEK_END if result >= 0 => Fact::Size(base),
            libc::SEEK_END | libc::SEEK_DATA | libc::SEEK_HOLE => Fact::EndsBy(u64::MAX),
            // Something else moves its position, so the offsets of its reads are unknown.
            libc::SEEK_CUR if result >= 0 && base != draft.position && draft.has_moved() => {
                Fact::Irregular
            }
            _ => return,
        };
        self.note_first(view, fact);
    }

    /// The path in an argument. `None` if it is empty, so that the call is about a descriptor.
    fn path(&self, view: &CallView, arg: usize) -> Option<String> {
        let address = view.event.head.args[arg];
        let mut paths = view.event.pieces.iter().filter(|it| it.role == Role::Path);
        let path = paths.find(|it| it.address == address && !it.bytes.is_empty())?;
        let from = (arg.checked_sub(1)).filter(|at| view.call.args()[*at] == Arg::DirFd);
        Some(match from.and_then(|at| view.object(at)) {
            Some(folder) => join(&self.path_of(folder), &text(&path.bytes)),
            None => join(&self.folder, &text(&path.bytes)),
        })
    }

    fn path_of(&self, object: u32) -> String {
        let known = self.paths.get(&object).cloned();
        known.unwrap_or_else(|| format!("/\0{object}"))
    }

    fn node(&mut self, view: &CallView, path: String) -> Node {
        match descriptor_named_by(&path).and_then(|it| view.objects.of(it)) {
            Some(object) => self.names.of_object(object),
            None => self.names.of_path(path),
        }
    }

    fn open(&mut self, view: &CallView) {
        let object = view.objects.drafts.len() as u32;
        let flags = open_flags(view.call, view.event);
        let has = |wanted: i32| flags & wanted == wanted;
        let is_nameless = has(libc::O_TMPFILE) || view.call.name() == "memfd_create";
        let path = view.call.path_arg().and_then(|at| self.path(view, at));
        if let Some(path) = path.filter(|_| !is_nameless) {
            if descriptor_named_by(&path).is_some() {
                self.note(view, object, Fact::Doubtful);
            }
            self.know(
                &path,
                if has(libc::O_DIRECTORY) {
                    0
                } else {
                    view.key.0
                },
            );
            self.paths.insert(object, path.clone());
            let (named, opened) = (self.node(view, path), self.names.of_object(object));
            self.names.join(named, opened);
        }
        let resolved = view.event.piece(Role::File).unwrap_or_default();
        if resolved.starts_with(b"/") && !is_nameless {
            let named = self.names.of_path(text(resolved));
            let opened = self.names.of_object(object);
            self.names.join(named, opened);
        }
        let is_new = is_nameless || has(libc::O_CREAT | libc::O_EXCL);
        if is_new {
            self.created.insert(object);
        }
        if is_new || has(libc::O_TRUNC) {
            self.note(view, object, Fact::Truncates(0));
        } else if has(libc::O_DIRECTORY) {
            self.note(view, object, Fact::Irregular);
        }
    }

    fn ask(&mut self, view: &CallView, status: recording::Status) {
        let kind = status.mode & libc::S_IFMT;
        let path = view.call.path_arg().and_then(|at| self.path(view, at));
        if let Some(path) = path.as_ref().filter(|_| kind == libc::S_IFDIR) {
            self.know(path, 0);
        }
        let (node, object) = match (path, view.object(0)) {
            // A link's own status says nothing of the file behind it.
            _ if kind == libc::S_IFLNK => return,
            (Some(path), _) => (self.node(view, path), None),
            (None, Some(object)) => (self.names.of_object(object), Some(object)),
            (None, None) => return,
        };
        if kind != libc::S_IFREG {
            return self.note_at(view, node, object, Fact::Irregular);
        }
        let (device, inode, mode) = (status.device, status.inode, status.mode.into());
        if object.is_some_and(|object| self.created.remove(&object)) {
            self.names.forget_inode(device, inode);
        }
        self.names.identify(node, device, inode);
        let identity = Status {
            device,
            inode,
            mode,
        };
        self.note_at(view, node, object, Fact::Is(identity));
        self.note_at(view, node, object, Fact::Size(status.size));
    }

    /// Follows the calls that change what a path leads to.
    fn follow_paths(&mut self, view: &CallView) {
        let kinds = view.call.args().iter().enumerate();
        let mut paths = (kinds.filter(|(_, kind)| **kind == Arg::Path))
            .filter_map(|(arg, _)| self.path(view, arg));
        match (view.call.name(), paths.next(), paths.next()) {
            ("chdir", Some(path), _) => {
                self.know(&path, 0);
                self.folder = path;
            }
            ("fchdir", ..) if let Some(object) = view.object(0) => {
                self.folder = self.path_of(object)
            }
            ("unlink" | "unlinkat", Some(path), _) => self.names.unlink(&path),
            ("truncate", Some(path), _) => {
                let node = self.node(view, path);
                self.note_at(view, node, None, Fact::Truncates(view.event.head.args[1]));
            }
            ("link" | "linkat", Some(old), Some(new)) => {
                let node = self.node(view, old);
                self.names.link(new, node);
            }
            ("rename" | "renameat" | "renameat2", Some(old), Some(new)) => {
                let node = self.node(view, old.clone());
                self.names.unlink(&old);
                self.names.link(new, node);
            }
            _ => {}
        }
    }
}

/// What it means that only `count` bytes lie after `offset`.
fn ending(offset: u64, count: u64) -> Fact {
    match count {
        0 => Fact::EndsBy(offset),
        _ => Fact::Size(offset.saturating_add(count)),
    }
}
