//! The runtime's side of the control block: orders, patches, outputs and reports.

use core::cell::Cell;
use core::sync::atomic::Ordering::SeqCst;

use env_protocol::control_block::{
    Action, Change, ControlBlock, GUESS_BYTES, Guess, Label, OUTPUT_BYTES, Order, Report, Splice,
};
use env_protocol::place::CONTROL_BLOCK;
use zerocopy::IntoBytes;

use crate::state::Global;
use crate::{memory, port, sys};

const UNEDITED: &[Change] = &[Change {
    item: 0,
    action: Action::Recorded as u32,
    value: 0,
    start: 0,
}];

/// A copy of the host's order, which no mutant can change.
static ORDER: Global<Cell<Order>> = Global::zeroed();
/// The running mutant's place in the order, its changes, and how much output it has left.
static MUTANT: Global<Cell<usize>> = Global::zeroed();
static PATCH: Global<Cell<&[Change]>> = Global(Cell::new(&[]));
static WRITTEN: Global<Cell<u32>> = Global::zeroed();
static GUESSED: Global<Cell<usize>> = Global::zeroed();

fn control_block() -> &'static ControlBlock {
    // SAFETY: a base replay maps it first of all, and it holds only atomics and cells.
    unsafe { &*(CONTROL_BLOCK as *const ControlBlock) }
}

pub fn order() -> Order {
    ORDER.get()
}

/// Says that the last order is done, and waits for the next.
pub fn next_order() {
    let (control_block, done) = (control_block(), order().number);
    control_block.served.store(done, SeqCst);
    port::ring_bell();
    while control_block.ordered.load(SeqCst) == done {
        sys::wait(&control_block.ordered, done, 999);
    }
    MUTANT.set(0);
    ORDER.set(Order {
        number: control_block.ordered.load(SeqCst),
        ..control_block.order.get()
    });
}

/// How many of the order's mutants have run.
pub fn progress() -> u32 {
    MUTANT.get() as u32
}

pub fn take_patch() {
    let [first, end] = [0, 1].map(|at| control_block().bounds[MUTANT.get() + at].get() as usize);
    // SAFETY: the host leaves the changes alone until the order is done.
    PATCH.set(unsafe { control_block().changes.get(first, end.wrapping_sub(first)) });
    WRITTEN.set(0);
    GUESSED.set(0);
}

pub fn patch() -> &'static [Change] {
    PATCH.get()
}

/// The steps that replace an item, if it is edited.
pub fn edit(item: u32) -> Option<&'static [Change]> {
    let from = &patch()[patch().partition_point(|change| change.item < item)..];
    let steps = &from[..from.partition_point(|change| change.item == item)];
    (!steps.is_empty()).then_some(steps)
}

pub fn steps(item: u32) -> &'static [Change] {
    edit(item).unwrap_or(UNEDITED)
}

pub fn data(start: u32, length: u32) -> &'static [u8] {
    // SAFETY: as for the changes.
    unsafe { control_block().data.get(start as usize, length as usize) }
}

pub fn splices(change: &Change) -> &'static [Splice] {
    let (start, count) = (change.start as usize, change.value as usize);
    // SAFETY: as for the changes.
    unsafe { control_block().splices.get(start, count) }
}

/// Keeps what the mutant sends, as far as there is room. `console` is that of its object.
pub fn keep_output(console: u32, address: u64, length: u64) {
    let order = order();
    let append = |address: u64, length: u64| {
        let length = length.min((order.output - WRITTEN.get()).into());
        let at = MUTANT.get() as u64 * u64::from(order.output) + u64::from(WRITTEN.get());
        if length > 0 && at + length <= OUTPUT_BYTES as u64 {
            let to = control_block().outputs.as_ptr() as u64 + at;
            let left = memory::copy(to, address, length);
            WRITTEN.update(|written| written + (length - left) as u32);
        }
    };
    if order.labelled != 0 {
        if console == 0 {
            return;
        }
        let length = length as u32;
        let label = Label { console, length };
        append(label.as_bytes().as_ptr() as u64, size_of::<Label>() as u64);
    }
    append(address, length);
}

/// Keeps a guess about a path, if there is room.
pub fn keep_guess(guess: Guess, path: &[u8]) {
    let room = GUESS_BYTES / order().count.max(1) as usize;
    if GUESSED.get() + path.len() + 2 <= room {
        for part in [&[guess as u8], path, &[0]] {
            let at = MUTANT.get() * room + GUESSED.get();
            control_block().guesses.write(at, part);
            GUESSED.update(|bytes| bytes + part.len());
        }
    }
}

/// Hands in the mutant's report, with the length of its output.
pub fn report(mut report: Report) {
    report.output = WRITTEN.get().into();
    report.guesses = GUESSED.get() as u64;
    control_block().reports[MUTANT.get()].set(report);
    control_block().finished.store(progress() + 1, SeqCst);
}

/// Goes on to the next mutant. False if this one was never reported.
pub fn move_on() -> bool {
    MUTANT.update(|mutant| mutant + 1);
    control_block().finished.load(SeqCst) == progress()
}
