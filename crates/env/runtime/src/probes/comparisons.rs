//! Logging the operands of the comparisons that the host has put on the board.
//!
//! Each has an `int3` for as long as a mutant runs, or until it has been hit often enough. Its
//! instruction runs in a stub, so the `int3` can stay.

use core::cell::Cell;

use env_protocol::cells::Slot;
use env_protocol::probes::{Entry, INT3, Mapping};
use env_protocol::rewriting::{
    COMPARED_BYTES, Compared, Comparison, Form, Holder, NEXT_INSTRUCTION, NO_REGISTER, Operand,
};
use zerocopy::IntoBytes;

use super::stubs::{self, Stub};
use super::{board, code, log};
use crate::context::{Context, Registers};
use crate::memory;
use crate::state::Global;

/// Where `xmm0` lies in a frame's floating-point area.
const VECTORS: u64 = 160;
/// An argument outside this range is no pointer, and is not worth a fault.
const POINTERS: core::ops::Range<u64> = 0x1_0000..1 << 47;

static IS_READING: Global<Cell<bool>> = Global::zeroed();

fn all() -> &'static [Slot<Comparison>] {
    board().comparisons.items()
}

pub fn are_wanted() -> bool {
    !all().is_empty()
}

/// Whether a fault in a copy comes from looking at operands, and so is not the program's.
pub fn is_reading() -> bool {
    IS_READING.get()
}

fn each(mut visit: impl FnMut(&Mapping, &Slot<Comparison>, u64)) {
    for mapping in code::covered() {
        let first = all().partition_point(|it| it.get().location < mapping.location);
        for slot in &all()[first..] {
            let Some(address) = code::address_in(&mapping, slot.get().location) else {
                break;
            };
            visit(&mapping, slot, address);
        }
    }
}

/// The code must be writable.
pub fn plant() {
    each(|mapping, slot, address| {
        let comparison = slot.get();
        let is_planted = stubs::make_area(mapping).is_some()
            && memory::read(address) == Some(comparison.original)
            && memory::write(address, &INT3);
        let hits_left = if is_planted { board().hits.get() } else { 0 };
        slot.set(Comparison {
            hits_left,
            ..comparison
        });
    });
}

fn unplant(slot: &Slot<Comparison>, address: u64) {
    let comparison = slot.get();
    if comparison.hits_left > 0 {
        memory::write(address, &comparison.original);
        slot.set(Comparison {
            hits_left: 0,
            ..comparison
        });
    }
}

pub fn remove() {
    each(|_, slot, address| unplant(slot, address));
}

/// Handles an `int3` that has just run. False if it is no comparison's.
pub fn hit(context: &mut Context) -> bool {
    let address = context.registers.rip.wrapping_sub(1);
    let found = code::holding(address).and_then(|mapping| {
        let location = mapping.location + (address - mapping.address) as u32;
        let number = all().binary_search_by_key(&location, |it| it.get().location);
        Some((number.ok()?, stubs::area_of(&mapping)?))
    });
    let Some((number, stub)) = found.filter(|(number, _)| all()[*number].get().hits_left > 0)
    else {
        return false;
    };
    let (slot, comparison) = (&all()[number], all()[number].get());
    let next = address + u64::from(comparison.length);
    IS_READING.set(true);
    let goes_on = log_operands(context, &comparison, number, next).is_some()
        && comparison.hits_left > 1
        && run_in_stub(&mut context.registers, &comparison, address, stub).is_some();
    IS_READING.set(false);
    if goes_on {
        slot.set(Comparison {
            hits_left: comparison.hits_left - 1,
            ..comparison
        });
    } else {
        // If it is going to fault, it does so in its own place.
        unplant(slot, address);
        context.registers.rip = address;
    }
    true
}

fn run_in_stub(registers: &mut Registers, it: &Comparison, address: u64, at: u64) -> Option<()> {
    let (mut stub, next) = (Stub::at(at), address + u64::from(it.length));
    stub.put_moved(it.code.get(..it.length.into())?, address, it.relative_at)?;
    stub.put_jump(next)?;
    stub.write()?;
    if u32::from(it.form) == Form::Call as u32 {
        let top = registers.rsp.wrapping_sub(8);
        memory::write(top, &next).then(|| registers.rsp = top)?;
    }
    registers.rip = at;
    Some(())
}

/// `next` is the address of the instruction that follows.
fn read_operand(context: &mut Context, it: &Operand, next: u64, out: &mut [u8]) -> Option<()> {
    let mut register = |number| match number {
        NO_REGISTER => 0,
        NEXT_INSTRUCTION => next,
        _ => *context.registers.numbered(number),
    };
    let constant = i64::from(it.value) as u64;
    let value = match Holder::from_number(it.holder.into())? {
        Holder::Register => register(it.base),
        Holder::HighByte => register(it.base) >> 8,
        Holder::Constant => constant,
        Holder::Vector => {
            let address = context.float + VECTORS + 16 * u64::from(it.base);
            return memory::read_into(address, out).then_some(());
        }
        Holder::Memory => {
            let scaled = register(it.index).wrapping_mul(it.scale.into());
            let address = register(it.base).wrapping_add(scaled);
            return memory::read_into(address.wrapping_add(constant), out).then_some(());
        }
    };
    out.copy_from_slice(value.to_le_bytes().get(..out.len())?);
    Some(())
}

/// Returns how many bytes could be read.
fn read_buffer(address: u64, out: &mut [u8]) -> usize {
    if !POINTERS.contains(&address) {
        return 0;
    }
    let length = COMPARED_BYTES as u64;
    (length - memory::copy(out[..COMPARED_BYTES].as_mut_ptr() as u64, address, length)) as usize
}

/// `None` if the instruction itself cannot read them, or if a call is given no two buffers.
fn log_operands(context: &mut Context, it: &Comparison, number: usize, next: u64) -> Option<()> {
    const HEAD: usize = size_of::<Compared>();
    let mut entry = [0; HEAD + 2 * COMPARED_BYTES];
    let (head, body) = entry.split_at_mut(HEAD);
    let at = context.registers;
    let (lengths, count) = if u32::from(it.form) == Form::Operands as u32 {
        let width = usize::from(it.width).clamp(1, COMPARED_BYTES);
        for (operand, out) in it.operands.iter().zip(body.chunks_mut(width)) {
            read_operand(context, operand, next, out)?;
        }
        ([width; 2], width as u64)
    } else {
        // `memmem` and its like give each buffer a length.
        let (second, count) = match POINTERS.contains(&at.rsi) {
            true => (at.rsi, at.rdx),
            false => (at.rdx, at.rcx),
        };
        let first = read_buffer(at.rdi, body);
        ([first, read_buffer(second, &mut body[first..])], count)
    };
    if lengths.contains(&0) {
        return None;
    }
    let compared = Compared {
        number: number as u32,
        lengths: lengths.map(|length| length as u16),
        count,
    };
    head.copy_from_slice(compared.as_bytes());
    let logged = &entry[..HEAD + lengths[0] + lengths[1]];
    log::if_spare(Entry::Compared, logged, 0, 0);
    Some(())
}
