//! The described calls: which may be made, and what each leaves behind.

mod effects;
mod probe;
mod select;

use program::Program;
use syzlang::{CallDef, CallId, Target};
use wire::Effects;

pub use self::select::{Choice, Selection};
use crate::guest::Request;

/// Descriptions, with what the executor needs to know about them.
pub struct Calls {
    pub target: Target,
    effects: Vec<Effects>,
}

impl Calls {
    pub fn new(target: Target) -> Self {
        Self {
            effects: effects::of_all(&target),
            target,
        }
    }

    pub(crate) fn effects(&self, call: CallId) -> Effects {
        self.effects[call.0 as usize]
    }

    /// With `clean`, the program runs in a new worker that no other program has touched.
    pub fn request(&self, program: &Program, clean: bool) -> Request {
        let effects = program.calls.iter().map(|call| self.effects(call.id));
        Request::new(clean, effects, |mut emit| {
            program.lower(&self.target, &mut emit)
        })
    }
}

/// Why the executor can make this call on no kernel.
pub fn impossible(call: &CallDef) -> Option<&'static str> {
    match (call.base_name(), call.name.as_str()) {
        _ if call.number.is_none() => Some("the agent has no such pseudo-call"),
        ("exit" | "exit_group" | "rt_sigreturn" | "uretprobe", _) => {
            Some("it would end the worker")
        }
        ("reboot" | "kexec_load" | "kexec_file_load", _) => Some("it would stop the guest"),
        ("init_module" | "finit_module" | "delete_module", _) => Some("it would change the kernel"),
        ("iopl" | "ioperm", _) => Some("it would give the worker the guest's hardware"),
        ("vhangup", _) | (_, "ioctl$TIOCCONS") => Some("it would take the console from the agent"),
        (_, "ioctl$FIFREEZE") => Some("it would block the agent"),
        _ => None,
    }
}
