//! What can go wrong, and whose fault it is.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    BadInput(String),
    #[error("{0}")]
    Failed(String),
    /// The replay left its recording before it got to a mutant's branch.
    #[error("{0}")]
    Unreachable(String),
    #[error("interrupted")]
    Interrupted,
    #[error(transparent)]
    Env(env::Error),
    #[error(transparent)]
    Store(#[from] store::Error),
}

impl From<env::Error> for Error {
    fn from(error: env::Error) -> Self {
        match error {
            env::Error::Stopped => Self::Interrupted,
            env::Error::Unfaithful(_) => Self::Unreachable(error.to_string()),
            error => Self::Env(error),
        }
    }
}

impl Error {
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::BadInput(_) => true,
            Self::Failed(_) | Self::Unreachable(_) | Self::Interrupted => false,
            Self::Env(error) => error.is_bad_input(),
            Self::Store(error) => error.is_bad_input(),
        }
    }
}
