//! The part of a content that one mutation works on, so that its cost does not grow with the size.

use std::ops::Range;

use mutation::Buffer;
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::splices::Spliced;
use crate::{Content, Message, Messages, Patch};

const WIDTH: u64 = 8 << 10;
/// How far a window may reach past its message, since a field can lie across two reads.
const MARGIN: u64 = 256;

#[derive(Clone, Debug)]
pub(super) struct Window {
    content: u64,
    offsets: Range<u64>,
    pub is_resizable: bool,
}

/// Where a window lies in a range that is wider: often at an end, or at an earlier change.
fn narrow(range: Range<u64>, spliced: Spliced, rng: &mut impl RngExt) -> Range<u64> {
    let Some(last) = (range.end.checked_sub(WIDTH)).filter(|last| *last > range.start) else {
        return range;
    };
    let start = match rng.random_range(0..8) {
        0 | 1 => range.start,
        2 => last,
        3 | 4 if let Some(splice) = spliced.splices.choose(rng) => {
            splice.at.saturating_sub(rng.random_range(0..MARGIN))
        }
        _ => rng.random_range(range.start..=last),
    };
    let start = start.clamp(range.start, last);
    start..start + WIDTH
}

impl Window {
    /// One on the bytes that a message reads. The first read of a file stands for all of the file
    /// as well, since the mutants of later ones may start too late to change its size. The mutant
    /// ends before the message `end`.
    pub fn choose(
        messages: &Messages,
        patch: &Patch,
        message: &Message,
        end: u64,
        rng: &mut impl RngExt,
    ) -> Option<Self> {
        let (content, offset) = messages.place(message.number)?;
        let start = messages.get(patch.branch)?.start;
        let mut range = offset..offset + message.bytes.len() as u64;
        if content.number == message.number && rng.random() {
            let reached = content.reads.partition_point(|(read, _)| *read < end);
            let &(read, offset) = content.reads[..reached].choose(rng)?;
            range = offset..offset + messages.get(read)?.bytes.len() as u64;
        }
        let splices = patch.splices(content.number);
        range = narrow(range, Spliced { content, splices }, rng);
        if rng.random() {
            range = range.start.saturating_sub(MARGIN)..range.end + MARGIN;
        }
        let offsets = content.unseen_run(range, start)?;
        Some(Self {
            content: content.number,
            is_resizable: content.can_resize(offsets.start, start),
            offsets,
        })
    }

    fn spliced<'a>(&self, content: &'a Content, patch: &'a Patch) -> Spliced<'a> {
        let splices = patch.splices(self.content);
        Spliced { content, splices }
    }

    /// The window's bytes as the patch has them.
    pub fn read(&self, messages: &Messages, patch: &Patch) -> Option<Vec<u8>> {
        let spliced = self.spliced(messages.content(self.content)?, patch);
        Some(spliced.read(spliced.positions(self.offsets.clone())))
    }

    /// Lets `change` work on the window's bytes, while the content grows by at most `growth`.
    /// Returns where in the window the change lies, if there is one.
    pub fn change(
        &self,
        messages: &Messages,
        patch: &mut Patch,
        growth: usize,
        change: impl FnOnce(&mut Buffer) -> bool,
    ) -> Option<Range<usize>> {
        let content = messages.content(self.content)?;
        let spliced = self.spliced(content, patch);
        let positions = spliced.positions(self.offsets.clone());
        let old = spliced.read(positions.clone());
        let room = (content.size + growth as u64).saturating_sub(spliced.size());
        let limit = old.len() + growth.min(room as usize);
        let mut new = old.clone();
        let mut buffer = Buffer::new(&mut new, self.is_resizable.then_some(limit));
        let changed = change(&mut buffer).then_some(buffer.changed)?;
        let splices = spliced.with_changed(positions.start, &old, &new);
        patch.set_splices(self.content, splices);
        Some(changed)
    }

    /// Cuts the content off within the window. Says whether that removed anything.
    pub fn end(&self, messages: &Messages, patch: &mut Patch, rng: &mut impl RngExt) -> bool {
        let Some(content) = messages.content(self.content).filter(|_| self.is_resizable) else {
            return false;
        };
        let spliced = self.spliced(content, patch);
        let Range { start, end } = spliced.positions(self.offsets.clone());
        let removed = rng.random_range(start..=end)..spliced.size();
        patch.set_splices(self.content, spliced.with(removed.clone(), &[]));
        !removed.is_empty()
    }
}
