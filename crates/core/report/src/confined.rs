//! Reading a file whose name cannot be trusted.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

/// The start of a file, and its whole length.
pub struct Excerpt {
    pub bytes: Vec<u8>,
    pub length: u64,
}

impl Excerpt {
    pub fn is_whole(&self) -> bool {
        self.bytes.len() as u64 >= self.length
    }
}

/// Reads up to `limit` bytes of a regular file that really lies within one of `roots`, whatever
/// links lead to it. A root that has a link in its own path holds nothing.
pub fn read(path: &Path, roots: &[PathBuf], limit: u64) -> io::Result<Excerpt> {
    // Such a handle opens nothing yet, so a pipe or a device is left alone, and a link that is
    // changed after the check makes no difference.
    let handle = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let pinned = format!("/proc/self/fd/{}", handle.as_raw_fd());
    let (real, metadata) = (fs::read_link(&pinned)?, fs::metadata(&pinned)?);
    if !roots.iter().any(|root| real.starts_with(root)) {
        return Err(io::Error::other(
            "it lies outside the folders that are shown",
        ));
    }
    if !metadata.is_file() {
        return Err(io::Error::other("it is no regular file"));
    }
    let mut bytes = Vec::new();
    File::open(&pinned)?.take(limit).read_to_end(&mut bytes)?;
    let length = metadata.len();
    Ok(Excerpt { bytes, length })
}
