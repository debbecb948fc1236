//! Takes requests from the mailbox, and undoes what each leaves behind.
//!
//! A worker may end at any moment, so what is owed is kept in the shared notes. The next worker
//! pays it, and only then reports the request as finished: its cost includes its mess.

use std::time::Duration;

use wire::Effects;
use wire::mailbox::{self, header};

use crate::execute::Request;
use crate::shared::{Kcov, notes, words};
use crate::sys::{self, syscall};
use crate::{contain, data, workdir};

/// Exit statuses, by what is to be replaced.
pub const NEW_WORKER: u8 = 0;
const NEW_KEEPER: u8 = 77;

/// A new keeper costs about ten programs. Exploration puts up with an old one for this many.
const KEEPER_GRACE: u64 = 256;
/// Bounds what can pile up in a worker through effects that the host does not know of.
const WORKER_PROGRAMS: u32 = 256;
/// A program starts only where this much of KCOV's buffer is left.
const TRACE_RESERVE: u64 = 96 << 10;
const POLL: Duration = Duration::from_micros(300);

pub struct Start {
    pub kcov: Option<Kcov>,
    /// An address in the stack at the top of the address space.
    pub keeper_stack: u64,
}

pub extern "C" fn main(start: &Start) -> ! {
    sys::set_policy(0, libc::SCHED_OTHER);
    // SAFETY: takes no pointer. A change of user clears this flag in the shared address space.
    let _ = unsafe { syscall!(SYS_prctl, libc::PR_SET_DUMPABLE, 1) };
    notes().idle.set(0);
    notes().settle(Effects::TASK);
    if start.kcov.is_some_and(|kcov| kcov.enable().is_err()) {
        sys::exit(NEW_KEEPER);
    }
    if !notes().owed().has(Effects::FILES) {
        workdir::enter();
    }
    let mut entered = Effects::NONE;
    for programs in 0..WORKER_PROGRAMS {
        clean_up(start);
        finish();
        let request = next_request();
        replace_if_unfit(&request, programs);
        words()[header::STARTED].raise();
        let missing = request.effects().without(entered);
        if missing.has(Effects::CONTAINED) {
            // The other kinds are invisible to programs that do not ask for them, so this
            // worker can stay in them, and need not enter them again.
            if missing.has(Effects::MOUNTS | Effects::NETWORK) {
                notes().owe(Effects::TASK);
            }
            contain::enter(missing, request.clean());
            entered |= missing;
        }
        request.run();
        if notes().owed().has(Effects::TASK) {
            break;
        }
    }
    sys::exit(NEW_WORKER)
}

fn clean_up(start: &Start) {
    notes().progress.raise();
    close_descriptors();
    let owed = notes().owed();
    if owed.has(Effects::MAPPINGS) && data::reset(start.keeper_stack).is_err() {
        sys::exit(NEW_KEEPER);
    }
    if owed.has(Effects::FILES) {
        workdir::replace();
    }
    if owed.has(Effects::CLOCK) {
        reset_clock();
    }
    notes().settle(Effects::MAPPINGS | Effects::FILES | Effects::CLOCK);
}

fn reset_clock() {
    // SAFETY: a timex is all integers.
    let mut clock: libc::timex = unsafe { std::mem::zeroed() };
    clock.modes = libc::ADJ_TICK | libc::ADJ_FREQUENCY | libc::ADJ_STATUS | libc::ADJ_MICRO;
    (clock.tick, clock.status) = (10_000, libc::STA_UNSYNC);
    // SAFETY: the kernel reads and writes one timex.
    let _ = unsafe { syscall!(SYS_adjtimex, &raw mut clock) };
}

fn close_descriptors() {
    // SAFETY: takes no pointer, and the worker owns no descriptor.
    if unsafe { syscall!(SYS_close_range, 3, u32::MAX, 0) }.is_err() {
        // Before Linux 5.9. A program opens at most two descriptors a call.
        (3..3 + 2 * wire::step::MAX_CALLS as u64).for_each(sys::close);
    }
}

/// Reports the request that was last started, if that is still to do.
fn finish() {
    let (started, finished) = (
        words()[header::STARTED].get(),
        words()[header::FINISHED].get(),
    );
    if started != finished {
        Request::numbered(finished).set_ticks(sys::ticks().wrapping_sub(notes().began.get()));
        notes().began.set(0);
        words()[header::FINISHED].set(started);
    }
}

fn next_request() -> Request {
    let number = words()[header::STARTED].get();
    if notes().trace_position.get() > mailbox::TRACE_WORDS as u64 - TRACE_RESERVE {
        wait_until(|| words()[header::COLLECTED].get() == number);
        notes().trace_position.set(0);
    }
    wait_until(|| words()[header::SUBMITTED].get() != number);
    if notes().began.get() == 0 {
        notes().began.set(sys::ticks());
    }
    Request::numbered(number)
}

fn wait_until(ready: impl Fn() -> bool) {
    while !ready() {
        notes().idle.set(1);
        notes().progress.raise();
        sys::sleep(POLL);
    }
    notes().idle.set(0);
}

/// Leaves `request` to a new worker if this one, after `programs` others, is not clean enough.
fn replace_if_unfit(request: &Request, programs: u32) {
    if notes().owed().has(Effects::KEEPER) {
        notes().keeper_overdue.raise();
        if request.clean() || notes().keeper_overdue.get() > KEEPER_GRACE {
            sys::exit(NEW_KEEPER);
        }
    }
    if request.clean() && programs > 0 {
        sys::exit(NEW_WORKER);
    }
}
