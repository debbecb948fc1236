//! What one image was started with and dealt with: all that a native run of it has to be given.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::ControlFlow;

use calltable::{Arg, Descriptors, Flow};

use super::{Address, SourceKind, join, text};
use crate::recording::{Event, Invocation, Kind, Recording, Role};
use crate::{Result, execute};

/// One message, and the descriptor that moved it.
pub struct Moved {
    pub process: u32,
    pub number: u64,
    pub kind: SourceKind,
    pub descriptor: u32,
    /// The number under which that was open at the image's start, if it was.
    pub inherited: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PathUse {
    Folder,
    /// A file that was there before the program.
    Found,
    /// The program has made it, or has written over all of it.
    Made,
}

#[derive(Default)]
pub struct Dealings {
    pub invocation: Invocation,
    /// The working folder at the start.
    pub folder: String,
    /// In order of time, with those of the ancestors that it was forked from and of the children
    /// that its mutants go on as.
    pub messages: Vec<Moved>,
    /// By the paths from the root, for those that it has named from its working folder.
    pub paths: BTreeMap<String, PathUse>,
    /// The names of the sources that it has mapped as code.
    pub libraries: HashSet<String>,
    /// The ports that it has asked for by their numbers.
    pub ports: HashSet<u16>,
    /// Whether it has taken either side of a fork.
    pub forks: bool,
}

#[derive(Default)]
struct Follower {
    dealings: Dealings,
    start: Option<Event>,
    folder: String,
    /// What [`Moved::inherited`] is for each descriptor that the image has made.
    made: HashMap<u32, Option<u32>>,
    /// By process and time, for each call that may have moved a message.
    calls: HashMap<(u32, u64), HashMap<u32, Option<u32>>>,
}

fn descriptors_of(event: &Event) -> Vec<u32> {
    let arguments = match event.call().map(|call| (call.flow, call.name())) {
        Some((Flow::Copy { from, to, .. }, _)) => vec![from, to],
        Some((Flow::In | Flow::Out, _)) => vec![0],
        Some((_, "mmap")) => vec![4],
        _ => Vec::new(),
    };
    let descriptor = |at: u8| event.head.args[usize::from(at)] as u32;
    arguments.into_iter().map(descriptor).collect()
}

impl Follower {
    fn inherited(&self, descriptor: u32) -> Option<u32> {
        self.made
            .get(&descriptor)
            .map_or(Some(descriptor), |it| *it)
    }

    fn follow(&mut self, process: u32, event: &Event) {
        let head = &event.head;
        if let Some(found) = self.start.as_ref().and_then(|it| Invocation::of(it, event)) {
            self.dealings.invocation = found;
        }
        let Some(call) = event.call().filter(|_| head.result >= 0) else {
            return;
        };
        self.dealings.forks |= head.has(crate::recording::flag::CHILD);
        let used = descriptors_of(event).into_iter();
        let used = Vec::from_iter(used.map(|descriptor| (descriptor, self.inherited(descriptor))));
        // Events of an adapted recording may share their time.
        self.calls
            .entry((process, head.time))
            .or_default()
            .extend(used);
        let path = event.piece(Role::Path).map(text);
        let (first, result) = (head.args[0] as u32, head.result as u32);
        match calltable::descriptors(head.number, &head.args) {
            Descriptors::Duplicates => _ = self.made.insert(result, self.inherited(first)),
            Descriptors::Opens | Descriptors::Accepts => {
                let named = path.as_deref().and_then(super::descriptor_named_by);
                self.made
                    .insert(result, named.and_then(|it| self.inherited(it as u32)));
            }
            Descriptors::OpensPair => {
                let ends = event.piece(Role::Written).unwrap_or_default().as_chunks().0;
                (self.made).extend(ends.iter().map(|end| (u32::from_le_bytes(*end), None)));
            }
            _ => {}
        }
        if call.name() == "bind" {
            let address = event.piece(Role::SentAddress).and_then(Address::parse);
            (self.dealings.ports).extend(address.and_then(|it| Some(it.internet()?.port())));
        }
        let is_from_here =
            call.args().first() != Some(&Arg::DirFd) || first as i32 == libc::AT_FDCWD;
        if let Some(path) = path.filter(|it| is_from_here && !it.is_empty()) {
            self.note_path(call, event, join(&self.folder, &path));
        }
    }

    fn note_path(&mut self, call: &calltable::Call, event: &Event, path: String) {
        let flags = event.opens().then(|| execute::open_flags(call, event));
        let has = |wanted: i32| flags.is_some_and(|flags| flags & wanted != 0);
        let kind = event.status().map(|status| status.mode & libc::S_IFMT);
        let found = match call.name() {
            "chdir" => {
                self.folder.clone_from(&path);
                PathUse::Folder
            }
            "mkdir" | "mkdirat" => PathUse::Made,
            _ if has(libc::O_DIRECTORY) || kind == Some(libc::S_IFDIR) => PathUse::Folder,
            _ if has(libc::O_CREAT) && has(libc::O_EXCL | libc::O_TRUNC) => PathUse::Made,
            "access" | "faccessat" | "faccessat2" => PathUse::Found,
            _ if flags.is_some() || kind == Some(libc::S_IFREG) => PathUse::Found,
            _ => return,
        };
        let known = self.dealings.paths.entry(path).or_insert(found);
        if (*known, found) == (PathUse::Found, PathUse::Folder) {
            *known = found;
        }
    }
}

impl Dealings {
    /// `image` counts as [`execute::Message::image`] does.
    pub fn of(
        recording: &Recording,
        survey: &super::Survey,
        process: u32,
        image: usize,
    ) -> Result<Self> {
        let (mut follower, mut starts) = (Follower::default(), 0);
        let mut own_starts = 0;
        for step in execute::history_of_mutants(recording, process)? {
            let step = step?;
            if step.event.head.is(Kind::Start) {
                if starts > image {
                    break;
                }
                let folders = survey
                    .folders
                    .get(&step.process)
                    .map_or(&[][..], Vec::as_slice);
                let own = folders.get(own_starts).filter(|_| step.process == process);
                let folder = own.or(folders.last()).cloned().unwrap_or_default();
                (starts, own_starts) = (starts + 1, own_starts + usize::from(own.is_some()));
                follower = Follower {
                    start: Some(step.event),
                    folder: folder.clone(),
                    ..Follower::default()
                };
                follower.dealings.folder = folder;
            } else {
                follower.follow(step.process, &step.event);
            }
        }
        let Follower {
            mut dealings,
            calls,
            ..
        } = follower;
        super::messages(recording, |message| {
            let used = descriptors_of(message.event);
            let descriptor = match message.direction {
                super::Direction::In => used.first(),
                super::Direction::Out => used.last(),
            };
            let call = calls.get(&(message.process, message.event.head.time));
            if let Some((call, &descriptor)) = call.zip(descriptor) {
                if message.source.kind == SourceKind::Library {
                    dealings.libraries.insert(message.source.name.to_string());
                }
                dealings.messages.push(Moved {
                    process: message.process,
                    number: message.number,
                    kind: message.source.kind,
                    descriptor,
                    inherited: call.get(&descriptor).copied().flatten(),
                });
            }
            ControlFlow::<()>::Continue(())
        })?;
        Ok(dealings)
    }
}
