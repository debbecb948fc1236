//! Has a guest's agent list what its kernel offers, and reads the records out of its memory.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use base::{Error, Result};
use kernel_protocol::survey::INDEX_LINE;

use super::memory::Pages;
use super::{Cause, Event, Guest, POLL, Request};

/// Longer than the agent's own limit, which a busy host stretches.
const PATIENCE: Duration = Duration::from_secs(300);

impl Guest<'_> {
    /// For a guest that was booted with [`kernel_protocol::survey::ORDER_FILE`]. Returns the
    /// records, and why the guest stopped if it did.
    pub fn survey(&mut self, stop: &AtomicBool) -> Result<(Vec<u8>, Option<Cause>)> {
        // The agent serves it once the survey is over.
        self.submit(&Request::probing(&[]));
        let began = Instant::now();
        let cause = loop {
            if stop.load(Ordering::Relaxed) {
                return Err(Error::interrupted());
            }
            if began.elapsed() < PATIENCE {
                self.excuse_silence();
            }
            match self.poll() {
                None => std::thread::sleep(5 * POLL),
                Some(Event::Stopped(stop)) => break Some(stop.cause),
                Some(Event::Finished(_)) => break None,
            }
        };
        let console = self.console();
        let mut lines = console.lines();
        let frame = lines.find_map(|line| line.split_once(INDEX_LINE)?.1.trim().parse().ok());
        let frame = frame.ok_or_else(|| Error::failed("the agent made no survey"))?;
        let index = self.words_of(&[frame])?;
        let words = self.words_of(&index[1..])?.into_iter();
        let bytes = words.flat_map(u64::to_le_bytes).take(index[0] as usize);
        Ok((bytes.collect(), cause))
    }

    fn words_of(&self, frames: &[u64]) -> Result<Vec<u64>> {
        let pages = Pages::map(&self.qemu.memory, frames)?;
        let words = pages.words().iter();
        Ok(words.map(|it| it.load(Ordering::Relaxed)).collect())
    }
}
