//! The forks at which a mutant goes on as the child.
//!
//! A mutant is one process. If the recorded parent did nothing after a fork but wait and exit, as in
//! `daemon`, then what it had read takes effect in the child, and so the script follows the child.

use env_protocol::{Kind, flag};

use crate::Result;
use crate::recording::{Ending, Event, Process, Recording};
use crate::replay::history::{self, History, PlacedEvent};

/// The calls of a process that only waits and exits. None moves a message, since stored patches may
/// branch at any message of the parent.
const IDLE_CALLS: &str = "exit exit_group wait4 waitid pause nanosleep clock_nanosleep futex \
    rt_sigsuspend rt_sigtimedwait rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack close lseek \
    getpid gettid getppid time gettimeofday clock_gettime brk munmap madvise mprotect";

/// The child that an event starts, if that goes on with a copy of its parent's program.
pub fn copy_made_by<'a>(recording: &'a Recording, event: &Event) -> Option<&'a Process> {
    let child = recording.process(event.forked()?).ok()?;
    let [flags, stack, ..] = event.head.args;
    let special = (libc::CLONE_VM | libc::CLONE_FILES | libc::CLONE_SETTLS) as u64;
    let is_plain = match event.head.number.into() {
        libc::SYS_clone => flags & special == 0 && stack == 0,
        number => number == libc::SYS_fork,
    };
    (is_plain && child.images == 0 && child.ending != Ending::Lost).then_some(child)
}

fn is_idle(event: &Event) -> bool {
    match event.call() {
        Some(call) => IDLE_CALLS.split(' ').any(|name| name == call.name()),
        None => !event.head.is(Kind::Call) && !event.head.has(flag::FAULT),
    }
}

/// The calls with which the C library starts a child.
fn is_start(event: &Event) -> bool {
    let calls = ["clone", "fork", "set_robust_list"];
    event.call().is_some_and(|it| calls.contains(&it.name()))
}

fn followed_child<'a>(recording: &'a Recording, parent: &Process) -> Result<Option<&'a Process>> {
    let mut all = recording.processes().iter();
    let has_copy = all.any(|it| it.parent == Some(parent.number) && it.images == 0);
    // A parent's failure may be a finding, which must still recur.
    if !has_copy || matches!(parent.ending, Ending::Exited(1..)) {
        return Ok(None);
    }
    let (mut child, mut has_waited) = (None, false);
    for event in recording.events(parent.number)? {
        let event = event?;
        child = copy_made_by(recording, &event).or(child.filter(|_| is_idle(&event)));
        has_waited |= event.call().is_some_and(|it| it.name().starts_with("wait"));
    }
    // A parent that waits may yet compute on its input, so only a child that works is preferred.
    if let Some(child) = child.filter(|_| has_waited)
        && (recording.events(child.number)?)
            .all(|it| it.is_ok_and(|it| is_idle(&it) || is_start(&it)))
    {
        return Ok(None);
    }
    Ok(child)
}

/// The child as which a process's mutants go on, then that child's, and so on.
pub fn followed_children(recording: &Recording, process: u32) -> Result<Vec<&Process>> {
    let (mut children, mut parent) = (Vec::new(), recording.process(process)?);
    while let Some(child) = followed_child(recording, parent)?
        && child.number > parent.number
    {
        children.push(child);
        parent = child;
    }
    Ok(children)
}

/// A process's history, which takes the child's side at the fork of each of `children`. It starts
/// with its ancestors' events if it `inherits`.
pub fn history<'a>(
    recording: &'a Recording,
    process: u32,
    children: &[&Process],
    inherits: bool,
) -> Result<History<'a>> {
    let mut steps = match inherits {
        true => history::of(recording, process)?,
        false => history::own(process, recording.events(process)?),
    };
    for child in children.iter().map(|it| it.number) {
        let is_fork = move |step: &PlacedEvent| step.event.forked() == Some(child);
        let before = steps.take_while(move |step| !step.as_ref().is_ok_and(is_fork));
        steps = Box::new(before.chain(history::own(child, recording.events(child)?)));
    }
    Ok(steps)
}

/// The events that a process's mutants are made from.
pub fn history_of_mutants(recording: &Recording, process: u32) -> Result<History<'_>> {
    history(
        recording,
        process,
        &followed_children(recording, process)?,
        true,
    )
}
