//! Counting how often each branch goes each way, in code that was not built for it.
//!
//! A jump leads from the end of a block to a stub. That runs the displaced instructions, counts,
//! and jumps to where the branch would have gone.

use core::cell::Cell;

use env_protocol::place::COUNTS;
use env_protocol::probes::{INT3, Mapping, bucket};
use env_protocol::rewriting::{Branch, JUMP_BYTES, MAX_BRANCHES};

use super::stubs::{self, DETOURS, STUB_BYTES, Stub};
use super::{board, code, sites};
use crate::context::Registers;
use crate::memory;
use crate::state::Global;
use crate::sys::{self, READ_WRITE};

/// `inc word [address]`, without the address.
const INCREMENT: [u8; 4] = [0x66, 0xff, 0x04, 0x25];
const INCREMENT_BYTES: u8 = 8;
const SHORT_CONDITIONAL_JUMP: u8 = 0x70;
/// The counts of so many edges are looked at together.
const GROUP: usize = 8;

/// For each count up to 255, the bit of its bucket.
static BUCKET_BITS: [u8; 256] = {
    let (mut bits, mut count) = ([0; 256], 1);
    while count < 256 {
        bits[count] = 1 << (bucket(count as u8) - 1);
        count += 1;
    }
    bits
};

/// How many of the board's branches have their detour, and how many have a stub.
static DETOURED: Global<Cell<usize>> = Global::zeroed();
static BUILT: Global<Cell<usize>> = Global::zeroed();

pub fn start() {
    sys::map_zeros(COUNTS, MAX_BRANCHES as u64 * 4, READ_WRITE);
}

fn stub_address(area: u64, number: usize) -> u64 {
    area + DETOURS + number as u64 * STUB_BYTES
}

/// Visits the mapped ones of the board's branches from `first` on, with their numbers and addresses.
fn each(first: usize, mut visit: impl FnMut(&Mapping, usize, &Branch, u64)) {
    let was_writable = code::set_writable(true);
    for mapping in code::covered() {
        for (number, slot) in board().branches.items().iter().enumerate().skip(first) {
            let branch = slot.get();
            if let Some(address) = code::address_in(&mapping, branch.location) {
                visit(&mapping, number, &branch, address);
            }
        }
    }
    code::set_writable(was_writable);
}

fn build(stub_at: u64, number: usize, branch: &Branch, address: u64) -> Option<()> {
    let mut stub = Stub::at(stub_at);
    let displaced = branch.code.get(..branch.before.into())?;
    stub.put_moved(displaced, address, branch.relative_at)?;
    let first_way = branch.counted[0].min(1) * INCREMENT_BYTES + JUMP_BYTES as u8;
    stub.put(&[SHORT_CONDITIONAL_JUMP | branch.condition, first_way])?;
    let ways = [branch.length.into(), i64::from(branch.target)];
    for (way, distance) in ways.into_iter().enumerate() {
        if branch.counted[way] != 0 {
            let count = COUNTS as u32 + 2 * (2 * number + way) as u32;
            stub.put(&INCREMENT)?;
            stub.put(&count.to_le_bytes())?;
        }
        stub.put_jump(address.wrapping_add_signed(distance))?;
    }
    stub.write()
}

/// A block's `int3` stays, and gives way to the first of these bytes when it is hit.
fn replace(address: u64, bytes: &[u8]) {
    let kept = usize::from(memory::read(address) == Some(INT3));
    memory::write(address + kept as u64, &bytes[kept..JUMP_BYTES]);
}

pub fn put_in() {
    let all = board().branches.items().len();
    if DETOURED.get() == all {
        return;
    }
    each(DETOURED.replace(all), |mapping, number, branch, address| {
        let Some(stub) = stubs::make_area(mapping).map(|area| stub_address(area, number)) else {
            return;
        };
        if number >= BUILT.get() {
            build(stub, number, branch, address);
        }
        // A stub that could not be built is all zeros, as no other starts.
        if memory::read::<u64>(stub).is_some_and(|start| start != 0)
            && let Some(jump) = stubs::jump(address, stub)
        {
            replace(address, &jump);
        }
    });
    BUILT.set(all);
}

fn restore_code() {
    DETOURED.set(0);
    each(0, |_, _, branch, address| {
        if is_at(address) {
            replace(address, &branch.code);
        }
    });
}

pub fn take_out() {
    if DETOURED.get() > 0 {
        restore_code();
    }
}

/// Comes before the stubs go. It also gets code that a mutant had unmapped during a [`take_out`].
pub fn release() {
    if BUILT.replace(0) > 0 {
        restore_code();
    }
}

/// The branch of a mapping whose stub holds an address: the branch's address, and the stub's.
fn owner(mapping: &Mapping, inside: u64) -> Option<(u64, u64)> {
    let area = stubs::area_of(mapping)?;
    let number = (inside.checked_sub(area + DETOURS)? / STUB_BYTES) as usize;
    let branch = board().branches.items().get(number)?.get();
    let address = code::address_in(mapping, branch.location)?;
    Some((address, stub_address(area, number)))
}

/// Whether a detour starts at an address, whatever its first byte is now.
pub fn is_at(address: u64) -> bool {
    let leads_to_own_stub = || {
        let distance = memory::read::<i32>(address + 1)?;
        let to = (address + JUMP_BYTES as u64).wrapping_add_signed(distance.into());
        Some(owner(&code::holding(address)?, to)? == (address, to))
    };
    leads_to_own_stub().unwrap_or(false)
}

/// If a displaced instruction has faulted, puts the fault where that instruction belongs.
pub fn leave(registers: &mut Registers) {
    if let Some((address, stub)) = code::covered().find_map(|it| owner(&it, registers.rip)) {
        registers.rip = address + (registers.rip - stub);
        take_out();
    }
}

/// Logs the counts that are wanted, and clears them all.
pub fn report() {
    let groups = (2 * BUILT.get()).div_ceil(GROUP);
    // SAFETY: `start` has mapped room for the counts of all branches, and the program is stopped.
    let counts = unsafe { core::slice::from_raw_parts_mut(COUNTS as *mut [u16; GROUP], groups) };
    let seen = board().edges.as_chunks::<GROUP>().0;
    for (index, (group, seen)) in counts.iter_mut().zip(seen).enumerate() {
        if *group == [0; GROUP] {
            continue;
        }
        let group = core::mem::take(group).map(|count| count.min(255) as u8);
        let pairs = group.iter().zip(seen);
        let unseen = pairs.map(|(count, seen)| BUCKET_BITS[usize::from(*count)] & !seen.get());
        if unseen.fold(0, |all, bits| all | bits) != 0 {
            let edges = ((index * GROUP) as u64..).zip(group);
            (edges.filter(|(_, count)| *count != 0))
                .for_each(|(edge, count)| sites::report_edge(edge, count));
        }
    }
}

pub fn are_counted() -> bool {
    board().counts.get() != 0
}
