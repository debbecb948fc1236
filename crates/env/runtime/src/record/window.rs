//! Making a call with the program's signals unblocked.
//!
//! Unblocking and calling are two steps. A signal that comes between them must not leave the call
//! to sleep, so the handler skips the call. The kernel's own restart of a call looks the same.

use core::arch::global_asm;

use linux_raw_sys::general::{__NR_rt_sigprocmask, SIG_SETMASK};

use crate::context::Context;
use crate::signals::RUNTIME_MASK;

/// The kernel's own number for a call that is to be made again, which no call returns.
const SKIPPED: i64 = -513;

global_asm!(
    ".globl trapline_window, trapline_window_open, trapline_window_done",
    "trapline_window:",
    "push rbx",
    "mov rbx, rdi",
    "lea rsi, [rbx + 56]",
    "mov eax, {sigprocmask}",
    "mov edi, {set}",
    "xor edx, edx",
    "mov r10d, 8",
    "syscall",
    "trapline_window_open:",
    "mov rax, [rbx]",
    "mov rdi, [rbx + 8]",
    "mov rsi, [rbx + 16]",
    "mov rdx, [rbx + 24]",
    "mov r10, [rbx + 32]",
    "mov r8, [rbx + 40]",
    "mov r9, [rbx + 48]",
    "syscall",
    "trapline_window_done:",
    "lea rsi, [rbx + 64]",
    "mov rbx, rax",
    "mov eax, {sigprocmask}",
    "mov edi, {set}",
    "xor edx, edx",
    "mov r10d, 8",
    "syscall",
    "mov rax, rbx",
    "pop rbx",
    "ret",
    sigprocmask = const __NR_rt_sigprocmask,
    set = const SIG_SETMASK,
);

unsafe extern "C" {
    fn trapline_window(words: &[u64; 9]) -> i64;
    fn trapline_window_open();
    fn trapline_window_done();
}

/// `None` if a signal came first, or if the kernel would restart the call.
pub fn call(number: u32, [a, b, c, d, e, f]: [u64; 6], mask: u64) -> Option<i64> {
    // SAFETY: the routine keeps to the C convention, and makes the program's own call.
    let result = unsafe { trapline_window(&[number.into(), a, b, c, d, e, f, mask, RUNTIME_MASK]) };
    (result != SKIPPED).then_some(result)
}

/// Skips the call, if the signal's context is about to make it.
pub fn skip(context: &mut Context) {
    let (open, done) = (
        trapline_window_open as *const () as u64,
        trapline_window_done as *const () as u64,
    );
    if (open..done).contains(&context.registers.rip) {
        (context.registers.rip, context.registers.rax) = (done, SKIPPED as u64);
    }
}
