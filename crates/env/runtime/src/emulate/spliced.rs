//! Recorded bytes with a patch's splices in place. Nothing is copied until it is delivered.

use env_protocol::control_block::Splice;

use super::call::Halt;
use crate::base_replay::control_block;

/// Takes bytes, with the count of those before them.
pub type Sink<'a> = &'a mut dyn FnMut(u64, &[u8]) -> Result<(), Halt>;

/// Where the bytes from some position on come from.
pub enum Origin {
    Patch(&'static [u8]),
    /// At most `most` of the recorded ones, from `offset` on.
    Recording {
        offset: u64,
        most: u64,
    },
}

pub fn origin(splices: &[Splice], position: u64) -> Origin {
    let (before, after) = splices.split_at(splices.partition_point(|it| it.at <= position));
    let most = after.first().map_or(u64::MAX, |next| next.at - position);
    let last = before.last().copied().unwrap_or_default();
    match (position - last.at).checked_sub(last.length.into()) {
        Some(past) => Origin::Recording {
            offset: last.resumes.saturating_add(past),
            most,
        },
        None => Origin::Patch(
            &control_block::data(last.start, last.length)[(position - last.at) as usize..],
        ),
    }
}

pub fn length(splices: &[Splice], recorded: u64) -> u64 {
    let last = splices.last().copied().unwrap_or_default();
    last.at + u64::from(last.length) + recorded.saturating_sub(last.resumes)
}

pub fn at_most(bytes: &[u8], most: u64) -> &[u8] {
    &bytes[..bytes.len().min(most as usize)]
}

/// What is left of one step of a message.
#[derive(Clone, Copy)]
pub struct Bytes {
    recorded: &'static [u8],
    splices: &'static [Splice],
    position: u64,
}

impl Bytes {
    pub fn new(recorded: &'static [u8], splices: &'static [Splice]) -> Self {
        Self {
            recorded,
            splices,
            position: 0,
        }
    }

    pub fn from(self, position: u64) -> Self {
        Self { position, ..self }
    }

    pub fn len(&self) -> usize {
        length(self.splices, self.recorded.len() as u64).saturating_sub(self.position) as usize
    }

    /// Hands over the first `count` of them.
    pub fn deliver(&self, count: u64, sink: Sink) -> Result<(), Halt> {
        let mut done = 0;
        while done < count {
            let piece = match origin(self.splices, self.position + done) {
                Origin::Patch(bytes) => bytes,
                Origin::Recording { offset, most } => at_most(
                    self.recorded.get(offset as usize..).unwrap_or_default(),
                    most,
                ),
            };
            let piece @ [_, ..] = at_most(piece, count - done) else {
                break;
            };
            sink(done, piece)?;
            done += piece.len() as u64;
        }
        Ok(())
    }
}
