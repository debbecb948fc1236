//! What every part works with: the binary, the settings and a folder of its own.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::options::{Options, Part};
use crate::process::{self, Process};
use crate::trapline::Trapline;

/// How long past its own time limit a run may take before it counts as stuck.
pub const PATIENCE: Duration = Duration::from_secs(600);

pub struct Bench {
    pub trapline: Trapline,
    pub kernel: PathBuf,
    pub options: Options,
}

impl Bench {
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
    pub fn fuzz(&self, campaign: &Path, round: u64) -> Command {
        self.trapline.fuzz(
            campaign,
            &self.kernel,
            self.options.seed.wrapping_add(round),
        )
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

pub fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    process::output(process::command("cp").args(["-R", "--"]).arg(from).arg(to)).map(drop)
}

pub fn remove_folder(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result.with_context(|| format!("cannot remove {}", folder.display())),
    }
}
