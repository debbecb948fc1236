//! The machine as a whole: its name, mounts, modules and devices.

use crate::call::{Arg::*, Call, Request, array, call, items};
use crate::sizes::*;

#[rustfmt::skip]
pub const CALLS: &[Call] = &[
    call(63, "uname", &[Out(UTSNAME)]),
    call(99, "sysinfo", &[Out(SYSINFO)]),
    call(318, "getrandom", &[items(1, 1), Long, Flags]),
    call(103, "syslog", &[Int, Depends(Request::Syslog), Int]).blocking(),
    call(139, "sysfs", &[Int, Depends(Request::Opaque), Ptr]),
    call(170, "sethostname", &[Ptr, Int]),
    call(171, "setdomainname", &[Ptr, Int]),
    call(169, "reboot", &[Flags, Flags, Flags, Ptr]),
    call(163, "acct", &[Path]),
    call(153, "vhangup", &[]),
    call(172, "iopl", &[Int]),
    call(173, "ioperm", &[Long, Long, Int]),
    call(167, "swapon", &[Path, Flags]),
    call(168, "swapoff", &[Path]),
    call(165, "mount", &[Text, Path, Text, Flags, Ptr]),
    call(166, "umount2", &[Path, Flags]),
    call(155, "pivot_root", &[Path, Path]),
    call(428, "open_tree", &[DirFd, Path, Flags]).opens(),
    call(429, "move_mount", &[DirFd, Path, DirFd, Path, Flags]),
    call(442, "mount_setattr", &[DirFd, Path, Flags, Ptr, Long]),
    call(430, "fsopen", &[Text, Flags]).opens(),
    call(431, "fsconfig", &[Fd, Int, Text, Ptr, Int]),
    call(432, "fsmount", &[Fd, Flags, Flags]).opens(),
    call(433, "fspick", &[DirFd, Path, Flags]).opens(),
    call(457, "statmount", &[Ptr, array(1, 2), Long, Flags]),
    call(458, "listmount", &[Ptr, items(8, 2), Long, Flags]),
    call(179, "quotactl", &[Flags, Path, Int, Depends(Request::Opaque)]),
    call(443, "quotactl_fd", &[Fd, Flags, Int, Depends(Request::Opaque)]),
    call(175, "init_module", &[Ptr, Long, Text]),
    call(313, "finit_module", &[Fd, Text, Flags]),
    call(176, "delete_module", &[Text, Flags]),
    call(246, "kexec_load", &[Ptr, Long, Ptr, Flags]),
    call(320, "kexec_file_load", &[Fd, Fd, Long, Text, Flags]),
    call(321, "bpf", &[Int, Depends(Request::Opaque), Int]),
    call(298, "perf_event_open", &[Updated(8), Int, Int, Int, Flags]).opens(),
];
