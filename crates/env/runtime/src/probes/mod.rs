//! What is observed in a base replay and its mutants: coverage, and the state in which a mutant
//! stops.
//!
//! These are the hooks that the rest of the runtime calls. None does anything before [`start`].

mod alarms;
mod blocks;
mod code;
mod comparisons;
mod detours;
mod heap;
mod log;
mod sanitizer;
mod shortcuts;
mod sites;
mod stop;
mod stubs;

use core::cell::Cell;

pub use blocks::seeks_loop;
use env_protocol::probes::{BOARD, Board, Entry, Watch};
pub use heap::old::set_break;
use linux_raw_sys::general::{SI_KERNEL, SIGSEGV, SIGTRAP};
pub use shortcuts::put_in as shorten_calls;
pub use stubs::overlap as has_stubs_in;
use zerocopy::IntoBytes;

use crate::context::{Context, Info};
use crate::state::Global;

/// What the caller of a hook does next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Next {
    /// Go on as if there were no probes.
    Pass,
    /// Return to the program.
    Resume,
    /// End the mutant, with [`End::Probe`].
    Stop,
    /// End the mutant, at its limit of memory.
    Exhausted,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    /// It exited with this status. `None` if it executed a program, or came to wait for good.
    Exit(Option<u8>),
    /// Any other end that is no finding in itself.
    Limit,
    Signal(u32),
    Timeout,
    Probe,
}

static STARTED: Global<Cell<bool>> = Global::zeroed();
static IN_MUTANT: Global<Cell<bool>> = Global::zeroed();

fn board() -> &'static Board {
    // SAFETY: it is mapped before `start`, without which no hook gets here, and holds only slots.
    unsafe { &*(BOARD as *const Board) }
}

fn watch() -> Watch {
    Watch::from_number(board().watch.get()).unwrap_or(Watch::New)
}

/// The board must be mapped.
pub fn start() {
    STARTED.set(true);
    sites::start();
    detours::start();
}

/// A mapping of code has its bytes and its protection.
pub fn code_mapped(address: u64) {
    if STARTED.get()
        && let Some(mapping) = code::recognise(address)
    {
        blocks::plant(&mapping);
    }
}

/// An instruction of the program has raised a signal.
pub fn trapped(context: &mut Context, info: &Info) -> Next {
    if !STARTED.get() {
        return Next::Pass;
    }
    if (info.signal, info.code as u32) == (SIGTRAP, SI_KERNEL)
        && (IN_MUTANT.get() && comparisons::hit(context) || blocks::hit(&mut context.registers))
    {
        return Next::Resume;
    }
    if !IN_MUTANT.get() {
        return Next::Pass;
    }
    detours::leave(&mut context.registers);
    stop::raised(context, info.signal);
    if info.signal == SIGSEGV && heap::faulted(context) {
        return Next::Stop;
    }
    Next::Pass
}

/// The program has made a call, which is not yet answered.
pub fn call(context: &mut Context) -> Next {
    if !STARTED.get() {
        return Next::Pass;
    }
    if let Some(function) = sites::hooked(context) {
        context.rewind();
        return heap::answer(function, &mut context.registers);
    }
    blocks::rearm();
    if watch() == Watch::Trace {
        let counted = if IN_MUTANT.get() { sites::hash() } else { 0 };
        let hash = blocks::take_hash() ^ counted;
        log::value(Entry::Call, [context.call().0.into(), hash].as_bytes());
        blocks::replant();
    }
    if !IN_MUTANT.get() {
        blocks::follow();
        heap::old::base_replay_moved();
        return Next::Pass;
    }
    stop::called(context);
    alarms::call(context);
    sanitizer::call(context)
}

/// A mutant has written these bytes.
pub fn wrote(descriptor: u32, address: u64, length: u64) {
    if IN_MUTANT.get() && board().wants_output.get() != 0 {
        log::if_spare(Entry::Output, descriptor.as_bytes(), address, length);
    }
}

/// Whether the mutant is reporting a failure, which its depth must not cut short.
pub fn is_reporting() -> bool {
    alarms::is_open()
}

/// Whether an address lies in code that holds a sanitizer's runtime.
pub fn is_in_sanitizer(address: u64) -> bool {
    code::holding(address).is_some_and(|at| at.sanitizer != 0)
}

/// The runtime could not copy to or from the program's memory.
pub fn copy_faulted(context: &Context) {
    if IN_MUTANT.get() && !comparisons::is_reading() {
        heap::copy_faulted(context);
    }
}

/// Gives the code the `int3`s of blocks and the detours that the board asks for.
fn prepare_code() {
    match detours::are_counted() {
        true => detours::put_in(),
        false => detours::take_out(),
    }
    code::set_writable(comparisons::are_wanted());
    blocks::replant();
}

/// Saves each child from meeting the `int3`s that its elders have removed.
pub fn before_fork() {
    if STARTED.get() {
        prepare_code();
    }
}

/// The base replay goes on, with none of what was put into its code for mutants.
pub fn leave_branch() {
    detours::release();
    shortcuts::take_out();
    code::set_writable(false);
    stubs::release();
}

pub fn before_mutant() {
    if !STARTED.get() {
        return;
    }
    prepare_code();
    if comparisons::are_wanted() {
        comparisons::plant();
    }
    blocks::take_hash();
    IN_MUTANT.set(true);
    log::begin();
    code::remember();
    if sites::apply() {
        heap::begin();
    }
}

/// Whether the mutant should run a little longer, to show which function holds its loop.
pub fn timed_out() -> bool {
    IN_MUTANT.get() && blocks::start_seeking_loop()
}

/// Returns whether the user has asked for this end to be a finding.
fn report_status(end: End) -> bool {
    let End::Exit(Some(status)) = end else {
        return false;
    };
    let is_wanted = board().statuses[usize::from(status)].get() != 0;
    if is_wanted {
        log::value(Entry::Exit, &[status]);
    }
    is_wanted
}

/// Returns where the mutant's entries start and end in the log, in 32 bits each.
pub fn after_mutant(context: &Context, end: End) -> u64 {
    if !IN_MUTANT.get() {
        return 0;
    }
    if comparisons::are_wanted() {
        comparisons::remove();
    }
    if detours::are_counted() {
        detours::report();
    }
    let looping = blocks::end_seeking_loop().filter(|_| end == End::Timeout);
    sites::report();
    let misused = heap::report(end);
    let reported = sanitizer::finish();
    let exited = report_status(end);
    stop::report(context, looping, end, misused || reported || exited);
    alarms::finish();
    blocks::rearm();
    heap::release();
    sites::undo();
    if code::go_back() {
        blocks::forget();
    }
    IN_MUTANT.set(false);
    log::span()
}

/// Whether the log can take another mutant.
pub fn has_room() -> bool {
    !STARTED.get() || log::has_room()
}
