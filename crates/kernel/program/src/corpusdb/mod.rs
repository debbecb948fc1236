//! Reads and writes `corpus.db`, the file in which syzkaller keeps its programs.
//!
//! The file is a header and a log of records, with little-endian numbers. A later record replaces
//! an earlier one with the same key.
//!
//! | Part | Fields |
//! |---|---|
//! | Header | magic (4), format (4), and from format 2 on the version of its contents (8) |
//! | Record | magic (4), length of the key (4), key, sequence number (8), length (4), raw deflate |
//! | Deletion | a record that ends after a sequence number of all ones |
//!
//! A program is only bytes here. This module opens no file.

mod read;
mod write;

pub use read::{
    Contents, Damage, Error, MAX_FILE_BYTES, MAX_VALUE_BYTES, Record, is_database, read,
};
pub use write::{Writer, key_of};

const FILE_MAGIC: [u8; 4] = 0xbaddb_u32.to_le_bytes();
const RECORD_MAGIC: [u8; 4] = 0xfee1bad_u32.to_le_bytes();
const FORMAT: u32 = 2;
const DELETED: u64 = u64::MAX;
