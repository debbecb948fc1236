//! Turning LeakSanitizer's check off.
//!
//! It stops the program with ptrace, from a process that shares its memory. That cannot be recorded,
//! and its failure is fatal. Sanitizers read their options from `/proc/self/environ`, so they alone
//! are given a changed copy of that file, and the program's environment stays as it is.

use calltable::{Call, Descriptors};
use env_protocol::Request;
use linux_raw_sys::general::*;

use crate::sys::{self, sys};
use crate::{memory, port};

const ENVIRONMENT: [u8; 19] = *b"/proc/self/environ\0";

/// Replaces the descriptor in `result`, if a sanitizer at `caller` has opened the environment.
pub fn turn_off(call: &Call, args: &[u64; 6], result: i64, caller: u64) {
    let opens = || calltable::descriptors(call.number, args) == Descriptors::Opens;
    let path = call.path_arg().filter(|_| !sys::failed(result) && opens());
    if path.and_then(|at| memory::read(args[at])) != Some(ENVIRONMENT) {
        return;
    }
    let copy = sys!(__NR_memfd_create, c"environ".as_ptr(), MFD_CLOEXEC);
    if sys::failed(copy) {
        return;
    }
    if port::ask(Request::Environment, &[caller, copy as u64]) {
        sys!(__NR_dup3, copy, result, O_CLOEXEC);
    }
    sys!(__NR_close, copy);
}
