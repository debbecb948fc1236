//! The program's mappings, in order of address. Only a base replay and its mutants keep this table.

use core::cell::Cell;
use core::ops::Range;

use linux_raw_sys::errno::ENOMEM;
use linux_raw_sys::general::__NR_mmap;
use zerocopy_derive::FromZeros;

use crate::port;
use crate::state::Global;
use crate::table::table;

#[derive(Clone, Copy, FromZeros)]
pub struct Region {
    pub start: u64,
    pub end: u64,
    pub protection: u32,
    /// Made since the snapshot, so that nothing in it has to be kept.
    pub fresh: bool,
}

table!(REGIONS: Cell<Region> = RESTORED[0]);
#[unsafe(link_section = ".restored")]
static COUNT: Global<Cell<usize>> = Global::zeroed();

impl Region {
    pub fn length(&self) -> u64 {
        self.end - self.start
    }

    fn joins(&self, next: &Self) -> bool {
        (self.end, self.protection, self.fresh) == (next.start, next.protection, next.fresh)
    }
}

fn all() -> &'static [Cell<Region>] {
    &REGIONS.items()[..COUNT.get()]
}

fn first_ending_after(address: u64) -> usize {
    all().partition_point(|region| region.get().end <= address)
}

pub fn at(address: u64) -> Option<Region> {
    let found = all().get(first_ending_after(address))?.get();
    (found.start <= address).then_some(found)
}

/// The parts of the regions that lie in a range. The table may change between them.
pub fn within(mut range: Range<u64>) -> impl Iterator<Item = Region> {
    core::iter::from_fn(move || {
        let found = all().get(first_ending_after(range.start))?.get();
        let (start, end) = (found.start.max(range.start), found.end.min(range.end));
        range.start = end;
        (start < end).then_some(Region {
            start,
            end,
            ..found
        })
    })
}

/// Leaves a range unmapped.
pub fn remove(range: Range<u64>) {
    let first = first_ending_after(range.start);
    let end = all().partition_point(|region| region.get().start < range.end);
    if range.is_empty() || first >= end {
        return;
    }
    let (mut below, mut above) = (all()[first].get(), all()[end - 1].get());
    (below.end, above.start) = (range.start, range.end);
    match (below.start < below.end, above.start < above.end) {
        (true, true) => replace(first..end, &[below, above]),
        (true, false) => replace(first..end, &[below]),
        (false, true) => replace(first..end, &[above]),
        (false, false) => replace(first..end, &[]),
    }
}

pub fn insert(mut new: Region) {
    remove(new.start..new.end);
    let place = first_ending_after(new.start);
    let mut replaced = place..place;
    if let Some(below) = all().get(place.wrapping_sub(1)).map(Cell::get)
        && below.joins(&new)
    {
        (new.start, replaced.start) = (below.start, place - 1);
    }
    if let Some(above) = all().get(place).map(Cell::get)
        && new.joins(&above)
    {
        (new.end, replaced.end) = (above.end, place + 1);
    }
    replace(replaced, &[new]);
}

fn replace(old: Range<usize>, new: &[Region]) {
    let (table, count) = (REGIONS.items(), COUNT.get());
    if count + new.len() > table.len() {
        port::broken(__NR_mmap, ENOMEM.into());
    }
    let shift = |from: usize| table[from + new.len() - old.len()].set(table[from].get());
    if new.len() > old.len() {
        (old.end..count).rev().for_each(shift);
    } else if new.len() < old.len() {
        (old.end..count).for_each(shift);
    }
    for (place, region) in table[old.start..].iter().zip(new) {
        place.set(*region);
    }
    COUNT.set(count + new.len() - old.len());
}
