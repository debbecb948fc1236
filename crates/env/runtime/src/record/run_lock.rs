//! The right to run the program's code, which threads get in the order in which they ask.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::SeqCst;

use env_protocol::place::MAX_THREADS;
use linux_raw_sys::general::{__NR_getpid, __NR_tgkill};

use super::loop_skip::NUDGE_MILLISECONDS;
use crate::signals::NUDGE;
use crate::state::Thread;
use crate::sys::{self, sys};

/// A thread whose calls never block passes the run lock on after this many.
const TURN_CALLS: u32 = 32;

static NEXT: AtomicU32 = AtomicU32::new(0);
static SERVED: AtomicU32 = AtomicU32::new(0);
/// Each ticket has a word of its own to sleep on, so that a hand-over wakes one thread.
static WAKE_WORDS: [AtomicU32; MAX_THREADS as usize] =
    [const { AtomicU32::new(0) }; MAX_THREADS as usize];
static HOLDER: AtomicU32 = AtomicU32::new(0);
static CALLS: AtomicU32 = AtomicU32::new(0);

fn wake_word(ticket: u32) -> &'static AtomicU32 {
    &WAKE_WORDS[(ticket % MAX_THREADS) as usize]
}

/// Gives the run lock to a process's only thread.
pub fn reset(thread: &Thread) {
    NEXT.store(SERVED.load(SeqCst).wrapping_add(1), SeqCst);
    HOLDER.store(thread.recorded.tid.get(), SeqCst);
}

pub fn is_wanted() -> bool {
    NEXT.load(SeqCst).wrapping_sub(SERVED.load(SeqCst)) > 1
}

pub fn take(thread: &Thread) {
    let ticket = NEXT.fetch_add(1, SeqCst);
    loop {
        let seen = wake_word(ticket).load(SeqCst);
        let ahead = ticket.wrapping_sub(SERVED.load(SeqCst));
        if ahead == 0 {
            break;
        }
        if sys::wait(wake_word(ticket), seen, NUDGE_MILLISECONDS) && ahead == 1 {
            sys!(__NR_tgkill, sys!(__NR_getpid), HOLDER.load(SeqCst), NUDGE);
        }
    }
    HOLDER.store(thread.recorded.tid.get(), SeqCst);
    CALLS.store(0, SeqCst);
}

pub fn release() {
    HOLDER.store(0, SeqCst);
    let next = SERVED.fetch_add(1, SeqCst).wrapping_add(1);
    if NEXT.load(SeqCst) != next {
        wake_word(next).fetch_add(1, SeqCst);
        sys::wake(wake_word(next));
    }
}

/// Lets every thread that waits run first.
pub fn pass(thread: &Thread) {
    if is_wanted() {
        release();
        take(thread);
    }
}

/// Counts a call, and passes the run lock if the thread's turn is over.
pub fn share(thread: &Thread) {
    if is_wanted() && CALLS.fetch_add(1, SeqCst) >= TURN_CALLS {
        pass(thread);
    }
}
