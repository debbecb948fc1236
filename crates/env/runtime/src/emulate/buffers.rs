//! The buffers that a transfer names.

use calltable::MAX_VECTOR;
use linux_raw_sys::errno::{EFAULT, EINVAL};
use linux_raw_sys::general::*;

use super::call::{Halt, fail, fetch};
use crate::{memory, space};

/// The most bytes that the kernel moves at once.
const MAX_TRANSFER: u64 = 0x7fff_f000;

/// Writes to the program's memory, and never to the runtime's.
pub fn put(address: u64, bytes: &[u8]) -> Result<(), Halt> {
    let length = bytes.len() as u64;
    let allowed = !space::is_reserved(&(address..address.saturating_add(length)));
    match allowed && memory::write(address, bytes) {
        true => Ok(()),
        false => fail(EFAULT),
    }
}

/// Fills a buffer whose room lies at `length_at`, and leaves the whole length there.
pub fn put_sized(address: u64, length_at: u64, bytes: &[u8]) -> Result<(), Halt> {
    if address == 0 {
        return Ok(());
    }
    let room = fetch::<u32>(length_at)? as usize;
    put(address, &bytes[..bytes.len().min(room)])?;
    put(length_at, &(bytes.len() as u32).to_le_bytes())
}

#[derive(Clone, Copy)]
pub struct Buffers {
    /// A buffer and its count of bytes, or an array of `iovec` and its count of entries.
    address: u64,
    count: u64,
    is_vector: bool,
    pub length: u64,
}

impl Buffers {
    pub fn one(address: u64, length: u64) -> Self {
        Self {
            address,
            count: length,
            is_vector: false,
            length: length.min(MAX_TRANSFER),
        }
    }

    fn vector(address: u64, count: u64) -> Result<Self, Halt> {
        if count > MAX_VECTOR {
            return fail(EINVAL);
        }
        let mut total = 0u64;
        for index in 0..count {
            let [_, length] = fetch::<[u64; 2]>(address.wrapping_add(index * 16))?;
            total = total.saturating_add(length);
        }
        Ok(Self {
            address,
            count,
            is_vector: true,
            length: total.min(MAX_TRANSFER),
        })
    }

    pub fn of_header(header: u64) -> Result<Self, Halt> {
        let [_, _, vector, count] = fetch::<[u64; 4]>(header)?;
        Self::vector(vector, count)
    }

    /// Those of a call that moves one message.
    pub fn of(number: u32, [_, address, length, ..]: [u64; 6]) -> Result<Self, Halt> {
        match number {
            __NR_recvmsg | __NR_sendmsg => Self::of_header(address),
            __NR_readv | __NR_preadv | __NR_preadv2 | __NR_writev | __NR_pwritev
            | __NR_pwritev2 => Self::vector(address, (length as u32).into()),
            _ => Ok(Self::one(address, length)),
        }
    }

    /// The addresses and lengths of `count` bytes, from byte `skip` on.
    pub fn parts(self, mut skip: u64, mut count: u64) -> impl Iterator<Item = (u64, u64)> {
        let entries = if self.is_vector { self.count } else { 1 };
        (0..entries)
            .map_while(move |index| {
                let [base, length] = match self.is_vector {
                    _ if count == 0 => return None,
                    true => memory::read(self.address.wrapping_add(index * 16))?,
                    false => [self.address, self.count],
                };
                let skipped = skip.min(length);
                let taken = count.min(length - skipped);
                (skip, count) = (skip - skipped, count - taken);
                Some((base.wrapping_add(skipped), taken))
            })
            .filter(|(_, length)| *length > 0)
    }

    /// Writes bytes that fit, from byte `at` on.
    pub fn fill(self, at: u64, mut bytes: &[u8]) -> Result<(), Halt> {
        for (address, length) in self.parts(at, bytes.len() as u64) {
            let part;
            (part, bytes) = bytes.split_at(length as usize);
            put(address, part)?;
        }
        Ok(())
    }
}
