//! Starting a process.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::SeqCst;

use env_protocol::place::CHILD_CHANNEL;
use env_protocol::{Role, flag};
use linux_raw_sys::errno::{EAGAIN, ENOSYS};
use linux_raw_sys::general::*;

use super::calls::Attempt;
use super::tasks::{become_only_thread, start_thread, write_id};
use super::vfork::{self, Handback};
use super::{backing, descriptors};
use crate::context::Context;
use crate::port::{self, channel, hub};
use crate::state::trap_calls;
use crate::sys::{self, error, sys};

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

/// Takes a number and a channel for a new process.
fn claim_slot() -> Option<(u32, u64)> {
    let number = hub().processes.fetch_add(1, SeqCst) + 1;
    // The host frees the slots of ended processes a little late.
    for _ in 0..100 {
        let claim = |slot: &AtomicU32| slot.compare_exchange(0, number, SeqCst, SeqCst).is_ok();
        if let Some(slot) = hub().slots.iter().position(claim) {
            return Some((number, slot as u64));
        }
        port::ring_bell();
        sys::wait(&AtomicU32::new(0), 0, 10);
    }
    None
}

/// A `vfork` becomes a fork for which the parent waits, so that each process has its own memory.
fn fork(attempt: &mut Attempt, context: &mut Context, args: [u64; 6]) {
    let [flags, _, parent_tid, child_tid, tls, _] = args;
    let has = |flag: u32| flags as u32 & flag != 0;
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
    let handback = has(CLONE_VM).then(|| Handback::new(context.registers.rsp));
    let real = flags & !u64::from(CLONE_VM | CLONE_SIGHAND);
    let result = sys!(__NR_clone, real, 0, parent_tid, child_tid, tls);
    attempt.head.result = result;
    if result == 0 {
        // The parent may have exited already, and its channel is then wiped.
        port::connect(descriptor.into(), slot);
        vfork::enter_child(handback);
        return start_process(attempt, context, number, args);
    }
    let set_pid = |pid| _ = child.pid.compare_exchange(0, pid, SeqCst, SeqCst);
    if sys::failed(result) {
        set_pid(u32::MAX);
        return attempt.answer(result);
    }
    // After a `vfork` the child may have ended, and its channel may be another's already.
    if handback.is_none() && hub().slots[slot as usize].load(SeqCst) == number {
        set_pid(result as u32);
    }
    attempt.head.child = number.into();
    if handback.is_none() && backing::any_shared_and_writable() {
        attempt.head.flags |= flag::SHARES;
    }
    let mut entry = attempt.entry();
    if let Some(handback) = handback {
        let has_result = has(CLONE_PIDFD | CLONE_PARENT_SETTID);
        let kept = parent_tid..parent_tid.saturating_add(if has_result { 4 } else { 0 });
        handback.take_back(&mut entry, kept);
        // The kernel would have written this word in the memory that the two share.
        if has(CLONE_CHILD_CLEARTID) {
            write_id(&mut entry, child_tid, 0);
        } else if has(CLONE_CHILD_SETTID) {
            write_id(&mut entry, child_tid, result as u32);
        }
    }
    entry.end();
}

fn start_process(attempt: &mut Attempt, context: &mut Context, number: u32, args: [u64; 6]) {
    let [flags, stack, parent_tid, child_tid, ..] = args;
    let has = |flag: u32| flags as u32 & flag != 0;
    let thread = attempt.thread;
    become_only_thread(thread);
    channel().pid.store(thread.recorded.tid.get(), SeqCst);
    port::ring_bell();
    trap_calls();
    thread.recorded.held.set(0);
    let clear_tid = has(CLONE_CHILD_CLEARTID).then_some(child_tid);
    thread.recorded.clear_tid.set(clear_tid.unwrap_or(0));
    if stack != 0 {
        context.registers.rsp = stack;
    }
    attempt.head.flags |= flag::CHILD;
    attempt.head.child = number.into();
    let mut entry = attempt.entry();
    if has(CLONE_CHILD_SETTID) {
        entry.memory(Role::Written, child_tid, 4);
    }
    if has(CLONE_VM) && has(CLONE_PARENT_SETTID) {
        write_id(&mut entry, parent_tid, thread.recorded.tid.get());
    }
    entry.end();
}
