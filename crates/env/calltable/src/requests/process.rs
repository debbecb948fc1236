//! Requests about the process itself.

use super::Wrote;
use crate::sizes::SIGINFO;

pub const CLONE_PIDFD: u64 = 0x1000;
pub const CLONE_PARENT_SETTID: u64 = 0x10_0000;

pub(super) fn prctl(args: &[u64; 6], result: u64) -> (u64, Wrote) {
    let [option, a1, a2, _, a4, _] = *args;
    match (option as u32, a1) {
        // PR_GET_PDEATHSIG, _UNALIGN, _FPEMU, _FPEXC, _ENDIAN, _TSC, _CHILD_SUBREAPER
        (2 | 5 | 9 | 11 | 19 | 25 | 37, _) => (a1, Wrote::Bytes(4)),
        // PR_GET_NAME
        (16, _) => (a1, Wrote::Bytes(16)),
        // PR_GET_TID_ADDRESS
        (40, _) => (a1, Wrote::Bytes(8)),
        // PR_SET_MM with PR_SET_MM_MAP_SIZE
        (35, 15) => (a2, Wrote::Bytes(4)),
        // PR_SCHED_CORE with PR_SCHED_CORE_GET
        (62, 0) => (a4, Wrote::Bytes(8)),
        // PR_GET_AUXV
        (0x4155_5856, _) => (a1, Wrote::Bytes(result.min(a2))),
        // The rest of Linux 6.12's, PR_SET_VMA and PR_SET_PTRACER
        (1..=73 | 0x5356_4d41 | 0x5961_6d61, _) => (0, Wrote::Nothing),
        _ => (0, Wrote::Unknown),
    }
}

pub(super) fn arch_prctl(option: u32) -> Wrote {
    match option {
        // ARCH_GET_FS, _GS, _XCOMP_SUPP, _XCOMP_PERM, _XCOMP_GUEST_PERM, _UNTAG_MASK,
        // _MAX_TAG_BITS, ARCH_SHSTK_STATUS
        0x1003 | 0x1004 | 0x1021 | 0x1022 | 0x1024 | 0x4001 | 0x4003 | 0x5005 => Wrote::Bytes(8),
        _ => Wrote::Nothing,
    }
}

pub(super) fn futex(args: &[u64; 6], result: i64) -> (u64, Wrote) {
    match args[1] & 0x7f {
        // WAKE_OP, WAIT_REQUEUE_PI, CMP_REQUEUE_PI
        5 | 11 | 12 if result >= 0 => (args[4], Wrote::Bytes(4)),
        // LOCK_PI, UNLOCK_PI, TRYLOCK_PI, LOCK_PI2: one that fails may still mark the lock as wanted.
        6 | 7 | 8 | 13 => (args[0], Wrote::Bytes(4)),
        _ => (0, Wrote::Nothing),
    }
}

pub(super) fn ptrace(request: u64) -> Wrote {
    match request {
        // PEEKTEXT, PEEKDATA, PEEKUSR, GETEVENTMSG, GETSIGMASK
        1..=3 | 0x4201 | 0x420a => Wrote::Bytes(8),
        // GETREGS
        12 => Wrote::Bytes(216),
        // GETFPREGS
        14 => Wrote::Bytes(512),
        // GETSIGINFO
        0x4202 => Wrote::Bytes(SIGINFO.into()),
        // Those that attach, resume or set something
        0 | 4..=9 | 13 | 15..=17 | 24 | 0x4200 | 0x4203 | 0x4206..=0x4208 | 0x420b => {
            Wrote::Nothing
        }
        _ => Wrote::Unknown,
    }
}

pub(super) fn seccomp(operation: u32) -> Wrote {
    match operation {
        // SECCOMP_GET_NOTIF_SIZES
        3 => Wrote::Bytes(6),
        _ => Wrote::Nothing,
    }
}

pub(super) fn keyctl(args: &[u64; 6], result: u64) -> (u64, Wrote) {
    match args[0] as u32 {
        // DESCRIBE, READ, GET_SECURITY
        6 | 11 | 17 => (args[2], Wrote::Bytes(result.min(args[3]))),
        // CAPABILITIES clears the rest of the buffer.
        31 => (args[1], Wrote::Bytes(args[2])),
        0..=22 | 29 | 30 | 32 => (0, Wrote::Nothing),
        _ => (0, Wrote::Unknown),
    }
}
