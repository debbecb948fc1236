//! Waits for a new guest's agent, and explains a guest that does not come up.

use std::collections::VecDeque;
use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use base::{Error, Result};
use kernel_protocol::boot::{ERROR_LINE, NO_KCOV, READY_LINE};

use super::loss;
use super::machine::{Machine, no_coverage};
use super::options::Accelerator;
use super::qemu::Qemu;
use super::qemu_program::qemu_program;
use super::stop::{Cause, Stop};
use crate::crashlog::{Kind, Scanner};

/// A distribution's kernel takes half a minute on a busy host, and a set-up program may follow.
const BOOT_TIMEOUT: Duration = Duration::from_secs(180);
/// KVM can open and yet run nothing, and no fixed limit tells that from a slow kernel. So when the
/// first guest has taken this long, an emulated one races it.
const KVM_LEAD: Duration = Duration::from_secs(3);
/// The race can take long on a busy host. Where KVM is not expected to work, this is enough.
const DOUBTFUL_KVM_TIMEOUT: Duration = Duration::from_secs(10);
/// How often a boot is begun again because something on the host killed QEMU. That says nothing
/// about the kernel or about KVM.
const KILLED_BOOTS: u32 = 3;
const POLL: Duration = Duration::from_millis(2);
const SHOWN_LINES: usize = 30;
const MAX_LINE_BYTES: usize = 300;

/// A guest whose agent is ready.
pub struct Up {
    pub qemu: Qemu,
    /// The page frame of the mailbox's header.
    pub frame: u64,
}

#[derive(Clone)]
enum State {
    Booting,
    Up {
        frame: u64,
    },
    /// The agent ran, and gave this reason why it cannot work.
    Refused(String),
    /// The agent never spoke.
    Down(String),
}

pub struct Boot<'m> {
    machine: &'m Machine,
    initramfs: &'m File,
    accelerator: Accelerator,
    qemu: Qemu,
    state: State,
    /// The naps added up, which leaves out the time for which trapline was stopped.
    waited: Duration,
    times_killed: u32,
    lines: VecDeque<String>,
    line: String,
    scanner: Scanner,
}

impl<'m> Boot<'m> {
    pub fn start(
        machine: &'m Machine,
        initramfs: &'m File,
        accelerator: Accelerator,
    ) -> Result<Self> {
        Ok(Self {
            machine,
            initramfs,
            accelerator,
            qemu: Qemu::start(machine, initramfs, accelerator)?,
            state: State::Booting,
            waited: Duration::ZERO,
            times_killed: 0,
            lines: VecDeque::new(),
            line: String::new(),
            scanner: Scanner::new(),
        })
    }

    /// The first guest that comes up decides the accelerator of all the others.
    pub fn wait(mut self, stop: &AtomicBool) -> Result<Up> {
        let machine = self.machine;
        if self.accelerator != machine.accelerator() {
            self = self.again_under(machine.accelerator())?;
        }
        let mut warning = None;
        if machine.is_kvm_on_trial() {
            let rival = self.race(stop)?;
            if let State::Down(problem) = self.state.clone() {
                if machine.options.accelerator.is_some() {
                    return Err(self.failure(&problem));
                }
                warning = Some(format!(
                    "guests are emulated, since the first did not come up under KVM: {problem}{}",
                    self.last_words()
                ));
                self = rival.map_or_else(|| self.again_under(Accelerator::Emulation), Ok)?;
            }
        }
        while self.look()? {
            nap(stop)?;
        }
        let frame = match self.state.clone() {
            State::Up { frame } => frame,
            State::Refused(reason) if reason == NO_KCOV => {
                return Err(no_coverage(&machine.kernel_path));
            }
            State::Refused(problem) | State::Down(problem) => return Err(self.failure(&problem)),
            State::Booting => unreachable!("the loop ends when the boot does"),
        };
        if machine.settle_on(self.accelerator) != self.accelerator {
            return self.wait(stop);
        }
        warning.into_iter().for_each(|text| machine.warn(text));
        // A hang that the boot got over was a busy host's doing.
        if let Some(report) = self.scanner.report().filter(|it| it.kind != Kind::Hang) {
            machine.note_boot_report(Stop {
                cause: Cause::Report(report),
                console: self.scanner.log(),
                unfinished: None,
            });
        }
        let qemu = self.qemu;
        Ok(Up { qemu, frame })
    }

    fn again_under(&self, accelerator: Accelerator) -> Result<Self> {
        Self::start(self.machine, self.initramfs, accelerator)
    }

    /// Returns when this boot has ended or lost, with the emulated one if that was started.
    fn race(&mut self, stop: &AtomicBool) -> Result<Option<Self>> {
        let (mut rival, obstacle) = (None, Accelerator::kvm_obstacle());
        while self.look()? {
            if let Some(why) = (obstacle.as_ref()).filter(|_| self.waited > DOUBTFUL_KVM_TIMEOUT) {
                let limit = DOUBTFUL_KVM_TIMEOUT.as_secs();
                self.state = State::Down(format!("{why}, and no agent was up in {limit} s"));
            }
            if rival.is_none() && self.waited > KVM_LEAD {
                rival = Some(self.again_under(Accelerator::Emulation)?);
            }
            if let Some(rival) = &mut rival
                && !rival.look()?
                && matches!(rival.state, State::Up { .. })
            {
                self.state =
                    State::Down("an emulated guest that started later was up first".into());
            }
            nap(stop)?;
        }
        Ok(rival)
    }

    /// Reads what has been printed. Returns whether the boot goes on.
    pub fn look(&mut self) -> Result<bool> {
        let mut buffer = [0; 4096];
        self.waited += POLL;
        if matches!(self.state, State::Booting) {
            match self.qemu.read_console(&mut buffer) {
                Some(_) if self.waited > BOOT_TIMEOUT => {
                    let limit = BOOT_TIMEOUT.as_secs();
                    self.state = State::Down(format!("the agent did not start within {limit} s"));
                }
                Some(bytes) => self.read(bytes),
                None => self.qemu_ended()?,
            }
        }
        Ok(matches!(self.state, State::Booting))
    }

    fn qemu_ended(&mut self) -> Result<()> {
        match self.qemu.ending() {
            loss::KILLED if self.times_killed < KILLED_BOOTS => {
                *self = Self {
                    times_killed: self.times_killed + 1,
                    ..self.again_under(self.accelerator)?
                };
            }
            loss::QEMU_FAILED => self.state = State::Down("QEMU failed".into()),
            how => self.state = State::Down(format!("it {how} before the agent was ready")),
        }
        Ok(())
    }

    fn read(&mut self, bytes: &[u8]) {
        self.machine.log_console(bytes);
        self.scanner.feed(bytes);
        for &byte in bytes {
            if byte == b'\n' {
                let line = std::mem::take(&mut self.line);
                if let Some(frame) = after(&line, READY_LINE).and_then(|it| it.parse().ok()) {
                    self.state = State::Up { frame };
                    return;
                }
                match after(&line, ERROR_LINE) {
                    Some(reason) => self.state = State::Refused(reason.to_owned()),
                    None => self.lines.push_back(line),
                }
            } else if (byte == b' ' || byte.is_ascii_graphic()) && self.line.len() < MAX_LINE_BYTES
            {
                self.line.push(byte.into());
            }
        }
        (self.lines).drain(..self.lines.len().saturating_sub(SHOWN_LINES));
    }

    /// The guest's and QEMU's, each line after a line break.
    fn last_words(&mut self) -> String {
        let complaints = self.qemu.complaints();
        let lines = self.lines.iter().map(String::as_str);
        (lines.chain(complaints.lines()))
            .map(|line| format!("\n  | {line}"))
            .collect()
    }

    fn failure(&mut self, problem: &str) -> Error {
        if let Some((_, refusal)) = self.qemu.complaints().rsplit_once(": -device ") {
            return Error::bad_input(format!("--device {refusal}")).help(format!(
                "`{} -device help` lists the devices",
                qemu_program().display()
            ));
        }
        let help = match self.state {
            State::Down(_) if self.accelerator == Accelerator::Kvm => {
                "`trapline doctor` checks KVM; --accel tcg emulates instead"
            }
            _ => {
                "run `trapline doctor`, or look at the boot with --append loglevel=7 --console-log FILE"
            }
        };
        let said = self.last_words();
        Error::failed(format!(
            "the guest did not come up under {}: {problem}{said}",
            self.accelerator
        ))
        .help(help)
    }
}

fn nap(stop: &AtomicBool) -> Result<()> {
    std::thread::sleep(POLL);
    match stop.load(Ordering::Relaxed) {
        true => Err(Error::interrupted()),
        false => Ok(()),
    }
}

fn after<'a>(line: &'a str, marker: &str) -> Option<&'a str> {
    Some(line.split_once(marker)?.1.trim())
}
