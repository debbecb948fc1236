//! Programs and libraries, which a recording names by path and hash and does not store.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::Read;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use env_protocol::Role;
use env_protocol::instruction::MARK;
use object::{Object, ObjectSection, ObjectSymbol};

use super::marks;
use crate::proc::{self, Mapping};
use crate::recording::{Library, Piece, open_regular};

/// glibc's function that gives a stream its buffer. Of the file's status it uses the kind, the
/// device and the block size.
const BUFFER_CHOOSER: &[u8] = b"_IO_file_doallocate";

struct Known {
    hash: [u8; 32],
    marks: Vec<u64>,
    /// Where in the file [`BUFFER_CHOOSER`] lies.
    buffer_chooser: Option<Range<u64>>,
}

/// By device, inode, length and time of change.
#[derive(Default)]
pub struct Libraries(HashMap<[u64; 5], Option<Known>>);

impl Libraries {
    /// Marks a mapping's instructions in `memory`, and returns the pieces from which a replay can
    /// fill it. `None` if it must be stored, since its file has no path or is no ELF file.
    pub fn name(&mut self, file: &Path, mapping: &Mapping, memory: &File) -> Option<Vec<Piece>> {
        let mut file = open_regular(file).ok()?;
        let path = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()?;
        let (status, named) = (file.metadata().ok()?, path.metadata().ok()?);
        if (status.dev(), status.ino()) != (named.dev(), named.ino()) {
            return None;
        }
        let known = self
            .0
            .entry(key(&status))
            .or_insert_with(|| read(&mut file))
            .as_ref()?;
        let offset = mapping.offset;
        let length = status.len().saturating_sub(offset).min(mapping.length);
        let library = Library {
            offset,
            length,
            hash: known.hash,
            path,
        };
        let mut pieces = vec![Piece {
            role: Role::Library,
            address: mapping.start,
            bytes: library.to_bytes(),
        }];
        if mapping.protection & libc::PROT_EXEC as u64 != 0 {
            let is_mapped = |mark: &&u64| mark.wrapping_sub(offset) < length;
            for mark in known.marks.iter().filter(is_mapped) {
                let address = mapping.start.wrapping_add(mark - offset);
                if memory.write_all_at(&[MARK], address).is_ok() {
                    pieces.push(Piece {
                        role: Role::Content,
                        address,
                        bytes: vec![MARK],
                    });
                }
            }
        }
        Some(pieces)
    }

    /// Whether a process has [`BUFFER_CHOOSER`] at an address. `None` if no library there has it.
    pub fn chooses_buffers(&self, pid: i32, address: u64) -> Option<bool> {
        let mappings = proc::mappings_of(pid).ok()?;
        let code = mappings.iter().find(|it| it.holds(address))?;
        self.chooses_buffers_at(&code.name, address - code.start + code.offset)
    }

    /// Likewise for an offset in a file.
    pub fn chooses_buffers_at(&self, file: &Path, offset: u64) -> Option<bool> {
        let known = self.0.get(&key(&file.metadata().ok()?))?.as_ref()?;
        Some(known.buffer_chooser.as_ref()?.contains(&offset))
    }
}

fn key(status: &Metadata) -> [u64; 5] {
    [
        status.dev(),
        status.ino(),
        status.len(),
        status.ctime() as u64,
        status.ctime_nsec() as u64,
    ]
}

fn find_buffer_chooser(bytes: &[u8]) -> Option<Range<u64>> {
    let file = object::File::parse(bytes).ok()?;
    let mut symbols = file.dynamic_symbols().chain(file.symbols());
    let symbol = symbols.find(|it| it.is_definition() && it.name_bytes() == Ok(BUFFER_CHOOSER))?;
    let section = file.section_by_index(symbol.section_index()?).ok()?;
    let (section_start, _) = section.file_range()?;
    let start = section_start.checked_add(symbol.address().checked_sub(section.address())?)?;
    Some(start..start.checked_add(symbol.size())?)
}

fn read(file: &mut File) -> Option<Known> {
    let mut magic = [0; 4];
    file.read_exact_at(&mut magic, 0)
        .ok()
        .filter(|()| magic == object::elf::ELFMAG)?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).ok()?;
    Some(Known {
        hash: blake3::hash(&bytes).into(),
        marks: marks::find(&bytes),
        buffer_chooser: find_buffer_chooser(&bytes),
    })
}
