//! Panics and UBSan's reports. They are known by the function that begins them, so no text that a
//! program prints can pass for one. The mutant goes on, since it may have more to report.

use core::cell::Cell;

use env_protocol::cells::List;
use env_protocol::control_block::Guess;
use env_protocol::probes::{Alarm, Entry, Raised, mix};
use linux_raw_sys::general::__NR_write;
use zerocopy::IntoBytes;

use super::{code, log, stop};
use crate::base_replay::control_block;
use crate::context::{Context, Registers};
use crate::state::Global;

/// A title needs only the innermost frames.
const STACK_BYTES: u64 = 32 << 10;
/// Alarms are alike if so much of their stacks holds the same return addresses.
const COMPARED_BYTES: u64 = 8 << 10;
const MAX_DISTINCT: usize = 256;
const MAX_WRITE: u64 = 4 << 10;
const STANDARD_ERROR: u64 = 2;

/// The hashes of the mutant's alarms.
static HASHES: Global<List<u64, MAX_DISTINCT>> = Global::zeroed();
/// The last alarm, and for how many more calls its text is taken down.
static OPEN: Global<Cell<Option<(Alarm, u32)>>> = Global(Cell::new(None));

/// How many calls a report's text takes at most. Go prints each word of a stack by itself.
fn calls_of(alarm: Alarm) -> u32 {
    match alarm {
        Alarm::GoFailure => 5000,
        Alarm::RustPanic | Alarm::UndefinedBehavior => 64,
    }
}

fn hash_of_stack(pointer: u64) -> u64 {
    let (mut hash, mut at) = (pointer, pointer);
    while at.wrapping_sub(pointer) < COMPARED_BYTES
        && let Some(word) = crate::memory::read::<u64>(at)
    {
        if code::holding(word).is_some() {
            hash = mix(hash, word);
        }
        at = at.wrapping_add(8);
    }
    hash
}

/// The mutant stands at the start of an alarm's function.
pub fn raised(alarm: Alarm, registers: &Registers) {
    // Go passes through several such functions on its way out.
    if OPEN.get().is_some_and(|(open, _)| open == Alarm::GoFailure) {
        return;
    }
    OPEN.set(None);
    let hash = hash_of_stack(registers.rsp);
    if HASHES.items().iter().any(|known| known.get() == hash) || !HASHES.push(hash) {
        return;
    }
    let raised = Raised {
        alarm: alarm as u64,
        registers: stop::in_dwarf_order(registers),
    };
    code::report();
    log::if_spare(Entry::Alarm, raised.as_bytes(), registers.rsp, STACK_BYTES);
    control_block::keep_guess(Guess::Alarm, &[]);
    OPEN.set(Some((alarm, calls_of(alarm))));
}

pub fn call(context: &Context) {
    let Some((alarm, calls)) = OPEN.get() else {
        return;
    };
    OPEN.set(calls.checked_sub(1).map(|calls| (alarm, calls)));
    // A sanitizer may have a log file of its own.
    if let (__NR_write, [descriptor, address, length, ..]) = context.call()
        && (descriptor == STANDARD_ERROR || alarm == Alarm::UndefinedBehavior)
    {
        log::if_spare(Entry::AlarmText, &[], address, length.min(MAX_WRITE));
    }
}

pub fn is_open() -> bool {
    OPEN.get().is_some()
}

pub fn finish() {
    OPEN.set(None);
    HASHES.set_length(0);
}
