//! Writing entries for the host. Those that do not fit are left out.

use core::cell::Cell;

use env_protocol::probes::{Entry, LOG_WORDS, Log};

use super::{IN_MUTANT, board};
use crate::memory;
use crate::state::Global;

/// Coverage and output leave this many words free, so that the account of a fault always fits.
const KEPT_FOR_FAULTS: usize = 128 << 10;

static FIRST: Global<Cell<usize>> = Global::zeroed();

fn log() -> &'static Log {
    match IN_MUTANT.get() {
        true => &board().mutants,
        false => &board().base_replay,
    }
}

fn head(entry: Entry, value: u64) -> u64 {
    (entry as u64) << Entry::SHIFT | value
}

pub fn has_room() -> bool {
    board().mutants.spare().len() > LOG_WORDS / 2
}

pub fn begin() {
    FIRST.set(board().mutants.items().len());
}

pub fn span() -> u64 {
    (FIRST.get() as u64) << 32 | board().mutants.items().len() as u64
}

/// Returns whether it fitted.
pub fn coverage(entry: Entry, value: u64) -> bool {
    log().spare().len() > KEPT_FOR_FAULTS && log().push(head(entry, value))
}

/// As [`copied`], for entries of which a mutant can make any number.
pub fn if_spare(entry: Entry, prefix: &[u8], address: u64, length: u64) {
    let room = log().spare().len().saturating_sub(KEPT_FOR_FAULTS) as u64 * 8;
    if length < room {
        copied(entry, prefix, address, length);
    }
}

pub fn value(entry: Entry, bytes: &[u8]) {
    copied(entry, bytes, 0, 0);
}

/// An entry of `prefix`, and then of as much of a range of memory as can be read.
pub fn copied(entry: Entry, prefix: &[u8], address: u64, length: u64) {
    let (log, before) = (log(), prefix.len() as u64);
    let words = |bytes: u64| 1 + bytes.div_ceil(8) as usize;
    let Some([first, rest @ ..]) = log.spare().get(..words(before + length)) else {
        return;
    };
    let to = rest.as_ptr() as u64;
    memory::copy(to, prefix.as_ptr() as u64, before);
    let bytes = before + length - memory::copy(to + before, address, length);
    first.set(head(entry, bytes));
    log.set_length(log.items().len() + words(bytes));
}
