//! Builds test kernels into a cache, and inspects any kernel that a user points to.
//!
//! It knows nothing of guests or of fuzzing, and it never writes to a user's source tree.
//! Internal to trapline.

#![forbid(unsafe_code)]

mod additions;
mod build;
mod builder;
mod cache;
mod canary;
mod config;
mod detectors;
mod error;
mod external;
mod files;
mod gaps;
mod git;
mod job;
mod kconfig;
mod kept;
mod kernel;
mod make;
mod mirror;
mod needs;
mod origin;
mod packed;
mod profile;
mod progress;
mod seed;
mod source;
mod start;
#[cfg(test)]
mod tests;
mod toolchain;

pub use build::{BuildOptions, build};
pub use builder::{Builder, BuiltChange, DoesNotBuild};
pub use cache::{cache_dir, cached, is_default_image};
pub use config::Config;
pub use detectors::{Unseen, detector};
pub use error::Error;
pub use external::build_modules;
pub use gaps::{Gap, Need};
pub use git::{Change, ChangeOptions, ChangedFile, Repository, Revision};
pub use kept::Kept;
pub use kernel::Kernel;
pub use needs::{Unbuilt, is_source};
pub use origin::Origin;
pub use profile::Profile;
pub use progress::{BuildProgress, Stage};
pub use start::Base;
pub use toolchain::Toolchain;
