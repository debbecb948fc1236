//! Making one of the program's calls, and logging it.

use calltable::{Before, Call, Class, Flow, Known, Region};
use env_protocol::{Head, Kind, flag};
use linux_raw_sys::errno::{EFBIG, EINVAL, ENOSYS, EPIPE};
use linux_raw_sys::general::*;
use linux_raw_sys::prctl::{PR_SET_SECCOMP, PR_SET_SYSCALL_USER_DISPATCH, PR_SET_TSC};

use super::log::Entry;
use super::{
    backing, console, delivery, descriptors, fork, leak_check, mappings, run_lock, stdio, tasks,
    vfork, window,
};
use crate::context::Context;
use crate::memory::{self, Program};
use crate::signals::{self, Effect, NUDGE};
use crate::state::Thread;
use crate::sys::{self, SECCOMP_SET_MODE_FILTER, bit, error};

/// A call on its way through the runtime.
pub struct Attempt<'a> {
    pub thread: &'a Thread,
    pub head: Head,
    before: Before,
}

impl Attempt<'_> {
    /// Makes the call as it stands, with signals blocked.
    pub fn make(&mut self) -> i64 {
        self.head.result = sys::call(self.head.number, &self.head.args);
        self.head.result
    }

    /// Logs the call with all that the table knows of it. The caller may add more.
    pub fn entry(&self) -> Entry {
        let (number, args, result) = (self.head.number, &self.head.args, self.head.result);
        let outputs = |mut emit: &mut dyn FnMut(Region)| {
            calltable::outputs(number, args, &self.before, result, &Program, &mut emit)
        };
        let mut head = self.head;
        if outputs(&mut |_| {}) == Known::No {
            head.flags |= flag::UNKNOWN;
        }
        let mut entry = Entry::begin(self.thread, head);
        outputs(&mut |region| entry.output(region));
        calltable::inputs(number, args, result, &Program, &mut |it| entry.input(it));
        calltable::given(number, args, result, &Program, &mut |it| entry.given(it));
        entry
    }

    pub fn answer(&mut self, result: i64) {
        self.head.result = result;
        self.entry().end();
    }

    pub fn refuse(&mut self, result: i64) {
        self.head.flags |= flag::REFUSED;
        self.answer(result);
    }
}

pub fn record(thread: &Thread, context: &mut Context) {
    let (number, args) = context.call();
    thread.recorded.nudges.set([0; 3]);
    run_lock::share(thread);
    let head = Head {
        number,
        args,
        ..Head::new(Kind::Call)
    };
    let mut attempt = Attempt {
        thread,
        head,
        before: calltable::before(number, &args, &Program),
    };
    if signal_goes_first(thread, number, &args) || dispatch(&mut attempt, context).is_none() {
        context.rewind();
        return delivery::deliver(thread, context, 0);
    }
    let result = attempt.head.result;
    context.registers.rax = result as u64;
    let signals = calltable::lookup(number).is_some_and(|call| call.class == Class::Signal);
    if signals || result == error(EPIPE) || result == error(EFBIG) {
        delivery::poll(thread);
    }
    delivery::deliver(thread, context, flag::AT_ONCE);
}

/// Whether a kept signal is delivered before this call. The program may have tested a flag that
/// its handler has yet to set. So a wait that the signal would end is made first, and a nudge
/// interrupts it in the signal's stead.
fn signal_goes_first(thread: &Thread, number: u32, args: &[u64; 6]) -> bool {
    let Some(signal) = delivery::pending(thread) else {
        return false;
    };
    if signals::effect(signal) != Effect::Handled || !calltable::may_block(number, args) {
        return true;
    }
    match number {
        // With a mask of its own, the call could block the nudge.
        __NR_rt_sigsuspend | __NR_rt_sigtimedwait | __NR_execve | __NR_execveat | __NR_clone
        | __NR_vfork => true,
        __NR_ppoll => args[3] != 0,
        __NR_pselect6 => memory::read::<u64>(args[5]).is_some_and(|mask| mask != 0),
        __NR_epoll_pwait | __NR_epoll_pwait2 => args[4] != 0,
        __NR_pause | __NR_poll | __NR_select | __NR_epoll_wait | __NR_nanosleep
        | __NR_clock_nanosleep => false,
        _ => signals::action(signal).get().has(SA_RESTART),
    }
}

/// Makes and logs the call. `None` if a signal has come first, and nothing was logged.
fn dispatch(attempt: &mut Attempt, context: &mut Context) -> Option<()> {
    let Head { number, args, .. } = attempt.head;
    let Some(call) = calltable::lookup(number) else {
        attempt.refuse(error(ENOSYS));
        return Some(());
    };
    if let Some(result) = refusal(call, &args) {
        attempt.refuse(result);
    } else if let Some(result) = signals::emulate(attempt.thread, context) {
        if number == __NR_rt_sigaction && args[1] != 0 && result == 0 {
            delivery::install(args[0] as u32);
        }
        attempt.answer(result);
    } else {
        if matches!(call.class, Class::MemoryMap | Class::Task) {
            vfork::hand_back_stack_only();
        }
        match call.class {
            Class::MemoryMap => mappings::record(attempt),
            Class::Task => fork::clone(attempt, context),
            Class::Exit => tasks::exit(attempt),
            Class::Exec => return tasks::exec(attempt),
            _ if number == __NR_set_tid_address => tasks::set_tid_address(attempt),
            _ => return plain(attempt, call, context),
        }
    }
    Some(())
}

/// The answer to a call that the runtime cannot follow, or that would stop it working.
pub fn refusal(call: &Call, args: &[u64; 6]) -> Option<i64> {
    let first = args[0] as u32;
    match call.number {
        _ if call.class == Class::Refused => Some(error(ENOSYS)),
        __NR_clone3 | __NR_copy_file_range => Some(error(ENOSYS)),
        __NR_splice | __NR_tee => Some(error(EINVAL)),
        // The kernel writes these locks while their threads sleep.
        __NR_futex => {
            let operation = args[1] as u32 & !(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME);
            let is_lock = matches!(operation, FUTEX_LOCK_PI..=FUTEX_TRYLOCK_PI);
            let is_requeue = matches!(operation, FUTEX_WAIT_REQUEUE_PI..=FUTEX_LOCK_PI2);
            (is_lock || is_requeue).then_some(error(ENOSYS))
        }
        // The host could not tell which process an id in another namespace names.
        __NR_clone | __NR_unshare if first & CLONE_NEWPID != 0 => Some(error(EINVAL)),
        __NR_setns if args[1] as u32 == 0 || args[1] as u32 & CLONE_NEWPID != 0 => {
            Some(error(EINVAL))
        }
        __NR_prctl if matches!(first, PR_SET_SYSCALL_USER_DISPATCH | PR_SET_TSC) => {
            Some(error(EINVAL))
        }
        // A filter would judge the runtime's calls too. Without a filter, the call is only a probe.
        __NR_prctl if first == PR_SET_SECCOMP && (args[1] == 1 || args[2] != 0) => Some(0),
        __NR_seccomp if args[..3] == [0; 3] => Some(0),
        __NR_seccomp if args[0] == SECCOMP_SET_MODE_FILTER && args[2] != 0 => Some(0),
        _ => None,
    }
}

fn plain(attempt: &mut Attempt, call: &Call, context: &Context) -> Option<()> {
    let Head { number, args, .. } = attempt.head;
    attempt.head.flags |= console::written_by(call, &args);
    if number == __NR_sched_yield {
        run_lock::pass(attempt.thread);
    }
    let sending = console::Sending::begin(number, &args);
    let result = if let Some(result) = descriptors::protect(call, &args) {
        Some(result)
    } else if calltable::may_block(number, &args) {
        blocking(attempt)
    } else {
        Some(attempt.make())
    };
    sending.end(result);
    let result = result?;
    attempt.head.result = result;
    console::follow(call, &args, result);
    leak_check::turn_off(call, &args, result, context.registers.rip);
    if stdio::chooses_buffer(&attempt.head, context.registers.rsp) {
        attempt.head.flags |= flag::SIZE_UNUSED;
    }
    let mut entry = attempt.entry();
    descriptors::log_details(&mut entry, number, &args, result);
    if call.flow == Flow::Out && result > 0 {
        backing::log_write(&mut entry, number, &args, result as u64);
    }
    entry.end();
    Some(())
}

fn blocking(attempt: &Attempt) -> Option<i64> {
    let (thread, Head { number, args, .. }) = (attempt.thread, attempt.head);
    // What threads print must be logged in the order in which it appeared.
    let yields = tasks::has_threads() && !attempt.head.has(flag::STDOUT | flag::STDERR);
    if yields {
        run_lock::release();
    }
    let result = loop {
        let nudge = delivery::pending(thread).map_or(bit(NUDGE), |_| 0);
        let result = window::call(number, args, delivery::real_mask(thread) | nudge);
        if result.is_some() || signal_goes_first(thread, number, &args) {
            break result;
        }
    };
    if yields {
        run_lock::take(thread);
    }
    result
}
