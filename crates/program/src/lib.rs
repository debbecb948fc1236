//! Typed call programs: generate, mutate, shrink, print, parse and lower to steps.
//!
//! A program is only data here. This crate never runs one, and knows nothing of guests or
//! coverage. It is internal to trapline.

#![forbid(unsafe_code)]

mod addresses;
mod defaults;
mod layout;
mod lengths;
mod limits;
mod lower;
mod random;
mod results;
mod shrink;
mod text;
mod tree;
mod validate;
mod walk;

pub use random::{CallTable, NoCalls, Rng, generate, mutate};
pub use text::ParseError;
pub use tree::{Call, Manner, Program};
