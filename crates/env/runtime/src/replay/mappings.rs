//! The memory map of a replay: private, anonymous memory at the recorded addresses.

use core::cell::Cell;

use env_protocol::place::{MAX_STACK, PAGE};
use env_protocol::{Head, Role, Verdict, flag};
use linux_raw_sys::errno::{EFAULT, ENOMEM};
use linux_raw_sys::general::*;

use super::feed::Piece;
use crate::state::{Global, launch};
use crate::sys::{self, READ_WRITE, error, sys, whole_pages};
use crate::{memory, port, probes, space};

pub const PROTECTIONS: u64 = (PROT_READ | PROT_WRITE | PROT_EXEC) as u64;

#[unsafe(link_section = ".restored")]
pub static BREAK: Global<Cell<u64>> = Global::zeroed();
/// The bottom, the top and the protection of the first thread's stack.
static STACK: Global<Cell<[u64; 3]>> = Global::zeroed();

fn check(result: i64) {
    if sys::failed(result) {
        port::stop(Verdict::Memory, &[-result as u64]);
    }
}

fn protect(address: u64, length: u64, protection: u64) -> i64 {
    space::protect(address, length, (protection & PROTECTIONS) as u32)
}

/// Tells the probes of a file's mapping, if it is code.
pub fn announce(address: u64, protection: u64) {
    if protection as u32 & PROT_EXEC != 0 {
        probes::code_mapped(address);
    }
}

/// Makes one of an image's first mappings.
pub fn first(head: &Head) {
    let [address, length, protection, ..] = head.args;
    check(space::map(address, length, READ_WRITE));
    super::calls::apply_pieces();
    check(protect(address, length, protection));
    announce(address, protection);
    if launch().stack.wrapping_sub(address) < length {
        STACK.set([address, address + length, protection]);
    }
}

pub fn enter(first_break: u64, stack_limit: u64) {
    BREAK.set(first_break);
    probes::set_break(first_break);
    grow_stack(stack_limit);
}

/// Maps all that the stack could grow to, short of any other mapping.
fn grow_stack(limit: u64) {
    let [bottom, top, protection] = STACK.get();
    let mut length = bottom.saturating_sub(top.saturating_sub(limit.min(MAX_STACK) & !(PAGE - 1)));
    let flags = MAP_FIXED_NOREPLACE | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    let map = |start: u64, length| sys!(__NR_mmap, start, length, protection, flags, -1i64, 0);
    while length > 0 && sys::failed(map(bottom - length, length)) {
        length = (length / 2) & !(PAGE - 1);
    }
    space::note(bottom - length..bottom, protection as u32);
    STACK.set([bottom - length, top, protection]);
}

/// Repeats a call's effect on the map, before its pieces are applied.
pub fn before_pieces(head: &Head) {
    let [address, length, third, fourth, _, segment] = head.args;
    let result = head.result as u64;
    // `madvise` acts on what is mapped, even when it then fails over a hole.
    let has_acted = result == 0 || (head.result == error(ENOMEM) && !head.has(flag::REFUSED));
    match head.number {
        __NR_mprotect | __NR_pkey_mprotect
            if head.result == 0 && third as u32 & PROT_GROWSDOWN != 0 =>
        {
            let [bottom, top, _] = STACK.get();
            STACK.set([bottom, top, third & PROTECTIONS]);
            protect(bottom, top - bottom, third);
        }
        __NR_mprotect | __NR_pkey_mprotect if head.result == 0 => {
            check(protect(address, length, third))
        }
        __NR_madvise if has_acted && sys::discards_pages(third as u32) => {
            space::discard(address, length)
        }
        _ if sys::failed(head.result) => {}
        __NR_mmap if head.has(flag::BACKED) => check(space::map(result, length, READ_WRITE)),
        __NR_mmap => check(space::map(result, length, (third & PROTECTIONS) as u32)),
        __NR_munmap => check(space::unmap(address, length)),
        __NR_mremap => remap(address, length, result, third, fourth as u32),
        __NR_brk => set_break(result),
        __NR_shmat => check(space::map(result, segment, READ_WRITE)),
        __NR_shmdt if segment != 0 => check(space::unmap(address, segment)),
        __NR_setrlimit if address as u32 == RLIMIT_STACK => {
            grow_stack(memory::read(length).unwrap_or(0))
        }
        __NR_prlimit64 if length as u32 == RLIMIT_STACK => {
            grow_stack(memory::read(third).unwrap_or(0))
        }
        _ => {}
    }
}

pub fn after_pieces(head: &Head) {
    if head.number == __NR_mmap && head.has(flag::BACKED) {
        check(protect(head.result as u64, head.args[1], head.args[2]));
        announce(head.result as u64, head.args[2]);
    }
}

fn remap(old: u64, old_length: u64, new: u64, length: u64, flags: u32) {
    let (old_length, length) = (whole_pages(old_length), whole_pages(length));
    let flags = if new == old {
        0
    } else {
        MREMAP_MAYMOVE | MREMAP_FIXED | flags & MREMAP_DONTUNMAP
    };
    if !sys::failed(sys!(__NR_mremap, old, old_length, length, flags, new)) {
        let kept = flags & MREMAP_DONTUNMAP != 0;
        return space::note_move(old..old + old_length, new..new + length, kept);
    }
    // The kernel may have joined the recorded mappings into one, and not these.
    if new == old {
        let (end, added) = (
            old.wrapping_add(old_length),
            length.wrapping_sub(old_length),
        );
        return check(space::map(end, added, READ_WRITE));
    }
    check(space::map(new, length, READ_WRITE));
    if memory::copy(new, old, length.min(old_length)) != 0 {
        check(error(EFAULT));
    }
    check(space::unmap(old, old_length));
}

fn set_break(new: u64) {
    let (old, new) = (whole_pages(BREAK.replace(new)), whole_pages(new));
    if new > old {
        check(space::map(old, new - old, READ_WRITE));
    } else if new < old {
        check(space::unmap(new, old - new));
    }
}

/// Applies a piece that is not an input. A write that fails is left to show as a difference: while
/// the call waited, another thread may have unmapped its buffer.
pub fn apply(piece: Piece) {
    let address = piece.address;
    match piece.role {
        Role::Received
        | Role::ReceivedAddress
        | Role::ReceivedControl
        | Role::ReceivedBoundary
        | Role::Written
        | Role::Content => piece.write_to(address),
        Role::Protection => {
            let [length, protection] = piece.value::<[u64; 2]>();
            check(protect(address, length, protection));
        }
        _ => piece.skip(),
    }
}
