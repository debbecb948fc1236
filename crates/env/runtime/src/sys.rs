//! The runtime's own system calls, which are not trapped because of where their instructions lie.

use core::arch::{asm, global_asm};
use core::sync::atomic::AtomicU32;

pub use calltable::failed;
use env_protocol::place::PAGE;
use linux_raw_sys::errno::ETIMEDOUT;
use linux_raw_sys::general::*;

use crate::port::broken;

/// Makes a call with up to six integers or pointers, and yields the raw result.
macro_rules! sys {
    ($number:expr $(, $arg:expr)* $(,)?) => {
        $crate::sys::call($number, &[$($arg as u64),*])
    };
}

/// As `sys!`, for a call without which the runtime cannot go on.
macro_rules! must {
    ($number:expr $(, $arg:expr)* $(,)?) => {
        $crate::sys::require($number, $crate::sys::sys!($number $(, $arg)*))
    };
}
pub(crate) use {must, sys};

pub const READ_WRITE: u32 = PROT_READ | PROT_WRITE;
pub const SECCOMP_SET_MODE_FILTER: u64 = 1;
/// No machine would grant so much memory. So a mutant's request for it fails, where a smaller one
/// that is past the mutant's limit ends it.
pub const IMPOSSIBLE_BYTES: u64 = 1 << 38;

/// This is the crate's one door to the kernel, and is not marked unsafe although a call can do
/// anything: callers pass either the program's own arguments, or pointers to live locals.
#[inline]
pub fn call(number: u32, args: &[u64]) -> i64 {
    let arg = |index: usize| args.get(index).copied().unwrap_or(0);
    let result;
    // SAFETY: the operands follow the kernel's convention, and the compiler assumes that any
    // memory may change.
    unsafe {
        asm!("syscall", inlateout("rax") i64::from(number) => result,
            in("rdi") arg(0), in("rsi") arg(1), in("rdx") arg(2),
            in("r10") arg(3), in("r8") arg(4), in("r9") arg(5),
            lateout("rcx") _, lateout("r11") _, options(nostack));
    }
    result
}

pub const fn error(number: u32) -> i64 {
    -(number as i64)
}

/// A signal's bit in a set.
pub const fn bit(signal: u32) -> u64 {
    1 << (signal.wrapping_sub(1) % 64)
}

pub fn require(number: u32, result: i64) -> i64 {
    if failed(result) {
        broken(number, -result);
    }
    result
}

pub fn whole_pages(length: u64) -> u64 {
    length.saturating_add(PAGE - 1) & !(PAGE - 1)
}

/// Whether an advice of `madvise` empties its pages.
pub fn discards_pages(advice: u32) -> bool {
    matches!(
        advice,
        MADV_DONTNEED | MADV_DONTNEED_LOCKED | MADV_FREE | MADV_REMOVE
    )
}

pub fn map_zeros(address: u64, length: u64, protection: u32) -> i64 {
    let flags = MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    sys!(__NR_mmap, address, length, protection, flags, -1i64, 0)
}

/// Sleeps while `word` holds `value`, for less than a second. Returns whether the time ran out.
pub fn wait(word: &AtomicU32, value: u32, milliseconds: u64) -> bool {
    let timeout = [0, milliseconds * 1_000_000];
    let (word, timeout) = (word.as_ptr(), &raw const timeout);
    sys!(__NR_futex, word, FUTEX_WAIT, value, timeout) == error(ETIMEDOUT)
}

pub fn wake(word: &AtomicU32) {
    sys!(__NR_futex, word.as_ptr(), FUTEX_WAKE, i32::MAX);
}

/// In nanoseconds.
pub fn now(clock: u32) -> u64 {
    let mut time = [0u64; 2];
    sys!(__NR_clock_gettime, clock, &raw mut time);
    time[0] * 1_000_000_000 + time[1]
}

/// Changes the kernel's mask of signals, and returns the old one.
pub fn mask(how: u32, set: u64) -> u64 {
    let mut old = 0u64;
    must!(__NR_rt_sigprocmask, how, &raw const set, &raw mut old, 8);
    old
}

pub fn exit(status: u32) -> ! {
    loop {
        sys!(__NR_exit_group, status);
    }
}

pub fn status(descriptor: u64) -> Option<stat> {
    // SAFETY: `stat` holds only integers.
    let mut status: stat = unsafe { core::mem::zeroed() };
    (sys!(__NR_fstat, descriptor, &raw mut status) == 0).then_some(status)
}

global_asm!(
    ".globl trapline_restorer, trapline_resume, trapline_begin",
    "trapline_resume:",
    "mov rsp, rdi",
    "trapline_restorer:",
    "mov eax, {sigreturn}",
    "syscall",
    "trapline_begin:",
    "ud2",
    sigreturn = const __NR_rt_sigreturn,
);

unsafe extern "C" {
    /// Where the runtime's signal handler returns to.
    pub fn trapline_restorer();
    /// Loads a whole context, as the return from a signal handler does.
    pub fn trapline_resume(context: *const crate::context::Context) -> !;
    /// Faults, so that the handler gets a context which it can turn into the program's first.
    pub fn trapline_begin() -> !;
}
