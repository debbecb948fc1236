//! The C that the agent shares with C reproducers: [`kernel_protocol::c`] and [`kernel_protocol::pseudo`].
//!
//! It reaches the program's memory only through [`data`] or the kernel, so a bad pointer gives
//! `EFAULT`, and none leads to the agent's own memory.

use std::slice;

use crate::kcov::{Buffer, Mode};
use crate::shared::{Word, notes};
use crate::sys::{self, SysResult};
use crate::{data, inflate};

// An `i32` that stands for yes or no is zero for no.
unsafe extern "C" {
    /// Returns what a system call would.
    #[link_name = "c_make_pseudo_call"]
    pub fn make_pseudo_call(number: u32, args: &[u64; 7]) -> u64;
    /// Returns a descriptor, or -1.
    #[link_name = "c_arm_fault"]
    pub safe fn arm_fault(nth: u32) -> i32;
    #[link_name = "c_attach_tap"]
    pub safe fn attach_tap();
    #[link_name = "c_become_nobody"]
    pub safe fn become_nobody() -> i32;
    #[link_name = "c_expect_replies"]
    pub safe fn expect_replies(fd: u64, keep: i32) -> i32;
    #[link_name = "c_is_only_in_first_network"]
    pub safe fn is_only_in_first_network(family: i32) -> i32;
    #[link_name = "c_join_namespaces"]
    pub safe fn join_namespaces() -> i32;
    #[link_name = "c_lift_key_quota"]
    pub safe fn lift_key_quota();
    /// Returns zero, or a negated error.
    #[link_name = "c_make_namespaces"]
    pub safe fn make_namespaces() -> i64;
    /// Returns zero, or a negated error.
    #[link_name = "c_read_replies"]
    pub fn read_replies(fd: u64, keep: i32, marks: i32, noted: *const Word) -> u64;
    #[link_name = "c_mute_keyboard"]
    pub safe fn mute_keyboard();
    #[link_name = "c_renew_keyrings"]
    pub safe fn renew_keyrings();
    #[link_name = "c_reset_clock"]
    pub safe fn reset_clock();
    #[link_name = "c_set_up_network"]
    pub safe fn set_up_network();
}

fn raw_result(result: SysResult) -> u64 {
    result.unwrap_or_else(|errno| u64::from(errno).wrapping_neg())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn copy_in(to: *mut u8, from: u64, size: usize) -> u64 {
    // SAFETY: the C passes a buffer of its own with room for `size` bytes.
    raw_result(unsafe { data::get_raw(from, to, size) }.map(|()| 0))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn copy_out(to: u64, from: *const u8, size: usize) -> u64 {
    // SAFETY: the C passes `size` bytes of its own.
    let bytes = unsafe { slice::from_raw_parts(from, size) };
    raw_result(data::put(to, bytes).map(|()| 0))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sys_forking(number: u64, a: u64, b: u64, c: u64, d: u64, e: u64) -> u64 {
    // SAFETY: as for any fuzzed call. The child has memory of its own, and never returns.
    unsafe { sys::raw(number, [a, b, c, d, e, 0], true) }
}

#[unsafe(no_mangle)]
extern "C" fn inflate_to_file(stream: u64, size: u64, file: u64) -> u64 {
    raw_result(inflate::to_file(stream, size, file))
}

/// Forgets what the current call has done so far. A pseudo-call's preparations would otherwise
/// fill its trace, or get it taken for a call that blocks.
#[unsafe(no_mangle)]
extern "C" fn restart_trace() {
    let (notes, buffer) = (notes(), Buffer::own());
    notes.progress.increment();
    notes.signals[buffer.0].clear();
    buffer.begin(Mode::current());
}

#[unsafe(no_mangle)]
extern "C" fn progress_counter() -> &'static Word {
    &notes().progress
}
