//! Replaying a recording's processes.

pub(crate) mod files;
mod filter;
mod gdb;
pub(crate) mod history;
pub(crate) mod process;
mod session;

use std::ffi::OsString;
use std::io;

use env_protocol::{Kind, flag};
use files::Files;
use history::{History, PlacedEvent};
use session::{Halt, Session};

use crate::recording::{Events, Recording};
use crate::{Error, Result, describe, error};

#[derive(Debug)]
pub enum Outcome {
    /// The program made every recorded call, with the same arguments and data.
    Faithful,
    /// The error says where it first left its recording.
    Diverged(Error),
    /// The user ended it early.
    Abandoned,
}

/// What a replay shows, as it gets there.
pub enum Shown<'a> {
    /// Bytes that the replayed program wrote to its standard output or error.
    Output {
        to_stderr: bool,
        time: u64,
        bytes: &'a [u8],
    },
    /// A line of the trace.
    Trace(&'a str),
}

pub type Show<'a> = &'a mut dyn FnMut(Shown) -> io::Result<()>;

pub struct Player<'a> {
    show: Option<Show<'a>>,
    trace: bool,
    gdb: Option<&'a [OsString]>,
    cancelled: &'a dyn Fn() -> bool,
    files: Files,
}

impl<'a> Player<'a> {
    pub(crate) fn quiet(cancelled: &'a dyn Fn() -> bool) -> Self {
        Self {
            show: None,
            trace: false,
            gdb: None,
            cancelled,
            files: Files::default(),
        }
    }

    /// With `gdb`, a process's last image runs under gdb, which gets these arguments.
    pub fn new(show: Show<'a>, trace: bool, gdb: Option<&'a [OsString]>) -> Self {
        Self {
            show: Some(show),
            trace,
            gdb,
            ..Self::quiet(&|| false)
        }
    }

    pub fn play(&mut self, recording: &Recording, process: u32) -> Result<Outcome> {
        let images = recording.process(process)?.images;
        self.play_steps(history::of(recording, process)?, process, images)
    }

    /// Replays the first process from a stream that is still being written.
    pub(crate) fn follow(&mut self, events: Events) -> Result<Outcome> {
        self.play_steps(history::own(1, events), 1, 0)
    }

    fn play_steps(&mut self, mut steps: History, process: u32, mut images: u32) -> Result<Outcome> {
        let damaged =
            |reason| error::damaged(format!("the recording of process {process}"), reason);
        let (show, trace) = (&mut self.show, self.trace);
        let mut observe = |step: &PlacedEvent| match show {
            Some(show) if step.process == process => {
                show_step(*show, step, trace).map_err(error::output)
            }
            _ => Ok(()),
        };
        let mut next = || {
            steps
                .next()
                .unwrap_or_else(|| Err(damaged("it has no end")))
        };
        loop {
            let start = next()?;
            observe(&start)?;
            match Kind::from_number(start.event.head.kind) {
                Some(Kind::Start) => {
                    images = images.saturating_sub((start.process == process).into())
                }
                // It executed something that could not be recorded.
                Some(Kind::End) => return Ok(Outcome::Faithful),
                _ => return Err(damaged("an image has no start")),
            }
            let mut session = Session::start(
                &start.event,
                self.gdb.filter(|_| images == 0),
                &mut observe,
                self.cancelled,
            )?;
            let mut ended = false;
            let halt = loop {
                let step = next()?;
                ended = ended || step.event.head.is(Kind::End);
                let last = ended || step.event.executes();
                match session.feed(step, &mut self.files) {
                    Err(halt) => break halt,
                    Ok(()) if last => break session.finish(),
                    Ok(()) => session.catch_up()?,
                }
            };
            match halt {
                Halt::Over(Outcome::Faithful) if !ended => {}
                Halt::Over(outcome) => return Ok(outcome),
                Halt::Failed(error) => return Err(error),
            }
        }
    }
}

/// The runtime has found the program's bytes equal to the event's, so these are the program's.
fn show_step(show: Show, step: &PlacedEvent, trace: bool) -> io::Result<()> {
    let head = &step.event.head;
    let is_traced = !head.is(Kind::Map) && !head.is(Kind::Enter) && !head.is(Kind::Instruction);
    if trace && is_traced {
        let number = head.is(Kind::Call).then(|| (step.calls + 1).to_string());
        let number = number.as_deref().unwrap_or("--");
        let event = describe::event(&step.event);
        show(Shown::Trace(&format!("{number:>6} {event}")))?;
    }
    if head.has(flag::STDOUT | flag::STDERR) {
        for bytes in step.event.sent() {
            show(Shown::Output {
                to_stderr: head.has(flag::STDERR),
                time: head.time,
                bytes,
            })?;
        }
    }
    Ok(())
}
