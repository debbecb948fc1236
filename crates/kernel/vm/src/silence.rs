//! Finds out why a guest has fallen silent: first from its processors' registers, which QEMU's
//! monitor gives, then from the stacks that its kernel prints when it is sent an NMI.

use std::io;
use std::time::Duration;

use super::processors::Processor;
use super::qemu::Qemu;
use super::{Cause, loss};
use crate::crashlog::{Dump, Scanner};

/// An agent that still runs gets at least this long, since it has verdicts of its own to give.
const AGENT_TIME: Duration = Duration::from_secs(20);
/// The supervisor has missed ten of its ticks by then.
const SUSPECT_TIME: Duration = Duration::from_secs(1);
/// A processor is stuck if this many looks, this far apart, all find it in the kernel.
const LOOKS: u32 = 50;
const HURRIED_LOOKS: u32 = 10;
const LOOK_INTERVAL: Duration = Duration::from_millis(40);
/// Before the time limit, QEMU must also have run for this long between two looks. A guest that
/// the host starves would seem to stand still.
const LOOK_WORK: Duration = Duration::from_millis(25);
/// A panic waits ten seconds for a processor that does not answer.
const DUMP_TIME: Duration = Duration::from_secs(15);
/// The handler of a performance counter may take an NMI for its own, so it is sent again after
/// QEMU has run for this long with no panic.
const NMI_WORK: Duration = Duration::from_millis(700);
const NMIS: u32 = 3;

/// What it takes to call a guest hung before `--hang-timeout`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Patience {
    /// A second or two in the kernel, blocked or not. That proves no bug, and only serves to
    /// recognise one that is known.
    Short,
    /// A loop that gets nowhere, and keeps the agent from running.
    #[default]
    Usual,
    /// Nothing, so that the kernel's own detectors speak first.
    Long,
}

/// The time for which work has waited with no result.
#[derive(Default)]
pub struct Silence {
    pub length: Duration,
    /// The supervisor's count, and for how much of the silence it has stood still.
    pulse: u64,
    lifeless: Duration,
    /// How often the kernel had been short of memory before.
    shortages: u64,
}

impl Silence {
    pub fn new(scanner: &Scanner) -> Self {
        Self {
            shortages: scanner.shortages(),
            ..Self::default()
        }
    }

    /// Returns whether the pulse has moved.
    pub fn pass(&mut self, time: Duration, pulse: u64) -> bool {
        let has_pulse = std::mem::replace(&mut self.pulse, pulse) != pulse;
        self.length += time;
        self.lifeless = match has_pulse {
            true => Duration::ZERO,
            false => self.lifeless + time,
        };
        has_pulse
    }

    /// Begins, replaces or drops an examination, as the silence now calls for.
    pub fn review(
        &self,
        examination: &mut Option<Examination>,
        limit: Duration,
        patience: Patience,
        scanner: &Scanner,
    ) {
        let grounds = if self.lifeless > limit || self.length > limit.max(AGENT_TIME) {
            Some(Grounds::Overdue)
        } else {
            match patience {
                Patience::Short => Some(Grounds::InKernel),
                Patience::Usual => Some(Grounds::Circling),
                Patience::Long => None,
            }
            .filter(|_| self.lifeless > SUSPECT_TIME)
        };
        examination.take_if(|it| !it.is_fatal() && Some(it.grounds) != grounds);
        if examination.is_none() {
            let is_short_of_memory = scanner.shortages() > self.shortages;
            *examination = grounds.map(|it| Examination::new(it, is_short_of_memory));
        }
    }
}

/// What the looks must show for the guest to be sent an NMI.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Grounds {
    /// Nothing more.
    Overdue,
    Circling,
    InKernel,
}

pub struct Examination {
    grounds: Grounds,
    processors: Vec<Processor>,
    /// The monitor's latest answer.
    registers: String,
    looks: u32,
    nmis: u32,
    /// Since the last look.
    waited: Duration,
    /// QEMU's processor time at the last look or NMI.
    worked: Duration,
    /// The agent's supervisor got to run meanwhile.
    has_pulse: bool,
    is_short_of_memory: bool,
}

impl Examination {
    /// `is_short_of_memory` if the kernel has said so since the last result.
    fn new(grounds: Grounds, is_short_of_memory: bool) -> Self {
        Self {
            grounds,
            processors: Vec::new(),
            registers: String::new(),
            looks: 0,
            nmis: 0,
            waited: Duration::ZERO,
            worked: Duration::ZERO,
            has_pulse: false,
            is_short_of_memory,
        }
    }

    pub fn pass(&mut self, time: Duration, has_pulse: bool) {
        self.waited += time;
        self.has_pulse |= has_pulse;
    }

    /// The guest does not survive the NMI.
    pub fn is_fatal(&self) -> bool {
        self.nmis > 0
    }

    /// Takes the next step if it is due. `ended` once QEMU has.
    pub fn advance(&mut self, qemu: &mut Qemu, scanner: &Scanner, ended: bool) -> Option<Cause> {
        if self.is_fatal() && (ended || self.waited > DUMP_TIME) {
            return Some(self.verdict(scanner.dump()));
        }
        if self.waited < LOOK_INTERVAL {
            return None;
        }
        let work = qemu.processor_time().saturating_sub(self.worked);
        let asked = if !self.is_fatal() {
            if self.grounds != Grounds::Overdue && work < LOOK_WORK {
                return None;
            }
            qemu.ask("info registers -a").and_then(|registers| {
                self.look(registers);
                self.conclude(qemu)
            })
        } else if scanner.dump().is_some() || work < NMI_WORK {
            return None;
        } else if self.nmis < NMIS {
            self.send_nmi(qemu)
        } else {
            return Some(self.verdict(None));
        };
        self.worked = qemu.processor_time();
        // Any other failure means that QEMU is ending, which the console is about to show.
        let is_stuck = asked.is_err_and(|it| it.kind() == io::ErrorKind::WouldBlock);
        is_stuck.then_some(Cause::Lost(loss::QEMU_STUCK))
    }

    fn look(&mut self, registers: String) {
        let before = std::mem::replace(&mut self.processors, Processor::parse_all(&registers));
        (self.processors.iter_mut().zip(before)).for_each(|(now, before)| now.follow(before));
        (self.registers, self.looks, self.waited) = (registers, self.looks + 1, Duration::ZERO);
    }

    /// After enough looks, sends the NMI or starts again.
    fn conclude(&mut self, qemu: &mut Qemu) -> io::Result<()> {
        let mut awake = self.processors.iter().filter(|it| !it.is_halted).peekable();
        let is_hung = match self.grounds {
            Grounds::InKernel if self.looks == HURRIED_LOOKS => awake.any(|it| it.in_kernel),
            // One that gets on may yet release what the others wait for.
            Grounds::Circling if self.looks == LOOKS => {
                awake.peek().is_some() && awake.all(Processor::is_circling)
            }
            Grounds::Overdue if self.looks == LOOKS => true,
            _ => return Ok(()),
        };
        if is_hung {
            return self.send_nmi(qemu);
        }
        *self = Self::new(self.grounds, self.is_short_of_memory);
        Ok(())
    }

    fn send_nmi(&mut self, qemu: &mut Qemu) -> io::Result<()> {
        self.nmis += 1;
        qemu.ask("nmi").map(drop)
    }

    /// Whether it was ended on the grounds of [`Patience::Short`].
    pub fn is_hurried(&self) -> bool {
        self.is_fatal() && self.grounds == Grounds::InKernel
    }

    fn verdict(&self, dump: Option<Dump<'_>>) -> Cause {
        let stuck = (0..).zip(&self.processors).filter(|(_, it)| it.in_kernel);
        let mut stuck = Vec::from_iter(
            stuck.filter(|&(number, _)| dump.is_none_or(|dump| !dump.is_idle(number))),
        );
        // Others may only be waiting for the one that takes no interrupts.
        stuck.sort_by_key(|(_, it)| !it.interrupts_off);
        if self.is_short_of_memory || dump.is_some_and(|dump| dump.is_reclaiming()) {
            return Cause::Lost(loss::MEMORY);
        }
        if self.has_pulse {
            return Cause::Lost(loss::AGENT_STUCK);
        }
        let report = match stuck.first() {
            Some(&(number, it)) => {
                dump.and_then(|dump| dump.lockup(number, it.interrupts_off, it.usual_stack()))
            }
            None => dump.and_then(|dump| dump.blocked_init()),
        };
        match report {
            Some(report) => Cause::Report(report),
            None if stuck.is_empty() => Cause::Lost(loss::AGENT_DIED),
            None => Cause::Lost(loss::HANG),
        }
    }

    /// For the end of the console's log.
    pub fn account(&self) -> String {
        let is_general = |line: &&str| {
            ["CPU#", "CR", "R", "E"]
                .iter()
                .any(|it| line.starts_with(it))
        };
        let lines = self.registers.lines().filter(is_general);
        let lines = String::from_iter(lines.flat_map(|line| [line.trim_end(), "\n"]));
        format!("\ntrapline: the guest fell silent. QEMU's monitor showed:\n{lines}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SPINNING: &str = "RIP=ffffffff81000000 RFL=00000293 [--S-A-C] CPL=0 II=0 HLT=0\r\n";
    const DEAF: &str = "RIP=ffffffff81000000 RFL=00000093 [--S-A-C] CPL=0 II=0 HLT=0\r\n";
    const FAULTING: &str = "RIP=ffffffff81000000 RFL=00000293 HLT=0\r\nCR0=1 CR2=2 CR3=3\r\n";
    const IDLE: &str = "RIP=ffffffff81000000 RFL=00000246 [---Z-P-] CPL=0 II=0 HLT=1\r\n";
    const USER: &str = "EIP=08048000 EFL=00000246 [---Z-P-] CPL=3 II=0 HLT=0\r\n";

    /// What is made of these looks, and of a stack with this function on top.
    fn verdict(looks: &[&str], function: Option<&str>, has_pulse: bool) -> String {
        let (mut examination, mut scanner) =
            (Examination::new(Grounds::Overdue, false), Scanner::new());
        looks.iter().for_each(|&it| examination.look(it.into()));
        examination.pass(Duration::ZERO, has_pulse);
        if let Some(name) = function {
            let console = format!(
                "Kernel panic - not syncing: NMI: Not continuing\nCPU: 0 PID: 9\n\
                 Call Trace:\nRIP: 0010:{name}+0x1/0x2\n </TASK>\n"
            );
            scanner.feed(console.as_bytes());
        }
        match examination.verdict(scanner.dump()) {
            Cause::Report(report) => report.title,
            Cause::Lost(how) => how.into(),
        }
    }

    #[test]
    fn only_a_processor_that_never_leaves_the_kernel_is_locked_up() {
        for (looks, function, has_pulse, expected) in [
            ([DEAF, DEAF], Some("f"), false, "BUG: hard lockup in f"),
            ([SPINNING, DEAF], Some("f"), false, "BUG: soft lockup in f"),
            ([SPINNING, SPINNING], None, false, loss::HANG),
            ([SPINNING, SPINNING], Some("f"), true, loss::AGENT_STUCK),
            (
                [SPINNING, SPINNING],
                Some("shrink_node"),
                false,
                loss::MEMORY,
            ),
            (
                [SPINNING, SPINNING],
                Some("cpu_idle_poll"),
                false,
                loss::AGENT_DIED,
            ),
            ([IDLE, SPINNING], Some("f"), false, loss::AGENT_DIED),
            ([SPINNING, FAULTING], Some("f"), false, loss::AGENT_DIED),
            ([USER, SPINNING], Some("f"), false, loss::AGENT_DIED),
        ] {
            assert_eq!(verdict(&looks, function, has_pulse), expected);
        }
    }
}
