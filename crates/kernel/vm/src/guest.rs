//! One guest: its queue, its console, and going back to its snapshot.

mod debugged;

use std::collections::VecDeque;
use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use base::{Context, Error, Result};
use kernel_protocol::step::PAGE_SIZE;

use super::boot::{Boot, Up};
use super::crashlog::{Report, Scanner};
use super::debugger::Debugger;
use super::loss;
use super::machine::Machine;
use super::mailbox::{Garbage, Mailbox};
use super::memory::file_offset;
use super::options::Accelerator;
use super::qemu::Qemu;
use super::races::StoppingRaces;
use super::request::{Abilities, Execution, Request};
use super::silence::{Examination, Patience, Silence};
use super::snapshot::Snapshot;
use super::stop::{Cause, Stop};

/// How often the host looks at a busy guest.
pub const POLL: Duration = Duration::from_millis(1);
/// The longest that [`Guest::rest`] waits for results.
const LONGEST_REST: Duration = Duration::from_millis(80);
/// How long a report that has begun may take to end.
const REPORT_TIME: Duration = Duration::from_secs(5);
/// More time than this between two looks was the host's doing, as after Ctrl-Z.
const LONGEST_GAP: Duration = Duration::from_millis(200);
/// Under KVM the time-stamp counter runs on in a pause, and a kernel without kvmclock would take a
/// long one for a lockup. Its shortest watchdog waits ten seconds.
const LONGEST_KVM_PAUSE: Duration = Duration::from_secs(2);
/// Of the races that nobody has taken.
const MOST_RACES: usize = 16;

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
    pub fn start(machine: &'m Machine) -> Result<Self> {
        Self::start_from(machine, &machine.initramfs)
    }

    /// With a file from [`Machine::initramfs_with`].
    pub fn start_from(machine: &'m Machine, initramfs: &'m File) -> Result<Self> {
        let boot = Box::new(Boot::start(machine, initramfs, machine.accelerator())?);
        Ok(Self { machine, boot })
    }

    /// Whether [`Self::wait`] has no more to wait for.
    pub fn is_over(&mut self) -> bool {
        !self.boot.look().unwrap_or(false)
    }

    /// Takes the snapshot too.
    pub fn wait(self, stop: &AtomicBool) -> Result<Guest<'m>> {
        let (machine, Up { mut qemu, frame }) = (self.machine, self.boot.wait(stop)?);
        let snapshot = Snapshot::take(machine, &mut qemu, frame).map(Arc::new);
        let mut guest = Guest::new(machine, qemu, frame, snapshot)?;
        machine.admit(guest.mailbox.shape, guest.mailbox.taints)?;
        // If QEMU has ended, the console is about to show it.
        let _ = guest.resume();
        Ok(guest)
    }
}

pub struct Guest<'m> {
    machine: &'m Machine,
    pub(crate) qemu: Qemu,
    /// Or why there is none.
    snapshot: Result<Arc<Snapshot<'m>>>,
    pub(crate) mailbox: Mailbox,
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
    pub patience: Patience,
    pub stopping_races: StoppingRaces,
    /// Those that it has gone on from.
    races: VecDeque<Stop>,
    debugger: Option<Box<Debugger>>,
    time_in_gdb: Duration,
}

impl<'m> Guest<'m> {
    pub fn boot(machine: &'m Machine, stop: &AtomicBool) -> Result<Self> {
        Booting::start(machine)?.wait(stop)
    }

    /// Another guest in the state of the snapshot, paused. It costs about as much as a restore.
    pub fn start_from(snapshot: &Arc<Snapshot<'m>>) -> Result<Self> {
        let (qemu, shared) = (snapshot.start()?, Ok(Arc::clone(snapshot)));
        Self::new(snapshot.machine, qemu, snapshot.frame, shared)
    }

    fn new(
        machine: &'m Machine,
        qemu: Qemu,
        frame: u64,
        snapshot: Result<Arc<Snapshot<'m>>>,
    ) -> Result<Self> {
        let (blind, ticks) = (machine.options.blind, machine.ticks_per_millisecond);
        Ok(Self {
            mailbox: Mailbox::attach(&qemu.memory, frame, blind, ticks, &machine.modules)?,
            machine,
            qemu,
            snapshot,
            scanner: Scanner::new(),
            last_look: Instant::now(),
            buffer: vec![0; 64 << 10],
            cleared: 0,
            silence: Silence::default(),
            examination: None,
            reporting: Duration::ZERO,
            ended: false,
            patience: Patience::default(),
            stopping_races: StoppingRaces::default(),
            races: VecDeque::new(),
            debugger: None,
            time_in_gdb: Duration::ZERO,
        })
    }

    pub fn abilities(&self) -> Abilities {
        self.mailbox.abilities
    }

    /// Whether results have a [`trace`](super::CallResult::trace).
    pub fn keep_traces(&mut self, keeps: bool) {
        self.mailbox.keeps_traces = keeps;
    }

    /// Returns false if there is no room yet. Resumes a paused guest.
    pub fn submit(&mut self, request: &Request) -> bool {
        let had_room = self.mailbox.submit(request);
        // `poll` tells of a QEMU that has ended or does not answer.
        let _ = self.resume();
        had_room
    }

    /// Fails if QEMU could not save the guest. [`Self::restore`] then fails too, and changes nothing.
    pub fn snapshot(&self) -> Result<Arc<Snapshot<'m>>> {
        let missing = |why| Error::failed(format!("the guest has no snapshot: {why}"));
        self.snapshot.as_ref().cloned().map_err(missing)
    }

    /// Takes the guest back to the moment when it was ready, whatever has become of it, and leaves
    /// it paused. Requests under way are forgotten. After a failure, boot another guest.
    pub fn restore(&mut self) -> Result<()> {
        self.snapshot()?.restore(&mut self.qemu)?;
        self.mailbox.rewind();
        self.scanner = Scanner::new();
        self.cleared = 0;
        self.silence = Silence::default();
        self.examination = None;
        self.reporting = Duration::ZERO;
        self.ended = false;
        self.races.clear();
        Ok(())
    }

    /// Stops the guest's processors and clocks.
    pub fn pause(&mut self) -> Result<()> {
        self.qemu.pause().cannot("pause the guest")
    }

    pub fn resume(&mut self) -> Result<()> {
        let Some(pause) = self.qemu.paused_for() else {
            return Ok(());
        };
        let has_leapt = self.machine.accelerator() == Accelerator::Kvm && pause > LONGEST_KVM_PAUSE;
        let renewed = match &self.snapshot {
            Ok(snapshot) if has_leapt => snapshot.renew(&mut self.qemu),
            _ => Ok(()),
        };
        self.last_look = Instant::now();
        renewed.and(self.qemu.resume().cannot("resume the guest"))
    }

    pub fn under_way(&self) -> usize {
        self.mailbox.under_way()
    }

    /// Runs a command of QEMU's human monitor, such as `info network`.
    pub fn ask_qemu(&mut self, command: &str) -> Result<String> {
        self.qemu.ask(command).cannot("ask QEMU's monitor")
    }

    /// Where a virtual address of the kernel lies in the memory file, if it is mapped.
    pub(crate) fn offset_of(&mut self, address: u64) -> Result<Option<u64>> {
        let answer = self.ask_qemu(&format!("gva2gpa {address:#x}"))?;
        let physical = (answer.trim().strip_prefix("gpa: 0x"))
            .and_then(|hex| u64::from_str_radix(hex, 16).ok());
        Ok(physical.and_then(|it| Some(file_offset(it / PAGE_SIZE)? + it % PAGE_SIZE)))
    }

    /// For how long QEMU has run on the host's processors, since the last restore.
    pub fn processor_time(&self) -> Duration {
        self.qemu.processor_time()
    }

    /// A race that did not stop the guest. It came in the oldest request under way.
    pub fn take_race(&mut self) -> Option<Stop> {
        self.races.pop_front()
    }

    /// Waits only for QEMU, and only if the guest has stopped. After [`Event::Stopped`] the guest
    /// is of no use until it is restored.
    pub fn poll(&mut self) -> Option<Event> {
        match self.debugger.take() {
            Some(debugger) => self.poll_under(debugger),
            None => self.poll_plainly(),
        }
    }

    fn poll_plainly(&mut self) -> Option<Event> {
        let cause = match self.next_result() {
            Ok(Some(execution)) => {
                self.silence = Silence::new(&self.scanner);
                self.scanner.forget_blocked_task();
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

    /// The stop of a guest that still works, and is to be restored or dropped. `how` completes
    /// "the guest ...".
    pub fn give_up(&self, how: &'static str) -> Box<Stop> {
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

    /// Whether a task has stayed blocked in the kernel for a second, since the last result. The
    /// guest idles until it wakes, or until it has been blocked for long enough to be a hang.
    pub fn is_blocked(&self) -> bool {
        self.scanner.has_blocked_task()
    }

    /// Whether the last [`Event::Stopped`] rests on [`Patience::Short`].
    pub fn was_hurried(&self) -> bool {
        let is_examined = (self.examination.as_ref()).is_some_and(Examination::is_hurried);
        !self.is_reporting()
            && (is_examined || self.patience == Patience::Short && self.is_blocked())
    }

    /// The latest output.
    pub fn console(&self) -> String {
        self.scanner.log()
    }

    /// Whether the kernel has begun a report, so that [`Event::Stopped`] is about to come.
    pub fn is_reporting(&self) -> bool {
        self.scanner.started()
    }

    /// Sleeps until there is a batch of results, or anything else to do.
    pub fn rest(&mut self) {
        let (began, batch) = (
            Instant::now(),
            self.mailbox.forecast.batch(self.under_way()),
        );
        while self.cleared < batch && began.elapsed() < LONGEST_REST {
            std::thread::sleep(self.mailbox.forecast.nap(batch - self.cleared));
            let sound = self.look().is_ok();
            let waiting = self.cleared > 0 && self.mailbox.started() == Ok(self.cleared);
            if !sound || waiting || self.ended || self.is_reporting() {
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
        if self.qemu.paused_for().is_some() {
            return;
        }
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
                if !self.stopping_races.passes(&report) {
                    return Some(Cause::Report(report));
                }
                self.go_on_from(report);
                return None;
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

    fn go_on_from(&mut self, race: Report) {
        if self.races.len() < MOST_RACES {
            self.races.push_back(Stop {
                cause: Cause::Report(race),
                console: self.scanner.log(),
                unfinished: self.mailbox.unfinished(),
            });
        }
        self.scanner.go_on();
        self.reporting = Duration::ZERO;
    }

    fn examine(&mut self) -> Option<Cause> {
        let limit = Duration::from_secs(self.machine.options.hang_seconds);
        if self.patience == Patience::Short
            && let Some(report) = self.scanner.blocked_task()
        {
            return Some(Cause::Report(report));
        }
        (self.silence).review(&mut self.examination, limit, self.patience, &self.scanner);
        (self.examination.as_mut()?).advance(&mut self.qemu, &self.scanner, self.ended)
    }
}
