//! The sizes of the kernel's structures on x86-64.

pub const CACHESTAT: u16 = 40;
pub const EPOLL_EVENT: u16 = 12;
pub const FLOCK: u16 = 32;
pub const IFREQ: u16 = 40;
pub const ITIMER: u16 = 32;
pub const MQ_ATTR: u16 = 64;
pub const MSQID_DS: u16 = 120;
pub const RLIMIT: u16 = 16;
pub const RUSAGE: u16 = 144;
pub const SEMID_DS: u16 = 104;
pub const SHMID_DS: u16 = 112;
pub const SIGACTION: u16 = 32;
pub const SIGINFO: u16 = 128;
pub const SIGSET: u16 = 8;
pub const STACK: u16 = 24;
pub const STAT: u16 = 144;
pub const STATFS: u16 = 120;
pub const STATX: u16 = 256;
pub const SYSINFO: u16 = 112;
/// The kernel's, which is shorter than the C library's.
pub const TERMIOS: u16 = 36;
/// `timespec` and `timeval` alike.
pub const TIME: u16 = 16;
pub const TIMEX: u16 = 208;
pub const TMS: u16 = 32;
pub const UTSNAME: u16 = 390;
