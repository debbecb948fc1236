//! Answers to questions that the recorded program never asked.
//!
//! The world is taken to hold nothing else: other paths do not exist, peers refuse, and requests to change
//! something succeed. A call that has no such answer ends the mutant as unemulated.

use calltable::Arg;
use env_protocol::control_block::Ending;
use env_protocol::script::Medium;
use linux_raw_sys::errno::*;
use linux_raw_sys::general::*;

use super::call::{Answer, Call, fail, give};
use super::paths::{self, Found};
use super::{End, buffers, descriptors};
use crate::memory::ZEROS;

const USER: i64 = 1000;
const SO_TYPE: u64 = 3;
const SOL_SOCKET: u64 = 1;
/// `sockaddr_in` for port 0 of the loopback address.
const LOOPBACK: [u8; 16] = [2, 0, 0, 0, 127, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0];

/// Fills the call's outputs of a fixed size with zeros.
fn zeros(call: &Call, known: &calltable::Call) -> Answer {
    for (kind, address) in known.args().iter().zip(call.args) {
        if let (Arg::Out(size), 1..) = (kind, address) {
            buffers::put(address, &ZEROS[..usize::from(*size)])?;
        }
    }
    Ok(0)
}

pub fn answer(call: &Call, known: &calltable::Call) -> Answer {
    let [first, second, third, fourth, fifth, _] = call.args;
    let exists = || matches!(paths::find(call), Found::File(..) | Found::Folder);
    match call.number {
        __NR_access | __NR_faccessat | __NR_faccessat2 if exists() => Ok(0),
        __NR_readlink | __NR_readlinkat if exists() => fail(EINVAL),
        __NR_access
        | __NR_faccessat
        | __NR_faccessat2
        | __NR_readlink
        | __NR_readlinkat
        | __NR_statfs
        | __NR_inotify_add_watch => paths::missing(call),
        __NR_mkdir | __NR_mkdirat | __NR_rmdir | __NR_unlink | __NR_unlinkat | __NR_rename
        | __NR_renameat | __NR_renameat2 | __NR_link | __NR_linkat => paths::change(call),
        __NR_getxattr | __NR_lgetxattr | __NR_fgetxattr => fail(ENODATA),
        __NR_getcwd => paths::working_folder(first, second),
        __NR_ioctl => fail(ENOTTY),
        __NR_fcntl if matches!(second as u32, F_GETLK | F_OFD_GETLK) => {
            buffers::put(third, &(F_UNLCK as u16).to_le_bytes()).map(|()| 0)
        }
        __NR_connect => fail(ECONNREFUSED),
        __NR_getsockname | __NR_getpeername => {
            buffers::put_sized(second, third, &LOOPBACK).map(|()| 0)
        }
        __NR_getsockopt => {
            let value = match (second, third, descriptors::get(first)?.medium()) {
                (SOL_SOCKET, SO_TYPE, Medium::Stream) => 1u32,
                (SOL_SOCKET, SO_TYPE, _) => 2,
                _ => 0,
            };
            buffers::put_sized(fourth, fifth, &value.to_le_bytes()).map(|()| 0)
        }
        __NR_getuid | __NR_geteuid | __NR_getgid | __NR_getegid | __NR_setfsuid | __NR_setfsgid => {
            Ok(USER)
        }
        __NR_getppid | __NR_getpgrp | __NR_getpgid | __NR_getsid | __NR_setsid => Ok(1),
        __NR_umask => Ok(0o022),
        __NR_getpriority => Ok(20),
        __NR_getrlimit => give(second, &limit(first)).map(|()| 0),
        __NR_prlimit64 => give(fourth, &limit(second)).map(|()| 0),
        __NR_sched_getaffinity if (second as u32) < 8 => fail(EINVAL),
        __NR_sched_getaffinity => give(third, &1u64).map(|()| 8),
        __NR_clock_getres => give(second, &[0u64, 1]).map(|()| 0),
        __NR_uname => zeros(call, known).and_then(|_| buffers::put(first, b"Linux").map(|()| 0)),
        __NR_rt_sigpending => give(first, &call.thread.emulated.pending.get()).map(|()| 0),
        __NR_prctl | __NR_mincore | __NR_restart_syscall => fail(EINVAL),
        __NR_chdir
        | __NR_fchdir
        | __NR_chroot
        | __NR_truncate
        | __NR_ftruncate
        | __NR_fallocate
        | __NR_symlink
        | __NR_symlinkat
        | __NR_mknod
        | __NR_mknodat
        | __NR_chmod
        | __NR_fchmod
        | __NR_fchmodat
        | __NR_chown
        | __NR_fchown
        | __NR_lchown
        | __NR_fchownat
        | __NR_utime
        | __NR_utimes
        | __NR_futimesat
        | __NR_utimensat
        | __NR_setxattr
        | __NR_lsetxattr
        | __NR_fsetxattr
        | __NR_listxattr
        | __NR_llistxattr
        | __NR_flistxattr
        | __NR_removexattr
        | __NR_lremovexattr
        | __NR_fremovexattr
        | __NR_inotify_rm_watch
        | __NR_fstatfs
        | __NR_fcntl
        | __NR_flock
        | __NR_fsync
        | __NR_fdatasync
        | __NR_sync
        | __NR_syncfs
        | __NR_sync_file_range
        | __NR_readahead
        | __NR_fadvise64
        | __NR_bind
        | __NR_listen
        | __NR_shutdown
        | __NR_setsockopt
        | __NR_msync
        | __NR_mlock
        | __NR_mlock2
        | __NR_munlock
        | __NR_mlockall
        | __NR_munlockall
        | __NR_membarrier
        | __NR_mbind
        | __NR_set_mempolicy
        | __NR_setpgid
        | __NR_setuid
        | __NR_setgid
        | __NR_setreuid
        | __NR_setregid
        | __NR_setresuid
        | __NR_setresgid
        | __NR_getresuid
        | __NR_getresgid
        | __NR_getgroups
        | __NR_setgroups
        | __NR_capset
        | __NR_setrlimit
        | __NR_getrusage
        | __NR_setpriority
        | __NR_getcpu
        | __NR_sched_setaffinity
        | __NR_sched_setscheduler
        | __NR_sched_getscheduler
        | __NR_sched_setparam
        | __NR_sched_getparam
        | __NR_sysinfo
        | __NR_times
        | __NR_alarm
        | __NR_getitimer
        | __NR_setitimer
        | __NR_timer_create
        | __NR_timer_settime
        | __NR_timer_gettime
        | __NR_timer_delete
        | __NR_timerfd_settime
        | __NR_timerfd_gettime
        | __NR_personality => zeros(call, known),
        number => Err(End(Ending::Unemulated, number).into()),
    }
}

/// The soft and the hard limit.
fn limit(resource: u64) -> [u64; 2] {
    match resource as u32 {
        RLIMIT_NOFILE => [1024, descriptors::LIMIT],
        RLIMIT_STACK => [8 << 20, u64::MAX],
        _ => [u64::MAX; 2],
    }
}
