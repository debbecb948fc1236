//! Stopping a thread that makes no calls, while a signal or another thread waits for it.
//!
//! A replay could not find such a point again. So the event holds the registers and all writable
//! memory, and the replay loads them without running the loop. That is costly, so the more memory
//! there is, the longer the runtime waits first.

use env_protocol::place::PAGE;
use env_protocol::{Head, Kind, Role};
use linux_raw_sys::general::*;
use zerocopy::IntoBytes;

use super::log::Entry;
use super::proc::{self, Text};
use super::{delivery, run_lock};
use crate::context::Context;
use crate::signals::NUDGE;
use crate::state::Thread;
use crate::sys::sys;

pub const NUDGE_MILLISECONDS: u64 = 4;
/// A thread that nudges always find within so many bytes of code is most likely spinning.
const TIGHT_LOOP: u64 = 256;
/// These keep a recording's growth before compression under 250 MiB/s in a tight loop, and under
/// 10 MiB/s elsewhere.
const TIGHT_WAIT: Wait = Wait {
    least: 12,
    per_mebibyte: 4,
};
const WAIT: Wait = Wait {
    least: 200,
    per_mebibyte: 100,
};

/// Milliseconds before a loop is skipped.
struct Wait {
    least: u64,
    per_mebibyte: u64,
}

pub fn start_nudging(thread: &Thread) {
    let mut event = [0u32; 16];
    event[2..5].copy_from_slice(&[NUDGE, SIGEV_THREAD_ID, thread.recorded.tid.get()]);
    let (timer, event) = (&thread.recorded.timer, event.as_ptr());
    timer.set(-1);
    sys!(__NR_timer_create, CLOCK_MONOTONIC, event, timer.as_ptr());
    let period = [[0, NUDGE_MILLISECONDS * 1_000_000]; 2];
    sys!(__NR_timer_settime, timer.get(), 0, &raw const period, 0);
}

pub fn stop_nudging(thread: &Thread) {
    sys!(__NR_timer_delete, thread.recorded.timer.get());
}

/// Returns whether a loop skip was logged.
pub fn nudged(thread: &Thread, context: &Context) -> bool {
    let here = context.registers.rip;
    let [count, low, high] = match thread.recorded.nudges.get() {
        [0, ..] => [1, here, here],
        [count, low, high] => [count + 1, low.min(here), high.max(here)],
    };
    thread.recorded.nudges.set([count, low, high]);
    let is_tight = high - low < TIGHT_LOOP;
    let wait = if is_tight { TIGHT_WAIT } else { WAIT };
    let waited = count * NUDGE_MILLISECONDS;
    let is_due = |bytes: u64| waited >= wait.least + ((wait.per_mebibyte * bytes) >> 20);
    let awaited = run_lock::is_wanted() || delivery::pending(thread).is_some();
    awaited && is_due(0) && resident_bytes().is_some_and(is_due) && log(thread, context)
}

/// Returns whether the state could be logged.
pub fn log(thread: &Thread, context: &Context) -> bool {
    let here = context.registers.rip;
    let Some(mappings) = proc::writable_mappings() else {
        return false;
    };
    let mut entry = Entry::begin(thread, Head::with_args(Kind::LoopSkip, &[here]));
    entry.bytes(Role::State, 0, context.registers.as_bytes());
    entry.memory(Role::State, context.float, context.float_bytes());
    for mapping in mappings.filter(|mapping| !mapping.is_huge()) {
        log_resident(&mut entry, mapping.range.start, mapping.range.end);
    }
    entry.end();
    run_lock::pass(thread);
    Entry::begin(thread, Head::new(Kind::Thread)).end();
    thread.recorded.nudges.set([0; 3]);
    true
}

fn resident_bytes() -> Option<u64> {
    let mut text = Text::open(c"/proc/thread-self/statm")?;
    let [_, resident, of_files] = [text.number(10)?, text.number(10)?, text.number(10)?];
    Some(resident.saturating_sub(of_files) * PAGE)
}

/// A page that is not resident has not been written since the last call.
fn log_resident(entry: &mut Entry, mut at: u64, end: u64) {
    let mut pages = [0u8; 2048];
    while at < end {
        let count = ((end - at) / PAGE).min(pages.len() as u64);
        sys!(__NR_mincore, at, count * PAGE, pages.as_mut_ptr());
        for run in pages[..count as usize].chunk_by(|a, b| a & 1 == b & 1) {
            let length = run.len() as u64 * PAGE;
            if run[0] & 1 != 0 {
                entry.memory(Role::Content, at, length);
            }
            at += length;
        }
    }
}
