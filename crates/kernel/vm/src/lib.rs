//! Guests in QEMU: a queue of programs in, results and coverage out, until one stops, and then why.
//!
//! Guest memory and console text are untrusted. It knows nothing of the search or of campaigns.

mod boot;
mod comparisons;
pub mod crashlog;
mod initramfs;
mod locate;
pub mod loss;
mod machine;
mod mailbox;
mod memory;
mod modules;
mod options;
mod qemu;
mod qemu_program;
mod request;
mod shape;
mod silence;
mod stop;
mod symbolise;
mod text;
mod trace;

use std::fs::File;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use base::Context;
use base::Result;

use self::boot::{Boot, Up};
pub use self::initramfs::AGENT;
pub use self::locate::Locator;
pub use self::machine::Machine;
use self::mailbox::{Garbage, Mailbox};
pub use self::modules::{Module, Modules};
pub use self::options::{Accelerator, GuestOptions, Sandbox};
use self::qemu::Qemu;
pub use self::qemu_program::qemu_version;
pub use self::request::{Abilities, CallResult, Execution, Request};
use self::silence::{Examination, Silence};
pub use self::stop::{Cause, Stop};
pub use self::text::LOCATION_BASE;
use crate::crashlog::Scanner;

/// How often the host looks at a busy guest.
pub const POLL: Duration = Duration::from_millis(1);
/// Results that are worth waking up for, and the most naps to wait for them.
const BATCH: usize = 20;
const LONGEST_REST: u32 = 40;
/// How long a report that has begun may take to end.
const REPORT_TIME: Duration = Duration::from_secs(5);
/// More time than this between two looks was the host's doing, as after Ctrl-Z.
const LONGEST_GAP: Duration = Duration::from_millis(200);

pub enum Event {
    /// The oldest request has finished.
    Finished(Execution),
    Stopped(Box<Stop>),
}

/// A guest whose QEMU has been started. Booting goes on while the host does other things.
pub struct Booting<'m> {
    machine: &'m Machine,
    boot: Box<Boot<'m>>,
}

impl<'m> Booting<'m> {
    /// The calling thread must outlive the guest.
    pub fn start(machine: &'m Machine) -> Result<Self> {
        Self::start_from(machine, &machine.initramfs)
    }

    /// With a file from [`Machine::initramfs_with`].
    pub fn start_from(machine: &'m Machine, initramfs: &'m File) -> Result<Self> {
        let boot = Box::new(Boot::start(machine, initramfs, machine.accelerator())?);
        Ok(Self { machine, boot })
    }

    pub fn wait(self, stop: &AtomicBool) -> Result<Guest<'m>> {
        let (machine, Up { qemu, frame }) = (self.machine, self.boot.wait(stop)?);
        let (blind, ticks) = (machine.options.blind, machine.ticks_per_millisecond);
        let mailbox = Mailbox::attach(&qemu.memory, frame, blind, ticks, &machine.modules)?;
        machine.admit(mailbox.shape, mailbox.taints)?;
        Ok(Guest {
            mailbox,
            machine,
            qemu,
            scanner: Scanner::new(),
            last_look: Instant::now(),
            buffer: vec![0; 64 << 10],
            cleared: 0,
            silence: Silence::default(),
            examination: None,
            reporting: Duration::ZERO,
            ended: false,
        })
    }
}

pub struct Guest<'m> {
    machine: &'m Machine,
    qemu: Qemu,
    mailbox: Mailbox,
    scanner: Scanner,
    last_look: Instant,
    /// As large as a pipe, so that one read takes all that has been printed.
    buffer: Vec<u8>,
    /// How many of the oldest requests have finished and are above suspicion.
    cleared: usize,
    silence: Silence,
    examination: Option<Examination>,
    /// For how long a report has been coming.
    reporting: Duration,
    ended: bool,
}

impl<'m> Guest<'m> {
    pub fn boot(machine: &'m Machine, stop: &AtomicBool) -> Result<Self> {
        Booting::start(machine)?.wait(stop)
    }

    pub fn abilities(&self) -> Abilities {
        self.mailbox.abilities
    }

    /// Returns false if there is no room yet.
    pub fn submit(&mut self, request: &Request) -> bool {
        self.mailbox.submit(request)
    }

    pub fn under_way(&self) -> usize {
        self.mailbox.under_way()
    }

    /// Runs a command of QEMU's human monitor, such as `info network`.
    pub fn ask_qemu(&mut self, command: &str) -> Result<String> {
        self.qemu.ask(command).cannot("ask QEMU's monitor")
    }

    /// Waits only for QEMU, and only if the guest has stopped. After [`Event::Stopped`] the guest
    /// is of no more use.
    pub fn poll(&mut self) -> Option<Event> {
        let cause = match self.next_result() {
            Ok(Some(execution)) => {
                self.silence = Silence::new(&self.scanner);
                self.examination.take_if(|it| !it.is_fatal());
                return Some(Event::Finished(execution));
            }
            result => self.diagnose(result.is_err())?,
        };
        let mut console = self.scanner.log();
        console.extend(self.examination.as_ref().map(Examination::account));
        if matches!(cause, Cause::Lost(loss::QEMU_FAILED)) {
            console += &format!("\ntrapline: QEMU said:\n{}\n", self.qemu.complaints());
        }
        Some(Event::Stopped(Box::new(Stop {
            cause,
            console,
            unfinished: self.mailbox.unfinished(),
        })))
    }

    /// Ends a guest that still works. `how` completes "the guest ...".
    pub fn give_up(self, how: &'static str) -> Box<Stop> {
        Box::new(Stop {
            cause: Cause::Lost(how),
            console: self.scanner.log(),
            unfinished: None,
        })
    }

    /// The wait for a result starts again. An agent that stands still is noticed all the same.
    pub fn excuse_silence(&mut self) {
        self.silence.length = self.silence.length.min(2 * LONGEST_GAP);
    }

    /// The latest output.
    pub fn console(&self) -> String {
        self.scanner.log()
    }

    /// Whether the kernel has begun a report, so that [`Event::Stopped`] is about to come.
    pub fn is_reporting(&self) -> bool {
        self.scanner.started()
    }

    /// Sleeps until there is a batch of results, or anything else to do. Handling results one by
    /// one would find the host's caches cold each time, and leave a guest's so.
    pub fn rest(&mut self) {
        for _ in 0..LONGEST_REST {
            std::thread::sleep(2 * POLL);
            let sound = self.look().is_ok();
            let waiting = self.mailbox.started() == Ok(self.cleared);
            if !sound || waiting || self.cleared >= BATCH || self.ended || self.is_reporting() {
                break;
            }
        }
    }

    fn next_result(&mut self) -> std::result::Result<Option<Execution>, Garbage> {
        if self.cleared == 0 {
            self.look()?;
        }
        let Some(rest) = self.cleared.checked_sub(1) else {
            return Ok(None);
        };
        self.cleared = rest;
        self.mailbox.collect().map(Some)
    }

    /// Not every report stops the kernel, so a finished request may still be the guilty one. It
    /// is cleared only if the console is quiet after it, or a later one is running by then.
    fn look(&mut self) -> std::result::Result<(), Garbage> {
        let (finished, was_quiet) = (self.mailbox.finished(), !self.is_reporting());
        self.listen();
        if !self.is_reporting() {
            self.cleared = finished?;
        } else if was_quiet {
            self.cleared = self.cleared.max(self.mailbox.started()?.saturating_sub(1));
        }
        Ok(())
    }

    fn listen(&mut self) {
        match self.qemu.read_console(&mut self.buffer) {
            Some(bytes) => {
                self.machine.log_console(bytes);
                self.scanner.feed(bytes);
            }
            None => self.ended = true,
        }
        let gap = std::mem::replace(&mut self.last_look, Instant::now())
            .elapsed()
            .min(LONGEST_GAP);
        if self.is_reporting() {
            self.reporting += gap;
        } else if self.under_way() > 0 {
            let has_pulse = self.silence.pass(gap, self.mailbox.pulse());
            if let Some(examination) = &mut self.examination {
                examination.pass(gap, has_pulse);
            }
        }
        if self.silence.length > LONGEST_GAP {
            self.qemu.complaints();
        }
    }

    fn diagnose(&mut self, garbage: bool) -> Option<Cause> {
        if self.scanner.started() {
            if !(self.ended || self.scanner.complete() || self.reporting > REPORT_TIME) {
                return None;
            }
            if let Some(report) = self.scanner.report() {
                return Some(Cause::Report(report));
            }
        }
        let is_sent_nmi = self.examination.as_ref().is_some_and(Examination::is_fatal);
        Some(Cause::Lost(if self.scanner.out_of_memory() {
            loss::MEMORY
        } else if self.scanner.agent_died() {
            loss::AGENT_DIED
        } else if garbage {
            loss::GARBAGE
        } else if self.ended && !is_sent_nmi {
            self.qemu.ending()
        } else {
            return self.examine();
        }))
    }

    fn examine(&mut self) -> Option<Cause> {
        let limit = Duration::from_secs(self.machine.options.hang_seconds);
        if self.examination.is_none() {
            self.examination = self.silence.examination(limit, &self.scanner);
        }
        (self.examination.as_mut()?).advance(&mut self.qemu, &self.scanner, self.ended)
    }
}
