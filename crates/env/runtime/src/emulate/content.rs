//! The one content that a file has in a mutant.
//!
//! It starts as the recording found it, with the patch's splices in place. Over that lies what the
//! recorded program wrote before the branch, and then what the mutant has written.

use env_protocol::control_block::{Ending, FIRST_FILE, Splice};
use env_protocol::script::{File, NO_OBJECT, Write};

use super::buffers::Buffers;
use super::call::Halt;
use super::descriptors::Open;
use super::spliced::{self, Origin, Sink, at_most};
use super::{End, adapt, progress, writes};
use crate::base_replay::{control_block, script};
use crate::memory::ZEROS;

#[derive(Clone, Copy)]
pub struct Content {
    pub key: u64,
    /// `None` if the mutant has made it.
    pub recorded: Option<&'static File>,
    splices: &'static [Splice],
}

impl Content {
    /// The script's file with this number, or else the mutant's own with this key.
    pub fn new(number: u32, key: u64) -> Self {
        let recorded = script::file(number);
        let edit = recorded.and_then(|_| control_block::edit(FIRST_FILE + number));
        Self {
            key: recorded.map_or(key, |file| file.key),
            recorded,
            splices: edit.map_or(&[], |steps| control_block::splices(&steps[0])),
        }
    }

    pub fn of_object(object: u32, key: u64) -> Self {
        Self::new(
            script::object(object).map_or(NO_OBJECT, |it| it.content as u32),
            key,
        )
    }

    pub fn of(open: &Open) -> Self {
        Self::of_object(open.object.get(), open.file.get())
    }

    /// Whether one content explains all that the recording saw of it.
    pub fn is_steady(&self) -> bool {
        self.recorded.is_none_or(|file| file.steady != 0)
    }

    pub fn is_spliced(&self) -> bool {
        !self.splices.is_empty()
    }

    /// Whether nothing wrote to it in the recording.
    pub fn is_fixed(&self) -> bool {
        self.recorded
            .is_some_and(|file| file.steady != 0 && file.writes.length == 0)
    }

    /// Whether the recording's answers about it still hold.
    pub fn is_as_recorded(&self) -> bool {
        !self.is_spliced() && progress::is_faithful()
    }

    fn earlier_writes(&self) -> &'static [Write] {
        let all = self
            .recorded
            .map_or(&[][..], |it| script::table::<Write>(it.writes));
        &all[..all.partition_point(|write| write.event < progress::branch().into())]
    }

    fn written_size(&self) -> Option<u64> {
        let own = writes::to(self.key).next().map(|written| written.size);
        own.or_else(|| self.earlier_writes().last().map(|write| write.size))
    }

    fn first_size(&self) -> u64 {
        self.recorded.map_or(0, |file| file.size)
    }

    pub fn size(&self) -> u64 {
        (self.written_size()).unwrap_or_else(|| spliced::length(self.splices, self.first_size()))
    }

    /// The end of the bytes that the recording or the mutant has seen.
    pub fn seen_size(&self) -> u64 {
        let last = self.recorded.and_then(|file| script::extents(file).last());
        let seen = last.map_or(0, |last| last.offset + last.bytes.length);
        self.written_size().unwrap_or(seen)
    }

    /// The size, for an answer to the program. A mutant that has written more than is kept ends
    /// here, since a wrong answer could pass for a bug.
    pub fn tell_size(&self, call: u32) -> Result<u64, Halt> {
        if writes::are_forgotten(self.key) {
            return Err(End(Ending::Unemulated, call).into());
        }
        if spliced::length(self.splices, self.first_size()) != self.first_size() {
            progress::meet_splice();
        }
        Ok(self.size())
    }

    /// How many bytes a read with this much room gets.
    pub fn readable(&self, call: u32, position: u64, room: u64) -> Result<u64, Halt> {
        let is_cut = self.size().saturating_sub(position) < room;
        match is_cut || writes::are_forgotten(self.key) {
            true => Ok(self.tell_size(call)?.saturating_sub(position)),
            false => Ok(room),
        }
    }

    /// Some of the bytes from a position on, which must lie within the size.
    fn piece(&self, position: u64) -> &'static [u8] {
        // How far it is to where a later write takes over.
        let mut most = u64::MAX;
        let own = writes::to(self.key).map(|it| (it.offset, it.bytes()));
        let earlier = self.earlier_writes().iter().rev();
        for (offset, bytes) in own.chain(earlier.map(|it| (it.offset, script::bytes(it.bytes)))) {
            match position.checked_sub(offset) {
                None => most = most.min(offset - position),
                Some(_) if bytes.is_empty() => return at_most(&ZEROS, most),
                Some(skip) if skip < bytes.len() as u64 => {
                    return at_most(&bytes[skip as usize..], most);
                }
                Some(_) => {}
            }
        }
        let piece = match spliced::origin(self.splices, position) {
            Origin::Patch(bytes) => bytes,
            Origin::Recording { offset, most } => at_most(self.first_piece(offset), most),
        };
        at_most(piece, most)
    }

    /// What the recording never saw is zeros.
    fn first_piece(&self, offset: u64) -> &'static [u8] {
        let all = self.recorded.map_or(&[][..], script::extents);
        let next = all.get(all.partition_point(|it| it.offset + it.bytes.length <= offset));
        if next.is_none_or(|it| it.offset > offset) && offset < self.first_size() && adapt::is_on()
        {
            adapt::lacks_bytes(self.key);
        }
        match next {
            Some(next) if next.offset > offset => at_most(&ZEROS, next.offset - offset),
            Some(here) => &script::bytes(here.bytes)[(offset - here.offset) as usize..],
            None => &ZEROS,
        }
    }

    /// Hands over `count` bytes, which must lie within the size.
    pub fn deliver(&self, position: u64, count: u64, sink: Sink) -> Result<(), Halt> {
        if self
            .splices
            .first()
            .is_some_and(|first| first.at < position + count)
        {
            progress::meet_splice();
        }
        let mut done = 0;
        while done < count {
            let piece = at_most(self.piece(position + done), count - done);
            sink(done, piece)?;
            done += piece.len() as u64;
        }
        Ok(())
    }

    /// Writes at an offset, or else at the end. Returns where the write ends.
    pub fn write(&self, offset: Option<u64>, buffers: Buffers, count: u64) -> u64 {
        let size = self.size();
        let offset = offset.unwrap_or(size);
        let end = offset.saturating_add(count);
        if count > 0 {
            writes::keep(self.key, offset, buffers, count, size.max(end));
        }
        end
    }

    pub fn truncate(&self, size: u64) {
        writes::keep(self.key, size, Buffers::one(0, 0), 0, size);
    }

    pub fn extend_to(&self, size: u64) {
        if size > self.size() {
            self.truncate(size);
        }
    }
}
