//! Going back to the branch, in the same process.

use core::cell::Cell;

use crate::context::{Context, FLOAT_BYTES};
use crate::replay::threads;
use crate::state::Global;
use crate::{emulate, memory, space};

/// Room for the statics in the section `.restored`. The linker's script checks that they fit.
const STATIC_BYTES: usize = 8 << 10;

unsafe extern "C" {
    static trapline_restored_start: u8;
    static trapline_restored_end: u8;
}

static STATICS: Global<Cell<[u8; STATIC_BYTES]>> = Global::zeroed();
static FLOAT: Global<Cell<[u8; FLOAT_BYTES as usize]>> = Global::zeroed();
static CONTEXT: Global<Cell<Context>> = Global::zeroed();

/// The address and length of the statics that go back.
fn statics() -> (u64, u64) {
    let start = &raw const trapline_restored_start as u64;
    (start, &raw const trapline_restored_end as u64 - start)
}

pub fn take(context: &Context) {
    let (start, length) = statics();
    memory::copy(STATICS.as_ptr() as u64, start, length);
    memory::copy(FLOAT.as_ptr() as u64, context.float, context.float_bytes());
    CONTEXT.set(*context);
    space::hold(emulate::heap_room());
}

pub fn restore(context: &mut Context) {
    let (start, length) = statics();
    let bases = threads::current().replayed.bases.get();
    memory::copy(start, STATICS.as_ptr() as u64, length);
    space::restore();
    threads::load_bases(bases, threads::current());
    let saved = CONTEXT.get();
    (context.registers, context.segments) = (saved.registers, saved.segments);
    context.load_float(FLOAT.as_ptr() as u64);
}
