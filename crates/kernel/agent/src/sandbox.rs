//! Takes privileges from the tasks that make calls.

use kernel_protocol::Effects;

use crate::{c, sys, workdir};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sandbox {
    None,
    /// Each worker stays root until it has prepared for its first program.
    User,
    /// Namespaces that last as long as the guest. Each keeper enters them, and keepers and workers
    /// have all the privileges there that they need to clean up.
    Namespace,
}

impl Sandbox {
    /// For the supervisor, once.
    pub fn prepare(self) -> Result<(), String> {
        if self != Self::None {
            c::lift_key_quota();
        }
        if self != Self::Namespace {
            return Ok(());
        }
        let failed = |why| format!("cannot make the sandbox's namespaces: {why}");
        let made = c::make_namespaces();
        if made < 0 {
            return Err(failed(format!("errno {}; are they built in?", -made)));
        }
        let child = sys::fork(0).map_err(|errno| failed(format!("errno {errno}")))?;
        if child == 0 {
            let ready = self.enter_as_keeper() && workdir::create().is_ok();
            c::set_up_network();
            sys::exit(u8::from(!ready));
        }
        match sys::wait_for(child) {
            0 => Ok(()),
            _ => Err(failed("they cannot be entered".into())),
        }
    }

    /// Returns whether it worked.
    #[must_use]
    pub fn enter_as_keeper(self) -> bool {
        self != Self::Namespace || c::join_namespaces() != 0
    }

    /// Returns whether it worked.
    #[must_use]
    pub fn enter_as_worker(self) -> bool {
        self != Self::User || c::become_nobody() != 0
    }

    /// What a program can change here, of what is contained in advance.
    pub fn exposed(self) -> Effects {
        match self {
            Self::User => Effects::IPC | Effects::KEYS,
            Self::None | Self::Namespace => Effects::CONTAINED,
        }
    }
}
