//! The program's memory, where any address may fault.

use core::arch::global_asm;

use env_protocol::place::PAGE;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::context::Context;

pub static ZEROS: [u8; 4096] = [0; 4096];

global_asm!(
    ".globl trapline_copy, trapline_copying, trapline_copied",
    "trapline_copy:",
    "mov rcx, rdx",
    "trapline_copying:",
    "rep movsb",
    "trapline_copied:",
    "mov rax, rcx",
    "ret",
);

unsafe extern "C" {
    fn trapline_copy(to: u64, from: u64, length: u64) -> u64;
    fn trapline_copying();
    fn trapline_copied();
}

/// Returns how many bytes were left when a fault stopped it. Like a system call, it trusts its
/// caller not to name memory of the runtime that something else refers to.
pub fn copy(to: u64, from: u64, length: u64) -> u64 {
    // SAFETY: the handler passes a fault in this routine to `recover`, which ends the copy.
    unsafe { trapline_copy(to, from, length) }
}

/// Ends a copy that has faulted. False if the fault was elsewhere.
pub fn recover(context: &mut Context) -> bool {
    let copying = context.registers.rip == trapline_copying as *const () as u64;
    if copying {
        context.registers.rip = trapline_copied as *const () as u64;
    }
    copying
}

/// Writes zeros. False if a fault stopped it.
pub fn clear(address: u64, length: u64) -> bool {
    (0..length).step_by(ZEROS.len()).all(|done| {
        let part = (length - done).min(ZEROS.len() as u64);
        copy(address.wrapping_add(done), ZEROS.as_ptr() as u64, part) == 0
    })
}

pub fn read_into(address: u64, out: &mut [u8]) -> bool {
    copy(out.as_mut_ptr() as u64, address, out.len() as u64) == 0
}

pub fn read<T: FromBytes + IntoBytes>(address: u64) -> Option<T> {
    let mut value = T::new_zeroed();
    read_into(address, value.as_mut_bytes()).then_some(value)
}

pub fn write<T: IntoBytes + Immutable + ?Sized>(address: u64, value: &T) -> bool {
    let bytes = value.as_bytes();
    copy(address, bytes.as_ptr() as u64, bytes.len() as u64) == 0
}

/// Passes a range to `visit` a page's worth at a time, each with its offset. False if it faulted.
pub fn read_range(address: u64, length: u64, mut visit: impl FnMut(u64, &[u8])) -> bool {
    let mut buffer = [0; PAGE as usize];
    (0..length).step_by(PAGE as usize).all(|done| {
        let part = &mut buffer[..(length - done).min(PAGE) as usize];
        let read = read_into(address.wrapping_add(done), part);
        if read {
            visit(done, part);
        }
        read
    })
}

/// The offset of the first of these bytes that is not as in memory. What cannot be read counts as
/// zeros.
pub fn first_difference(address: u64, bytes: &[u8]) -> Option<u64> {
    let mut parts = bytes.chunks(512).zip((0..).step_by(512));
    parts.find_map(|(expected, offset)| {
        let mut actual = [0u8; 512];
        let actual = &mut actual[..expected.len()];
        read_into(address.wrapping_add(offset), actual);
        let pairs = || expected.iter().zip(&*actual);
        // This is the quicker test, since it has no branch for each byte.
        (pairs().fold(0, |bits, (a, b)| bits | (a ^ b)) != 0)
            .then(|| pairs().position(|(a, b)| a != b))?
            .map(|at| offset + at as u64)
    })
}

pub struct Program;

impl calltable::Memory for Program {
    fn read(&self, address: u64, out: &mut [u8]) -> bool {
        read_into(address, out)
    }
}
