//! Where the stacks of the worker and its threads lie. The keeper maps them.

use kernel_protocol::mailbox::THREADS;
use kernel_protocol::step::PAGE_SIZE;

pub const START: u64 = 0x1200_0000;
/// Inflating an image takes half of this.
const THREAD_SIZE: u64 = 32 * PAGE_SIZE;
/// The worker's stack lies above those of its threads.
pub const SIZE: u64 = THREADS as u64 * THREAD_SIZE + 64 * PAGE_SIZE;
pub const WORKER_TOP: u64 = START + SIZE;

pub fn thread_top(index: usize) -> u64 {
    START + (index as u64 + 1) * THREAD_SIZE
}

/// The index of the calling thread, going by its stack. `None` for the worker itself.
pub fn own_thread() -> Option<usize> {
    let local = 0u8;
    let index = (&raw const local as u64).wrapping_sub(START) / THREAD_SIZE;
    (index < THREADS as u64).then_some(index as usize)
}
