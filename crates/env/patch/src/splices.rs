//! A content with its splices in place. An *offset* counts recorded bytes, and a *position* counts
//! the bytes that the mutant has.

use std::ops::Range;

use crate::diff::Hunk;
use crate::{Content, Splice};

#[derive(Clone, Copy)]
pub(crate) struct Spliced<'a> {
    pub content: &'a Content,
    pub splices: &'a [Splice],
}

impl<'a> Spliced<'a> {
    /// Each splice, with the positions of its bytes.
    pub fn placed(self) -> impl Iterator<Item = (&'a Splice, Range<u64>)> {
        self.splices
            .iter()
            .scan((0, 0), |(offset, position), splice| {
                let start = *position + (splice.at - *offset);
                (*offset, *position) = (splice.end(), start + splice.bytes.len() as u64);
                Some((splice, start..*position))
            })
    }

    pub fn size(self) -> u64 {
        self.positions(0..self.content.size).end
    }

    /// What has become of some recorded bytes, with all of each splice that touches them.
    pub fn positions(self, offsets: Range<u64>) -> Range<u64> {
        let mut positions = offsets.clone();
        for (splice, own) in self.placed().take_while(|(it, _)| it.at <= offsets.end) {
            positions.end = own.end + offsets.end.saturating_sub(splice.end());
            if splice.end() < offsets.start {
                positions.start = own.end + (offsets.start - splice.end());
            } else {
                positions.start = positions.start.min(own.start);
            }
        }
        positions
    }

    pub fn read(self, positions: Range<u64>) -> Vec<u8> {
        let mut bytes = Vec::new();
        let shared = |other: Range<u64>| {
            let both = other.start.max(positions.start)..other.end.min(positions.end);
            (!both.is_empty()).then(|| both.start - other.start..both.end - other.start)
        };
        let recorded = |offset: u64, run: Range<u64>| {
            shared(run).map(|it| self.content.read(offset + it.start..offset + it.end))
        };
        let (mut offset, mut position) = (0, 0);
        for (splice, own) in self.placed() {
            bytes.append(&mut recorded(offset, position..own.start).unwrap_or_default());
            (offset, position) = (splice.end(), own.end);
            if let Some(wanted) = shared(own) {
                bytes.extend_from_slice(&splice.bytes[wanted.start as usize..wanted.end as usize]);
            }
        }
        bytes.append(&mut recorded(offset, position..u64::MAX).unwrap_or_default());
        bytes
    }

    /// The splices that also put `new` at these positions. Those that it touches become one.
    pub fn with(self, positions: Range<u64>, new: &[u8]) -> Vec<Splice> {
        let (mut before, mut after) = (Vec::new(), Vec::new());
        let (mut whole, mut offsets) = (positions.clone(), positions.clone());
        for (splice, own) in self.placed() {
            if own.start > positions.end {
                after.push(splice.clone());
                continue;
            }
            offsets.end = splice.end() + positions.end.saturating_sub(own.end);
            if own.end < positions.start {
                offsets.start = splice.end() + (positions.start - own.end);
                before.push(splice.clone());
            } else {
                offsets.start = offsets.start.min(splice.at);
                whole = whole.start.min(own.start)..whole.end.max(own.end);
            }
        }
        let head = self.read(whole.start..positions.start);
        let bytes = [&head, new, &self.read(positions.end..whole.end)].concat();
        before.extend(trimmed(self.content, offsets, &bytes));
        before.append(&mut after);
        before
    }

    /// Likewise, where `old` are the bytes at `position`, and much of `new` may equal them.
    pub fn with_changed(self, position: u64, old: &[u8], new: &[u8]) -> Vec<Splice> {
        let change = Hunk::between(old, new);
        let [start, end] = [change.old.start, change.old.end].map(|at| position + at as u64);
        self.with(start..end, &new[change.new])
    }
}

/// The smallest splice that puts `bytes` at these offsets, unless they are there already.
pub(crate) fn trimmed(content: &Content, offsets: Range<u64>, bytes: &[u8]) -> Option<Splice> {
    let same = |(a, b): &(&u8, &u8)| a == b;
    let most = (offsets.end - offsets.start).min(bytes.len() as u64);
    let first = content.read(offsets.start..offsets.start + most);
    let head = first.iter().zip(bytes).take_while(same).count();
    let last = content.read(offsets.end - (most - head as u64)..offsets.end);
    let tail = last
        .iter()
        .rev()
        .zip(bytes.iter().rev())
        .take_while(same)
        .count();
    let splice = Splice {
        at: offsets.start + head as u64,
        removed: offsets.end - offsets.start - (head + tail) as u64,
        bytes: bytes[head..bytes.len() - tail].to_vec(),
    };
    (splice.removed > 0 || !splice.bytes.is_empty()).then_some(splice)
}
