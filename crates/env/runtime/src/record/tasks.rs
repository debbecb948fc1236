//! Starting and ending threads, processes and images.

use core::arch::global_asm;
use core::cell::Cell;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use env_protocol::place::{CHILD_CHANNEL, MAX_THREADS};
use env_protocol::{Head, Kind, Request, Role, flag};
use linux_raw_sys::errno::{EAGAIN, ENOSYS};
use linux_raw_sys::general::*;
use linux_raw_sys::prctl::{PR_GET_DUMPABLE, PR_SET_DUMPABLE};

use super::calls::Attempt;
use super::log::Entry;
use super::vfork::{self, Loan};
use super::{backing, delivery, descriptors, run_lock, window};
use crate::context::Context;
use crate::instructions::trap_time_stamps;
use crate::memory;
use crate::port::{self, channel, hub};
use crate::signals::{NUDGE, bit};
use crate::state::{Global, Thread, trap_calls};
use crate::sys::{self, error, sys, trapline_resume};

/// Not zero while a kernel thread uses the slot's stack. The kernel clears it.
static OCCUPIED: [AtomicU32; MAX_THREADS as usize] =
    [const { AtomicU32::new(0) }; MAX_THREADS as usize];
static THREADS: Global<Cell<u32>> = Global(Cell::new(0));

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
    thread
        .recorded
        .tid
        .set(sys!(__NR_set_tid_address, slot.as_ptr()) as u32);
    THREADS.set(1);
    run_lock::reset(thread);
}

/// The runtime clears the word itself, since the kernel would do so while another thread runs.
pub fn set_tid_address(attempt: &mut Attempt) {
    attempt.thread.recorded.clear_tid.set(attempt.head.args[0]);
    attempt.answer(attempt.thread.recorded.tid.get().into());
}

pub fn clone(attempt: &mut Attempt, context: &mut Context) {
    let args = match attempt.head.number {
        __NR_fork => [SIGCHLD.into(), 0, 0, 0, 0, 0],
        __NR_vfork => [(CLONE_VM | CLONE_VFORK | SIGCHLD).into(), 0, 0, 0, 0, 0],
        _ => attempt.head.args,
    };
    let flags = args[0] as u32;
    if flags & CLONE_THREAD != 0 {
        start_thread(attempt, context);
    } else if flags & (CLONE_VM | CLONE_VFORK) == CLONE_VM {
        attempt.refuse(error(ENOSYS));
    } else {
        fork(attempt, context, args);
    }
}

fn start_thread(attempt: &mut Attempt, context: &Context) {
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
    thread.recorded.clear_tid.set(if has(CLONE_CHILD_CLEARTID) {
        child_tid
    } else {
        0
    });
    slot.store(1, SeqCst);
    let real =
        flags & !u64::from(CLONE_CHILD_SETTID | CLONE_VFORK) | u64::from(CLONE_CHILD_CLEARTID);
    let top = thread.stack().base + thread.stack().length;
    // SAFETY: the new thread runs `run_thread` on its slot's stack, which nothing else uses.
    let result = unsafe {
        trapline_spawn(
            real,
            top,
            parent_tid,
            slot.as_ptr(),
            tls,
            (&raw const *thread).cast(),
        )
    };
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

/// Takes a number and a channel for a new process.
fn claim_slot() -> Option<(u32, u64)> {
    let number = hub().processes.fetch_add(1, SeqCst) + 1;
    // The host frees the slots of ended processes a little late.
    for _ in 0..100 {
        if let Some(slot) = hub()
            .slots
            .iter()
            .position(|slot| slot.compare_exchange(0, number, SeqCst, SeqCst).is_ok())
        {
            return Some((number, slot as u64));
        }
        port::ring_bell();
        sys::wait(&AtomicU32::new(0), 0, 10);
    }
    None
}

/// A `vfork` becomes a fork for which the parent waits, so that each process has its own memory.
fn fork(
    attempt: &mut Attempt,
    context: &mut Context,
    [flags, stack, parent_tid, child_tid, tls, _]: [u64; 6],
) {
    let Some((number, slot)) = claim_slot() else {
        return attempt.refuse(error(EAGAIN));
    };
    let descriptor = descriptors::own();
    let Some(child) = port::map_channel(CHILD_CHANNEL, descriptor.into(), slot) else {
        hub().slots[slot as usize].store(0, SeqCst);
        return attempt.refuse(error(EAGAIN));
    };
    child.descriptor.store(descriptor, SeqCst);
    child.parent.store(channel().number.load(SeqCst), SeqCst);
    child.number.store(number, SeqCst);
    child.consoles.copy_from(&channel().consoles);
    let lent = (flags as u32 & CLONE_VM != 0).then(|| Loan::new(context.registers.rsp));
    let result = sys!(
        __NR_clone,
        flags & !u64::from(CLONE_VM | CLONE_SIGHAND),
        0,
        parent_tid,
        child_tid,
        tls
    );
    attempt.head.result = result;
    if result == 0 {
        vfork::enter_child(lent);
        let args = [flags, stack, parent_tid, child_tid];
        return start_process(attempt, context, number, slot, args);
    }
    // After a `vfork` the child may have ended, and its channel may be another's already.
    if lent.is_none() && hub().slots[slot as usize].load(SeqCst) == number || sys::failed(result) {
        let _ = child.pid.compare_exchange(
            0,
            if sys::failed(result) {
                u32::MAX
            } else {
                result as u32
            },
            SeqCst,
            SeqCst,
        );
    }
    if sys::failed(result) {
        return attempt.answer(result);
    }
    attempt.head.child = number.into();
    if lent.is_none() && backing::any_shared_and_writable() {
        attempt.head.flags |= flag::SHARES;
    }
    let mut entry = attempt.entry();
    if let Some(lent) = lent {
        let has_result = flags as u32 & (CLONE_PIDFD | CLONE_PARENT_SETTID) != 0;
        let kept = parent_tid..parent_tid.saturating_add(if has_result { 4 } else { 0 });
        lent.take_back(&mut entry, kept);
        // The kernel would have written this word in the memory that the two share.
        if flags as u32 & CLONE_CHILD_CLEARTID != 0 {
            write_id(&mut entry, child_tid, 0);
        } else if flags as u32 & CLONE_CHILD_SETTID != 0 {
            write_id(&mut entry, child_tid, result as u32);
        }
    }
    entry.end();
}

/// Writes a thread's id where the kernel would have. False if the address is bad.
fn write_id(entry: &mut Entry, address: u64, id: u32) -> bool {
    let written = memory::write(address, &id);
    if written {
        entry.memory(Role::Written, address, 4);
    }
    written
}

fn start_process(
    attempt: &mut Attempt,
    context: &mut Context,
    number: u32,
    slot: u64,
    [flags, stack, parent_tid, child_tid]: [u64; 4],
) {
    let thread = attempt.thread;
    port::connect(descriptors::own().into(), slot);
    become_only_thread(thread);
    channel().pid.store(thread.recorded.tid.get(), SeqCst);
    port::ring_bell();
    trap_calls();
    thread.recorded.held.set(0);
    thread
        .recorded
        .clear_tid
        .set(if flags as u32 & CLONE_CHILD_CLEARTID != 0 {
            child_tid
        } else {
            0
        });
    if stack != 0 {
        context.registers.rsp = stack;
    }
    attempt.head.flags |= flag::CHILD;
    attempt.head.child = number.into();
    let mut entry = attempt.entry();
    if flags as u32 & CLONE_CHILD_SETTID != 0 {
        entry.memory(Role::Written, child_tid, 4);
    }
    if flags as u32 & CLONE_VM != 0 && flags as u32 & CLONE_PARENT_SETTID != 0 {
        write_id(&mut entry, parent_tid, thread.recorded.tid.get());
    }
    entry.end();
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
