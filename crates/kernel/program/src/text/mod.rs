//! The text form, which is syzkaller's. docs/reference/programs.md describes it.

mod bind;
mod bytes;
mod error;
mod export;
mod print;
mod properties;
mod read;
mod repair;
mod syntax;
mod tokens;

pub use error::ParseError;
pub use export::Stripped;
pub use repair::{Repair, RepairKind};

/// What the text calls the start of the data area.
const BASE_ADDRESS: u64 = 0x7f00_0000_0000;
