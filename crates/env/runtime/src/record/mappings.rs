//! Calls that change the memory map.

use core::ops::Range;

use env_protocol::place::{RESERVED, overlaps};
use env_protocol::{Request, Role, flag};
use linux_raw_sys::errno::{EINVAL, ENOMEM};
use linux_raw_sys::general::*;

use super::backing::{self, Backed};
use super::calls::Attempt;
use super::descriptors;
use crate::port;
use crate::space::span;
use crate::sys::{self, READ_WRITE, error, sys, whole_pages};

const IPC_STAT: u32 = 2;
const SHM_RDONLY: u64 = 0o10000;
/// Where `struct shmid_ds`, as 64-bit words, holds the segment's size.
const SEGMENT_SIZE: usize = 6;

fn is_reserved(range: &Range<u64>) -> bool {
    overlaps(range, &RESERVED)
}

pub fn record(attempt: &mut Attempt) {
    let [address, length, third, fourth, ..] = attempt.head.args;
    let range = span(address, length);
    match attempt.head.number {
        __NR_mmap if fourth as u32 & MAP_FIXED == 0 || !is_reserved(&range) => map(attempt),
        __NR_shmat => attach(attempt),
        __NR_shmdt => detach(attempt),
        __NR_brk => {
            attempt.make();
            attempt.entry().end();
        }
        _ if is_reserved(&range) => attempt.refuse(error(ENOMEM)),
        __NR_mremap => remap(attempt),
        __NR_madvise => advise(attempt, range),
        number => {
            if attempt.make() == 0 {
                backing::change(range, (number != __NR_munmap).then_some(third as u32));
            }
            attempt.entry().end();
        }
    }
}

fn map(attempt: &mut Attempt) {
    let [_, length, protection, flags, descriptor, offset] = attempt.head.args;
    let (protection, flags, result) = (protection as u32, flags as u32, attempt.make());
    if sys::failed(result) {
        return attempt.entry().end();
    }
    let Range { start, end } = span(result as u64, length);
    backing::change(start..end, None);
    let shared = flags & MAP_SHARED != 0;
    let mut backed = Backed {
        start,
        end,
        protection,
        shared,
        file: [0; 2],
        offset,
    };
    let Some(status) = (flags & MAP_ANONYMOUS == 0)
        .then(|| sys::status(descriptor))
        .flatten()
    else {
        if shared {
            backing::add(backed);
        }
        return attempt.entry().end();
    };
    // Loaders map libraries in one of these two ways. Any other file is an input, and is stored.
    let is_code = !shared && (flags & MAP_DENYWRITE != 0 || protection & PROT_EXEC != 0);
    let is_named = is_code
        && port::ask(
            Request::Library,
            &[descriptor, start, end - start, offset, protection.into()],
        );
    attempt.head.flags |= flag::BACKED;
    let mut entry = attempt.entry();
    descriptors::log_path(&mut entry, descriptor as u32);
    if !is_named {
        let stored = (status.st_size as u64)
            .saturating_sub(offset)
            .min(end - start);
        entry.file(Role::Content, start, descriptor, offset, stored);
        backed.file = [status.st_dev, status.st_ino];
    }
    backing::add(backed);
    entry.end();
}

fn remap(attempt: &mut Attempt) {
    let [old, old_length, length, flags, target, _] = attempt.head.args;
    // A length of zero asks for a second view of the same pages, which plain memory cannot give.
    if old_length == 0 || (flags as u32 & MREMAP_FIXED != 0 && is_reserved(&span(target, length))) {
        return attempt.refuse(error(EINVAL));
    }
    let result = attempt.make();
    let mut entry = attempt.entry();
    if !sys::failed(result) {
        let Range { start, end } = span(result as u64, length);
        let backed = backing::within(span(old, old_length)).next();
        backing::change(span(old, old_length), None);
        backing::change(start..end, None);
        if let Some(backed) = backed.map(|backed| Backed {
            start,
            end,
            ..backed
        }) {
            backing::add(backed);
            backed.log(&mut entry, start + whole_pages(old_length)..end);
        }
    }
    entry.end();
}

fn advise(attempt: &mut Attempt, range: Range<u64>) {
    let (advice, length) = (attempt.head.args[2] as u32, range.end - range.start);
    attempt.head.result = match advice {
        // A replay of the child would still see the parent's pages.
        MADV_WIPEONFORK | MADV_GUARD_INSTALL => return attempt.refuse(error(EINVAL)),
        // The kernel would drop these pages at a time of its own choosing.
        MADV_FREE => sys!(__NR_madvise, range.start, length, MADV_DONTNEED),
        _ => attempt.make(),
    };
    let mut entry = attempt.entry();
    if attempt.head.result == 0 && sys::discards_pages(advice) {
        backing::within(range.clone()).for_each(|backed| backed.log(&mut entry, range.clone()));
    }
    entry.end();
}

fn attach(attempt: &mut Attempt) {
    let [segment, _, flags, ..] = attempt.head.args;
    let mut status = [0u64; 14];
    sys!(__NR_shmctl, segment, IPC_STAT, &raw mut status);
    attempt.head.args[5] = whole_pages(status[SEGMENT_SIZE]);
    let result = attempt.make();
    let mut entry = attempt.entry();
    if !sys::failed(result) {
        let Range { start, end } = span(result as u64, status[SEGMENT_SIZE]);
        let protection = if flags & SHM_RDONLY != 0 {
            PROT_READ
        } else {
            READ_WRITE
        };
        let backed = Backed {
            start,
            end,
            protection,
            shared: true,
            file: [0; 2],
            offset: 0,
        };
        backing::add(backed);
        backed.log(&mut entry, start..end);
    }
    entry.end();
}

fn detach(attempt: &mut Attempt) {
    let address = attempt.head.args[0];
    let end = backing::within(address..u64::MAX)
        .find(|backed| backed.start == address)
        .map_or(address, |backed| backed.end);
    attempt.head.args[5] = end - address;
    if attempt.make() == 0 {
        backing::change(address..end, None);
    }
    attempt.entry().end();
}
