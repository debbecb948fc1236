//! Running a mutant in a child of the base replay.

use linux_raw_sys::errno::EINTR;
use linux_raw_sys::general::*;
use linux_raw_sys::prctl::PR_SET_PDEATHSIG;

use crate::replay::confine;
use crate::state::{launch, trap_calls};
use crate::sys::{self, error, must, sys};
use crate::{port, probes};

/// True in the child. The parent returns once the child has gone.
pub fn is_child() -> bool {
    probes::before_fork();
    let parent = port::channel()
        .pid
        .load(core::sync::atomic::Ordering::SeqCst);
    let child = must!(__NR_clone, SIGCHLD, 0, 0, 0, 0);
    if child != 0 {
        while sys!(__NR_wait4, child, 0, 0, 0) == error(EINTR) {}
        return false;
    }
    must!(__NR_prctl, PR_SET_PDEATHSIG, SIGKILL);
    if sys!(__NR_getppid) != parent.into() {
        sys::exit(0);
    }
    trap_calls();
    super::timer::start();
    // From here on not even the runtime's own code can fork, or undo any of the above.
    confine::install(&launch().child_filter);
    true
}
