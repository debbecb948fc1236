//! Mappings that have a file or shared memory behind them.
//!
//! A replay has only plain memory. So wherever the kernel would show a backed mapping's contents
//! afresh, the recording must hold them.

use core::cell::Cell;
use core::ops::Range;

use env_protocol::Role;
use env_protocol::place::PAGE;
use linux_raw_sys::general::{__NR_lseek, PROT_WRITE, SEEK_CUR};
use zerocopy::IntoBytes;
use zerocopy_derive::FromZeros;

use super::log::Entry;
use crate::state::Global;
use crate::sys::{self, READ_WRITE, sys, whole_pages};

/// Mappings past this many are recorded once, and not followed.
const FOLLOWED: usize = 4096;

#[derive(Clone, Copy, FromZeros)]
pub struct Backed {
    pub start: u64,
    pub end: u64,
    pub protection: u32,
    pub shared: bool,
    /// Device and inode, or zeros.
    pub file: [u64; 2],
    pub offset: u64,
}

static TABLE: Global<[Cell<Backed>; FOLLOWED]> = Global::zeroed();
static COUNT: Global<Cell<usize>> = Global::zeroed();

impl Backed {
    fn within(&self, range: &Range<u64>) -> Option<Self> {
        let (start, end) = (self.start.max(range.start), self.end.min(range.end));
        (start < end).then(|| Self {
            start,
            end,
            offset: self.offset + (start - self.start),
            ..*self
        })
    }

    /// Logs what part of the mapping holds now, for a replay to write whatever the protection.
    pub fn log(&self, entry: &mut Entry, range: Range<u64>) {
        let Some(part) = self.within(&range) else {
            return;
        };
        let first = part.start & !(PAGE - 1);
        let protect = |entry: &mut Entry, protection: u32| {
            let words = [whole_pages(part.end) - first, protection.into()];
            entry.bytes(Role::Protection, first, words.as_bytes());
        };
        protect(entry, READ_WRITE);
        entry.memory(Role::Content, part.start, part.end - part.start);
        protect(entry, part.protection);
    }
}

fn all() -> impl Iterator<Item = Backed> {
    TABLE.iter().take(COUNT.get()).map(Cell::get)
}

/// The parts of backed mappings that lie in a range.
pub fn within(range: Range<u64>) -> impl Iterator<Item = Backed> {
    all().filter_map(move |backed| backed.within(&range))
}

pub fn any_shared_and_writable() -> bool {
    all().any(|backed| backed.shared && backed.protection & PROT_WRITE != 0)
}

pub fn add(backed: Backed) {
    if let Some(place) = TABLE.get(COUNT.get()) {
        place.set(backed);
        COUNT.update(|count| count + 1);
    }
}

/// Gives a range a new protection, or with `None` forgets it.
pub fn change(range: Range<u64>, protection: Option<u32>) {
    for index in (0..COUNT.get()).rev() {
        let old = TABLE[index].get();
        let Some(inside) = old.within(&range) else {
            continue;
        };
        COUNT.update(|count| count - 1);
        TABLE[index].set(TABLE[COUNT.get()].get());
        let inside = protection.map(|protection| Backed {
            protection,
            ..inside
        });
        [
            old.within(&(0..range.start)),
            inside,
            old.within(&(range.end..u64::MAX)),
        ]
        .into_iter()
        .flatten()
        .for_each(add);
    }
}

/// Logs what a write to a file has changed in the process's shared mappings of it.
pub fn log_write(entry: &mut Entry, number: u32, args: &[u64; 6], count: u64) {
    let files = || all().filter(|backed| backed.shared && backed.file != [0; 2]);
    let Some(status) = files().next().and_then(|_| sys::status(args[0])) else {
        return;
    };
    for backed in files().filter(|backed| backed.file == [status.st_dev, status.st_ino]) {
        let own = || (sys!(__NR_lseek, args[0], 0, SEEK_CUR) as u64).saturating_sub(count);
        let offset = calltable::position(number, args).unwrap_or_else(own);
        let address = |offset: u64| {
            backed
                .start
                .saturating_add(offset.saturating_sub(backed.offset))
        };
        let written = address(offset)..address(offset.saturating_add(count));
        backed.log(entry, written);
    }
}
