//! `stat` and its kin, whose sizes must agree with what a file's reads give.

use core::mem::offset_of;

use env_protocol::script::{Medium, NO_OBJECT, Status};
use linux_raw_sys::general::*;
use zerocopy::IntoBytes;

use super::call::{Answer, Call, Halt, fetch, give};
use super::content::Content;
use super::descriptors::{self, Open};
use super::paths::{self, Found};
use super::{buffers, file};
use crate::base_replay::script::Event;
use crate::memory;

const BLOCK_BYTES: u64 = 4096;

/// A call that asks for a status.
pub struct Question {
    /// Where the answer goes.
    address: u64,
    /// Whether it asks about the descriptor in its first argument, and not about a path.
    pub of_descriptor: bool,
}

fn sectors(size: u64) -> u64 {
    size.div_ceil(BLOCK_BYTES) * (BLOCK_BYTES / 512)
}

impl Question {
    pub fn of(call: &Call) -> Option<Self> {
        let names_no_path = || {
            memory::read::<u8>(call.args[1]).unwrap_or(0) == 0 && call.args[0] as i32 != AT_FDCWD
        };
        let (at, of_descriptor) = match call.number {
            __NR_fstat => (1, true),
            __NR_stat | __NR_lstat => (1, false),
            __NR_newfstatat => (2, names_no_path()),
            __NR_statx => (4, names_no_path()),
            _ => return None,
        };
        Some(Self {
            address: call.args[at],
            of_descriptor,
        })
    }

    fn open(&self, call: &Call) -> Result<Option<&'static Open>, Halt> {
        let open = self.of_descriptor.then(|| descriptors::get(call.args[0]));
        open.transpose()
    }

    /// Puts the file's present size into the answer that `event` has given.
    pub fn correct(&self, call: &Call, event: Event) -> Result<(), Halt> {
        let (size_at, blocks_at) = match call.number {
            __NR_statx => (offset_of!(statx, stx_size), offset_of!(statx, stx_blocks)),
            _ => (offset_of!(stat, st_size), offset_of!(stat, st_blocks)),
        };
        let open = self.open(call)?;
        let content = open.map_or_else(|| Content::new(event.note.file as u32, 0), Content::of);
        if call.step.is_some() && content.is_as_recorded() && open.is_none() {
            return Ok(());
        }
        let recorded = fetch(self.address + size_at as u64)?;
        let size = match open {
            Some(open) if open.medium() == Medium::File => file::size(call, open, Some(recorded))?,
            None if content.recorded.is_some() && content.is_steady() => {
                content.tell_size(call.number)?
            }
            _ => recorded,
        };
        if size != recorded {
            give(self.address + size_at as u64, &size)?;
            give(self.address + blocks_at as u64, &sectors(size))?;
        }
        Ok(())
    }

    /// The answer, where the recorded program never asked in this way.
    pub fn answer_afresh(&self, call: &Call) -> Answer {
        let mut is_folder = self.open(call)?.is_some_and(|open| open.is_folder.get());
        let (content, medium, size) = match self.open(call)? {
            Some(open) => (
                Content::of(open),
                open.medium(),
                file::size(call, open, None)?,
            ),
            None => match paths::find(call) {
                Found::File(key, object) => {
                    let content = Content::of_object(object, key);
                    (content, Medium::File, content.tell_size(call.number)?)
                }
                Found::Folder => {
                    is_folder = true;
                    (
                        Content::new(NO_OBJECT, paths::key(call)),
                        Medium::File,
                        BLOCK_BYTES,
                    )
                }
                _ => return paths::missing(call),
            },
        };
        let kind = match medium {
            _ if is_folder => S_IFDIR | S_IXUSR,
            Medium::File => S_IFREG,
            Medium::Stream => S_IFIFO,
            Medium::Datagrams => S_IFSOCK,
            Medium::Random => S_IFCHR,
        };
        let recorded = content.recorded.map(|file| file.status);
        let status = recorded.filter(|it| it.mode != 0).unwrap_or(Status {
            device: 1,
            inode: content.key >> 32,
            mode: (kind | 0o600).into(),
        });
        self.tell(call, status, size)
    }

    pub fn tell(&self, call: &Call, status: Status, size: u64) -> Answer {
        let (device, inode, mode) = (status.device, status.inode, status.mode);
        if call.number == __NR_statx {
            let mut words = [0u64; 32];
            words[0] = u64::from(STATX_BASIC_STATS) | BLOCK_BYTES << 32;
            words[2..7].copy_from_slice(&[1, mode << 32, inode, size, sectors(size)]);
            words[17] = (device >> 8 & 0xfff) | (device & 0xff | device >> 12 & !0xff) << 32;
            buffers::put(self.address, words.as_bytes())?;
        } else {
            let mut words = [0u64; 18];
            words[..4].copy_from_slice(&[device, inode, 1, mode]);
            words[6..9].copy_from_slice(&[size, BLOCK_BYTES, sectors(size)]);
            buffers::put(self.address, words.as_bytes())?;
        }
        Ok(0)
    }
}
