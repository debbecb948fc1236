//! The built-in descriptions, users' own, and their constants.
//!
//! This is the one part of the crate that reads and writes files, and runs the C compiler on kernel
//! headers.

mod derived;
mod error;
mod excerpt;
mod extract;
mod files;
mod layouts;
mod probe;

use std::path::PathBuf;

use base::{Error, Result};
pub use derived::{Unfit, load_with};
pub use excerpt::{Excerpt, excerpt};
pub use extract::{Report, extract_consts};
pub use layouts::{LayoutReport, Mismatch, check_layouts};
pub use probe::Headers;

use crate::Target;

/// The name and text of each description and `.const` file.
const BUILT_IN: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/built_in.rs"));

/// The built-in descriptions and those in `extra`, which are files or folders of `*.txt` files.
/// Where both declare a name, `extra` wins.
pub fn load(extra: &[PathBuf]) -> Result<Target> {
    compile(files::Inputs::read(&files::list(extra)?)?)
}

/// As [`load`], without the built-in descriptions and their constants.
pub fn load_alone(paths: &[PathBuf]) -> Result<Target> {
    if paths.is_empty() {
        return Err(
            Error::bad_input("--no-builtin-descriptions leaves no calls")
                .help("name your own with --descriptions"),
        );
    }
    compile(files::Inputs::default().with(&files::list(paths)?)?)
}

fn compile(inputs: files::Inputs) -> Result<Target> {
    Ok(crate::compile_over(
        &inputs.built_in,
        &inputs.own,
        &inputs.consts,
    )?)
}
