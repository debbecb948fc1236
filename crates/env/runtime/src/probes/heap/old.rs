//! The blocks that glibc allocated before the branch, which cannot be moved or protected.
//!
//! Its allocator does not run in a mutant, so nothing may change the chain of sizes that runs
//! through its heap, nor a block that the mutant has freed. Both are checked when the mutant ends.

use core::cell::Cell;

use env_protocol::place::PAGE;
use env_protocol::probes::{Caller, Misuse, MisuseKind, POISON};

use super::{ALIGNMENT, Caught, FREED, catch, changed, fill};
use crate::context::Registers;
use crate::memory;
use crate::state::Global;

/// The low bits of the word before a block, which is otherwise the size of its chunk.
const FLAGS: u64 = 7;
const IS_MAPPED: u64 = 2;
const MIN_CHUNK: u64 = 32;
/// So much of a freed block is poisoned.
const POISONED: u64 = 4096;
const POISON_WORD: u64 = u64::from_ne_bytes([POISON; 8]);

static FIRST_CHUNK: Global<Cell<u64>> = Global::zeroed();
/// Where the chain ended at the branch, once that is known.
static CHAIN_END: Global<Cell<Option<u64>>> = Global(Cell::new(None));

pub fn set_break(first_break: u64) {
    FIRST_CHUNK.set(first_break.wrapping_add(ALIGNMENT - 1) & !(ALIGNMENT - 1));
}

pub fn base_replay_moved() {
    CHAIN_END.set(None);
}

pub fn begin() {
    FREED.count.set(0);
    if CHAIN_END.get().is_none() {
        CHAIN_END.set(Some(walk(u64::MAX).0));
    }
}

/// The size of the chunk at this address, if it is a possible one.
fn chunk_size(chunk: u64) -> Option<u64> {
    let size = memory::read::<u64>(chunk.wrapping_add(8))? & !FLAGS;
    if size < MIN_CHUNK || !size.is_multiple_of(ALIGNMENT) {
        return None;
    }
    memory::read::<u8>(chunk.checked_add(size - 1)?).map(|_| size)
}

/// Follows the chain until it breaks or reaches `limit`. Returns that place, and the last chunk.
fn walk(limit: u64) -> (u64, u64) {
    let (mut chunk, mut last) = (FIRST_CHUNK.get(), 0);
    while chunk < limit
        && let Some(size) = chunk_size(chunk)
    {
        (last, chunk) = (chunk, chunk + size);
    }
    (chunk, last)
}

/// How many bytes of a block the program may use.
pub fn size(block: u64) -> Result<u64, Caught> {
    let head = memory::read::<u64>(block.wrapping_sub(8)).unwrap_or(0);
    let chunk = chunk_size(block.wrapping_sub(16)).filter(|_| block.is_multiple_of(ALIGNMENT));
    let Some(chunk) = chunk else {
        check()?;
        return Err(catch(MisuseKind::InvalidFree, block, &Misuse::default()));
    };
    if memory::read(block) == Some(POISON_WORD)
        && let Some(record) = freed().find(|record| record.block == block)
    {
        return Err(catch(MisuseKind::DoubleFree, block, &record));
    }
    Ok(chunk - if head & IS_MAPPED != 0 { 16 } else { 8 })
}

pub fn free(block: u64, caller: &Caller) -> Result<(), Caught> {
    let size = size(block)?;
    let record = Misuse {
        block,
        size,
        freed: *caller,
        ..Misuse::default()
    };
    if FREED.push(record) {
        fill(block, size.min(POISONED), POISON);
    }
    Ok(())
}

fn freed() -> impl Iterator<Item = Misuse> {
    FREED.all().iter().map(Cell::get)
}

pub fn check() -> Result<(), Caught> {
    let expected = CHAIN_END.get().unwrap_or(0);
    let (end, last) = walk(expected);
    // A thread that stood inside the allocator at the branch may have grown the heap.
    if end < expected || (end > expected && !end.is_multiple_of(PAGE)) {
        let about = Misuse {
            block: if last == 0 { 0 } else { last + 16 },
            size: if last == 0 { 0 } else { end - last - 8 },
            ..Misuse::default()
        };
        return Err(catch(MisuseKind::PastOverflow, end + 8, &about));
    }
    freed().try_for_each(
        |record| match changed(record.block, record.size.min(POISONED), POISON) {
            Some(address) => Err(catch(MisuseKind::PastUseAfterFree, address, &record)),
            None => Ok(()),
        },
    )
}

/// Puts a fault down to a pointer that was read from a freed block, if a register holds one.
pub fn explain(mut registers: Registers) -> Option<Caught> {
    let mut values = (0..16).map(|number| *registers.numbered(number));
    let pointer = values.find(|value| value.abs_diff(POISON_WORD) < 1 << 20)?;
    let about = match FREED.all() {
        [] => return None,
        [only] => only.get(),
        _ => Misuse::default(),
    };
    Some(catch(MisuseKind::UseAfterFree, pointer, &about))
}
