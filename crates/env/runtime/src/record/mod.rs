//! Recording: the program's calls are really made, and what they yield is sent to the host.
//!
//! An event is logged when a call has returned and its thread holds the run lock. So the order of
//! events is the order in which the threads ran, and no event is needed for a switch.

mod backing;
mod calls;
mod console;
mod delivery;
mod descriptors;
mod fork;
mod leak_check;
mod log;
mod loop_skip;
mod mappings;
mod proc;
mod run_lock;
mod stdio;
mod tasks;
mod vfork;
mod window;

pub use calls::refusal;
pub use delivery::signalled;
use env_protocol::{Head, Kind};
use linux_raw_sys::general::{__NR_brk, __NR_prlimit64, RLIMIT_STACK};
pub use log::Entry;
pub use stdio::chooses_buffer;

use crate::context::Context;
use crate::state::Thread;
use crate::sys::sys;
use crate::trap::Trap;

/// Runs before the program's first instruction, with all signals blocked.
pub fn prepare(thread: &Thread, blocked: u64) {
    tasks::become_only_thread(thread);
    console::forget_closed();
    let ignored = delivery::take_over(thread, blocked);
    let mut stack_limit = [0u64; 2];
    sys!(__NR_prlimit64, 0, RLIMIT_STACK, 0, &raw mut stack_limit);
    let first_break = sys!(__NR_brk, 0) as u64;
    let args = [first_break, thread.mask.get(), ignored, stack_limit[0]];
    Entry::begin(thread, Head::with_args(Kind::Enter, &args)).end();
}

pub fn begin(context: &mut Context) {
    context.mask = delivery::real_mask(Thread::of(context));
}

pub fn trapped(context: &mut Context, trap: Trap) {
    let thread = Thread::of(context);
    match trap {
        Trap::Call => calls::record(thread, context),
        Trap::Fault(info) => delivery::fault(thread, context, info),
        Trap::Instruction(instruction) => {
            let values @ [a, b, c, d] = instruction.run(&context.registers);
            let args = [context.registers.rip, a, b, c, d, instruction.form()];
            let mut head = Head::with_args(Kind::Instruction, &args);
            head.number = instruction.number;
            Entry::begin(thread, head).end();
            instruction.complete(&mut context.registers, values);
        }
    }
    context.mask = delivery::real_mask(thread);
}
