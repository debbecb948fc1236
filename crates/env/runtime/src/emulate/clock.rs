//! Time and random bytes. A mutant's clocks go on from the recorded ones, and never run backwards.

use core::cell::Cell;

use calltable::Key;
use env_protocol::Head;
use env_protocol::instruction::{CPUID, RDRAND};
use linux_raw_sys::errno::EINVAL;
use linux_raw_sys::general::*;

use super::buffers::Buffers;
use super::call::{Answer, Call, Halt, fail, fetch, give};
use super::{progress, recorded};
use crate::base_replay::script::{self, Event};
use crate::context::Registers;
use crate::instructions::Instruction;
use crate::state::Global;
use crate::sys;

const MOST_RANDOM_BYTES: u64 = 1 << 20;
const SECOND: u64 = 1_000_000_000;
/// The nanoseconds that pass at each reading of a clock that the recording lacks. They double at
/// every second reading in a row, so that a loop which waits for the time soon ends.
const READING_TIME: u64 = 10_000;
/// Clocks from this one on share a place.
const CLOCKS: usize = 12;

struct Time {
    /// The nanoseconds that have passed besides the recorded ones.
    passed: Cell<u64>,
    /// What each clock showed last, less what had passed by then.
    shown: [Cell<Option<u64>>; CLOCKS + 1],
    time_stamp: Cell<u64>,
    draws: Cell<u64>,
    /// The call that made the last such reading, and how many came straight before it.
    last_reading: Cell<u32>,
    streak: Cell<u32>,
}

#[unsafe(link_section = ".restored")]
static TIME: Global<Time> = Global(Time {
    passed: Cell::new(0),
    shown: [const { Cell::new(None) }; CLOCKS + 1],
    time_stamp: Cell::new(0),
    draws: Cell::new(0),
    last_reading: Cell::new(0),
    streak: Cell::new(0),
});

/// The same in every run of a mutant.
fn random() -> u64 {
    TIME.draws.update(|draws| draws + 1);
    let word = Key::EMPTY.with(TIME.draws.get()).with(0).0;
    word ^ word >> 32
}

fn reading_time() -> u64 {
    let follows = TIME.last_reading.replace(progress::calls()) + 1 == progress::calls();
    let streak = if follows { TIME.streak.get() + 1 } else { 0 };
    TIME.streak.set(streak);
    READING_TIME << (streak / 2).min(24)
}

pub fn let_pass(nanoseconds: u64) {
    // Clocks must not wrap over a wait of centuries.
    let nanoseconds = nanoseconds.min(SECOND << 24);
    TIME.passed
        .update(|passed| passed.saturating_add(nanoseconds));
}

/// A time in the program's memory, whose second part counts `unit` nanoseconds. `None` for null.
pub fn duration(address: u64, unit: u64) -> Result<Option<u64>, Halt> {
    if address == 0 {
        return Ok(None);
    }
    let [seconds, parts] = fetch::<[u64; 2]>(address)?;
    if (seconds as i64) < 0 || (parts as i64) < 0 || (unit == 1 && parts >= SECOND) {
        return fail(EINVAL);
    }
    let whole = seconds.saturating_mul(SECOND);
    Ok(Some(whole.saturating_add(parts.saturating_mul(unit))))
}

fn shown(clock: u32) -> &'static Cell<Option<u64>> {
    let clock = match clock {
        CLOCK_REALTIME_COARSE => CLOCK_REALTIME,
        CLOCK_MONOTONIC_COARSE => CLOCK_MONOTONIC,
        _ => clock,
    };
    &TIME.shown[(clock as usize).min(CLOCKS)]
}

pub fn now(clock: u32) -> u64 {
    let start = || match clock {
        CLOCK_REALTIME | CLOCK_REALTIME_COARSE => {
            script::event(progress::branch()).map_or(0, |event| event.head().time)
        }
        _ => 0,
    };
    let shown = shown(clock).get().unwrap_or_else(start);
    shown.wrapping_add(TIME.passed.get())
}

/// A call's clock, where it leaves the time, and the unit of that time's second part.
fn reading(number: u32, args: &[u64; 6]) -> (u32, u64, u64) {
    match number {
        __NR_clock_gettime => (args[0] as u32, args[1], 1),
        __NR_gettimeofday => (CLOCK_REALTIME, args[0], 1000),
        _ => (CLOCK_REALTIME, args[0], 0),
    }
}

/// Notes the time that a recorded call has just told.
pub fn follow(head: &Head) {
    let (clock, address, unit) = reading(head.number, &head.args);
    let time = match head.number {
        _ if sys::failed(head.result) => None,
        __NR_time => Some((head.result as u64).saturating_mul(SECOND)),
        __NR_clock_gettime | __NR_gettimeofday => duration(address, unit).ok().flatten(),
        _ => None,
    };
    if let Some(time) = time {
        let latest = shown(clock).get().map_or(time, |_| now(clock).max(time));
        shown(clock).set(Some(latest.wrapping_sub(TIME.passed.get())));
    }
}

pub fn tell(call: &mut Call) -> Answer {
    let (clock, address, unit) = reading(call.number, &call.args);
    let first_reading = || script::nearest(call.key, progress::cursor());
    if let Some(event) =
        (call.step).or_else(|| shown(clock).get().map_or_else(first_reading, |_| None))
    {
        let result = recorded::repeat(call, event)?;
        follow(&call.head(result));
        if TIME.passed.get() == 0 || sys::failed(result) {
            return Ok(result);
        }
    } else {
        let_pass(reading_time());
    }
    let (seconds, rest) = (now(clock) / SECOND, now(clock) % SECOND);
    if call.number == __NR_time {
        return give(address, &seconds).map(|()| seconds as i64);
    }
    if call.number == __NR_gettimeofday {
        give(call.args[1], &0u64)?;
    }
    give(address, &[seconds, rest / unit]).map(|()| 0)
}

pub fn sleep(call: &mut Call) -> Answer {
    if let Some(event) = call.step {
        return recorded::repeat(call, event);
    }
    let [first, flags, third, ..] = call.args;
    let time = match call.number {
        __NR_nanosleep => duration(first, 1)?,
        _ if flags as u32 & TIMER_ABSTIME == 0 => duration(third, 1)?,
        _ => duration(third, 1)?.map(|time| time.saturating_sub(now(first as u32))),
    };
    match call.expired {
        true => Ok(0),
        false => Err(Halt::Sleep(time.unwrap_or(0))),
    }
}

pub fn follow_instruction(head: &Head) {
    if !matches!(head.number, CPUID | RDRAND) {
        TIME.time_stamp.set(head.args[1] | head.args[4] << 32);
    }
}

/// The results of an instruction that has trapped.
pub fn instruction(
    instruction: &Instruction,
    registers: &Registers,
    recorded: Option<Event>,
) -> [u64; 4] {
    let args = recorded.map(|event| event.head().args);
    let values = args.map(|[_, a, b, c, d, _]| [a, b, c, d]);
    match instruction.number {
        CPUID => values.unwrap_or_else(|| instruction.run(registers)),
        RDRAND => values.unwrap_or_else(|| [random(), 0, 0, 0]),
        _ => {
            let [low, _, processor, high] = values.unwrap_or_default();
            let step = if values.is_some() { 0 } else { reading_time() };
            TIME.time_stamp
                .update(|last| (last + step).max(low | high << 32));
            let stamp = TIME.time_stamp.get();
            [stamp & 0xffff_ffff, 0, processor, stamp >> 32]
        }
    }
}

pub fn fill_randomly(buffers: Buffers) -> Answer {
    let length = buffers.length.min(MOST_RANDOM_BYTES);
    for at in (0..length).step_by(8) {
        let bytes = random().to_le_bytes();
        buffers.fill(at, &bytes[..(length - at).min(8) as usize])?;
    }
    Ok(length as i64)
}
