/// Text from a file appears in these only escaped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is no patch: it does not start with `trapline patch`")]
    NoPatch,
    #[error("the patch has format {0}, which this trapline cannot read\n  help: upgrade trapline")]
    Version(u32),
    #[error("line {line}: {problem}")]
    Line { line: usize, problem: String },
    #[error("it is larger than {} MiB", .0 >> 20)]
    TooLarge(usize),
    #[error("the patch does not fit the recording: {0}")]
    Misfit(String),
    #[error(transparent)]
    Binary(#[from] symbols::Error),
}

pub type Result<T> = std::result::Result<T, Error>;
