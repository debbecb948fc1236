//! Children that exit at once, and descriptors of processes.

use wire::mailbox;

use super::fail;
use crate::data;
use crate::sys::{self, SysResult, syscall};

const SHARED_MEMORY: u64 = libc::CLONE_VM as u64;
/// The first process that programs see.
const KEEPER: i32 = 1;

fn fork_with(number: libc::c_long, args: [u64; 6]) -> SysResult {
    // SAFETY: as for any fuzzed call. The child has memory of its own, and never returns.
    let result = unsafe { sys::raw(number as u64, args, true) };
    mailbox::errno(result).map_or(Ok(result), Err)
}

pub fn clone([flags, stack, size, parent_id, child_id, storage]: [u64; 6]) -> SysResult {
    let (flags, top) = (flags & !SHARED_MEMORY, stack.wrapping_add(size) & !15);
    fork_with(
        libc::SYS_clone,
        [flags, top, parent_id, child_id, storage, 0],
    )
}

pub fn clone3(arguments: u64, size: u64) -> SysResult {
    let mut words = [[0u8; 8]; 32];
    let Some(copy) = words.as_flattened_mut().get_mut(..size as usize) else {
        return fail(libc::E2BIG);
    };
    data::get(arguments, copy)?;
    words[0] = (u64::from_le_bytes(words[0]) & !SHARED_MEMORY).to_le_bytes();
    fork_with(libc::SYS_clone3, [words.as_ptr() as u64, size, 0, 0, 0, 0])
}

/// With one for the keeper, a program could take KCOV's descriptors.
pub fn pidfd(process: i32, flags: u64) -> SysResult {
    if process == KEEPER {
        return fail(libc::EPERM);
    }
    // SAFETY: takes no pointer.
    unsafe { syscall!(SYS_pidfd_open, process, flags) }
}
