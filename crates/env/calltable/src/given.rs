//! The structs and buffers that a call was given, beyond its [inputs](crate::inputs).
//!
//! No replay compares these, since programs leave padding in them unset. They are recorded so that
//! the calls can be made again elsewhere, and may change from one release to the next.

use crate::memory::{Walk, read_words};
use crate::sizes::{
    FLOCK, IFREQ, ITIMER, MQ_ATTR, RLIMIT, SIGACTION, SIGINFO, SIGSET, STACK, TERMIOS, TIME,
};
use crate::table::{LIMIT, number_of};
use crate::{Flow, Memory, Region, failed, lookup};

const EAGAIN: i64 = -11;
const EFAULT: i64 = -14;
const MAX_BYTES: u64 = 16 << 10;
/// Of a struct with pointers, so many words are looked at, and so much is taken at each.
const LINKED_WORDS: u64 = 16;
const LINKED_BYTES: u64 = 1024;
/// Where programs' own memory lies. Smaller numbers are flags and sizes.
const ADDRESSES: core::ops::Range<u64> = 1 << 22..1 << 47;

#[derive(Clone, Copy)]
enum Size {
    Fixed(u16),
    /// The argument that counts its items, and the size of each.
    Items(u8, u8),
    /// A message's type, and as many bytes as the next argument says.
    Message,
    Text,
    /// As many bytes as this argument says, and what pointers among them lead to.
    Linked(u8),
    /// A `sock_fprog`, and its instructions.
    Filter,
    Ioctl,
}

#[derive(Clone, Copy)]
struct Row {
    number: u32,
    arg: u8,
    size: Size,
    /// An argument, and the value that it must have.
    when: Option<(u8, u16)>,
}

const fn row(name: &str, arg: u8, size: Size) -> Row {
    Row {
        number: number_of(name),
        arg,
        size,
        when: None,
    }
}

impl Row {
    const fn when(mut self, arg: u8, value: u16) -> Self {
        self.when = Some((arg, value));
        self
    }
}

use Size::*;

/// The rows of one call are together.
#[rustfmt::skip]
static ROWS: [Row; 97] = [
    row("ioctl", 2, Ioctl),
    // The locks, F_SETOWN_EX and F_SET_RW_HINT.
    row("fcntl", 2, Fixed(FLOCK)).when(1, 5), row("fcntl", 2, Fixed(FLOCK)).when(1, 6),
    row("fcntl", 2, Fixed(FLOCK)).when(1, 7), row("fcntl", 2, Fixed(FLOCK)).when(1, 36),
    row("fcntl", 2, Fixed(FLOCK)).when(1, 37), row("fcntl", 2, Fixed(FLOCK)).when(1, 38),
    row("fcntl", 2, Fixed(8)).when(1, 15), row("fcntl", 2, Fixed(8)).when(1, 1036),
    // SO_ATTACH_FILTER and SO_ATTACH_REUSEPORT_CBPF have a pointer.
    row("setsockopt", 3, Items(4, 1)), row("setsockopt", 3, Filter).when(2, 26),
    row("setsockopt", 3, Filter).when(2, 51),
    row("epoll_ctl", 3, Fixed(12)),
    row("epoll_pwait2", 3, Fixed(TIME)),
    row("sendfile", 2, Fixed(8)),
    row("splice", 1, Fixed(8)), row("splice", 3, Fixed(8)),
    row("copy_file_range", 1, Fixed(8)), row("copy_file_range", 3, Fixed(8)),
    row("openat2", 2, Items(3, 1)),
    row("open_by_handle_at", 1, Fixed(136)),
    row("cachestat", 1, Fixed(16)),
    row("utime", 1, Fixed(16)),
    row("utimes", 1, Fixed(2 * TIME)),
    row("futimesat", 2, Fixed(2 * TIME)),
    row("utimensat", 2, Fixed(2 * TIME)),
    row("setxattr", 2, Items(3, 1)),
    row("lsetxattr", 2, Items(3, 1)),
    row("fsetxattr", 2, Items(3, 1)),
    row("mount", 4, Text),
    row("mount_setattr", 3, Items(4, 1)),
    // FSCONFIG_SET_STRING and _BINARY.
    row("fsconfig", 3, Text).when(1, 1), row("fsconfig", 3, Items(4, 1)).when(1, 2),
    row("statmount", 0, Fixed(32)),
    row("listmount", 0, Fixed(32)),
    row("semop", 1, Items(2, 6)),
    row("semtimedop", 1, Items(2, 6)), row("semtimedop", 3, Fixed(TIME)),
    // IPC_SET and SETALL.
    row("semctl", 3, Fixed(104)).when(2, 1), row("semctl", 3, Fixed(16)).when(2, 17),
    row("msgctl", 2, Fixed(120)).when(1, 1),
    row("shmctl", 2, Fixed(112)).when(1, 1),
    row("msgsnd", 1, Message),
    row("mq_open", 3, Fixed(MQ_ATTR)),
    row("mq_timedsend", 1, Items(2, 1)), row("mq_timedsend", 4, Fixed(TIME)),
    row("mq_timedreceive", 4, Fixed(TIME)),
    row("mq_notify", 1, Fixed(64)),
    row("mq_getsetattr", 1, Fixed(MQ_ATTR)),
    row("add_key", 2, Items(3, 1)),
    // JOIN_SESSION_KEYRING, UPDATE, SEARCH and INSTANTIATE.
    row("keyctl", 1, Text).when(0, 1), row("keyctl", 2, Items(3, 1)).when(0, 2),
    row("keyctl", 2, Text).when(0, 10), row("keyctl", 3, Text).when(0, 10),
    row("keyctl", 2, Items(3, 1)).when(0, 12),
    row("rt_sigaction", 1, Fixed(SIGACTION)),
    row("rt_sigprocmask", 1, Fixed(SIGSET)),
    row("rt_sigtimedwait", 0, Fixed(SIGSET)), row("rt_sigtimedwait", 2, Fixed(TIME)),
    row("rt_sigsuspend", 0, Fixed(SIGSET)),
    row("rt_sigqueueinfo", 2, Fixed(SIGINFO)),
    row("rt_tgsigqueueinfo", 3, Fixed(SIGINFO)),
    row("pidfd_send_signal", 2, Fixed(SIGINFO)),
    row("sigaltstack", 0, Fixed(STACK)),
    row("signalfd", 1, Fixed(SIGSET)),
    row("signalfd4", 1, Fixed(SIGSET)),
    row("nanosleep", 0, Fixed(TIME)),
    row("clock_nanosleep", 2, Fixed(TIME)),
    row("setitimer", 1, Fixed(ITIMER)),
    row("timer_create", 1, Fixed(64)),
    row("timer_settime", 2, Fixed(ITIMER)),
    row("timerfd_settime", 2, Fixed(ITIMER)),
    row("setrlimit", 1, Fixed(RLIMIT)),
    row("prlimit64", 2, Fixed(RLIMIT)),
    row("setgroups", 1, Items(0, 4)),
    row("capget", 0, Fixed(8)),
    row("capset", 0, Fixed(8)), row("capset", 1, Fixed(24)),
    row("sched_setparam", 1, Fixed(4)),
    row("sched_setscheduler", 2, Fixed(4)),
    row("sched_setaffinity", 2, Items(1, 1)),
    row("sched_setattr", 1, Fixed(56)),
    row("sethostname", 0, Items(1, 1)),
    row("setdomainname", 0, Items(1, 1)),
    // PR_SET_NAME, PR_SET_SECCOMP and SECCOMP_SET_MODE_FILTER.
    row("prctl", 1, Text).when(0, 15), row("prctl", 2, Filter).when(0, 22),
    row("seccomp", 2, Filter).when(0, 1),
    row("landlock_create_ruleset", 0, Items(1, 1)),
    row("landlock_add_rule", 2, Fixed(16)),
    row("mbind", 3, Fixed(8)),
    row("set_mempolicy", 1, Fixed(8)),
    row("bpf", 1, Linked(2)),
    row("perf_event_open", 0, Fixed(136)),
    row("io_uring_setup", 1, Fixed(120)),
    row("modify_ldt", 1, Fixed(16)),
    row("ppoll", 3, Fixed(SIGSET)),
    row("epoll_pwait", 4, Fixed(SIGSET)),
];

/// By a call's number, the index of its first row. It is past the end if there is none.
static FIRST_ROW: [u8; LIMIT] = {
    let (mut first, mut index) = ([u8::MAX; LIMIT], ROWS.len());
    while index > 0 {
        index -= 1;
        first[ROWS[index].number as usize] = index as u8;
    }
    first
};

/// Reports them as they are after the call. A range may take in bytes that the kernel did not read.
pub fn given(
    number: u32,
    args: &[u64; 6],
    result: i64,
    memory: &impl Memory,
    emit: &mut impl FnMut(Region),
) {
    let Some(call) = lookup(number).filter(|_| result != EFAULT) else {
        return;
    };
    let mut walk = Walk { memory, emit };
    if call.flow == Flow::Out && failed(result) && result != EAGAIN {
        walk.unsent(call.args().get(1), args[1], args[2]);
    }
    let arg = |index: u8| args.get(usize::from(index)).copied().unwrap_or(0);
    let count = |index| u64::from(arg(index) as u32);
    let first = FIRST_ROW.get(number as usize).map_or(u8::MAX, |it| *it);
    let rows = ROWS.iter().skip(first.into());
    for row in rows.take_while(|it| it.number == number) {
        let address = arg(row.arg);
        match row.size {
            _ if address == 0 || row.when.is_some_and(|(at, it)| count(at) != it.into()) => {}
            Fixed(size) => walk.some(address, size.into()),
            Items(at, each) => walk.some(address, count(at) * u64::from(each)),
            Message => walk.some(address, 8 + count(row.arg + 1)),
            Text => walk.text(address),
            Linked(at) => walk.linked(address, count(at)),
            Filter => {
                let [length, code] = read_words(memory, address).unwrap_or_default();
                walk.some(address, 16);
                walk.some(code, 8 * (length & 0xffff));
            }
            Ioctl => walk.linked(address, ioctl_input(args[1] as u32)),
        }
    }
}

/// How many bytes a request's argument may point to.
fn ioctl_input(request: u32) -> u64 {
    const IOC_WRITE: u32 = 1 << 30;
    let size = match request {
        // TUNSETIFF claims an int.
        0x4004_54ca => IFREQ,
        _ if request & IOC_WRITE != 0 => (request >> 16 & 0x3fff) as u16,
        0x1_0000.. => 0,
        // SIOCADDRT, SIOCDELRT and the requests for neighbours.
        0x890b | 0x890c | 0x8953..=0x8955 => 120,
        0x8900..=0x89ff => IFREQ,
        // Terminal settings, and the terminal requests that take an int or a window's size.
        0x5402..=0x5404 | 0x5406..=0x5408 | 0x5457 => TERMIOS,
        0x5410 | 0x5412 | 0x5414 | 0x5416..=0x5418 | 0x541a | 0x5420 | 0x5421 | 0x5423 | 0x5452 => {
            8
        }
        0x5400..=0x54ff => 0,
        _ => 256,
    };
    size.into()
}

impl<M: Memory, E: FnMut(Region)> Walk<'_, M, E> {
    fn some(&mut self, address: u64, length: u64) {
        self.at_most(address, length.min(MAX_BYTES));
    }

    /// With its terminator.
    fn text(&mut self, address: u64) {
        let mut length = 0;
        let emit = &mut |text: Region| length = text.length;
        let memory = self.memory;
        Walk { memory, emit }.string(address);
        self.some(address, length + 1);
    }

    /// The table has no layouts, so any word that is an address counts as a pointer.
    fn linked(&mut self, address: u64, length: u64) {
        if !ADDRESSES.contains(&address) {
            return;
        }
        self.some(address, length);
        for index in 0..(length / 8).min(LINKED_WORDS) {
            let [word] = read_words(self.memory, address + 8 * index).unwrap_or_default();
            if ADDRESSES.contains(&word) {
                self.some(word, LINKED_BYTES);
            }
        }
    }

    /// A message that the kernel has refused, of which the inputs have nothing.
    fn unsent(&mut self, kind: Option<&crate::Arg>, address: u64, length: u64) {
        match kind {
            Some(crate::Arg::Sent) => self.some(address, length),
            Some(crate::Arg::SentHeader) => {
                let [_, _, vector, count] = read_words(self.memory, address).unwrap_or_default();
                self.some(address, 56);
                self.some(vector, count.min(crate::MAX_VECTOR) * 16);
                let memory = self.memory;
                let emit = &mut |part: Region| self.some(part.address, part.length);
                Walk { memory, emit }.sent(address, MAX_BYTES);
            }
            _ => {}
        }
    }
}
