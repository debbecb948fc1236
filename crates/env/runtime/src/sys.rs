//! The runtime's own system calls, which are not trapped because of where their instructions lie.

use core::arch::{asm, global_asm};
use core::sync::atomic::AtomicU32;

use env_protocol::place::PAGE;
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

pub fn failed(result: i64) -> bool {
    (-4095..0).contains(&result)
}

pub const fn error(number: u32) -> i64 {
    -(number as i64)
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

pub fn map_zeros(address: u64, length: u64, protection: u32) -> i64 {
    let flags = MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    sys!(__NR_mmap, address, length, protection, flags, -1i64, 0)
}

/// Sleeps while `word` holds `value`, for less than a second. Returns whether the time ran out.
pub fn wait(word: &AtomicU32, value: u32, milliseconds: u64) -> bool {
    let timeout = [0, milliseconds * 1_000_000];
    sys!(
        __NR_futex,
        word.as_ptr(),
        FUTEX_WAIT,
        value,
        &raw const timeout
    ) == error(linux_raw_sys::errno::ETIMEDOUT)
}

pub fn wake(word: &AtomicU32) {
    sys!(__NR_futex, word.as_ptr(), FUTEX_WAKE, i32::MAX);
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
