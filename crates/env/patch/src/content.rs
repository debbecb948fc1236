//! Recorded bytes that a patch changes by splices: a whole file, or one long message.

use std::ops::Range;
use std::sync::Arc;

use crate::Splice;

/// Bytes of a content that the program saw together.
#[derive(Clone, Debug)]
pub struct Part {
    pub offset: u64,
    pub bytes: Vec<u8>,
    /// When it first saw them, on the scale of [`crate::Message::start`].
    pub seen: u64,
}

impl Part {
    pub(crate) fn range(&self) -> Range<u64> {
        self.offset..self.offset + self.bytes.len() as u64
    }
}

/// What the program has learned of it before a mutant starts must stay true in that mutant.
#[derive(Clone, Debug)]
pub struct Content {
    /// That of the first message that reads it.
    pub(crate) number: u64,
    pub(crate) source: Arc<str>,
    pub(crate) is_file: bool,
    pub(crate) size: u64,
    /// When the program first learned anything of the size.
    sized: u64,
    /// In order. What lies between them was never seen, and counts as zeros.
    pub(crate) parts: Vec<Part>,
    /// The messages that read it, and the offset of each.
    pub(crate) reads: Vec<(u64, u64)>,
    /// In order of time: when a part was seen, and where all that had been seen by then ends.
    horizons: Vec<(u64, u64)>,
}

impl Content {
    /// `reads` are its messages in order, each with its offset. There must be one.
    pub fn of_file(
        source: &Arc<str>,
        size: u64,
        sized: u64,
        parts: Vec<Part>,
        reads: Vec<(u64, u64)>,
    ) -> Self {
        let mut horizons = Vec::from_iter(parts.iter().map(|it| (it.seen, it.range().end)));
        horizons.sort_unstable();
        let mut furthest = 0;
        for (_, end) in &mut horizons {
            furthest = furthest.max(*end);
            *end = furthest;
        }
        Self {
            number: reads[0].0,
            source: source.clone(),
            is_file: true,
            size,
            sized,
            parts,
            reads,
            horizons,
        }
    }

    pub fn of_message(number: u64, source: &Arc<str>, bytes: &[u8], start: u64) -> Self {
        let whole = Part {
            offset: 0,
            bytes: bytes.to_vec(),
            seen: start,
        };
        let size = bytes.len() as u64;
        Self {
            is_file: false,
            ..Self::of_file(source, size, start, vec![whole], vec![(number, 0)])
        }
    }

    pub(crate) fn parts_in(&self, range: Range<u64>) -> impl Iterator<Item = &Part> {
        let first = (self.parts).partition_point(|part| part.range().end <= range.start);
        let after = self.parts[first..].iter();
        after.take_while(move |part| part.offset < range.end && !range.is_empty())
    }

    pub(crate) fn read(&self, range: Range<u64>) -> Vec<u8> {
        let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
        for part in self.parts_in(range.clone()) {
            let [start, end] = [range.start, range.end]
                .map(|at| at.saturating_sub(part.offset).min(part.bytes.len() as u64) as usize);
            bytes.resize(part.offset.saturating_sub(range.start) as usize, 0);
            bytes.extend_from_slice(&part.bytes[start..end]);
        }
        bytes.resize((range.end - range.start) as usize, 0);
        bytes
    }

    /// Whether a mutant that starts then may add or remove bytes at an offset.
    pub(crate) fn can_resize(&self, offset: u64, start: u64) -> bool {
        let earlier = &self.horizons[..self.horizons.partition_point(|(seen, _)| *seen < start)];
        self.sized >= start && earlier.last().is_none_or(|(_, end)| offset >= *end)
    }

    /// Whether a mutant that starts then can have this splice.
    pub(crate) fn allows(&self, splice: &Splice, start: u64) -> bool {
        (splice.removed == splice.bytes.len() as u64 || self.can_resize(splice.at, start))
            && self
                .parts_in(splice.at..splice.end())
                .all(|it| it.seen >= start)
    }

    /// The longest run of bytes in a range that the program first sees after `start`.
    pub(crate) fn unseen_run(&self, range: Range<u64>, start: u64) -> Option<Range<u64>> {
        let (mut longest, mut run) = (0..0, 0..0);
        for part in self.parts_in(range.clone()).filter(|it| it.seen >= start) {
            let own = part.offset.max(range.start)..part.range().end.min(range.end);
            run = if run.end == own.start {
                run.start..own.end
            } else {
                own
            };
            if run.end - run.start > longest.end - longest.start {
                longest = run.clone();
            }
        }
        (!longest.is_empty()).then_some(longest)
    }
}
