//! The pages past the heap's end, which stay in memory from one mutant to the next.
//!
//! A fault on a new page costs many times as much as clearing it. So these pages are not
//! unmapped, but cleared and made inaccessible. To the program they are free addresses, and a stray
//! access there still faults.

use core::cell::Cell;
use core::ops::Range;

use env_protocol::place::overlaps;
use linux_raw_sys::general::*;
use zerocopy_derive::FromZeros;

use super::regions;
use crate::memory;
use crate::state::Global;
use crate::sys::{self, READ_WRITE, must, sys};

/// It bounds the cost of clearing pages that the heap has gained and never touched.
pub const SPARE_BYTES: u64 = 2 << 20;

#[derive(FromZeros)]
struct Spare {
    start: Cell<u64>,
    end: Cell<u64>,
    /// The heap has the pages up to here.
    used: Cell<u64>,
    /// The mutant has changed a mapping here by other means, so they are like any other addresses.
    is_disturbed: Cell<bool>,
}

static SPARE: Global<Spare> = Global::zeroed();

/// `room` is free, and starts at the heap's end.
pub fn reserve(room: Range<u64>) {
    let length = room.end - room.start;
    let is_reserved = length > 0 && !sys::failed(sys::map_zeros(room.start, length, PROT_NONE));
    SPARE.start.set(room.start);
    SPARE.used.set(room.start);
    SPARE
        .end
        .set(if is_reserved { room.end } else { room.start });
    SPARE.is_disturbed.set(false);
}

pub fn release() {
    let (start, end) = (SPARE.start.get(), SPARE.end.get());
    if start < end {
        must!(__NR_munmap, start, end - start);
    }
    reserve(0..0);
}

/// Comes before any change to the map but the heap's own.
pub fn disturb(range: &Range<u64>) {
    if overlaps(range, &(SPARE.start.get()..SPARE.end.get())) {
        SPARE.is_disturbed.set(true);
    }
}

/// Splits a range into what lies below the spare pages, among them, and above them.
fn split(range: Range<u64>) -> [Range<u64>; 3] {
    let [start, end] = if SPARE.is_disturbed.get() {
        [range.start; 2]
    } else {
        [&SPARE.start, &SPARE.end].map(|it| it.get().max(range.start).min(range.end))
    };
    [range.start..start, start..end, end..range.end]
}

/// Makes a change to each range that is not empty, until one fails.
fn on_each(ranges: [Range<u64>; 2], change: impl Fn(u64, u64) -> i64) -> i64 {
    let ranges = ranges.into_iter().filter(|it| !it.is_empty());
    let mut results = ranges.map(|it| change(it.start, it.end - it.start));
    results.find(|result| sys::failed(*result)).unwrap_or(0)
}

/// Adds zeros at the heap's end.
pub fn grow_heap(range: Range<u64>) -> i64 {
    let [below, among, above] = split(range);
    if !among.is_empty() {
        let result = sys!(
            __NR_mprotect,
            among.start,
            among.end - among.start,
            READ_WRITE
        );
        if result != 0 {
            return result;
        }
        SPARE.used.set(among.end);
        super::note(among, READ_WRITE);
    }
    on_each([below, above], |at, length| {
        super::map(at, length, READ_WRITE)
    })
}

pub fn shrink_heap(range: Range<u64>) -> i64 {
    let [below, among, above] = split(range);
    if !among.is_empty() {
        take_back(among.start);
        regions::remove(among);
    }
    on_each([below, above], super::unmap)
}

fn take_back(from: u64) {
    let length = SPARE.used.replace(from) - from;
    if length > 0 {
        memory::clear(from, length);
        must!(__NR_mprotect, from, length, PROT_NONE);
    }
}

/// Comes after the mutant's other changes to the map have been undone.
pub fn restore() {
    if SPARE.is_disturbed.get() {
        let room = SPARE.start.get()..SPARE.end.get();
        release();
        reserve(room);
    } else {
        take_back(SPARE.start.get());
    }
}
