//! Descriptors: the runtime's own, and what sockets are called.

use core::sync::atomic::Ordering::SeqCst;

use calltable::Call;
use env_protocol::Role;
use linux_raw_sys::errno::{EBADF, EINPROGRESS, EMFILE};
use linux_raw_sys::general::*;

use super::log::Entry;
use crate::memory;
use crate::port::channel;
use crate::sys::{self, error, sys};

/// The descriptor of the shared memory, which children and later images need.
pub fn own() -> u32 {
    channel().descriptor.load(SeqCst)
}

/// Answers a call that would close or use the runtime's descriptor.
pub fn protect(call: &Call, args: &[u64; 6]) -> Option<i64> {
    let (own, first, second) = (own(), args[0] as u32, args[1] as u32);
    match call.number {
        __NR_close_range if (first..=second).contains(&own) => {
            let close = |from: u32, to: u32| sys!(__NR_close_range, from, to, args[2]);
            let below = (first < own).then(|| close(first, own - 1));
            let above = (own < second).then(|| close(own + 1, second));
            Some(below.unwrap_or(0).min(above.unwrap_or(0)))
        }
        _ if call.descriptor_arg() == Some(0) && first == own => Some(error(EBADF)),
        __NR_dup2 | __NR_dup3 if second == own => {
            let mut tries = (0..own)
                .rev()
                .map(|lowest| sys!(__NR_fcntl, own, F_DUPFD, lowest));
            let Some(moved) = tries.find(|moved| !sys::failed(*moved)) else {
                return Some(error(EMFILE));
            };
            channel().descriptor.store(moved as u32, SeqCst);
            sys!(__NR_close, own);
            None
        }
        _ => None,
    }
}

/// Logs what the host wants to know of a call, and the program's memory does not show.
pub fn log_details(entry: &mut Entry, number: u32, args: &[u64; 6], result: i64) {
    match number {
        __NR_accept | __NR_accept4 if result >= 0 => log_names(entry, result as u64),
        __NR_bind | __NR_listen | __NR_connect if result == 0 || result == error(EINPROGRESS) => {
            log_names(entry, args[0])
        }
        // Only the kernel can tell that two paths lead to one file through a symbolic link.
        __NR_open | __NR_openat | __NR_openat2 if result >= 0 => log_path(entry, result as u32),
        __NR_sendfile if result > 0 => {
            let end = memory::read(args[2])
                .unwrap_or_else(|| sys!(__NR_lseek, args[1], 0, SEEK_CUR) as u64);
            let count = result as u64;
            entry.file(Role::Copied, 0, args[1], end.saturating_sub(count), count);
        }
        _ => {}
    }
}

fn log_names(entry: &mut Entry, socket: u64) {
    for (number, role) in [
        (__NR_getsockname, Role::Local),
        (__NR_getpeername, Role::Peer),
    ] {
        let (mut name, mut length) = ([0u8; 128], 128u32);
        if sys!(number, socket, name.as_mut_ptr(), &raw mut length) == 0 {
            entry.bytes(role, 0, name.get(..length as usize).unwrap_or(&name));
        }
    }
}

/// Logs the path of a descriptor's file.
pub fn log_path(entry: &mut Entry, descriptor: u32) {
    const FOLDER: &[u8] = b"/proc/thread-self/fd/";
    let mut link = [0u8; 40];
    link[..FOLDER.len()].copy_from_slice(FOLDER);
    let digits = descriptor.max(1).ilog10();
    for place in 0..=digits {
        link[FOLDER.len() + place as usize] =
            b'0' + (descriptor / 10u32.pow(digits - place) % 10) as u8;
    }
    let mut path = [0u8; 4096];
    let length = sys!(__NR_readlink, link.as_ptr(), path.as_mut_ptr(), path.len());
    if let Some(path) = path.get(..length as usize) {
        entry.bytes(Role::File, 0, path);
    }
}
