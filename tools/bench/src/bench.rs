//! What every part works with: the binary, the settings and a folder of its own.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::markers::{self, MarkedKernel};
use crate::options::{Options, Part};
use crate::process::{self, Process};
use crate::trapline::{Profile, Trapline};

/// How long past its own time limit a run may take before it counts as stuck.
pub const PATIENCE: Duration = Duration::from_secs(600);

pub struct Bench {
    pub trapline: Trapline,
    pub options: Options,
    /// Those that were given, and those that the parts need.
    kernels: BTreeMap<Profile, PathBuf>,
}

impl Bench {
    /// Builds the kernels that are needed and were not given, before anything is timed.
    pub fn prepare(options: Options) -> Result<Self> {
        let trapline = Trapline::beside_this_program()?;
        let (parts, mut kernels) = (options.parts(), BTreeMap::new());
        for (profile, given) in [
            (Profile::Reference, &options.kernel),
            (Profile::Fast, &options.fast_kernel),
            (Profile::Kasan, &options.kasan_kernel),
            (Profile::Kcsan, &options.kcsan_kernel),
            (MarkedKernel::Reference.profile(), &options.marked_kernel),
            (MarkedKernel::Wide.profile(), &options.marked_wide_kernel),
        ] {
            if let Some(kernel) = given {
                kernels.insert(profile, kernel.clone());
            } else if parts.iter().any(|part| part.profiles().contains(&profile)) {
                let built = match profile {
                    Profile::Marked(kernel) => markers::source::build(&trapline, &options, kernel),
                    _ => trapline.build_kernel(profile, None),
                };
                kernels.insert(profile, built?);
            }
        }
        Ok(Self {
            trapline,
            options,
            kernels,
        })
    }

    pub fn kernel(&self, profile: Profile) -> Result<&Path> {
        let kernel = self.kernels.get(&profile).map(PathBuf::as_path);
        kernel.with_context(|| format!("no part asked for the {} kernel", profile.name()))
    }

    /// The kernel as kept figures name it.
    pub fn kernel_name(&self, profile: Profile) -> Option<String> {
        Some(self.kernels.get(&profile)?.display().to_string())
    }

    pub fn folder(&self, part: Part) -> PathBuf {
        self.options.out.join(part.name())
    }

    pub fn campaign(&self, part: Part) -> PathBuf {
        self.folder(part).join("campaign")
    }

    /// Copies the campaign that `fuzz` made, so that no part sees what another did to it.
    pub fn copy_fuzzed_campaign(&self, part: Part) -> Result<PathBuf> {
        let copy = self.campaign(part);
        copy_folder(&self.campaign(Part::Fuzz), &copy)?;
        Ok(copy)
    }

    /// `kernel fuzz` on the kernel under test. Each `round` has a seed of its own, or a resumed
    /// campaign would generate the programs that it has already seen.
    pub fn fuzz(&self, campaign: &Path, round: u64) -> Result<Command> {
        let seed = self.options.seed.wrapping_add(round);
        let kernel = self.kernel(Profile::Reference)?;
        Ok(self.trapline.fuzz(campaign, kernel, seed))
    }

    pub fn start(&self, part: Part, command: &mut Command) -> Result<Process> {
        Process::start(command, &self.folder(part).join("trapline.log"))
    }

    /// Runs a command that should take about `time`, and returns its peak memory in megabytes.
    pub fn run(&self, part: Part, command: &mut Command, time: Duration) -> Result<f64> {
        let mut process = self.start(part, command)?;
        process.finish(time.saturating_add(PATIENCE))?;
        Ok(process.peak_megabytes())
    }

    /// Compiles C into a static program for a guest.
    pub fn compile(&self, part: Part, name: &str, source: &str) -> Result<PathBuf> {
        let program = self.folder(part).join(name);
        let file = program.with_extension("c");
        fs::write(&file, source)?;
        let mut command = process::command("cc");
        process::output(
            command
                .args(["-static", "-O2", "-o"])
                .arg(&program)
                .arg(&file),
        )?;
        Ok(program)
    }
}

/// Tells one build of a file from another.
pub fn fingerprint(path: &Path) -> Result<String> {
    let mut hasher = blake3::Hasher::new();
    fs::File::open(path)
        .and_then(|file| hasher.update_reader(file).map(drop))
        .with_context(|| format!("cannot read {}", path.display()))?;
    Ok(hasher.finalize().to_hex()[..16].to_owned())
}

pub fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    process::output(process::command("cp").args(["-R", "--"]).arg(from).arg(to)).map(drop)
}

pub fn remove_folder(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result.with_context(|| format!("cannot remove {}", folder.display())),
    }
}
