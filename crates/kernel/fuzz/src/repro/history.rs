//! The last programs of a finding, and the ways to run them again.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use program::Program;
use store::Finding;
use syzlang::Target;
use vm::crashlog::LEAK_HEADLINE;
use vm::{Execution, GuestOptions};

use super::case::{Case, Needs, SEPARATOR};
use super::header::MAX_PROGRAMS;
use super::life::LifeWriter;

/// Stands in the place of the last programs, for a report that needed none.
pub(crate) const WHILE_BOOTING: &str = "# No program had run: the kernel was booting.\n";
/// So many are stored as plain text, and tried first.
const LAST_PROGRAMS: usize = 256;
/// Of a guest's life, compressed.
const MOST_BYTES: usize = 32 << 20;
/// Deferred work and RCU callbacks come well within this.
const WAIT: Duration = Duration::from_secs(2);
/// The kernel's detectors of hung tasks and stalls take longer.
const WAIT_FOR_HANG: Duration = Duration::from_secs(45);

/// The programs that one guest has finished since its snapshot.
#[derive(Default)]
pub(crate) struct History {
    last: VecDeque<Arc<Program>>,
    earlier: LifeWriter,
}

/// What a finding stores of a [`History`].
#[derive(Default)]
pub(crate) struct Told {
    pub last_programs: String,
    /// All of them, compressed. Empty if the last programs are all.
    pub life: Vec<u8>,
}

impl History {
    pub fn push(&mut self, target: &Target, program: &Arc<Program>) {
        if self.last.len() == LAST_PROGRAMS
            && let Some(oldest) = self.last.pop_front()
        {
            self.earlier.push(target, &oldest);
        }
        self.last.push_back(Arc::clone(program));
    }

    /// The guest is then due to be restored.
    pub fn is_full(&self) -> bool {
        self.earlier.bytes() >= MOST_BYTES
    }

    /// As [`Self::tell`], of a guest that goes on.
    pub fn tell_last(&self, target: &Target, running: Option<(&Program, &Execution)>) -> Told {
        Told {
            last_programs: to_text(target, &self.last, running),
            life: Vec::new(),
        }
    }

    /// `running` is the program that the guest stopped in.
    pub fn tell(mut self, target: &Target, running: Option<(&Program, &Execution)>) -> Told {
        if !self.earlier.is_empty() {
            let rest = (self.last.iter().map(|it| &**it)).chain(running.map(|it| it.0));
            rest.for_each(|program| self.earlier.push(target, program));
        }
        Told {
            last_programs: to_text(target, &self.last, running),
            life: self.earlier.finish(),
        }
    }
}

/// What a finding stores of the programs that its guest had finished, and of the one that it
/// stopped in. Each has a comment line for its heading.
fn to_text(
    target: &Target,
    finished: &VecDeque<Arc<Program>>,
    running: Option<(&Program, &Execution)>,
) -> String {
    let mut text = String::new();
    for (index, program) in finished.iter().enumerate() {
        let age = finished.len() - index;
        text += &format!("# {age} before the end\n{}\n", program.to_text(target));
    }
    if let Some((program, execution)) = running {
        let entered = execution.calls.iter().filter(|call| call.entered).count();
        text += &format!(
            "# running, and {entered} calls in\n{}",
            program.to_text(target)
        );
    }
    text
}

/// Reads what [`to_text`] or [`Case::to_text`] wrote. A program comes back with all of its calls,
/// or not at all: one that was cut short, or has a call that is not described now, is left out.
pub(crate) fn parse(target: &Target, text: &str) -> Vec<Program> {
    let lines = Vec::from_iter(text.lines());
    let is_heading = |line: &&str| line.starts_with('#');
    // The store keeps the end of a long history, which then starts in the middle of a program.
    let start = (lines.iter().position(is_heading)).filter(|&at| lines[at] != SEPARATOR);
    let parts = lines[start.unwrap_or(0)..].split(is_heading);
    let mut programs = Vec::from_iter(parts.filter_map(|it| parse_one(target, &it.join("\n"))));
    programs.split_off(programs.len().saturating_sub(MAX_PROGRAMS))
}

/// Whether each of its occurrences came while the kernel booted.
pub(crate) fn needs_only_a_boot(finding: &Finding) -> bool {
    let histories = finding.histories();
    !histories.is_empty() && histories.iter().all(|it| it == WHILE_BOOTING)
}

pub(super) fn parse_one(target: &Target, text: &str) -> Option<Program> {
    let (program, _) = Program::parse_stored(target, text).ok()?;
    let is_unknown = |call: &program::Call| crate::calls::is_unknown(&target[call.id]);
    (!program.calls.iter().any(is_unknown)).then_some(program)
}

/// When a bug strikes, going by its report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Timing {
    /// Before the guilty call returns, so that a trial need not wait for it.
    InCall,
    Deferred,
    /// One of the kernel's own tasks hangs.
    DeferredHang,
    /// A leak shows in the scan that ends a trial.
    Scanned,
}

impl Timing {
    pub fn of(report: &str, hangs: bool) -> Self {
        if report.lines().any(|it| it == LEAK_HEADLINE) {
            return Self::Scanned;
        }
        // A sanitiser goes on to say where the memory came from.
        let stack = report.split("</TASK>").next().unwrap_or_default();
        let frames = Vec::from_iter(stack.lines().filter(|it| !it.contains(" ? ")));
        let has = |names: &[&str]| (frames.iter()).any(|it| names.iter().any(|n| it.contains(n)));
        let is_in_call = has(&["do_syscall_64", "do_int80", "do_fast_syscall_32"]);
        // A lockup's detector runs in an interrupt, on top of the guilty code.
        match (is_in_call, hangs) {
            (true, true) => Self::InCall,
            (true, false) if !has(&["<IRQ>"]) => Self::InCall,
            (_, false) => Self::Deferred,
            (false, true) => Self::DeferredHang,
        }
    }

    /// For the first tries.
    fn wait(self) -> Duration {
        match self {
            Self::InCall | Self::Scanned => Duration::ZERO,
            Self::Deferred | Self::DeferredHang => WAIT,
        }
    }

    /// Even a call may be that of a process which a program left behind.
    fn longest_wait(self) -> Duration {
        match self {
            Self::Scanned => Duration::ZERO,
            Self::InCall => WAIT,
            Self::Deferred => 5 * WAIT,
            Self::DeferredHang => WAIT_FOR_HANG,
        }
    }

    /// For one pass over many programs, as the guest ran them.
    pub fn needs_of_life(self, guest: &GuestOptions) -> Needs {
        Needs {
            guest: guest.clone(),
            rounds: 1,
            one_worker: true,
            wait: self.longest_wait(),
        }
    }
}

/// The cases to try, from the cheap and likely to the slow. `histories` has the programs of each
/// occurrence.
pub(super) fn suspects(
    histories: &[Vec<Program>],
    guest: &GuestOptions,
    timing: Timing,
) -> Vec<Case> {
    let mut histories = Vec::from_iter(histories.iter().filter(|it| !it.is_empty()));
    histories.sort_by_key(|history| history.last().map(|it| it.calls.len()));
    let (wait, patient) = (timing.wait(), timing.longest_wait());
    // All programs or only the last; one worker; rounds; wait.
    let ways: &[_] = match timing {
        // Nothing cuts such a trial short, so it begins with the fewest rounds.
        Timing::Scanned => &[
            (false, false, 1, wait),
            (false, true, 8, wait),
            (true, true, 1, wait),
        ],
        _ => &[
            (false, false, 100, wait),
            (true, true, 2, wait),
            (false, true, 2000, wait),
            (true, false, 2, patient),
            (true, true, 20, patient),
        ],
    };
    let mut cases = Vec::new();
    for &(all, one_worker, rounds, wait) in ways {
        cases.extend(histories.iter().map(|history| Case {
            programs: history[if all { 0 } else { history.len() - 1 }..].to_vec(),
            needs: Needs {
                guest: guest.clone(),
                rounds,
                one_worker,
                wait,
            },
        }));
    }
    cases
}
