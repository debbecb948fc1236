//! The data area. Calls may unmap or protect any of it, so every access can fail.

use std::arch::global_asm;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use kernel_protocol::step::{DATA_SIZE, DATA_START, PAGE_SIZE};

use crate::sys::{self, syscall};

/// Most programs fit in this, so their calls take no fault that a later run would not.
const PREFAULTED: u32 = 2 * PAGE_SIZE as u32;
/// Room for the stack to grow, when everything below it is unmapped.
const STACK_MARGIN: u64 = 1 << 20;

/// Calls' own mappings lie between the data area and this address, and none of the agent's do.
static END_OF_MAPPINGS: AtomicU64 = AtomicU64::new(0);

// Words first: an emulator runs each repetition as one step, whatever its width.
global_asm!(
    ".globl data_copy, data_fill, data_access_end",
    "data_copy:",
    "xor eax, eax",
    "mov rcx, rdx",
    "shr rcx, 3",
    "rep movsq",
    "mov ecx, edx",
    "and ecx, 7",
    "rep movsb",
    "inc eax",
    "ret",
    "data_fill:",
    "xor eax, eax",
    "mov rcx, rsi",
    "shr rcx, 3",
    "rep stosq",
    "mov ecx, esi",
    "and ecx, 7",
    "rep stosb",
    "data_access_end:",
    "ret",
);

unsafe extern "C" {
    /// Returns false after a fault.
    fn data_copy(to: u64, from: u64, length: usize) -> bool;
    fn data_fill(to: u64, length: usize);
    fn data_access_end();
}

/// Where to go on after a fault at `pc`, if it was an access to the data area.
pub fn recover(pc: u64) -> Option<u64> {
    let end = data_access_end as *const () as u64;
    (data_copy as *const () as u64..end)
        .contains(&pc)
        .then_some(end)
}

fn address(offset: u32, length: usize) -> Option<u64> {
    (u64::from(offset) + length as u64 <= DATA_SIZE).then_some(DATA_START + u64::from(offset))
}

pub fn write(offset: u32, bytes: &[u8]) {
    if let Some(to) = address(offset, bytes.len()) {
        // SAFETY: no Rust object lies in the data area, and a fault ends the copy early.
        unsafe { data_copy(to, bytes.as_ptr() as u64, bytes.len()) };
    }
}

pub fn read(offset: u32, out: &mut [u8]) {
    if let Some(from) = address(offset, out.len()) {
        // SAFETY: at most `out` is written, and a fault ends the copy early.
        unsafe { data_copy(out.as_mut_ptr() as u64, from, out.len()) };
    }
}

pub fn zero(offset: u32, length: u32) {
    if let Some(to) = address(offset, length as usize) {
        // SAFETY: as for `write`.
        unsafe { data_fill(to, length as usize) };
    }
}

/// Whether a range that a call names is clear of the agent's own memory.
fn is_the_programs(address: u64, length: usize) -> bool {
    let end = address.saturating_add(length as u64);
    length == 0 || (address >= DATA_START && end <= END_OF_MAPPINGS.load(Relaxed))
}

fn or_efault(is_ok: bool) -> Result<(), u16> {
    is_ok.then_some(()).ok_or(libc::EFAULT as u16)
}

/// Reads through a pointer that a call was given, as the kernel would.
pub fn get(from: u64, out: &mut [u8]) -> Result<(), u16> {
    // SAFETY: the pointer and the length are those of `out`.
    unsafe { get_raw(from, out.as_mut_ptr(), out.len()) }
}

/// # Safety
///
/// `to` must have room for `length` bytes, which need not be initialised.
pub unsafe fn get_raw(from: u64, to: *mut u8, length: usize) -> Result<(), u16> {
    or_efault(is_the_programs(from, length))?;
    // SAFETY: the caller vouches for `to`, and a fault ends the copy early.
    or_efault(unsafe { data_copy(to as u64, from, length) })
}

pub fn put(to: u64, bytes: &[u8]) -> Result<(), u16> {
    or_efault(is_the_programs(to, bytes.len()))?;
    // SAFETY: no Rust object lies in the range that was checked, and a fault ends the copy early.
    or_efault(unsafe { data_copy(to, bytes.as_ptr() as u64, bytes.len()) })
}

/// Maps a new data area, and unmaps whatever calls have mapped between it and the stack that
/// `stack` points into. Fails once a call has sealed any of that.
pub fn reset(stack: u64) -> sys::SysResult {
    let end = (stack - STACK_MARGIN) & !(PAGE_SIZE - 1);
    END_OF_MAPPINGS.store(end, Relaxed);
    // SAFETY: the keeper and the worker use their image, the shared memory and their stacks, all
    // outside this range. They never call into the vDSO or the allocator.
    unsafe {
        syscall!(SYS_munmap, DATA_START, end - DATA_START)?;
        // After `mlockall`, the whole of the new area would be filled.
        let _ = syscall!(SYS_munlockall);
        sys::map_at(DATA_START, DATA_SIZE, libc::MAP_PRIVATE, None)?;
    }
    zero(0, PREFAULTED);
    Ok(0)
}
