//! The bytes that a mutant reads, laid end to end, for changes that are worked out and not drawn.

use std::ops::Range;

use super::draft::{MAX_GROWTH, limit};
use crate::diff::Hunk;
use crate::splices::Spliced;
use crate::{Content, Direction, Message, Messages, Patch, Step};

/// Of a longer file or message only the two ends are taken, and no message is begun past this.
const MAX_BYTES: u64 = 32 << 10;
const MAX_PIECES: usize = 64;

/// New bytes for a range of an [`Input`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Replacement {
    pub range: Range<usize>,
    pub bytes: Vec<u8>,
}

impl Replacement {
    /// The smallest that turns `old` into `new`.
    pub fn between(old: &[u8], new: &[u8]) -> Self {
        let hunk = Hunk::between(old, new);
        Self {
            range: hunk.old,
            bytes: new[hunk.new].to_vec(),
        }
    }
}

impl Patch {
    /// How many more bytes its mutant is given than the recorded program was.
    pub fn growth(&self, messages: &Messages) -> i64 {
        let edits = self.edits.iter().filter_map(|edit| {
            let message = messages.get(edit.message)?;
            let steps = edit.steps.iter().filter_map(|it| it.bytes(message));
            Some(steps.map(<[u8]>::len).sum::<usize>() as i64 - message.bytes.len() as i64)
        });
        let splices = self.rewrites.iter().flat_map(|it| &it.splices);
        (edits.chain(splices.map(|it| it.bytes.len() as i64 - it.removed as i64))).sum()
    }
}

#[derive(Clone, Copy)]
enum Holder {
    Step { message: u64, index: usize },
    Content { number: u64, position: u64 },
}

struct Piece {
    holder: Holder,
    range: Range<usize>,
    is_resizable: bool,
}

pub struct Input<'a> {
    messages: &'a Messages,
    patch: Patch,
    bytes: Vec<u8>,
    pieces: Vec<Piece>,
}

impl<'a> Input<'a> {
    /// What a patch can change of the `depth` messages that start at its branch.
    pub fn of(messages: &'a Messages, patch: &Patch, depth: u64) -> Self {
        let mut input = Self {
            messages,
            patch: patch.steadied(messages),
            bytes: Vec::new(),
            pieces: Vec::new(),
        };
        let reach = messages.reach(patch.branch, depth);
        let mut contents = Vec::new();
        for message in messages.chosen(Direction::In, reach) {
            if input.bytes.len() as u64 >= MAX_BYTES || input.pieces.len() >= MAX_PIECES {
                break;
            }
            match messages.place(message.number) {
                _ if !message.can_differ() => {}
                Some((content, _)) if contents.contains(&content.number) => {}
                Some((content, offset)) => {
                    contents.push(content.number);
                    let is_first = content.number == message.number;
                    input.add_content(content, if is_first { 0 } else { offset });
                }
                None => input.add_steps(message),
            }
        }
        input
    }

    fn add(&mut self, holder: Holder, bytes: &[u8], is_resizable: bool) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(bytes);
        self.pieces.push(Piece {
            holder,
            range: start..self.bytes.len(),
            is_resizable,
        });
    }

    fn add_steps(&mut self, message: &Message) {
        let steps = self.patch.steps(message.number);
        let steps = steps.map_or(vec![Step::Recorded], <[Step]>::to_vec);
        for (index, step) in steps.iter().enumerate() {
            if let Some(bytes) = step.bytes(message) {
                let holder = Holder::Step {
                    message: message.number,
                    index,
                };
                self.add(holder, bytes, limit(message).is_some());
            }
        }
    }

    fn add_content(&mut self, content: &Content, from: u64) -> Option<()> {
        let start = self.messages.get(self.patch.branch)?.start;
        let offsets = content.unseen_run(from..content.size, start)?;
        let is_resizable = content.can_resize(offsets.start, start);
        let (number, splices) = (content.number, self.patch.splices(content.number).to_vec());
        let splices = &splices;
        let spliced = Spliced { content, splices };
        let all = spliced.positions(offsets);
        let ends = match all.end - all.start {
            ..=MAX_BYTES => [Some(all), None],
            _ => [all.start, all.end - MAX_BYTES / 2].map(|at| Some(at..at + MAX_BYTES / 2)),
        };
        for positions in ends.into_iter().flatten() {
            let position = positions.start;
            let holder = Holder::Content { number, position };
            self.add(holder, &spliced.read(positions), is_resizable);
        }
        Some(())
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Its patch with some more changes, which must lie apart. None reaches past the end of its
    /// message. `None` if they change nothing, or make too much.
    pub fn with(&self, replacements: &[Replacement]) -> Option<Patch> {
        let mut patch = self.patch.clone();
        let mut ordered = Vec::from_iter(replacements);
        ordered.sort_by_key(|it| std::cmp::Reverse(it.range.start));
        for replacement in ordered {
            self.replace(&mut patch, replacement)?;
        }
        (patch != self.patch && patch.is_within_limits()).then_some(patch)
    }

    fn replace(&self, patch: &mut Patch, Replacement { range, bytes }: &Replacement) -> Option<()> {
        // What is added between two messages goes to the first.
        let holds = |it: &&Piece| range.start < it.range.end + usize::from(range.is_empty());
        let piece = self.pieces.iter().find(holds).or(self.pieces.last())?;
        let size = piece.range.len();
        let start = (range.start - piece.range.start).min(size);
        let (end, bytes) = match piece.is_resizable {
            true => (size.min(start + range.len()), &bytes[..]),
            false => {
                let end = size.min(start + bytes.len());
                (end, &bytes[..end - start])
            }
        };
        match piece.holder {
            Holder::Step { message, index } => {
                let message = self.messages.get(message)?;
                patch.edit(message, |steps| {
                    let old = steps.get(index)?.bytes(message)?;
                    let new = [old.get(..start)?, bytes, old.get(end..)?].concat();
                    (new.len() <= limit(message).unwrap_or(old.len()))
                        .then(|| steps[index] = Step::Data(new))
                })
            }
            Holder::Content { number, position } => {
                let (content, splices) = (self.messages.content(number)?, patch.splices(number));
                let positions = position + start as u64..position + end as u64;
                let old = Spliced { content, splices };
                (positions.end <= old.size()).then_some(())?;
                let splices = &old.with(positions, bytes);
                let is_small =
                    Spliced { content, splices }.size() <= content.size + MAX_GROWTH as u64;
                is_small.then(|| patch.set_splices(number, splices.clone()))
            }
        }
    }
}
