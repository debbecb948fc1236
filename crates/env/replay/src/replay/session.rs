//! Feeding one image's events to its replay.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io;
use std::sync::atomic::Ordering::SeqCst;

use super::Outcome;
use super::files::Files;
use super::history::PlacedEvent;
use super::process::{Process, State};
use crate::recording::Event;
use crate::shared::{self, Shared};
use crate::{Error, Result, describe, error};

/// Why feeding has stopped.
pub enum Halt {
    Over(Outcome),
    Failed(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub struct Session<'a> {
    process: Process,
    shared: Shared,
    /// Fed, and not yet matched.
    ahead: VecDeque<PlacedEvent>,
    matched: u64,
    /// The time stamp of the last event that was matched.
    reached: u64,
    observe: &'a mut dyn FnMut(&PlacedEvent) -> Result<()>,
    cancelled: &'a dyn Fn() -> bool,
}

impl<'a> Session<'a> {
    pub fn start(
        start: &Event,
        gdb: Option<&[OsString]>,
        observe: &'a mut dyn FnMut(&PlacedEvent) -> Result<()>,
        cancelled: &'a dyn Fn() -> bool,
    ) -> Result<Self> {
        let shared = Shared::new(1).map_err(error::system("share memory with the replay"))?;
        Ok(Self {
            process: Process::start(start, &shared, gdb, None)?,
            shared,
            ahead: VecDeque::new(),
            matched: 0,
            reached: start.head.time,
            observe,
            cancelled,
        })
    }

    pub fn feed(&mut self, mut step: PlacedEvent, files: &mut Files) -> Result<(), Halt> {
        // While it is fed, a report can name the event by its head.
        let pieces = std::mem::take(&mut step.event.pieces);
        let head = step.event.head;
        self.ahead.push_back(step);
        files.write_event(&head, &pieces, |bytes| self.put(bytes))?;
        if let Some(step) = self.ahead.back_mut() {
            step.event.pieces = pieces;
        }
        Ok(())
    }

    fn put(&mut self, mut bytes: &[u8]) -> Result<(), Halt> {
        while !bytes.is_empty() {
            let bell = self.shared.bell();
            match shared::put(&self.shared.channel(0).ring, bytes) {
                0 => self.attend(bell)?,
                count => bytes = &bytes[count..],
            }
        }
        Ok(())
    }

    /// Waits for the end, once all has been fed.
    pub fn finish(&mut self) -> Halt {
        loop {
            if let Err(halt) = self.attend(self.shared.bell()) {
                return halt;
            }
        }
    }

    /// Passes on the events that the runtime has matched.
    pub fn catch_up(&mut self) -> Result<()> {
        while self.matched < self.shared.channel(0).matched.load(SeqCst)
            && let Some(step) = self.ahead.pop_front()
        {
            (self.matched, self.reached) = (self.matched + 1, step.event.head.time);
            (self.observe)(&step)?;
        }
        Ok(())
    }

    /// Sees how the replay is doing, and waits a moment.
    fn attend(&mut self, bell: u32) -> Result<(), Halt> {
        self.catch_up()?;
        let next = self.ahead.front();
        let recorded = next.map(|next| next.event.head.time.saturating_sub(self.reached));
        let state = self.process.state(&self.shared, recorded)?;
        self.catch_up()?;
        match state {
            State::Finished => Err(Halt::Over(Outcome::Faithful)),
            State::Broken(how) => Err(error::system("replay")(how).into()),
            State::Diverged(how) => Err(self.diverged(how)),
            State::Killed => Err(self.diverged(super::process::KILLED.into())),
            State::Running if !(self.cancelled)() => {
                self.process.wait(&self.shared, bell);
                Ok(())
            }
            State::Running | State::Abandoned => Err(Halt::Over(Outcome::Abandoned)),
        }
    }

    fn diverged(&self, replayed: String) -> Halt {
        let Some(step) = self.ahead.front() else {
            let cause = io::Error::other(format!("between two events it {replayed}"));
            return error::system("replay")(cause).into();
        };
        let recorded = describe::event(&step.event);
        let error = error::unfaithful(step.process, step.calls + 1, &recorded, &replayed);
        Halt::Over(Outcome::Diverged(error))
    }
}
