//! The host's side of the control block. Nothing that is read from it is trusted.

use std::sync::atomic::Ordering::SeqCst;

use env_protocol::control_block::{
    Action, BATCH, Change, ControlBlock, FIRST_FILE, GUESS_BYTES, OUTPUT_BYTES, Order, Report,
    Splice,
};
use patch::{Patch, Step};

use super::Script;
use crate::shared;

/// The highest error number that a call can return.
const MAX_ERROR: i32 = 4095;

pub fn place(control: &ControlBlock, order: &Order) {
    control.order.set(*order);
    control.finished.store(0, SeqCst);
    control.served.store(order.number.wrapping_sub(1), SeqCst);
    control.ordered.store(order.number, SeqCst);
    shared::wake(&control.ordered);
}

/// Writes as many of the patches as one order can hold, and says how many. Each mutant gets
/// `output` bytes of room.
pub fn write_patches(
    control: &ControlBlock,
    script: &Script,
    image: usize,
    patches: &[Patch],
    output: u32,
) -> usize {
    let most = BATCH.min(OUTPUT_BYTES / output.max(1) as usize);
    let (mut filled, mut changes) = (Filled::default(), Vec::new());
    control.bounds[0].set(0);
    for (count, patch) in patches.iter().enumerate() {
        changes.clear();
        if count == most
            || encode(control, script, image, patch, &mut filled, &mut changes).is_none()
            || control.changes.write(filled.changes, &changes).is_none()
        {
            return count;
        }
        filled.changes += changes.len();
        control.bounds[count + 1].set(filled.changes as u32);
        control.reports[count].set(Report::default());
    }
    patches.len()
}

/// How much of the control block's arrays an order has taken.
#[derive(Default)]
struct Filled {
    changes: usize,
    bytes: usize,
    splices: usize,
}

impl Filled {
    /// Returns where they start, if they fit.
    fn put_bytes(&mut self, control: &ControlBlock, bytes: &[u8]) -> Option<u32> {
        let start = self.bytes;
        control.data.write(start, bytes)?;
        self.bytes += bytes.len();
        Some(start as u32)
    }

    fn put_splices(
        &mut self,
        control: &ControlBlock,
        item: u32,
        splices: &[patch::Splice],
    ) -> Option<Change> {
        let (first, mut shift) = (self.splices, 0u64);
        for splice in splices {
            let length = splice.bytes.len() as u32;
            let laid = Splice {
                at: splice.at.wrapping_add(shift),
                resumes: splice.end(),
                start: self.put_bytes(control, &splice.bytes)?,
                length,
            };
            control.splices.write(self.splices, &[laid])?;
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
    control: &ControlBlock,
    script: &Script,
    image: usize,
    patch: &Patch,
    filled: &mut Filled,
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
        if let Some(message) = script.message(edit.message).filter(|it| it.is_launch()) {
            let string = script.string(message, &edit.steps);
            let start = filled.put_bytes(control, &string)?;
            changes.push(change(Action::Data, string.len() as u32, start));
            continue;
        }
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
                    filled.put_bytes(control, bytes)?,
                ),
            });
        }
    }
    for rewrite in &patch.rewrites {
        let Some(item) = item_of(rewrite.content) else {
            continue;
        };
        let item = (script.file_of(rewrite.content)).map_or(item, |file| FIRST_FILE + file);
        let spliced = filled.put_splices(control, item, &rewrite.splices)?;
        if changes.iter().all(|change| change.item != item) {
            changes.push(spliced);
        }
        // A long message has its splices wherever its steps let it go as recorded.
        for change in changes.iter_mut().filter(|change| change.item == item) {
            if change.is(Action::Recorded) {
                *change = spliced;
            }
        }
    }
    changes.sort_by_key(|change| change.item);
    Some(())
}

/// The guesses of a finished mutant, in an order of `count`.
pub fn guesses(control: &ControlBlock, mutant: usize, length: u64, count: usize) -> Vec<u8> {
    let room = GUESS_BYTES / count;
    // SAFETY: the mutant has ended, and the later ones have other ranges.
    unsafe {
        control
            .guesses
            .get(mutant * room, room.min(length as usize))
    }
    .to_vec()
}

/// What a finished mutant has sent. Each of the order's mutants had `room` bytes for that.
pub fn output(control: &ControlBlock, mutant: usize, length: u64, room: u32) -> Vec<u8> {
    let (start, length) = (mutant * room as usize, length.min(room.into()) as usize);
    // SAFETY: the mutant has ended, and the later ones have other ranges.
    unsafe { control.outputs.get(start, length) }.to_vec()
}
