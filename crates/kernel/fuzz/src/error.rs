use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Something that the user gave cannot be used.
    #[error("{0}")]
    BadInput(String),
    #[error("{0}")]
    Failed(String),
    #[error("cannot {action}: {cause}")]
    Io {
        action: &'static str,
        cause: io::Error,
    },
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error("interrupted")]
    Interrupted,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::BadInput(_) => true,
            Self::Store(error) => error.is_bad_input(),
            _ => false,
        }
    }
}

pub(crate) trait Doing<T> {
    /// `action` completes "cannot ...".
    fn doing(self, action: &'static str) -> Result<T>;
}

impl<T, E: Into<io::Error>> Doing<T> for std::result::Result<T, E> {
    fn doing(self, action: &'static str) -> Result<T> {
        self.map_err(|cause| Error::Io {
            action,
            cause: cause.into(),
        })
    }
}
