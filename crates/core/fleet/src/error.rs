//! What can go wrong with a request to the storage.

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

impl From<base::Error> for Trouble {
    fn from(error: base::Error) -> Self {
        let text = error.to_string();
        Self::Unavailable(text.lines().next().unwrap_or_default().into())
    }
}
