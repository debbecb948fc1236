//! Shows a campaign: coverage reports, and the dashboard.
//!
//! It only reads. It knows neither half of trapline: the caller says where the code is, and what a
//! recording holds. It is internal to trapline.

#![forbid(unsafe_code)]

mod confined;
pub mod coverage;
pub mod dashboard;

use base::{Error, Result};

/// Shared by the dashboard and the coverage report.
const STYLE: &str = include_str!("../assets/style.css");
