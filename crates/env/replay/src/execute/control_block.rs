//! The host's side of the control block. Nothing that is read from it is trusted.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use env_protocol::control_block::{
    Action, BATCH, CHANGES, Change, ControlBlock, DATA_BYTES, FIRST_FILE, OUTPUT_BYTES, SPLICES,
    Splice,
};
use patch::{Patch, Step};

use super::Script;
use crate::shared;

/// The highest error number that a call can return.
const MAX_ERROR: i32 = 4095;

pub struct Order {
    pub number: u32,
    pub target: u32,
    pub count: u32,
    pub depth: u32,
    pub output: u32,
    pub labelled: bool,
    pub timeout: u64,
}

pub fn place(control_block: &ControlBlock, order: &Order) {
    control_block.target.store(order.target, Relaxed);
    control_block.count.store(order.count, Relaxed);
    control_block.depth.store(order.depth, Relaxed);
    control_block.output.store(order.output, Relaxed);
    control_block.labelled.store(order.labelled.into(), Relaxed);
    control_block.timeout.store(order.timeout, Relaxed);
    control_block.finished.store(0, Relaxed);
    control_block
        .served
        .store(order.number.wrapping_sub(1), Relaxed);
    control_block.ordered.store(order.number, SeqCst);
    shared::wake(&control_block.ordered);
}

/// Writes as many of the patches as one order can hold, and says how many. Each mutant gets
/// `output` bytes of room.
pub fn write_patches(
    control_block: &ControlBlock,
    script: &Script,
    image: usize,
    patches: &[Patch],
    output: u32,
) -> usize {
    let most = BATCH.min(OUTPUT_BYTES / output.max(1) as usize);
    let (mut written, mut data, mut changes) = (0, Filled::default(), Vec::new());
    control_block.bounds[0].store(0, Relaxed);
    for (count, patch) in patches.iter().enumerate() {
        changes.clear();
        if count == most
            || encode(control_block, script, image, patch, &mut data, &mut changes).is_none()
            || written + changes.len() > CHANGES
        {
            return count;
        }
        changes.sort_by_key(|change| change.item);
        // SAFETY: the changes fit, and the runtime does not look at them before the next order.
        unsafe {
            let to = control_block.changes.get().cast::<Change>().add(written);
            to.copy_from_nonoverlapping(changes.as_ptr(), changes.len());
        }
        written += changes.len();
        control_block.bounds[count + 1].store(written as u32, Relaxed);
        control_block.reports[count].ending.store(0, Relaxed);
    }
    patches.len()
}

/// How much of the control block's data and of its splices an order has taken.
#[derive(Default)]
struct Filled {
    bytes: usize,
    splices: usize,
}

impl Filled {
    /// Returns where they start, if they fit.
    fn put_bytes(&mut self, control_block: &ControlBlock, bytes: &[u8]) -> Option<u32> {
        let start = Some(self.bytes).filter(|start| bytes.len() <= DATA_BYTES - start)?;
        // SAFETY: as for the changes.
        unsafe {
            let to = control_block.data.get().cast::<u8>().add(start);
            to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        }
        self.bytes += bytes.len();
        Some(start as u32)
    }

    fn put_splices(
        &mut self,
        control_block: &ControlBlock,
        item: u32,
        splices: &[patch::Splice],
    ) -> Option<Change> {
        let first = Some(self.splices).filter(|first| splices.len() <= SPLICES - first)?;
        let mut shift = 0u64;
        for splice in splices {
            let length = splice.bytes.len() as u32;
            let laid = Splice {
                at: splice.at.wrapping_add(shift),
                resumes: splice.end(),
                start: self.put_bytes(control_block, &splice.bytes)?,
                length,
            };
            // SAFETY: as for the changes.
            unsafe {
                control_block
                    .splices
                    .get()
                    .cast::<Splice>()
                    .add(self.splices)
                    .write(laid)
            };
            self.splices += 1;
            shift = shift
                .wrapping_add(length.into())
                .wrapping_sub(splice.removed);
        }
        Some(Change {
            item,
            action: Action::Spliced as u32,
            value: splices.len() as u32,
            start: first as u32,
        })
    }
}

/// `None` if its data does not fit.
fn encode(
    control_block: &ControlBlock,
    script: &Script,
    image: usize,
    patch: &Patch,
    data: &mut Filled,
    changes: &mut Vec<Change>,
) -> Option<()> {
    let item_of = |number| script.message(number).filter(|it| it.image == image)?.item;
    for edit in &patch.edits {
        let Some(item) = item_of(edit.message) else {
            continue;
        };
        let change = |action: Action, value: u32, start: u32| Change {
            item,
            action: action as u32,
            value,
            start,
        };
        if edit.steps.is_empty() {
            changes.push(change(Action::Drop, 0, 0));
        }
        for step in &edit.steps {
            changes.push(match step {
                Step::Recorded => change(Action::Recorded, 0, 0),
                Step::Short(limit) => change(Action::Short, *limit, 0),
                Step::Error(error) => change(Action::Error, (*error).clamp(1, MAX_ERROR) as u32, 0),
                Step::Data(bytes) => change(
                    Action::Data,
                    bytes.len() as u32,
                    data.put_bytes(control_block, bytes)?,
                ),
            });
        }
    }
    for rewrite in &patch.rewrites {
        let Some(item) = item_of(rewrite.content) else {
            continue;
        };
        let item = (script.file_of(rewrite.content)).map_or(item, |file| FIRST_FILE + file);
        let spliced = data.put_splices(control_block, item, &rewrite.splices)?;
        if changes.iter().all(|change| change.item != item) {
            changes.push(spliced);
        }
        // A long message has its splices wherever its steps let it go as recorded.
        for change in changes.iter_mut().filter(|change| change.item == item) {
            if change.action == Action::Recorded as u32 {
                *change = spliced;
            }
        }
    }
    Some(())
}

/// What one of an order's mutants has sent.
pub fn output(control_block: &ControlBlock, mutant: usize, room: u32) -> Vec<u8> {
    let start = (mutant * room as usize).min(OUTPUT_BYTES);
    let length = control_block.reports[mutant].output.load(Relaxed).min(room) as usize;
    let length = length.min(OUTPUT_BYTES - start);
    let mut bytes = Vec::with_capacity(length);
    // SAFETY: the range lies within the outputs, any bytes will do, and the vector has the room.
    unsafe {
        let from = control_block.outputs.get().cast::<u8>().add(start);
        from.copy_to_nonoverlapping(bytes.as_mut_ptr(), length);
        bytes.set_len(length);
    }
    bytes
}
