//! Real signals. One that the program handles is kept until a point that a replay can find again:
//! a call, or a loop skip.

use core::sync::atomic::Ordering::SeqCst;

use env_protocol::{Head, Kind, Role, flag};
use linux_raw_sys::general::*;
use zerocopy::IntoBytes;

use super::log::Entry;
use super::{loop_skip, window};
use crate::context::{Context, Info};
use crate::port::{self, channel};
use crate::signals::{self, Action, Effect, IGNORE, NUDGE, OWN, UNCATCHABLE, action, effect};
use crate::state::Thread;
use crate::sys::{self, bit, sys};
use crate::trap;

/// Catches the signals of a new image, and returns those that it inherited as ignored.
pub fn take_over(thread: &Thread, blocked: u64) -> u64 {
    let signals = || (1..=64).filter(|signal| UNCATCHABLE & bit(*signal) == 0);
    let mut ignored = 0;
    for signal in signals() {
        let mut found = Action::default();
        sys!(__NR_rt_sigaction, signal, 0, &raw mut found, 8);
        if found.handler == IGNORE {
            ignored |= bit(signal);
        }
    }
    signals::inherit(thread, blocked & !bit(NUDGE), ignored);
    signals().for_each(install);
    ignored
}

/// Brings the kernel's action into line with the program's. Fatal signals are caught too, so that
/// the host learns of them whoever the process's parent is.
pub fn install(signal: u32) {
    let wanted = action(signal).get();
    let flags = wanted.flags & u64::from(SA_RESTART | SA_NOCLDSTOP | SA_NOCLDWAIT);
    match effect(signal) {
        _ if OWN & bit(signal) != 0 => trap::catch(signal, 0),
        Effect::Handled => trap::catch(signal, flags),
        Effect::Fatal => trap::catch(signal, SA_RESTART.into()),
        Effect::Harmless => {
            let real = Action {
                handler: wanted.handler,
                flags,
                ..Action::default()
            };
            sys!(__NR_rt_sigaction, signal, &raw const real, 0, 8);
        }
    }
}

pub fn pending(thread: &Thread) -> Option<u32> {
    Some(thread.recorded.pending.get().signal).filter(|signal| *signal != 0)
}

/// While one signal is kept, the kernel queues the others.
pub fn real_mask(thread: &Thread) -> u64 {
    pending(thread).map_or(thread.mask.get(), |_| u64::MAX) & !OWN
}

/// A signal that no instruction raised. It may interrupt the program or the runtime.
pub fn signalled(context: &mut Context, info: &Info) {
    let thread = Thread::of(context);
    let in_runtime = trap::is_in_runtime(context);
    if info.signal == NUDGE {
        if !in_runtime && loop_skip::nudged(thread, context) {
            deliver(thread, context, flag::AT_ONCE);
            context.mask = real_mask(thread);
        }
        return;
    }
    if OWN & bit(info.signal) != 0 && (thread.blocks(info.signal) || pending(thread).is_some()) {
        thread.recorded.held.update(|held| held | bit(info.signal));
        return;
    }
    match effect(info.signal) {
        Effect::Harmless => return,
        Effect::Fatal if !in_runtime => die(info.signal),
        _ => keep(thread, info),
    }
    context.mask |= !OWN;
    window::skip(context);
}

fn keep(thread: &Thread, info: &Info) {
    thread.recorded.pending.set(*info);
    loop_skip::start_nudging(thread);
}

/// Takes a signal that a call has just raised or unblocked, which must arrive before it returns.
pub fn poll(thread: &Thread) {
    if pending(thread).is_some() {
        return;
    }
    let mut info = Info::default();
    let freed = thread.recorded.held.get() & !thread.mask.get();
    if freed != 0 {
        info.signal = freed.trailing_zeros() + 1;
        thread.recorded.held.update(|held| held & !bit(info.signal));
        return keep(thread, &info);
    }
    let wanted = (1..=64)
        .filter(|signal| effect(*signal) != Effect::Harmless)
        .fold(0, |set, signal| set | bit(signal));
    let (set, no_time) = (wanted & !thread.mask.get() & !bit(NUDGE), [0u64; 2]);
    let (set, no_time) = (&raw const set, &raw const no_time);
    if sys!(__NR_rt_sigtimedwait, set, &raw mut info, no_time, 8) > 0 {
        keep(thread, &info);
    }
}

/// Delivers the signal that is kept, if there is one.
pub fn deliver(thread: &Thread, context: &mut Context, flags: u32) {
    let info = thread.recorded.pending.replace(Info::default());
    if info.signal == 0 {
        return;
    }
    loop_skip::stop_nudging(thread);
    match effect(info.signal) {
        Effect::Fatal => die(info.signal),
        Effect::Handled => {
            log(thread, context, &info, flags);
            enter(thread, context, &info);
        }
        // Another thread has changed the action. A replay must still learn that this one ran.
        Effect::Harmless => log(thread, context, &info, flags),
    }
}

pub fn fault(thread: &Thread, context: &mut Context, info: &Info) {
    // Where a file's mapping runs past its end, a replay has plain memory and would not fault.
    let unrepeatable = info.signal == SIGBUS && info.code == BUS_ADRERR as i32;
    let skipped = unrepeatable && loop_skip::log(thread, context);
    let flags = if skipped { flag::AT_ONCE } else { flag::FAULT };
    log(thread, context, info, flags);
    if effect(info.signal) != Effect::Handled || thread.blocks(info.signal) {
        die(info.signal);
    }
    enter(thread, context, info);
}

fn log(thread: &Thread, context: &Context, info: &Info, flags: u32) {
    let mut head = Head::with_args(Kind::Signal, &[context.registers.rip]);
    (head.number, head.flags) = (info.signal, flags);
    let mut entry = Entry::begin(thread, head);
    entry.bytes(Role::State, 0, info.as_bytes());
    entry.end();
}

fn enter(thread: &Thread, context: &mut Context, info: &Info) {
    if !signals::enter_handler(thread, context, info) {
        die(SIGSEGV);
    }
    if action(info.signal).get().has(SA_RESETHAND) {
        install(info.signal);
    }
}

fn die(signal: u32) -> ! {
    channel().fatal_signal.store(signal, SeqCst);
    port::ring_bell();
    let default = Action::default();
    sys!(__NR_rt_sigaction, signal, &raw const default, 0, 8);
    sys!(__NR_tgkill, sys!(__NR_getpid), sys!(__NR_gettid), signal);
    sys::mask(SIG_UNBLOCK, bit(signal));
    sys::exit(128 + signal)
}
