//! Takes requests from the mailbox, and undoes what each leaves behind.
//!
//! A worker may end at any moment, so the effects that are yet to be undone are kept in the shared
//! notes. A request is reported as finished only once they are, so its time includes the clean-up.

use std::time::Duration;

use kernel_protocol::Effects;
use kernel_protocol::mailbox::{self, header};

use crate::execute::Request;
use crate::kcov::{Buffer, Kcov, Mode};
use crate::sandbox::Sandbox;
use crate::shared::{notes, words};
use crate::sys::{self, syscall};
use crate::threads::Threads;
use crate::{c, contain, data, leaks, workdir};

/// Exit statuses, by what is to be replaced.
pub const NEW_WORKER: u8 = 0;
const NEW_KEEPER: u8 = 77;

/// A new keeper takes as long as ten programs, so exploration puts it off for this many.
const MOST_OVERDUE_PROGRAMS: u64 = 256;
/// Bounds what can pile up in a worker through effects that the host does not know of.
const WORKER_PROGRAMS: u32 = 256;
const POLL: Duration = Duration::from_micros(300);

pub struct Start {
    pub kcov: Option<Kcov>,
    pub sandbox: Sandbox,
    /// An address in the stack at the top of the address space.
    pub keeper_stack: u64,
}

struct Worker<'s> {
    start: &'s Start,
    /// Until its first program, it has the keeper's descriptors and privileges.
    fresh: bool,
    mode: Mode,
    /// Whether its calls pass on the handle for remote coverage.
    has_handle: bool,
    /// The effects for which it has a namespace or keyring of its own.
    entered: Effects,
}

pub extern "C" fn main(start: &Start) -> ! {
    sys::set_policy(0, libc::SCHED_OTHER);
    // SAFETY: takes no pointer. A change of user clears this flag in the shared address space.
    let _ = unsafe { syscall!(SYS_prctl, libc::PR_SET_DUMPABLE, 1) };
    notes().idle.set(0);
    notes().patience.set(0);
    notes().mark_undone(Effects::TASK);
    if start
        .kcov
        .is_some_and(|kcov| kcov.enable(Buffer::WORKER).is_err())
    {
        sys::exit(NEW_KEEPER);
    }
    if !notes().to_undo().has(Effects::FILES) {
        workdir::enter();
    }
    let mut worker = Worker {
        start,
        fresh: true,
        mode: Mode::current(),
        has_handle: true,
        entered: Effects::NONE,
    };
    for _ in 0..WORKER_PROGRAMS {
        worker.clean_up();
        finish();
        let request = next_request();
        worker.adapt_or_exit(&request);
        leaks::name_task(words()[header::STARTED].get());
        words()[header::STARTED].increment();
        worker.run(&request);
        if notes().to_undo().has(Effects::TASK) {
            break;
        }
    }
    sys::exit(NEW_WORKER)
}

impl Worker<'_> {
    fn is_privileged(&self) -> bool {
        self.fresh || self.start.sandbox != Sandbox::User
    }

    fn clean_up(&self) {
        notes().progress.increment();
        if !self.fresh {
            close_descriptors();
        }
        let to_undo = notes().to_undo();
        if to_undo.has(Effects::FILES) && !workdir::replace(self.is_privileged()) {
            sys::exit(NEW_WORKER);
        }
        if to_undo.has(Effects::MAPPINGS) && data::reset(self.start.keeper_stack).is_err() {
            sys::exit(NEW_KEEPER);
        }
        if to_undo.has(Effects::CLOCK) {
            c::reset_clock();
        }
        notes().mark_undone(Effects::MAPPINGS | Effects::FILES | Effects::CLOCK);
    }

    /// The effects of `request` for which this worker has yet to enter a namespace or keyring.
    fn missing(&self, request: &Request) -> Effects {
        let needed = request.effects().within(self.start.sandbox.exposed());
        needed.without(self.entered)
    }

    /// Leaves `request` to a new worker if this one is not clean enough, or cannot prepare for it.
    fn adapt_or_exit(&mut self, request: &Request) {
        let mode = match self.start.kcov {
            Some(kcov) if kcov.has_comparisons && request.compares() => Mode::Comparisons,
            _ => Mode::Edges,
        };
        mode.make_current();
        if notes().to_undo().has(Effects::KEEPER) {
            notes().keeper_overdue.increment();
            if request.clean() || notes().keeper_overdue.get() > MOST_OVERDUE_PROGRAMS {
                sys::exit(NEW_KEEPER);
            }
        }
        let needs_new_worker = (!self.fresh && (request.clean() || request.concurrent_calls() > 0))
            || (!self.is_privileged() && self.missing(request).has(Effects::IPC));
        if needs_new_worker {
            sys::exit(NEW_WORKER);
        }
        if let Some(kcov) = self.start.kcov.filter(|_| mode != self.mode) {
            if kcov.switch(self.fresh).is_err() {
                sys::exit(NEW_WORKER);
            }
            if !self.fresh {
                close_descriptors();
            }
            (self.mode, self.has_handle) = (mode, false);
        }
        if !self.has_handle && mode == Mode::Edges && request.has_remote_calls() {
            sys::exit(NEW_WORKER);
        }
    }

    fn run(&mut self, request: &Request) {
        let missing = self.missing(request);
        // The other kinds are invisible to programs that do not ask for them, so this worker can
        // stay in them, and need not enter them again.
        if missing.has(Effects::MOUNTS | Effects::NETWORK) {
            notes().mark_to_undo(Effects::TASK);
        }
        contain::enter(missing, request.clean());
        self.entered |= missing;
        if self.fresh && !self.start.sandbox.enter_as_worker() {
            sys::exit(NEW_KEEPER);
        }
        if missing.has(Effects::KEYS) {
            c::renew_keyrings();
        }
        if std::mem::take(&mut self.fresh) {
            let wanted = request.concurrent_calls();
            if wanted > 0 {
                Threads::exit_after(wanted, self.start.kcov, NEW_WORKER, |threads| {
                    close_descriptors();
                    request.run(Some(threads));
                });
            }
            close_descriptors();
        }
        request.run(None);
    }
}

fn close_descriptors() {
    sys::close_range(3, u32::MAX.into());
}

/// Reports the last request as finished, unless that has been done.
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
    wait_until(|| words()[header::SUBMITTED].get() != number);
    let request = Request::numbered(number);
    if !has_room(&request) {
        wait_until(|| words()[header::COLLECTED].get() == number);
        notes()
            .positions
            .iter()
            .for_each(|position| position.set(0));
    }
    if notes().began.get() == 0 {
        notes().began.set(sys::ticks());
    }
    request
}

fn has_room(request: &Request) -> bool {
    let reserve = if request.effects().has(Effects::MOUNTS) {
        mailbox::MOUNT_RESERVE
    } else if request.compares() {
        mailbox::COMPARISON_RESERVE
    } else {
        mailbox::TRACE_RESERVE
    };
    let uses_sides = request.concurrent_calls() > 0 || request.has_remote_calls();
    let is_filling = |side: Buffer| side.position().get() > mailbox::SIDE_WORDS as u64 / 2;
    Buffer::WORKER.position().get() <= mailbox::TRACE_WORDS as u64 - reserve
        && !(uses_sides && Buffer::sides().any(is_filling))
}

fn wait_until(ready: impl Fn() -> bool) {
    while !ready() {
        notes().idle.set(1);
        notes().progress.increment();
        sys::sleep(POLL);
    }
    notes().idle.set(0);
}
