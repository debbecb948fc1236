//! Starting and ending threads and images.

use core::arch::global_asm;
use core::cell::Cell;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use env_protocol::place::MAX_THREADS;
use env_protocol::{Head, Kind, Request, Role};
use linux_raw_sys::errno::EAGAIN;
use linux_raw_sys::general::*;
use linux_raw_sys::prctl::{PR_GET_DUMPABLE, PR_SET_DUMPABLE};

use super::calls::Attempt;
use super::log::Entry;
use super::{delivery, run_lock, vfork, window};
use crate::context::Context;
use crate::instructions::trap_time_stamps;
use crate::signals::NUDGE;
use crate::state::{Global, Thread};
use crate::sys::{self, bit, error, sys, trapline_resume};
use crate::{memory, port};

/// Not zero while a kernel thread uses the slot's stack. The kernel clears it.
static OCCUPIED: [AtomicU32; MAX_THREADS as usize] =
    [const { AtomicU32::new(0) }; MAX_THREADS as usize];
static THREADS: Global<Cell<u32>> = Global::zeroed();

global_asm!(
    ".globl trapline_spawn",
    "trapline_spawn:",
    "mov r10, rcx",
    "mov eax, {clone}",
    "syscall",
    "test rax, rax",
    "jnz 2f",
    "mov rdi, r9",
    "call {run}",
    "2: ret",
    clone = const __NR_clone,
    run = sym run_thread,
);

unsafe extern "C" {
    fn trapline_spawn(
        flags: u64,
        stack: u64,
        parent_tid: u64,
        child_tid: *mut u32,
        tls: u64,
        thread: *const u8,
    ) -> i64;
}

pub fn has_threads() -> bool {
    THREADS.get() > 1
}

pub fn become_only_thread(thread: &Thread) {
    OCCUPIED.iter().for_each(|slot| slot.store(0, Relaxed));
    let slot = &OCCUPIED[thread.number() as usize];
    slot.store(1, SeqCst);
    let tid = sys!(__NR_set_tid_address, slot.as_ptr());
    thread.recorded.tid.set(tid as u32);
    THREADS.set(1);
    run_lock::reset(thread);
}

/// The runtime clears the word itself, since the kernel would do so while another thread runs.
pub fn set_tid_address(attempt: &mut Attempt) {
    attempt.thread.recorded.clear_tid.set(attempt.head.args[0]);
    attempt.answer(attempt.thread.recorded.tid.get().into());
}

pub fn start_thread(attempt: &mut Attempt, context: &Context) {
    let [flags, stack, parent_tid, child_tid, tls, _] = attempt.head.args;
    let has = |flag: u32| flags as u32 & flag != 0;
    let Some((number, slot)) = (0..)
        .zip(&OCCUPIED)
        .find(|(_, slot)| slot.load(SeqCst) == 0)
    else {
        return attempt.refuse(error(EAGAIN));
    };
    let thread = Thread::create(number);
    thread.inherit(attempt.thread, context, stack);
    if has(CLONE_CHILD_CLEARTID) {
        thread.recorded.clear_tid.set(child_tid);
    }
    slot.store(1, SeqCst);
    let real =
        flags & !u64::from(CLONE_CHILD_SETTID | CLONE_VFORK) | u64::from(CLONE_CHILD_CLEARTID);
    let top = thread.stack().base + thread.stack().length;
    let thread = (&raw const *thread).cast();
    // SAFETY: the new thread runs `run_thread` on its slot's stack, which nothing else uses.
    let result = unsafe { trapline_spawn(real, top, parent_tid, slot.as_ptr(), tls, thread) };
    if sys::failed(result) {
        slot.store(0, SeqCst);
        return attempt.answer(result);
    }
    THREADS.update(|count| count + 1);
    (attempt.head.result, attempt.head.child) = (result, number.into());
    let mut entry = attempt.entry();
    if has(CLONE_CHILD_SETTID) {
        write_id(&mut entry, child_tid, result as u32);
    }
    entry.end();
}

extern "C" fn run_thread(thread: &Thread) -> ! {
    thread.recorded.tid.set(sys!(__NR_gettid) as u32);
    thread.arm();
    run_lock::take(thread);
    Entry::begin(thread, Head::new(Kind::Thread)).end();
    thread.saved.update(|saved| Context {
        mask: delivery::real_mask(thread),
        ..saved
    });
    // SAFETY: the context is a copy of one that the kernel made, and the thread holds the run lock.
    unsafe { trapline_resume(thread.saved.as_ptr()) }
}

/// Writes a thread's id where the kernel would have. False if the address is bad.
pub fn write_id(entry: &mut Entry, address: u64, id: u32) -> bool {
    let written = memory::write(address, &id);
    if written {
        entry.memory(Role::Written, address, 4);
    }
    written
}

pub fn exit(attempt: &mut Attempt) {
    let (word, status) = (
        attempt.thread.recorded.clear_tid.get(),
        attempt.head.args[0],
    );
    let mut entry = attempt.entry();
    if attempt.head.number == __NR_exit_group || !has_threads() {
        entry.end();
        vfork::hand_back();
        port::ring_bell();
        sys::exit(status as u32);
    }
    if write_id(&mut entry, word, 0) {
        sys!(__NR_futex, word, FUTEX_WAKE, 1);
    }
    entry.end();
    THREADS.update(|count| count - 1);
    run_lock::release();
    sys!(__NR_exit, status);
}

/// Logs the call as a success first, since nothing will be left to. The host drops that if it fails.
pub fn exec(attempt: &mut Attempt) -> Option<()> {
    let (thread, Head { number, args, .. }) = (attempt.thread, attempt.head);
    attempt.answer(0);
    vfork::hand_back();
    let hidden = sys!(__NR_prctl, PR_GET_DUMPABLE) != 1;
    sys!(__NR_prctl, PR_SET_DUMPABLE, 1);
    port::ask(Request::Attach, &[thread.recorded.tid.get().into()]);
    // The setting outlives the image, and would kill one that cannot be recorded.
    trap_time_stamps(false);
    let result = window::call(number, args, thread.mask.get() | bit(NUDGE));
    trap_time_stamps(true);
    port::ask(Request::Detach, &[]);
    sys!(__NR_prctl, PR_SET_DUMPABLE, !hidden);
    attempt.answer(result?);
    Some(())
}
