//! Writing one image's script.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use env_protocol::control_block::CALLS_PER_MESSAGE;
use env_protocol::place::{ARENA, BASE_REPLAY};
use env_protocol::script::{
    Cargo, Contents, File, Item, LOOP_SKIP_KEY, Medium, NO_OBJECT, Note, SIGNAL_KEY, Span,
};
use env_protocol::{Head, Kind, PieceHead, Plain, Role, flag};

use super::contents::Input;
use super::files::{self, Survey};
use super::objects::Objects;
use super::sealed::{MAX_EVENT_BYTES, Unsealed};
use super::{Image, Mention, Message};
use crate::error::Unfuzzable;
use crate::recording::Event;
use crate::replay::files::Files;
use crate::replay::history::Step;
use crate::sources::Direction;
use crate::{Error, Result, error};

/// A stack without a limit gets this much in a replay.
const MAX_STACK: u64 = 4 << 30;

/// The pieces of a message, by their places in its event.
pub struct Parts {
    pub payload: Vec<usize>,
    pub address: Option<usize>,
    pub control: Option<usize>,
    pub peeked: bool,
    /// Whether its descriptor is known to be a regular file.
    pub is_of_file: bool,
}

pub struct Builder {
    process: u32,
    start: Event,
    file: Unsealed,
    objects: Objects,
    survey: Survey,
    notes: Vec<Note>,
    keys: Vec<[u64; 2]>,
    mentions: Vec<Mention>,
    first_call: Option<u32>,
    /// Its messages, each with its place among its object's items.
    messages: Vec<(Message, Option<u32>)>,
    memory: u64,
    first_break: u64,
    highest_break: u64,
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
            survey: Survey::new(folder),
            notes: Vec::new(),
            keys: Vec::new(),
            mentions: Vec::new(),
            first_call: None,
            messages: Vec::new(),
            memory: 0,
            first_break: 0,
            highest_break: 0,
        })
    }

    pub fn folder(&self) -> &String {
        &self.survey.folder
    }

    fn refuse(&self, reason: String, help: &'static str) -> Error {
        let message = format!("process {} cannot be fuzzed", self.process);
        Error::bad_input(message)
            .cause(Unfuzzable(reason))
            .help(help)
    }

    fn put(&mut self, bytes: &[u8]) -> Result<Span> {
        if self.file.events.end() + bytes.len() as u64 > MAX_EVENT_BYTES {
            let reason = format!(
                "its recording holds more than {} GiB",
                MAX_EVENT_BYTES >> 30
            );
            return Err(self.refuse(reason, "record a shorter run, or one with smaller inputs"));
        }
        self.file.events.put(bytes).map_err(unwritten)
    }

    fn put_piece(&mut self, role: Role, address: u64, bytes: &[u8]) -> Result<Span> {
        self.put(PieceHead::new(role, address, bytes.len() as u64).bytes())?;
        self.put(bytes)
    }

    pub fn add(
        &mut self,
        step: &Step,
        messages: Vec<(Message, Parts)>,
        files: &mut Files,
    ) -> Result<()> {
        let (event, head, index) = (&step.event, &step.event.head, self.notes.len() as u32);
        self.measure(head)?;
        let mut note = Note {
            at: self.put(head.bytes())?.start,
            key: 0,
            made: NO_OBJECT,
            file: NO_OBJECT.into(),
            library: event.piece(Role::Library).is_some().into(),
        };
        let mut spans = Vec::new();
        for piece in &event.pieces {
            spans.push(match piece.role {
                Role::Library => {
                    files.expand(piece, |at, bytes| {
                        self.put_piece(Role::Content, at, bytes).map(drop)
                    })?;
                    Span::default()
                }
                role => self.put_piece(role, piece.address, &piece.bytes)?,
            });
        }
        self.put(PieceHead::default().bytes())?;
        let mut listed = match Kind::from_number(head.kind) {
            Some(Kind::Signal) if !head.has(flag::FAULT) => Some(SIGNAL_KEY),
            Some(Kind::LoopSkip) => Some(LOOP_SKIP_KEY),
            _ => None,
        };
        if let Some(call) = calltable::lookup(head.number).filter(|_| head.is(Kind::Call)) {
            let key = self.objects.key(call, event);
            self.survey
                .observe((call, event, index), &spans, &self.objects);
            for (message, parts) in messages {
                let end = self.objects.end_of(call, event, message.direction);
                self.add_message(message, &parts, end, event, &spans)?;
            }
            note.made = self.objects.follow(call, event, index, key, &spans);
            note.key = key.0;
            if !head.has(flag::CHILD) {
                listed = Some(key.0);
                self.first_call = self
                    .first_call
                    .or((step.process == self.process).then_some(index));
            }
        } else if head.is(Kind::Call) {
            note.key = calltable::Key::EMPTY.with(head.number.into()).0;
        }
        self.keys.extend(listed.map(|key| [key, index.into()]));
        self.notes.push(note);
        self.mentions.push(Mention {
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
                let bytes = parts
                    .payload
                    .iter()
                    .map(|at| event.pieces[*at].bytes.as_slice());
                let joined = bytes.collect::<Vec<_>>().concat();
                self.file.rest.put(&joined).map_err(unwritten)?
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
            let cargo = if message.mapped {
                Cargo::Mapping
            } else {
                Cargo::Message
            };
            let items = draft.items(message.direction);
            place = Some(items.len() as u32);
            items.push(Item {
                event: index,
                cargo: cargo as u32,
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

    /// Adds up the writable memory that the program may have had, and checks where it lay.
    fn measure(&mut self, head: &Head) -> Result<()> {
        let [first, second, third, fourth, _, segment] = head.args;
        let result = head.result as u64;
        let writable = |length| match third as i32 & libc::PROT_WRITE != 0 || head.has(flag::BACKED)
        {
            true => length,
            false => 0,
        };
        let range = |start: u64, length| start..start.saturating_add(length);
        let (mapped, gained): (Range<u64>, _) =
            match (Kind::from_number(head.kind), head.number.into()) {
                (Some(Kind::Map), _) => (range(first, second), second),
                (Some(Kind::Enter), _) => {
                    (self.first_break, self.highest_break) = (first, first);
                    (0..0, fourth.min(MAX_STACK))
                }
                _ if !head.is(Kind::Call) || head.result < 0 => (0..0, 0),
                (_, libc::SYS_mmap) => (range(result, second), writable(second)),
                (_, libc::SYS_mprotect | libc::SYS_pkey_mprotect) => (0..0, writable(second)),
                (_, libc::SYS_mremap) => (range(result, third), third.saturating_sub(second)),
                (_, libc::SYS_shmat) => (range(result, segment), segment),
                (_, libc::SYS_brk) => {
                    self.highest_break = self.highest_break.max(result);
                    (0..0, 0)
                }
                _ => (0..0, 0),
            };
        self.memory = self.memory.saturating_add(gained);
        for taken in [BASE_REPLAY.start..ARENA.end, env_protocol::probes::RANGE] {
            if mapped.start < taken.end && taken.start < mapped.end {
                let reason = format!("it maps memory at {:#x}, which trapline needs", taken.start);
                return Err(self.refuse(
                    reason,
                    "build it without ThreadSanitizer and MemorySanitizer",
                ));
            }
        }
        Ok(())
    }

    /// Writes the table of files, and has each file's first read branch before the program learns
    /// anything of the file.
    fn put_files(&mut self, inputs: &mut BTreeMap<u64, Input>) -> io::Result<Span> {
        self.objects.find_files();
        let drafts = &mut self.objects.drafts;
        let files = std::mem::take(&mut self.survey).finish(drafts, &mut self.file)?;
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
        for (message, _) in self
            .messages
            .iter_mut()
            .filter(|(_, place)| place.is_some())
        {
            let number = drafts[message.object as usize].content as usize;
            if let Some(reads) = reads
                .get_mut(number)
                .filter(|_| message.direction == Direction::In)
            {
                reads.push(message);
            }
        }
        let mut rows = Vec::new();
        for ((number, file), mut reads) in (0..).zip(files).zip(reads) {
            let files::File {
                model,
                status,
                objects,
                ..
            } = file;
            let extents = Vec::from_iter(model.extents.iter().map(|(extent, _)| *extent));
            let mut row = File {
                key: drafts[objects[0] as usize].file,
                size: model.size,
                extents: self.file.rest.put_table(&extents)?,
                writes: self.file.rest.put_table(&model.writes)?,
                status,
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
                first.lead = by_calls + to.saturating_sub(from) as u32;
                let input = Input {
                    file: number,
                    model,
                    reads: placed,
                };
                inputs.insert(first.number, input);
            }
            rows.push(row);
        }
        self.file.rest.put_table(&rows)
    }

    pub fn finish(
        mut self,
        pid: u32,
        all: &mut Vec<Message>,
        inputs: &mut BTreeMap<u64, Input>,
    ) -> Result<Image> {
        let files = self.put_files(inputs).map_err(unwritten)?;
        let tables = self.objects.finish();
        self.keys.sort_unstable();
        let rest = &mut self.file.rest;
        let mut write = || {
            Ok(Contents {
                pid: pid.into(),
                notes: rest.put_table(&self.notes)?,
                keys: rest.put_table(&self.keys)?,
                objects: rest.put_table(&tables.objects)?,
                items: rest.put_table(&tables.items)?,
                files,
                inherited: rest.put_table(&self.objects.inherited)?,
            })
        };
        let contents = write().map_err(unwritten)?;
        for (mut message, place) in self.messages {
            let object = message.object as usize;
            if let Some((draft, laid)) = self
                .objects
                .drafts
                .get(object)
                .zip(tables.objects.get(object))
            {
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
            mentions: self.mentions,
            first_call: self.first_call,
            memory: (self.memory).saturating_add(self.highest_break - self.first_break),
        })
    }
}
