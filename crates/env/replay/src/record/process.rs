//! One process that is being recorded.

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use calltable::Class;
use env_protocol::{Channel, Verdict};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use super::warnings::Warnings;
use crate::recording::{Build, Ending, Event, Parser, Piece, Process, ProcessWriter};
use crate::{Result, describe, shared};

pub struct Live {
    pub out: ProcessWriter,
    /// `None` if it had gone before it was noticed.
    handle: Option<OwnedFd>,
    parser: Parser,
    /// An `execve` that may yet fail.
    exec: Option<Event>,
    /// What the next event's mapping holds.
    pub library: Vec<Piece>,
    /// The thread that is traced.
    pub traced: Option<i32>,
    /// What `wait` said, if it is the host's own child.
    pub waited: Option<Ending>,
    /// The status, and the time, of its last call if that was an exit.
    exit: Option<(u8, Instant)>,
    lost: bool,
}

impl Live {
    pub fn new(out: ProcessWriter) -> std::io::Result<Self> {
        let id = Pid::from_raw(out.summary.pid.min(i32::MAX as u32) as i32);
        let handle = match id.map(|id| pidfd_open(id, PidfdFlags::empty())) {
            None | Some(Err(Errno::SRCH | Errno::INVAL | Errno::NOENT)) => None,
            Some(handle) => Some(handle?),
        };
        Ok(Self {
            out,
            handle,
            parser: Parser::default(),
            exec: None,
            library: Vec::new(),
            traced: None,
            waited: None,
            exit: None,
            lost: false,
        })
    }

    pub fn has_gone(&self) -> bool {
        self.handle.as_ref().is_none_or(|handle| {
            let mut poll = libc::pollfd {
                fd: handle.as_raw_fd(),
                events: libc::POLLIN,
                revents: 0,
            };
            // SAFETY: the kernel writes only the one entry.
            unsafe { libc::poll(&raw mut poll, 1, 0) > 0 }
        })
    }

    /// Whether something is about to happen that rings no bell.
    pub fn is_changing(&self) -> bool {
        self.traced.is_some()
            || self
                .exit
                .is_some_and(|(_, time)| time.elapsed().as_millis() < 20)
    }

    pub fn signal(&self, signal: Signal) {
        if let Some(handle) = &self.handle {
            let _ = pidfd_send_signal(handle, signal);
        }
    }

    /// Stores what the ring holds now. A busy process gets no more than that, so others get a turn.
    pub fn drain(
        &mut self,
        channel: &Channel,
        buffer: &mut [u8],
        warnings: &mut Warnings,
    ) -> Result<()> {
        let mut left = channel.ring.len();
        while left > 0 {
            let room = left.min(buffer.len());
            let count = shared::take(&channel.ring, &mut buffer[..room]);
            left -= count.max(1);
            let mut bytes = &buffer[..count];
            while !bytes.is_empty() && !self.lost {
                match self.parser.take(&mut bytes) {
                    Ok(Some(event)) => self.receive(event, warnings)?,
                    Ok(None) => {}
                    Err(reason) => {
                        warnings.add(format!(
                            "process {} is recorded only in part: {reason}",
                            self.out.summary.number
                        ));
                        self.lost = true;
                    }
                }
            }
        }
        Ok(())
    }

    fn receive(&mut self, mut event: Event, warnings: &mut Warnings) -> Result<()> {
        let exits = event.call().is_some_and(|call| call.class == Class::Exit);
        self.exit = exits.then(|| (event.head.args[0] as u8, Instant::now()));
        self.exec = None;
        if event.executes() {
            self.exec = Some(event);
            return Ok(());
        }
        event.pieces.append(&mut self.library);
        warnings.inspect(&event);
        self.out.store(&event)
    }

    /// Stores the `execve` that has succeeded, and the new image.
    pub fn begin_image(&mut self, image: &[Event]) -> Result<()> {
        self.exec
            .take()
            .iter()
            .chain(image)
            .try_for_each(|event| self.out.store(event))
    }

    /// Ends the stream. Also returns how the process really ended, as far as that is known.
    pub fn finish(
        mut self,
        channel: &Channel,
        warnings: &mut Warnings,
    ) -> Result<(Process, Build, Ending)> {
        let number = self.out.summary.number;
        if channel.verdict.load(SeqCst) == Verdict::Broken as u32 {
            warnings.add(format!(
                "process {number} was ended because {}",
                describe::breakage(channel)
            ));
            self.lost = true;
        }
        let killed = Some(channel.fatal_signal.load(SeqCst) as u8).filter(|signal| *signal != 0);
        let seen = killed
            .map(Ending::Killed)
            .or(self.exit.map(|(status, _)| Ending::Exited(status)));
        // The runtime sees every other way to go.
        let ending = self
            .waited
            .or(seen)
            .unwrap_or(Ending::Killed(libc::SIGKILL as u8));
        let lost = self.lost || (self.exec.is_some() && killed.is_none());
        if lost {
            self.begin_image(&[])?;
        }
        let stored = if lost { Ending::Lost } else { ending };
        let (process, build) = self.out.finish(stored, ending.status(), super::now())?;
        Ok((process, build, ending))
    }
}
