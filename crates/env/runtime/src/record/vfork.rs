//! What the child of a `vfork` writes for its parent, although it runs in a copy of the memory.
//!
//! The top of the parent's stack is always handed back. The rest is handed back whole or not at all,
//! since half of a change to the heap would corrupt it.

use core::cell::Cell;
use core::ops::Range;

use env_protocol::Role;
use env_protocol::place::{HANDBACK, PAGE, THREADS};
use linux_raw_sys::general::*;

use super::log::Entry;
use super::proc::{self, Text};
use super::tasks;
use crate::memory;
use crate::state::Global;
use crate::sys::{READ_WRITE, must, sys};

/// That is where `posix_spawn` reports a failure, and where the caller's variables lie.
const STACK_BYTES: u64 = 8 * PAGE;
/// A child that makes a `vfork` of its own uses the half that it does not share with its parent.
const HALF: u64 = (THREADS - HANDBACK) / 2;
/// Each half holds the stack as the child got it and as it left it, a count and the addresses of
/// the pages that it changed, and those pages.
const STACK_AFTER: u64 = STACK_BYTES;
const PAGE_COUNT: u64 = 2 * STACK_BYTES;
const ADDRESSES: u64 = PAGE_COUNT + 8;
const PAGES: u64 = PAGE_COUNT + PAGE;
const MAX_PAGES: u64 = (HALF - PAGES) / PAGE;
/// A larger mapping would slow down every start of a program.
const MAX_SEARCHED: u64 = 4 << 30;

/// Bits of an entry in `pagemap`. After a fork, a process has a page to itself once it is written.
const EXCLUSIVE: u64 = 1 << 56;
const OF_FILE: u64 = 1 << 61;

/// In the child of a `vfork`.
static FROM_PARENT: Global<Cell<Option<Handback>>> = Global(Cell::new(None));

#[derive(Clone, Copy)]
pub struct Handback {
    stack: u64,
    length: u64,
    /// Where the memory that the two processes share starts.
    shared: u64,
    /// Whether all of the child's writes can be handed back.
    is_whole: bool,
}

impl Handback {
    pub fn new(stack: u64) -> Self {
        let shared = match FROM_PARENT.get() {
            Some(outer) if outer.shared == HANDBACK => HANDBACK + HALF,
            _ => HANDBACK,
        };
        let flags = MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE;
        must!(__NR_mmap, shared, HALF, READ_WRITE, flags, -1i64, 0);
        let length = STACK_BYTES - memory::copy(shared, stack, STACK_BYTES);
        memory::copy(shared + STACK_AFTER, shared, length);
        Self {
            stack,
            length,
            shared,
            // What the kernel writes for another thread's call could not be told from the child's.
            is_whole: !tasks::has_threads(),
        }
    }

    /// `kept` is what `clone` itself has written for the parent.
    pub fn take_back(self, entry: &mut Entry, kept: Range<u64>) {
        self.take_stack(entry);
        let word = |offset| memory::read::<u64>(self.shared + offset).unwrap_or(0);
        for index in 0..word(PAGE_COUNT).min(MAX_PAGES) {
            let copy = self.shared + PAGES + index * PAGE;
            take_page(entry, word(ADDRESSES + 8 * index), copy, &kept);
        }
    }

    /// Copies only the bytes that the child changed, since the kernel may have written others.
    fn take_stack(self, entry: &mut Entry) {
        for offset in (0..self.length & !7).step_by(8) {
            let word = |start: u64| memory::read::<[u8; 8]>(start + offset).unwrap_or_default();
            let (before, after) = (word(self.shared), word(self.shared + STACK_AFTER));
            if before == after {
                continue;
            }
            let address = self.stack + offset;
            for at in (0..8).filter(|at| before[*at] != after[*at]) {
                memory::write(address + at as u64, &after[at]);
            }
            entry.memory(Role::Written, address, 8);
        }
    }

    /// Returns how many there were, or `None` if they cannot all be found or do not fit.
    fn leave_changed_pages(self) -> Option<u64> {
        let pagemap = Text::open(c"/proc/thread-self/pagemap")?;
        let (mut count, mut entries) = (0, [0u64; 512]);
        for mapping in proc::writable_mappings()?.filter(|mapping| !mapping.is_shared) {
            if mapping.range.end - mapping.range.start > MAX_SEARCHED {
                return None;
            }
            let (first, end) = (mapping.range.start / PAGE, mapping.range.end / PAGE);
            for start in (first..end).step_by(entries.len()) {
                let (place, bytes) = (entries.as_mut_ptr(), size_of_val(&entries));
                let read = sys!(__NR_pread64, pagemap.descriptor, place, bytes, start * 8);
                let pages = (start..end).zip(entries.get(..read as usize / 8)?);
                for (page, _) in pages.filter(|(_, it)| *it & (EXCLUSIVE | OF_FILE) == EXCLUSIVE) {
                    if count == MAX_PAGES {
                        return None;
                    }
                    memory::write(self.shared + ADDRESSES + 8 * count, &(page * PAGE));
                    memory::copy(self.shared + PAGES + count * PAGE, page * PAGE, PAGE);
                    count += 1;
                }
            }
        }
        Some(count)
    }
}

/// These are logged as content, which a mutant does not repeat: its heap may be laid out otherwise.
fn take_page(entry: &mut Entry, page: u64, copy: u64, kept: &Range<u64>) {
    let read = memory::read::<[u8; PAGE as usize]>;
    let (Some(own), Some(childs)) = (read(page), read(copy)) else {
        return;
    };
    let mut changed: Option<Range<u64>> = None;
    for ((address, own), childs) in (page..).zip(own).zip(childs) {
        if own != childs && !kept.contains(&address) {
            memory::write(address, &childs);
            changed.get_or_insert(address..address).end = address + 1;
        }
    }
    if let Some(changed) = changed {
        entry.memory(Role::Content, changed.start, changed.end - changed.start);
    }
}

/// The process has changed its mappings or forked, which its parent's memory could not follow.
pub fn hand_back_stack_only() {
    FROM_PARENT.update(|handback| {
        handback.map(|handback| Handback {
            is_whole: false,
            ..handback
        })
    });
}

/// Runs in every new process, with `None` after a plain fork.
pub fn enter_child(handback: Option<Handback>) {
    FROM_PARENT.set(handback);
}

/// Runs before the process exits or executes a program.
pub fn hand_back() {
    if let Some(own) = FROM_PARENT.get() {
        memory::copy(own.shared + STACK_AFTER, own.stack, own.length);
        let count = own.is_whole.then(|| own.leave_changed_pages()).flatten();
        memory::write(own.shared + PAGE_COUNT, &count.unwrap_or(0));
    }
}
