//! Opens files whose paths depend on numbers.

use wire::pseudo::{BLOCK_DEVICE, CHARACTER_DEVICE};

use super::fail;
use super::fd::{self, Fd};
use super::text::Text;
use crate::call::restart_trace;
use crate::sys::{self, SysResult, syscall};

/// Each `#` in the path takes the next decimal digit of `id`, the lowest first.
pub fn device(path: u64, mut id: u64, flags: u64) -> SysResult {
    match path {
        CHARACTER_DEVICE => return numbered("/sys/dev/char/", id as u8, flags as u8),
        BLOCK_DEVICE => return numbered("/sys/dev/block/", id as u8, flags as u8),
        _ => {}
    }
    let mut path = Text::at(path)?;
    for place in path.bytes_mut().iter_mut().filter(|byte| **byte == b'#') {
        *place = b'0' + (id % 10) as u8;
        id /= 10;
    }
    // A file made in /dev would stand in for the missing device in every later program.
    sys::open(path.c_str(), flags as i32 & !libc::O_CREAT)
}

/// It makes no node, so a device that the agent has removed stays out of reach.
fn numbered(folder: &str, major: u8, minor: u8) -> SysResult {
    let mut listing = Text::new(folder)?;
    listing.push_number(major.into())?.push(b":")?;
    listing.push_number(minor.into())?.push(b"/uevent")?;
    let (file, mut buffer) = (Fd::open(listing.c_str(), libc::O_RDONLY)?, [0; 512]);
    let mut lines = fd::read(file.0, &mut buffer)?.split(|&byte| byte == b'\n');
    drop(file);
    let Some(name) = lines.find_map(|line| line.strip_prefix(b"DEVNAME=")) else {
        return fail(libc::ENOENT);
    };
    let mut path = Text::new("/dev/")?;
    path.push(name)?;
    restart_trace();
    sys::open(path.c_str(), libc::O_RDWR)
}

/// 0 is the calling process, and -1 the calling thread.
pub fn of_process(task: i32, file: u64) -> SysResult {
    // /proc numbers tasks as the supervisor sees them, and programs see other numbers.
    // SAFETY: neither takes a pointer.
    let (process, thread) = unsafe { (syscall!(SYS_getpid)?, syscall!(SYS_gettid)?) };
    let mut path = Text::new("/proc/")?;
    match task {
        _ if task == -1 || task == thread as i32 => path.push(b"thread-self/")?,
        _ if task == 0 || task == process as i32 => path.push(b"self/")?,
        _ => (path.push(b"self/task/")?.push_number(task as u32)?).push(b"/")?,
    };
    path.push_from(file)?;
    sys::open(path.c_str(), libc::O_RDWR).or_else(|_| sys::open(path.c_str(), libc::O_RDONLY))
}

pub fn peer_terminal(master: u64, flags: u64) -> SysResult {
    let mut number = 0u32;
    // SAFETY: the command writes one int.
    unsafe { syscall!(SYS_ioctl, master, libc::TIOCGPTN, &raw mut number) }?;
    let mut path = Text::new("/dev/pts/")?;
    sys::open(path.push_number(number)?.c_str(), flags as i32)
}
