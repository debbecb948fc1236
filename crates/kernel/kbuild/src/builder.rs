//! Builds one revision of a tree after another in the same folders, so that each costs only what
//! differs from the last.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use base::Kind;

use crate::build::BuildOptions;
use crate::cache::{self, Workspace};
use crate::config::Config;
use crate::error::{Context, Error};
use crate::files;
use crate::git::{Change, ChangeOptions, Repository, Revision, Store};
use crate::job::Job;
use crate::kept::Kept;
use crate::needs::{Needs, Unbuilt};
use crate::origin::Origin;
use crate::progress::{BuildProgress, Stage};
use crate::source::Source;

/// The cause of an error that is the source's own fault.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct DoesNotBuild(String);

/// It keeps other builders of the same tree waiting for as long as it lives.
///
/// As with [`crate::build`], callers must leave SIGINT fatal while it builds.
pub struct Builder {
    source: Repository,
    options: BuildOptions,
    workspace: Workspace,
    job: Job,
    store: Store,
    /// The tree that the copy of the source is known to be at.
    checked_out: Option<String>,
    _lock: File,
}

/// The new side of a change.
pub struct BuiltChange {
    pub kernel: Kept,
    /// What was turned on for its sake. The base is to be built with these too.
    pub options: Config,
    pub unbuilt: Vec<Unbuilt>,
    /// The loadable modules that hold changed files.
    pub modules: Vec<PathBuf>,
}

type Progress<'p> = &'p mut dyn FnMut(BuildProgress);

impl Builder {
    /// Its kernels have no canary. `options.source` is not looked at.
    pub fn open(
        source: &Repository,
        options: &BuildOptions,
        progress: Progress,
    ) -> Result<Self, Error> {
        Self::open_in(&cache::cache_dir()?, source, options, progress)
    }

    pub(crate) fn open_in(
        cache: &Path,
        source: &Repository,
        options: &BuildOptions,
        progress: Progress,
    ) -> Result<Self, Error> {
        // Apart from that of `kernel build`, whose kernel must not change under a campaign.
        let name = Source::Tree(source.tree.clone()).name() + "-git";
        let workspace = Workspace::new(cache, &name);
        let job = Job::new(&workspace, options)?;
        let lock = workspace.lock(|| progress(BuildProgress::at(Stage::Waiting)))?;
        Ok(Self {
            source: source.clone(),
            options: options.clone(),
            store: Store::open(source, &workspace)?,
            workspace,
            job,
            checked_out: None,
            _lock: lock,
        })
    }

    pub fn change(&self, options: &ChangeOptions) -> Result<Change, Error> {
        let mut options = options.clone();
        let cache = self.workspace.dir.ancestors().nth(2);
        options.left_out.extend(cache.map(Path::to_owned));
        self.store.change(&options)
    }

    /// `extra` goes on top of the builder's own options. The kernel's source, as
    /// [`crate::Kernel::headers`] gives it, is right until the next call.
    pub fn build(
        &mut self,
        revision: &Revision,
        extra: &Config,
        progress: Progress,
    ) -> Result<Kept, Error> {
        self.check_out(revision, progress)?;
        let job = self.job.with(extra);
        let kept = Kept::at(&self.workspace, &job.stamp(&revision.tree));
        if !kept.renew() {
            job.check_tools()?;
            job.run(&revision.tree, progress).map_err(blamed)?;
            kept.fill(&job.folder, extra)?;
        }
        let origin = Some(revision.origin.clone());
        Origin::record(origin, &self.source.tree, &kept.folder)?;
        Ok(kept)
    }

    /// A kept kernel costs no make, so make's folder may hold the generated headers of another.
    pub fn restore_headers(
        &mut self,
        revision: &Revision,
        extra: &Config,
        progress: Progress,
    ) -> Result<(), Error> {
        self.check_out(revision, progress)?;
        let job = self.job.with(extra);
        match job.is_current(&revision.tree) {
            true => Ok(()),
            false => job.run(&revision.tree, progress).map_err(blamed),
        }
    }

    /// Builds the new side, with the options that its files and lines need.
    pub fn build_change(
        &mut self,
        change: &Change,
        progress: Progress,
    ) -> Result<BuiltChange, Error> {
        self.check_out(&change.head, progress)?;
        let tree = self.workspace.tree();
        let needs = Needs::of(&tree, &change.files, &|it| self.store.c_files_with(it))?;
        let options = self.options_for(&needs, progress)?;
        let kernel = self.build(&change.head, &options, progress)?;
        let config = Config::read(&kernel.folder.join(".config"))?;
        Ok(BuiltChange {
            unbuilt: needs.unbuilt(&config, &self.job.folder),
            modules: kernel.modules_with(&change.files),
            kernel,
            options,
        })
    }

    fn check_out(&mut self, revision: &Revision, progress: Progress) -> Result<(), Error> {
        if self.checked_out.take().as_ref() != Some(&revision.tree) {
            progress(BuildProgress::at(Stage::Mirroring));
            self.store.check_out(&revision.tree)?;
        }
        self.checked_out = Some(revision.tree.clone());
        Ok(())
    }

    /// Kconfig has the last word: what it does not take is left out, and so is whatever would
    /// cost the kernel one of the profile's options, such as a sanitizer.
    fn options_for(&self, needs: &Needs, progress: Progress) -> Result<Config, Error> {
        let plain = self.configured(&Config::default(), progress)?;
        let refused = self.options.extra.options().filter(|it| it.1 == "n");
        let plans = needs.plans(&plain, &Vec::from_iter(refused.map(|it| it.0)));
        let mut asked = self.options.profile.options();
        asked.apply(&self.options.extra);
        let mut taken = |names: &[String]| {
            let mut options = Config::default();
            names.iter().for_each(|name| options.set(name, "y"));
            let outcome = self.configured(&options, progress)?;
            let is_lost = |name| plain.is_built_in(name) && !outcome.is_built_in(name);
            let mut taken = Config::default();
            for name in names.iter().filter(|it| outcome.value(it) != "n") {
                taken.set(name, outcome.value(name));
            }
            Ok::<_, Error>((!asked.options().any(|it| is_lost(it.0))).then_some(taken))
        };
        if let Some(all) = taken(&plans.concat())? {
            return Ok(all);
        }
        let (mut names, mut options) = (Vec::new(), Config::default());
        for plan in plans {
            let more = [names.clone(), plan].concat();
            if let Some(harmless) = taken(&more)? {
                (names, options) = (more, harmless);
            }
        }
        Ok(options)
    }

    /// What Kconfig makes of these options. That takes seconds, and so is remembered.
    fn configured(&self, extra: &Config, progress: Progress) -> Result<Config, Error> {
        let job = self.job.with(extra);
        let stamp = job.stamp(&self.store.kconfig_version()?);
        let folder = self.workspace.dir.join("configurations");
        let path = folder.join(files::short_hash(stamp.as_bytes()));
        if !path.exists() {
            job.check_tools()?;
            // A trial's options are not the user's, and neither are warnings about them.
            let mut quiet = |it: BuildProgress| progress(BuildProgress::at(it.stage));
            job.configure(&mut quiet).map_err(blamed)?;
            let made = job.folder.join(".config");
            files::create_dir(&folder)?;
            files::update(&path, &fs::read(&made).cannot("read", &made)?)?;
        }
        Config::read(&path)
    }
}

pub(crate) fn blamed(error: Error) -> Error {
    let text = error.to_string();
    let is_machine_at_fault = ["No space left", "Killed", "apt-get install"];
    match text.starts_with("`make ") && !is_machine_at_fault.iter().any(|it| text.contains(it)) {
        true => Error::of(Kind::Failed, DoesNotBuild(text)),
        false => error,
    }
}
