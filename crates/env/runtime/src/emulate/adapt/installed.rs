//! The files that belong to the new build, and not to the world: its libraries, the loader's cache,
//! and what `/proc/self` says of its memory. The host chooses and reads them.

use core::sync::atomic::Ordering::SeqCst;

use env_protocol::Request;
use env_protocol::script::{NO_OBJECT, Status};
use linux_raw_sys::errno::EINVAL;
use linux_raw_sys::general::*;

use crate::context::Context;
use crate::emulate::buffers::Buffers;
use crate::emulate::call::{Answer, Call, Halt, fail};
use crate::emulate::descriptors::{self, Open};
use crate::emulate::maps;
use crate::emulate::paths::{self, Found};
use crate::emulate::status::Question;
use crate::port::{self, channel};
use crate::sys::whole_pages;

/// The upper half of such a file's key. The lower half is the host's number for it.
const MARK: u64 = 0x1b7a_11ed << 32;

#[derive(Clone, Copy)]
struct File(u64);

fn reply<const N: usize>() -> [u64; N] {
    core::array::from_fn(|at| channel().words[at].load(SeqCst))
}

impl File {
    fn named_by(call: &Call, context: &Context) -> Option<Self> {
        let ask = |path: &[u8]| {
            let (address, length) = (path.as_ptr() as u64, path.len() as u64);
            let words = [call.number.into(), address, length, context.registers.rip];
            port::ask(Request::Find, &words)
        };
        (paths::find(call) == Found::Unknown && paths::with_whole(call, ask)?)
            .then(|| Self(reply::<1>()[0]))
    }

    fn at(descriptor: u64) -> Option<(Self, &'static Open)> {
        let open = descriptors::get(descriptor).ok()?;
        let number = open.file.get() ^ MARK;
        (number >> 32 == 0).then_some((Self(number), open))
    }

    /// With its size.
    fn status(self) -> (Status, u64) {
        port::ask(Request::Status, &[self.0]);
        let [device, inode, mode, size] = reply();
        let status = Status {
            device,
            inode,
            mode,
        };
        (status, size)
    }

    fn read(self, offset: u64, buffers: Buffers) -> u64 {
        let parts = buffers.parts(0, buffers.length);
        parts.fold(0, |count, (address, length)| {
            let offset = offset.saturating_add(count);
            port::ask(Request::Read, &[self.0, address, length, offset]);
            count + reply::<1>()[0]
        })
    }

    fn tell_status(self, call: &Call, question: &Question) -> Answer {
        let (status, size) = self.status();
        question.tell(call, status, size)
    }

    fn map(self, call: &mut Call) -> Answer {
        let [_, length, protection, flags, _, offset] = call.args;
        call.args[3] |= u64::from(MAP_ANONYMOUS);
        let address = maps::answer(call);
        call.args[3] = flags;
        let (address, length) = (address?, whole_pages(length));
        let words = [self.0, address as u64, length, offset, protection, flags];
        port::ask(Request::Library, &words);
        Ok(address)
    }

    fn seek(self, open: &Open, distance: u64, whence: u32) -> Answer {
        let base = match whence {
            SEEK_SET => 0,
            SEEK_CUR => open.position.get(),
            _ => self.status().1,
        };
        match base.wrapping_add(distance) as i64 {
            position @ 0.. => Ok(position),
            _ => fail(EINVAL),
        }
    }
}

pub fn is_open_at(descriptor: u64) -> bool {
    File::at(descriptor).is_some()
}

fn read(call: &Call, file: File, open: &Open) -> Result<u64, Halt> {
    let position = calltable::position(call.number, &call.args);
    let buffers = Buffers::of(call.number, call.args)?;
    let count = file.read(position.unwrap_or(open.position.get()), buffers);
    if position.is_none() {
        open.position.update(|position| position + count);
    }
    Ok(count)
}

/// `None` if the call concerns no such file.
pub fn answer(call: &mut Call, context: &Context) -> Option<Answer> {
    let [first, second, third, fourth, fifth, _] = call.args;
    let is_new = call.precedent().is_none();
    let named = |call: &Call| is_new.then(|| File::named_by(call, context))?;
    Some(match call.number {
        __NR_open | __NR_openat => {
            let flags = descriptors::flags_of(call.number, &call.args);
            (flags & (O_ACCMODE | O_CREAT | O_DIRECTORY) == O_RDONLY).then_some(())?;
            call.found = Found::File(MARK | File::named_by(call, context)?.0, NO_OBJECT);
            descriptors::lowest_free(0).map(|descriptor| descriptor as i64)
        }
        __NR_read | __NR_pread64 | __NR_readv | __NR_preadv => {
            let (file, open) = File::at(first)?;
            read(call, file, open).map(|count| count as i64)
        }
        __NR_mmap if fourth as u32 & MAP_ANONYMOUS == 0 => File::at(fifth)?.0.map(call),
        __NR_lseek => {
            let (file, open) = File::at(first)?;
            file.seek(open, second, third as u32)
        }
        __NR_access | __NR_faccessat | __NR_faccessat2 => named(call).map(|_| Ok(0))?,
        __NR_readlink => Ok(named(call)?.read(0, Buffers::one(second, third)) as i64),
        __NR_readlinkat => Ok(named(call)?.read(0, Buffers::one(third, fourth)) as i64),
        _ => {
            let question = Question::of(call)?;
            let file = match question.of_descriptor {
                true => File::at(first)?.0,
                false => named(call)?,
            };
            file.tell_status(call, &question)
        }
    })
}
