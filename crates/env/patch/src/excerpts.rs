//! The bytes that a patch delivers, around those that it changes.

use std::ops::Range;

use crate::diff::readable_hunks;
use crate::splices::Spliced;
use crate::{Messages, Patch, Step};

const CONTEXT_BYTES: u64 = 256;
const MOST_BYTES: u64 = 4096;
const MOST_EXCERPTS: usize = 16;

#[derive(Debug, PartialEq, Eq)]
pub struct Excerpt {
    pub source: String,
    /// The number of the message, or of the first that reads the file.
    pub message: u64,
    /// Where the bytes begin in what the mutant gets.
    pub position: u64,
    pub bytes: Vec<u8>,
    /// Among `bytes`: those that differ from the recording, and those that follow removed ones.
    pub marks: Vec<Range<usize>>,
}

impl Patch {
    pub fn excerpts(&self, messages: &Messages) -> Vec<Excerpt> {
        let mut all = Vec::new();
        for rewrite in &self.rewrites {
            if let Some(content) = messages.content(rewrite.content) {
                let splices = &rewrite.splices;
                let spliced = Spliced { content, splices };
                let changed = Vec::from_iter(spliced.placed().map(|(_, positions)| positions));
                let read = |positions| spliced.read(positions);
                all.extend(around(&content.source, content.number, &changed, read));
            }
        }
        for edit in &self.edits {
            for step in &edit.steps {
                let (Step::Data(bytes), Some(message)) = (step, messages.get(edit.message)) else {
                    continue;
                };
                let hunks = readable_hunks(&message.bytes, bytes).into_iter();
                let changed =
                    Vec::from_iter(hunks.map(|it| it.new.start as u64..it.new.end as u64));
                let read = |part: Range<u64>| {
                    bytes[part.start as usize..bytes.len().min(part.end as usize)].to_vec()
                };
                all.extend(around(&message.source, message.number, &changed, read));
            }
        }
        all.truncate(MOST_EXCERPTS);
        all
    }
}

/// `changed` are in order. `read` gives as many of some positions as there are.
fn around(
    source: &str,
    message: u64,
    changed: &[Range<u64>],
    read: impl Fn(Range<u64>) -> Vec<u8>,
) -> Vec<Excerpt> {
    let groups =
        changed.chunk_by(|one, next| next.start.saturating_sub(one.end) <= 2 * CONTEXT_BYTES);
    let excerpt = |group: &[Range<u64>]| {
        let position = group[0].start.saturating_sub(CONTEXT_BYTES) / 16 * 16;
        let end = (group[group.len() - 1].end + CONTEXT_BYTES).min(position + MOST_BYTES);
        let mark = |it: &Range<u64>| {
            (it.start - position) as usize..(it.end.max(it.start + 1) - position) as usize
        };
        Excerpt {
            source: source.into(),
            message,
            position,
            bytes: read(position..end),
            marks: group.iter().map(mark).collect(),
        }
    };
    groups.take(MOST_EXCERPTS).map(excerpt).collect()
}
