//! Following the copies of standard output and error, so that a replay prints what they got.
//!
//! A new descriptor is recognised by its file. Where both streams go to one file, or to
//! `/dev/null`, only the descriptor that it was copied from says which stream it is.

use core::ffi::CStr;

use calltable::{Arg, Call, Descriptors, Flow, header};
use env_protocol::console::{FileId, discards};
use env_protocol::flag;
use linux_raw_sys::general::*;

use crate::memory;
use crate::port::{channel, hub};
use crate::sys::{self, sys};

/// The device number of `/dev/tty`.
const OWN_TERMINAL: u64 = 5 << 8;
const MAX_LINKS: usize = 8;
/// Enough for the 253 descriptors of a message, with credentials before them.
const CONTROL_BYTES: usize = 2048;

/// The flag of the standard stream to which a call writes, or zero.
pub fn written_by(call: &Call, args: &[u64; 6]) -> u32 {
    let descriptor = match call.flow {
        Flow::Out => args[0],
        Flow::Copy { to, .. } => args[usize::from(to)],
        _ => return 0,
    };
    channel().consoles.stream_of(descriptor as u32)
}

/// Forgets the descriptors that were closed by `execve`.
pub fn forget_closed() {
    let is_open = |descriptor| !sys::failed(sys!(__NR_fcntl, descriptor, F_GETFD));
    channel().consoles.retain(is_open);
}

pub fn follow(call: &Call, args: &[u64; 6], result: i64) {
    let consoles = &channel().consoles;
    let (first, second, new) = (args[0] as u32, args[1] as u32, result as u32);
    match calltable::descriptors(call.number, args) {
        Descriptors::Closes => consoles.set(first, 0),
        _ if sys::failed(result) => {}
        Descriptors::Duplicates => consoles.set(new, consoles.stream_of(first)),
        Descriptors::ClosesRange => {
            consoles.retain(|descriptor| !(first..=second).contains(&descriptor));
        }
        Descriptors::Opens if call.number == __NR_pidfd_getfd => {
            consoles.set(new, stream_of_copy(new, || Some(second)));
        }
        Descriptors::Opens => {
            let original = || descriptor_linked_to(call, args);
            let by_path = call.path_arg().map(|_| stream_of_copy(new, original));
            consoles.set(new, by_path.unwrap_or(0));
        }
        _ if call.number == __NR_recvmsg => each_passed(args[1], 1, received),
        _ if call.number == __NR_recvmmsg => each_passed(args[1], result as u64, received),
        _ => {}
    }
}

fn file_of(status: &stat) -> FileId {
    [status.st_dev, status.st_ino]
}

/// The status of a descriptor, if its file is one that a standard stream goes to.
fn status_if_shared(descriptor: u32) -> Option<stat> {
    sys::status(descriptor.into()).filter(|status| hub().streams.going_to(file_of(status)) != 0)
}

fn guess(status: &stat) -> u32 {
    let discards = discards(status.st_mode, status.st_rdev);
    hub().streams.guess(file_of(status), discards)
}

/// `original` gives the number of the descriptor that was copied, perhaps from another process.
fn stream_of_copy(copy: u32, original: impl FnOnce() -> Option<u32>) -> u32 {
    let Some(status) = sys::status(copy.into()) else {
        return 0;
    };
    if status.st_mode & S_IFMT == S_IFCHR && status.st_rdev == OWN_TERMINAL {
        return flag::STDOUT;
    }
    if hub().streams.going_to(file_of(&status)) == 0 {
        return 0;
    }
    let is_same = |own: &u32| {
        *own != copy
            && sys::status((*own).into()).is_some_and(|it| file_of(&it) == file_of(&status))
    };
    match original().filter(is_same) {
        Some(own) if discards(status.st_mode, status.st_rdev) => channel().consoles.stream_of(own),
        Some(own) => or_guess(channel().consoles.stream_of(own), &status),
        None => guess(&status),
    }
}

fn or_guess(stream: u32, status: &stat) -> u32 {
    match stream & hub().streams.going_to(file_of(status)) {
        0 => guess(status),
        stream => stream,
    }
}

/// Follows the links of a call's path until one is named by a number, as in `/proc/self/fd`.
fn descriptor_linked_to(call: &Call, args: &[u64; 6]) -> Option<u32> {
    let folder = match call.args().first() {
        Some(Arg::DirFd) => args[0],
        _ => AT_FDCWD as u64,
    };
    let (mut path, mut target) = ([0u8; PATH_MAX as usize], [0u8; PATH_MAX as usize]);
    memory::read_into(args[call.path_arg()?], &mut path);
    for _ in 0..MAX_LINKS {
        let link = CStr::from_bytes_until_nul(&path).ok()?.to_bytes();
        let (to, room) = (target.as_mut_ptr(), target.len() - 1);
        let length = sys!(__NR_readlinkat, folder, link.as_ptr(), to, room);
        let target = target.get(..length as usize)?;
        let slash = link.iter().rposition(|byte| *byte == b'/');
        let name_at = slash.map_or(0, |at| at + 1);
        let name = core::str::from_utf8(&link[name_at..]).ok();
        if let Some(descriptor) = name.and_then(|name| name.parse().ok()) {
            return Some(descriptor);
        }
        let is_absolute = target.starts_with(b"/");
        let start = if is_absolute { 0 } else { name_at };
        let end = start + target.len();
        *path.get_mut(end)? = 0;
        path[start..end].copy_from_slice(target);
    }
    None
}

/// Visits the descriptors in the control messages of `count` message headers.
fn each_passed(headers: u64, count: u64, mut visit: impl FnMut(u32)) {
    for start in header::each(headers, count) {
        let field = start.wrapping_add(header::CONTROL);
        let Some([address, length]) = memory::read::<[u64; 2]>(field).filter(|it| it[1] != 0)
        else {
            continue;
        };
        let mut control = [0u8; CONTROL_BYTES];
        let control = &mut control[..(length as usize).min(CONTROL_BYTES)];
        if memory::read_into(address, control) {
            calltable::passed_descriptors(control, &mut |descriptor| visit(descriptor as u32));
        }
    }
}

fn received(descriptor: u32) {
    let stream = status_if_shared(descriptor).map(|status| match hub().streams.receive() {
        Some(stream) if discards(status.st_mode, status.st_rdev) => stream,
        told => or_guess(told.unwrap_or(0), &status),
    });
    channel().consoles.set(descriptor, stream.unwrap_or(0));
}

/// Tells the receiver which streams a call passes. It may run before the call has returned.
pub struct Sending(u32);

impl Sending {
    pub fn begin(number: u32, args: &[u64; 6]) -> Self {
        let messages = match number {
            __NR_sendmsg => 1,
            __NR_sendmmsg => u64::from(args[2] as u32),
            _ => 0,
        };
        let mut count = 0;
        each_passed(args[1], messages, |descriptor| {
            if status_if_shared(descriptor).is_some() {
                hub().streams.send(channel().consoles.stream_of(descriptor));
                count += 1;
            }
        });
        Self(count)
    }

    /// `result` is `None` if a signal came before the call.
    pub fn end(self, result: Option<i64>) {
        if self.0 != 0 && result.is_none_or(sys::failed) {
            hub().streams.unsend(self.0);
        }
    }
}
