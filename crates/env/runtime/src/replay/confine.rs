//! Cutting a replay off from the world, before the program's first instruction.

use env_protocol::Filter;
use linux_raw_sys::general::*;
use linux_raw_sys::prctl::{PR_SET_DUMPABLE, PR_SET_NO_NEW_PRIVS, PR_SET_PTRACER};

use crate::state::launch;
use crate::sys::{SECCOMP_SET_MODE_FILTER, must, sys};

pub fn install(filter: &Filter) {
    let program = [filter.length, filter.steps.as_ptr() as u64];
    must!(__NR_seccomp, SECCOMP_SET_MODE_FILTER, 0, &raw const program);
}

pub fn confine() {
    let launch = launch();
    must!(__NR_close_range, 0, u32::MAX, 0);
    // One byte is too little for a core file, and is the only limit that also stops a pipe.
    for limit in [[1u64; 2], [0; 2]] {
        if sys!(__NR_prlimit64, 0, RLIMIT_CORE, &raw const limit, 0) == 0 {
            break;
        }
    }
    if super::is_debugged() {
        // Under Yama, this lets in the debugger that the host starts.
        sys!(__NR_prctl, PR_SET_PTRACER, launch.host);
    } else if launch.base_replay.adapts == 0 {
        // The host reads the map and the memory of a new build.
        must!(__NR_prctl, PR_SET_DUMPABLE, 0);
    }
    must!(__NR_prctl, PR_SET_NO_NEW_PRIVS, 1);
    install(&launch.filter);
    for [address, length] in launch.unmap.into_iter().filter(|[_, length]| *length != 0) {
        // The kernel keeps some of its own mappings.
        sys!(__NR_munmap, address, length);
    }
}
