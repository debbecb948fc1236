//! One guest: a queue of programs in, results out, until it stops.

mod boot;
mod comparisons;
mod initramfs;
mod machine;
mod mailbox;
mod memory;
mod options;
mod qemu;
mod request;
mod trace;

use std::fmt;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use crashlog::{Report, Scanner};

pub use self::initramfs::AGENT;
pub use self::machine::{Machine, QEMU};
use self::mailbox::{Garbage, Mailbox};
pub use self::options::{Accelerator, GuestOptions, Sandbox};
use self::qemu::Qemu;
pub use self::request::{Abilities, CallResult, Execution, Request};
pub use self::trace::LOCATION_BASE;
use crate::error::Doing;
use crate::{Error, Result};

/// How often the host looks at a busy guest.
pub const POLL: Duration = Duration::from_millis(1);
/// Results that are worth waking up for, and the most naps to wait for them.
const BATCH: usize = 20;
const LONGEST_REST: u32 = 40;
/// The kernel's own detectors speak up within 25 s, and the agent's within 15.
const SILENCE: Duration = Duration::from_secs(45);
/// How long a report that has begun may take to end.
const REPORT_TIME: Duration = Duration::from_secs(5);
/// More time than this between two looks was the host's doing, as after Ctrl-Z.
const LONGEST_GAP: Duration = Duration::from_millis(200);

pub enum Event {
    /// The oldest request has finished.
    Finished(Execution),
    Stopped(Box<Stop>),
}

pub struct Stop {
    pub cause: Cause,
    pub console: String,
    /// What the oldest request had done, if it had begun. It is the likely cause.
    pub unfinished: Option<Execution>,
}

pub enum Cause {
    /// A kernel bug.
    Report(Report),
    /// Anything else. The text completes "the guest ...".
    Lost(&'static str),
}

/// Completes "the guest ...".
impl fmt::Display for Cause {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Report(report) => write!(out, "reported {}", report.title),
            Self::Lost(how) => out.write_str(how),
        }
    }
}

/// A guest whose QEMU has been started. Booting goes on while the host does other things.
pub struct Booting<'m> {
    machine: &'m Machine,
    accelerator: Accelerator,
    qemu: Qemu,
}

impl<'m> Booting<'m> {
    /// The calling thread must outlive the guest.
    pub fn start(machine: &'m Machine) -> Result<Self> {
        Ok(Self {
            machine,
            accelerator: machine.accelerator(),
            qemu: Qemu::start(machine)?,
        })
    }

    pub fn wait(self, stop: &AtomicBool) -> Result<Guest<'m>> {
        let Self {
            machine,
            accelerator,
            mut qemu,
        } = self;
        let frame = match boot::wait_for_agent(&mut qemu, machine, stop) {
            Err(Error::Failed(_)) if accelerator == Accelerator::Kvm && machine.fall_back() => {
                drop(qemu);
                return Guest::boot(machine, stop);
            }
            result => result?,
        };
        machine.keep_accelerator();
        let (blind, ticks) = (machine.options.blind, machine.ticks_per_millisecond);
        Ok(Guest {
            mailbox: Mailbox::attach(&qemu.memory, frame, blind, ticks)?,
            machine,
            qemu,
            scanner: Scanner::new(),
            last_look: Instant::now(),
            buffer: vec![0; 64 << 10],
            cleared: 0,
            silent: Duration::ZERO,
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
    /// For how long work has waited with no result.
    silent: Duration,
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
        self.qemu.ask(command).doing("ask QEMU's monitor")
    }

    /// Never waits. After [`Event::Stopped`] the guest is of no more use.
    pub fn poll(&mut self) -> Option<Event> {
        let cause = match self.next_result() {
            Ok(Some(execution)) => {
                self.silent = Duration::ZERO;
                return Some(Event::Finished(execution));
            }
            result => self.diagnose(result.is_err())?,
        };
        Some(Event::Stopped(Box::new(Stop {
            cause,
            console: self.scanner.log(),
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
            self.silent += gap;
        }
        if self.silent > LONGEST_GAP {
            self.qemu.complaints();
        }
    }

    fn diagnose(&self, garbage: bool) -> Option<Cause> {
        if self.scanner.started() {
            if !(self.ended || self.scanner.complete() || self.reporting > REPORT_TIME) {
                return None;
            }
            if let Some(report) = self.scanner.report() {
                return Some(Cause::Report(report));
            }
        }
        Some(Cause::Lost(match () {
            () if self.scanner.out_of_memory() => "ran out of memory",
            () if self.scanner.agent_died() => "lost its agent",
            () if garbage => "overwrote the memory that it shares with the host",
            () if self.ended => "was reset or killed",
            () if self.silent > SILENCE || self.reporting > REPORT_TIME => "stopped answering",
            () => return None,
        }))
    }
}
