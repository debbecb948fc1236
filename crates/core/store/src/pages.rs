//! Reads rows straight from the pages of a damaged SQLite file.
//!
//! SQLite reaches a row only through the header, the schema and every page above it in its tree,
//! so one bad page can hide a whole table. Each leaf page can be read alone, though. Nothing here
//! is trusted: the rows' own checksums decide what is kept.
//!
//! SQLite's own recovery is an extension that the bundled library does not include.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;

use rusqlite::types::ValueRef;

use crate::database::{MAX_ROW, Result};
use crate::folder::{DATABASE, LOG};

pub const PAGE: usize = 4096;
pub const LOG_HEADER: u64 = 32;
const FRAME_HEADER: usize = 24;
const TABLE_LEAF: u8 = 0x0d;
/// The bounds that SQLite's file format sets on the part of a row that stays in its leaf.
const MAX_LOCAL: usize = PAGE - 35;
const MIN_LOCAL: usize = (PAGE - 12) * 32 / 255 - 23;
/// More than any of our tables has.
const MAX_COLUMNS: usize = 16;

pub struct Pages {
    database: File,
    log: Option<File>,
    /// Where the log has a newer, committed copy of a page.
    logged: HashMap<u32, u64>,
}

impl Pages {
    pub fn open(dir: &Path) -> io::Result<Self> {
        let log = open_log(dir)?;
        let frames = log.as_ref().and_then(read_frames).unwrap_or_default();
        Ok(Self {
            database: File::open(dir.join(DATABASE))?,
            logged: frames.committed,
            log,
        })
    }

    /// Pages count from 1. One that the disk cannot deliver is simply absent.
    fn page(&self, number: u32) -> Option<[u8; PAGE]> {
        let (file, offset) = match (&self.log, self.logged.get(&number)) {
            (Some(log), Some(&offset)) => (log, offset),
            _ => (
                &self.database,
                u64::from(number.checked_sub(1)?) * PAGE as u64,
            ),
        };
        let mut page = [0; PAGE];
        file.read_exact_at(&mut page, offset).ok()?;
        Some(page)
    }

    /// The application id and the format version, as the header has them.
    pub fn header(&self) -> Option<(i32, i32)> {
        let page = self.page(1)?;
        Some((word(&page, 68)? as i32, word(&page, 60)? as i32))
    }

    /// Visits the id and values of every row that can be decoded, while `visit` says to go on.
    pub fn rows(&self, mut visit: impl FnMut(i64, &[ValueRef]) -> Result<bool>) -> Result<()> {
        let in_file = self.database.metadata()?.len() / PAGE as u64;
        let in_file = u32::try_from(in_file).unwrap_or(u32::MAX);
        let beyond = self.logged.keys().copied().filter(|&page| page > in_file);
        // Page 1 has only the schema.
        for number in (2..=in_file).chain(beyond) {
            let Some(page) = self.page(number).filter(|page| page[0] == TABLE_LEAF) else {
                continue;
            };
            let cells = u16::from_be_bytes([page[3], page[4]]);
            for &pointer in page[8..].as_chunks().0.iter().take(cells.into()) {
                let cell = page.get(usize::from(u16::from_be_bytes(pointer))..);
                if let Some((row_id, payload)) = cell.and_then(|cell| self.payload(cell))
                    && let Some(values) = decode_record(&payload)
                    && !visit(row_id, &values)?
                {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// A cell's row id and its whole record, gathered from its overflow pages.
    fn payload(&self, mut cell: &[u8]) -> Option<(i64, Vec<u8>)> {
        let size = usize::try_from(varint(&mut cell)?).ok()?;
        let row_id = varint(&mut cell)? as i64;
        if size <= MAX_LOCAL {
            return Some((row_id, cell.get(..size)?.to_vec()));
        }
        if size > MAX_ROW + PAGE {
            return None;
        }
        let local = match MIN_LOCAL + (size - MIN_LOCAL) % (PAGE - 4) {
            local @ ..=MAX_LOCAL => local,
            _ => MIN_LOCAL,
        };
        let mut payload = cell.get(..local)?.to_vec();
        let mut next = word(cell, local)?;
        let mut seen = HashSet::new();
        while payload.len() < size {
            let page = self.page(next).filter(|_| seen.insert(next))?;
            payload.extend_from_slice(&page[4..]);
            next = word(&page, 0)?;
        }
        payload.truncate(size);
        Some((row_id, payload))
    }
}

fn open_log(dir: &Path) -> io::Result<Option<File>> {
    match File::open(dir.join(LOG)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        log => log.map(Some),
    }
}

/// Whether the log holds finished saves behind a damaged part, which SQLite drops without a word.
pub fn is_log_damaged(dir: &Path) -> io::Result<bool> {
    let frames = open_log(dir)?.as_ref().and_then(read_frames);
    Ok(frames.is_some_and(|frames| frames.is_damaged))
}

#[derive(Default)]
struct Frames {
    /// The last committed copy of each page, up to the first frame that fails its checksum.
    committed: HashMap<u32, u64>,
    is_damaged: bool,
}

fn read_frames(log: &File) -> Option<Frames> {
    let mut header = [0; LOG_HEADER as usize];
    log.read_exact_at(&mut header, 0).ok()?;
    let read = match header[3] & 1 {
        0 => u32::from_le_bytes,
        _ => u32::from_be_bytes,
    };
    let add = |(mut a, mut b): (u32, u32), bytes: &[u8]| {
        for &[first, second] in bytes.as_chunks::<4>().0.as_chunks::<2>().0 {
            a = a.wrapping_add(read(first)).wrapping_add(b);
            b = b.wrapping_add(read(second)).wrapping_add(a);
        }
        (a, b)
    };
    let mut sum = add((0, 0), &header[..24]);
    let is_header_sound = sum == (word(&header, 24)?, word(&header, 28)?);
    let (mut committed, mut pending) = (HashMap::new(), Vec::new());
    let (mut is_chain_whole, mut saves_dropped) = (true, 0);
    let mut frame = [0; FRAME_HEADER + PAGE];
    let mut offset = LOG_HEADER;
    while log.read_exact_at(&mut frame, offset).is_ok() {
        // Another salt marks what is left of an earlier use of the file.
        let same_salt = frame[8..16] == header[16..24];
        let ends_transaction = word(&frame, 4)? != 0;
        if is_chain_whole {
            sum = add(add(sum, &frame[..8]), &frame[FRAME_HEADER..]);
            is_chain_whole = same_salt && sum == (word(&frame, 16)?, word(&frame, 20)?);
        }
        if is_chain_whole {
            pending.push((word(&frame, 0)?, offset + FRAME_HEADER as u64));
            if ends_transaction {
                committed.extend(pending.drain(..));
            }
        } else if same_salt && ends_transaction {
            saves_dropped += 1;
        }
        offset += frame.len() as u64;
    }
    // Each save is synced before the next begins, so a loss of power tears the last one at most.
    let is_damaged = saves_dropped > 1 || (!is_header_sound && offset > LOG_HEADER);
    Some(Frames {
        committed,
        is_damaged,
    })
}

fn word(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_be_bytes(*bytes.get(offset..)?.first_chunk()?))
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for _ in 0..8 {
        let byte = *bytes.split_off_first()?;
        number = number << 7 | u64::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(number);
        }
    }
    Some(number << 8 | u64::from(*bytes.split_off_first()?))
}

fn decode_record(record: &[u8]) -> Option<Vec<ValueRef<'_>>> {
    let header_size = usize::try_from(varint(&mut &*record)?).ok()?;
    let (mut types, mut body) = record.split_at_checked(header_size)?;
    varint(&mut types)?;
    let mut take = |size: u64| body.split_off(..usize::try_from(size).ok()?);
    let signed = |bytes: &[u8]| {
        let sign = i64::from(bytes[0] as i8);
        bytes[1..]
            .iter()
            .fold(sign, |n, &byte| n << 8 | i64::from(byte))
    };
    let mut values = Vec::new();
    while !types.is_empty() && values.len() < MAX_COLUMNS {
        values.push(match varint(&mut types)? {
            0 => ValueRef::Null,
            size @ 1..=4 => ValueRef::Integer(signed(take(size)?)),
            5 => ValueRef::Integer(signed(take(6)?)),
            6 => ValueRef::Integer(signed(take(8)?)),
            7 => ValueRef::Real(f64::from_bits(signed(take(8)?) as u64)),
            8 => ValueRef::Integer(0),
            9 => ValueRef::Integer(1),
            10 | 11 => return None,
            even if even % 2 == 0 => ValueRef::Blob(take((even - 12) / 2)?),
            odd => ValueRef::Text(take((odd - 13) / 2)?),
        });
    }
    Some(values)
}
