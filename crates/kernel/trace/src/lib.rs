//! Turns the traced calls of a real program into short typed programs.
//!
//! A trace is a series of [`Event`]s: registers, results and the memory that is known. [`strace`]
//! reads them from text. An [`Importer`] gives each call its best described variant, follows the
//! objects that it works on, and cuts out programs.
//!
//! This crate makes none of the calls, and knows nothing of recordings, campaigns or guests. It is
//! internal to trapline.

#![forbid(unsafe_code)]

mod cut;
mod event;
mod fit;
mod follow;
mod graph;
mod memory;
mod merge;
mod render;
pub mod strace;
mod summary;

pub use event::{Event, Traced, What};
pub use follow::Importer;
pub use memory::Memory;
pub use merge::merge;
pub use summary::{LeftOut, Summary};
