//! The heap guard: a mutant's allocator. The C library's own never runs in a mutant.

mod guarded;
pub mod old;

use core::cell::Cell;

use env_protocol::place::PAGE;
use env_protocol::probes::fault::PAGE_FAULT;
use env_protocol::probes::{Caller, Entry, HEAP, Misuse, MisuseKind, Use};
use linux_raw_sys::errno::{EINVAL, ENOMEM};
use zerocopy::IntoBytes;

use super::{End, Next, log};
use crate::context::{Context, Fault, Registers};
use crate::memory;
use crate::state::Global;
use crate::sys::{IMPOSSIBLE_BYTES, READ_WRITE, failed, map_zeros, whole_pages};

/// What `malloc` promises.
const ALIGNMENT: u64 = 16;

static ACTIVE: Global<Cell<bool>> = Global::zeroed();
/// Whether the guard has just had no room for a block that the real allocator could give.
static EXHAUSTED: Global<Cell<bool>> = Global::zeroed();
/// The first thing that the mutant did wrong.
static CAUGHT: Global<Cell<Option<Misuse>>> = Global(Cell::new(None));

/// Says that [`CAUGHT`] is set.
pub(super) struct Caught;

/// `about` describes the block.
fn catch(kind: MisuseKind, address: u64, about: &Misuse) -> Caught {
    if CAUGHT.get().is_none() {
        CAUGHT.set(Some(Misuse {
            kind: kind as u64,
            address,
            ..*about
        }));
    }
    Caught
}

fn fill(address: u64, length: u64, byte: u8) {
    let pattern = [byte; 256];
    for done in (0..length).step_by(pattern.len()) {
        let part = (length - done).min(pattern.len() as u64);
        memory::write(address + done, &pattern[..part as usize]);
    }
}

/// The first address in a range that no longer holds `byte`.
fn changed(address: u64, length: u64, byte: u8) -> Option<u64> {
    let mut buffer = [0; 256];
    (0..length).step_by(buffer.len()).find_map(|done| {
        let part = &mut buffer[..(length - done).min(256) as usize];
        memory::read_into(address + done, part).then_some(())?;
        let at = part.iter().position(|found| *found != byte)?;
        Some(address + done + at as u64)
    })
}

pub fn begin() {
    ACTIVE.set(true);
    old::begin();
}

fn size_of_block(block: u64) -> Result<u64, Caught> {
    match block {
        0 => Ok(0),
        _ if HEAP.contains(&block) => guarded::size(block),
        _ => old::size(block),
    }
}

fn free(block: u64, caller: &Caller) -> Result<u64, Caught> {
    match block {
        0 => {}
        _ if HEAP.contains(&block) => guarded::free(block, caller)?,
        _ => old::free(block, caller)?,
    }
    Ok(0)
}

fn obtain(size: u64, alignment: u64, caller: &Caller) -> u64 {
    let block = guarded::allocate(size, alignment, caller);
    EXHAUSTED.set(block == 0 && size.max(alignment) < IMPOSSIBLE_BYTES);
    block
}

/// The block always moves, so that a pointer to its old place is caught.
fn reallocate(block: u64, size: u64, caller: &Caller) -> Result<u64, Caught> {
    let old_size = size_of_block(block)?;
    if block != 0 && size == 0 {
        return free(block, caller);
    }
    let new = obtain(size, ALIGNMENT, caller);
    if new != 0 {
        memory::copy(new, block, old_size.min(size));
        free(block, caller)?;
    }
    Ok(new)
}

/// Does the work of the allocator's function, at whose first instruction the program stands.
pub fn answer(function: Use, registers: &mut Registers) -> Next {
    let mut caller = Caller {
        rsp: registers.rsp,
        rbp: registers.rbp,
        ..Caller::default()
    };
    memory::read_into(caller.rsp, caller.stack.as_mut_bytes());
    let (first, second, third) = (registers.rdi, registers.rsi, registers.rdx);
    let allocate = |size, alignment: u64| {
        let alignment = alignment.max(ALIGNMENT).checked_next_power_of_two();
        alignment.map_or(0, |alignment| obtain(size, alignment, &caller))
    };
    let result = match function {
        // Fresh pages are zeros.
        Use::Calloc => Ok(allocate(first.saturating_mul(second), 0)),
        Use::Realloc => reallocate(first, second, &caller),
        Use::Free => free(first, &caller),
        Use::Memalign => Ok(allocate(second, first)),
        Use::PosixMemalign if second < 8 || !second.is_power_of_two() => Ok(EINVAL.into()),
        Use::PosixMemalign => match allocate(third, second) {
            0 => Ok(ENOMEM.into()),
            block => {
                memory::write(first, &block);
                Ok(0)
            }
        },
        Use::Valloc => Ok(allocate(first, PAGE)),
        Use::Pvalloc => Ok(allocate(whole_pages(first), PAGE)),
        Use::UsableSize => size_of_block(first),
        // The real one would change the old heap, which is watched for overflows.
        Use::Trim => Ok(0),
        _ => Ok(allocate(first, 0)),
    };
    if EXHAUSTED.take() {
        return Next::Exhausted;
    }
    let Ok(result) = result else {
        return Next::Stop;
    };
    (registers.rax, registers.rip) = (result, caller.stack[0]);
    registers.rsp = registers.rsp.wrapping_add(8);
    Next::Resume
}

/// Whether a `SIGSEGV` came from a misuse of the heap.
pub fn faulted(context: &Context) -> bool {
    let Fault { trap, address, .. } = context.fault;
    ACTIVE.get()
        && match trap {
            PAGE_FAULT => guarded::explain(address, MisuseKind::Overflow, MisuseKind::UseAfterFree),
            _ => old::explain(context.registers),
        }
        .is_some()
}

pub fn copy_faulted(context: &Context) {
    let Fault { trap, address, .. } = context.fault;
    if ACTIVE.get() && trap == PAGE_FAULT {
        guarded::explain(
            address,
            MisuseKind::PastOverflow,
            MisuseKind::PastUseAfterFree,
        );
    }
}

/// Looks for the traces of stray writes, and returns whether anything was caught.
pub fn report(end: End) -> bool {
    // A crash has a stack to show, which says more than such a trace.
    if ACTIVE.take() && matches!(end, End::Exit(_) | End::Limit | End::Timeout) {
        let _ = guarded::check().and_then(|()| old::check());
    }
    let caught = CAUGHT.take();
    caught
        .inspect(|misuse| log::value(Entry::Misuse, misuse.as_bytes()))
        .is_some()
}

pub fn release() {
    guarded::release();
    CAUGHT.set(None);
}

/// The blocks that the mutant has allocated, in order of address.
static BLOCKS: Global<Records> = Global(Records::at(HEAP.start));
/// The blocks from before the branch that it has freed.
static FREED: Global<Records> = Global(Records::at(HEAP.start + Records::BYTES));

/// Accounts of blocks, in memory that is mapped when it is first needed.
struct Records {
    address: u64,
    count: Cell<usize>,
    mapped: Cell<bool>,
}

impl Records {
    const MAX: usize = 1 << 16;
    const BYTES: u64 = (Self::MAX * size_of::<Misuse>()) as u64;

    const fn at(address: u64) -> Self {
        Self {
            address,
            count: Cell::new(0),
            mapped: Cell::new(false),
        }
    }

    fn all(&self) -> &'static [Cell<Misuse>] {
        // SAFETY: the first `count` places are mapped for good, and any bytes are a record.
        unsafe { core::slice::from_raw_parts(self.address as *const _, self.count.get()) }
    }

    /// False if there is no room.
    fn push(&self, record: Misuse) -> bool {
        if !self.mapped.get() {
            (self.mapped).set(!failed(map_zeros(self.address, Self::BYTES, READ_WRITE)));
        }
        let index = self.count.get();
        let has_room = self.mapped.get() && index < Self::MAX;
        if has_room {
            self.count.set(index + 1);
            self.all()[index].set(record);
        }
        has_room
    }
}
