//! Ending a mutant that has used up its processor time.
//!
//! One timer ticks for as long as the process lives, so a mutant that ends soon costs no call.

use core::cell::Cell;

use linux_raw_sys::general::*;

use crate::space::pages;
use crate::state::Global;
use crate::sys::{self, must};

pub const TICK: u32 = SIGPROF;
const TICK_MICROSECONDS: u64 = 4000;
/// The most that a mutant runs past its timeout, for the probes to watch it.
const GRACE: u64 = 20_000_000;
/// About what it costs to learn a page, which is no time of the program's.
const LEARNING_FAULT: u64 = 15_000;
/// A tick that comes during a call is lost, so the time is also checked at each so many calls.
const CALLS_PER_CHECK: u32 = 256;

static CALLS: Global<Cell<u32>> = Global::zeroed();
/// In nanoseconds of processor time. It is set at the mutant's first tick.
static DEADLINE: Global<Cell<Option<u64>>> = Global(Cell::new(None));

pub fn start() {
    let period = [0, TICK_MICROSECONDS, 0, TICK_MICROSECONDS];
    must!(__NR_setitimer, ITIMER_PROF, &raw const period, 0);
}

pub fn reset() {
    DEADLINE.set(None);
    CALLS.set(0);
}

/// Counts a call. True if the mutant has to end.
pub fn runs_out_at_call(timeout: u64) -> bool {
    CALLS.update(|calls| calls.wrapping_add(1));
    CALLS.get().is_multiple_of(CALLS_PER_CHECK)
        && !crate::replay::is_debugged()
        && left(timeout).is_none()
}

/// The time that the mutant has left at this tick. `None` if it has to end.
pub fn left(timeout: u64) -> Option<u64> {
    let credit = pages::take_faults() * LEARNING_FAULT;
    DEADLINE.update(|deadline| Some(deadline?.saturating_add(credit)));
    let now = || sys::now(CLOCK_THREAD_CPUTIME_ID);
    let left = match DEADLINE.get().map(|it| it.saturating_sub(now())) {
        None => timeout,
        Some(0) if crate::probes::timed_out() => timeout.min(GRACE),
        Some(0) => return None,
        Some(left) => {
            if left < timeout / 2 && !crate::probes::seeks_loop() {
                crate::emulate::fire_timer();
            }
            return Some(left);
        }
    };
    DEADLINE.set(Some(now().saturating_add(left)));
    Some(left)
}
