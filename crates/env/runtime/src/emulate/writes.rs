//! What a mutant has written to files.

use core::cell::Cell;

use zerocopy_derive::FromZeros;

use super::buffers::Buffers;
use crate::memory;
use crate::state::Global;
use crate::table::table;

/// A write that goes on where the last one ended takes no new place.
const MOST_WRITES: usize = 1024;

/// A write, or a truncation.
#[derive(Clone, Copy, FromZeros)]
pub struct Written {
    file: u64,
    pub offset: u64,
    /// The file's size after it.
    pub size: u64,
    /// Where its bytes lie in [`BYTES`]. A truncation has none.
    start: u32,
    length: u32,
}

static WRITES: Global<[Cell<Written>; MOST_WRITES]> = Global::zeroed();
table!(BYTES: Cell<u8> = KEPT[3]);
#[unsafe(link_section = ".restored")]
static COUNT: Global<Cell<usize>> = Global::zeroed();
/// A bit for each file that has had a write for which there was no room. Some files share one.
#[unsafe(link_section = ".restored")]
static FORGOTTEN: Global<Cell<u64>> = Global::zeroed();

impl Written {
    pub fn bytes(&self) -> &'static [u8] {
        let cells = &BYTES.items()[self.start as usize..][..self.length as usize];
        // SAFETY: a cell has its content's layout, and these are not written again in this mutant.
        unsafe { core::slice::from_raw_parts(cells.as_ptr().cast(), cells.len()) }
    }
}

fn bit(file: u64) -> u64 {
    1 << (file >> 58)
}

/// The latest come first.
pub fn to(file: u64) -> impl Iterator<Item = Written> {
    let all = WRITES[..COUNT.get()].iter().rev().map(Cell::get);
    all.filter(move |written| written.file == file)
}

pub fn are_forgotten(file: u64) -> bool {
    FORGOTTEN.get() & bit(file) != 0
}

/// Keeps the first `count` bytes of the buffers. With none, it is a truncation at `offset`.
pub fn keep(file: u64, offset: u64, buffers: Buffers, count: u64, size: u64) {
    let index = COUNT.get();
    let last = WRITES.get(index.wrapping_sub(1)).map(Cell::get);
    let start = last.map_or(0, |last| last.start + last.length);
    let continued = last.filter(|last| {
        let adjoins = last.offset.saturating_add(last.length.into()) == offset;
        last.file == file && adjoins && last.length > 0 && count > 0
    });
    let index = index - usize::from(continued.is_some());
    let room = BYTES.items().get(start as usize..).unwrap_or_default();
    if index == MOST_WRITES || count > room.len() as u64 || are_forgotten(file) {
        return FORGOTTEN.update(|files| files | bit(file));
    }
    let mut to = room.as_ptr() as u64;
    for (address, length) in buffers.parts(0, count) {
        memory::copy(to, address, length);
        to += length;
    }
    let begun = continued.unwrap_or(Written {
        file,
        offset,
        size,
        start,
        length: 0,
    });
    WRITES[index].set(Written {
        size,
        length: begun.length + count as u32,
        ..begun
    });
    COUNT.set(index + 1);
}
