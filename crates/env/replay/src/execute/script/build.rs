//! Writing one image's script.

use std::collections::BTreeMap;
use std::io;

use env_protocol::control_block::CALLS_PER_MESSAGE;
use env_protocol::script::{
    Contents, File, Item, ItemKind, KnownPath, LOOP_SKIP_KEY, Medium, NO_OBJECT, Note, SIGNAL_KEY,
    Span,
};
use env_protocol::{Kind, Role, flag};

use super::contents::Input;
use super::files::{CallView, Tracker};
use super::footprint::Footprint;
use super::messages::Parts;
use super::objects::Objects;
use super::sealed::{MAX_EVENT_BYTES, Unsealed};
use super::strings::Strings;
use super::{Image, Message, Origin};
use crate::error::Unfuzzable;
use crate::recording::Event;
use crate::replay::files::Files;
use crate::replay::history::PlacedEvent;
use crate::sources::Direction;
use crate::{Error, Result, error};

pub struct Builder {
    process: u32,
    start: Event,
    file: Unsealed,
    objects: Objects,
    tracker: Tracker,
    first_folder: String,
    notes: Vec<Note>,
    keys: Vec<[u64; 2]>,
    origins: Vec<Origin>,
    first_call: Option<u32>,
    followed: Vec<[u32; 2]>,
    /// Its messages, each with its place among its object's items.
    messages: Vec<(Message, Option<u32>)>,
    footprint: Footprint,
    strings: Strings,
}

fn unwritten(error: io::Error) -> Error {
    error::system("hold the recording in memory")(error)
}

impl Builder {
    /// `folder` is the working folder.
    pub fn new(process: u32, start: Event, folder: String) -> Result<Self> {
        Ok(Self {
            process,
            start,
            file: Unsealed::new().map_err(unwritten)?,
            objects: Objects::new(),
            tracker: Tracker::new(folder.clone()),
            first_folder: folder,
            notes: Vec::new(),
            keys: Vec::new(),
            origins: Vec::new(),
            first_call: None,
            followed: Vec::new(),
            messages: Vec::new(),
            footprint: Footprint::default(),
            strings: Strings::default(),
        })
    }

    /// The next event is a fork, from which mutants go on as the child with this process id.
    pub fn follow_child(&mut self, pid: u32) {
        self.followed.push([self.notes.len() as u32, pid]);
    }

    pub fn add(
        &mut self,
        step: &PlacedEvent,
        messages: Vec<(Message, Parts)>,
        files: &mut Files,
    ) -> Result<()> {
        let (event, head, index) = (&step.event, &step.event.head, self.notes.len() as u32);
        let refuse = |reason, help| {
            let message = format!("process {} cannot be fuzzed", self.process);
            Error::bad_input(message)
                .cause(Unfuzzable(reason))
                .help(help)
        };
        if let Some(address) = self.footprint.add(head) {
            let reason = format!("it maps memory at {address:#x}, which trapline needs");
            let help = "build it without ThreadSanitizer and MemorySanitizer";
            return Err(refuse(reason, help));
        }
        if step.process == self.process {
            self.strings.observe(&self.start, event, index);
        }
        let events = &mut self.file.events;
        let mut note = Note {
            at: events.end(),
            key: 0,
            made: NO_OBJECT,
            file: NO_OBJECT.into(),
            library: event.piece(Role::Library).is_some().into(),
        };
        let spans = files.write_event(head, &event.pieces, |bytes| {
            if events.end() + bytes.len() as u64 > MAX_EVENT_BYTES {
                let most = MAX_EVENT_BYTES >> 30;
                let reason = format!("its recording holds more than {most} GiB");
                let help = "record a shorter run, or one with smaller inputs";
                return Err(refuse(reason, help));
            }
            events.put(bytes).map_err(unwritten)
        })?;
        let mut listed = match Kind::from_number(head.kind) {
            Some(Kind::Signal) if !head.has(flag::FAULT) => Some(SIGNAL_KEY),
            Some(Kind::LoopSkip) => Some(LOOP_SKIP_KEY),
            _ => None,
        };
        if let Some(call) = event.call() {
            let key = self.objects.key(call, event);
            self.tracker.observe(&CallView {
                call,
                event,
                index,
                key,
                spans: &spans,
                objects: &self.objects,
            });
            for (message, parts) in messages {
                let end = self.objects.end_of(call, event, message.direction);
                self.add_message(message, &parts, end, event, &spans)?;
            }
            note.made = self.objects.follow(call, event, index, key, &spans);
            note.key = key.0;
            if !head.has(flag::CHILD) {
                listed = Some(key.0);
                if step.process == self.process {
                    self.first_call.get_or_insert(index);
                }
            }
        } else if head.is(Kind::Call) {
            note.key = calltable::Key::EMPTY.with(head.number.into()).0;
        }
        self.keys.extend(listed.map(|key| [key, index.into()]));
        self.notes.push(note);
        self.origins.push(Origin {
            at: note.at,
            process: step.process,
            calls: step.calls,
            time: head.time,
        });
        Ok(())
    }

    fn add_message(
        &mut self,
        mut message: Message,
        parts: &Parts,
        end: Option<(u32, u64)>,
        event: &Event,
        spans: &[Span],
    ) -> Result<()> {
        let index = self.notes.len() as u32;
        message.event = index;
        message.bytes = match parts.payload[..] {
            [only] => spans[only],
            _ => {
                let parts = parts.payload.iter().map(|at| &event.pieces[*at].bytes[..]);
                let joined = Vec::from_iter(parts).concat();
                self.file.tables.put(&joined).map_err(unwritten)?
            }
        };
        let Some((object, offset)) = end else {
            self.messages.push((message, None));
            return Ok(());
        };
        let incoming = message.direction == Direction::In;
        let control = parts.control.filter(|_| incoming && !parts.peeked);
        let made = control.map_or(NO_OBJECT, |at| self.objects.adopt(&event.pieces[at].bytes));
        let draft = &mut self.objects.drafts[object as usize];
        let is_library = event.piece(Role::Library).is_some();
        draft.is_library |= is_library;
        draft.is_regular |= parts.is_of_file;
        if is_library {
            message.bytes = Span::default();
        }
        let mut place = None;
        if parts.peeked {
            draft.peeked_at.get_or_insert(index);
        } else if !is_library {
            // What the program has peeked at must not change before it is read.
            message.event = draft.peeked_at.take_if(|_| incoming).unwrap_or(index);
            let kind = if message.mapped {
                ItemKind::Mapping
            } else {
                ItemKind::Message
            };
            let items = draft.items(message.direction);
            place = Some(items.len() as u32);
            items.push(Item {
                event: index,
                kind: kind as u32,
                made: made.into(),
                offset,
                bytes: message.bytes,
                address: parts.address.map(|at| spans[at]).unwrap_or_default(),
                control: control.map(|at| spans[at]).unwrap_or_default(),
            });
        }
        message.object = object;
        self.messages.push((message, place));
        Ok(())
    }

    /// Writes the path of each object, and the table of known paths.
    fn put_paths(&mut self) -> io::Result<Span> {
        for (object, draft) in (0..).zip(&mut self.objects.drafts) {
            if let Some(path) = self
                .tracker
                .paths
                .get(&object)
                .filter(|it| !it.contains('\0'))
            {
                draft.path = self.file.tables.put(path.as_bytes())?;
            }
        }
        let known = self.tracker.known.iter();
        let rows = Vec::from_iter(known.map(|(&path, &open)| KnownPath { path, open }));
        self.file.tables.put_table(&rows)
    }

    /// Writes the table of files, and has each file's first read branch before the program learns
    /// anything of the file.
    fn put_files(&mut self, inputs: &mut BTreeMap<u64, Input>) -> io::Result<Span> {
        self.objects.find_files();
        let drafts = &mut self.objects.drafts;
        let files = std::mem::take(&mut self.tracker).finish(drafts, &mut self.file)?;
        for (number, file) in (0..).zip(&files) {
            let key = drafts[file.objects[0] as usize].file;
            for &object in &file.objects {
                let draft = &mut drafts[object as usize];
                (draft.content, draft.file) = (number, key);
            }
            for &event in &file.asked_at {
                self.notes[event as usize].file = number.into();
            }
        }
        let events = Vec::from_iter(self.messages.iter().map(|(message, _)| message.event));
        let mut reads = Vec::from_iter(files.iter().map(|_| Vec::new()));
        for (message, place) in &mut self.messages {
            if place.is_some()
                && message.direction == Direction::In
                && let Some(reads) = reads.get_mut(drafts[message.object as usize].content as usize)
            {
                reads.push(message);
            }
        }
        let mut rows = Vec::new();
        for ((number, file), mut reads) in (0..).zip(files).zip(reads) {
            let model = file.model;
            let extents = Vec::from_iter(model.extents.iter().map(|(extent, _)| *extent));
            let mut row = File {
                key: drafts[file.objects[0] as usize].file,
                size: model.size,
                extents: self.file.tables.put_table(&extents)?,
                writes: self.file.tables.put_table(&model.writes)?,
                status: file.status,
                steady: model.is_steady.into(),
                ..File::default()
            };
            let offset = |read: &Message| model.offsets.get(&read.event).copied().unwrap_or(0);
            let placed = Vec::from_iter(reads.iter().map(|read| (read.number, offset(read))));
            if (model.is_steady || model.is_shared) && !reads.is_empty() {
                reads.iter_mut().for_each(|read| read.in_steady_file = true);
                let first = &mut reads[0];
                // No mutant can start in the process that this one was forked from.
                let met_at = model
                    .met_at
                    .filter(|event| Some(*event) >= self.first_call && !extents.is_empty());
                row.first_read = first.event;
                first.event = met_at.unwrap_or(first.event);
                row.start = first.event;
                let [from, to] =
                    [row.start, row.first_read].map(|at| events.partition_point(|it| *it < at));
                let by_calls = (row.first_read - row.start) / CALLS_PER_MESSAGE;
                first.depth_before = by_calls + to.saturating_sub(from) as u32;
                let input = Input {
                    file: number,
                    model,
                    reads: placed,
                };
                inputs.insert(first.number, input);
            }
            rows.push(row);
        }
        self.file.tables.put_table(&rows)
    }

    pub fn finish(
        mut self,
        pid: u32,
        all: &mut Vec<Message>,
        inputs: &mut BTreeMap<u64, Input>,
    ) -> Result<Image> {
        let paths = self.put_paths().map_err(unwritten)?;
        let files = self.put_files(inputs).map_err(unwritten)?;
        let strings = self.strings.finish(&mut self.file).map_err(unwritten)?;
        let tables = self.objects.finish();
        self.keys.sort_unstable();
        let rest = &mut self.file.tables;
        let mut write = || {
            Ok(Contents {
                pid: pid.into(),
                notes: rest.put_table(&self.notes)?,
                keys: rest.put_table(&self.keys)?,
                objects: rest.put_table(&tables.objects)?,
                items: rest.put_table(&tables.items)?,
                files,
                inherited: rest.put_table(&self.objects.inherited)?,
                followed: rest.put_table(&self.followed)?,
                folder: rest.put(self.first_folder.as_bytes())?,
                paths,
            })
        };
        let contents = write().map_err(unwritten)?;
        for (mut message, place) in self.messages {
            let object = message.object as usize;
            if let Some(draft) = self.objects.drafts.get(object) {
                let laid = &tables.objects[object];
                let [first, _] = match message.direction {
                    Direction::In => laid.inputs,
                    Direction::Out => laid.outputs,
                };
                message.item = place.map(|place| first + place);
                message.branchable = place.is_some();
                message.library |= draft.is_library;
                message.datagram = draft.medium == Medium::Datagrams;
            }
            all.push(message);
        }
        Ok(Image {
            start: self.start,
            file: self.file.seal(&contents).map_err(unwritten)?,
            origins: self.origins,
            strings,
            first_call: self.first_call,
            memory: self.footprint.writable_bytes(),
        })
    }
}
