//! Which of the board's mappings are in memory, and writing to them.

use core::cell::Cell;

use env_protocol::cells::{List, Slot};
use env_protocol::place::PAGE;
use env_protocol::probes::{Entry, Mapping, fingerprint};
use linux_raw_sys::general::{__NR_mprotect, PROT_EXEC, PROT_READ};

use super::{board, log};
use crate::memory;
use crate::space::{self, regions};
use crate::state::Global;
use crate::sys::{self, READ_WRITE, sys};

/// Files past this many in one process are not watched.
const MAX_MAPPED: usize = 1024;

/// The numbers of the board's mappings that are in memory.
type Mapped = List<u32, MAX_MAPPED>;

static NOW: Global<Mapped> = Global::zeroed();
static AT_BRANCH: Global<Mapped> = Global::zeroed();
static IS_WRITABLE: Global<Cell<bool>> = Global::zeroed();

fn numbers(list: &Mapped) -> impl Iterator<Item = u32> {
    list.items().iter().map(Slot::get)
}

fn copy(to: &Mapped, from: &Mapped) {
    to.set_length(0);
    numbers(from).for_each(|number| _ = to.push(number));
}

fn numbered(number: u32) -> Mapping {
    let found = board().mappings.items().get(number as usize);
    found.map_or(Mapping::default(), |mapping| mapping.get())
}

/// One may have been unmapped since, with nothing that is known in its place.
pub fn mapped() -> impl Iterator<Item = Mapping> {
    numbers(&NOW).map(numbered)
}

pub fn holding(address: u64) -> Option<Mapping> {
    mapped().find(|mapping| address.wrapping_sub(mapping.address) < mapping.length)
}

/// Those that have blocks.
pub fn covered() -> impl Iterator<Item = Mapping> {
    mapped().filter(|mapping| mapping.blocks[0] < mapping.blocks[1])
}

/// Where a location lies, if it is one of a mapping's.
pub fn address_in(mapping: &Mapping, location: u32) -> Option<u64> {
    let offset = u64::from(location.wrapping_sub(mapping.location));
    (offset < mapping.length).then(|| mapping.address + offset)
}

/// Makes all of a mapping writable or not. False if the program has changed its protection.
pub fn protect(mapping: &Mapping, is_writable: bool) -> bool {
    let range = space::span(mapping.address, mapping.length);
    let protection = PROT_EXEC | if is_writable { READ_WRITE } else { PROT_READ };
    regions::within(range.clone()).all(|it| it.protection == PROT_READ | PROT_EXEC)
        && space::is_mapped(range)
        && sys!(__NR_mprotect, mapping.address, mapping.length, protection) == 0
}

/// For many writes to covered code. Returns what it was before.
pub fn set_writable(is_writable: bool) -> bool {
    if IS_WRITABLE.get() != is_writable {
        covered().for_each(|mapping| _ = protect(&mapping, is_writable));
    }
    IS_WRITABLE.replace(is_writable)
}

pub fn remember() {
    copy(&AT_BRANCH, &NOW);
}

/// Returns whether the mutant had mapped anything.
pub fn go_back() -> bool {
    let changed = !numbers(&NOW).eq(numbers(&AT_BRANCH));
    copy(&NOW, &AT_BRANCH);
    changed
}

pub fn report() {
    let numbers = NOW.items();
    let (address, length) = (numbers.as_ptr() as u64, size_of_val(numbers) as u64);
    log::copied(Entry::Mapped, &[], address, length);
}

/// Finds out which file's code has just been mapped.
pub fn recognise(address: u64) -> Option<Mapping> {
    let matches = |mapping: &Mapping| {
        let mut hash = 0;
        mapping.address == address
            && memory::read_range(address, mapping.length, |_, part| {
                hash = fingerprint(hash, part)
            })
            && hash == mapping.fingerprint
    };
    let known = board().mappings.items().iter().map(|slot| slot.get());
    let (new, number) = known.zip(0..).find(|(mapping, _)| matches(mapping))?;
    let mut kept = 0;
    for number in numbers(&NOW) {
        let old = numbered(number);
        if old.address.wrapping_sub(address) >= new.length
            && address.wrapping_sub(old.address) >= old.length
        {
            NOW.items()[kept].set(number);
            kept += 1;
        }
    }
    NOW.set_length(kept);
    NOW.push(number).then_some(new)
}

/// Writes to code. It keeps one page writable at a time, until it is dropped.
#[derive(Default)]
pub struct CodeWriter {
    open: Option<u64>,
}

impl CodeWriter {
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

impl Drop for CodeWriter {
    fn drop(&mut self) {
        self.close();
    }
}
