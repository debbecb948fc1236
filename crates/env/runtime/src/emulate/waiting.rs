//! Which descriptors are ready, for `poll` and `select`.
//!
//! All can be written to. Of those that have input left, only the one whose input was recorded first
//! can be read. So messages keep their order, and a last request to stop comes last.

use env_protocol::Role;
use env_protocol::script::Medium;
use linux_raw_sys::errno::{EFAULT, EINTR, EINVAL};
use linux_raw_sys::general::*;
use zerocopy::IntoBytes;

use super::call::{Answer, Call, Halt, fail, fetch, give};
use super::descriptors::{self, Open};
use super::{buffers, clock, pipes, queue, recorded};
use crate::base_replay::script::Event;
use crate::memory;

pub const READABLE: u32 = POLLIN | POLLRDNORM;
pub const WRITABLE: u32 = POLLOUT | POLLWRNORM;
/// The descriptors that `select` looks at.
const SET_WORDS: usize = 16;

/// What comes next among the descriptors that a call waits to read.
#[derive(Clone, Copy, Default)]
pub struct Turn {
    /// Whether one of them has the rest of a message.
    pub is_overdue: bool,
    /// Whether one of them no longer gives what was recorded.
    is_diverted: bool,
    first_event: Option<u32>,
}

fn next_event(open: &Open) -> Option<u32> {
    Some(queue::item(open.input.waiting().next()?).event)
}

impl Turn {
    pub fn include(&mut self, open: &Open, wanted: u32) {
        if wanted & READABLE != 0 {
            self.is_overdue |= open.input.active().is_some();
            self.is_diverted |= pipes::is_diverted(open);
            self.first_event = self.first_event.into_iter().chain(next_event(open)).min();
        }
    }

    pub fn ready(&self, open: &Open, wanted: u32) -> u32 {
        let is_next = !self.is_overdue
            && next_event(open).is_some_and(|event| Some(event) == self.first_event);
        let readable = is_next
            || open.input.active().is_some()
            || open.ended.get()
            || (pipes::is_diverted(open) && (pipes::held(open) > 0 || pipes::has_ended(open)))
            || matches!(open.medium(), Medium::File | Medium::Random);
        let ended = if open.ended.get() { POLLRDHUP } else { 0 };
        wanted & (WRITABLE | ended | if readable { READABLE } else { 0 })
    }

    /// The expected event, if its answer can still be true. The call is out of step if not.
    pub fn precedent(
        &self,
        call: &mut Call,
        timeout: Option<u64>,
        fits: impl FnOnce(Event) -> bool,
    ) -> Option<Event> {
        call.step = call.step.filter(|event| match event.head().result {
            _ if self.is_overdue || self.is_diverted => false,
            0 => timeout.is_some() && fits(*event),
            result => result == -i64::from(EINTR) || fits(*event),
        });
        call.step
    }
}

pub fn milliseconds(timeout: u64) -> Option<u64> {
    u64::try_from(timeout as i32)
        .ok()
        .map(|timeout| timeout * 1_000_000)
}

/// A wait on no descriptors is a sleep.
fn wait(call: &Call, watched: u64, timeout: Option<u64>) -> Answer {
    match timeout {
        Some(time @ 1..) if watched == 0 && !call.expired => Err(Halt::Sleep(time)),
        _ => call.wait(timeout, 0),
    }
}

pub fn poll(call: &mut Call) -> Answer {
    let [entries, count, timeout, ..] = call.args;
    let count = u64::from(count as u32);
    if count > descriptors::LIMIT {
        return fail(EINVAL);
    }
    let timeout = match call.number {
        __NR_poll => milliseconds(timeout),
        _ => clock::duration(timeout, 1)?,
    };
    // Each entry's descriptor, and in the low half of the second word what is wanted of it.
    let entry = |index: u64| fetch::<[u32; 2]>(entries.wrapping_add(index * 8));
    let mut turn = Turn::default();
    for index in 0..count {
        let [descriptor, wanted] = entry(index)?;
        if let Ok(open) = descriptors::get(descriptor.into()) {
            turn.include(open, wanted & 0xffff);
        }
    }
    let asked_the_same = |event: Event| {
        let head = event.head();
        let mut pieces = event.pieces().filter(|piece| piece.address == head.args[0]);
        let recorded = pieces
            .next()
            .map_or(&[][..], |piece| piece.bytes)
            .as_chunks::<8>()
            .0;
        let same = |(then, index): (&[u8; 8], u64)| {
            entry(index).is_ok_and(|now| now.as_bytes()[..6] == then[..6])
        };
        head.args[1] as u32 == count as u32 && recorded.iter().zip(0..).all(same)
    };
    if let Some(event) = turn
        .precedent(call, timeout, asked_the_same)
        .filter(|event| event.head().result >= 0)
    {
        return recorded::repeat(call, event);
    }
    let interrupted = call.step.is_some();
    let mut found = 0;
    for index in 0..count {
        let [descriptor, wanted] = entry(index)?;
        let ready = match descriptors::get(descriptor.into()) {
            _ if interrupted || (descriptor as i32) < 0 => 0,
            Ok(open) => turn.ready(open, wanted & 0xffff),
            Err(_) => POLLNVAL,
        };
        buffers::put(entries + index * 8 + 6, &(ready as u16).to_le_bytes())?;
        found += i64::from(ready != 0);
    }
    call.fail_in_step()?;
    match found {
        0 => wait(call, count, timeout),
        _ => Ok(found),
    }
}

pub fn select(call: &mut Call) -> Answer {
    let [count, reads, writes, errors, timeout_at, _] = call.args;
    let count = u64::try_from(count as i32)
        .or(fail(EINVAL))?
        .min(64 * SET_WORDS as u64);
    let unit = if call.number == __NR_select { 1000 } else { 1 };
    let timeout = clock::duration(timeout_at, unit)?;
    let (places, length) = ([reads, writes, errors], count.div_ceil(64) as usize * 8);
    let mut sets = [[0u64; SET_WORDS]; 3];
    for (set, place) in sets.iter_mut().zip(places).filter(|(_, place)| *place != 0) {
        if !memory::read_into(place, &mut set.as_mut_bytes()[..length]) {
            return fail(EFAULT);
        }
    }
    let members = |set: [u64; SET_WORDS]| {
        (0..count).filter(move |at| set[*at as usize / 64] >> (at % 64) & 1 != 0)
    };
    let (mut turn, mut watched) = (Turn::default(), 0);
    for (set, wanted) in sets.into_iter().zip([READABLE, WRITABLE, 0]) {
        for descriptor in members(set) {
            turn.include(descriptors::get(descriptor)?, wanted);
            watched += 1;
        }
    }
    let asked_for_those = |event: Event| {
        let head = event.head();
        let mut pieces = event.pieces().filter(|piece| piece.role == Role::Written);
        u64::from(head.args[0] as u32) == count
            && pieces.all(|piece| {
                match head.args[1..4].iter().position(|at| *at == piece.address) {
                    Some(set) => {
                        let mut pairs = piece.bytes.iter().zip(sets[set].as_bytes());
                        piece.bytes.len() <= length && pairs.all(|(then, now)| then & !now == 0)
                    }
                    None => true,
                }
            })
    };
    if let Some(event) = turn.precedent(call, timeout, asked_for_those) {
        return recorded::repeat(call, event);
    }
    let (mut found, mut results) = (0, [[0u64; SET_WORDS]; 3]);
    for ((set, result), wanted) in sets.into_iter().zip(&mut results).zip([READABLE, WRITABLE]) {
        for descriptor in members(set) {
            if turn.ready(descriptors::get(descriptor)?, wanted) != 0 {
                result[descriptor as usize / 64] |= 1 << (descriptor % 64);
                found += 1;
            }
        }
    }
    if found == 0 {
        wait(call, watched, timeout)?;
        // The kernel forgives a timeout that cannot be written.
        let _ = give(timeout_at, &[0u64; 2]);
    }
    for (result, place) in results.iter().zip(places).filter(|(_, place)| *place != 0) {
        buffers::put(place, &result.as_bytes()[..length])?;
    }
    Ok(found)
}
