//! The registers and the stack with which a mutant stopped.

use core::cell::Cell;

use env_protocol::place::PAGE;
use env_protocol::probes::{Entry, Stop};
use linux_raw_sys::general::{__NR_kill, __NR_rt_sigreturn, __NR_tgkill, SIGABRT};
use zerocopy::IntoBytes;

use super::{End, code, log};
use crate::context::{Context, Registers};
use crate::memory;
use crate::signals::{self, Effect};
use crate::state::Global;

/// Its place in DWARF's order.
const RSP: usize = 7;
const STACK_BYTES: u64 = 256 << 10;
/// After an overflow the stack pointer lies below the stack, by as much as one frame.
const MAX_FRAME: u64 = 16 << 20;
/// A handler that has made this many calls when a limit ends the mutant is writing a crash report,
/// and not mending the fault.
const REPORTING_CALLS: u32 = 16;

/// The last signal that the program raised, and the calls since.
static RAISED: Global<Cell<Option<(Stop, u32)>>> = Global(Cell::new(None));

pub fn in_dwarf_order(at: &Registers) -> env_protocol::probes::Registers {
    [
        at.rax, at.rdx, at.rcx, at.rbx, at.rsi, at.rdi, at.rbp, at.rsp, at.r8, at.r9, at.r10,
        at.r11, at.r12, at.r13, at.r14, at.r15, at.rip,
    ]
}

fn stop_at(at: &Registers) -> Stop {
    Stop {
        registers: in_dwarf_order(at),
        ..Stop::default()
    }
}

fn note(stop: Stop) {
    let restorer = match signals::effect(stop.signal) {
        Effect::Handled => signals::action(stop.signal).get().restorer,
        _ => 0,
    };
    RAISED.set(Some((Stop { restorer, ..stop }, 0)));
}

pub fn raised(context: &Context, signal: u32) {
    note(Stop {
        signal,
        trap: context.fault.trap,
        error: context.fault.error,
        address: context.fault.address,
        ..stop_at(&context.registers)
    });
}

pub fn called(context: &Context) {
    match (context.call(), RAISED.get()) {
        ((__NR_rt_sigreturn, _), _) => RAISED.set(None),
        (_, Some((stop, calls))) => RAISED.set(Some((stop, calls.saturating_add(1)))),
        ((__NR_tgkill, [_, _, signal, ..]) | (__NR_kill, [_, signal, ..]), None)
            if signal as u32 == SIGABRT =>
        {
            note(Stop {
                signal: SIGABRT,
                ..stop_at(&context.registers)
            })
        }
        _ => {}
    }
}

/// If the pointer lies below the stack, the copy starts at the lowest byte that can be read.
fn report_stack(pointer: u64) {
    let readable = |offset: u64| memory::read::<u8>(pointer.wrapping_add(offset)).is_some();
    let mut steps = core::iter::successors(Some(PAGE), |step| Some(step * 2));
    let mut offset = 0;
    if !readable(0) {
        let Some(inside) = steps.find(|step| *step > MAX_FRAME || readable(*step)) else {
            return;
        };
        let mut outside = 0;
        offset = inside;
        while offset - outside > 1 {
            let middle = outside.midpoint(offset);
            if readable(middle) {
                offset = middle;
            } else {
                outside = middle;
            }
        }
    }
    let start = pointer.wrapping_add(offset);
    log::copied(Entry::Stack, start.as_bytes(), start, STACK_BYTES);
}

/// `looping` is where a hang's loop lies, and `caught` says that a probe has found something.
pub fn report(context: &Context, looping: Option<Registers>, end: End, caught: bool) {
    let raised = RAISED.take();
    let handled = raised.filter(|(stop, calls)| {
        stop.restorer != 0 && (end != End::Limit || *calls >= REPORTING_CALLS)
    });
    if !caught && handled.is_none() && matches!(end, End::Exit(_) | End::Limit) {
        return;
    }
    let registers = looping.unwrap_or(context.registers);
    let mut stop = stop_at(&registers);
    if let Some((fault, _)) = raised.filter(|(fault, _)| fault.registers == stop.registers) {
        stop = fault;
    }
    if let End::Signal(signal) = end {
        stop.signal = signal;
    }
    stop.timed_out = (end == End::Timeout).into();
    code::report();
    log::value(Entry::Stop, stop.as_bytes());
    report_stack(registers.rsp);
    if let Some((handled, _)) = handled {
        log::value(Entry::Handled, handled.as_bytes());
        report_stack(handled.registers[RSP]);
    }
}
