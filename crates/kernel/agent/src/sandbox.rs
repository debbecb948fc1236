//! Takes privileges from the tasks that make calls.

use std::ffi::CString;
use std::fs;
use std::time::Duration;

use wire::Effects;

use crate::sys::{self, syscall};
use crate::{contain, workdir};

const NOBODY: u32 = 65534;
/// Root of the namespaces is an ordinary user outside them, and has others to change to.
const ID_MAP: &str = "0 100000 65536";
/// The user namespace comes first: it owns the rest.
const KINDS: [(&str, i32); 5] = [
    ("user", libc::CLONE_NEWUSER),
    ("mnt", libc::CLONE_NEWNS),
    ("net", libc::CLONE_NEWNET),
    ("ipc", libc::CLONE_NEWIPC),
    ("uts", libc::CLONE_NEWUTS),
];

#[derive(Clone, Copy)]
pub enum Sandbox {
    None,
    /// Each worker stays root until it has prepared for its first program.
    User,
    /// Descriptors of namespaces that last as long as the guest. Each keeper enters them, and
    /// keepers and workers have all the power there that their housekeeping needs.
    Namespace([u64; KINDS.len()]),
}

impl Sandbox {
    pub fn user() -> Self {
        lift_key_quota();
        Self::User
    }

    pub fn namespace() -> Result<Self, String> {
        lift_key_quota();
        let failed = |why| format!("cannot make the sandbox's namespaces: {why}");
        let sandbox = Self::Namespace(create_namespaces().map_err(failed)?);
        contain::create_spare_network_file();
        let child = sys::fork(0).map_err(|errno| failed(format!("errno {errno}")))?;
        if child == 0 {
            let ready = sandbox.enter_as_keeper().is_ok() && workdir::create().is_ok();
            contain::prepare_network();
            sys::exit(u8::from(!ready));
        }
        match sys::wait_for(child) {
            0 => Ok(sandbox),
            _ => Err(failed("they cannot be entered".into())),
        }
    }

    pub fn enter_as_keeper(self) -> sys::SysResult {
        let Self::Namespace(fds) = self else {
            return Ok(0);
        };
        // SAFETY: the limit is only read, and the other calls take no pointer.
        unsafe {
            // A worker may leave the keeper's idle priority only if it may have a nice of zero.
            syscall!(SYS_setrlimit, libc::RLIMIT_NICE, [20u64; 2].as_ptr())?;
            for (fd, (_, kind)) in fds.into_iter().zip(KINDS) {
                syscall!(SYS_setns, fd, kind)?;
                sys::close(fd);
            }
        }
        become_user(0)
    }

    /// Whether a worker can no longer do its housekeeping, once it has run a program.
    pub fn disarms_worker(self) -> bool {
        matches!(self, Self::User)
    }

    pub fn enter_as_worker(self) -> sys::SysResult {
        if !self.disarms_worker() {
            return Ok(0);
        }
        // SAFETY: the path ends in a zero.
        let _ = unsafe { syscall!(SYS_chown, c".".as_ptr(), NOBODY, NOBODY) };
        become_user(NOBODY)
    }

    /// What a program can change here, of what is contained in advance.
    pub fn exposed(self) -> Effects {
        match self {
            Self::User => Effects::IPC | Effects::KEYS,
            Self::None | Self::Namespace(_) => Effects::CONTAINED,
        }
    }
}

/// Dead keys count against a user's quota until they are collected, which lags behind programs.
fn lift_key_quota() {
    sys::tune(c"/proc/sys/kernel/keys/maxkeys", "1000000");
    sys::tune(c"/proc/sys/kernel/keys/maxbytes", "25000000");
}

fn become_user(id: u32) -> sys::SysResult {
    // SAFETY: the only pointer is that of an empty list.
    unsafe {
        syscall!(SYS_setgroups, 0, 0)?;
        syscall!(SYS_setresgid, id, id, id)?;
        syscall!(SYS_setresuid, id, id, id)?;
        // The change has handed the task's files in /proc to root.
        syscall!(SYS_prctl, libc::PR_SET_DUMPABLE, 1)
    }
}

fn create_namespaces() -> Result<[u64; KINDS.len()], String> {
    let flags = KINDS.iter().fold(0, |flags, (_, kind)| flags | kind);
    let holder = sys::fork(flags).map_err(|errno| format!("errno {errno}; are they built in?"))?;
    if holder == 0 {
        loop {
            sys::sleep(Duration::from_secs(60));
        }
    }
    for map in ["uid_map", "gid_map"] {
        fs::write(format!("/proc/{holder}/{map}"), ID_MAP).map_err(|error| error.to_string())?;
    }
    let mut fds = [0; KINDS.len()];
    for (fd, (name, _)) in fds.iter_mut().zip(KINDS) {
        let path = CString::new(format!("/proc/{holder}/ns/{name}")).unwrap_or_default();
        *fd = sys::open(&path, libc::O_RDONLY).map_err(|errno| format!("errno {errno}"))?;
    }
    let _ = sys::kill(holder, libc::SIGKILL);
    sys::wait_for(holder);
    Ok(fds)
}
