//! What every host crate needs: the error type, text that is safe to print, and reading a file that
//! a user wrote. It knows nothing of fuzzing.

#![forbid(unsafe_code)]

pub mod errno;
mod error;
pub mod file;
pub mod text;

pub use error::{Context, Error, Kind, Result, with_help};
