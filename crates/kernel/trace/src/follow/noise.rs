//! The calls that every program makes, and that say nothing of its work.

use super::Process;
use crate::{LeftOut, Traced};

const ARCH_SET_FS: u64 = 0x1002;

/// Whether the C library reads this file for itself.
pub fn is_library_file(path: &[u8]) -> bool {
    let path = String::from_utf8_lossy(path);
    let name = path.rsplit('/').next().unwrap_or_default();
    let is_library = name.ends_with(".so") || name.contains(".so.");
    let folders = [
        "/usr/lib/locale/",
        "/usr/share/locale/",
        "/gconv/",
        "/glibc-hwcaps/",
    ];
    is_library && path.contains('/') || folders.iter().any(|it| path.contains(it))
}

pub fn check(process: &mut Process, call: &Traced) -> Result<(), LeftOut> {
    let [first, second, third, ..] = call.args;
    let is_startup = match &*call.name {
        "fork" | "vfork" | "clone" | "clone3" | "execve" | "execveat" | "exit" | "exit_group"
        | "wait4" | "waitid" | "close_range" | "rt_sigreturn" | "restart_syscall" | "pause" => {
            return Err(LeftOut::Process);
        }
        // The loader sets the thread's pointer once it has mapped all libraries.
        "arch_prctl" if first == ARCH_SET_FS => {
            process.is_loading = false;
            true
        }
        "brk" | "set_tid_address" | "set_robust_list" | "rseq" => true,
        "prlimit64" => second == libc::RLIMIT_STACK.into() && third == 0,
        // It seeds `malloc`.
        "getrandom" => second == 8 && third == libc::GRND_NONBLOCK.into(),
        "open" | "openat" if process.is_loading => {
            let path = call.args[usize::from(call.name == "openat")];
            process.is_loading = is_library_file(call.memory.text(path));
            process.is_loading
        }
        "mprotect" | "munmap" => process.is_starting,
        "mmap" | "access" | "stat" | "fstat" | "newfstatat" | "read" | "pread64" | "close"
        | "readlink" | "readlinkat" | "uname" | "arch_prctl" | "getcwd" => process.is_loading,
        _ => {
            process.is_loading = false;
            false
        }
    };
    process.is_starting &= is_startup;
    match is_startup {
        true => Err(LeftOut::Startup),
        false => Ok(()),
    }
}

/// Whether the call leaves its objects as they were.
pub fn only_asks(call: &Traced) -> bool {
    let name = &*call.name;
    let words = [
        "stat",
        "access",
        "readlink",
        "getxattr",
        "listxattr",
        "select",
        "_get",
    ];
    match name {
        "fcntl" => matches!(call.args[1] as i32, libc::F_GETFD | libc::F_GETFL),
        "poll" | "ppoll" | "mincore" => true,
        "mq_getsetattr" | "pidfd_getfd" | "io_getevents" => false,
        _ => name.starts_with("get") || words.iter().any(|it| name.contains(it)),
    }
}
