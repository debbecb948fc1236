//! The calls that a replay may really make. All others fail, whoever makes them and from wherever.
//!
//! A replay has no descriptors and cannot get one, so nothing here reaches outside its own memory.

use std::collections::BTreeMap;
use std::io;

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, TargetArch,
};
use tape::Launch;

/// An argument, the bits of it that count, and their value.
type Condition = (u8, i32, i32);

const ALL: i32 = -1;
const ARCH_SET_GS: i32 = 0x1001;
const ARCH_SET_FS: i32 = 0x1002;

/// A call is allowed if all the conditions of one of its lines hold.
const ALLOWED: &[(i64, &[Condition])] = &[
    // To return from the handler, to unblock signals at the start, and to end.
    (libc::SYS_rt_sigreturn, &[]),
    (libc::SYS_rt_sigprocmask, &[]),
    (libc::SYS_exit_group, &[]),
    // To wait for the host and to wake it, and to go on waiting after a debugger's stop.
    (libc::SYS_futex, &[(1, ALL, libc::FUTEX_WAIT)]),
    (libc::SYS_futex, &[(1, ALL, libc::FUTEX_WAKE)]),
    (libc::SYS_restart_syscall, &[]),
    // To repeat the recorded memory map, in private and anonymous memory.
    (
        libc::SYS_mmap,
        &[(
            3,
            libc::MAP_TYPE | libc::MAP_ANONYMOUS,
            libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
        )],
    ),
    (libc::SYS_munmap, &[]),
    (libc::SYS_mprotect, &[]),
    (libc::SYS_mremap, &[]),
    (libc::SYS_madvise, &[(2, ALL, libc::MADV_DONTNEED)]),
    // To switch between the program's threads.
    (libc::SYS_arch_prctl, &[(0, ALL, ARCH_SET_FS)]),
    (libc::SYS_arch_prctl, &[(0, ALL, ARCH_SET_GS)]),
];

fn compile(pid: i32) -> Result<BpfProgram, seccompiler::BackendError> {
    // To show a debugger the abort that ended the program.
    let abort_itself: &[Condition] = &[(0, ALL, pid), (2, ALL, libc::SIGABRT)];
    let mut calls = BTreeMap::<_, Vec<_>>::new();
    for (call, conditions) in ALLOWED
        .iter()
        .copied()
        .chain([(libc::SYS_tgkill, abort_itself)])
    {
        let rules = calls.entry(call).or_default();
        let conditions = conditions.iter().map(|&(index, mask, value)| {
            SeccompCondition::new(
                index,
                SeccompCmpArgLen::Dword,
                SeccompCmpOp::MaskedEq((mask as u32).into()),
                value as u64,
            )
        });
        if conditions.len() > 0 {
            rules.push(SeccompRule::new(conditions.collect::<Result<_, _>>()?)?);
        }
    }
    SeccompFilter::new(
        calls,
        SeccompAction::Errno(libc::EPERM as u32),
        SeccompAction::Allow,
        TargetArch::x86_64,
    )?
    .try_into()
}

/// Leaves the filter for the runtime of process `pid` to install.
pub fn put(launch: &mut Launch, pid: i32) -> io::Result<()> {
    let program = compile(pid).map_err(io::Error::other)?;
    let places = launch
        .filter
        .get_mut(..program.len())
        .ok_or_else(|| io::Error::other("the filter is too long"))?;
    for (place, step) in places.iter_mut().zip(&program) {
        *place = u64::from(step.code)
            | u64::from(step.jt) << 16
            | u64::from(step.jf) << 24
            | u64::from(step.k) << 32;
    }
    launch.filter_length = program.len() as u64;
    Ok(())
}
