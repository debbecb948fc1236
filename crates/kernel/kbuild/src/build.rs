//! The steps of a build, from options to a finished folder.

use std::env;
use std::path::{Path, PathBuf};

use crate::cache::{self, IMAGE, STAMP, Workspace};
use crate::config::Config;
use crate::error::Error;
use crate::make::{self, Make};
use crate::profile::Profile;
use crate::progress::{BuildProgress, Stage};
use crate::source::Source;
use crate::{canary, files, seed};

#[derive(Clone, Debug, Default)]
pub struct BuildOptions {
    /// A tree or a tarball. The default is the tarball of Debian's linux-source-6.12.
    pub source: Option<PathBuf>,
    pub profile: Profile,
    /// Applied in order, after the profile's options.
    pub fragments: Vec<PathBuf>,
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
    let mut extra = Config::default();
    for fragment in &options.fragments {
        extra.apply(&Config::read(fragment)?);
    }
    let source = Source::open(options.source.as_deref())?;
    // The canary is linked in by an edit to the copy of the source, so that copy is not shared.
    let suffix = if options.profile.has_canary() {
        ""
    } else {
        "-plain"
    };
    let workspace = Workspace::new(cache, &(source.name() + suffix));
    let job = Job::new(&workspace, options.profile, &extra);

    // Checked before taking the lock, which a build of another profile may hold for minutes.
    if let Source::Tarball { version, .. } = &source
        && job.is_current(version)
    {
        job.warn_of_lost_options(progress)?;
        return Ok(job.folder);
    }

    make::check_tools(&env::var_os("PATH").unwrap_or_default())?;
    let _lock = workspace.lock(|| progress(BuildProgress::at(Stage::Waiting)))?;
    let version = source.sync(&workspace, progress)?;
    if options.profile.has_canary() {
        canary::install(&workspace.tree())?;
    }
    if job.is_current(&version) {
        job.warn_of_lost_options(progress)?;
    } else {
        job.run(&workspace, &version, progress)?;
    }
    Ok(job.folder)
}

/// One configuration of one source.
struct Job {
    profile: Profile,
    options: Config,
    folder: PathBuf,
}

impl Job {
    fn new(workspace: &Workspace, profile: Profile, extra: &Config) -> Self {
        let mut options = profile.options();
        options.apply(extra);
        let name = match extra.to_string().as_str() {
            "" => profile.to_string(),
            extra => format!("{profile}-{}", files::short_hash(extra.as_bytes())),
        };
        Self {
            profile,
            options,
            folder: workspace.build(&name),
        }
    }

    fn stamp(&self, source_version: &str) -> String {
        let canary = canary::FILES.map(|(_, text)| text).concat();
        let inputs = format!("{source_version}\n{}{canary}", self.options);
        blake3::hash(inputs.as_bytes()).to_string()
    }

    fn is_current(&self, source_version: &str) -> bool {
        cache::is_complete(&self.folder)
            && files::holds(&self.folder.join(STAMP), &self.stamp(source_version))
    }

    fn run(
        &self,
        workspace: &Workspace,
        source_version: &str,
        progress: &mut dyn FnMut(BuildProgress),
    ) -> Result<(), Error> {
        let plain = workspace.build(self.profile.as_str());
        if !self.folder.exists() && cache::is_complete(&plain) {
            progress(BuildProgress::at(Stage::Seeding));
            seed::copy_build(&plain, &self.folder)?;
        }
        files::create_dir(&self.folder)?;
        files::remove(&self.folder.join(STAMP))?;
        let mut make = Make::new(
            workspace.tree(),
            Some(&self.folder),
            self.folder.join("build.log"),
        )?;
        self.configure(&mut make, progress)?;
        self.compile(&mut make, progress)?;
        files::update(
            &self.folder.join(STAMP),
            self.stamp(source_version).as_bytes(),
        )
    }

    /// Starting over each time costs no compiling: Kbuild tracks each option's value, not the file.
    fn configure(
        &self,
        make: &mut Make,
        progress: &mut dyn FnMut(BuildProgress),
    ) -> Result<(), Error> {
        progress(BuildProgress::at(Stage::Configuring));
        make.run("tinyconfig", &mut |_| {})?;
        let path = self.folder.join(".config");
        let mut config = Config::read(&path)?;
        config.apply(&self.options);
        files::update(&path, config.to_string().as_bytes())?;
        make.run("olddefconfig", &mut |_| {})?;
        self.warn_of_lost_options(progress)
    }

    fn warn_of_lost_options(&self, progress: &mut dyn FnMut(BuildProgress)) -> Result<(), Error> {
        for lost in self
            .options
            .lost_in(&Config::read(&self.folder.join(".config"))?)
        {
            progress(BuildProgress {
                warning: Some(base::text::safe_lines(&lost)),
                ..BuildProgress::at(Stage::Configuring)
            });
        }
        Ok(())
    }

    fn compile(
        &self,
        make: &mut Make,
        progress: &mut dyn FnMut(BuildProgress),
    ) -> Result<(), Error> {
        let mut now = BuildProgress {
            total: self.profile.objects(),
            ..BuildProgress::at(Stage::Compiling)
        };
        progress(now.clone());
        make.run("all", &mut |line| {
            if make::is_compile_line(line) {
                now.done += 1;
                now.total = now.total.max(now.done);
            } else if line.split_whitespace().eq(["AR", "vmlinux.a"]) {
                now.stage = Stage::Linking;
            } else {
                return;
            }
            progress(now.clone());
        })?;
        if self.folder.join(IMAGE).is_file() {
            return Ok(());
        }
        Err(Error::failed(format!(
            "make succeeded, but left no {IMAGE} in {}",
            self.folder.display()
        ))
        .help("see build.log there; the source must be Linux with x86 support"))
    }
}
