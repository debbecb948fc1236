//! One process of a recording, laid out so that a base replay and its mutants need no help from the
//! host.

mod build;
mod contents;
mod files;
mod footprint;
mod messages;
mod objects;
mod sealed;

use std::collections::BTreeMap;

use build::Builder;
use contents::Input;
use env_protocol::Kind;
pub use messages::Message;
use messages::{Found, find_messages, mark_internal};
use sealed::Sealed;

use crate::recording::{Event, Parser, Recording};
use crate::replay::files::Files;
use crate::replay::history;
use crate::{Error, Result, describe, error, shared};

/// What a report needs to know of an event.
struct Origin {
    at: u64,
    process: u32,
    calls: u64,
    time: u64,
}

/// What a process does between two executions.
pub(super) struct Image {
    pub start: Event,
    pub file: Sealed,
    /// The process's own first call.
    pub first_call: Option<u32>,
    /// The most writable memory that it can have had.
    pub memory: u64,
    origins: Vec<Origin>,
}

impl Image {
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
}

impl Script {
    pub fn new(recording: &Recording, process: u32) -> Result<Self> {
        let mut found = find_messages(recording, Some(process))?;
        Self::build(recording, process, &mut found, Files::default())
    }

    /// Makes scripts that lack their libraries, and so serve only to look at their messages. One
    /// pass over the recording does for all of them.
    pub fn outliner(recording: &Recording) -> Result<impl FnMut(u32) -> Result<Self>> {
        let mut found = find_messages(recording, None)?;
        Ok(move |process| Self::build(recording, process, &mut found, Files::empty()))
    }

    fn build(
        recording: &Recording,
        process: u32,
        found: &mut Found,
        mut files: Files,
    ) -> Result<Self> {
        let pid = recording.process(process)?.pid;
        shared::raise_descriptor_limit();
        let mut found = found.remove(&process).unwrap_or_default();
        let mut builder = None::<Builder>;
        let (mut images, mut messages, mut own_events) = (Vec::new(), Vec::new(), 0);
        let mut inputs = BTreeMap::new();
        for step in history::of(recording, process)? {
            let step = step?;
            let mut moved = Vec::new();
            if step.process == process {
                while let Some((_, mut message, parts)) =
                    found.pop_front_if(|it| it.0 == own_events)
                {
                    message.image = images.len();
                    moved.push((message, parts));
                }
                own_events += 1;
            }
            if step.event.head.is(Kind::Start) {
                let folder = builder
                    .as_ref()
                    .map_or(&recording.surroundings().folder, Builder::folder);
                let next = Builder::new(process, step.event, folder.clone())?;
                if let Some(before) = builder.replace(next) {
                    images.push(before.finish(pid, &mut messages, &mut inputs)?);
                }
            } else if let Some(builder) = &mut builder {
                builder.add(&step, moved, &mut files)?;
            }
        }
        let name = format!("the recording of process {process}");
        let last = builder.ok_or_else(|| error::damaged(name, "it has no start"))?;
        images.push(last.finish(pid, &mut messages, &mut inputs)?);
        mark_internal(&mut messages);
        Ok(Self {
            process,
            messages,
            inputs,
            images,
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
