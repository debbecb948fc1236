//! io_uring's rings: mapping them, and moving entries through them.
//!
//! Where the heads and tails lie differs between kernels, so every offset is the kernel's word.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use super::{fail, plus};
use crate::data;
use crate::sys::{SysResult, syscall};

// Indexes of the 32-bit words of an io_uring_params.
const SQ_ENTRIES: usize = 0;
const CQ_ENTRIES: usize = 1;
const FLAGS: usize = 2;
const SQ_TAIL: usize = 11;
const SQ_ARRAY: usize = 16;
const CQ_HEAD: usize = 20;
const CQ_TAIL: usize = 21;
const CQ_START: usize = 25;
const WORDS: usize = 30;

const SETUP_SQE128: u32 = 1 << 10;
const SETUP_CQE32: u32 = 1 << 11;
const OFFSET_OF_RINGS: u64 = 0;
const OFFSET_OF_SQES: u64 = 0x1000_0000;
/// The `user_data` with which descriptions mark a request whose result is a descriptor.
const MAKES_DESCRIPTOR: [u64; 2] = [0x12345, 0x23456];

/// The latest rings, by address, for the calls that name a ring by nothing else.
static KNOWN: [(AtomicU64, [AtomicU32; WORDS]); 16] =
    [const { (AtomicU64::new(0), [const { AtomicU32::new(0) }; WORDS]) }; _];
static NEXT_KNOWN: AtomicUsize = AtomicUsize::new(0);

pub struct Params([u32; WORDS]);

impl Params {
    pub fn at(address: u64) -> Result<Self, u16> {
        let mut words = [[0; 4]; WORDS];
        data::get(address, words.as_flattened_mut())?;
        Ok(Self(words.map(u32::from_le_bytes)))
    }

    pub fn of_ring(ring: u64) -> Result<Self, u16> {
        match KNOWN.iter().find(|it| it.0.load(Relaxed) == ring) {
            Some((_, words)) => Ok(Self(words.each_ref().map(|word| word.load(Relaxed)))),
            None => fail(libc::EFAULT),
        }
    }

    fn remember(&self, ring: u64) {
        let same = KNOWN.iter().find(|it| it.0.load(Relaxed) == ring);
        let (address, words) =
            same.unwrap_or_else(|| &KNOWN[NEXT_KNOWN.fetch_add(1, Relaxed) % KNOWN.len()]);
        for (word, value) in words.iter().zip(self.0) {
            word.store(value, Relaxed);
        }
        address.store(ring, Relaxed);
    }

    fn sqe_bytes(&self) -> u64 {
        64 << u32::from(self.0[FLAGS] & SETUP_SQE128 != 0)
    }

    fn cqe_bytes(&self) -> u64 {
        16 << u32::from(self.0[FLAGS] & SETUP_CQE32 != 0)
    }

    fn word(&self, index: usize) -> u64 {
        self.0[index].into()
    }
}

fn get_word(address: u64) -> Result<u32, u16> {
    let mut word = [0; 4];
    data::get(address, &mut word).map(|()| u32::from_le_bytes(word))
}

fn put_word(address: u64, value: u32) -> SysResult {
    data::put(address, &value.to_le_bytes()).map(|()| 0)
}

/// The descriptor is of use even where a mapping fails. That address is then zero.
pub fn set_up(entries: u64, params: u64, ring_out: u64, sqes_out: u64) -> SysResult {
    // The kernel writes there too, so it has to be the program's memory.
    Params::at(params)?;
    // SAFETY: as was just checked, no Rust object lies at `params`.
    let fd = unsafe { syscall!(SYS_io_uring_setup, entries, params) }?;
    let params = Params::at(params)?;
    let map = |size: u64, offset: u64| {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_SHARED | libc::MAP_POPULATE;
        // SAFETY: the kernel chooses a free range.
        unsafe { syscall!(SYS_mmap, 0, size, access, flags, fd, offset) }.unwrap_or(0)
    };
    let submissions = params.word(SQ_ARRAY) + 4 * params.word(SQ_ENTRIES);
    let completions = params.word(CQ_START) + params.cqe_bytes() * params.word(CQ_ENTRIES);
    let ring = map(submissions.max(completions), OFFSET_OF_RINGS);
    let sqes = map(params.sqe_bytes() * params.word(SQ_ENTRIES), OFFSET_OF_SQES);
    params.remember(ring);
    data::put(ring_out, &ring.to_le_bytes())?;
    data::put(sqes_out, &sqes.to_le_bytes())?;
    Ok(fd)
}

/// Queues one entry, for `io_uring_enter` to submit. A full queue loses its oldest.
pub fn submit(params: &Params, ring: u64, sqes: u64, entry: u64) -> SysResult {
    let bytes = &mut [0; 128][..params.sqe_bytes() as usize];
    data::get(entry, bytes)?;
    let tail = get_word(plus(ring, params.0[SQ_TAIL]))?;
    let index = tail & params.0[SQ_ENTRIES].wrapping_sub(1);
    let place = sqes.wrapping_add(u64::from(index) * params.sqe_bytes());
    data::put(place, bytes)?;
    if params.0[SQ_ARRAY] != 0 {
        let array = plus(ring, params.0[SQ_ARRAY]);
        put_word(array.wrapping_add(4 * u64::from(index)), index)?;
    }
    put_word(plus(ring, params.0[SQ_TAIL]), tail.wrapping_add(1))
}

/// Takes one completion, and returns its result if that is meant as a descriptor.
pub fn complete(params: &Params, ring: u64) -> SysResult {
    let head = get_word(plus(ring, params.0[CQ_HEAD]))?;
    if head == get_word(plus(ring, params.0[CQ_TAIL]))? {
        return fail(libc::EAGAIN);
    }
    let index = head & params.0[CQ_ENTRIES].wrapping_sub(1);
    let entry = plus(ring, params.0[CQ_START]).wrapping_add(u64::from(index) * params.cqe_bytes());
    let mut mark = [0; 8];
    data::get(entry, &mut mark)?;
    let result = get_word(plus(entry, 8))? as i32;
    put_word(plus(ring, params.0[CQ_HEAD]), head.wrapping_add(1))?;
    match MAKES_DESCRIPTOR.contains(&u64::from_le_bytes(mark)) {
        true => Ok(result as u64),
        false => fail(libc::ENOMSG),
    }
}

/// Overwrites the word of the ring whose offset stands at `field` in the parameters.
pub fn modify(params: u64, ring: u64, field: u32, value: u32) -> SysResult {
    put_word(plus(ring, get_word(plus(params, field))?), value)
}
