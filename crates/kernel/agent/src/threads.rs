//! The worker's threads, which make concurrent calls. They serve one program, and end with the
//! worker after it.

use std::cell::UnsafeCell;
use std::time::Duration;

use wire::mailbox::THREADS;

use crate::call::Call;
use crate::kcov::{Buffer, Kcov};
use crate::shared::{Word, notes};
use crate::sys::{self, syscall};
use crate::{signals, stacks};

/// How often the worker looks whether a thread has begun its call, before it sleeps on it.
const SPINS: u32 = 20_000;
const YIELDS: u32 = 20;
const NAP: Duration = Duration::from_micros(100);
/// Bounds the wait when a signal comes just before the sleep that it should end.
const LONGEST_WAIT: Duration = Duration::from_millis(1);

/// What the worker shares with one thread.
struct Desk {
    /// One while the thread has `call` to itself, and zero while the worker has.
    busy: Word,
    call: UnsafeCell<Option<Call>>,
    index: usize,
    kcov: Option<Kcov>,
    /// Non-zero if the thread shares the worker's processor.
    takes_turns: Word,
}

pub struct Threads {
    desks: [Desk; THREADS],
    ids: [u64; THREADS],
    count: usize,
}

impl Threads {
    /// Runs `work` with up to `wanted` threads, and then ends the worker with `status`: the threads
    /// refer to this frame. The worker must still have KCOV's descriptors.
    pub fn exit_after(
        wanted: usize,
        kcov: Option<Kcov>,
        status: u8,
        work: impl FnOnce(&Self),
    ) -> ! {
        let mut threads = Self {
            desks: std::array::from_fn(|index| Desk {
                busy: Word::new(1),
                call: UnsafeCell::new(None),
                index,
                kcov,
                takes_turns: Word::new(0),
            }),
            ids: [0; THREADS],
            count: 0,
        };
        for desk in threads.desks.iter().take(wanted) {
            let Ok(id) = desk.start() else { break };
            threads.ids[desk.index] = id;
            threads.count += 1;
        }
        threads.join();
        work(&threads);
        sys::exit(status)
    }

    fn desks(&self) -> &[Desk] {
        &self.desks[..self.count]
    }

    pub fn take_turns(&self) -> bool {
        self.desks[0].takes_turns.get() != 0
    }

    /// Returns once a thread has begun the call, or false if every thread is busy.
    pub fn begin(&self, call: Call) -> bool {
        let Some(desk) = self.desks().iter().find(|desk| desk.busy.get() == 0) else {
            return false;
        };
        // SAFETY: the thread leaves the cell alone until `busy` is set.
        unsafe { *desk.call.get() = Some(call) };
        desk.busy.set(1);
        desk.busy.wake();
        let mut looks = 0;
        while !call.has_started() {
            match self.take_turns() {
                true if looks < YIELDS => sys::yield_now(),
                false if looks < SPINS => std::hint::spin_loop(),
                _ => sys::sleep(NAP),
            }
            looks += 1;
        }
        true
    }

    /// Waits for every call to return. The keeper takes this for a blocked call, and its interrupt
    /// is passed on.
    pub fn join(&self) {
        let interrupted = &notes().signals[Buffer::WORKER.0].interrupted;
        interrupted.set(0);
        for (desk, id) in self.desks().iter().zip(self.ids) {
            while desk.busy.get() != 0 {
                if interrupted.get() != 0 {
                    // SAFETY: takes no pointer.
                    let _ = unsafe { syscall!(SYS_tkill, id, signals::INTERRUPT) };
                }
                desk.busy.wait_while(1, Some(LONGEST_WAIT));
            }
        }
    }
}

impl Desk {
    fn start(&self) -> sys::SysResult {
        let shared = libc::CLONE_VM | libc::CLONE_FS | libc::CLONE_FILES | libc::CLONE_SYSVSEM;
        let flags = shared | libc::CLONE_SIGHAND | libc::CLONE_THREAD;
        let stack = stacks::thread_top(self.index);
        let other_processors = !1u64;
        // SAFETY: the last worker's threads are gone, so the stack is free, and the desk stays in
        // place until the worker exits. The mask is only read.
        unsafe {
            let id = sys::spawn(flags, stack, serve, self)?;
            let apart = syscall!(SYS_sched_setaffinity, id, 8, &raw const other_processors);
            self.takes_turns.set(apart.is_err().into());
            Ok(id)
        }
    }
}

extern "C" fn serve(desk: &Desk) -> ! {
    let buffer = Buffer::of_thread(desk.index);
    if let Some(kcov) = desk.kcov {
        // Without it the calls are still worth making.
        let _ = kcov.enable(buffer);
    }
    loop {
        desk.busy.set(0);
        desk.busy.wake();
        while desk.busy.get() == 0 {
            desk.busy.wait_while(0, None);
        }
        // SAFETY: the worker leaves the cell alone while `busy` is set.
        if let Some(call) = unsafe { *desk.call.get() } {
            call.make_fully(buffer, desk.takes_turns.get() != 0);
        }
    }
}
