//! What the child of a `vfork` writes for its parent, although it runs in a copy of the memory.

use core::cell::Cell;

use linux_raw_sys::general::*;
use tape::Role;
use tape::place::{HANDBACK, PAGE};

use super::log::Entry;
use crate::memory;
use crate::state::Global;
use crate::sys::{READ_WRITE, must};

/// So much of the parent's stack is shared with the child. That is where `posix_spawn` reports a
/// failure, and where the caller's variables lie.
const STACK_BYTES: u64 = 8 * PAGE;
/// The stack as the child got it, and then as the child left it.
const LOAN_BYTES: u64 = 2 * STACK_BYTES;
const MAX_NESTING: u64 = 64;

/// In the child of a `vfork`.
static FROM_PARENT: Global<Cell<Option<Loan>>> = Global(Cell::new(None));

#[derive(Clone, Copy)]
pub struct Loan {
    stack: u64,
    length: u64,
    /// Shared between the two processes.
    pages: u64,
}

impl Loan {
    pub fn new(stack: u64) -> Self {
        // A child that makes a `vfork` of its own must keep the pages that it shares with its parent.
        let pages = FROM_PARENT.get().map_or(HANDBACK, |outer| {
            HANDBACK + (outer.pages - HANDBACK + LOAN_BYTES) % (MAX_NESTING * LOAN_BYTES)
        });
        let flags = MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED;
        must!(__NR_mmap, pages, LOAN_BYTES, READ_WRITE, flags, -1i64, 0);
        let length = STACK_BYTES - memory::copy(pages, stack, STACK_BYTES);
        memory::copy(pages + STACK_BYTES, pages, length);
        Self {
            stack,
            length,
            pages,
        }
    }

    /// Copies only the bytes that the child changed, since the kernel may have written others.
    pub fn take_back(self, entry: &mut Entry) {
        for offset in (0..self.length & !7).step_by(8) {
            let word = |start: u64| memory::read::<[u8; 8]>(start + offset).unwrap_or_default();
            let (before, after) = (word(self.pages), word(self.pages + STACK_BYTES));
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
}

/// Runs in every new process, with `None` after a plain fork.
pub fn enter_child(loan: Option<Loan>) {
    FROM_PARENT.set(loan);
}

/// Runs before the process exits or executes a program.
pub fn hand_back() {
    if let Some(loan) = FROM_PARENT.get() {
        memory::copy(loan.pages + STACK_BYTES, loan.stack, loan.length);
    }
}
