//! Which i386 system call does the work of an x86-64 one, and how it takes its arguments.

use crate::Register;

/// These names belong to calls with 16-bit ids on i386. The calls with whole ids end in `32`.
const ID_CALLS: &str = "chown fchown lchown getuid getgid geteuid getegid setuid setgid setreuid \
    setregid setresuid setresgid getresuid getresgid setfsuid setfsgid getgroups setgroups";

/// The size of i386's `struct stat64`.
const STAT64_BYTES: u64 = 96;

/// What must hold of the value that an argument points to, by the argument's index.
#[derive(Clone, Copy)]
pub(crate) enum Condition {
    Always,
    /// It is no smaller on i386, so its times or offsets keep their 64 bits.
    Wide(usize),
    /// It has at least this many bytes on i386.
    Holds(usize, u64),
}

/// An i386 call to use in place of the one with the described name.
pub(crate) struct Substitute {
    pub name: String,
    pub condition: Condition,
}

pub(crate) fn substitute(call: &str) -> Option<Substitute> {
    use Condition::*;
    let (name, condition) = match call {
        _ if ID_CALLS.split(' ').any(|name| name == call) => (format!("{call}32"), Always),
        "mmap" => ("mmap2".into(), Always),
        "select" => ("_newselect".into(), Always),
        "getrlimit" => ("ugetrlimit".into(), Always),
        "fadvise64" => ("fadvise64_64".into(), Always),
        "fcntl" | "truncate" | "ftruncate" => (format!("{call}64"), Always),
        "stat" | "lstat" | "fstat" => (format!("{call}64"), Holds(1, STAT64_BYTES)),
        "newfstatat" => ("fstatat64".into(), Holds(2, STAT64_BYTES)),
        "clock_gettime" | "clock_settime" | "clock_adjtime" | "timer_gettime"
        | "timerfd_gettime" => (format!("{call}64"), Wide(1)),
        "sendfile" | "timer_settime" | "timerfd_settime" => (format!("{call}64"), Wide(2)),
        _ => {
            let time = match call {
                "clock_getres" | "sched_rr_get_interval" => 1,
                "clock_nanosleep" | "utimensat" | "ppoll" | "rt_sigtimedwait" => 2,
                "futex" | "semtimedop" => 3,
                "pselect6" | "io_pgetevents" | "recvmmsg" | "mq_timedsend" | "mq_timedreceive" => 4,
                _ => return None,
            };
            (format!("{call}_time64"), Wide(time))
        }
    };
    Some(Substitute { name, condition })
}

/// The argument of a call that points to times which are as wide as a `long`, on either entry.
pub(crate) fn long_times(call: &str) -> Option<usize> {
    match call {
        "nanosleep" | "adjtimex" | "settimeofday" => Some(0),
        "utime" | "utimes" | "setitimer" => Some(1),
        "futimesat" => Some(2),
        "select" | "io_getevents" => Some(4),
        _ => None,
    }
}

const fn low(arg: u8) -> Register {
    Register { arg, shift: 0 }
}

const fn high(arg: u8) -> Register {
    Register { arg, shift: 32 }
}

const fn pages(arg: u8) -> Register {
    Register { arg, shift: 12 }
}

/// `None` where each argument has its own register, in order.
pub(crate) fn registers(call: &str) -> Option<&'static [Register]> {
    Some(match call {
        "truncate" | "ftruncate" => const { &[low(0), low(1), high(1)] },
        "readahead" => const { &[low(0), low(1), high(1), low(2)] },
        "pread64" | "pwrite64" => const { &[low(0), low(1), low(2), low(3), high(3)] },
        "fadvise64" | "sync_file_range" => {
            const { &[low(0), low(1), high(1), low(2), high(2), low(3)] }
        }
        "fallocate" => const { &[low(0), low(1), low(2), high(2), low(3), high(3)] },
        "fanotify_mark" => const { &[low(0), low(1), low(2), high(2), low(3), low(4)] },
        // x86-64 takes the whole position in the fourth register, and ignores the fifth.
        "preadv" | "pwritev" | "preadv2" | "pwritev2" => {
            const { &[low(0), low(1), low(2), low(3), high(3), low(5)] }
        }
        "mmap" => const { &[low(0), low(1), low(2), low(3), low(4), pages(5)] },
        "clone" => const { &[low(0), low(1), low(2), low(4), low(3)] },
        _ => return None,
    })
}
