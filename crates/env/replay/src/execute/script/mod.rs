//! One process of a recording, laid out so that a base replay and its mutants need no help from the
//! host.

mod build;
mod contents;
mod files;
mod footprint;
mod forks;
mod messages;
mod objects;
mod scripts;
mod sealed;
mod strings;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::Range;

use build::Builder;
use contents::Input;
use env_protocol::{BaseReplay, Head, Kind};
pub use forks::followed_children;
pub(crate) use forks::history_of_mutants;
pub use messages::Message;
use messages::{Found, mark_internal};
pub(crate) use objects::open_flags;
pub use scripts::Scripts;
use sealed::Sealed;
pub use strings::names_strings;

use crate::recording::{Event, Invocation, Parser, Process, Recording};
use crate::replay::files::Files;
use crate::{Error, Result, describe, error, shared};

/// What a report needs to know of an event.
struct Origin {
    at: u64,
    process: u32,
    calls: u64,
    time: u64,
}

/// What a process does between two executions.
pub(crate) struct Image {
    pub start: Event,
    pub(super) file: Sealed,
    /// The process's own first call.
    pub first_call: Option<u32>,
    /// The most writable memory that it can have had.
    pub memory: u64,
    origins: Vec<Origin>,
    /// Its arguments and variables, until the script takes those of its last image.
    strings: Vec<Message>,
}

impl Image {
    /// What a base replay needs to find its script and its shared memory.
    pub fn setup(&self, memory: &shared::BaseMemory) -> BaseReplay {
        BaseReplay {
            recorded_memory: self.memory,
            script: self.file.descriptor() as u64,
            event_bytes: self.file.event_bytes(),
            table_bytes: self.file.table_bytes(),
            control_block: memory.control_block.id(),
            board: memory.board.id(),
            ..BaseReplay::default()
        }
    }

    /// The nanoseconds that the recorded program took to reach an event from the one before.
    pub fn time_before(&self, event: u64) -> u64 {
        let time = |index: u64| Some(self.origins.get(index as usize)?.time);
        let before = time(event.wrapping_sub(1)).unwrap_or(self.start.head.time);
        time(event).map_or(0, |time| time.saturating_sub(before))
    }

    pub fn divergence(&self, event: u64, replayed: &str) -> Error {
        let origin = self.origins.get(event as usize).or(self.origins.last());
        let recorded = origin.and_then(|origin| {
            let mut bytes = self.file.bytes_from(origin.at);
            Parser::default().take(&mut bytes).ok()?
        });
        let (process, calls) = origin.map_or((0, 0), |it| (it.process, it.calls));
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
    /// The last of its [`followed_children`].
    pub followed: Option<u32>,
    /// The children that go on with its program and that mutants do not reach, each with the numbers
    /// of the messages that the program had moved by then.
    pub unreached: Vec<(u32, Range<u64>)>,
}

impl Script {
    /// It walks the whole recording. [`Scripts`] does that once for all of them.
    pub fn new(recording: &Recording, process: u32) -> Result<Self> {
        Scripts::new(recording)?.script(recording, process)
    }

    /// Without `inherits`, it lacks the image that the process was forked in.
    fn build(
        recording: &Recording,
        process: u32,
        children: &[&Process],
        found: &Found,
        inherits: bool,
        mut files: Files,
        hidden: &[OsString],
    ) -> Result<Self> {
        let pid = recording.process(process)?.pid;
        shared::raise_descriptor_limit();
        let found_in = |process| found.messages.get(&process).cloned().unwrap_or_default();
        let mut folders = found.folders_of(process).iter();
        let (mut current, mut found) = (process, found_in(process));
        let own = found.len();
        let (mut unreached, mut numbers) = (Vec::new(), 1..1);
        let mut builder = None::<Builder>;
        let (mut images, mut messages, mut own_events) = (Vec::new(), Vec::new(), 0);
        let mut inputs = BTreeMap::new();
        if !inherits {
            // An empty image in its place keeps the others' numbers.
            builder = Some(Builder::new(
                process,
                Event::new(Head::default()),
                String::new(),
            )?);
        }
        for step in forks::history(recording, process, children, inherits)? {
            let mut step = step?;
            Invocation::hide(&mut step.event, hidden);
            let mut moved = Vec::new();
            if step.process != current
                && let Some(child) = children.iter().find(|it| it.number == step.process)
                && let Some(builder) = &mut builder
            {
                builder.follow_child(child.pid);
                (current, found, own_events) = (child.number, found_in(child.number), 0);
            }
            if step.process == current {
                while let Some((_, mut message, parts)) =
                    found.pop_front_if(|it| it.0 == own_events)
                {
                    (message.image, message.number) = (images.len(), numbers.end);
                    numbers.end += 1;
                    moved.push((message, parts));
                }
                own_events += 1;
                let copy = forks::copy_made_by(recording, &step.event);
                unreached.extend(copy.map(|child| (child.number, numbers.clone())));
            }
            if step.event.head.is(Kind::Start) {
                numbers.start = numbers.end;
                let own = (step.process == process).then(|| folders.next()).flatten();
                let folder = own.unwrap_or(&recording.surroundings().folder);
                let next = Builder::new(process, step.event, folder.clone())?;
                if let Some(before) = builder.replace(next) {
                    images.push(before.finish(pid, &mut messages, &mut inputs)?);
                }
            } else if let Some(builder) =
                builder.as_mut().filter(|_| inherits || !images.is_empty())
            {
                builder.add(&step, moved, &mut files)?;
            }
        }
        let name = format!("the recording of process {process}");
        let last = builder.ok_or_else(|| error::damaged(name, "it has no start"))?;
        images.push(last.finish(pid, &mut messages, &mut inputs)?);
        // Mutants get the children's messages as they were recorded. Their own scripts change those.
        messages.truncate(own);
        inputs.retain(|_, input: &mut Input| {
            input.reads.retain(|(number, _)| *number <= own as u64);
            !input.reads.is_empty()
        });
        mark_internal(&mut messages);
        strings::append(&mut images, &mut messages);
        Ok(Self {
            process,
            messages,
            inputs,
            images,
            followed: children.last().map(|it| it.number),
            unreached,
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
        self.images[message.image].file.bytes(message.bytes)
    }
}
