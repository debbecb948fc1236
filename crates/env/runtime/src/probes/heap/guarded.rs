//! The blocks that a mutant allocates. Each ends at a protected page, and is protected for good
//! once it is freed: no address is used twice in a mutant.

use core::cell::Cell;

use env_protocol::place::PAGE;
use env_protocol::probes::{Caller, HEAP, Misuse, MisuseKind};
use linux_raw_sys::general::{__NR_mprotect, PROT_NONE};

use super::{ALIGNMENT, BLOCKS, Caught, Records, catch, changed, fill};
use crate::memory;
use crate::state::Global;
use crate::sys::{self, READ_WRITE, sys, whole_pages};

const GUARDED: u64 = HEAP.start + (1 << 30);
/// Blocks past the limits lie here side by side, each after its size, and are never freed.
const PLAIN: u64 = HEAP.end - PLAIN_BYTES;
const PLAIN_BYTES: u64 = 256 << 20;
/// The most guarded memory in use at once.
const MAX_BYTES: u64 = 512 << 20;
/// Each takes two of the 65,530 mappings that a process may have.
const MAX_LIVE: u64 = 20_000;
/// Fills the bytes that alignment leaves between a block and its protected page, and some before it.
const CANARY: u8 = 0xab;

/// How much of each area has been handed out.
static GUARDED_USED: Global<Cell<u64>> = Global::zeroed();
static PLAIN_USED: Global<Cell<u64>> = Global::zeroed();
/// The number of guarded blocks in use, and their bytes.
static LIVE: Global<Cell<(u64, u64)>> = Global(Cell::new((0, 0)));

fn is_freed(record: &Misuse) -> bool {
    record.freed.rsp != 0
}

/// The start and the end of a block's pages.
fn pages(record: &Misuse) -> (u64, u64) {
    let end = record.block.saturating_add(record.size.max(1));
    (record.block & !(PAGE - 1), whole_pages(end))
}

/// The addresses and lengths of a block's canaries.
fn canaries(record: &Misuse) -> [(u64, u64); 2] {
    let (start, end) = pages(record);
    let before = (record.block - start).min(ALIGNMENT);
    let after = record.block.saturating_add(record.size);
    [(after, end - after), (record.block - before, before)]
}

/// Zero if there is no memory. `alignment` is a power of two.
pub fn allocate(size: u64, alignment: u64, caller: &Caller) -> u64 {
    let (count, bytes) = LIVE.get();
    if size > MAX_BYTES - bytes || alignment > MAX_BYTES {
        return 0;
    }
    let lowest = GUARDED + GUARDED_USED.get() + PAGE;
    let room = size.max(1).next_multiple_of(alignment);
    let limit = (lowest + room).next_multiple_of(alignment.max(PAGE));
    let record = Misuse {
        block: limit - room,
        size,
        allocated: *caller,
        ..Misuse::default()
    };
    let (start, end) = pages(&record);
    if count >= MAX_LIVE
        || end + PAGE > PLAIN
        || BLOCKS.all().len() == Records::MAX
        || sys::failed(sys::map_zeros(start, end - start, READ_WRITE))
    {
        return allocate_plain(size, alignment);
    }
    GUARDED_USED.set(end - GUARDED);
    if !BLOCKS.push(record) {
        return 0;
    }
    LIVE.set((count + 1, bytes + size));
    for (address, length) in canaries(&record) {
        fill(address, length, CANARY);
    }
    record.block
}

fn allocate_plain(size: u64, alignment: u64) -> u64 {
    let used = PLAIN_USED.get();
    let block = (PLAIN + used + 8).next_multiple_of(alignment);
    if block + size > HEAP.end
        || (used == 0 && sys::failed(sys::map_zeros(PLAIN, PLAIN_BYTES, READ_WRITE)))
    {
        return 0;
    }
    PLAIN_USED.set(block + size - PLAIN);
    memory::write(block - 8, &size);
    block
}

/// The block that starts here, if it is in use.
fn live(block: u64) -> Result<&'static Cell<Misuse>, Caught> {
    let Some(cell) = nearest(block) else {
        return Err(catch(MisuseKind::InvalidFree, block, &Misuse::default()));
    };
    match cell.get() {
        record if record.block != block => Err(catch(MisuseKind::InvalidFree, block, &record)),
        record if is_freed(&record) => Err(catch(MisuseKind::DoubleFree, block, &record)),
        _ => Ok(cell),
    }
}

pub fn size(block: u64) -> Result<u64, Caught> {
    match block {
        PLAIN.. => Ok(memory::read(block - 8).unwrap_or(0)),
        _ => Ok(live(block)?.get().size),
    }
}

pub fn free(block: u64, caller: &Caller) -> Result<(), Caught> {
    if block >= PLAIN {
        return Ok(());
    }
    let cell = live(block)?;
    let record = cell.get();
    check_canaries(&record)?;
    cell.set(Misuse {
        freed: *caller,
        ..record
    });
    let ((count, bytes), (start, end)) = (LIVE.get(), pages(&record));
    LIVE.set((count.saturating_sub(1), bytes.saturating_sub(record.size)));
    if sys::failed(sys::map_zeros(start, end - start, PROT_NONE)) {
        sys!(__NR_mprotect, start, end - start, PROT_NONE);
    }
    Ok(())
}

fn check_canaries(record: &Misuse) -> Result<(), Caught> {
    let mut canaries = canaries(record).into_iter();
    match canaries.find_map(|(address, length)| changed(address, length, CANARY)) {
        Some(address) => Err(catch(MisuseKind::PastOverflow, address, record)),
        None => Ok(()),
    }
}

pub fn check() -> Result<(), Caught> {
    let records = BLOCKS.all().iter().map(Cell::get);
    records
        .filter(|record| !is_freed(record))
        .try_for_each(|record| check_canaries(&record))
}

fn nearest(address: u64) -> Option<&'static Cell<Misuse>> {
    if !(GUARDED..PLAIN).contains(&address) {
        return None;
    }
    let blocks = BLOCKS.all();
    let after = blocks.partition_point(|cell| cell.get().block <= address);
    let distance = |cell: &&Cell<Misuse>| {
        let Misuse { block, size, .. } = cell.get();
        (block.saturating_sub(address)).max(address.saturating_sub(block.saturating_add(size)))
    };
    let around = blocks.iter().skip(after.saturating_sub(1)).take(2);
    around.min_by_key(distance)
}

/// Puts a fault down to the nearest block, as one of two kinds of misuse.
pub fn explain(address: u64, outside: MisuseKind, freed: MisuseKind) -> Option<Caught> {
    let record = nearest(address)?.get();
    let (start, end) = pages(&record);
    let kind = match (is_freed(&record), (start..end).contains(&address)) {
        (true, true) => freed,
        // The program itself has protected its block.
        (false, true) => return None,
        (_, false) => outside,
    };
    Some(catch(kind, address, &record))
}

pub fn release() {
    for (start, used) in [(GUARDED, GUARDED_USED.take()), (PLAIN, PLAIN_USED.take())] {
        if used != 0 {
            let length = if start == PLAIN { PLAIN_BYTES } else { used };
            sys::map_zeros(start, length, PROT_NONE);
        }
    }
    BLOCKS.count.set(0);
    LIVE.take();
}
