//! Reading one process's events.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::{Event, Parser};
use crate::{Error, Result};

/// Says whether a stream that is read while it is written has reached its full length.
#[derive(Clone, Default)]
pub(crate) struct Growth(Arc<AtomicBool>);

impl Growth {
    pub fn end(&self) {
        self.0.store(true, Ordering::SeqCst);
    }
}

struct Source {
    file: File,
    growth: Option<Growth>,
}

impl Read for Source {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let whole = self
                .growth
                .as_ref()
                .is_none_or(|growth| growth.0.load(Ordering::SeqCst));
            match self.file.read(out)? {
                0 if !whole => std::thread::sleep(Duration::from_millis(2)),
                count => return Ok(count),
            }
        }
    }
}

/// Holds one event in memory at a time, and ends after its first error.
pub struct Events {
    path: PathBuf,
    input: BufReader<zstd::Decoder<'static, BufReader<Source>>>,
    parser: Parser,
    failed: bool,
}

impl Events {
    pub(super) fn open(path: PathBuf, growth: Option<Growth>) -> Result<Self> {
        let decoder =
            File::open(&path).and_then(|file| zstd::Decoder::new(Source { file, growth }));
        let input = BufReader::with_capacity(128 << 10, decoder.map_err(Error::file(&path))?);
        Ok(Self {
            path,
            input,
            parser: Parser::default(),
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
            if let Some(event) = event.map_err(|reason| self.damaged(reason))? {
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
