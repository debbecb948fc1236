//! Calls that are many calls in one, chosen by an argument.

mod ioctl;
mod process;

use crate::memory::{PAGE, Walk, read_u32, read_words};
use crate::regions::failed;
use crate::sizes::{FLOCK, MSQID_DS, SEMID_DS, SHMID_DS};
use crate::table::number_of;
use crate::{Descriptors, Known, Memory, Region, Request, Role, lookup};

const EOVERFLOW: i64 = -75;

const CLOSE_RANGE: u32 = number_of("close_range");
const EPOLL_PWAIT: u32 = number_of("epoll_pwait");
const EPOLL_WAIT: u32 = number_of("epoll_wait");
const FCNTL: u32 = number_of("fcntl");
const FUTEX: u32 = number_of("futex");
const IOCTL: u32 = number_of("ioctl");
const POLL: u32 = number_of("poll");
const PREAD: u32 = number_of("pread64");
const PREADV: u32 = number_of("preadv");
const PREADV2: u32 = number_of("preadv2");
const PWRITE: u32 = number_of("pwrite64");
const PWRITEV: u32 = number_of("pwritev");
const PWRITEV2: u32 = number_of("pwritev2");
const RECVFROM: u32 = number_of("recvfrom");
const RECVMMSG: u32 = number_of("recvmmsg");
const RECVMSG: u32 = number_of("recvmsg");
const SENDMMSG: u32 = number_of("sendmmsg");
const SENDMSG: u32 = number_of("sendmsg");
const SENDTO: u32 = number_of("sendto");
const WAIT4: u32 = number_of("wait4");
const WAITID: u32 = number_of("waitid");

/// What this use of a call does to the table of descriptors, if it succeeds.
pub fn descriptors(number: u32, args: &[u64; 6]) -> Descriptors {
    let Some(call) = lookup(number) else {
        return Descriptors::None;
    };
    match (number, args[1] as u32) {
        // F_DUPFD, F_DUPFD_CLOEXEC
        (FCNTL, 0 | 1030) => Descriptors::Duplicates,
        (IOCTL, ioctl::TIOCGPTPEER) => Descriptors::Opens,
        // CLOSE_RANGE_CLOEXEC only marks them.
        (CLOSE_RANGE, _) if args[2] & 4 != 0 => Descriptors::None,
        _ => call.descriptors,
    }
}

/// The position in a file that a transfer names, in place of the file's own.
pub fn position(number: u32, args: &[u64; 6]) -> Option<u64> {
    match number {
        PREAD | PWRITE | PREADV | PWRITEV => Some(args[3]),
        PREADV2 | PWRITEV2 => Some(args[3]).filter(|position| *position != u64::MAX),
        _ => None,
    }
}

/// The `MSG_` flags of a transfer on a socket, and zero for any other call.
pub fn message_flags(number: u32, args: &[u64; 6]) -> u32 {
    match number {
        RECVMSG | SENDMSG => args[2] as u32,
        RECVFROM | SENDTO | RECVMMSG | SENDMMSG => args[3] as u32,
        _ => 0,
    }
}

/// Whether this use of a call can wait for another task or for time.
pub fn may_block(number: u32, args: &[u64; 6]) -> bool {
    const MSG_DONTWAIT: u32 = 0x40;
    const WNOHANG: u64 = 1;
    match number {
        // Pipes, sockets and terminals have no positions, and a file waits only for its disk.
        PREAD | PWRITE | PREADV | PWRITEV => false,
        // F_SETLKW, F_OFD_SETLKW
        FCNTL => matches!(args[1] as u32, 7 | 38),
        // WAIT, LOCK_PI, WAIT_BITSET, WAIT_REQUEUE_PI, LOCK_PI2
        FUTEX => matches!(args[1] & 0x7f, 0 | 6 | 9 | 11 | 13),
        POLL => args[2] as u32 != 0,
        EPOLL_WAIT | EPOLL_PWAIT => args[3] as u32 != 0,
        _ if message_flags(number, args) & MSG_DONTWAIT != 0 => false,
        WAIT4 => args[2] & WNOHANG == 0,
        WAITID => args[3] & WNOHANG == 0,
        _ => lookup(number).is_none_or(|call| call.blocks),
    }
}

/// What a request wrote at one address.
enum Wrote {
    Nothing,
    Bytes(u64),
    Unknown,
}

impl<M: Memory, E: FnMut(Region)> Walk<'_, M, E> {
    fn wrote(&mut self, address: u64, wrote: Wrote) -> Known {
        match wrote {
            Wrote::Nothing => {}
            Wrote::Bytes(length) => self.other(address, length),
            Wrote::Unknown => return Known::No,
        }
        Known::Yes
    }
}

pub(crate) fn outputs<M: Memory, E: FnMut(Region)>(
    request: Request,
    args: &[u64; 6],
    result: i64,
    walk: &mut Walk<M, E>,
) -> Known {
    let [a0, a1, a2, a3, a4, _] = *args;
    let count = result as u64;
    let (address, wrote) = match request {
        Request::FileHandle if result == 0 || result == EOVERFLOW => {
            // AT_HANDLE_MNT_ID_UNIQUE widens the mount's number.
            walk.other(a3, if a4 & 1 == 0 { 4 } else { 8 });
            let handle = read_u32(walk.memory, a2).filter(|_| result == 0);
            (a2, Wrote::Bytes(8 + u64::from(handle.unwrap_or(0))))
        }
        Request::Futex => process::futex(args, result),
        _ if failed(result) => return Known::Yes,
        Request::Ioctl => return ioctl::outputs(a1 as u32, a2, walk),
        Request::Fcntl => (a2, fcntl(a1 as u32)),
        Request::Prctl => process::prctl(args, count),
        Request::ArchPrctl => (a1, process::arch_prctl(a0 as u32)),
        Request::Ptrace => (a3, process::ptrace(a0)),
        Request::Seccomp => (a2, process::seccomp(a0 as u32)),
        Request::Keyctl => process::keyctl(args, count),
        // Only the parent is written to.
        Request::Clone | Request::Clone3 if result == 0 => return Known::Yes,
        Request::Clone if a0 & (process::CLONE_PIDFD | process::CLONE_PARENT_SETTID) != 0 => {
            (a2, Wrote::Bytes(4))
        }
        Request::Clone3 => {
            let [flags, pidfd, _, parent_tid] = read_words(walk.memory, a0).unwrap_or_default();
            for (flag, address) in [
                (process::CLONE_PIDFD, pidfd),
                (process::CLONE_PARENT_SETTID, parent_tid),
            ] {
                if flags & flag != 0 {
                    walk.other(address, 4);
                }
            }
            return Known::Yes;
        }
        Request::Capget => match read_u32(walk.memory, a0) {
            // The first version has one set of three words, and the later ones two.
            Some(0x1998_0330) => (a1, Wrote::Bytes(12)),
            _ => (a1, Wrote::Bytes(24)),
        },
        Request::Mincore => (a2, Wrote::Bytes(a1.div_ceil(PAGE))),
        Request::NodeMask => (a1, Wrote::Bytes(a2.saturating_sub(1).div_ceil(64) * 8)),
        Request::ModifyLdt if matches!(a0 as u32, 0 | 2) => (a1, Wrote::Bytes(count.min(a2))),
        // READ, READ_ALL, READ_CLEAR
        Request::Syslog if matches!(a0 as u32, 2..=4) => (a1, Wrote::Bytes(count)),
        Request::ProcessRead => {
            walk.vector(a1, a2, count, Role::Other);
            return Known::Yes;
        }
        // The message's type comes first, and is not counted.
        Request::Msgrcv => (a1, Wrote::Bytes(count.saturating_add(8))),
        Request::Msgctl => (a2, msgctl(a1 as u32)),
        Request::Semctl => (a3, semctl(a2 as u32)),
        Request::Shmctl => (a2, shmctl(a1 as u32)),
        Request::Opaque => return Known::No,
        Request::Clone | Request::FileHandle | Request::ModifyLdt | Request::Syslog => {
            return Known::Yes;
        }
    };
    walk.wrote(address, wrote)
}

fn fcntl(command: u32) -> Wrote {
    match command {
        // F_GETLK, F_OFD_GETLK
        5 | 36 => Wrote::Bytes(FLOCK.into()),
        // F_GETOWN_EX, F_GETOWNER_UIDS, F_GET_RW_HINT
        16 | 17 | 1035 => Wrote::Bytes(8),
        0..=11 | 15 | 37 | 38 | 1024..=1034 | 1036 => Wrote::Nothing,
        _ => Wrote::Unknown,
    }
}

fn msgctl(command: u32) -> Wrote {
    match command {
        // IPC_STAT, MSG_STAT, MSG_STAT_ANY
        2 | 11 | 13 => Wrote::Bytes(MSQID_DS.into()),
        // IPC_INFO, MSG_INFO
        3 | 12 => Wrote::Bytes(32),
        _ => Wrote::Nothing,
    }
}

fn semctl(command: u32) -> Wrote {
    match command {
        // IPC_STAT, SEM_STAT, SEM_STAT_ANY
        2 | 18 | 20 => Wrote::Bytes(SEMID_DS.into()),
        // IPC_INFO, SEM_INFO
        3 | 19 => Wrote::Bytes(40),
        // GETALL: only the kernel knows how many there are.
        13 => Wrote::Unknown,
        _ => Wrote::Nothing,
    }
}

fn shmctl(command: u32) -> Wrote {
    match command {
        // IPC_STAT, SHM_STAT, SHM_STAT_ANY
        2 | 13 | 15 => Wrote::Bytes(SHMID_DS.into()),
        // IPC_INFO
        3 => Wrote::Bytes(72),
        // SHM_INFO
        14 => Wrote::Bytes(48),
        _ => Wrote::Nothing,
    }
}
