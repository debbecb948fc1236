//! The timers of `alarm` and `setitimer`, which fire before a busy mutant is taken to hang.

use core::cell::Cell;

use env_protocol::script::SIGNAL_KEY;
use env_protocol::{Head, flag};
use linux_raw_sys::general::*;

use super::{clock, progress, tasks};
use crate::base_replay::script;
use crate::state::Global;

/// By the number that `setitimer` takes.
const SIGNALS: [u32; 3] = [SIGALRM, SIGVTALRM, SIGPROF];
/// A loop that only a longer timer ends is still a hang. In nanoseconds.
const LONGEST: u64 = 60_000_000_000;

#[derive(Clone, Copy)]
struct Timer {
    /// The event at which it was set.
    since: u32,
    delay: u64,
    interval: u64,
}

#[unsafe(link_section = ".restored")]
static TIMERS: Global<[Cell<Option<Timer>>; 3]> = Global([const { Cell::new(None) }; 3]);

/// Takes the effect of a call that has succeeded, at or just before event `since`.
pub fn follow(head: &Head, since: u32) {
    let [first, second, ..] = head.args;
    let time = |address| clock::duration(address, 1000).ok().flatten().unwrap_or(0);
    let (which, delay, interval) = match head.number {
        _ if head.has(flag::CHILD) => return TIMERS.iter().for_each(|timer| timer.set(None)),
        __NR_alarm => (ITIMER_REAL, u64::from(first as u32) * 1_000_000_000, 0),
        __NR_setitimer => (first as u32, time(second.wrapping_add(16)), time(second)),
        _ => return,
    };
    if let Some(timer) = TIMERS.get(which as usize) {
        timer.set((delay > 0).then_some(Timer {
            since,
            delay,
            interval,
        }));
    }
}

/// Makes the signal of the timer that is due first pending.
pub fn fire() {
    let armed = TIMERS.iter().zip(SIGNALS).filter_map(|(place, signal)| {
        let timer = place.get()?;
        let mut passed =
            script::later(SIGNAL_KEY, timer.since).take_while(|it| it.index < progress::cursor());
        let is_spent = timer.interval == 0 && passed.any(|it| it.head().number == signal);
        (!is_spent && timer.delay <= LONGEST).then_some((place, timer, signal))
    });
    let Some((place, timer, signal)) = armed.min_by_key(|(_, timer, _)| timer.delay) else {
        return;
    };
    let delay = timer.interval;
    place.set((delay > 0).then_some(Timer { delay, ..timer }));
    clock::let_pass(timer.delay);
    if let Some(thread) = tasks::from(0).find(|thread| !thread.blocks(signal)) {
        thread.emulated.add_pending(signal);
    }
}
