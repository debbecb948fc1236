//! Answering a mutant's calls, once the recording no longer can.
//!
//! A mutant is *in step* while each of its calls asks what the next event did, and then gets that
//! event's answer. Otherwise it is answered from a model of descriptors, queues, threads and clocks,
//! which the base replay has kept up to date. Taking a recorded input puts it in step again.

pub mod adapt;
mod buffers;
mod call;
mod changing;
mod clock;
mod content;
mod defaults;
mod descriptors;
mod epoll;
mod file;
mod idling;
mod input;
mod maps;
mod opening;
mod output;
mod paths;
mod pipes;
mod progress;
mod queue;
mod raise;
mod recorded;
mod schedule;
mod spliced;
mod status;
mod tasks;
mod timers;
mod views;
mod waiting;
mod writes;

pub use clock::follow_instruction;
use env_protocol::control_block::Ending;
use env_protocol::{Head, Kind};
pub use maps::heap_room;
pub use progress::{apply_edit, counts, start_at};
pub use schedule::{resume, ticked};
pub use timers::fire as fire_timer;
pub use views::bus_error;

use crate::base_replay::script;
use crate::context::Context;
use crate::replay::threads;
use crate::state::Thread;
use crate::sys;
use crate::trap::Trap;

/// How a mutant has ended, with the number that goes with that.
#[derive(Clone, Copy)]
pub struct End(pub Ending, pub u32);

/// `Ok` if the program is to run on.
pub type Flow = Result<(), End>;

/// Sets the model up for a new image.
pub fn begin() {
    tasks::begin(threads::current());
    descriptors::inherit();
    paths::begin();
}

/// Brings the model up to date with a call that the base replay has replayed.
pub fn follow(thread: &Thread, index: u32) {
    if let Some(event) = script::event(index) {
        let head = event.head();
        queue::follow(&head, index);
        clock::follow(&head);
        take_effect(thread, &head, event.note.made, index);
    }
}

/// What a call does to the model, whoever has answered it. `made` is the object that it opens, and
/// `event` is where the recording stands.
fn take_effect(thread: &Thread, head: &Head, made: u32, event: u32) {
    descriptors::follow(head, made);
    if !sys::failed(head.result) {
        epoll::follow(head);
        paths::follow(head);
        pipes::follow(head);
        timers::follow(head, event);
        tasks::follow(thread, head);
        views::follow(head);
    }
}

pub fn trapped(context: &mut Context, trap: Trap) -> Flow {
    match trap {
        Trap::Call => {
            threads::current().replayed.in_call.set(true);
            resume(context)
        }
        Trap::Instruction(instruction) => {
            let here = context.registers.rip;
            let recorded =
                progress::take_if(|head| head.is(Kind::Instruction) && head.args[0] == here);
            let values = clock::instruction(&instruction, &context.registers, recorded);
            adapt::instruction(&instruction, here, values);
            instruction.complete(&mut context.registers, values);
            progress::count_call()
        }
        Trap::Fault(info) => raise::fault(context, info),
    }
}
