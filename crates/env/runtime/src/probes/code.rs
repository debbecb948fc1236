//! Which of the board's mappings are in memory, and writing to them.

use core::cell::Cell;

use env_protocol::Plain;
use env_protocol::place::PAGE;
use env_protocol::probes::{Entry, Mapping, fingerprint};
use linux_raw_sys::general::{__NR_mprotect, PROT_EXEC, PROT_READ};

use super::{board, log};
use crate::memory;
use crate::state::Global;
use crate::sys::{self, READ_WRITE, sys};

/// Files past this many in one process are not watched.
const MAX_MAPPED: usize = 1024;

struct Mapped {
    count: Cell<usize>,
    numbers: [Cell<u32>; MAX_MAPPED],
}

impl Mapped {
    const fn new() -> Self {
        Self {
            count: Cell::new(0),
            numbers: [const { Cell::new(0) }; MAX_MAPPED],
        }
    }

    fn numbers(&self) -> &[Cell<u32>] {
        &self.numbers[..self.count.get()]
    }

    fn take_from(&self, other: &Self) {
        self.count.set(other.count.get());
        for (own, other) in self.numbers().iter().zip(other.numbers()) {
            own.set(other.get());
        }
    }
}

static NOW: Global<Mapped> = Global(Mapped::new());
static AT_BRANCH: Global<Mapped> = Global(Mapped::new());

fn numbered(number: u32) -> Mapping {
    let found = board().mappings.items().get(number as usize);
    found.map_or(Mapping::zeroed(), |mapping| mapping.get())
}

/// One may have been unmapped since, with nothing that is known in its place.
pub fn mapped() -> impl Iterator<Item = Mapping> {
    NOW.numbers().iter().map(|number| numbered(number.get()))
}

pub fn holding(address: u64) -> Option<Mapping> {
    mapped().find(|mapping| address.wrapping_sub(mapping.address) < mapping.length)
}

pub fn remember() {
    AT_BRANCH.take_from(&NOW);
}

/// Returns whether the mutant had mapped anything.
pub fn go_back() -> bool {
    let changed = NOW.numbers() != AT_BRANCH.numbers();
    NOW.take_from(&AT_BRANCH);
    changed
}

pub fn report() {
    let numbers = NOW.numbers();
    let (address, length) = (numbers.as_ptr() as u64, size_of_val(numbers) as u64);
    log::copied(Entry::Mapped, &[], address, length);
}

/// Passes a range to `visit` a page's worth at a time, each with its offset. False if it faulted.
pub fn read_range(address: u64, length: u64, mut visit: impl FnMut(u64, &[u8])) -> bool {
    let mut buffer = [0; PAGE as usize];
    (0..length).step_by(PAGE as usize).all(|done| {
        let part = &mut buffer[..(length - done).min(PAGE) as usize];
        let read = memory::read_into(address.wrapping_add(done), part);
        if read {
            visit(done, part);
        }
        read
    })
}

/// Finds out which file's code has just been mapped.
pub fn recognise(address: u64) -> Option<Mapping> {
    let matches = |mapping: &Mapping| {
        let mut hash = 0;
        mapping.address == address
            && read_range(address, mapping.length, |_, part| {
                hash = fingerprint(hash, part)
            })
            && hash == mapping.fingerprint
    };
    let known = board().mappings.items().iter().map(|slot| slot.get());
    let (new, number) = known.zip(0..).find(|(mapping, _)| matches(mapping))?;
    let mut kept = 0;
    for number in NOW.numbers().iter().map(Cell::get) {
        let old = numbered(number);
        if old.address.wrapping_sub(address) >= new.length
            && address.wrapping_sub(old.address) >= old.length
        {
            NOW.numbers[kept].set(number);
            kept += 1;
        }
    }
    NOW.numbers.get(kept)?.set(number);
    NOW.count.set(kept + 1);
    Some(new)
}

/// Writes to code. It keeps one page writable at a time, until it is dropped.
#[derive(Default)]
pub struct Pen {
    open: Option<u64>,
}

impl Pen {
    pub fn write(&mut self, address: u64, byte: u8) -> bool {
        // Trying first leaves alone the protection of a page that the program has made writable.
        if memory::write(address, &byte) {
            return true;
        }
        self.close();
        let page = address & !(PAGE - 1);
        if sys::failed(sys!(__NR_mprotect, page, PAGE, READ_WRITE | PROT_EXEC)) {
            return false;
        }
        self.open = Some(page);
        memory::write(address, &byte)
    }

    fn close(&mut self) {
        if let Some(page) = self.open.take() {
            sys!(__NR_mprotect, page, PAGE, PROT_READ | PROT_EXEC);
        }
    }
}

impl Drop for Pen {
    fn drop(&mut self) {
        self.close();
    }
}
