use std::collections::HashMap;

use flate2::{Decompress, FlushDecompress, Status};

use super::{DELETED, FILE_MAGIC, FORMAT, RECORD_MAGIC};

pub const MAX_FILE_BYTES: usize = 1 << 30;
/// Of one program, inflated.
pub const MAX_VALUE_BYTES: usize = 8 << 20;
const MAX_KEY_BYTES: usize = 256;
const MAX_RECORDS: usize = 1 << 21;
/// A file may inflate to this, and to this many times its own size more, up to the last figure.
/// Deflate reaches a thousand to one, and no corpus comes near.
const FREE_BYTES: usize = 32 << 20;
const MAX_RATIO: usize = 100;
const MAX_TOTAL_BYTES: usize = 2 << 30;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is no corpus.db")]
    Magic,
    #[error("it ends within its header")]
    Header,
    #[error("it has format {0}, and trapline reads 1 to {FORMAT}")]
    Format(u32),
    #[error("it is larger than {} MiB", MAX_FILE_BYTES >> 20)]
    Size,
    #[error("it has more than {MAX_RECORDS} records")]
    Records,
    #[error("it inflates to more than {} MiB, the limit for a file of its size", .0 >> 20)]
    Inflation(usize),
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Contents {
    /// Those that are neither replaced nor deleted, in the order of the file.
    pub records: Vec<Record>,
    pub damage: Vec<Damage>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Record {
    pub key: String,
    pub value: Vec<u8>,
}

/// A record that cannot be read. Those around it still are.
#[derive(Debug, PartialEq, Eq)]
pub struct Damage {
    /// Of its start in the file.
    pub offset: usize,
    pub reason: &'static str,
}

/// A record that is not inflated yet.
struct Packed<'a> {
    offset: usize,
    key: &'a [u8],
    /// `None` for a deletion.
    value: Option<&'a [u8]>,
}

/// Goes by the first four bytes.
pub fn is_database(start: &[u8]) -> bool {
    start.starts_with(&FILE_MAGIC)
}

pub fn read(file: &[u8]) -> Result<Contents, Error> {
    if file.len() > MAX_FILE_BYTES {
        return Err(Error::Size);
    }
    let mut contents = Contents::default();
    let live = live_records(file, after_header(file)?, &mut contents.damage)?;
    let limit = MAX_TOTAL_BYTES.min(FREE_BYTES + MAX_RATIO * file.len());
    let (mut inflater, mut inflated) = (Decompress::new(false), 0);
    let mut room = vec![0; MAX_VALUE_BYTES + 1];
    for Packed { offset, key, value } in live {
        inflater.reset(false);
        let outcome = inflate(&mut inflater, value.unwrap_or_default(), &mut room);
        // What is thrown away has taken time all the same.
        inflated += inflater.total_out() as usize;
        match outcome {
            _ if inflated > limit => return Err(Error::Inflation(limit)),
            Ok(value) => contents.records.push(Record {
                key: String::from_utf8_lossy(key).into(),
                value: value.to_vec(),
            }),
            Err(reason) => contents.damage.push(Damage { offset, reason }),
        }
    }
    contents.damage.sort_by_key(|damage| damage.offset);
    Ok(contents)
}

fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

fn take_counted<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_le_bytes(take(rest)?);
    rest.split_off(..length as usize)
}

fn after_header(mut rest: &[u8]) -> Result<&[u8], Error> {
    if take(&mut rest) != Some(FILE_MAGIC) {
        return Err(Error::Magic);
    }
    match u32::from_le_bytes(take(&mut rest).ok_or(Error::Header)?) {
        1 => Ok(rest),
        FORMAT => rest.get(8..).ok_or(Error::Header),
        other => Err(Error::Format(other)),
    }
}

fn live_records<'a>(
    file: &[u8],
    mut rest: &'a [u8],
    damage: &mut Vec<Damage>,
) -> Result<Vec<Packed<'a>>, Error> {
    let (mut latest, mut count) = (HashMap::new(), 0);
    while !rest.is_empty() {
        count += 1;
        if count > MAX_RECORDS {
            return Err(Error::Records);
        }
        let offset = file.len() - rest.len();
        match record(offset, rest) {
            Ok((record, after)) => {
                latest.insert(record.key, record);
                rest = after;
            }
            Err(reason) => {
                damage.push(Damage { offset, reason });
                let next = (rest[1..].windows(4)).position(|bytes| bytes == RECORD_MAGIC);
                rest = &rest[next.map_or(rest.len(), |at| 1 + at)..];
            }
        }
    }
    let mut live = Vec::from_iter(latest.into_values().filter(|it| it.value.is_some()));
    live.sort_unstable_by_key(|record| record.offset);
    Ok(live)
}

/// The record at the start of `rest`, and what follows it.
fn record(offset: usize, mut rest: &[u8]) -> Result<(Packed<'_>, &[u8]), &'static str> {
    const CUT: &str = "the record runs past the end of the file";
    if take::<4>(&mut rest).ok_or(CUT)? != RECORD_MAGIC {
        return Err("no record starts there");
    }
    let key = take_counted(&mut rest).ok_or(CUT)?;
    if key.len() > MAX_KEY_BYTES {
        return Err("the record's key is too long");
    }
    let value = match u64::from_le_bytes(take(&mut rest).ok_or(CUT)?) {
        DELETED => None,
        _ => Some(take_counted(&mut rest).ok_or(CUT)?),
    };
    let next = &rest[..rest.len().min(RECORD_MAGIC.len())];
    let holds_a_record = |value: &[u8]| value.windows(4).any(|bytes| bytes == RECORD_MAGIC);
    if !RECORD_MAGIC.starts_with(next) && value.is_some_and(holds_a_record) {
        return Err("the record's length is wrong");
    }
    Ok((Packed { offset, key, value }, rest))
}

fn inflate<'r>(
    inflater: &mut Decompress,
    packed: &[u8],
    room: &'r mut [u8],
) -> Result<&'r [u8], &'static str> {
    if packed.is_empty() {
        return Ok(&[]);
    }
    let status = inflater.decompress(packed, room, FlushDecompress::Finish);
    match (status, inflater.total_out() as usize) {
        (_, length) if length > MAX_VALUE_BYTES => Err("the record inflates to more than 8 MiB"),
        // With bytes to spare, its length is wrong, and has swallowed the records after it.
        (Ok(Status::StreamEnd), length) if inflater.total_in() == packed.len() as u64 => {
            Ok(&room[..length])
        }
        _ => Err("the record's compressed data is damaged"),
    }
}
