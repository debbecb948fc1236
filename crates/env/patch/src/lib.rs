//! Patches: changes to a recording's messages, and how they are made, shrunk, stored and shown.
//!
//! This crate does no I/O and knows nothing of processes or of how a recording is stored: it sees
//! only [`Messages`]. It is internal to trapline. `docs/reference/patches.md` describes the format.

#![forbid(unsafe_code)]

mod check;
mod content;
mod crossing;
mod descriptor;
mod diff;
mod error;
mod excerpts;
mod flow;
mod messages;
mod model;
mod mutate;
mod quoted;
mod show;
mod shrink;
mod splices;
mod steady;
mod text;
mod tokens;

pub use content::{Content, Part};
pub use crossing::{Carried, Crossing};
pub use descriptor::Descriptor;
pub use error::{Error, Result};
pub use excerpts::Excerpt;
pub use flow::Flow;
pub use messages::{Direction, Kind, Message, Messages};
pub use model::{
    Edit, MAX_DATA, MAX_EDITS, MAX_SPLICES, MAX_STEPS, MAX_TOTAL_DATA, Patch, Rewrite, Splice, Step,
};
pub use mutate::{FollowUp, Input, Mutant, Mutator, Replacement, Used};
pub use shrink::Shrinker;
pub use text::MAX_TEXT;
pub use tokens::{MAX_DICTIONARY, Tokens};
