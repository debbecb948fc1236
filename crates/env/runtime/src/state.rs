//! What the runtime knows of its process and of each thread.
//!
//! All of it starts as zeros, and lies apart from the program's memory. After a mutant, a restore
//! puts back the threads, the statics in the section `.restored`, and the tables that ask for it.

use core::cell::Cell;
use core::ops::Deref;

use env_protocol::Launch;
use env_protocol::place::{IMAGE, THREAD_BYTES, THREADS};
use linux_raw_sys::general::{__NR_mprotect, __NR_prctl, __NR_sigaltstack};
use linux_raw_sys::prctl::{PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON};
use zerocopy::FromZeros;

use crate::context::{Context, FLOAT_BYTES, Info, Stack};
use crate::memory;
use crate::sys::{READ_WRITE, bit, must};

/// State that only the running thread may touch.
pub struct Global<T>(pub T);

// SAFETY: a replay has one kernel thread, and a recording's threads take turns through the run
// lock, whose hand-over orders their accesses. A waiting thread's handler reads only signal
// actions.
unsafe impl<T> Sync for Global<T> {}

impl<T> Deref for Global<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: FromZeros> Global<T> {
    pub const fn zeroed() -> Self {
        // SAFETY: zeros are a value of `T`. Its own `new_zeroed` cannot be called in a constant.
        Self(unsafe { core::mem::zeroed() })
    }
}

static LAUNCH: Global<Cell<Option<&'static Launch>>> = Global(Cell::new(None));

pub fn set_launch(launch: &'static Launch) {
    LAUNCH.set(Some(launch));
}

pub fn launch() -> &'static Launch {
    LAUNCH.get().unwrap_or_else(|| crate::sys::exit(127))
}

pub fn recording() -> bool {
    launch().mode == env_protocol::Mode::Record as u64
}

/// Whether this is a replay that runs mutants, or one of those.
pub fn is_base_replay() -> bool {
    launch().base_replay.reset != 0
}

/// Every new thread and process must ask for this anew.
pub fn trap_calls() {
    must!(
        __NR_prctl,
        PR_SET_SYSCALL_USER_DISPATCH,
        PR_SYS_DISPATCH_ON,
        IMAGE.start,
        IMAGE.end - IMAGE.start,
        0
    );
}

/// It lies at the bottom of the thread's slot. The rest of the slot is the runtime's stack.
#[repr(C, align(64))]
pub struct Thread {
    float: Cell<[u8; FLOAT_BYTES as usize]>,
    /// Where it will go on: a new thread, or in a replay any that is not running.
    pub saved: Cell<Context>,
    /// The signals that the program believes to be blocked.
    pub mask: Cell<u64>,
    /// The program's alternate signal stack.
    pub alternate: Cell<Stack>,
    pub recorded: Recorded,
    pub replayed: Replayed,
    pub emulated: Emulated,
}

pub struct Recorded {
    pub tid: Cell<u32>,
    /// The word that is cleared when the thread ends.
    pub clear_tid: Cell<u64>,
    /// A signal that waits for a call boundary, unless its number is zero.
    pub pending: Cell<Info>,
    /// The timer that nudges the thread while a signal waits.
    pub timer: Cell<i32>,
    /// Signals that the runtime cannot block, and that were sent while the program had them blocked.
    pub held: Cell<u64>,
    /// Nudges since the last call, and the lowest and highest instruction that they met.
    pub nudges: Cell<[u64; 3]>,
}

pub struct Replayed {
    /// Whether it stands at a call that has not been answered.
    pub in_call: Cell<bool>,
    /// The bases of the `fs` and `gs` segments.
    pub bases: Cell<[u64; 2]>,
}

/// What a base replay keeps for its mutants.
pub struct Emulated {
    pub alive: Cell<bool>,
    pub tid: Cell<u32>,
    /// The word that is cleared when the thread ends.
    pub clear_tid: Cell<u64>,
    /// Signals that were sent to it, and not yet delivered.
    pub pending: Cell<u64>,
}

impl Emulated {
    pub fn add_pending(&self, signal: u32) {
        self.pending.update(|pending| pending | bit(signal));
    }

    pub fn remove_pending(&self, signal: u32) {
        self.pending.update(|pending| pending & !bit(signal));
    }
}

impl Thread {
    /// Whether the program believes a signal to be blocked.
    pub fn blocks(&self, signal: u32) -> bool {
        self.mask.get() & bit(signal) != 0
    }

    /// Makes a slot usable, and forgets its last thread.
    pub fn create(number: u32) -> &'static Self {
        let thread = THREADS + u64::from(number) * THREAD_BYTES;
        // A base replay maps the other slots at its start, and a snapshot may be guarding them.
        if !is_base_replay() || !crate::base_replay::is_mutating() {
            must!(__NR_mprotect, thread, THREAD_BYTES, READ_WRITE);
        }
        // SAFETY: the slot is writable now, and no reference to its last thread is in use.
        unsafe { (thread as *mut Self).write_bytes(0, 1) };
        Self::numbered(number)
    }

    pub fn numbered(number: u32) -> &'static Self {
        // SAFETY: slots are never unmapped, and zeros are a value of every field. One that was
        // never created faults, which the handler reports.
        unsafe { &*((THREADS + u64::from(number) * THREAD_BYTES) as *const Self) }
    }

    /// The thread on whose stack the handler's context lies.
    pub fn of(context: &Context) -> &'static Self {
        Self::numbered(((&raw const *context as u64 - THREADS) / THREAD_BYTES) as u32)
    }

    pub fn number(&self) -> u32 {
        ((&raw const *self as u64 - THREADS) / THREAD_BYTES) as u32
    }

    /// The stack on which the runtime handles this thread's traps.
    pub fn stack(&self) -> Stack {
        let own = size_of::<Self>() as u64;
        Stack {
            base: &raw const *self as u64 + own,
            length: THREAD_BYTES - own,
            ..Stack::default()
        }
    }

    /// Makes this the calling kernel thread's slot, and traps its calls.
    pub fn arm(&self) {
        let stack = self.stack();
        must!(__NR_sigaltstack, &raw const stack, 0);
        trap_calls();
    }

    pub fn save(&self, context: &Context) {
        let float = self.float.as_ptr() as u64;
        memory::copy(float, context.float, context.float_bytes());
        self.saved.set(Context { float, ..*context });
    }

    /// Starts as the copy of its creator that `clone` returns zero to.
    pub fn inherit(&self, creator: &Self, context: &Context, stack: u64) {
        let mut first = Context {
            stack: self.stack(),
            ..*context
        };
        first.registers.rax = 0;
        if stack != 0 {
            first.registers.rsp = stack;
        }
        self.save(&first);
        self.mask.set(creator.mask.get());
    }
}
