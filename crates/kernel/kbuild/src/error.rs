use std::fmt::Display;
use std::io;
use std::path::Path;

/// Says what went wrong and, on a last line, what to do next.
#[derive(Debug, thiserror::Error)]
#[error("{message}\n  help: {help}")]
pub struct Error {
    message: String,
    help: String,
    bad_input: bool,
}

impl Error {
    /// Whether an argument or a file that the user gave is at fault, rather than the work.
    pub fn is_bad_input(&self) -> bool {
        self.bad_input
    }

    pub(crate) fn input(message: impl Display, help: impl Display) -> Self {
        Self {
            bad_input: true,
            ..Self::failed(message, help)
        }
    }

    pub(crate) fn failed(message: impl Display, help: impl Display) -> Self {
        Self {
            message: printable(&message.to_string()),
            help: printable(&help.to_string()),
            bad_input: false,
        }
    }
}

/// Makes text from a file or a build safe to print on a terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "?")
}

pub(crate) trait Context<T> {
    /// For files that the build itself works on.
    fn cannot(self, verb: &str, path: &Path) -> Result<T, Error>;

    /// For files that the user named.
    fn cannot_read(self, path: &Path, help: &str) -> Result<T, Error>;
}

impl<T> Context<T> for io::Result<T> {
    fn cannot(self, verb: &str, path: &Path) -> Result<T, Error> {
        self.map_err(|error| {
            Error::failed(
                format!("cannot {verb} {}: {error}", path.display()),
                "check permissions and free space; TRAPLINE_CACHE moves the cache",
            )
        })
    }

    fn cannot_read(self, path: &Path, help: &str) -> Result<T, Error> {
        self.map_err(|error| Error::input(format!("cannot read {}: {error}", path.display()), help))
    }
}
