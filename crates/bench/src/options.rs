//! The command line.

use std::path::{self, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};

/// Measures trapline against its targets and its peers, and prints a Markdown table.
#[derive(Debug, Parser)]
pub struct Options {
    /// A build folder or a bzImage [default: builds the reference kernel]
    #[arg(long, value_name = "K")]
    pub kernel: Option<PathBuf>,
    /// The kernel with one option changed, for `rebuild` [default: builds one]
    #[arg(long, value_name = "K")]
    pub changed_kernel: Option<PathBuf>,
    /// How long each fuzzer runs
    #[arg(long, default_value = "10m", value_parser = parse_time)]
    pub time: Duration,
    /// Measures only these parts, and `fuzz` if they need its campaign
    #[arg(long, value_name = "PARTS", value_delimiter = ',')]
    pub only: Vec<Part>,
    /// Where figures and logs go; a part that is finished there is not measured again
    #[arg(long, value_name = "DIR", default_value = "target/bench")]
    pub out: PathBuf,
    /// Measures finished parts again
    #[arg(long)]
    pub fresh: bool,
    /// Seeds trapline, the moments of the kills and the generated corpora
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub seed: u64,
    /// How many times `kills` kills the fuzzer
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = clap::value_parser!(u64).range(1..))]
    pub kills: u64,
    /// A syzkaller folder that holds bin/syz-manager and bin/linux_amd64/syz-executor
    ///
    /// The manager is run with the VM type "none". Commit 475a4c20 panics with that type unless it
    /// is built not to start its reproduction loop when it has none.
    #[arg(long, value_name = "DIR")]
    pub syzkaller: Option<PathBuf>,
    /// A Trinity binary, which is run only inside a guest
    #[arg(long, value_name = "BINARY")]
    pub trinity: Option<PathBuf>,
}

/// The parts, in the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Part {
    /// Speed, coverage, start-up and memory, from an empty corpus
    Fuzz,
    /// The same with two guests
    Jobs,
    /// One fixed program in a loop, in the same guest
    Bare,
    /// syzkaller on the same kernel
    Syzkaller,
    /// Trinity on the same kernel
    Trinity,
    /// How much of the claimed coverage comes back
    Audit,
    /// Ten restarts in a row
    Restarts,
    /// How much coverage comes back on another build
    Rebuild,
    /// Recording a program, against running it; needs no kernel
    Record,
    /// `kill -9` at random moments
    Kills,
    /// Opening corpora of 20,000 and 200,000 programs
    Scale,
}

impl Part {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn needs_fuzzed_campaign(self) -> bool {
        matches!(self, Self::Audit | Self::Restarts | Self::Rebuild)
    }
}

impl Options {
    /// Refuses at once what would otherwise fail an hour in, and makes every path absolute.
    pub fn checked(mut self) -> Result<Self> {
        for (flag, path) in [
            ("--kernel", &mut self.kernel),
            ("--changed-kernel", &mut self.changed_kernel),
            ("--syzkaller", &mut self.syzkaller),
            ("--trinity", &mut self.trinity),
        ] {
            if let Some(path) = path {
                *path = path
                    .canonicalize()
                    .with_context(|| format!("{flag} {}", path.display()))?;
            }
        }
        if let Some(folder) = &self.syzkaller {
            crate::peers::syzkaller::binaries(folder)?;
        }
        for &part in &self.only {
            let name = part.name();
            ensure!(
                self.can_measure(part),
                "the part `{name}` needs that peer's binaries\n  help: pass --{name}"
            );
        }
        self.out = path::absolute(&self.out).context("--out")?;
        Ok(self)
    }

    /// The parts that were asked for, in the order in which they run.
    pub fn parts(&self) -> Vec<Part> {
        let wanted = |part: &Part| self.only.is_empty() || self.only.contains(part);
        let all = Part::value_variants().iter().copied();
        all.filter(wanted)
            .filter(|&part| self.can_measure(part))
            .collect()
    }

    fn can_measure(&self, part: Part) -> bool {
        match part {
            Part::Syzkaller => self.syzkaller.is_some(),
            Part::Trinity => self.trinity.is_some(),
            _ => true,
        }
    }
}

fn parse_time(text: &str) -> Result<Duration> {
    let seconds = humantime::parse_duration(text)?.as_secs();
    ensure!(
        (1..=7 * 24 * 3600).contains(&seconds),
        "give from one second to a week"
    );
    Ok(Duration::from_secs(seconds))
}
