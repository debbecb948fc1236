//! A base replay: a replay that stops where the host says, and runs mutants from there.
//!
//! Nothing on the runtime's stack lasts while the program runs. So the trap at which one mutant ends
//! is the one that reports it, goes back to the branch, and starts the next.

pub mod control_block;
mod fork;
pub mod script;
mod snapshot;
mod strings;
pub mod timer;

use core::cell::Cell;

use env_protocol::control_block::{Ending, Report, Reset};
use env_protocol::place::{
    CONTROL_BLOCK, KEPT, RESERVED, RESTORED, SAVED, SCRIPT, SCRIPT_TABLES, THREADS,
};
use env_protocol::probes::BOARD;
use linux_raw_sys::errno::ECHILD;
use linux_raw_sys::general::*;

use crate::context::Context;
use crate::emulate::{self, End, Flow};
use crate::probes::{self, Next};
use crate::state::{Global, launch};
use crate::sys::{self, READ_WRITE, must, sys};
use crate::trap::{self, Trap};
use crate::{port, replay, space};

/// Writable memory that the runtime and the probes may have.
const OWN_MEMORY: u64 = 1 << 30;

/// Whether mutants have begun to run from where the base replay stands, and whether one is running.
static BRANCHED: Global<Cell<bool>> = Global::zeroed();
static MUTATING: Global<Cell<bool>> = Global::zeroed();

fn reset() -> Option<Reset> {
    Reset::from_number(launch().base_replay.reset as u32)
}

pub fn is_mutating() -> bool {
    MUTATING.get()
}

/// Does what the filter will not allow later.
pub fn prepare() {
    let setup = &launch().base_replay;
    must!(__NR_shmat, setup.control_block, CONTROL_BLOCK, 0);
    must!(__NR_shmat, setup.board, BOARD, 0);
    let (script, events, tables) = (setup.script, setup.event_bytes, setup.table_bytes);
    for (start, length, offset) in [(0, events, 0), (SCRIPT_TABLES, tables, events)] {
        let (address, flags) = (SCRIPT + start, MAP_SHARED | MAP_FIXED);
        must!(__NR_mmap, address, length, PROT_READ, flags, script, offset);
    }
    let saved = match reset() {
        Some(Reset::Restore) => setup.memory,
        _ => 0,
    };
    for range in [
        RESTORED,
        KEPT,
        THREADS + env_protocol::place::THREAD_BYTES..RESERVED.end,
        SAVED..SAVED + saved,
    ] {
        if !range.is_empty() {
            let mapped = sys::map_zeros(range.start, range.end - range.start, READ_WRITE);
            sys::require(__NR_mmap, mapped);
        }
    }
    strings::prepare();
    // This enforces the cap on memory even if the emulation fails to. It cannot raise a lower
    // limit.
    let limit = [setup.recorded_memory, setup.memory, saved, OWN_MEMORY];
    let limit = [limit.into_iter().fold(0, u64::saturating_add); 2];
    sys!(__NR_prlimit64, 0, RLIMIT_DATA, &raw const limit, 0);
    trap::catch(timer::TICK, 0);
    if reset() != Some(Reset::Fork) && !replay::is_debugged() {
        timer::start();
    }
}

/// Runs before the image is built.
pub fn begin() {
    control_block::next_order();
    probes::start();
    emulate::begin();
}

/// Whether the base replay has to stop before this event.
pub fn is_target(event: u32) -> bool {
    event == control_block::order().target
}

/// The program stands at the target's call. True if a mutant now runs from there, and false if the
/// base replay is to go on.
pub fn serve(context: &mut Context) -> bool {
    let here = control_block::order().target;
    loop {
        while control_block::progress() >= control_block::order().count || !probes::has_room() {
            control_block::next_order();
            if control_block::order().target != here {
                if BRANCHED.replace(false) {
                    probes::leave_branch();
                    space::release();
                }
                return false;
            }
        }
        if !BRANCHED.replace(true) {
            emulate::start_at(here);
            if reset() == Some(Reset::Restore) {
                snapshot::take(context);
                probes::shorten_calls(context);
            }
        }
        if reset() == Some(Reset::Fork) && !fork::is_child() {
            if !control_block::move_on() {
                port::broken(__NR_wait4, ECHILD.into());
            }
            continue;
        }
        MUTATING.set(true);
        control_block::take_patch();
        strings::apply();
        timer::reset();
        probes::before_mutant();
        match emulate::resume(context) {
            Ok(()) => return true,
            Err(end) if finish(context, end) => {}
            Err(_) => return true,
        }
    }
}

/// Reports a mutant, and goes back to the branch. False if the process has yet to die.
fn finish(context: &mut Context, End(ending, value): End) -> bool {
    let entries = probes::after_mutant(
        context,
        match ending {
            Ending::Exit => probes::End::Exit(Some(value as u8)),
            Ending::Idle | Ending::Executed => probes::End::Exit(None),
            Ending::Signal => probes::End::Signal(value),
            Ending::Timeout => probes::End::Timeout,
            Ending::Probe => probes::End::Probe,
            _ => probes::End::Limit,
        },
    );
    control_block::report(Report {
        ending: ending as u32,
        value,
        counts: emulate::counts(),
        entries,
        ..Report::default()
    });
    MUTATING.set(false);
    match reset() {
        Some(Reset::Restore) => {
            snapshot::restore(context);
            control_block::move_on();
            true
        }
        Some(Reset::Fork) => sys::exit(0),
        _ if ending == Ending::Signal => {
            replay::finish(value, 128 + u64::from(value));
            false
        }
        _ => {
            replay::finish(0, value.into());
            false
        }
    }
}

/// Takes up what follows from a mutant's trap.
pub fn carry_on(context: &mut Context, flow: Flow) {
    if let Err(end) = flow
        && finish(context, end)
        && !serve(context)
    {
        replay::advance(context, false);
    }
}

/// A mutant has stopped.
pub fn trapped(context: &mut Context, trap: Trap) {
    if !matches!(trap, Trap::Fault(_)) && timer::runs_out_at_call(control_block::order().timeout) {
        return carry_on(context, Err(End(Ending::Timeout, 0)));
    }
    let bus_error = match trap {
        Trap::Fault(info) => emulate::bus_error(info),
        _ => None,
    };
    let trap = bus_error.as_ref().map_or(trap, Trap::Fault);
    let flow = match trap.offer(context) {
        Next::Resume => return,
        Next::Stop => Err(End(Ending::Probe, 0)),
        Next::Exhausted => Err(End(Ending::Memory, 0)),
        Next::Pass => emulate::trapped(context, trap),
    };
    carry_on(context, flow);
}

pub fn ticked(context: &mut Context) {
    let timeout = control_block::order().timeout;
    let flow = match timer::left(timeout) {
        Some(left) => emulate::ticked(context, left < timeout / 2),
        None => Err(End(Ending::Timeout, 0)),
    };
    carry_on(context, flow);
}
