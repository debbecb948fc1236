//! Starts workers, and interrupts their blocked calls.
//!
//! The keeper runs at idle priority on the worker's processor, so it gets the processor just when
//! the worker sleeps. A call that does not block therefore costs no timer and meets no signal.

use std::time::Duration;

use kernel_protocol::Effects;

use crate::kcov::{self, Kcov};
use crate::sandbox::Sandbox;
use crate::shared::notes;
use crate::sys::{self, syscall};
use crate::{signals, stacks, worker};

// These limits are in microseconds for which the worker has slept without progress.
/// Long enough for a short timer to fire, or for another task to answer.
const INTERRUPT_AFTER: u64 = 400;
/// A worker that still sleeps is uninterruptible, and may be waiting for the processor to go idle.
/// So from here on the keeper sleeps between its checks, and no longer spins.
const SPIN_FOR: u64 = 800;
/// The first signal may have come just before the call was entered.
const INTERRUPT_AGAIN: u64 = 20_000;
const KILL_AFTER: u64 = 150_000;
const NAP: u64 = 500;
/// A longer gap between two checks means that something else ran, and counts only this much.
const LONGEST_GAP: u64 = 100;

const LIMITS: [(u32, u64); 4] = [
    (libc::RLIMIT_AS, 256 << 20),
    (libc::RLIMIT_FSIZE, 16 << 20),
    (libc::RLIMIT_NOFILE, sys::MAX_DESCRIPTORS),
    (libc::RLIMIT_CORE, 0),
];

pub fn run(kcov: Option<Kcov>, sandbox: Sandbox, ticks_per_microsecond: u64) -> ! {
    prepare();
    if !sandbox.enter_as_keeper() {
        sys::exit(0);
    }
    // Closes the supervisor's descriptors, which each worker would otherwise have to do.
    // Besides, a program could take that of the log from here.
    sys::close_range(
        3,
        kcov.map_or(u32::MAX.into(), |it| it.lowest_descriptor() - 1),
    );
    let start = worker::Start {
        kcov,
        sandbox,
        keeper_stack: &raw const kcov as u64,
    };
    notes().mark_undone(Effects::KEEPER);
    notes().mark_to_undo(Effects::MAPPINGS);
    notes().keeper_overdue.set(0);
    // SAFETY: nothing else lies at this address.
    if unsafe { sys::map_at(stacks::START, stacks::SIZE, libc::MAP_PRIVATE, None) }.is_ok() {
        while let Some(worker) = spawn(&start) {
            notes().worker.set(worker as u64);
            let status = watch(worker, ticks_per_microsecond);
            notes().worker.set(0);
            // A worker that ended any other way may have damaged the memory that both share.
            if !libc::WIFEXITED(status) || libc::WEXITSTATUS(status) != worker::NEW_WORKER.into() {
                break;
            }
        }
    }
    sys::exit(0)
}

fn prepare() {
    signals::install();
    kcov::keep_from_children();
    let first_processor = 1u64;
    // SAFETY: the mask and the limits are only read. The other calls take no pointer.
    unsafe {
        let _ = syscall!(SYS_setpgid, 0, 0);
        let _ = syscall!(SYS_sched_setaffinity, 0, 8, &raw const first_processor);
        for (resource, limit) in LIMITS {
            let _ = syscall!(SYS_setrlimit, resource, [limit; 2].as_ptr());
        }
        if let Ok(null) = sys::open(c"/dev/null", libc::O_RDWR) {
            for standard in 0..3 {
                let _ = syscall!(SYS_dup2, null, standard);
            }
            if null > 2 {
                sys::close(null);
            }
        }
    }
    sys::tune(c"/proc/self/oom_score_adj", "1000");
    sys::set_policy(0, libc::SCHED_IDLE);
}

fn spawn(start: &worker::Start) -> Option<i32> {
    // SAFETY: the last worker is gone, and `start` outlives this one, as the keeper waits for it.
    let pid = unsafe { sys::spawn(libc::SIGCHLD, stacks::WORKER_TOP, worker::main, start) };
    pid.ok().map(|pid| pid as i32)
}

/// Returns the worker's status once it has ended.
fn watch(worker: i32, ticks_per_microsecond: u64) -> i32 {
    let mut progress = notes().progress.get();
    let (mut slept, mut last_check) = (0, sys::ticks());
    loop {
        match sys::try_wait(libc::WUNTRACED) {
            Some((pid, status)) if libc::WIFSTOPPED(status) => {
                // A worker that asked to be traced heeds no SIGCONT.
                let signal = match libc::WSTOPSIG(status) {
                    libc::SIGSTOP => libc::SIGCONT,
                    _ => libc::SIGKILL,
                };
                let _ = sys::kill(pid, signal);
            }
            Some((pid, status)) if pid == worker => return status,
            _ => {}
        }
        let before = slept;
        if notes().idle.get() != 0 || slept >= SPIN_FOR {
            sys::sleep(Duration::from_micros(NAP));
            slept += NAP;
        } else {
            sys::yield_now();
            let gap = sys::ticks().wrapping_sub(last_check) / ticks_per_microsecond;
            slept += gap.min(LONGEST_GAP);
        }
        last_check = sys::ticks();
        let now = notes().progress.get();
        let patience = notes().patience.get() * 1000;
        let passed = move |limit: u64| before < limit + patience && limit + patience <= slept;
        if now != progress || notes().idle.get() != 0 {
            (progress, slept) = (now, 0);
        } else if [INTERRUPT_AFTER, INTERRUPT_AGAIN].into_iter().any(passed) {
            let _ = sys::kill(worker, signals::INTERRUPT);
        } else if passed(KILL_AFTER) {
            let _ = sys::kill(worker, libc::SIGKILL);
        }
    }
}
