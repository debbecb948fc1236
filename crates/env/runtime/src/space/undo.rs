//! What a mutant has done to the memory map, so that it can be undone.
//!
//! Nothing that the snapshot holds is ever unmapped. It is moved aside, which copies no page, and
//! so costs little even in a sanitizer's huge and sparse shadow.

use core::cell::Cell;
use core::ops::Range;

use env_protocol::place::{PAGE, PARKED};
use linux_raw_sys::errno::EFAULT;
use linux_raw_sys::general::*;
use zerocopy_derive::FromZeros;

use super::pages;
use super::regions::{self, Region};
use crate::state::Global;
use crate::sys::{self, error, must, sys};
use crate::table::table;

#[derive(Clone, Copy, FromZeros)]
#[repr(u32)]
enum Change {
    Mapped = 0,
    /// It now lies at this address.
    Parked(u64),
    /// It had this protection.
    Protected(u32),
}

/// With the start and the length of its range.
#[derive(Clone, Copy, FromZeros)]
struct Entry(Change, u64, u64);

table!(LOG: Cell<Entry> = KEPT[0]);
static COUNT: Global<Cell<usize>> = Global::zeroed();
static PARKED_BYTES: Global<Cell<u64>> = Global::zeroed();

/// False if the log is full.
fn log(change: Change, range: Range<u64>) -> bool {
    let Some(place) = LOG.items().get(COUNT.get()) else {
        return false;
    };
    place.set(Entry(change, range.start, range.end - range.start));
    COUNT.update(|count| count + 1);
    true
}

pub fn mapped(range: Range<u64>) -> bool {
    log(Change::Mapped, range)
}

pub fn protected(region: Region) -> bool {
    log(
        Change::Protected(region.protection),
        region.start..region.end,
    )
}

/// Moves the snapshot's mappings out of a range. False if there is no room for them.
pub fn park(range: Range<u64>) -> bool {
    for region in regions::within(range).filter(|region| !region.fresh) {
        let place = PARKED.start + PARKED_BYTES.get();
        if region.length() > PARKED.end - place
            || !log(Change::Parked(place), region.start..region.end)
        {
            return false;
        }
        PARKED_BYTES.update(|bytes| bytes + region.length());
        shift(region.start, place, region.length());
        regions::remove(region.start..region.end);
    }
    true
}

/// The kernel moves one of its mappings at a time, and only it knows where they end.
fn shift(from: u64, to: u64, length: u64) {
    let flags = MREMAP_MAYMOVE | MREMAP_FIXED;
    let result = sys!(__NR_mremap, from, length, length, flags, to);
    if result == error(EFAULT) && length > PAGE {
        let half = length / PAGE / 2 * PAGE;
        shift(from, to, half);
        shift(from + half, to + half, length - half);
    } else {
        sys::require(__NR_mremap, result);
    }
}

pub fn all() {
    for entry in LOG.items()[..COUNT.replace(0)].iter().rev() {
        let Entry(change, start, length) = entry.get();
        match change {
            Change::Mapped => {
                sys!(__NR_munmap, start, length);
            }
            Change::Parked(place) => shift(place, start, length),
            Change::Protected(protection) => {
                pages::give_up(start..start + length);
                must!(__NR_mprotect, start, length, pages::guarded(protection));
            }
        }
    }
    PARKED_BYTES.set(0);
}
