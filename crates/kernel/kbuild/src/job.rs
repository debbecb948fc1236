//! One configuration of one source, with one compiler: its folder, and the steps that fill it.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use crate::build::BuildOptions;
use crate::cache::{self, IMAGE, STAMP, Workspace};
use crate::config::Config;
use crate::error::Error;
use crate::make::{self, Make};
use crate::profile::Profile;
use crate::progress::{BuildProgress, Stage};
use crate::start::Base;
use crate::toolchain::Toolchain;
use crate::{additions, canary, files, kconfig, seed};

/// Names what `.config` was made from, and was written when that was done.
const CONFIGURED: &str = "trapline.configured";
/// Each option whose value is not the one that the base gave it.
const CHANGES: &str = "trapline.changes";
/// A rough count of the files compiled for each option that is on.
const OBJECTS_PER_OPTION: u64 = 2;

#[derive(Clone)]
pub(crate) struct Job {
    profile: Profile,
    base: Option<Base>,
    /// What trapline asks for.
    own: Config,
    /// What the user asks for, on top of that.
    extra: Config,
    toolchain: Toolchain,
    compiler_version: String,
    /// The start of the names of the folders whose objects this build may be able to use.
    family: String,
    tree: PathBuf,
    pub(crate) folder: PathBuf,
}

/// The folder's name for a profile with no further options.
pub(crate) fn family(profile: Profile, base: Option<&Base>, toolchain: &Toolchain) -> String {
    let mut traits = toolchain.arguments();
    traits.extend(base.map(|base| base.family().to_owned()));
    match traits.join("\n").as_str() {
        "" => profile.to_string(),
        traits => format!("{profile}.{}", files::short_hash(traits.as_bytes())),
    }
}

impl Job {
    /// It fails if the compiler cannot build an x86-64 kernel.
    pub(crate) fn new(workspace: &Workspace, options: &BuildOptions) -> Result<Self, Error> {
        let (profile, base) = (options.profile, options.base.as_ref());
        let family = family(profile, base, &options.toolchain);
        let given = base.and_then(Base::options).map(|it| format!("{it}\n"));
        let name = match (given.unwrap_or_default() + &options.extra.to_string()).as_str() {
            "" => family.clone(),
            text => format!("{family}-{}", files::short_hash(text.as_bytes())),
        };
        Ok(Self {
            profile,
            base: base.cloned(),
            own: base.map_or_else(|| profile.options(), |_| additions::on_a_base(profile)),
            extra: options.extra.clone(),
            toolchain: options.toolchain.clone(),
            compiler_version: options.toolchain.version()?,
            family,
            tree: workspace.tree(),
            folder: workspace.build(&name),
        })
    }

    /// For a kernel that is to be kept, with more options and in the same folder.
    pub(crate) fn with(&self, more: &Config) -> Self {
        let mut job = self.clone();
        job.extra.apply(more);
        // Split debug information would stay behind, and be overwritten.
        job.extra.set("DEBUG_INFO_SPLIT", "n");
        job
    }

    /// What goes on top of the base, or of `make tinyconfig`.
    fn options(&self) -> Config {
        let mut options = self.own.clone();
        options.apply(&self.extra);
        options
    }

    /// All that decides the configuration, but for the source.
    fn recipe(&self) -> String {
        let mut recipe = self.options().to_string();
        if let Some(base) = &self.base {
            recipe += base.family();
            recipe.extend(base.options().map(Config::to_string));
        }
        recipe + &self.toolchain.arguments().join("\n") + &self.compiler_version
    }

    pub(crate) fn stamp(&self, source_version: &str) -> String {
        let canary = canary::FILES.map(|(_, text)| text).concat();
        let inputs = format!("{source_version}\n{}{canary}", self.recipe());
        blake3::hash(inputs.as_bytes()).to_string()
    }

    pub(crate) fn is_current(&self, source_version: &str) -> bool {
        cache::is_complete(&self.folder)
            && files::holds(&self.folder.join(STAMP), &self.stamp(source_version))
    }

    pub(crate) fn check_tools(&self) -> Result<(), Error> {
        make::check_tools(&self.toolchain, &env::var_os("PATH").unwrap_or_default())
    }

    pub(crate) fn run(
        &self,
        source_version: &str,
        progress: &mut dyn FnMut(BuildProgress),
    ) -> Result<(), Error> {
        let mut make = self.configure(progress)?;
        self.compile(&mut make, progress)?;
        files::update(
            &self.folder.join(STAMP),
            self.stamp(source_version).as_bytes(),
        )
    }

    /// Leaves `.config` in the folder, which is no complete build until it has been compiled.
    pub(crate) fn configure(&self, progress: &mut dyn FnMut(BuildProgress)) -> Result<Make, Error> {
        if !self.folder.exists()
            && let Some(nearest) = self.nearest_build()
        {
            progress(BuildProgress::at(Stage::Seeding));
            seed::copy_build(&nearest, &self.folder)?;
        }
        files::create_dir(&self.folder)?;
        files::remove(&self.folder.join(STAMP))?;
        let log = self.folder.join("build.log");
        let mut make = Make::new(self.tree.clone(), Some(&self.folder), log)?.with(&self.toolchain);

        let (marker, path) = (self.folder.join(CONFIGURED), self.folder.join(".config"));
        let made = || {
            let config = fs::read(&path).unwrap_or_default();
            files::short_hash(&[self.recipe().into_bytes(), config].concat())
        };
        let is_fresh = |time| kconfig::is_unchanged_since(time, &self.tree, &self.folder);
        let written = marker.metadata().and_then(|it| it.modified());
        if !(files::holds(&marker, &made()) && written.is_ok_and(is_fresh)) {
            progress(BuildProgress::at(Stage::Configuring));
            files::remove(&marker)?;
            self.write_config(&mut make, &path, progress)?;
            files::update(&marker, made().as_bytes())?;
        }
        self.warn_of_lost_options(progress)?;
        Ok(make)
    }

    /// The finished build of this family in which the fewest options differ from ours.
    fn nearest_build(&self) -> Option<PathBuf> {
        let mut wanted = (self.base.as_ref().and_then(Base::options).cloned()).unwrap_or_default();
        wanted.apply(&self.options());
        let entries = fs::read_dir(self.folder.parent()?).ok()?.flatten();
        let distances = entries.filter_map(|entry| {
            let (name, folder) = (entry.file_name().into_string().ok()?, entry.path());
            let is_kin = name.split('-').next() == Some(&self.family);
            // A copy that was interrupted may have the stamp of its source.
            if !is_kin || name.ends_with(".partial") || !cache::is_complete(&folder) {
                return None;
            }
            let built = Config::read(&folder.join(".config")).ok()?;
            let on = built.options().filter(|it| it.1 != "n").count();
            Some((wanted.differing_from(&built).len(), on, folder))
        });
        distances.min().map(|(.., folder)| folder)
    }

    /// Starting over each time costs no compiling: Kbuild tracks each option's value, not the file.
    fn write_config(
        &self,
        make: &mut Make,
        path: &Path,
        progress: &mut dyn FnMut(BuildProgress),
    ) -> Result<(), Error> {
        let target = match &self.base {
            None => "tinyconfig",
            Some(Base::Target(name)) => name,
            Some(Base::File { options, .. }) => {
                files::update(path, options.to_string().as_bytes())?;
                "olddefconfig"
            }
        };
        make.run(target, &mut |_| {})?;
        let start = Config::read(path)?;
        let mut config = start.clone();
        config.apply(&match self.base {
            Some(_) => additions::remedies(&start),
            None => additions::allocator(&start),
        });
        let search_path = env::var_os("PATH").unwrap_or_default();
        for obstacle in additions::obstacles(&start, &self.tree, &search_path) {
            config.set(obstacle.option, &obstacle.instead);
            progress(BuildProgress::note(&format!(
                "CONFIG_{} is set to {}, since {}",
                obstacle.option, obstacle.instead, obstacle.why
            )));
        }
        config.apply(&self.options());
        files::update(path, config.to_string().as_bytes())?;
        make.run("olddefconfig", &mut |_| {})?;
        match &self.base {
            Some(base) => self.tell_of_changes(base, &start, &Config::read(path)?, progress),
            None => Ok(()),
        }
    }

    fn tell_of_changes(
        &self,
        base: &Base,
        start: &Config,
        built: &Config,
        progress: &mut dyn FnMut(BuildProgress),
    ) -> Result<(), Error> {
        // Options that the additions have hidden are not in `built` at all.
        let mut all = Config::default();
        start.options().for_each(|(name, _)| all.set(name, "n"));
        all.apply(built);
        let (changes, list) = (all.differing_from(start), self.folder.join(CHANGES));
        let lines =
            (changes.iter()).map(|(name, new, old)| format!("CONFIG_{name}: {old} -> {new}\n"));
        files::update(&list, String::from_iter(lines).as_bytes())?;
        progress(BuildProgress::note(&format!(
            "the base is {base}; {} lists the {} options that differ from it",
            list.display(),
            changes.len()
        )));
        let modules = built.options().filter(|it| it.1 == "m").count();
        if modules > 0 {
            progress(BuildProgress::note(&format!(
                "{modules} options are modules, which guests load only if given to --module; \
                 set those that you want fuzzed to y"
            )));
        }
        Ok(())
    }

    pub(crate) fn warn_of_lost_options(
        &self,
        progress: &mut dyn FnMut(BuildProgress),
    ) -> Result<(), Error> {
        let (options, built) = (self.options(), Config::read(&self.folder.join(".config"))?);
        let lost = options.differing_from(&built);
        // Ours are written for one version of Linux. The user's may have a mistake in their name.
        let is_ours = |name: &&str| self.extra.options().all(|it| it.0 != *name);
        let ours = lost.iter().map(|it| it.0).filter(is_ours).collect();
        let unknown = kconfig::unknown(ours, &self.tree, &self.folder);
        for (name, wanted, value) in lost.iter().filter(|it| !unknown.contains(&it.0)) {
            let warning = base::with_help(
                format!("CONFIG_{name}={wanted} was asked for, but it came out as {value}"),
                "check its name, and what it depends on or is selected by, in Kconfig",
            );
            progress(BuildProgress {
                warning: Some(base::text::safe_lines(&warning)),
                ..BuildProgress::at(Stage::Configuring)
            });
        }
        Ok(())
    }

    /// About how many files a whole build compiles.
    fn objects(&self) -> Result<u64, Error> {
        if self.base.is_none() {
            return Ok(self.profile.objects());
        }
        let config = Config::read(&self.folder.join(".config"))?;
        let on = config.options().filter(|it| matches!(it.1, "y" | "m"));
        Ok(on.count() as u64 * OBJECTS_PER_OPTION)
    }

    fn compile(
        &self,
        make: &mut Make,
        progress: &mut dyn FnMut(BuildProgress),
    ) -> Result<(), Error> {
        let mut now = BuildProgress {
            total: self.objects()?,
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
