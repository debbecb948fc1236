//! One writer at a time, and a way to see it that cannot get in its way.
//!
//! Both locks are on the folder itself, so there is no file to create or to go stale. `flock`
//! keeps a second writer out, but can be tested only by taking it. So the writer also holds an
//! open-file-description lock, which a reader can ask about without taking anything.

use std::fs::{File, TryLockError};
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

use crate::error::Problem;

pub struct WriterLock(File);

impl WriterLock {
    pub fn take(dir: &Path) -> Result<Self, Problem> {
        let folder = File::open(dir)?;
        folder.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Problem::InUse,
            TryLockError::Error(error) => error.into(),
        })?;
        let lock = Self(folder);
        range_lock(&lock.0, libc::F_OFD_SETLK, libc::F_RDLCK)?;
        Ok(lock)
    }
}

impl Drop for WriterLock {
    fn drop(&mut self) {
        // Closing is not enough while another thread's child is between fork and exec.
        let _ = range_lock(&self.0, libc::F_OFD_SETLK, libc::F_UNLCK);
        let _ = self.0.unlock();
    }
}

pub fn has_writer(dir: &Path) -> bool {
    File::open(dir)
        .and_then(|folder| range_lock(&folder, libc::F_OFD_GETLK, libc::F_WRLCK))
        .is_ok_and(|conflict| conflict != libc::F_UNLCK)
}

/// Sets or tests a lock on the whole file, and returns the type that the kernel leaves.
fn range_lock(file: &File, command: libc::c_int, kind: libc::c_int) -> io::Result<libc::c_int> {
    let mut lock = libc::flock {
        l_type: kind as _,
        l_whence: libc::SEEK_SET as _,
        l_start: 0,
        l_len: 0,
        l_pid: 0,
    };
    // SAFETY: `file` keeps the descriptor open, and the lock commands that this module passes
    // touch only the one `flock`, which is initialised and outlives the call.
    if unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } == -1 {
        return Err(io::Error::last_os_error());
    }
    Ok(lock.l_type.into())
}
