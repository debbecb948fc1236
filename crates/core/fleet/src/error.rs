//! What can go wrong, and whose fault it is.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    BadInput(String),
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Store(#[from] store::Error),
}

impl Error {
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::BadInput(_) => true,
            Self::Failed(_) => false,
            Self::Store(error) => error.is_bad_input(),
        }
    }
}

/// Why a request gave nothing of use. None of these ends a run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Trouble {
    #[error("{0}")]
    Unavailable(String),
    #[error("there is no such object or bucket")]
    Missing,
    #[error("{0}")]
    Damaged(String),
}

impl From<store::Error> for Trouble {
    fn from(error: store::Error) -> Self {
        let text = error.to_string();
        Self::Unavailable(text.lines().next().unwrap_or_default().into())
    }
}
