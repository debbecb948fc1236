//! The calls that a replay may really make. All others fail, whoever makes them and from wherever.
//!
//! A replay has no descriptors and cannot get one, so nothing here reaches outside its own memory.

use std::collections::BTreeMap;
use std::io;

use env_protocol::control_block::Reset;
use env_protocol::{Filter, Launch};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, TargetArch,
};

/// An argument, the bits of it that count, and their value.
type Condition = (u8, i32, i32);
/// A call, and what must hold of it.
type Line = (i64, &'static [Condition]);

const PR_SET_SYSCALL_USER_DISPATCH: i32 = 59;
const ALL: i32 = -1;
const PLAIN_MEMORY: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
const ARCH_SET_GS: i32 = 0x1001;
const ARCH_SET_FS: i32 = 0x1002;

/// A call is allowed if all the conditions of one of its lines hold.
const ALLOWED: &[Line] = &[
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
        &[(3, libc::MAP_TYPE | PLAIN_MEMORY, PLAIN_MEMORY)],
    ),
    (libc::SYS_munmap, &[]),
    (libc::SYS_mprotect, &[]),
    (libc::SYS_mremap, &[]),
    (libc::SYS_madvise, &[(2, ALL, libc::MADV_DONTNEED)]),
    // To switch between the program's threads.
    (libc::SYS_arch_prctl, &[(0, ALL, ARCH_SET_FS)]),
    (libc::SYS_arch_prctl, &[(0, ALL, ARCH_SET_GS)]),
];

/// What a base replay may do besides: read its own processor time, for a mutant's timeout.
const TIMING: &[Line] = &[(
    libc::SYS_clock_gettime,
    &[(0, ALL, libc::CLOCK_THREAD_CPUTIME_ID)],
)];

/// And if it forks: start a child that shares nothing with it, and wait for that. The child has its
/// calls trapped and timed, dies with its parent, and gives all of these up before it runs a mutant.
const FORKING: &[Line] = &[
    (libc::SYS_clone, &[(0, ALL, libc::SIGCHLD)]),
    (libc::SYS_wait4, &[]),
    (libc::SYS_getppid, &[]),
    (
        libc::SYS_prctl,
        &[(0, ALL, libc::PR_SET_PDEATHSIG), (1, ALL, libc::SIGKILL)],
    ),
    (libc::SYS_prctl, &[(0, ALL, PR_SET_SYSCALL_USER_DISPATCH)]),
    (libc::SYS_setitimer, &[(0, ALL, libc::ITIMER_PROF)]),
    (
        libc::SYS_seccomp,
        &[(0, ALL, libc::SECCOMP_SET_MODE_FILTER as i32), (1, ALL, 0)],
    ),
];

/// `listed` is what happens to a call that matches a line.
fn compile<'a>(
    lines: impl IntoIterator<Item = (i64, &'a [Condition])>,
    listed: SeccompAction,
    others: SeccompAction,
) -> Result<BpfProgram, BackendError> {
    let mut calls = BTreeMap::<_, Vec<_>>::new();
    for (call, conditions) in lines {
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
    SeccompFilter::new(calls, others, listed, TargetArch::x86_64)?.try_into()
}

fn encode(filter: &mut Filter, program: Result<BpfProgram, BackendError>) -> io::Result<()> {
    let program = program.map_err(io::Error::other)?;
    let places = (filter.steps.get_mut(..program.len()))
        .ok_or_else(|| io::Error::other("the filter is too long"))?;
    for (place, step) in places.iter_mut().zip(&program) {
        *place = u64::from(step.code)
            | u64::from(step.jt) << 16
            | u64::from(step.jf) << 24
            | u64::from(step.k) << 32;
    }
    filter.length = program.len() as u64;
    Ok(())
}

/// Leaves the filters for the runtime of process `pid` to install.
pub fn put(launch: &mut Launch, pid: i32) -> io::Result<()> {
    let allow = SeccompAction::Allow;
    let deny = SeccompAction::Errno(libc::EPERM as u32);
    // To show a debugger the abort that ended the program.
    let abort_itself: &[Condition] = &[(0, ALL, pid), (2, ALL, libc::SIGABRT)];
    let mut lines = vec![(libc::SYS_tgkill, abort_itself)];
    lines.extend(ALLOWED);
    if let Some(reset) = Reset::from_number(launch.base_replay.reset as u32) {
        lines.extend(TIMING);
        if reset == Reset::Fork {
            lines.extend(FORKING);
            let given_up = FORKING.iter().map(|(call, _)| (*call, &[][..]));
            let program = compile(given_up, deny.clone(), allow.clone());
            encode(&mut launch.child_filter, program)?;
        }
    }
    encode(&mut launch.filter, compile(lines, allow, deny))
}
