//! The `trapline` binary, driven through its command line as a user would.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use base::Error;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::markers::MarkedKernel;
use crate::process;
use crate::sources::parse_address;

/// A configuration of `kernel build`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Profile {
    Reference,
    Fast,
    Kasan,
    Kcsan,
    Marked(MarkedKernel),
}

impl Profile {
    pub fn name(self) -> String {
        let name = match self {
            Self::Marked(kernel) => format!("marked-{kernel:?}"),
            _ => format!("{self:?}"),
        };
        name.to_lowercase()
    }
}

/// The fields of `status --json` that the benchmark reads.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Status {
    pub corpus: u64,
    pub dormant: u64,
    pub findings: u64,
    pub coverage_seen: u64,
    pub coverage_corpus: u64,
    pub run: Run,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Run {
    pub seconds: f64,
    pub startup_seconds: f64,
    pub load_seconds: Option<f64>,
    pub executions: u64,
    pub calls: u64,
    pub calls_succeeded: u64,
    pub calls_blocked: u64,
    pub guest_restarts: u64,
    pub accelerator: String,
    pub executions_by_purpose: BTreeMap<String, u64>,
    pub seconds_by_purpose: BTreeMap<String, f64>,
    pub backlog: Backlog,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Backlog {
    pub triage: u64,
    pub minimise: u64,
    pub retriage: u64,
}

impl Run {
    pub fn retriage_executions(&self) -> Result<u64> {
        let executions = self.executions_by_purpose.get("retriage");
        executions
            .copied()
            .context("the status does not count retriage executions")
    }
}

/// `run.search` in the status.
#[derive(Deserialize)]
pub struct SearchStatus {
    #[serde(flatten)]
    pub switches: Switches,
    #[serde(default)]
    calls: BTreeMap<String, CallResults>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Switches {
    /// Those that are on.
    pub mechanisms: BTreeSet<String>,
    #[serde(default)]
    pub mechanisms_off: BTreeSet<String>,
    pub strategy: String,
    pub resource_typing: String,
    pub arch: String,
}

#[derive(Deserialize)]
struct CallResults {
    succeeded: u64,
    /// Program counters that only this call has reached.
    own_code: u64,
}

impl SearchStatus {
    /// The 64-bit variants that succeeded or reached code of their own.
    pub fn working_variants(&self) -> u64 {
        let calls = self.calls.iter().filter(|(name, _)| !name.ends_with("@32"));
        let working = calls.filter(|(_, call)| call.succeeded > 0 || call.own_code > 0);
        working.count() as u64
    }
}

#[derive(Deserialize)]
pub struct Finding {
    pub id: String,
    pub title: String,
    /// In seconds since 1970.
    pub first_seen: f64,
}

/// What a campaign holds, which is known even before its first run has reported.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct Counts {
    /// Dormant programs included.
    pub corpus: u64,
    pub findings: u64,
}

pub struct Trapline(PathBuf);

impl Trapline {
    pub fn beside_this_program() -> Result<Self> {
        let path = std::env::current_exe()?.with_file_name("trapline");
        ensure!(
            path.is_file(),
            Error::failed(format!("{} does not exist", path.display()))
                .help("run `make bench`, which builds it")
        );
        Ok(Self(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn command(&self, words: [&str; 2]) -> Command {
        let mut command = process::command(&self.0);
        command.args(words);
        command
    }

    /// Builds a kernel, with `fragment` on top if there is one.
    pub fn build_kernel(&self, profile: Profile, fragment: Option<&Path>) -> Result<PathBuf> {
        let mut command = self.build_command(profile);
        if let Some(fragment) = fragment {
            command.arg("--config").arg(fragment);
        }
        Self::built_kernel(&mut command)
    }

    pub fn build_command(&self, profile: Profile) -> Command {
        let mut command = self.command(["kernel", "build"]);
        command
            .args(["--profile", &profile.name()])
            .stderr(Stdio::inherit());
        command
    }

    /// Runs a [`Self::build_command`].
    pub fn built_kernel(command: &mut Command) -> Result<PathBuf> {
        let output = process::output(command)?;
        let folder = output
            .lines()
            .last()
            .context("`kernel build` printed no folder")?;
        Ok(folder.into())
    }

    /// `kernel fuzz`, emulated even where KVM works, since the peers and baselines are.
    pub fn fuzz(&self, campaign: &Path, kernel: &Path, seed: u64) -> Command {
        let mut command = self.command(["kernel", "fuzz"]);
        command.arg(campaign).arg("--kernel").arg(kernel);
        command.args(["--accel", "tcg", "--seed", &seed.to_string()]);
        // Its extra guest would take a core from the run that is being measured.
        command.args(["--repro-share", "0"]);
        command
    }

    pub fn status(&self, campaign: &Path) -> Result<Status> {
        self.json(&["status"], campaign)
    }

    pub fn search(&self, campaign: &Path) -> Result<SearchStatus> {
        let mut command = process::command(&self.0);
        command.arg("status").arg(campaign);
        let text = process::output(command.args(["--json", "--verbose"]))?;
        let status: serde_json::Value = serde_json::from_str(&text)?;
        SearchStatus::deserialize(&status["run"]["search"])
            .with_context(|| format!("cannot read `run.search` of {}", campaign.display()))
    }

    pub fn findings(&self, campaign: &Path) -> Result<Vec<Finding>> {
        self.json(&["findings"], campaign)
    }

    /// The program counters that the corpus claims.
    pub fn coverage(&self, campaign: &Path) -> Result<BTreeSet<u64>> {
        let mut command = process::command(&self.0);
        command.arg("cover").arg(campaign).args(["--format", "pcs"]);
        let text = process::output(&mut command)?;
        text.lines().map(parse_address).collect()
    }

    pub fn counts(&self, campaign: &Path) -> Result<Counts> {
        self.json(&["status"], campaign)
    }

    pub fn program_ids(&self, campaign: &Path) -> Result<BTreeSet<String>> {
        #[derive(Deserialize)]
        struct Listed {
            id: serde_json::Value,
        }
        let programs: Vec<Listed> = self.json(&["corpus", "list"], campaign)?;
        Ok(programs
            .iter()
            .map(|program| program.id.to_string())
            .collect())
    }

    pub fn json<T: DeserializeOwned>(&self, words: &[&str], campaign: &Path) -> Result<T> {
        let mut command = process::command(&self.0);
        let text = process::output(command.args(words).arg(campaign).arg("--json"))?;
        serde_json::from_str(&text)
            .with_context(|| format!("cannot read the output of {command:?}"))
    }
}
