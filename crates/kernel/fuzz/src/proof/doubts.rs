//! The ways in which a call can fall short of what its program says.

use std::collections::BTreeSet;

use program::{Call, Program};
use syzlang::Target;
use vm::{CallResult, Execution};

use crate::repro::{Case, Header};

/// What a call answers when the kernel lacks it, its device or its kind of socket.
const LACKS: [i32; 6] = [
    libc::ENOENT,
    libc::ENODEV,
    libc::ENXIO,
    libc::EAFNOSUPPORT,
    libc::EPROTONOSUPPORT,
    libc::ESOCKTNOSUPPORT,
];
/// What it answers when no handler was found for it, or for its command.
const UNHANDLED: [i32; 3] = [libc::ENOSYS, libc::ENOTTY, libc::ENOPROTOOPT];
/// A call that does its work need not return.
const FINAL: [&str; 7] = [
    "exit",
    "exit_group",
    "execve",
    "execveat",
    "kill",
    "tkill",
    "tgkill",
];

/// Why a quiet run may prove little. Doubts are ordered as their calls are.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Doubt {
    position: (usize, usize),
    pub text: String,
    /// The run is no proof.
    pub is_grave: bool,
}

pub struct Judge<'a> {
    target: &'a Target,
    programs: &'a [Program],
    /// It has fired under this agent and as this user. What the agent does to its calls was no
    /// hindrance then, and a new refusal from the kernel may be the fix.
    has_fired: bool,
}

impl<'a> Judge<'a> {
    pub fn new(target: &'a Target, header: &Header, case: &'a Case) -> Self {
        Self {
            target,
            programs: &case.programs,
            has_fired: header.reproduced.is_some_and(|it| it.hits > 0)
                && header.needs.guest.sandbox == case.needs.guest.sandbox,
        }
    }

    /// A call with no result was never made.
    pub fn doubts(&self, executions: &[Execution]) -> BTreeSet<Doubt> {
        let (mut doubts, not_made) = (BTreeSet::new(), CallResult::default());
        for (number, program) in self.programs.iter().enumerate() {
            let makers = (0..program.calls.len()).flat_map(|call| program.dependencies(call));
            let makers = BTreeSet::from_iter(makers);
            for (index, call) in program.calls.iter().enumerate() {
                let result = executions.get(number).and_then(|it| it.calls.get(index));
                let result = result.unwrap_or(&not_made);
                let found = [
                    (self.of_making(program, call, result)).map(|it| (it.into(), true)),
                    self.of_answer(call, result, makers.contains(&index)),
                ];
                doubts.extend(found.into_iter().flatten().map(|(what, is_grave)| Doubt {
                    position: (number, index),
                    text: format!("{} {what}", self.target[call.id].plain_name()),
                    is_grave,
                }));
            }
        }
        doubts
    }

    /// How the agent did not make the call as it is written.
    fn of_making(
        &self,
        program: &Program,
        call: &Call,
        result: &CallResult,
    ) -> Option<&'static str> {
        let described = &self.target[call.id];
        let concurrent = program.calls.iter().filter(|it| it.properties.concurrent);
        let has_threads_enough = concurrent.count() <= kernel_protocol::mailbox::THREADS;
        let was_interrupted = result.blocked && result.errno() == Some(libc::EINTR);
        let what = if !result.entered {
            "was never made"
        } else if result.refused {
            "was never made, since the agent refuses it"
        } else if result.result.is_none() && described.compat {
            "did not return; the kernel's 32-bit entry may be off"
        } else if result.result.is_none() && !FINAL.contains(&described.base_name()) {
            "did not return: its worker died, or had to be killed"
        } else if call.properties.fail_nth > 0 && !result.fault_injected {
            "never got to the allocation that is to fail"
        } else if result.lacked_thread && (has_threads_enough || !self.has_fired) {
            "got no thread, and so ran beside no other call"
        } else if self.has_fired {
            return None;
        } else if result.reruns_cut {
            "was not made as often as its `rerun` says"
        } else if was_interrupted && !call.properties.concurrent {
            "blocked, and was cut short; `(async)` lets it wait"
        } else {
            return None;
        };
        Some(what)
    }

    /// How the kernel may have turned the call away early, and whether that is grave.
    fn of_answer(
        &self,
        call: &Call,
        result: &CallResult,
        is_needed: bool,
    ) -> Option<(String, bool)> {
        let errno = result.errno()?;
        let described = &self.target[call.id];
        let (why, is_grave) = if result.fault_injected || result.refused {
            return None;
        } else if UNHANDLED.contains(&errno) {
            ("the kernel may just lack it", true)
        } else if LACKS.contains(&errno) {
            // From a call on an object, such an error may be the fix.
            let makes = is_needed || !described.produces.is_empty();
            ("the kernel may just lack it", makes)
        } else if is_needed {
            let opens = described.base_name().contains("open");
            ("the program needs it", opens || !self.has_fired)
        } else if matches!(errno, libc::EPERM | libc::EACCES) && !self.has_fired {
            ("its user may not get as far as the bug", true)
        } else {
            return None;
        };
        let errno = base::errno::described(errno);
        Some((format!("failed ({errno}), and {why}"), is_grave))
    }
}
