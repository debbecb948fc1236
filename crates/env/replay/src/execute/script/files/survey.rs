//! What each call shows of a file, or does to it.

use std::collections::{HashMap, HashSet};

use calltable::{Arg, Call, Descriptors, Flow};
use env_protocol::Role;
use env_protocol::place::PAGE;
use env_protocol::script::{Span, Status};

use super::model::{Fact, Sighting};
use super::names::{Names, Node};
use crate::execute::script::objects::{Objects, UNKNOWN, open_flags};
use crate::recording::Event;
use crate::sources::{Direction, descriptor_named_by, join, text};

/// One call, before [`Objects`] has followed it.
struct Scene<'a> {
    call: &'a Call,
    event: &'a Event,
    index: u32,
    spans: &'a [Span],
    objects: &'a Objects,
}

#[derive(Default)]
pub struct Survey {
    pub(super) names: Names,
    pub(super) sightings: Vec<(Node, Sighting)>,
    /// The working folder, and the path of each object.
    pub folder: String,
    paths: HashMap<u32, String>,
    /// Objects whose open made their file, until their inode is known.
    created: HashSet<u32>,
}

/// The status and the size in the answer to a `stat` or a `statx`.
pub fn status_in(call: &Call, event: &Event) -> Option<(Status, u64)> {
    let is_status = matches!(
        call.name(),
        "stat" | "lstat" | "fstat" | "newfstatat" | "statx"
    );
    let words = event
        .piece(Role::Written)
        .filter(|_| is_status)?
        .as_chunks()
        .0;
    let word = |at: usize| words.get(at).map(|word| u64::from_le_bytes(*word));
    let (device, inode, mode, size) = match call.name() {
        "statx" => {
            let device = libc::makedev(word(17)? as u32, (word(17)? >> 32) as u32);
            (device, word(4)?, word(3)? >> 32, word(5)?)
        }
        _ => (word(0)?, word(1)?, word(3)?, word(6)?),
    };
    let status = Status {
        device,
        inode,
        mode: mode & 0xffff,
    };
    Some((status, size))
}

impl Scene<'_> {
    fn object(&self, arg: usize) -> Option<u32> {
        self.objects.of(self.event.head.args[arg])
    }

    fn pieces(&self, roles: [Role; 2]) -> impl Iterator<Item = Span> {
        let all = self.event.pieces.iter().zip(self.spans);
        let wanted =
            all.filter(move |(piece, span)| roles.contains(&piece.role) && span.length > 0);
        wanted.map(|(_, span)| *span)
    }
}

impl Survey {
    pub fn new(folder: String) -> Self {
        Self {
            folder,
            ..Self::default()
        }
    }

    pub fn observe(
        &mut self,
        (call, event, index): (&Call, &Event, u32),
        spans: &[Span],
        objects: &Objects,
    ) {
        let scene = &Scene {
            call,
            event,
            index,
            spans,
            objects,
        };
        let [_, second, third, fourth, ..] = event.head.args;
        let (name, result) = (call.name(), event.head.result);
        match (call.flow, name) {
            (_, "lseek") => self.seek(scene),
            _ if result < 0 => {}
            (Flow::In, _) => self.read(scene, if name.contains("readv") { 1 } else { third }),
            (Flow::Out, _) => self.write(scene),
            (Flow::Copy { .. }, _) => {
                self.read(scene, fourth.min(1));
                self.write(scene);
            }
            (_, "mmap") if fourth as i32 & libc::MAP_ANONYMOUS == 0 => self.map(scene),
            (_, "ioctl") if second as u32 == libc::FIONREAD as u32 => {
                let left = event.piece(Role::Written).and_then(<[u8]>::first_chunk);
                if let Some((object, left)) = scene.object(0).zip(left) {
                    let position = objects.drafts[object as usize].position;
                    self.note(
                        scene,
                        object,
                        ending(position, u32::from_le_bytes(*left).into()),
                    );
                }
            }
            (_, "getdents" | "getdents64") => self.note_first(scene, Fact::Irregular),
            (_, "ftruncate") => self.note_first(scene, Fact::Truncates(second)),
            (_, "fallocate") if second as u32 == 0 => {
                self.note_first(scene, Fact::Extends(third.saturating_add(fourth)));
            }
            _ if calltable::descriptors(call.number, &event.head.args) == Descriptors::Opens => {
                self.open(scene);
            }
            _ if let Some((status, size)) = status_in(call, event) => self.ask(scene, status, size),
            _ => self.follow_paths(scene),
        }
    }

    fn note_at(&mut self, scene: &Scene, node: Node, object: Option<u32>, fact: Fact) {
        let event = scene.index;
        self.sightings.push((
            node,
            Sighting {
                event,
                object,
                fact,
            },
        ));
    }

    fn note(&mut self, scene: &Scene, object: u32, fact: Fact) {
        let node = self.names.of_object(object);
        self.note_at(scene, node, Some(object), fact);
    }

    /// Notes a fact of the descriptor in the first argument.
    fn note_first(&mut self, scene: &Scene, fact: Fact) {
        if let Some(object) = scene.object(0) {
            self.note(scene, object, fact);
        }
    }

    /// Returns how many bytes there were.
    fn show(&mut self, scene: &Scene, object: u32, start: u64, roles: [Role; 2]) -> u64 {
        scene.pieces(roles).fold(0, |count, bytes| {
            let offset = start.saturating_add(count);
            self.note(scene, object, Fact::Shows { offset, bytes });
            count + bytes.length
        })
    }

    /// `room` is the least that the call had room for.
    fn read(&mut self, scene: &Scene, room: u64) {
        let Some((object, offset)) = scene.objects.end_of(scene.call, scene.event, Direction::In)
        else {
            return;
        };
        let count = self.show(scene, object, offset, [Role::Received, Role::Copied]);
        if count < room {
            self.note(scene, object, ending(offset, count));
        }
    }

    fn write(&mut self, scene: &Scene) {
        let Some((object, start)) = scene
            .objects
            .end_of(scene.call, scene.event, Direction::Out)
        else {
            return;
        };
        let mut offset = Some(start).filter(|start| *start != UNKNOWN);
        for bytes in scene.pieces([Role::Sent, Role::Copied]) {
            self.note(scene, object, Fact::Writes { offset, bytes });
            offset = offset.map(|offset| offset.saturating_add(bytes.length));
        }
    }

    fn map(&mut self, scene: &Scene) {
        let [_, length, _, flags, _, offset] = scene.event.head.args;
        let Some(object) = scene.object(4) else {
            return;
        };
        if scene.event.piece(Role::Library).is_some() {
            return;
        }
        let count = self.show(scene, object, offset, [Role::Content; 2]);
        if count < length.saturating_add(PAGE - 1) / PAGE * PAGE {
            self.note(scene, object, ending(offset, count));
        }
        if flags as i32 & libc::MAP_SHARED != 0 && scene.objects.drafts[object as usize].writable {
            self.note(scene, object, Fact::Shares);
        }
    }

    fn seek(&mut self, scene: &Scene) {
        let [_, distance, whence, ..] = scene.event.head.args;
        let Some(draft) = scene.object(0).map(|it| &scene.objects.drafts[it as usize]) else {
            return;
        };
        let result = scene.event.head.result;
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
        self.note_first(scene, fact);
    }

    /// The path in an argument. `None` if it is empty, so that the call is about a descriptor.
    fn path(&self, scene: &Scene, arg: usize) -> Option<String> {
        let address = scene.event.head.args[arg];
        let mut paths = scene.event.pieces.iter().filter(|it| it.role == Role::Path);
        let path = paths.find(|it| it.address == address && !it.bytes.is_empty())?;
        let from = (arg.checked_sub(1)).filter(|at| scene.call.args()[*at] == Arg::DirFd);
        Some(match from.and_then(|at| scene.object(at)) {
            Some(folder) => join(&self.path_of(folder), &text(&path.bytes)),
            None => join(&self.folder, &text(&path.bytes)),
        })
    }

    fn path_of(&self, object: u32) -> String {
        let known = self.paths.get(&object).cloned();
        known.unwrap_or_else(|| format!("/\0{object}"))
    }

    fn node(&mut self, scene: &Scene, path: String) -> Node {
        match descriptor_named_by(&path).and_then(|it| scene.objects.of(it)) {
            Some(object) => self.names.of_object(object),
            None => self.names.of_path(path),
        }
    }

    fn open(&mut self, scene: &Scene) {
        let object = scene.objects.drafts.len() as u32;
        let flags = open_flags(scene.call, scene.event);
        let has = |wanted: i32| flags & wanted == wanted;
        let is_nameless = has(libc::O_TMPFILE) || scene.call.name() == "memfd_create";
        let path = scene.call.path_arg().and_then(|at| self.path(scene, at));
        if let Some(path) = path.filter(|_| !is_nameless) {
            if descriptor_named_by(&path).is_some() {
                self.note(scene, object, Fact::Doubtful);
            }
            self.paths.insert(object, path.clone());
            let (named, opened) = (self.node(scene, path), self.names.of_object(object));
            self.names.join(named, opened);
        }
        if let Some(resolved) = scene
            .event
            .piece(Role::File)
            .filter(|it| it.starts_with(b"/") && !is_nameless)
        {
            let (named, opened) = (
                self.names.of_path(text(resolved)),
                self.names.of_object(object),
            );
            self.names.join(named, opened);
        }
        let is_new = is_nameless || has(libc::O_CREAT | libc::O_EXCL);
        if is_new {
            self.created.insert(object);
        }
        if is_new || has(libc::O_TRUNC) {
            self.note(scene, object, Fact::Truncates(0));
        } else if has(libc::O_DIRECTORY) {
            self.note(scene, object, Fact::Irregular);
        }
    }

    fn ask(&mut self, scene: &Scene, status: Status, size: u64) {
        let kind = status.mode as u32 & libc::S_IFMT;
        let path = scene.call.path_arg().and_then(|at| self.path(scene, at));
        let (node, object) = match (path, scene.object(0)) {
            // A link's own status says nothing of the file behind it.
            _ if kind == libc::S_IFLNK => return,
            (Some(path), _) => (self.node(scene, path), None),
            (None, Some(object)) => (self.names.of_object(object), Some(object)),
            (None, None) => return,
        };
        if kind != libc::S_IFREG {
            return self.note_at(scene, node, object, Fact::Irregular);
        }
        if object.is_some_and(|object| self.created.remove(&object)) {
            self.names.forget_inode(status.device, status.inode);
        }
        self.names.identify(node, status.device, status.inode);
        self.note_at(scene, node, object, Fact::Is(status));
        self.note_at(scene, node, object, Fact::Size(size));
    }

    /// Follows the calls that change what a path leads to.
    fn follow_paths(&mut self, scene: &Scene) {
        let kinds = scene.call.args().iter().enumerate();
        let mut paths = (kinds.filter(|(_, kind)| **kind == Arg::Path))
            .filter_map(|(arg, _)| self.path(scene, arg));
        match (scene.call.name(), paths.next(), paths.next()) {
            ("chdir", Some(path), _) => self.folder = path,
            ("fchdir", ..) if let Some(object) = scene.object(0) => {
                self.folder = self.path_of(object)
            }
            ("unlink" | "unlinkat", Some(path), _) => self.names.unlink(&path),
            ("truncate", Some(path), _) => {
                let node = self.node(scene, path);
                self.note_at(scene, node, None, Fact::Truncates(scene.event.head.args[1]));
            }
            (
                name @ ("link" | "linkat" | "rename" | "renameat" | "renameat2"),
                Some(old),
                Some(new),
            ) => {
                let node = self.node(scene, old.clone());
                if name.starts_with("rename") {
                    self.names.unlink(&old);
                }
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
