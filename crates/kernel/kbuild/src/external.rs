//! Builds modules whose source is outside Linux.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::builder::blamed;
use crate::error::Error;
use crate::kernel::Kernel;
use crate::make::Make;
use crate::toolchain::Toolchain;

/// Builds in `folder` itself, and returns the modules that are there then. A failure that is the
/// source's own fault has a [`crate::DoesNotBuild`] for its cause.
pub fn build_modules(
    kernel: &Kernel,
    folder: &Path,
    toolchain: &Toolchain,
) -> Result<Vec<PathBuf>, Error> {
    let (_, build) = kernel.headers().ok_or_else(|| {
        Error::bad_input(format!(
            "{} has no headers beside it",
            kernel.image.display()
        ))
        .help("modules are built against a kernel's build folder")
    })?;
    let make = Make::new(build, None, folder.join("build.log"))?.with(toolchain);
    let mut make = make.setting(format!("M={}", folder.display()));
    make.run("modules", &mut |_| {}).map_err(blamed)?;
    let paths = WalkDir::new(folder)
        .into_iter()
        .flatten()
        .map(|it| it.into_path());
    Ok(paths
        .filter(|it| it.extension().is_some_and(|it| it == "ko"))
        .collect())
}
