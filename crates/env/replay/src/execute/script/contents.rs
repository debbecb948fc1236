//! The bytes that patches splice: each steady file as a whole, and each other input that is long.

use super::files::Model;
use super::{Message, Script};
use crate::sources::Direction;

/// A patch holds all of a shorter message that it changes.
const LONG_MESSAGE: u64 = 64 << 10;

/// A file that the process reads.
pub(super) struct Input {
    /// Its number among its image's files.
    pub file: u32,
    pub model: Model,
    /// The numbers of its messages, and where in it each began.
    pub reads: Vec<(u64, u64)>,
}

/// Orders the events of all images.
fn moment(image: usize, event: u32) -> u64 {
    (image as u64) << 32 | u64::from(event)
}

impl Message {
    /// When its mutants start. The first read of a file has them start before the program learns
    /// anything of that file, so this is not in the order of the messages.
    pub fn start(&self) -> u64 {
        moment(self.image, self.event)
    }
}

impl Script {
    /// The file whose first read has this number.
    pub(in crate::execute) fn file_of(&self, message: u64) -> Option<u32> {
        self.inputs.get(&message).map(|input| input.file)
    }

    /// Those that show in any of the `wanted` messages.
    pub fn contents(&self, wanted: impl Fn(u64) -> bool) -> Vec<patch::Content> {
        let files = self.inputs.iter();
        let files = files.filter(|(_, input)| input.reads.iter().any(|(read, _)| wanted(*read)));
        let files =
            files.filter_map(|(&first, input)| Some(self.file(self.message(first)?, input)));
        let long = self.messages.iter().filter(|it| {
            let is_free = it.direction == Direction::In && !it.in_steady_file && !it.datagram;
            is_free && it.length > LONG_MESSAGE && wanted(it.number)
        });
        let long = long.map(|it| {
            patch::Content::of_message(it.number, &it.source, self.bytes(it), it.start())
        });
        files.chain(long).collect()
    }

    fn file(&self, first: &Message, Input { model, reads, .. }: &Input) -> patch::Content {
        let moment = |event| moment(first.image, event);
        let script = &self.images[first.image].file;
        // What the program has stored through a mapping is its own.
        let extents = model.extents.iter().filter(|_| model.is_steady);
        let parts = extents.map(|(extent, event)| patch::Part {
            offset: extent.offset,
            bytes: script.bytes(extent.bytes).to_vec(),
            seen: moment(*event),
        });
        let sized = model.sized_at.map_or(u64::MAX, moment);
        patch::Content::of_file(
            &first.source,
            model.size,
            sized,
            parts.collect(),
            reads.clone(),
        )
    }
}
