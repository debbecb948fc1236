//! Shares a campaign's programs and findings with other workers, through a folder or S3.
//!
//! A run holds a [`Link`], whose thread alone waits for the storage. [`gather`] reads a whole
//! fleet's results into one campaign. The crate knows neither half: a program is text, and a
//! [`Half`] says which files make a finding. It is internal to trapline.
//! `docs/reference/formats.md` describes the format.

#![forbid(unsafe_code)]

mod address;
mod bundle;
mod error;
mod exchange;
mod gather;
mod half;
mod incoming;
mod ledger;
mod link;
mod outgoing;
mod shelves;
mod storage;
#[cfg(test)]
mod tests;
mod transport;

use base::{Error, Result};
pub use bundle::Space;
pub use gather::{Gathered, gather};
pub use half::{Files, Half, Unpacked};
pub use link::{Delivery, ImportProgress, Link, News, Options};
pub use storage::Storage;
