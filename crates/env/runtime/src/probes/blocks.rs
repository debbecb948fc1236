//! Block coverage: an `int3` at the start of each block that is wanted, removed at its first hit.
//!
//! The code itself says which are planted. So whatever a fork or a restore does to it, an `int3`
//! that is no longer wanted costs one trap and is not reported.

use core::cell::Cell;

use env_protocol::cells::Slot;
use env_protocol::place::PAGE;
use env_protocol::probes::{Alarm, Block, Entry, INT3, Mapping, Watch, mix};

use super::code::{self, CodeWriter};
use super::stubs::JUMP;
use super::{IN_MUTANT, alarms, board, detours, log, watch};
use crate::context::Registers;
use crate::memory;
use crate::state::Global;

const EVERYWHERE: [u32; 2] = [0, u32::MAX];
/// So many blocks on each side of a stretch help to show that its code is still the file's.
const WITNESSES: usize = 8;

/// The board's epoch when this process last planted.
static PLANTED: Global<Cell<u32>> = Global::zeroed();
/// The first and the last location at which the code may differ from what the board asked for then.
static STALE: Global<Cell<Option<[u32; 2]>>> = Global(Cell::new(None));
static HASH: Global<Cell<u64>> = Global::zeroed();
/// After a timeout every block is planted again. Of those that are then hit, the one with the
/// shallowest stack is in the function that holds the loop, wherever the timeout struck.
static SEEKS_LOOP: Global<Cell<bool>> = Global::zeroed();
static SHALLOWEST: Global<Cell<Option<Registers>>> = Global(Cell::new(None));
/// The address of the alarm whose `int3` is out, so that its function can run.
static DISARMED: Global<Cell<Option<u64>>> = Global(Cell::new(None));

fn blocks_of(mapping: &Mapping) -> &'static [Slot<Block>] {
    let [start, end] = mapping.blocks.map(|index| index as usize);
    board().blocks.items().get(start..end).unwrap_or_default()
}

fn address_of(block: &Block, mapping: &Mapping) -> u64 {
    let offset = block.location.wrapping_sub(mapping.location);
    mapping.address.wrapping_add(offset.into())
}

/// Passes each block to `visit`, with its address and the byte that lies there, until that says no.
fn each(
    mapping: &Mapping,
    blocks: &[Slot<Block>],
    mut visit: impl FnMut(Block, u64, u8) -> bool,
) -> bool {
    let mut readable = u64::MAX;
    blocks.iter().map(Slot::get).all(|block| {
        let address = address_of(&block, mapping);
        if address / PAGE != readable && memory::read::<u8>(address).is_none() {
            return false;
        }
        readable = address / PAGE;
        // SAFETY: the page has just been read, and nothing else runs that could unmap it.
        let byte = unsafe { (address as *const u8).read_volatile() };
        visit(block, address, byte)
    })
}

/// What lies at the start of a block without its `int3`.
fn first_byte(block: &Block, address: u64) -> u8 {
    match detours::is_at(address) {
        true => JUMP,
        false => block.original,
    }
}

pub fn plant(mapping: &Mapping) {
    plant_between(mapping, EVERYWHERE);
}

fn plant_between(mapping: &Mapping, [first, last]: [u32; 2]) {
    let blocks = blocks_of(mapping);
    let start = blocks.partition_point(|it| it.get().location < first);
    let end = blocks.partition_point(|it| it.get().location <= last);
    if start >= end {
        return;
    }
    let blocks = &blocks[start.saturating_sub(WITNESSES)..blocks.len().min(end + WITNESSES)];
    let all = SEEKS_LOOP.get() || matches!(watch(), Watch::All | Watch::Trace);
    let is_wanted = |block: &Block| match block.alarm {
        0 => all || block.seen == 0,
        // A debugger would take the trap for the program's own.
        _ => !crate::replay::is_debugged(),
    };
    let mut differs = false;
    // The program may have put something else there.
    let intact = each(mapping, blocks, |block, address, byte| {
        differs |= (byte == INT3) != is_wanted(&block);
        byte == INT3 || byte == block.original || byte == first_byte(&block, address)
    });
    if intact && differs {
        let mut writer = CodeWriter::default();
        each(mapping, blocks, |block, address, byte| {
            match (is_wanted(&block), byte == INT3) {
                (true, false) => writer.write(address, INT3),
                (false, true) => writer.write(address, first_byte(&block, address)),
                _ => true,
            }
        });
    }
}

fn mark_stale([first, last]: [u32; 2]) {
    let [from, to] = STALE.get().unwrap_or([first, last]);
    STALE.set(Some([from.min(first), to.max(last)]));
}

fn plant_all() {
    forget();
    replant();
}

/// Does what the board has asked for since last time.
pub fn follow() {
    if PLANTED.get() != board().epoch.get() {
        replant();
    }
}

/// As `follow`, and puts back what has been hit and is still wanted.
pub fn replant() {
    let (epoch, [changed_in, first, last]) = (board().epoch.get(), board().changed.get());
    match epoch.wrapping_sub(PLANTED.replace(epoch)) {
        0 => {}
        1 if changed_in == epoch => mark_stale([first, last]),
        _ => forget(),
    }
    if let Some(stale) = STALE.take() {
        code::mapped().for_each(|mapping| plant_between(&mapping, stale));
    }
}

pub fn forget() {
    mark_stale(EVERYWHERE);
}

/// Handles an `int3` that has just run. False if it is the program's own.
pub fn hit(registers: &mut Registers) -> bool {
    let address = registers.rip.wrapping_sub(1);
    let Some(slot) = at(address).filter(|_| memory::read(address) == Some(INT3)) else {
        return false;
    };
    let block = slot.get();
    if !CodeWriter::default().write(address, first_byte(&block, address)) {
        crate::port::broken(0, 0);
    }
    registers.rip = address;
    if let Some(alarm) = Alarm::from_number(block.alarm.into()) {
        if DISARMED.get() != Some(address) {
            rearm();
        }
        DISARMED.set(Some(address));
        if IN_MUTANT.get() {
            alarms::raised(alarm, registers);
        }
        return true;
    }
    if SEEKS_LOOP.get() && SHALLOWEST.get().is_none_or(|old| registers.rsp > old.rsp) {
        SHALLOWEST.set(Some(*registers));
    }
    let report = || log::coverage(Entry::Block, block.location.into());
    match watch() {
        Watch::New | Watch::Unseen if block.seen != 0 => return true,
        Watch::New if report() => {
            slot.set(Block { seen: 1, ..block });
            // The parent of a fork has yet to remove it.
            let epoch = board().epoch.get();
            board().epoch.set(epoch.wrapping_add(1));
            if PLANTED.get() == epoch {
                PLANTED.set(epoch.wrapping_add(1));
            }
            return true;
        }
        Watch::Trace => HASH.set(mix(HASH.get(), block.location.into())),
        _ => _ = report(),
    }
    mark_stale([block.location; 2]);
    true
}

/// Puts back the `int3` of the last alarm, whose function has begun to run.
pub fn rearm() {
    if let Some(address) = DISARMED.take()
        && at(address).is_some_and(|slot| memory::read(address) == Some(slot.get().original))
    {
        CodeWriter::default().write(address, INT3);
    }
}

fn at(address: u64) -> Option<&'static Slot<Block>> {
    let mapping = code::holding(address)?;
    let blocks = blocks_of(&mapping);
    let found = blocks.binary_search_by_key(&address, |slot| address_of(&slot.get(), &mapping));
    blocks.get(found.ok()?)
}

/// The hash of the blocks that were traced since last time.
pub fn take_hash() -> u64 {
    HASH.take()
}

/// Whether a mutant is running past its timeout, to show which function holds its loop.
pub fn seeks_loop() -> bool {
    SEEKS_LOOP.get()
}

/// False if it has started already.
pub fn start_seeking_loop() -> bool {
    let new = !SEEKS_LOOP.replace(true);
    if new {
        plant_all();
    }
    new
}

pub fn end_seeking_loop() -> Option<Registers> {
    if SEEKS_LOOP.take() {
        plant_all();
    }
    SHALLOWEST.take()
}
