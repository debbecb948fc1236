//! The program's view of signals: actions, masks, alternate stacks and handlers' frames.
//!
//! The runtime keeps these itself, in the same way when it records and when it replays. So the
//! program can neither block nor replace the signals on which the runtime depends.

use core::cell::Cell;

use env_protocol::plain;
use linux_raw_sys::errno::{EFAULT, EINVAL, ENOMEM, EPERM};
use linux_raw_sys::general::*;
use zerocopy::{Immutable, IntoBytes};

use crate::context::{Context, Fault, Info, Stack};
use crate::memory;
use crate::state::{Global, Thread};
use crate::sys::{bit, error};

/// Sent to a thread that keeps others waiting. The kernel never sends it on x86-64.
pub const NUDGE: u32 = SIGSTKFLT;
/// Signals that the runtime always handles, and never blocks while the program runs.
pub const OWN: u64 = bit(SIGSYS)
    | bit(SIGSEGV)
    | bit(SIGBUS)
    | bit(SIGFPE)
    | bit(SIGILL)
    | bit(SIGTRAP)
    | bit(NUDGE);
/// What is blocked while the runtime runs: all but the faults of `memory::copy`.
pub const RUNTIME_MASK: u64 = !(bit(SIGSEGV) | bit(SIGBUS));
pub const UNCATCHABLE: u64 = bit(SIGKILL) | bit(SIGSTOP);
/// Signals whose default action leaves the process alive.
const HARMLESS: u64 = bit(SIGCHLD)
    | bit(SIGCONT)
    | bit(SIGURG)
    | bit(SIGWINCH)
    | bit(SIGTSTP)
    | bit(SIGTTIN)
    | bit(SIGTTOU);

const DEFAULT: u64 = 0;
pub const IGNORE: u64 = 1;
const RED_ZONE: u64 = 128;
/// The direction, trap and resume flags.
const CLEARED_FOR_HANDLERS: u64 = 0x1_0500;

plain! {
    /// The kernel's `struct sigaction`.
    Action {
        handler: u64,
        flags: u64,
        restorer: u64,
        mask: u64,
    }
}

impl Action {
    pub fn has(&self, flag: u32) -> bool {
        self.flags & u64::from(flag) != 0
    }
}

#[unsafe(link_section = ".restored")]
static ACTIONS: Global<[Cell<Action>; 64]> = Global::zeroed();

pub fn action(signal: u32) -> &'static Cell<Action> {
    &ACTIONS[signal.wrapping_sub(1) as usize % 64]
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Handled,
    Fatal,
    Harmless,
}

pub fn effect(signal: u32) -> Effect {
    match action(signal).get().handler {
        DEFAULT if HARMLESS & bit(signal) == 0 => Effect::Fatal,
        DEFAULT | IGNORE => Effect::Harmless,
        _ => Effect::Handled,
    }
}

/// Whether a signal from outside could make a blocked transfer fail with `EINTR`.
pub fn can_interrupt() -> bool {
    let mut signals = (1..=64).filter(|signal| OWN & bit(*signal) == 0);
    signals.any(|signal| effect(signal) == Effect::Handled && !action(signal).get().has(SA_RESTART))
}

/// Takes over what an image inherits.
pub fn inherit(thread: &Thread, blocked: u64, ignored: u64) {
    thread.mask.set(blocked);
    for signal in (1..=64).filter(|signal| ignored & bit(*signal) != 0) {
        action(signal).set(Action {
            handler: IGNORE,
            ..Action::default()
        });
    }
}

/// Answers the calls that concern only this state.
pub fn emulate(thread: &Thread, context: &mut Context) -> Option<i64> {
    let (number, [first, new, old, size, ..]) = context.call();
    let done = match number {
        __NR_rt_sigaction | __NR_rt_sigprocmask if size != 8 => Err(EINVAL),
        __NR_rt_sigaction => set_action(first as u32, new, old),
        __NR_rt_sigprocmask => set_mask(thread, first as u32, new, old),
        __NR_sigaltstack => set_stack(thread, context.registers.rsp, first, new),
        __NR_rt_sigreturn => return Some(leave_handler(thread, context)),
        _ => return None,
    };
    Some(done.map_or_else(error, |()| 0))
}

fn give<T: IntoBytes + Immutable>(address: u64, value: &T) -> Result<(), u32> {
    (address == 0 || memory::write(address, value))
        .then_some(())
        .ok_or(EFAULT)
}

fn set_action(signal: u32, new: u64, old: u64) -> Result<(), u32> {
    if !(1..=64).contains(&signal) || (new != 0 && UNCATCHABLE & bit(signal) != 0) {
        return Err(EINVAL);
    }
    let before = action(signal).get();
    if new != 0 {
        let new: Action = memory::read(new).ok_or(EFAULT)?;
        action(signal).set(Action {
            mask: new.mask & !UNCATCHABLE,
            flags: new.flags & 0xffff_ffff,
            ..new
        });
    }
    give(old, &before)
}

fn set_mask(thread: &Thread, how: u32, new: u64, old: u64) -> Result<(), u32> {
    let before = thread.mask.get();
    if new != 0 {
        let new = memory::read::<u64>(new).ok_or(EFAULT)? & !UNCATCHABLE;
        thread.mask.set(match how {
            SIG_BLOCK => before | new,
            SIG_UNBLOCK => before & !new,
            SIG_SETMASK => new,
            _ => return Err(EINVAL),
        });
    }
    give(old, &before)
}

fn is_on(stack: &Stack, pointer: u64) -> bool {
    stack.flags & u64::from(SS_AUTODISARM) == 0
        && pointer > stack.base
        && pointer - stack.base <= stack.length
}

fn described(stack: Stack, pointer: u64) -> Stack {
    let state = match stack.length {
        0 => SS_DISABLE,
        _ if is_on(&stack, pointer) => SS_ONSTACK,
        _ => 0,
    };
    Stack {
        flags: stack.flags | u64::from(state),
        ..stack
    }
}

fn set_stack(thread: &Thread, pointer: u64, new: u64, old: u64) -> Result<(), u32> {
    let before = thread.alternate.get();
    if new != 0 {
        let new: Stack = memory::read(new).ok_or(EFAULT)?;
        let stack = match new.flags as u32 & !SS_AUTODISARM {
            _ if is_on(&before, pointer) => return Err(EPERM),
            SS_DISABLE => Stack::default(),
            0 | SS_ONSTACK if new.length < MINSIGSTKSZ.into() => return Err(ENOMEM),
            0 | SS_ONSTACK => Stack {
                flags: new.flags & u64::from(SS_AUTODISARM),
                ..new
            },
            _ => return Err(EINVAL),
        };
        thread.alternate.set(stack);
    }
    give(old, &described(before, pointer))
}

/// Builds the frame that the kernel would, and points `context` at the program's handler. False
/// if there is no room for the frame.
pub fn enter_handler(thread: &Thread, context: &mut Context, info: &Info) -> bool {
    let taken = action(info.signal).get();
    let alternate = thread.alternate.get();
    let pointer = context.registers.rsp;
    let switches = taken.has(SA_ONSTACK) && alternate.length != 0 && !is_on(&alternate, pointer);
    let top = if switches {
        alternate.base.wrapping_add(alternate.length)
    } else {
        pointer.wrapping_sub(RED_ZONE)
    };
    let float = top.wrapping_sub(context.float_bytes()) & !63;
    let saved_at = float.wrapping_sub((size_of::<Context>() + size_of::<Info>()) as u64) & !15;
    let frame = saved_at.wrapping_sub(8);
    let info_at = saved_at.wrapping_add(size_of::<Context>() as u64);
    let saved = Context {
        stack: described(alternate, pointer),
        // Outside a fault these are left over from whatever trapped last.
        fault: if info.code > 0 && OWN & bit(info.signal) != 0 {
            context.fault
        } else {
            Fault::default()
        },
        float,
        reserved: [0; 8],
        mask: thread.mask.get(),
        ..*context
    };
    let written = memory::copy(float, context.float, context.float_bytes()) == 0
        && memory::write(info_at, info)
        && memory::write(saved_at, &saved)
        && memory::write(frame, &taken.restorer);
    if !written {
        return false;
    }
    thread.mask.update(|mask| mask | taken.mask);
    if !taken.has(SA_NODEFER) {
        thread.mask.update(|mask| mask | bit(info.signal));
    }
    if taken.has(SA_RESETHAND) {
        action(info.signal).set(Action {
            handler: DEFAULT,
            ..taken
        });
    }
    if alternate.flags & u64::from(SS_AUTODISARM) != 0 {
        thread.alternate.set(Stack::default());
    }
    let registers = &mut context.registers;
    (registers.rip, registers.rsp, registers.rax) = (taken.handler, frame, 0);
    (registers.rdi, registers.rsi, registers.rdx) = (info.signal.into(), info_at, saved_at);
    registers.flags &= !CLEARED_FOR_HANDLERS;
    context.reset_float();
    true
}

fn leave_handler(thread: &Thread, context: &mut Context) -> i64 {
    let frame = context.registers.rsp;
    // Without a frame the program goes on at address zero, and faults as the kernel would make it.
    let saved: Context = memory::read(frame).unwrap_or_default();
    context.registers = saved.registers;
    match saved.float {
        0 => context.reset_float(),
        float => context.load_float(float),
    }
    thread.mask.set(saved.mask & !UNCATCHABLE);
    let stack_at = frame.wrapping_add(core::mem::offset_of!(Context, stack) as u64);
    let _ = set_stack(thread, saved.registers.rsp, stack_at, 0);
    saved.registers.rax as i64
}
