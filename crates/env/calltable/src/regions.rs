//! From a call's arguments and result to the memory that it read and wrote.

use crate::memory::{Walk, read_u32};
use crate::{Arg, Call, Memory, Region, Role, lookup, requests, socket};

const EINTR: i64 = -4;
const EFAULT: i64 = -14;
/// The size of `sockaddr_storage`.
const MAX_ADDRESS: u64 = 128;

/// What a call overwrites, and [`outputs`] needs to know.
#[derive(Clone, Copy, Debug, Default)]
pub struct Before {
    /// The room that the program gave for an address or an option.
    room: u32,
    /// The old contents of the call's [`Arg::Updated`] arguments, in order.
    updated: [[u8; 32]; 2],
}

/// Whether the table understood a call well enough to have listed all its outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Known {
    Yes,
    No,
}

/// The kind and value of each argument, and the value of the one after it.
fn each<'a>(call: &'a Call, args: &'a [u64; 6]) -> impl Iterator<Item = (Arg, u64, u64)> + 'a {
    (call.args().iter().enumerate())
        .map(|(at, kind)| (*kind, value(call, args, at), value(call, args, at + 1)))
}

/// An argument as the kernel sees it.
fn value(call: &Call, args: &[u64; 6], index: usize) -> u64 {
    match (call.args().get(index), args.get(index)) {
        (Some(Arg::Int), Some(value)) => u64::from(*value as u32),
        (Some(_), Some(value)) => *value,
        _ => 0,
    }
}

fn contents(memory: &impl Memory, address: u64, size: u16) -> [u8; 32] {
    let mut bytes = [0; 32];
    let part = bytes.get_mut(..usize::from(size)).unwrap_or_default();
    if address != 0 && memory.read(address, part) {
        bytes
    } else {
        [0; 32]
    }
}

/// Reads what must be read before the call is made.
pub fn before(number: u32, args: &[u64; 6], memory: &impl Memory) -> Before {
    let mut before = Before::default();
    let Some(call) = lookup(number) else {
        return before;
    };
    let mut updated = before.updated.iter_mut();
    for (kind, address, next) in each(call, args) {
        match kind {
            Arg::OutAddress | Arg::OutSized => before.room = read_u32(memory, next).unwrap_or(0),
            Arg::ReceivedHeader => before.room = socket::address_room(memory, address, 1),
            Arg::ReceivedHeaders => before.room = socket::address_room(memory, address, next),
            Arg::Updated(size) => {
                if let Some(old) = updated.next() {
                    *old = contents(memory, address, size);
                }
            }
            _ => {}
        }
    }
    before
}

/// Reports every range that the kernel wrote, given the call's raw result.
///
/// A range may take in bytes of the program's buffer that the kernel left alone.
pub fn outputs(
    number: u32,
    args: &[u64; 6],
    before: &Before,
    result: i64,
    memory: &impl Memory,
    emit: &mut impl FnMut(Region),
) -> Known {
    let Some(call) = lookup(number) else {
        return if failed(result) {
            Known::Yes
        } else {
            Known::No
        };
    };
    let mut walk = Walk { memory, emit };
    let mut known = Known::Yes;
    let mut updated = before.updated.iter();
    let count = result as u64;
    for (kind, address, next) in each(call, args) {
        match kind {
            // Only a change counts: a timeout may lie in read-only memory, which the kernel forgives.
            Arg::Updated(size) => {
                let old = updated.next();
                if old != Some(&contents(memory, address, size)) {
                    walk.other(address, size.into());
                }
            }
            Arg::OutIfInterrupted(size) if result == EINTR => walk.other(address, size.into()),
            Arg::PollFds if result >= 0 || result == EINTR => walk.other(address, next * 8),
            Arg::Depends(request) if result != EFAULT => {
                known = requests::outputs(request, args, result, &mut walk);
            }
            // Some options fail with the length that they need.
            Arg::OutSized if failed(result) => {
                let needed = read_u32(memory, next);
                if needed.is_some_and(|length| length != before.room) {
                    walk.other(next, 4);
                }
            }
            _ if failed(result) => {}
            Arg::Out(size) => walk.other(address, size.into()),
            Arg::OutIfAny(size) if result > 0 => walk.other(address, size.into()),
            Arg::Items { size, limit } => {
                let items = count.min(value(call, args, limit.into()));
                walk.other(address, items.saturating_mul(size.into()));
            }
            Arg::Array { size, count } => {
                walk.at_most(
                    address,
                    value(call, args, count.into()).saturating_mul(size.into()),
                );
            }
            Arg::OutAddress if address != 0 => {
                walk.sized(address, next, before.room, Role::Address)
            }
            Arg::OutSized => walk.sized(address, next, before.room, Role::Other),
            // With MSG_TRUNC the result is the datagram's length, not what fitted.
            Arg::Received => walk.region(address, count.min(next), Role::Payload),
            Arg::ReceivedVector => walk.vector(address, next, count, Role::Payload),
            Arg::ReceivedHeader => walk.received(address, count, before.room),
            Arg::ReceivedHeaders => walk.batch(address, count, |walk, header, length| {
                walk.received(header, length, before.room);
            }),
            Arg::SentHeaders => walk.batch(address, count, |_, _, _| {}),
            // The kernel stops at the end of its own table, which programs that pass their limit
            // on descriptors rely on.
            Arg::FdSet => walk.at_most(address, value(call, args, 0).div_ceil(64) * 8),
            _ => {}
        }
    }
    known
}

/// Reports the strings and addresses that a call was given, and the bytes that it sent.
///
/// The call's outputs must be in memory already: `sendmmsg` says there how much it sent.
///
/// A replay requires the very regions that were recorded, so to change what this reports for a
/// call is to change the format of recordings.
pub fn inputs(
    number: u32,
    args: &[u64; 6],
    result: i64,
    memory: &impl Memory,
    emit: &mut impl FnMut(Region),
) {
    let Some(call) = lookup(number).filter(|_| result != EFAULT) else {
        return;
    };
    let mut walk = Walk { memory, emit };
    let count = result as u64;
    for (kind, address, next) in each(call, args) {
        match kind {
            Arg::Path | Arg::Text => walk.string(address),
            Arg::Address => walk.address(address, next.min(MAX_ADDRESS)),
            _ if failed(result) => {}
            Arg::Sent => walk.region(address, count.min(next), Role::Payload),
            Arg::SentVector => walk.vector(address, next, count, Role::Payload),
            Arg::SentHeader => walk.sent(address, count),
            Arg::SentHeaders => walk.batch(address, count, Walk::sent),
            _ => {}
        }
    }
}

/// Whether a raw result is an error.
pub fn failed(result: i64) -> bool {
    (-4095..0).contains(&result)
}
