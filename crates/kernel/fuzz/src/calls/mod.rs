//! The described calls: which may be made, and what each leaves behind.

mod arch;
mod derived;
mod effects;
mod globs;
mod precedence;
mod probe;
mod prober;
mod questions;
mod select;

use std::path::PathBuf;

use derive::Derived;
use kernel_protocol::pseudo::{self, Pseudo};
use kernel_protocol::{CallProperties, Effects};
use program::{Call, Program, Replies};
use rustc_hash::FxHashMap;
use syzlang::{CallDef, CallId, IntValues, Kind, Source, Target, descriptions};
use vm::Request;

pub use self::arch::Arch;
pub use self::derived::derive;
pub use self::precedence::Precedence;
pub use self::select::{Choice, Selection};

/// The type byte of the commands that configure interfaces and routes.
const SOCKET_IOCTL_TYPE: u8 = 0x89;

/// Descriptions, with what the executor needs to know about them.
pub struct Calls {
    pub target: Target,
    /// What went into `target` beside the written descriptions.
    pub derived: Derived,
    effects: Vec<Effects>,
    /// The effects of all the variants of each call's system call.
    family_effects: Vec<Effects>,
}

impl Calls {
    pub fn new(target: Target) -> Self {
        let effects = effects::of_all(&target);
        let mut families = FxHashMap::<&str, Effects>::default();
        for (call, &effects) in target.calls.iter().zip(&effects) {
            *families.entry(call.base_name()).or_default() |=
                effects.without(Effects::UNKNOWN | Effects::GLOBAL);
        }
        let family_effects = target.calls.iter().map(|call| families[call.base_name()]);
        Self {
            family_effects: family_effects.collect(),
            effects,
            target,
            derived: Derived::default(),
        }
    }

    /// The built-in descriptions, the derived ones and the user's. `warn` is told of each derived
    /// one that does not compile.
    pub fn load(own: &[PathBuf], mut derived: Derived, warn: &dyn Fn(&str)) -> crate::Result<Self> {
        let texts = derived.texts.0.iter();
        let sources = texts.map(|(group, text)| Source::derived(group, text.clone()));
        let (target, unfit) = descriptions::load_with(own, sources.collect())?;
        for descriptions::Unfit { group, reason } in unfit {
            warn(&format!(
                "the derived description {group} is left out: {reason}"
            ));
            derived.withdraw(
                &group,
                &format!("its derived description does not compile: {reason}"),
            );
        }
        Ok(Self {
            derived,
            ..Self::new(target)
        })
    }

    /// Whether the program changes what all later ones see, until the snapshot is restored.
    pub fn spoils(&self, program: &Program) -> bool {
        self.has_effect(program, Effects::GLOBAL)
    }

    /// Whether it has a derived call, which may leave anything behind in its driver.
    pub fn is_unpredictable(&self, program: &Program) -> bool {
        self.has_effect(program, Effects::UNKNOWN)
    }

    fn has_effect(&self, program: &Program, effect: Effects) -> bool {
        (program.calls.iter()).any(|call| self.effects(call.id).has(effect))
    }

    pub(crate) fn effects(&self, call: CallId) -> Effects {
        self.effects[call.0 as usize]
    }

    /// With `clean`, the program runs in a new worker that no other program has touched.
    pub fn request(&self, program: &Program, clean: bool) -> Request {
        let effects = program.calls.iter().map(|call| self.effects_as_made(call));
        let requests = program.netlink_requests(&self.target);
        let properties = (program.calls.iter().enumerate())
            .map(|(index, call)| self.properties(call, requests.get(index).copied().flatten()));
        Request::new(clean, effects, |mut emit| {
            program.lower(&self.target, &mut emit)
        })
        .with_properties(properties)
    }

    /// Each call's result then has its comparisons, and no signal. That of an ioctl which can be
    /// studied also has what it left in its argument.
    pub fn request_comparisons(&self, program: &Program) -> Request {
        let mut request = self.request(program, false).for_comparisons();
        for (index, call) in program.calls.iter().enumerate() {
            if let Some(range) = call.watched(&self.target) {
                request = request.watching(index, range);
            }
        }
        request
    }

    /// With another number in the place of a constant, a call may act as any other variant.
    pub(crate) fn effects_as_made(&self, call: &Call) -> Effects {
        let (own, family) = (
            self.effects(call.id),
            self.family_effects[call.id.0 as usize],
        );
        let is_no_socket_command = |command: u64| (command >> 8) as u8 != SOCKET_IOCTL_TYPE;
        let def = &self.target[call.id];
        match def.base_name() {
            _ if !call.has_pinned() && !self.takes_any_command(def) => own,
            // A network namespace costs as much as twenty programs.
            "ioctl" if call.number_at(1).is_some_and(is_no_socket_command) => {
                own | family.without(Effects::NETWORK)
            }
            _ => own | family,
        }
    }

    fn takes_any_command(&self, call: &CallDef) -> bool {
        let command = call.args.get(1).map(|arg| &self.target[arg.ty].kind);
        let is_free = matches!(
            command,
            Some(Kind::Int {
                values: IntValues::Any,
                ..
            })
        );
        is_free && call.base_name() == "ioctl"
    }

    fn properties(&self, call: &Call, replies: Option<Replies>) -> CallProperties {
        let rerun = u16::try_from(call.properties.rerun).unwrap_or(u16::MAX);
        CallProperties::counting(rerun, call.properties.fail_nth)
            .with_patience(self.target[call.id].attributes.timeout_ms)
            .with_if(CallProperties::COMPAT, self.target[call.id].compat)
            .with_if(CallProperties::CONCURRENT, call.properties.concurrent)
            .with_if(CallProperties::REMOTE, call.properties.remote)
            .with_if(CallProperties::NETLINK, replies.is_some())
            .with_if(
                CallProperties::KEEPS_REPLIES,
                replies == Some(Replies::Kept),
            )
    }
}

fn as_pseudo(call: &CallDef) -> Option<Pseudo> {
    Pseudo::find(call.base_name(), call.args.len())
}

/// Whether it is a pseudo-call that the agent does not have.
pub(crate) fn is_unknown(call: &CallDef) -> bool {
    call.number.is_none() && as_pseudo(call).is_none()
}

/// Why the executor can make this call on no kernel.
pub fn impossible(call: &CallDef) -> Option<&'static str> {
    match (call.base_name(), call.plain_name()) {
        (name, _) if is_unknown(call) => {
            Some(match pseudo::ALL.iter().any(|(_, it)| it.name == name) {
                true => "the agent's pseudo-call of this name takes other arguments",
                false => "the agent has no such pseudo-call",
            })
        }
        ("exit" | "exit_group" | "rt_sigreturn" | "sigreturn" | "uretprobe", _) => {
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
