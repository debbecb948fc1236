//! Making the scripts of a recording's processes, after one walk over all of it.

use std::collections::BTreeMap;
use std::ffi::OsString;

use super::build::Builder;
use super::messages::{Found, find_messages};
use super::{Image, Script, followed_children};
use crate::recording::{Event, Process, Recording};
use crate::replay::files::Files;
use crate::replay::history::PlacedEvent;
use crate::sources::Survey;
use crate::{Result, error};

pub struct Scripts(Found);

impl Scripts {
    pub fn new(recording: &Recording) -> Result<Self> {
        Ok(Self::with_survey(recording)?.0)
    }

    pub fn with_survey(recording: &Recording) -> Result<(Self, Survey)> {
        find_messages(recording).map(|(found, survey)| (Self(found), survey))
    }

    pub fn script(&self, recording: &Recording, process: u32) -> Result<Script> {
        self.without(recording, process, &[])
    }

    /// A script whose programs start without some variables, each given as `NAME=VALUE`.
    pub fn without(
        &self,
        recording: &Recording,
        process: u32,
        variables: &[OsString],
    ) -> Result<Script> {
        let children = followed_children(recording, process)?;
        Script::build(
            recording,
            process,
            &children,
            &self.0,
            true,
            Files::default(),
            variables,
        )
    }

    /// A script that lacks its libraries, and so serves only to look at its messages.
    pub fn outline(&self, recording: &Recording, process: u32) -> Result<Script> {
        let children = followed_children(recording, process)?;
        let inherits = self.moves_message_as_a_copy(recording, process)?;
        Script::build(
            recording,
            process,
            &children,
            &self.0,
            inherits,
            Files::empty(),
            &[],
        )
    }

    /// If it does not, then its parent's events say nothing of its messages. Reading them for each
    /// of a shell's children would take time that grows with the square of their number.
    fn moves_message_as_a_copy(&self, recording: &Recording, process: u32) -> Result<bool> {
        let own = recording.process(process)?;
        let first = self.0.messages.get(&process).and_then(|all| all.front());
        let Some((index, ..)) = first.filter(|_| own.parent.is_some() && own.images > 0) else {
            return Ok(true);
        };
        for event in recording.events(process)?.take(*index as usize) {
            if event?.executes() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The working folder at the start of each of a process's images.
    pub(crate) fn folders(&self, process: u32) -> &[String] {
        self.0.folders_of(process)
    }

    /// The script in which a new build goes on from its `history`. `world` are the recorded events
    /// that it may meet, each with its index among those of the process.
    pub(crate) fn world(
        &self,
        process: &Process,
        folder: &str,
        history: &[Event],
        world: &[(u64, &Event)],
    ) -> Result<Image> {
        let (start, history) = (history.split_first())
            .ok_or_else(|| error::damaged("the recording", "an image has no start"))?;
        let mut builder = Builder::new(process.number, start.clone(), folder.into())?;
        let step = |event: &Event, process| PlacedEvent {
            event: event.clone(),
            process,
            calls: 0,
        };
        let mut files = Files::default();
        for event in history {
            builder.add(&step(event, 0), Vec::new(), &mut files)?;
        }
        let found = self.0.messages.get(&process.number).into_iter().flatten();
        let mut found = found.peekable();
        for (index, event) in world {
            while found.next_if(|it| it.0 < *index).is_some() {}
            let moved = std::iter::from_fn(|| found.next_if(|it| it.0 == *index));
            let moved = moved.map(|(_, message, parts)| (message.clone(), parts.clone()));
            builder.add(
                &step(event, process.number),
                moved.collect(),
                &mut Files::empty(),
            )?;
        }
        builder.finish(process.pid, &mut Vec::new(), &mut BTreeMap::new())
    }
}
