//! Reading one process's events.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::repeats::Window;
use super::{Event, Parser};
use crate::{Error, Result};

/// How much may be read of a stream that is still being written. The writer lets go of an event
/// before it publishes it, so that a large one is never in memory twice.
#[derive(Clone, Default)]
pub(crate) struct Growth(Arc<AtomicU64>);

impl Growth {
    pub fn reach(&self, length: u64) {
        self.0.store(length, Ordering::SeqCst);
    }

    pub fn end(&self) {
        self.reach(u64::MAX);
    }
}

struct Source {
    file: File,
    position: u64,
    growth: Option<Growth>,
}

impl Read for Source {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let limit = self
                .growth
                .as_ref()
                .map_or(u64::MAX, |growth| growth.0.load(Ordering::SeqCst));
            if limit > self.position {
                let count = (&self.file).take(limit - self.position).read(out)?;
                self.position += count as u64;
                return Ok(count);
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

/// Holds one event in memory at a time, and ends after its first error.
pub struct Events {
    path: PathBuf,
    input: BufReader<zstd::Decoder<'static, BufReader<Source>>>,
    parser: Parser,
    window: Window,
    failed: bool,
}

impl Events {
    pub(super) fn open(path: PathBuf, growth: Option<Growth>) -> Result<Self> {
        let decoder = File::open(&path).and_then(|file| {
            zstd::Decoder::new(Source {
                file,
                position: 0,
                growth,
            })
        });
        let input = BufReader::with_capacity(128 << 10, decoder.map_err(Error::file(&path))?);
        Ok(Self {
            path,
            input,
            parser: Parser::default(),
            window: Window::default(),
            failed: false,
        })
    }

    fn damaged(&self, reason: &str) -> Error {
        Error::damaged(&self.path, reason)
    }

    fn read(&mut self) -> Result<Option<Event>> {
        loop {
            let mut bytes = self
                .input
                .fill_buf()
                .map_err(|error| Error::damaged(&self.path, error))?;
            let length = bytes.len();
            if length == 0 {
                return match self.parser.is_between_events() {
                    true => Ok(None),
                    false => Err(self.damaged("it ends within an event")),
                };
            }
            let event = self.parser.take(&mut bytes);
            let used = length - bytes.len();
            self.input.consume(used);
            if let Some(mut event) = event.map_err(|reason| self.damaged(reason))? {
                let expanded = self.window.expand(&mut event);
                expanded.map_err(|reason| self.damaged(reason))?;
                return Ok(Some(event));
            }
        }
    }
}

impl Iterator for Events {
    type Item = Result<Event>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.failed {
            return None;
        }
        self.read().inspect_err(|_| self.failed = true).transpose()
    }
}
