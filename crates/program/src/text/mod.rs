//! The text form, which is syzkaller's. docs/programs.md describes it.

mod bind;
mod error;
mod print;
mod properties;
mod read;
mod syntax;

pub use error::ParseError;

/// What the text calls the start of the data area.
const BASE_ADDRESS: u64 = 0x7f00_0000_0000;
