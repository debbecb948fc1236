//! Signal handling that lets a worker live through whatever its calls raise.

use std::arch::naked_asm;
use std::time::Duration;

use crate::data;
use crate::kcov::Buffer;
use crate::shared::notes;
use crate::sys::{self, syscall};

/// Ends a blocked call. The descriptions keep this signal out of their masks.
pub const INTERRUPT: i32 = 64;

const SA_RESTORER: u64 = 0x0400_0000;
const CHILD_SET: u64 = 1 << (libc::SIGCHLD - 1);

/// Lets the supervisor wait for a child and for the clock at once.
pub fn hold_child_signal() {
    set_mask(CHILD_SET);
}

/// Whether all of `time` passed.
pub fn wait_for_child(time: Duration) -> bool {
    let (set, time) = (CHILD_SET, [time.as_secs(), time.subsec_nanos().into()]);
    // SAFETY: the set and the timespec are only read.
    let result = unsafe { syscall!(SYS_rt_sigtimedwait, &raw const set, 0, time.as_ptr(), 8) };
    result == Err(libc::EAGAIN as u16)
}

fn set_mask(set: u64) {
    // SAFETY: the set is only read.
    let _ = unsafe { syscall!(SYS_rt_sigprocmask, libc::SIG_SETMASK, &raw const set, 0, 8) };
}

/// Installs the handlers that every worker inherits. None restarts the call that it interrupts.
pub fn install() {
    // SIGILL stays fatal for `sys::exit`. The others are harmless or cannot be caught.
    let left_alone = [
        libc::SIGILL,
        libc::SIGCHLD,
        libc::SIGCONT,
        libc::SIGKILL,
        libc::SIGSTOP,
    ];
    let flags = libc::SA_SIGINFO as u64 | SA_RESTORER;
    let action = [
        handle as *const () as u64,
        flags,
        restore as *const () as u64,
        0,
    ];
    for signal in (1..=INTERRUPT).filter(|signal| !left_alone.contains(signal)) {
        // SAFETY: the array has the layout of the kernel's sigaction, and is only read.
        let _ = unsafe { syscall!(SYS_rt_sigaction, signal, action.as_ptr(), 0, 8) };
    }
    set_mask(0);
}

#[unsafe(naked)]
extern "C" fn restore() {
    naked_asm!("mov eax, {}", "syscall", "ud2", const libc::SYS_rt_sigreturn)
}

extern "C" fn handle(signal: i32, info: &libc::siginfo_t, context: &mut libc::ucontext_t) {
    let faults = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGSYS];
    if faults.contains(&signal) && info.si_code > 0 {
        let pc = &mut context.uc_mcontext.gregs[libc::REG_RIP as usize];
        match data::recover(*pc as u64) {
            Some(next) => *pc = next as i64,
            None => sys::exit(1),
        }
        return;
    }
    // The return from this handler is the agent's work, and no part of the call's coverage.
    let buffer = Buffer::own();
    let seen = &notes().signals[buffer.0];
    if seen.trace_at_first.get() == 0 {
        seen.trace_at_first.set(buffer.counter().get());
    }
    if signal == INTERRUPT {
        seen.interrupted.set(1);
    }
}
