//! The one error type: what went wrong, and what to do next.

use std::fmt::{self, Display};
use std::io;

use crate::text::safe_lines;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Decides the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An argument or a file that the user gave cannot be used.
    BadInput,
    Failed,
    /// The user asked to stop.
    Interrupted,
}

#[derive(Debug)]
pub struct Error {
    kind: Kind,
    message: String,
    cause: Option<Box<dyn std::error::Error + Send + Sync>>,
    help: Option<String>,
}

impl Error {
    fn new(kind: Kind, message: impl Display) -> Self {
        Self {
            kind,
            message: message.to_string(),
            cause: None,
            help: None,
        }
    }

    pub fn bad_input(message: impl Display) -> Self {
        Self::new(Kind::BadInput, message)
    }

    pub fn failed(message: impl Display) -> Self {
        Self::new(Kind::Failed, message)
    }

    pub fn interrupted() -> Self {
        Self::new(Kind::Interrupted, "interrupted")
    }

    /// An error that reads as its cause does. A caller can tell it from others by [`Self::is`].
    pub fn of(kind: Kind, cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::new(kind, "").cause(cause)
    }

    /// The next step for the user.
    #[must_use]
    pub fn help(mut self, help: impl Display) -> Self {
        self.help = Some(help.to_string());
        self
    }

    /// The cause is printed after the message and a colon.
    #[must_use]
    pub fn cause(mut self, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        self.cause = Some(cause.into());
        self
    }

    pub fn is_bad_input(&self) -> bool {
        self.kind == Kind::BadInput
    }

    pub fn is_interrupted(&self) -> bool {
        self.kind == Kind::Interrupted
    }

    /// Whether the cause is a `T`.
    pub fn is<T: std::error::Error + 'static>(&self) -> bool {
        self.cause_as::<T>().is_some()
    }

    /// The cause, if it is a `T`.
    pub fn cause_as<T: std::error::Error + 'static>(&self) -> Option<&T> {
        self.cause.as_ref()?.downcast_ref()
    }
}

/// Its parts may quote users, guests and targets, so they are made safe to print.
impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = match &self.cause {
            Some(cause) if self.message.is_empty() => cause.to_string(),
            Some(cause) => format!("{}: {cause}", self.message),
            None => self.message.clone(),
        };
        if let Some(help) = &self.help {
            text = with_help(text, help);
        }
        f.write_str(&safe_lines(&text))
    }
}

impl std::error::Error for Error {}

/// A text with the user's next step under it, for a warning that reads as errors do.
pub fn with_help(text: impl Display, help: impl Display) -> String {
    format!("{text}\n  help: {help}")
}

/// Says what a failed system call was for.
pub trait Context<T> {
    /// `action` completes "cannot ...".
    fn cannot(self, action: impl Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn cannot(self, action: impl Display) -> Result<T> {
        self.map_err(|cause| Error::failed(format!("cannot {action}")).cause(cause.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_names_the_thing_the_cause_and_the_next_step() {
        let full: io::Result<()> = Err(io::Error::other("the disk is full"));
        let error = full.cannot("save").unwrap_err().help("make room");
        let expected = "cannot save: the disk is full\n  help: make room";
        assert_eq!(error.to_string(), expected);
        assert!(!error.is_bad_input() && error.is::<io::Error>());
    }
}
