//! The worker's threads, which make concurrent calls. They serve one program, and end with the
//! worker after it.

use std::cell::UnsafeCell;
use std::time::Duration;

use kernel_protocol::mailbox::THREADS;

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
struct ControlBlock {
    /// One while the thread has `call` to itself, and zero while the worker has.
    busy: Word,
    call: UnsafeCell<Option<Call>>,
    index: usize,
    kcov: Option<Kcov>,
    /// Non-zero if the thread shares the worker's processor.
    takes_turns: Word,
}

pub struct Threads {
    blocks: [ControlBlock; THREADS],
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
            blocks: std::array::from_fn(|index| ControlBlock {
                busy: Word::new(1),
                call: UnsafeCell::new(None),
                index,
                kcov,
                takes_turns: Word::new(0),
            }),
            ids: [0; THREADS],
            count: 0,
        };
        for block in threads.blocks.iter().take(wanted) {
            let Ok(id) = block.start() else { break };
            threads.ids[block.index] = id;
            threads.count += 1;
        }
        threads.join();
        work(&threads);
        sys::exit(status)
    }

    fn blocks(&self) -> &[ControlBlock] {
        &self.blocks[..self.count]
    }

    pub fn take_turns(&self) -> bool {
        self.blocks[0].takes_turns.get() != 0
    }

    /// Returns once a thread has begun the call, or false if every thread is busy.
    pub fn begin(&self, call: Call) -> bool {
        let Some(block) = self.blocks().iter().find(|block| block.busy.get() == 0) else {
            return false;
        };
        // SAFETY: the thread leaves the cell alone until `busy` is set.
        unsafe { *block.call.get() = Some(call) };
        block.busy.set(1);
        block.busy.wake();
        let most_looks = if self.take_turns() { YIELDS } else { SPINS };
        let mut looks = 0;
        while !call.has_started() {
            if looks >= most_looks {
                sys::sleep(NAP);
            } else if self.take_turns() {
                sys::yield_now();
            } else {
                std::hint::spin_loop();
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
        for (block, id) in self.blocks().iter().zip(self.ids) {
            while block.busy.get() != 0 {
                if interrupted.get() != 0 {
                    // SAFETY: takes no pointer.
                    let _ = unsafe { syscall!(SYS_tkill, id, signals::INTERRUPT) };
                }
                block.busy.wait_while(1, Some(LONGEST_WAIT));
            }
        }
    }
}

impl ControlBlock {
    fn start(&self) -> sys::SysResult {
        let shared = libc::CLONE_VM | libc::CLONE_FS | libc::CLONE_FILES | libc::CLONE_SYSVSEM;
        let flags = shared | libc::CLONE_SIGHAND | libc::CLONE_THREAD;
        let stack = stacks::thread_top(self.index);
        let other_processors = !1u64;
        // SAFETY: the last worker's threads are gone, so the stack is free, and the control block
        // stays in place until the worker exits. The mask is only read.
        unsafe {
            let id = sys::spawn(flags, stack, serve, self)?;
            let moved = syscall!(SYS_sched_setaffinity, id, 8, &raw const other_processors);
            self.takes_turns.set(moved.is_err().into());
            Ok(id)
        }
    }
}

extern "C" fn serve(block: &ControlBlock) -> ! {
    let buffer = Buffer::of_thread(block.index);
    if let Some(kcov) = block.kcov {
        // Without it the calls are still worth making.
        let _ = kcov.enable(buffer);
    }
    loop {
        block.busy.set(0);
        block.busy.wake();
        while block.busy.get() == 0 {
            block.busy.wait_while(0, None);
        }
        // SAFETY: the worker leaves the cell alone while `busy` is set.
        if let Some(call) = unsafe { *block.call.get() } {
            call.make_with_properties(buffer, block.takes_turns.get() != 0);
        }
    }
}
