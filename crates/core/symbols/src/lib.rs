//! Reads functions, source lines and blocks from an x86-64 ELF file.
//!
//! [`Binary`] takes bytes, and [`Elf`] adds the files that hold their debug information. It knows
//! nothing of kernels, coverage or fuzzing, and is internal to trapline.

#![forbid(unsafe_code)]

mod binary;
mod blocks;
mod debug;
mod declared;
mod dwarf;
mod elf;
mod exports;
mod fingerprint;
mod go;
mod literals;
mod module;
mod starts;
mod statements;
mod transfers;
pub mod unwind;
mod users;

pub use binary::{Binary, Function, functions_of_map, read_map};
pub use blocks::{Approach, Approaches, Blocks, Call, Evidence, Flow};
pub use debug::{DebugInfo, Frame, Unit, normal_path};
pub use declared::Declaration;
pub use dwarf::{Dwarf, WholeUnit};
pub use elf::Elf;
pub use exports::{Definition, demangle};
pub use literals::Literals;
pub use module::{CodeSection, Module};
pub use statements::{Statement, statements_in};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is no readable ELF file ({0})")]
    Elf(#[from] object::Error),
    #[error("its debug information is damaged ({0})")]
    Dwarf(#[from] addr2line::gimli::Error),
    #[error("its debug information cannot be unpacked ({0})")]
    Packed(std::io::Error),
    #[error("{0}")]
    Module(&'static str),
}

pub type Result<T> = std::result::Result<T, Error>;
