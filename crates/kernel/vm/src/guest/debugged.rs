//! A guest under gdb. No time passes for it, or for the host's watch over it, while gdb has it stopped.

use std::io;
use std::time::{Duration, Instant};

use base::{Context, Result};
use gdb::Gdb;
use kernel_protocol::mailbox::header;

use super::{Event, Guest, POLL, REPORT_TIME};
use crate::debugger::{Debugger, Debugging, Progress};
use crate::silence::Silence;
use crate::{Cause, Stop};

const AT_FAULT: &str = "The kernel is stopped in the code at fault. `bt` shows how it got there.\n";
const NO_REPORT: &str = "The program has ended, and the kernel reported nothing. \
    --gdb=start stops before the program.\n";

impl Guest<'_> {
    /// From now on [`Self::poll`] waits while gdb has the guest stopped, and a guest that stops is
    /// kept as it is for [`Self::leave_to_gdb`].
    pub fn attach_gdb(&mut self, setup: Debugging) -> Result<Gdb> {
        self.resume()?;
        let stub = self.qemu.open_stub().cannot("start QEMU's debug stub")?;
        let starts = (header::SECTIONS..).take(header::MAX_SECTIONS);
        let starts = Vec::from_iter(starts.map(|index| self.mailbox.get(index)));
        let (debugger, gdb) = Debugger::attach(setup, stub, &self.machine.modules.loaded(&starts))?;
        self.debugger = Some(Box::new(debugger));
        Ok(gdb)
    }

    /// Gives gdb the guest, once its work is done or it has stopped. Returns when gdb has left, or
    /// when the user has let the guest run on into a stop. Then call it again.
    pub fn leave_to_gdb(&mut self) -> Option<Box<Stop>> {
        let debugger = self.debugger.as_mut()?;
        if debugger.is_held() {
            let _ = debugger.announce(AT_FAULT).and_then(|()| debugger.attend());
            return None;
        }
        (debugger
            .halt(false)
            .and_then(|()| debugger.announce(NO_REPORT)))
        .ok()?;
        loop {
            match self.poll() {
                Some(Event::Stopped(stop)) => return Some(stop),
                _ if self.debugger.is_none() => return None,
                _ => std::thread::sleep(POLL),
            }
        }
    }

    /// For how long gdb has kept the guest stopped.
    pub fn time_in_gdb(&self) -> Duration {
        self.time_in_gdb
    }

    pub(super) fn poll_under(&mut self, mut debugger: Box<Debugger>) -> Option<Event> {
        match self.step(&mut debugger) {
            Ok((event, false)) => {
                self.debugger = Some(debugger);
                event
            }
            // gdb has left, or QEMU has ended.
            Ok(_) | Err(_) => {
                debugger.end();
                None
            }
        }
    }

    /// Whether the report under way is of a race that is not to stop the guest.
    fn is_passing(&self) -> bool {
        (self.scanner.report()).is_some_and(|it| self.stopping_races.passes(&it))
    }

    /// Also returns whether the session is over.
    fn step(&mut self, debugger: &mut Debugger) -> io::Result<(Option<Event>, bool)> {
        if !debugger.is_held() {
            let began = Instant::now();
            let progress = debugger.attend()?;
            self.time_in_gdb += began.elapsed();
            if let Progress::Resumed | Progress::Hit(_) = progress {
                (self.last_look, self.reporting) = (Instant::now(), Duration::ZERO);
            }
            match progress {
                Progress::Over => return Ok((None, true)),
                Progress::Running => {}
                Progress::Resumed => {
                    self.silence = Silence::new(&self.scanner);
                    self.examination.take_if(|it| !it.is_fatal());
                }
                Progress::Hit(hook) => {
                    // `poll_plainly` meets the same garbage.
                    let _ = self.look();
                    if !self.is_passing() && debugger.look(hook, &self.scanner)? {
                        self.ended = true;
                        debugger.hold(true)?;
                    } else {
                        debugger.pass()?;
                    }
                    return Ok((None, false));
                }
            }
            // A report that has been printed is about to reach a hook, with its stack still whole.
            let is_sound = self.look().is_ok();
            let is_due = self.ended || debugger.has_fault() || self.reporting > REPORT_TIME;
            if is_sound && self.is_reporting() && !is_due && !self.is_passing() {
                return Ok((None, false));
            }
        }
        let event = self.poll_plainly();
        if let Some(Event::Stopped(stop)) = &event {
            debugger.hold(false)?;
            debugger.show_fault(match &stop.cause {
                Cause::Report(report) => Some(report),
                Cause::Lost(_) => None,
            })?;
        }
        Ok((event, false))
    }
}
