//! Telling the `fstat` with which stdio chooses a buffer from those that may use a file's size.

use core::cell::Cell;

use env_protocol::{Head, Request};
use linux_raw_sys::general::{__NR_fstat, __NR_newfstatat};

use crate::state::Global;
use crate::{memory, port};

/// The host's answers, by return address: the one that is stdio's, and some that are not.
static STDIO: Global<Cell<u64>> = Global::zeroed();
static OTHERS: Global<[Cell<u64>; 61]> = Global::zeroed();

/// Whether it has made this call, with its stack pointer at `stack`.
pub fn chooses_buffer(head: &Head, stack: u64) -> bool {
    let status = match head.number {
        __NR_fstat => head.args[1],
        __NR_newfstatat => head.args[2],
        _ => return false,
    };
    // glibc gets here by jumps alone, so only a return address lies below the status. In a deeper
    // frame, a word that looks like one may be left over from an earlier call.
    if head.result != 0 || status != stack.wrapping_add(8) {
        return false;
    }
    let Some(caller) = memory::read::<u64>(stack).filter(|caller| *caller != 0) else {
        return false;
    };
    let other = &OTHERS[caller as usize % OTHERS.len()];
    if STDIO.get() == 0 && other.get() != caller {
        if port::ask(Request::Stdio, &[caller]) {
            STDIO.set(caller);
        } else {
            other.set(caller);
        }
    }
    STDIO.get() == caller
}
