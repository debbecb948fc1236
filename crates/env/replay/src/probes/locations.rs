//! Numbers for the bytes of a recording's code.
//!
//! Each stretch of code gets the next free locations, in the order in which the recording first
//! maps it. So they depend on the recording alone, and not on what is covered or how blocks are
//! found.

use std::collections::BTreeSet;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use env_protocol::{Kind, Role};
use symbols::Binary;

use super::EDGE;
use crate::recording::{Event, Library, Recording};
use crate::replay::files::Files;
use crate::{Result, error};

/// The part of a program or library that is mapped as code.
#[derive(Clone)]
pub(crate) struct Region {
    pub path: PathBuf,
    hash: [u8; 32],
    pub in_file: Range<u64>,
    /// The address that the file gives its first byte, and that byte's location.
    pub address: u64,
    pub location: u32,
    pub is_program: bool,
    /// The processes that have it, and where.
    pub processes: BTreeSet<u32>,
    pub mapped_at: Vec<u64>,
    /// The bytes that the recording changes in it, by offset.
    pub marks: Vec<(usize, u8)>,
}

impl Region {
    pub fn length(&self) -> u64 {
        self.in_file.end - self.in_file.start
    }

    /// The whole file, if it is still what was recorded.
    pub fn read(&self) -> Result<Vec<u8>> {
        let library = Library {
            offset: 0,
            length: 0,
            hash: self.hash,
            path: self.path.clone(),
        };
        let (mut files, mut bytes) = (Files::default(), Vec::new());
        let mut file = files.verified(&library)?;
        std::io::Seek::rewind(&mut file)
            .and_then(|()| file.read_to_end(&mut bytes))
            .map_err(error::file(&self.path))?;
        Ok(bytes)
    }
}

pub struct Locations {
    /// In order of location.
    pub(crate) regions: Vec<Region>,
}

impl Locations {
    pub fn of(recording: &Recording) -> Result<Self> {
        Self::with_files(recording, |_| {})
    }

    /// Passes on the file of each region, in order.
    pub(super) fn with_files(recording: &Recording, mut keep: impl FnMut(Vec<u8>)) -> Result<Self> {
        let mut all = Self {
            regions: Vec::new(),
        };
        for process in recording.processes() {
            for region in &mut all.regions {
                if process
                    .parent
                    .is_some_and(|it| region.processes.contains(&it))
                {
                    region.processes.insert(process.number);
                }
            }
            let mut entry = 0;
            for event in recording.code_of(process.number)? {
                if event.head.is(Kind::Start) {
                    entry = event.head.args[2];
                }
                all.add(&event, process.number, entry);
            }
        }
        for region in &mut all.regions {
            let bytes = region.read()?;
            let binary = Binary::parse(&bytes).ok();
            let address = binary.and_then(|binary| binary.address_of(region.in_file.clone()));
            region.address = address.unwrap_or(region.in_file.start);
            keep(bytes);
        }
        Ok(all)
    }

    /// `entry` lies in the running program.
    fn add(&mut self, event: &Event, process: u32, entry: u64) -> Option<()> {
        let head = &event.head;
        let maps = head.is(Kind::Call) && i64::from(head.number) == libc::SYS_mmap;
        let is_code = (maps || head.is(Kind::Map)) && head.args[2] & libc::PROT_EXEC as u64 != 0;
        let piece = (event.pieces.iter()).find(|piece| is_code && piece.role == Role::Library)?;
        let library = Library::from_bytes(&piece.bytes)?;
        let in_file = library.offset..library.offset.checked_add(library.length)?;
        let same = |region: &Region| region.hash == library.hash && region.in_file == in_file;
        let index = self.regions.iter().position(same);
        if index.is_none() {
            let last = self.regions.last();
            let location = last.map_or(0, |last| last.location + last.length() as u32);
            if library.length >= (EDGE - location).into() {
                return None;
            }
            let marks = event.pieces.iter().filter_map(|mark| {
                let offset = mark.address.wrapping_sub(piece.address) as usize;
                (mark.role == Role::Content).then_some((offset, *mark.bytes.first()?))
            });
            self.regions.push(Region {
                path: library.path,
                hash: library.hash,
                in_file,
                address: 0,
                location,
                is_program: false,
                processes: BTreeSet::new(),
                mapped_at: Vec::new(),
                marks: marks.collect(),
            });
        }
        let index = index.unwrap_or(self.regions.len() - 1);
        let region = &mut self.regions[index];
        region.is_program |= entry.wrapping_sub(piece.address) < region.length();
        region.processes.insert(process);
        if !region.mapped_at.contains(&piece.address) {
            region.mapped_at.push(piece.address);
        }
        Some(())
    }

    /// Whether any of the programs and libraries holds a text.
    pub fn mention(&self, text: &str) -> bool {
        let holds = |bytes: Vec<u8>| memchr::memmem::find(&bytes, text.as_bytes()).is_some();
        self.regions.iter().any(|it| it.read().is_ok_and(holds))
    }

    /// A block's file, and its address as that file gives it. `None` for an edge.
    pub fn place(&self, location: u32) -> Option<(&Path, u64)> {
        let after = (self.regions).partition_point(|region| region.location <= location);
        let region = self.regions.get(after.checked_sub(1)?)?;
        let offset = u64::from(location - region.location);
        (offset < region.length()).then(|| (&*region.path, region.address.wrapping_add(offset)))
    }
}
