//! File operations that are safe to interrupt and to repeat.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use crate::error::{Context, Error};

/// Replaces a file in one step. An equal file keeps its time, so that make has nothing to do.
pub(crate) fn update(path: &Path, contents: &[u8]) -> Result<(), Error> {
    if fs::read(path).is_ok_and(|old| old == contents) {
        return Ok(());
    }
    let partial = path.with_added_extension("partial");
    fs::write(&partial, contents).cannot("write", &partial)?;
    fs::rename(&partial, path).cannot("write", path)
}

/// Removes a file or a whole folder, if it is there.
pub(crate) fn remove(path: &Path) -> Result<(), Error> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
    .cannot("remove", path)
}

pub(crate) fn create_dir(path: &Path) -> Result<(), Error> {
    fs::create_dir_all(path).cannot("create", path)
}

pub(crate) fn holds(path: &Path, text: &str) -> bool {
    fs::read_to_string(path).is_ok_and(|found| found == text)
}

/// Enough of a hash to tell a few folders apart.
pub(crate) fn short_hash(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..12].to_owned()
}
