//! Shows a campaign: coverage reports, and the dashboard.
//!
//! It only reads. It knows neither half of trapline: the caller says where the code is, and what a
//! recording holds. It is internal to trapline.

#![forbid(unsafe_code)]

mod confined;
pub mod coverage;
pub mod dashboard;

use std::fmt::Display;

/// Shared by the dashboard and the coverage report.
const STYLE: &str = include_str!("../assets/style.css");

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{problem}\n  help: {help}")]
    BadInput { problem: String, help: &'static str },
    #[error(transparent)]
    Store(#[from] store::Error),
}

impl Error {
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::BadInput { .. } => true,
            Self::Store(error) => error.is_bad_input(),
        }
    }

    fn bad_input(problem: impl Display, help: &'static str) -> Self {
        let problem = problem.to_string();
        Self::BadInput { problem, help }
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;
