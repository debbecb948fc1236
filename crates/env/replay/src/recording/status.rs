//! What a call of the `stat` family said of a file.

use env_protocol::Role;
use zerocopy::FromBytes;

use super::Event;

pub(crate) struct Status {
    pub device: u64,
    pub inode: u64,
    pub mode: u32,
    pub size: u64,
    /// For a device's file: which device it is.
    pub special: u64,
}

impl Event {
    pub(crate) fn status(&self) -> Option<Status> {
        let written = self.piece(Role::Written)?;
        let word = |at: usize| Some(u64::read_from_prefix(written.get(8 * at..)?).ok()?.0);
        let device = |at| word(at).map(|it| libc::makedev(it as u32, (it >> 32) as u32));
        Some(match self.call()?.name() {
            "stat" | "lstat" | "fstat" | "newfstatat" => Status {
                device: word(0)?,
                inode: word(1)?,
                mode: word(3)? as u32 & 0xffff,
                special: word(5)?,
                size: word(6)?,
            },
            "statx" => Status {
                mode: (word(3)? >> 32) as u32 & 0xffff,
                inode: word(4)?,
                size: word(5)?,
                special: device(16)?,
                device: device(17)?,
            },
            _ => return None,
        })
    }

    /// As [`Self::status`], if the call asked about the descriptor in its first argument.
    pub(crate) fn status_of_descriptor(&self) -> Option<Status> {
        let names_no_path = self.piece(Role::Path).is_none_or(<[u8]>::is_empty);
        self.status().filter(|_| names_no_path)
    }
}
