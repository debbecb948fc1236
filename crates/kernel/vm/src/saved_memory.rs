//! A copy of a guest's memory, most of which has never been touched.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use kernel_protocol::step::PAGE_SIZE;
use rustix::fs::{FallocateFlags, SeekFrom, fallocate, seek};
use rustix::io::Errno;

const PAGE: usize = PAGE_SIZE as usize;
/// Bytes that are read or filled at a time: few enough to stay in the processor's cache.
const CHUNK: usize = 64 * PAGE;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Content {
    /// One byte throughout, as in most of KASAN's shadow, which is an eighth of all memory.
    Filled(u8),
    /// The next of the copied bytes.
    Copied,
}

#[derive(Default)]
pub struct SavedMemory {
    /// In order, and with no gap.
    runs: Vec<(Range<u64>, Content)>,
    copied: Vec<u8>,
}

impl SavedMemory {
    /// The file's length is a whole number of pages.
    pub fn read(memory: &File) -> io::Result<Self> {
        let (mut saved, mut buffer) = (Self::default(), vec![0; CHUNK]);
        let size = memory.metadata()?.len();
        while saved.end() < size {
            let data = match seek(memory, SeekFrom::Data(saved.end())) {
                Err(Errno::NXIO) => size..size,
                start => start?..seek(memory, SeekFrom::Hole(start?))?,
            };
            saved.push(data.start - saved.end(), Content::Filled(0));
            for (start, length) in chunks(&data) {
                memory.read_exact_at(&mut buffer[..length], start)?;
                (buffer[..length].chunks(PAGE)).for_each(|page| saved.push_page(page));
            }
        }
        saved.copied.shrink_to_fit();
        Ok(saved)
    }

    /// Pages that were empty are given back to the host.
    pub fn write(&self, memory: &File) -> io::Result<()> {
        let (mut copied, mut filler) = (&self.copied[..], vec![0; CHUNK]);
        for (range, content) in &self.runs {
            let length = range.end - range.start;
            match *content {
                Content::Filled(0) => {
                    let empty = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
                    fallocate(memory, empty, range.start, length)?;
                }
                Content::Filled(byte) => {
                    filler[..CHUNK.min(length as usize)].fill(byte);
                    for (start, length) in chunks(range) {
                        memory.write_all_at(&filler[..length], start)?;
                    }
                }
                Content::Copied => {
                    let (bytes, rest) = copied.split_at(length as usize);
                    memory.write_all_at(bytes, range.start)?;
                    copied = rest;
                }
            }
        }
        Ok(())
    }

    fn end(&self) -> u64 {
        self.runs.last().map_or(0, |(range, _)| range.end)
    }

    fn push_page(&mut self, page: &[u8]) {
        if page[1..] == page[..page.len() - 1] {
            self.push(page.len() as u64, Content::Filled(page[0]));
        } else {
            self.copied.extend_from_slice(page);
            self.push(page.len() as u64, Content::Copied);
        }
    }

    fn push(&mut self, length: u64, content: Content) {
        let start = self.end();
        match self.runs.last_mut() {
            Some((range, last)) if *last == content => range.end += length,
            _ if length > 0 => self.runs.push((start..start + length, content)),
            _ => {}
        }
    }
}

/// The start and length of each.
fn chunks(range: &Range<u64>) -> impl Iterator<Item = (u64, usize)> {
    let starts = range.clone().step_by(CHUNK);
    starts.map(|start| (start, CHUNK.min((range.end - start) as usize)))
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::machine::memory_file;

    const SIZE: usize = 512 * PAGE;

    fn scribble(memory: &File, rng: &mut program::Rng) {
        for _ in 0..rng.random_range(0..8) {
            let start = rng.random_range(0..SIZE);
            let mut bytes = vec![0; rng.random_range(0..(SIZE - start).min(2 * CHUNK))];
            match rng.random_range(0..3) {
                0 => {}
                1 => bytes.fill(rng.random()),
                _ => rng.fill(&mut bytes[..]),
            }
            memory.write_all_at(&bytes, start as u64).unwrap();
        }
    }

    fn contents(memory: &File) -> Vec<u8> {
        let mut bytes = vec![0; SIZE];
        memory.read_exact_at(&mut bytes, 0).unwrap();
        bytes
    }

    #[test]
    fn memory_comes_back_as_it_was_and_late_pages_are_freed() {
        let mut rng = program::Rng::seed_from_u64(1);
        for _ in 0..30 {
            let memory = memory_file("test").unwrap();
            memory.set_len(SIZE as u64).unwrap();
            scribble(&memory, &mut rng);
            let blocks = || rustix::fs::fstat(&memory).unwrap().st_blocks;
            let (before, blocks_before) = (contents(&memory), blocks());
            let saved = SavedMemory::read(&memory).unwrap();
            scribble(&memory, &mut rng);
            saved.write(&memory).unwrap();
            assert!(blocks() <= blocks_before);
            assert!(contents(&memory) == before);
        }
    }
}
