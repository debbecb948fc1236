//! Turns description text into checked types and calls.
//!
//! This crate reads no files and knows nothing of programs or guests. It is internal to trapline.

#![forbid(unsafe_code)]

mod ast;
mod compile;
mod consts;
mod directives;
mod errors;
mod lexer;
mod outline;
mod parser;
mod scope;
mod target;

pub use compile::{Layout, compile, compile_over, layouts};
pub use consts::Consts;
pub use errors::Errors;
pub use outline::{Include, Outline, outline};
pub use target::*;

/// The architecture that is compiled for, as `.const` files and `meta arches` spell it.
const ARCH: &str = "amd64";

/// The text of one file. `path` appears in errors, and its stem is the group of its calls.
#[derive(Clone, Debug)]
pub struct Source {
    pub path: String,
    pub text: String,
}
