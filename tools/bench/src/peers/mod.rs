//! Other fuzzers, measured beside trapline. Generated calls run only inside a guest.

pub mod baseline;
pub mod envfuzz;
mod guest;
pub mod syzkaller;
pub mod trinity;

use crate::options::Options;

/// Refuses a peer's folder that lacks its binaries.
pub fn check_builds(options: &Options) -> anyhow::Result<()> {
    if let Some(folder) = &options.syzkaller {
        syzkaller::binaries(folder)?;
    }
    (options.envfuzz.as_deref()).map_or(Ok(()), envfuzz::check_build)
}
