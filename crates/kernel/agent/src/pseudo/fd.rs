//! Descriptors that a pseudo-call needs only while it runs.

use std::ffi::CStr;

use crate::sys::{self, SysResult, syscall};

/// Closed when it is dropped.
pub struct Fd(pub u64);

impl Fd {
    pub fn open(path: &CStr, flags: i32) -> Result<Self, u16> {
        sys::open(path, flags).map(Self)
    }

    pub fn netlink(protocol: i32) -> Result<Self, u16> {
        // SAFETY: takes no pointer.
        unsafe { syscall!(SYS_socket, libc::AF_NETLINK, libc::SOCK_RAW, protocol) }.map(Self)
    }

    /// Leaves a copy open for the rest of the program, at `lowest` or above.
    pub fn keep_from(&self, lowest: u64) -> SysResult {
        // SAFETY: takes no pointer.
        unsafe { syscall!(SYS_fcntl, self.0, libc::F_DUPFD, lowest) }
    }
}

impl Drop for Fd {
    fn drop(&mut self) {
        sys::close(self.0);
    }
}

/// Returns the part of `buffer` that was filled.
pub fn read(fd: u64, buffer: &mut [u8]) -> Result<&[u8], u16> {
    // SAFETY: the kernel writes no more than `buffer` holds.
    let length = unsafe { syscall!(SYS_read, fd, buffer.as_mut_ptr(), buffer.len()) }?;
    Ok(&buffer[..buffer.len().min(length as usize)])
}
