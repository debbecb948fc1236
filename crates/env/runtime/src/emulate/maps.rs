//! A mutant's calls on the memory map.

use core::cell::Cell;
use core::ops::Range;

use env_protocol::Role;
use env_protocol::control_block::Ending;
use env_protocol::place::{ARENA, PAGE, overlaps};
use env_protocol::script::Medium;
use linux_raw_sys::errno::{EEXIST, EFAULT, EINVAL, ENODEV, ENOMEM};
use linux_raw_sys::general::*;
use zerocopy_derive::FromZeros;

use super::call::{Answer, Call, Halt, fail};
use super::{End, adapt, buffers, changing, descriptors, file, views};
use crate::base_replay::script::Event;
use crate::memory;
use crate::replay::mappings::{BREAK, PROTECTIONS, announce};
use crate::space::{self, regions, span};
use crate::state::{Global, launch};
use crate::sys::{self, IMPOSSIBLE_BYTES, READ_WRITE, whole_pages};

/// The addresses that a program may map.
const USABLE: Range<u64> = 0x1_0000..0x7fff_ffff_f000;

#[derive(FromZeros)]
struct Maps {
    /// How much of the arena has been given out. Nothing is given out twice.
    arena: Cell<u64>,
    /// The writable bytes that it has gained, beyond what the recorded program did.
    gained: Cell<u64>,
}

#[unsafe(link_section = ".restored")]
static MAPS: Global<Maps> = Global::zeroed();

fn is_allowed(range: &Range<u64>) -> bool {
    USABLE.start <= range.start
        && range.end <= USABLE.end
        && !space::is_reserved(range)
        && !overlaps(range, &env_protocol::probes::RANGE)
        && !crate::probes::has_stubs_in(range)
}

fn is_available(range: &Range<u64>) -> bool {
    is_allowed(range) && space::is_free(range.clone())
}

fn out_of_memory<T>() -> Result<T, Halt> {
    Err(End(Ending::Memory, 0).into())
}

/// What the kernel refuses here is not the program's doing.
fn require(result: i64) -> Result<(), Halt> {
    if sys::failed(result) {
        out_of_memory()
    } else {
        Ok(())
    }
}

fn gain(call: &Call, length: u64) -> Result<(), Halt> {
    // A new build may have a sanitizer, whose shadow is vast.
    let is_sparse = || call.number == __NR_mmap && call.args[3] as u32 & MAP_NORESERVE != 0;
    if call.step.is_some() || adapt::is_on() && (length < IMPOSSIBLE_BYTES || is_sparse()) {
        return Ok(());
    }
    if length >= IMPOSSIBLE_BYTES {
        return fail(ENOMEM);
    }
    let gained = MAPS.gained.get().saturating_add(length);
    if gained > launch().base_replay.memory {
        return out_of_memory();
    }
    MAPS.gained.set(gained);
    Ok(())
}

fn lose(length: u64) {
    MAPS.gained.update(|gained| gained.saturating_sub(length));
}

fn writable_in(range: Range<u64>) -> u64 {
    let writable = regions::within(range).filter(|region| region.protection & PROT_WRITE != 0);
    writable.map(|region| region.length()).sum()
}

/// The first of these addresses that has room, or else one in the arena.
fn place(wishes: impl IntoIterator<Item = u64>, length: u64) -> Result<u64, Halt> {
    if let Some(wish) = wishes
        .into_iter()
        .find(|wish| is_available(&span(*wish, length)))
    {
        return Ok(wish);
    }
    if adapt::is_on() {
        let found = adapt::place(length).filter(|found| is_available(&span(*found, length)));
        return found.ok_or(Halt::Error(ENOMEM));
    }
    let mut range = span(ARENA.start + MAPS.arena.get() + PAGE, length);
    while let Some(taken) = regions::within(range.clone()).last() {
        range = span(regions::at(taken.start).unwrap_or(taken).end + PAGE, length);
    }
    if range.end > ARENA.end {
        return fail(ENOMEM);
    }
    MAPS.arena.set(range.end - ARENA.start);
    Ok(range.start)
}

/// Writes what an event put into mappings, `shift` bytes from where it did.
fn repeat_content(event: Event, shift: u64) {
    for piece in event.pieces() {
        let address = piece.address.wrapping_add(shift);
        match piece.role {
            Role::Content => drop(buffers::put(address, piece.bytes)),
            Role::Protection => {
                let [length, protection] = piece.value::<[u64; 2]>();
                space::protect(address, length, (protection & PROTECTIONS) as u32);
            }
            _ => {}
        }
    }
}

pub fn answer(call: &mut Call) -> Answer {
    let [address, length, third, ..] = call.args;
    let range = span(address, length);
    match call.number {
        __NR_brk => return set_break(call, address),
        __NR_mmap => return map(call),
        __NR_shmat | __NR_shmdt => return Err(End(Ending::Unemulated, call.number).into()),
        _ if !address.is_multiple_of(PAGE) => return fail(EINVAL),
        __NR_munmap if length == 0 || !is_allowed(&range) => return fail(EINVAL),
        _ if length != 0 && !is_allowed(&range) => return fail(ENOMEM),
        __NR_mremap => return remap(call),
        __NR_munmap => {
            views::keep_stores(range.clone());
            lose(writable_in(range));
            require(space::unmap(address, length))?;
        }
        __NR_madvise => return advise(call, range),
        _ if !space::is_mapped(range.clone()) => return fail(ENOMEM),
        _ => {
            call.fail_in_step()?;
            match third as u32 & PROT_WRITE {
                0 => lose(writable_in(range)),
                _ => gain(call, range.end - range.start - writable_in(range))?,
            }
            let protection = (third & PROTECTIONS) as u32;
            require(space::protect(address, length, protection))?;
        }
    }
    Ok(0)
}

fn advise(call: &Call, range: Range<u64>) -> Answer {
    match call.args[2] as u32 {
        MADV_WIPEONFORK | MADV_GUARD_INSTALL => return fail(EINVAL),
        advice if sys::discards_pages(advice) => {
            views::keep_stores(range.clone());
            space::discard(range.start, range.end - range.start);
            if let Some(event) = call.step {
                repeat_content(event, range.start.wrapping_sub(event.head().args[0]));
            }
            views::refill(range, call.step.is_some())?;
        }
        _ => {}
    }
    Ok(call.stepped().unwrap_or(0))
}

/// The addresses that the heap will grow into first, or none if they are taken.
pub fn heap_room() -> Range<u64> {
    let room = span(whole_pages(BREAK.get()), space::SPARE_BYTES);
    if is_available(&room) { room } else { 0..0 }
}

fn set_break(call: &mut Call, wanted: u64) -> Answer {
    let (old, new) = (whole_pages(BREAK.get()), whole_pages(wanted));
    let refused = Ok(BREAK.get() as i64);
    if new > old {
        if new - old >= IMPOSSIBLE_BYTES || !is_available(&(old..new)) {
            return refused;
        }
        // The recorded program may have asked for much less.
        if call.stepped() != Some(wanted as i64) {
            call.step = None;
        }
        gain(call, new - old)?;
        require(space::grow_heap(old..new))?;
    } else if wanted == 0 || !space::is_mapped(new..old) {
        return refused;
    } else if new < old {
        lose(old - new);
        require(space::shrink_heap(new..old))?;
    }
    BREAK.set(wanted);
    Ok(wanted as i64)
}

fn map(call: &mut Call) -> Answer {
    let [wish, length, protection, flags, descriptor, offset] = call.args;
    let (protection, flags) = ((protection & PROTECTIONS) as u32, flags as u32);
    call.fail_in_step()?;
    let fixed = flags & (MAP_FIXED | MAP_FIXED_NOREPLACE) != 0;
    if length == 0 || !offset.is_multiple_of(PAGE) || (fixed && !wish.is_multiple_of(PAGE)) {
        return fail(EINVAL);
    }
    let open = (flags & MAP_ANONYMOUS == 0)
        .then(|| descriptors::get(descriptor))
        .transpose()?;
    if open.is_some_and(|open| open.medium() != Medium::File) {
        return fail(ENODEV);
    }
    let precedent = match open {
        Some(_) => call
            .precedent()
            .filter(|event| !sys::failed(event.head().result)),
        None => call.step,
    };
    let recorded = precedent.map(|event| event.head().result as u64);
    let address = match span(wish, length) {
        _ if !fixed => place(recorded.into_iter().chain([wish & !(PAGE - 1)]), length)?,
        range if !is_allowed(&range) => return fail(ENOMEM),
        range if flags & MAP_FIXED == 0 && !space::is_free(range.clone()) => return fail(EEXIST),
        _ => wish,
    };
    if protection & PROT_WRITE != 0 || open.is_some() {
        let replaced = writable_in(span(address, length));
        gain(call, whole_pages(length).saturating_sub(replaced))?;
    }
    let Some(open) = open else {
        require(space::map(address, length, protection))?;
        return Ok(address as i64);
    };
    require(space::map(address, length, READ_WRITE))?;
    let mut filled = length;
    match precedent.filter(|event| event.note.library != 0) {
        Some(event) => repeat_content(event, address.wrapping_sub(recorded.unwrap_or(0))),
        None => {
            let mut fill = |at: u64, bytes: &[u8]| buffers::put(address + at, bytes);
            let read = file::read(call, open, Some(offset), whole_pages(length), &mut fill);
            filled = read.inspect_err(|_| _ = space::unmap(address, length))? as u64;
            open.input.abandon();
        }
    }
    require(space::protect(address, length, protection))?;
    if !changing::changes(open) {
        views::guard_tail(open, span(address, length), filled);
    }
    if recorded == Some(address) {
        announce(address, protection.into());
    }
    Ok(address as i64)
}

/// A mapping that has to move is copied, which a snapshot needs no help to undo.
fn remap(call: &mut Call) -> Answer {
    let [old, old_length, length, flags, target, _] = call.args;
    let (old_length, length, flags) = (whole_pages(old_length), whole_pages(length), flags as u32);
    call.fail_in_step()?;
    let Some(region) = regions::at(old).filter(|_| space::is_mapped(span(old, old_length))) else {
        return fail(EFAULT);
    };
    if old_length == 0 || length == 0 {
        return fail(EINVAL);
    }
    gain(call, length.saturating_sub(old_length))?;
    lose(old_length.saturating_sub(length));
    let recorded = call.stepped().map(|address| address as u64);
    let may_stay = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) == 0;
    let moved_then =
        call.step.is_some_and(|event| event.head().args[0] == old) && recorded != Some(old);
    let new = if may_stay && length <= old_length {
        if length < old_length {
            require(space::unmap(old + length, old_length - length))?;
        }
        old
    } else if may_stay && !moved_then && is_available(&span(old + old_length, length - old_length))
    {
        let (end, added) = (old + old_length, length - old_length);
        require(space::map(end, added, region.protection))?;
        old
    } else {
        let new = match span(target, length) {
            _ if flags & MREMAP_MAYMOVE == 0 => return fail(ENOMEM),
            _ if flags & MREMAP_FIXED == 0 => place(recorded, length)?,
            range if is_allowed(&range) && !overlaps(&range, &span(old, old_length)) => target,
            _ => return fail(EINVAL),
        };
        require(space::map(new, length, READ_WRITE))?;
        memory::copy(new, old, length.min(old_length));
        require(space::protect(new, length, region.protection))?;
        match flags & MREMAP_DONTUNMAP {
            0 => require(space::unmap(old, old_length))?,
            _ => space::discard(old, old_length),
        }
        new
    };
    if let (Some(event), Some(recorded)) = (call.step, recorded) {
        repeat_content(event, new.wrapping_sub(recorded));
    }
    views::extend(old, new, old_length..length, call.step.is_some())?;
    Ok(new as i64)
}
