//! Finds out why a guest has fallen silent: first from its processors' registers, which QEMU's
//! monitor gives, then from the stacks that its kernel prints when it is sent an NMI.

use std::time::Duration;

use super::qemu::Qemu;
use super::{Cause, loss};
use crate::crashlog::{Dump, Scanner};

/// An agent that still runs gets at least this long, since it has verdicts of its own to give.
const AGENT_TIME: Duration = Duration::from_secs(20);
/// A processor is stuck if this many looks, this far apart, all find it in the kernel, in one
/// address space and with no new page fault. A task that is merely busy fails one of them.
const LOOKS: u32 = 50;
const LOOK_INTERVAL: Duration = Duration::from_millis(40);
/// A panic waits ten seconds for a processor that does not answer.
const DUMP_TIME: Duration = Duration::from_secs(15);
const INTERRUPT_FLAG: u64 = 1 << 9;
const KERNEL_HALF: u64 = 1 << 63;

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

    /// `None` until it has lasted too long.
    pub fn examination(&self, limit: Duration, scanner: &Scanner) -> Option<Examination> {
        (self.lifeless > limit || self.length > limit.max(AGENT_TIME))
            .then(|| Examination::new(scanner.shortages() > self.shortages))
    }
}

/// What held at every look.
struct Processor {
    in_kernel: bool,
    interrupts_off: bool,
    /// CR2 and CR3: the address of its last page fault, and its page tables.
    paging: [Option<u64>; 2],
    /// Its stack pointer at each look, in order of size.
    stacks: Vec<u64>,
}

pub struct Examination {
    processors: Vec<Processor>,
    /// The monitor's latest answer.
    registers: String,
    looks: u32,
    waited: Duration,
    /// The agent's supervisor got to run meanwhile.
    has_pulse: bool,
    is_short_of_memory: bool,
}

impl Examination {
    /// `is_short_of_memory` if the kernel has said so since the last result.
    fn new(is_short_of_memory: bool) -> Self {
        Self {
            processors: Vec::new(),
            registers: String::new(),
            looks: 0,
            waited: Duration::ZERO,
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
        self.looks == LOOKS
    }

    /// Takes the next step if it is due. `ended` once QEMU has.
    pub fn advance(&mut self, qemu: &mut Qemu, scanner: &Scanner, ended: bool) -> Option<Cause> {
        if self.is_fatal() {
            return (ended || self.waited > DUMP_TIME).then(|| self.verdict(scanner.dump()));
        }
        if self.waited < LOOK_INTERVAL {
            return None;
        }
        let asked = qemu.ask("info registers -a").and_then(|registers| {
            self.look(registers);
            match self.is_fatal() {
                true => qemu.ask("nmi").map(drop),
                false => Ok(()),
            }
        });
        // Any other failure means that QEMU is ending, which the console is about to show.
        let is_stuck = asked.is_err_and(|it| it.kind() == std::io::ErrorKind::WouldBlock);
        is_stuck.then_some(Cause::Lost(loss::QEMU_STUCK))
    }

    fn look(&mut self, registers: String) {
        let mut now = processors(&registers);
        for (now, before) in now.iter_mut().zip(&self.processors) {
            now.in_kernel &= before.in_kernel && now.paging == before.paging;
            now.interrupts_off &= before.interrupts_off;
            now.stacks.extend(&before.stacks);
            now.stacks.sort_unstable();
        }
        (self.processors, self.registers) = (now, registers);
        (self.looks, self.waited) = (self.looks + 1, Duration::ZERO);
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
                let stack = it.stacks[it.stacks.len() / 2];
                dump.and_then(|dump| dump.lockup(number, it.interrupts_off, stack))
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

/// Each processor has its stack pointer before, and its control registers after, a line such as
/// `RIP=ffffffff81000000 RFL=00000293 [--S-A-C] CPL=0 II=0 A20=1 SMM=0 HLT=0`.
fn processors(registers: &str) -> Vec<Processor> {
    let (mut all, mut stack) = (Vec::new(), 0);
    for line in registers.lines() {
        let field = |name| {
            let mut words = line.split_whitespace();
            u64::from_str_radix(words.find_map(|word| word.strip_prefix(name))?, 16).ok()
        };
        stack = field("RSP=").unwrap_or(stack);
        if let Some(halted) = field("HLT=") {
            all.push(Processor {
                in_kernel: field("RIP=") >= Some(KERNEL_HALF) && halted == 0,
                interrupts_off: field("RFL=").is_some_and(|flags| flags & INTERRUPT_FLAG == 0),
                paging: [None; 2],
                stacks: vec![stack],
            });
        }
        if let Some(last) = all.last_mut().filter(|_| line.starts_with("CR0=")) {
            last.paging = [field("CR2="), field("CR3=")];
        }
    }
    all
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
        let (mut examination, mut scanner) = (Examination::new(false), Scanner::new());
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
