//! One process that is being recorded.

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use calltable::Class;
use env_protocol::{Channel, Head, Kind, Role, Verdict, flag};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use super::warnings::Warnings;
use crate::recording::{Ending, Event, Parser, Piece, Process, Seal, StreamWriter};
use crate::{Result, describe, shared};

/// The index keeps so much of a command. The stream has all of it.
const COMMAND_BYTES: usize = 4096;

pub struct Live {
    pub summary: Process,
    pub stream: StreamWriter,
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
    pub fn new(
        number: u32,
        pid: u32,
        parent: Option<&Process>,
        stream: StreamWriter,
    ) -> std::io::Result<Self> {
        let id = Pid::from_raw(pid.min(i32::MAX as u32) as i32);
        let handle = match id.map(|id| pidfd_open(id, PidfdFlags::empty())) {
            None | Some(Err(Errno::SRCH | Errno::INVAL | Errno::NOENT)) => None,
            Some(handle) => Some(handle?),
        };
        let summary = Process {
            number,
            pid,
            parent: parent.map(|parent| parent.number),
            command: parent
                .map(|parent| parent.command.clone())
                .unwrap_or_default(),
            images: 0,
            ending: Ending::Lost,
            calls: 0,
            printed: 0,
            seal: Seal::default(),
        };
        Ok(Self {
            summary,
            stream,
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
                            self.summary.number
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
        self.store(&event)
    }

    fn store(&mut self, event: &Event) -> Result<()> {
        self.summary.calls += u64::from(event.head.is(Kind::Call));
        if event.head.has(flag::STDOUT | flag::STDERR) {
            self.summary.printed += event.sent().map(|part| part.len() as u64).sum::<u64>();
        }
        if let Some(command) = event.piece(Role::Command) {
            let command = command.strip_suffix(&[0]).unwrap_or(command);
            let words = command[..command.len().min(COMMAND_BYTES)].split(|byte| *byte == 0);
            self.summary.command = words
                .map(|word| String::from_utf8_lossy(word).into_owned())
                .collect();
            self.summary.images += 1;
        }
        self.stream.append(event)
    }

    /// Stores the `execve` that has succeeded, and the new image.
    pub fn begin_image(&mut self, image: &[Event]) -> Result<()> {
        self.exec
            .take()
            .iter()
            .chain(image)
            .try_for_each(|event| self.store(event))
    }

    /// Ends the stream. Also returns how the process really ended, as far as that is known.
    pub fn finish(
        mut self,
        channel: &Channel,
        warnings: &mut Warnings,
    ) -> Result<(Process, Ending)> {
        let number = self.summary.number;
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
        self.summary.ending = if lost { Ending::Lost } else { ending };
        let mut end = Head::with_args(Kind::End, &[ending.status().into()]);
        end.time = super::now();
        if let Ending::Killed(signal) = self.summary.ending {
            end.number = signal.into();
        }
        self.stream.append(&Event::new(end))?;
        self.summary.seal = self.stream.finish()?;
        Ok((self.summary, ending))
    }
}
