//! The program's address space in a replay: changing it, and putting it back after a mutant.

pub mod pages;
pub mod regions;
mod spare;
mod undo;

use core::cell::Cell;
use core::ops::Range;

use env_protocol::place::{BASE_REPLAY, PAGE, RESERVED, overlaps};
use linux_raw_sys::errno::ENOMEM;
use linux_raw_sys::general::*;
use regions::Region;
pub use spare::{SPARE_BYTES, grow_heap, shrink_heap};

use crate::state::{Global, is_base_replay};
use crate::sys::{self, error, sys, whole_pages};

/// Up to this many bytes are cheaper to clear than to map anew.
const CLEARED_IN_PLACE: u64 = 64 * PAGE;

/// Whether there is a snapshot to go back to.
static HELD: Global<Cell<bool>> = Global::zeroed();

pub fn span(address: u64, length: u64) -> Range<u64> {
    address..address.saturating_add(whole_pages(length))
}

/// Whether any of a range is the runtime's.
pub fn is_reserved(range: &Range<u64>) -> bool {
    overlaps(range, &RESERVED) || overlaps(range, &BASE_REPLAY)
}

pub fn is_free(range: Range<u64>) -> bool {
    regions::within(range).next().is_none()
}

pub fn is_mapped(range: Range<u64>) -> bool {
    let mapped = regions::within(range.clone()).map(|region| region.length());
    mapped.sum::<u64>() == range.end - range.start
}

/// Takes a snapshot. `heap_room` is free, and starts at the heap's end.
pub fn hold(heap_room: Range<u64>) {
    spare::reserve(heap_room);
    HELD.set(true);
    pages::watch();
}

pub fn restore() {
    undo::all();
    spare::restore();
    pages::restore();
}

/// Forgets the snapshot, if there is one. Memory must be as it was then.
pub fn release() {
    if HELD.replace(false) {
        spare::release();
        pages::forget();
    }
}

/// Enters a mapping that the kernel has just made.
pub fn note(range: Range<u64>, protection: u32) {
    if is_base_replay() && !range.is_empty() {
        regions::insert(Region {
            start: range.start,
            end: range.end,
            protection,
            fresh: HELD.get(),
        });
    }
}

/// Enters a mapping that the kernel has just moved or resized.
pub fn note_move(old: Range<u64>, new: Range<u64>, old_is_kept: bool) {
    if let Some(region) = is_base_replay().then(|| regions::at(old.start)).flatten() {
        if !old_is_kept {
            regions::remove(old);
        }
        note(new, region.protection);
    }
}

/// Puts zeros in place of whatever a range held.
pub fn map(address: u64, length: u64, protection: u32) -> i64 {
    let range = span(address, length);
    spare::disturb(&range);
    if HELD.get() && !(undo::park(range.clone()) && undo::mapped(range.clone())) {
        return error(ENOMEM);
    }
    let result = sys::map_zeros(address, length, protection);
    if !sys::failed(result) {
        note(range, protection);
    }
    result
}

pub fn unmap(address: u64, length: u64) -> i64 {
    let range = span(address, length);
    spare::disturb(&range);
    if HELD.get() && !undo::park(range.clone()) {
        return error(ENOMEM);
    }
    let result = sys!(__NR_munmap, address, length);
    if result == 0 && is_base_replay() {
        regions::remove(range);
    }
    result
}

pub fn protect(address: u64, length: u64, protection: u32) -> i64 {
    if !is_base_replay() {
        return sys!(__NR_mprotect, address, length, protection);
    }
    spare::disturb(&span(address, length));
    for region in regions::within(span(address, length)) {
        let watched = HELD.get() && !region.fresh;
        if region.protection == protection {
            continue;
        }
        if watched && !undo::protected(region) {
            return error(ENOMEM);
        }
        let real = match watched {
            true => pages::guarded(protection),
            false => protection,
        };
        let result = sys!(__NR_mprotect, region.start, region.length(), real);
        if result != 0 {
            return result;
        }
        regions::insert(Region {
            protection,
            ..region
        });
    }
    0
}

/// Turns what is mapped in a range into zeros.
pub fn discard(address: u64, length: u64) {
    if !HELD.get() {
        sys!(__NR_madvise, address, length, MADV_DONTNEED);
        return;
    }
    for region in regions::within(span(address, length)) {
        if region.fresh {
            sys!(__NR_madvise, region.start, region.length(), MADV_DONTNEED);
        } else if region.protection & PROT_WRITE != 0 && region.length() <= CLEARED_IN_PLACE {
            crate::memory::clear(region.start, region.length());
        } else {
            map(region.start, region.length(), region.protection);
        }
    }
}
