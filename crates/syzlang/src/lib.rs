//! Turns description text into checked types and calls.
//!
//! This crate reads no files and knows nothing of programs or guests. It is internal to trapline.

#![forbid(unsafe_code)]

mod ast;
mod compile;
mod consts;
mod directives;
mod errors;
mod i386;
mod lexer;
mod outline;
mod parser;
mod scope;
mod target;

pub use compile::{Layout, compile, compile_over, layouts};
pub use consts::{Consts, size_constant};
pub use errors::{Errors, printable};
pub use outline::{Include, Outline, outline};
pub use target::*;

/// An architecture that is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abi {
    Amd64,
    I386,
}

impl Abi {
    /// As `.const` files and `meta arches` spell it.
    fn name(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::I386 => "386",
        }
    }
}

/// The text of one file. `path` appears in errors, and its stem is the group of its calls.
#[derive(Clone, Debug)]
pub struct Source {
    pub path: String,
    pub text: String,
}
