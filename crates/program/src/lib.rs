//! Typed call programs: generate, mutate, shrink, print, parse and lower to steps.
//!
//! A program is only data here. This crate never runs one, and knows nothing of guests or
//! coverage. It is internal to trapline.

#![forbid(unsafe_code)]

mod addresses;
mod defaults;
mod hints;
mod layout;
mod lengths;
mod limits;
mod lower;
mod objects;
mod random;
mod results;
mod shrink;
mod text;
mod threaded;
mod tree;
mod twin;
mod validate;
mod walk;

pub use hints::{Comparison, Hint, echoed, hints, tainted};
pub use random::{
    COMPAT_SHARE, CallTable, GoodArguments, LONGEST_CHAIN, Maker, Mutator, Mutators, NoCalls,
    Picker, Rng, Typing, generate, mutate,
};
pub use text::ParseError;
pub use tree::{Call, Manner, Program};
