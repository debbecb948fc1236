//! Reads what a call has reported beyond its record.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use kernel_protocol::mailbox::{call, rejection, watch};
use program::Rejection;

use super::mailbox::Garbage;

/// The mailbox, from the start of a call's record.
pub struct Attached<'m>(pub &'m [AtomicU64]);

impl Attached<'_> {
    fn words(&self, start: u64, count: usize) -> Result<Vec<u64>, Garbage> {
        let words = self.0.get(start as usize..).and_then(|it| it.get(..count));
        Ok(words
            .ok_or(Garbage)?
            .iter()
            .map(|it| it.load(Relaxed))
            .collect())
    }

    pub fn rejection(&self) -> Result<Rejection, Garbage> {
        let words = self.words(self.0[call::REJECTION].load(Relaxed), rejection::WORDS)?;
        let given = |index: usize| Some(words[index] as u32).filter(|&it| it != 0);
        let text = words[rejection::MESSAGE..]
            .iter()
            .flat_map(|it| it.to_le_bytes());
        let text = Vec::from_iter(text.take_while(|&byte| byte != 0));
        Ok(Rejection {
            length: words[rejection::LENGTH] as u32,
            kind: words[rejection::TYPE] as u16,
            message: (!text.is_empty()).then(|| String::from_utf8_lossy(&text).into()),
            bad_offset: given(rejection::BAD_OFFSET),
            missing_type: given(rejection::MISSING_TYPE).map(|it| it as u16),
            missing_nest: given(rejection::MISSING_NEST),
        })
    }

    pub fn watched(&self) -> Result<Vec<u8>, Garbage> {
        let start = self.0[call::WATCH].load(Relaxed);
        if start == 0 {
            return Ok(Vec::new());
        }
        let count = self.words(start, watch::WORDS)?[watch::COUNT] as usize;
        let words = self.words(start + watch::WORDS as u64, count.min(watch::MOST_COPIED))?;
        Ok(words.iter().flat_map(|it| it.to_le_bytes()).collect())
    }
}
