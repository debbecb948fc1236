//! Turns description text into checked types and calls.
//!
//! This crate reads no files and knows nothing of programs or guests. It is internal to trapline.

#![forbid(unsafe_code)]

mod target;

pub use target::*;
