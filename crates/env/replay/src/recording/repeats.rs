//! Bytes that a stream has held before are stored as a reference to them.
//!
//! A database reads the same pages again and again, too far apart for a compressor to notice.
//! Writer and reader keep the same window of recent pieces, so the limits here are part of the
//! format.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::io::{self, Write};
use std::ops::RangeInclusive;

use env_protocol::{PieceHead, Role};
use rustc_hash::{FxBuildHasher, FxHashMap};
use zerocopy::IntoBytes;

use super::{Event, Piece};

/// The lengths of the pieces that are remembered.
const LENGTHS: RangeInclusive<usize> = 512..=1 << 20;
const WINDOW_BYTES: usize = 64 << 20;

/// The latest pieces that were stored in full, numbered from the start of the stream.
#[derive(Default)]
pub(super) struct Window {
    pieces: VecDeque<Box<[u8]>>,
    first: u64,
    bytes: usize,
}

impl Window {
    fn get(&self, number: u64) -> Option<&[u8]> {
        let piece = self.pieces.get(number.checked_sub(self.first)? as usize);
        piece.map(|bytes| &**bytes)
    }

    /// Returns the piece's number.
    fn remember(&mut self, bytes: &[u8]) -> u64 {
        self.bytes += bytes.len();
        while self.bytes > WINDOW_BYTES
            && let Some(oldest) = self.pieces.pop_front()
        {
            self.bytes -= oldest.len();
            self.first += 1;
        }
        self.pieces.push_back(bytes.into());
        self.first + self.pieces.len() as u64 - 1
    }

    /// Puts back the bytes of an event that was read from a stream.
    pub fn expand(&mut self, event: &mut Event) -> Result<(), &'static str> {
        let mut added = 0;
        for piece in &mut event.pieces {
            if piece.role == Role::Repeat {
                let found = self.find(&piece.bytes);
                let (role, bytes) = found.ok_or("a piece repeats one that is not there")?;
                added += bytes.len();
                if added > WINDOW_BYTES {
                    return Err("an event repeats more than 64 MiB");
                }
                (piece.role, piece.bytes) = (role, bytes.to_vec());
            } else if LENGTHS.contains(&piece.bytes.len()) {
                self.remember(&piece.bytes);
            }
        }
        Ok(())
    }

    fn find(&self, reference: &[u8]) -> Option<(Role, &[u8])> {
        let (role, number) = reference.split_first_chunk()?;
        let role = Role::from_number(u32::from_le_bytes(*role))?;
        Some((role, self.get(u64::from_le_bytes(number.try_into().ok()?))?))
    }
}

/// The writer's side.
#[derive(Default)]
pub(super) struct Repeats {
    window: Window,
    /// By the hash of their bytes. Some have left the window.
    numbers: FxHashMap<u64, u64>,
}

impl Repeats {
    pub fn write(&mut self, event: &Event, out: &mut impl Write) -> io::Result<()> {
        out.write_all(event.head.as_bytes())?;
        let mut room = WINDOW_BYTES;
        for piece in &event.pieces {
            let Some(number) = self.repeated(&piece.bytes, room) else {
                piece.write_to(out)?;
                continue;
            };
            room -= piece.bytes.len();
            let bytes = [
                &(piece.role as u32).to_le_bytes()[..],
                &number.to_le_bytes(),
            ]
            .concat();
            Piece {
                role: Role::Repeat,
                address: piece.address,
                bytes,
            }
            .write_to(out)?;
        }
        out.write_all(PieceHead::default().as_bytes())
    }

    /// The number of an earlier piece with these bytes, if they are no more than `room`. If there
    /// is none, they are remembered.
    fn repeated(&mut self, bytes: &[u8], room: usize) -> Option<u64> {
        if !LENGTHS.contains(&bytes.len()) {
            return None;
        }
        let hash = FxBuildHasher.hash_one(bytes);
        let known = self.numbers.get(&hash).copied();
        let known =
            known.filter(|number| bytes.len() <= room && self.window.get(*number) == Some(bytes));
        if known.is_none() {
            self.numbers.insert(hash, self.window.remember(bytes));
            if self.numbers.len() > 2 * self.window.pieces.len() {
                self.numbers
                    .retain(|_, number| *number >= self.window.first);
            }
        }
        known
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recording::{Head, Kind, Parser};

    /// An event with a piece of `length` bytes for each filler.
    fn event(length: usize, fillers: impl IntoIterator<Item = u8>) -> Event {
        let mut event = Event::new(Head::new(Kind::Call));
        for filler in fillers {
            event.push(Role::Received, filler.into(), vec![filler; length]);
        }
        event
    }

    /// Requires each event to come back as it was, and gives the bytes that each took.
    fn stored(events: &[Event]) -> Vec<usize> {
        let (mut repeats, mut window) = (Repeats::default(), Window::default());
        let sizes = events.iter().map(|event| {
            let mut bytes = Vec::new();
            repeats.write(event, &mut bytes).unwrap();
            let mut read = Parser::default().take(&mut &bytes[..]).unwrap().unwrap();
            window.expand(&mut read).unwrap();
            assert!(read == *event);
            bytes.len()
        });
        sizes.collect()
    }

    #[test]
    fn a_page_that_is_read_again_is_stored_once() {
        let sizes = stored(&[1, 2, 1, 2, 3].map(|filler| event(4096, [filler])));
        assert_eq!(
            sizes.iter().map(|size| *size > 4096).collect::<Vec<_>>(),
            [true, true, false, false, true]
        );
    }

    #[test]
    fn both_sides_forget_alike() {
        let events = [
            event(1 << 20, 0..66),
            event(1 << 20, [2]),
            event(1 << 20, [1]),
            event(1 << 20, [9; 66]),
        ];
        assert_eq!(
            stored(&events)
                .iter()
                .map(|size| size >> 20)
                .collect::<Vec<_>>(),
            [66, 0, 1, 2]
        );
    }

    #[test]
    fn a_reference_to_nothing_is_damage() {
        for reference in [&[][..], &[1, 0, 0, 0, 7, 0, 0, 0, 0, 0, 0, 0], &[0xff; 12]] {
            let mut event = event(4096, [1]);
            event.push(Role::Repeat, 0, reference.to_vec());
            assert!(Window::default().expand(&mut event).is_err());
        }
    }
}
