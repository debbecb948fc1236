//! The program's threads, which share one kernel thread in a replay.

use core::cell::Cell;

use env_protocol::place::MAX_THREADS;
use linux_raw_sys::general::{__NR_arch_prctl, ARCH_SET_FS};

use crate::context::Context;
use crate::state::{Global, Thread};
use crate::sys::sys;

/// The requests that set the bases of `fs` and `gs`.
const SET_BASE: [u32; 2] = [ARCH_SET_FS, 0x1001];

#[unsafe(link_section = ".restored")]
static CURRENT: Global<Cell<u32>> = Global::zeroed();

pub fn current() -> &'static Thread {
    Thread::numbered(CURRENT.get())
}

pub fn set_base(thread: &Thread, segment: usize, base: u64) {
    let mut bases = thread.replayed.bases.get();
    bases[segment] = base;
    thread.replayed.bases.set(bases);
    sys!(__NR_arch_prctl, SET_BASE[segment], base);
}

/// Carries out an `arch_prctl`. False if it is not one that sets a base.
pub fn set_requested_base(thread: &Thread, [request, base, ..]: [u64; 6]) -> bool {
    let segment = SET_BASE.iter().position(|own| u64::from(*own) == request);
    segment
        .inspect(|segment| set_base(thread, *segment, base))
        .is_some()
}

/// Gives the processor a thread's bases, in place of those that it has.
pub fn load_bases(loaded: [u64; 2], thread: &Thread) {
    for (segment, base) in thread.replayed.bases.get().into_iter().enumerate() {
        if base != loaded[segment] {
            sys!(__NR_arch_prctl, SET_BASE[segment], base);
        }
    }
}

/// Makes `context` that of thread `number`.
pub fn switch(context: &mut Context, number: u32) -> &'static Thread {
    let (old, new) = (current(), Thread::numbered(number % MAX_THREADS));
    if CURRENT.replace(new.number()) != new.number() {
        old.save(context);
        let saved = new.saved.get();
        context.registers = saved.registers;
        context.load_float(saved.float);
        load_bases(old.replayed.bases.get(), new);
    }
    new
}
