//! What the recorded command started with, and its calls do not show.

use std::collections::BTreeMap;
use std::fs;
use std::io::IsTerminal;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;

use patch::Descriptor;
use rustix::io::{FdFlags, fcntl_getfd};
use serde::{Deserialize, Serialize};

use super::kinds;

/// Both are empty in a recording whose index lacks them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Surroundings {
    /// The working folder.
    pub folder: String,
    pub inherited: BTreeMap<u32, Descriptor>,
}

impl Surroundings {
    /// Those that this process gives to its children.
    pub fn of_children() -> Self {
        let folder = std::env::current_dir().unwrap_or_default();
        let entries = fs::read_dir("/proc/self/fd").into_iter().flatten();
        let inherited = entries.flatten().filter_map(|entry| {
            let number: u32 = entry.file_name().to_str()?.parse().ok()?;
            // SAFETY: it is only asked about, and the descriptors that trapline itself may close
            // meanwhile are passed over, since they close on exec.
            let descriptor = unsafe { BorrowedFd::borrow_raw(number as i32) };
            let is_passed = !fcntl_getfd(descriptor).ok()?.contains(FdFlags::CLOEXEC);
            is_passed.then(|| (number, kind_of(descriptor).unwrap_or(Descriptor::Unknown)))
        });
        Self {
            folder: folder.to_string_lossy().into(),
            inherited: inherited.collect(),
        }
    }
}

/// The first four bytes of an option's value.
fn socket_option(socket: BorrowedFd, name: i32) -> Option<i32> {
    let (mut value, mut length) = (0i32, size_of::<i32>() as libc::socklen_t);
    // SAFETY: the kernel writes at most `length` bytes, for which `value` has room.
    let result = unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            name,
            (&raw mut value).cast(),
            &mut length,
        )
    };
    (result == 0).then_some(value)
}

fn kind_of(descriptor: BorrowedFd) -> Option<Descriptor> {
    if descriptor.is_terminal() {
        return Some(Descriptor::Terminal);
    }
    let option = |name| socket_option(descriptor, name);
    if let Some(family) = option(libc::SO_DOMAIN) {
        let kind = kinds::of_socket(family, option(libc::SO_TYPE)?, option(libc::SO_PROTOCOL)?);
        return Some(match option(libc::SO_PEERNAME) {
            Some(_) => kinds::connected(kind),
            None => kind,
        });
    }
    let link = format!("/proc/self/fd/{}", descriptor.as_raw_fd());
    let (target, status) = (fs::read_link(&link).ok()?, fs::metadata(&link).ok()?);
    let named = kinds::of_path(&target.to_string_lossy());
    Some(kinds::with_status(named, status.mode(), status.rdev()))
}
