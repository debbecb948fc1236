//! The memory file that holds a script: written once, and then sealed against every process.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;

use env_protocol::Plain;
use env_protocol::place::{PAGE, SCRIPT_TABLES};
use env_protocol::script::{Contents, Span};
use rustix::fs::{MemfdFlags, SealFlags};
use rustix::mm::{MapFlags, ProtFlags};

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

    pub fn put_table<T: Plain>(&mut self, rows: &[T]) -> io::Result<Span> {
        self.put(&[0; 8][..(self.end().wrapping_neg() % 8) as usize])?;
        let start = self.end();
        for row in rows {
            self.put(row.bytes())?;
        }
        let length = self.end() - start;
        Ok(Span { start, length })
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
    pub rest: Part,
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
            rest: part(None, SCRIPT_TABLES),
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
        let length = events + self.rest.buffer.len() as u64;
        file.write_all_at(&self.rest.buffer, events)?;
        file.write_all_at(contents.bytes(), 0)?;
        file.set_len(length)?;
        rustix::fs::fcntl_add_seals(
            &file,
            SealFlags::WRITE | SealFlags::SHRINK | SealFlags::GROW,
        )?;
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let address = unsafe {
            let (read, private) = (ProtFlags::READ, MapFlags::PRIVATE);
            rustix::mm::mmap(
                std::ptr::null_mut(),
                length as usize,
                read,
                private,
                &file,
                0,
            )
        }? as usize;
        Ok(Sealed {
            file,
            address,
            events,
            length,
        })
    }
}

pub struct Sealed {
    file: File,
    address: usize,
    /// Where the events end in the file, and the rest starts.
    events: u64,
    length: u64,
}

impl Sealed {
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    /// Of the events, and of the rest.
    pub fn lengths(&self) -> [u64; 2] {
        [self.events, self.length - self.events]
    }

    /// What follows the place at which a [`Span`] starts.
    pub fn bytes_from(&self, start: u64) -> &[u8] {
        let in_rest = start.checked_sub(SCRIPT_TABLES);
        &self.bytes()[in_rest.map_or(start, |at| self.events + at) as usize..]
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: the mapping lives as long as `self`, and its seals keep it from changing.
        unsafe { std::slice::from_raw_parts(self.address as *const u8, self.length as usize) }
    }
}

impl Drop for Sealed {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `seal` made, and all references to it borrow `self`.
        let _ = unsafe { rustix::mm::munmap(self.address as *mut _, self.length as usize) };
    }
}
