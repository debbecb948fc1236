//! Fails one allocation of one call.

use std::ffi::CStr;
use std::path::Path;

use kernel_protocol::mailbox::header;

use crate::c;
use crate::shared::words;
use crate::sys::{self, syscall};

const COUNTDOWN: &CStr = c"/proc/thread-self/fail-nth";

/// By default, allocations that may sleep and single pages never fail, and each failure is
/// announced with a stack trace that takes the serial console tens of milliseconds.
const SETTINGS: [(&str, &str); 4] = [
    ("ignore-gfp-wait", "N"),
    ("ignore-gfp-highmem", "N"),
    ("min-order", "0"),
    ("verbose", "0"),
];

pub fn prepare() {
    let mut usable = false;
    for kind in ["failslab", "fail_page_alloc", "fail_futex", "fail_usercopy"] {
        let folder = Path::new("/sys/kernel/debug").join(kind);
        for (name, value) in SETTINGS {
            let written = std::fs::write(folder.join(name), value).is_ok();
            usable |= written && name == "ignore-gfp-wait";
        }
    }
    let usable = usable && sys::open(COUNTDOWN, libc::O_RDWR).map(sys::close).is_ok();
    words()[header::HAS_FAULTS].set(usable.into());
}

/// The descriptor of the calling thread's countdown.
pub struct Fault(u64);

impl Fault {
    /// Nothing that allocates may come between this and the call.
    pub fn arm(nth: u32) -> Option<Self> {
        if nth == 0 {
            return None;
        }
        u64::try_from(c::arm_fault(nth)).ok().map(Self)
    }

    /// Whether the countdown ran out.
    pub fn disarm(self) -> bool {
        let mut left = [0u8; 2];
        // SAFETY: the kernel writes no more than `left` holds.
        let read = unsafe { syscall!(SYS_pread64, self.0, left.as_mut_ptr(), left.len(), 0) };
        let ran_out = &left == b"0\n";
        if read == Ok(2) && left[0].is_ascii_digit() {
            if !ran_out {
                // SAFETY: the kernel reads the one digit.
                let _ = unsafe { syscall!(SYS_write, self.0, b"0".as_ptr(), 1) };
            }
            sys::close(self.0);
        } else {
            // The call closed or replaced the descriptor. If this fails, the fault is spent on it.
            sys::tune(COUNTDOWN, "0");
        }
        ran_out
    }
}
