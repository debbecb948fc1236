//! The memory file that holds a script: written once, and then sealed against every process.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::FileExt;

use env_protocol::place::{PAGE, SCRIPT_TABLES};
use env_protocol::script::{Contents, Span};
use rustix::fs::{MemfdFlags, SealFlags};
use rustix::mm::{MapFlags, ProtFlags};
use zerocopy::{Immutable, IntoBytes};

use crate::mapped::MappedFile;

/// The most bytes of events, libraries included.
pub const MAX_EVENT_BYTES: u64 = SCRIPT_TABLES;
const BUFFERED: usize = 1 << 20;

/// Appends to one part of the script.
pub struct Part {
    /// `None` for the part that waits in its buffer until its place in the file is known.
    file: Option<File>,
    /// Where the buffer's bytes go.
    start: u64,
    buffer: Vec<u8>,
}

impl Part {
    pub fn end(&self) -> u64 {
        self.start + self.buffer.len() as u64
    }

    pub fn put(&mut self, bytes: &[u8]) -> io::Result<Span> {
        let (start, length) = (self.end(), bytes.len() as u64);
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() >= BUFFERED {
            self.flush()?;
        }
        Ok(Span { start, length })
    }

    pub fn put_table<T: IntoBytes + Immutable>(&mut self, rows: &[T]) -> io::Result<Span> {
        self.put(&[0; 8][..(self.end().wrapping_neg() % 8) as usize])?;
        self.put(rows.as_bytes())
    }

    fn flush(&mut self) -> io::Result<()> {
        if let Some(file) = &self.file {
            file.write_all_at(&self.buffer, self.start)?;
            self.start = self.end();
            self.buffer.clear();
        }
        Ok(())
    }
}

pub struct Unsealed {
    pub events: Part,
    pub tables: Part,
    file: File,
}

impl Unsealed {
    pub fn new() -> io::Result<Self> {
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        let file = File::from(rustix::fs::memfd_create("trapline-script", flags)?);
        let part = |file, start| Part {
            file,
            start,
            buffer: Vec::new(),
        };
        Ok(Self {
            events: part(Some(file.try_clone()?), size_of::<Contents>() as u64),
            tables: part(None, SCRIPT_TABLES),
            file,
        })
    }

    /// Some of the events' bytes.
    pub fn read(&mut self, span: Span) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; span.length as usize];
        if span.length > 0 {
            self.events.flush()?;
            self.file.read_exact_at(&mut bytes, span.start)?;
        }
        Ok(bytes)
    }

    pub fn seal(mut self, contents: &Contents) -> io::Result<Sealed> {
        self.events.flush()?;
        let (file, events) = (self.file, self.events.end().next_multiple_of(PAGE));
        let length = events + self.tables.buffer.len() as u64;
        file.write_all_at(&self.tables.buffer, events)?;
        file.write_all_at(contents.as_bytes(), 0)?;
        file.set_len(length)?;
        rustix::fs::fcntl_add_seals(
            &file,
            SealFlags::WRITE | SealFlags::SHRINK | SealFlags::GROW,
        )?;
        let memory = MappedFile::new(file, length, ProtFlags::READ, MapFlags::PRIVATE)?;
        Ok(Sealed { memory, events })
    }
}

pub struct Sealed {
    memory: MappedFile,
    /// Where the events end in the file, and the tables start.
    events: u64,
}

impl Sealed {
    pub fn descriptor(&self) -> RawFd {
        self.memory.file.as_raw_fd()
    }

    pub fn event_bytes(&self) -> u64 {
        self.events
    }

    pub fn table_bytes(&self) -> u64 {
        self.memory.length as u64 - self.events
    }

    /// What follows the place at which a [`Span`] starts.
    pub fn bytes_from(&self, start: u64) -> &[u8] {
        let (address, length) = (self.memory.address as *const u8, self.memory.length);
        // SAFETY: the mapping lives as long as `self`, and its seals keep it from changing.
        let all = unsafe { std::slice::from_raw_parts(address, length) };
        let in_tables = start.checked_sub(SCRIPT_TABLES);
        &all[in_tables.map_or(start, |at| self.events + at) as usize..]
    }

    pub fn bytes(&self, span: Span) -> &[u8] {
        &self.bytes_from(span.start)[..span.length as usize]
    }
}
