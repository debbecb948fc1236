//! Writing one image's script.

use std::io;
use std::ops::Range;

use tape::place::{ARENA, SPINE};
use tape::script::{Cargo, Contents, Item, LEAP_KEY, Medium, NO_OBJECT, Note, SIGNAL_KEY, Span};
use tape::{Head, Kind, PieceHead, Plain, Role, flag};

use super::objects::Objects;
use super::sealed::{MAX_EVENT_BYTES, Unsealed};
use super::{Image, Mention, Message};
use crate::recording::Event;
use crate::replay::files::Files;
use crate::replay::history::Step;
use crate::sources::Direction;
use crate::{Error, Result};

/// A stack without a limit gets this much in a replay.
const MAX_STACK: u64 = 4 << 30;

/// The pieces of a message, by their places in its event.
pub struct Parts {
    pub payload: Vec<usize>,
    pub address: Option<usize>,
    pub control: Option<usize>,
    pub peeked: bool,
}

pub struct Builder {
    process: u32,
    start: Event,
    file: Unsealed,
    objects: Objects,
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
    Error::system("hold the recording in memory")(error)
}

impl Builder {
    pub fn new(process: u32, start: Event) -> Result<Self> {
        Ok(Self {
            process,
            start,
            file: Unsealed::new().map_err(unwritten)?,
            objects: Objects::new(),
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

    fn refuse(&self, reason: String, help: &'static str) -> Error {
        Error::Unfuzzable {
            process: self.process,
            reason,
            help,
        }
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
            Some(Kind::Leap) => Some(LEAP_KEY),
            _ => None,
        };
        if let Some(call) = calltable::lookup(head.number).filter(|_| head.is(Kind::Call)) {
            let key = self.objects.key(call, event);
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
        for taken in [SPINE.start..ARENA.end, tape::probes::RANGE] {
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

    pub fn finish(mut self, pid: u32, all: &mut Vec<Message>) -> Result<Image> {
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
                extents: rest.put_table(&tables.extents)?,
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
