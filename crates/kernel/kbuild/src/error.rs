//! Errors about the files of a build.

use std::io;
use std::path::Path;

pub use base::Error;

pub(crate) trait Context<T> {
    /// For files that the build itself works on.
    fn cannot(self, verb: &str, path: &Path) -> Result<T, Error>;

    /// For files that the user named.
    fn cannot_read(self, path: &Path, help: &str) -> Result<T, Error>;
}

impl<T> Context<T> for io::Result<T> {
    fn cannot(self, verb: &str, path: &Path) -> Result<T, Error> {
        self.map_err(|error| {
            Error::failed(format!("cannot {verb} {}: {error}", path.display()))
                .help("check permissions and free space; TRAPLINE_CACHE moves the cache")
        })
    }

    fn cannot_read(self, path: &Path, help: &str) -> Result<T, Error> {
        self.map_err(|error| {
            Error::bad_input(format!("cannot read {}: {error}", path.display())).help(help)
        })
    }
}
