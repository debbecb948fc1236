//! Typed call programs: generate, mutate, shrink, print, parse and lower to steps.
//!
//! A program is only data here. This crate never runs one, and knows nothing of guests or
//! coverage. It is internal to trapline.

#![forbid(unsafe_code)]

mod addresses;
mod attributes;
mod checksums;
mod conditions;
pub mod corpusdb;
mod defaults;
mod details;
mod hints;
mod image;
mod layout;
mod learned;
mod lengths;
mod limits;
mod lower;
mod objects;
mod paths;
mod places;
mod prefix;
mod random;
mod replies;
mod results;
mod shrink;
pub mod study;
mod subjects;
mod text;
mod threaded;
mod tree;
mod twin;
mod validate;
pub mod view;
mod walk;

pub use hints::{Comparison, Hint, hints, tainted};
pub use image::MAX_IMAGE_BYTES;
pub use learned::Lessons;
pub use random::{
    COMPAT_SHARE, CallTable, Episode, GoodArguments, LONGEST_CHAIN, Maker, Mutator, Mutators,
    Picker, Rng, Typing, generate, mutate,
};
pub use replies::{Rejection, Replies};
pub use subjects::Object;
pub use text::{ParseError, Repair, RepairKind, Stripped};
pub use tree::{Call, Program, Properties};
