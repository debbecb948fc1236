//! A mutant's threads, and its attempts to start processes and programs.

use core::cell::Cell;

use env_protocol::control_block::Ending;
use env_protocol::place::MAX_THREADS;
use env_protocol::{Head, flag};
use linux_raw_sys::errno::{EAGAIN, ENOSYS, ETIMEDOUT};
use linux_raw_sys::general::*;

use super::call::{Answer, Call, Halt, fail, fetch, give};
use super::{End, clock, progress, recorded};
use crate::base_replay::script;
use crate::context::Context;
use crate::replay::{calls, threads};
use crate::state::{Global, Thread};
use crate::sys;

/// The ids of threads that the recording does not have lie this far from the process's.
const NEW_IDS: u32 = 1 << 22;
const ARCH_GET_FS: u64 = 0x1003;

/// No thread from this one on has ever been alive.
#[unsafe(link_section = ".restored")]
static SLOTS: Global<Cell<u32>> = Global::zeroed();

/// At how many forks the mutant has gone on as the child.
#[unsafe(link_section = ".restored")]
static FOLLOWED: Global<Cell<usize>> = Global::zeroed();

fn followed_forks() -> &'static [[u32; 2]] {
    script::table(script::contents().followed)
}

pub fn pid() -> u32 {
    let last = followed_forks().get(FOLLOWED.get().wrapping_sub(1));
    last.map_or(script::contents().pid as u32, |[_, pid]| *pid)
}

/// The threads that are alive, starting with number `first` and going round.
pub fn from(first: u32) -> impl Iterator<Item = &'static Thread> {
    let slots = SLOTS.get();
    (0..slots)
        .map(move |turn| Thread::numbered((first + turn) % slots))
        .filter(|thread| thread.emulated.alive.get())
}

pub fn numbered(number: u32) -> Option<&'static Thread> {
    (number < SLOTS.get())
        .then(|| Thread::numbered(number))
        .filter(|thread| thread.emulated.alive.get())
}

pub fn count() -> usize {
    from(0).count()
}

/// Makes a thread its process's only one.
pub fn begin(thread: &Thread) {
    from(0).for_each(|other| other.emulated.alive.set(false));
    start(thread, pid());
}

fn start(thread: &Thread, tid: u32) {
    thread.emulated.alive.set(true);
    thread.emulated.tid.set(tid);
    SLOTS.update(|slots| slots.max(thread.number() + 1));
}

/// Takes the effect of a call that has succeeded.
pub fn follow(thread: &Thread, head: &Head) {
    let [first, _, _, child_tid, ..] = head.args;
    match head.number {
        _ if head.has(flag::CHILD) => begin(thread),
        __NR_set_tid_address => thread.emulated.clear_tid.set(first),
        __NR_exit => thread.emulated.alive.set(false),
        __NR_clone if first as u32 & CLONE_THREAD != 0 => {
            let new = Thread::numbered(head.child as u32 % MAX_THREADS);
            start(new, head.result as u32);
            if first as u32 & CLONE_CHILD_CLEARTID != 0 {
                new.emulated.clear_tid.set(child_tid);
            }
        }
        _ => {}
    }
}

pub fn answer(call: &mut Call, context: &mut Context) -> Answer {
    let (thread, first) = (call.thread, call.args[0]);
    match call.number {
        __NR_futex => futex(call),
        __NR_getpid => Ok(pid().into()),
        __NR_gettid | __NR_set_tid_address => Ok(thread.emulated.tid.get().into()),
        __NR_set_robust_list | __NR_sched_yield => Ok(0),
        __NR_exit if count() > 1 => {
            let _ = give(thread.emulated.clear_tid.get(), &0u32);
            thread.emulated.alive.set(false);
            Err(Halt::Gone)
        }
        __NR_exit | __NR_exit_group => Err(End(Ending::Exit, first as u32 & 0xff).into()),
        __NR_clone if first as u32 & CLONE_THREAD != 0 => start_thread(call, context),
        __NR_clone | __NR_fork | __NR_vfork => fork(call),
        __NR_execve | __NR_execveat => match call.precedent().map(|event| event.head().result) {
            Some(result) if sys::failed(result) => Ok(result),
            _ => Err(End(Ending::Executed, 0).into()),
        },
        __NR_arch_prctl if threads::set_requested_base(thread, call.args) => Ok(0),
        __NR_arch_prctl if first == ARCH_GET_FS => {
            give(call.args[1], &thread.replayed.bases.get()[0]).map(|()| 0)
        }
        _ => call
            .step
            .map_or(fail(ENOSYS), |event| recorded::repeat(call, event)),
    }
}

/// The mutant takes the side that the script does. The other side exists only as what it told this
/// one in the recording.
fn fork(call: &mut Call) -> Answer {
    let event = call.step.or_else(|| {
        // This one is due even if reading ahead has taken the mutant past it.
        let followed = followed_forks().get(FOLLOWED.get());
        let followed = followed.and_then(|[event, _]| script::event(*event));
        let followed = followed.filter(|event| event.note.key == call.key);
        let other = script::later(call.key, progress::cursor()).next();
        (followed.into_iter().chain(other)).min_by_key(|event| event.index)
    });
    let event = event.ok_or(Halt::Error(EAGAIN))?;
    if let Some(at) = (followed_forks().iter()).position(|[index, _]| *index == event.index) {
        FOLLOWED.set(at + 1);
        progress::pass(event.index);
        call.flags = flag::CHILD;
    }
    recorded::repeat(call, event)
}

fn start_thread(call: &mut Call, context: &mut Context) -> Answer {
    let [flags, _, parent_tid, child_tid, ..] = call.args;
    call.fail_in_step()?;
    let recorded = call.step.map(|event| event.head());
    let mut slots = recorded
        .iter()
        .map(|head| head.child as u32)
        .chain(0..MAX_THREADS);
    call.child = slots
        .find(|slot| numbered(*slot).is_none())
        .ok_or(Halt::Error(EAGAIN))?;
    let tid = recorded.map_or(pid() + NEW_IDS + call.child, |head| head.result as u32);
    for (wanted, address) in [
        (CLONE_PARENT_SETTID, parent_tid),
        (CLONE_CHILD_SETTID, child_tid),
    ] {
        if flags as u32 & wanted != 0 {
            give(address, &tid)?;
        }
    }
    calls::cloned(call.thread, context, &call.head(tid.into()));
    Ok(tid.into())
}

/// A waiter goes on once its word has changed, so there are no queues, and waking does nothing.
fn futex(call: &mut Call) -> Answer {
    let [address, operation, value, timeout, ..] = call.args;
    if let Some(event) = call.step {
        return recorded::repeat(call, event);
    }
    let timeout = match operation as u32 & !(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME) {
        FUTEX_WAIT => clock::duration(timeout, 1)?,
        FUTEX_WAIT_BITSET => {
            let now = clock::now(match operation as u32 & FUTEX_CLOCK_REALTIME {
                0 => CLOCK_MONOTONIC,
                _ => CLOCK_REALTIME,
            });
            clock::duration(timeout, 1)?.map(|deadline| deadline.saturating_sub(now))
        }
        FUTEX_WAKE | FUTEX_WAKE_BITSET | FUTEX_REQUEUE | FUTEX_CMP_REQUEUE => return Ok(0),
        _ => return Err(End(Ending::Unemulated, call.number).into()),
    };
    match fetch::<u32>(address)? == value as u32 {
        true => call.wait(timeout, sys::error(ETIMEDOUT)),
        false => fail(EAGAIN),
    }
}
