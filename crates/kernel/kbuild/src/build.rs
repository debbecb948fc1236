//! The steps of a build, from options to a finished folder.

use std::path::{Path, PathBuf};

use crate::cache::{self, DEFAULT_SOURCE, Workspace};
use crate::canary;
use crate::config::Config;
use crate::error::Error;
use crate::job::Job;
use crate::profile::Profile;
use crate::progress::{BuildProgress, Stage};
use crate::source::Source;
use crate::start::Base;
use crate::toolchain::Toolchain;

#[derive(Clone, Debug, Default)]
pub struct BuildOptions {
    /// A tree or a tarball. The default is the tarball of Debian's linux-source-6.12.
    pub source: Option<PathBuf>,
    pub profile: Profile,
    /// With one, the profile gives only its detectors.
    pub base: Option<Base>,
    /// Applied last.
    pub extra: Config,
    pub toolchain: Toolchain,
}

impl BuildOptions {
    /// The profile for a user who names none: whoever brings a source wants its bugs found.
    pub fn usual_profile(&self) -> Profile {
        let is_default = |source: Source| source.name() == DEFAULT_SOURCE;
        let is_own = (self.source.as_deref())
            .is_some_and(|path| !Source::open(Some(path)).is_ok_and(is_default));
        let mut given = (self.base.as_ref().and_then(Base::options).cloned()).unwrap_or_default();
        given.apply(&self.extra);
        // KASAN would turn these off.
        let has_other_sanitiser = given.is_built_in("KCSAN") || given.is_built_in("KMSAN");
        if is_own && !has_other_sanitiser {
            Profile::Kasan
        } else {
            Profile::Fast
        }
    }
}

/// Builds a kernel, or finds it built, and returns its folder.
///
/// The programs that it starts end when this process does. It does not watch for signals, so
/// callers must leave SIGINT fatal while it runs.
pub fn build(
    options: &BuildOptions,
    progress: &mut dyn FnMut(BuildProgress),
) -> Result<PathBuf, Error> {
    build_in(&cache::cache_dir()?, options, progress)
}

pub(crate) fn build_in(
    cache: &Path,
    options: &BuildOptions,
    progress: &mut dyn FnMut(BuildProgress),
) -> Result<PathBuf, Error> {
    let source = Source::open(options.source.as_deref())?;
    // The canary is linked in by an edit to the copy of the source, so that copy is not shared.
    let suffix = if options.profile.has_canary() {
        ""
    } else {
        "-plain"
    };
    let workspace = Workspace::new(cache, &(source.name() + suffix));
    let job = Job::new(&workspace, options)?;

    // Checked before taking the lock, which a build of another profile may hold for minutes.
    if let Source::Tarball { version, .. } = &source
        && job.is_current(version)
    {
        job.warn_of_lost_options(progress)?;
        return Ok(job.folder);
    }

    job.check_tools()?;
    let _lock = workspace.lock(|| progress(BuildProgress::at(Stage::Waiting)))?;
    let version = source.sync(&workspace, progress)?;
    if options.profile.has_canary() {
        canary::install(&workspace.tree())?;
    }
    if job.is_current(&version) {
        job.warn_of_lost_options(progress)?;
    } else {
        job.run(&version, progress)?;
    }
    source.record_origin(&job.folder)?;
    Ok(job.folder)
}
