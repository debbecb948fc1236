//! The runtime's start, and its one signal handler.

use core::sync::atomic::Ordering::Relaxed;

use env_protocol::Launch;
use env_protocol::control_block::Ending;
use env_protocol::place::{IMAGE, RESERVED};
use linux_raw_sys::errno::{EFAULT, ENOSYS};
use linux_raw_sys::general::*;

use crate::context::{Context, Info, Registers};
use crate::emulate::End;
use crate::instructions::{Instruction, trap_time_stamps};
use crate::signals::{Action, OWN, RUNTIME_MASK};
use crate::space::pages::{self, Write};
use crate::state::{self, Thread, launch, recording};
use crate::sys::{self, bit, must, trapline_begin, trapline_restorer};
use crate::{base_replay, memory, port, probes, record, replay};

const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;

/// Why the program has stopped.
#[derive(Clone, Copy)]
pub enum Trap<'a> {
    Call,
    Instruction(Instruction),
    /// Its own instruction has raised a signal.
    Fault(&'a Info),
}

impl Trap<'_> {
    /// Lets the probes see it first.
    pub fn offer(self, context: &mut Context) -> probes::Next {
        match self {
            Self::Call => probes::call(context),
            Self::Fault(info) => probes::trapped(context, info),
            Self::Instruction(_) => probes::Next::Pass,
        }
    }
}

/// Runs first, on the stack at the end of the runtime's image, where the host has left `launch`.
pub extern "C" fn start(launch: &'static Launch) -> ! {
    state::set_launch(launch);
    let blocked = sys::mask(SIG_SETMASK, u64::MAX);
    sys::map_zeros(IMAGE.end, RESERVED.end - IMAGE.end, PROT_NONE);
    port::connect(launch.descriptor, launch.slot);
    let thread = Thread::create(0);
    thread.arm();
    trap_time_stamps(true);
    if recording() {
        record::prepare(thread, blocked);
    } else {
        replay::prepare();
    }
    sys::mask(SIG_SETMASK, RUNTIME_MASK & !bit(SIGILL));
    // SAFETY: the handler is installed, and never returns here.
    unsafe { trapline_begin() }
}

/// A base replay blocks no signal in its handler, so that it needs no call to return from there.
fn is_unmasked() -> bool {
    state::is_base_replay() && !replay::is_debugged()
}

/// Has the kernel send `signal` to the runtime's handler.
pub fn catch(signal: u32, flags: u64) {
    let action = Action {
        handler: handle as *const () as u64,
        flags: flags | u64::from(SA_SIGINFO | SA_ONSTACK | SA_RESTORER | SA_NODEFER),
        restorer: trapline_restorer as *const () as u64,
        mask: if is_unmasked() { 0 } else { RUNTIME_MASK },
    };
    must!(__NR_rt_sigaction, signal, &raw const action, 0, 8);
}

pub fn is_in_runtime(context: &Context) -> bool {
    IMAGE.contains(&context.registers.rip)
}

extern "C" fn handle(signal: u32, info: &Info, context: &mut Context) {
    let returns_itself = context.mask == 0 && is_unmasked();
    dispatch(signal, info, context);
    if returns_itself {
        context.resume();
    }
}

fn dispatch(signal: u32, info: &Info, context: &mut Context) {
    if info.code <= 0 || OWN & bit(signal) == 0 {
        return if recording() {
            record::signalled(context, info)
        } else if signal == base_replay::timer::TICK {
            if base_replay::is_mutating() && !is_in_runtime(context) {
                base_replay::ticked(context)
            }
        } else {
            replay::signalled()
        };
    }
    if (signal, info.code as u32) == (SIGSEGV, SEGV_ACCERR) {
        match pages::learn(context) {
            Write::Learned => return,
            Write::Excessive if !is_in_runtime(context) => {
                return base_replay::carry_on(context, Err(End(Ending::Memory, 0)));
            }
            _ => {}
        }
    }
    if is_in_runtime(context) {
        if context.registers.rip == trapline_begin as *const () as u64 {
            begin(context);
        } else if memory::recover(context) {
            probes::copy_faulted(context);
        } else {
            port::broken(0, EFAULT.into());
        }
        return;
    }
    let trap = match (signal, info.code as u32) {
        (SIGSYS, SYS_USER_DISPATCH) if info.architecture != AUDIT_ARCH_X86_64 => {
            if recording() {
                port::hub().refused_32_bit.store(1, Relaxed);
            }
            context.registers.rax = sys::error(ENOSYS) as u64;
            return;
        }
        (SIGSYS, SYS_USER_DISPATCH) => Trap::Call,
        (SIGSEGV, SI_KERNEL) => {
            Instruction::at(context.registers.rip).map_or(Trap::Fault(info), Trap::Instruction)
        }
        _ => Trap::Fault(info),
    };
    if recording() {
        record::trapped(context, trap)
    } else if base_replay::is_mutating() {
        base_replay::trapped(context, trap)
    } else {
        replay::trapped(context, trap)
    }
}

fn begin(context: &mut Context) {
    context.registers = Registers {
        rip: launch().entry,
        rsp: launch().stack,
        flags: 0x202,
        ..Registers::default()
    };
    context.reset_float();
    if recording() {
        record::begin(context)
    } else {
        replay::begin(context)
    }
}
