//! Reading one process's events.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use zstd::stream::raw::{DParameter, Decoder, Operation};

use super::repeats::Window;
use super::writer::FRAME_BYTES;
use super::{Event, Kind, Parser, Role};
use crate::{Error, Result, error};

const BUFFER_BYTES: usize = 128 << 10;

/// Each stream takes megabytes and frees them. If glibc hands those back to the kernel each time,
/// page faults take half of a walk over many processes.
pub(super) fn keep_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only sets the allocator's limits, under that one's own lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 16 << 20);
    }
}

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

/// Inflates a series of frames, and refuses one that is larger than the writer makes them.
struct Frames<R> {
    packed: R,
    decoder: Decoder<'static>,
    /// How much the frame that has begun has given so far.
    inflated: Option<usize>,
}

impl<R: BufRead> Frames<R> {
    fn new(packed: R) -> io::Result<Self> {
        let mut decoder = Decoder::new()?;
        // Or a few bytes could make the decoder of each process reserve 128 MiB.
        decoder.set_parameter(DParameter::WindowLogMax(FRAME_BYTES.ilog2()))?;
        Ok(Self {
            packed,
            decoder,
            inflated: None,
        })
    }
}

impl<R: BufRead> Read for Frames<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        // What the decoder holds back comes first: a stream that is being written may have no more
        // bytes for a long time.
        let mut step = self.inflated.map(|_| self.decoder.run_on_buffers(&[], out));
        loop {
            if let Some(step) = step.transpose()? {
                self.packed.consume(step.bytes_read);
                let inflated = self.inflated.unwrap_or(0) + step.bytes_written;
                if inflated > FRAME_BYTES {
                    let most = FRAME_BYTES >> 10;
                    let reason = format!("a frame inflates to more than {most} KiB");
                    return Err(io::Error::other(reason));
                }
                self.inflated = (step.remaining > 0).then_some(inflated);
                if step.bytes_written > 0 || out.is_empty() {
                    return Ok(step.bytes_written);
                }
            }
            step = match (self.packed.fill_buf()?, self.inflated) {
                ([], None) => return Ok(0),
                ([], Some(_)) => return Err(io::Error::other("it ends within a frame")),
                (packed, _) => Some(self.decoder.run_on_buffers(packed, out)),
            };
        }
    }
}

/// Holds one event in memory at a time, and ends after its first error.
pub struct Events {
    path: PathBuf,
    input: BufReader<Frames<BufReader<Source>>>,
    parser: Parser,
    window: Window,
    failed: bool,
    has_given_memory: bool,
}

impl Events {
    pub(super) fn open(path: PathBuf, growth: Option<Growth>) -> Result<Self> {
        let decoder = File::open(&path).and_then(|file| {
            let source = Source {
                file,
                position: 0,
                growth,
            };
            Frames::new(BufReader::with_capacity(BUFFER_BYTES, source))
        });
        let input = BufReader::with_capacity(BUFFER_BYTES, decoder.map_err(error::file(&path))?);
        Ok(Self {
            path,
            input,
            parser: Parser::default(),
            window: Window::default(),
            failed: false,
            has_given_memory: false,
        })
    }

    /// Leaves in each call the structs that it was [given](calltable::given). Only an import has a
    /// use for them.
    pub fn with_given_memory(mut self) -> Self {
        self.has_given_memory = true;
        self
    }

    fn damaged(&self, reason: &str) -> Error {
        error::damaged(&self.path, reason)
    }

    fn read(&mut self) -> Result<Option<Event>> {
        loop {
            let mut bytes = self
                .input
                .fill_buf()
                .map_err(|error| error::damaged(&self.path, error))?;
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
                if event.head.is(Kind::Call) && !self.has_given_memory {
                    event.pieces.retain(|piece| piece.role != Role::State);
                }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn inflate(packed: impl BufRead) -> Result<Vec<u8>, String> {
        let mut bytes = Vec::new();
        let read = Frames::new(packed).unwrap().read_to_end(&mut bytes);
        read.map(|_| bytes).map_err(|error| error.to_string())
    }

    /// A frame of `blocks` times 128 KiB of zeros, which does not say how long it is.
    fn zeros(window_log: u8, blocks: usize) -> Vec<u8> {
        let head = [0x28, 0xb5, 0x2f, 0xfd, 0, (window_log - 10) << 3];
        [&head[..], &[2, 0, 16, 0].repeat(blocks - 1), &[3, 0, 16, 0]].concat()
    }

    #[test]
    fn full_frames_come_back_however_their_bytes_are_cut() {
        let bytes = Vec::from_iter((0..2 * FRAME_BYTES + 9).map(|at| (at % 251) as u8));
        let frames = bytes.chunks(FRAME_BYTES).zip([1, -3, 1]);
        let frames = frames.flat_map(|(frame, level)| zstd::bulk::compress(frame, level).unwrap());
        let packed = Vec::from_iter(frames);
        for portion in [1, 7, BUFFER_BYTES] {
            let inflated = inflate(BufReader::with_capacity(portion, &packed[..]));
            assert!(inflated.unwrap() == bytes);
        }
        let cut = inflate(&packed[..packed.len() - 1]);
        assert_eq!(cut.unwrap_err(), "it ends within a frame");
    }

    #[test]
    fn a_whole_frame_is_read_without_waiting_for_the_next() {
        struct Unwritten;
        impl Read for Unwritten {
            fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
                Err(io::ErrorKind::WouldBlock.into())
            }
        }
        let packed = zstd::bulk::compress(&vec![7; FRAME_BYTES], 1).unwrap();
        let mut frames = Frames::new(BufReader::new(packed.chain(Unwritten))).unwrap();
        for _ in 0..FRAME_BYTES / 4096 {
            let mut page = [0; 4096];
            frames.read_exact(&mut page).unwrap();
            assert_eq!(page, [7; 4096]);
        }
    }

    #[test]
    fn an_explosive_frame_is_refused() {
        assert_eq!(inflate(&zeros(17, 4)[..]).unwrap().len(), FRAME_BYTES);
        let terabyte = inflate(&zeros(17, 8 << 20)[..]).unwrap_err();
        assert_eq!(terabyte, "a frame inflates to more than 512 KiB");
        let wide = inflate(&zeros(27, 1)[..]).unwrap_err();
        assert!(wide.contains("too much memory"), "{wide}");
    }
}
