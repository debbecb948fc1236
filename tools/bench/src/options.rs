//! The command line.

use std::path::{self, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base::Error;
use clap::{Parser, ValueEnum};

use crate::bugs::PROGRAMS;
use crate::markers::MarkedKernel;
use crate::subjects::Subject;
use crate::text::value_name;
use crate::trapline::Profile;

/// Measures trapline against its targets and its peers, and prints Markdown tables.
#[derive(Debug, Parser)]
pub struct Options {
    /// A build folder or a bzImage [default: builds the reference kernel]
    #[arg(long, value_name = "K")]
    pub kernel: Option<PathBuf>,
    /// The kernel with one option changed, for `rebuild` [default: builds one]
    #[arg(long, value_name = "K")]
    pub changed_kernel: Option<PathBuf>,
    /// The kernel for `known-bug`, `focus`, `canary` and `soak-kernel` [default: builds the `fast` profile]
    #[arg(long, value_name = "K")]
    pub fast_kernel: Option<PathBuf>,
    /// The kernel for the canary's use after free and leak [default: builds the `kasan` profile]
    #[arg(long, value_name = "K")]
    pub kasan_kernel: Option<PathBuf>,
    /// The kernel for the canary's data race [default: builds the `kcsan` profile]
    #[arg(long, value_name = "K")]
    pub kcsan_kernel: Option<PathBuf>,
    /// The kernel for `markers` and `ablation` [default: builds the `reference` profile with the markers]
    #[arg(long, value_name = "K")]
    pub marked_kernel: Option<PathBuf>,
    /// The kernel for `markers-wide` [default: builds the wide kernel with the markers]
    #[arg(long, value_name = "K")]
    pub marked_wide_kernel: Option<PathBuf>,
    /// The Linux 6.12 that is copied to get the markers
    #[arg(
        long,
        value_name = "TREE|TARBALL",
        default_value = "/usr/src/linux-source-6.12.tar.xz"
    )]
    pub linux: PathBuf,
    /// Also shows the markers that the search must not be tuned on
    #[arg(long)]
    pub held_out: bool,
    /// Adds a setting to `markers` and `markers-wide`: flags of `kernel fuzz`, in one argument
    #[arg(long = "try", value_name = "FLAGS", allow_hyphen_values = true)]
    pub try_flags: Vec<String>,
    /// How long each fuzzer runs
    #[arg(long, default_value = "10m", value_parser = parse_time)]
    pub time: Duration,
    /// How long each run of `ablation` and `focus` is
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = parse_time)]
    pub short_time: Duration,
    /// How long each of the two runs of `known-bug` is
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = parse_time)]
    pub known_bug_time: Duration,
    /// How long syzkaller runs in `syzkaller-long`
    #[arg(long, value_name = "TIME", default_value = "60m", value_parser = parse_time)]
    pub syzkaller_time: Duration,
    /// Measures only these parts, and `fuzz` if they need its campaign
    #[arg(long, value_name = "PARTS", value_delimiter = ',')]
    pub only: Vec<Part>,
    /// Where figures and logs go; a part that is finished there is not measured again
    #[arg(long, value_name = "DIR", default_value = "target/bench")]
    pub out: PathBuf,
    /// Measures finished parts and runs again
    #[arg(long)]
    pub fresh: bool,
    /// Seeds trapline, the moments of the kills and the generated corpora
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub seed: u64,
    /// How many seeds `depth`, `engines`, `ablation`, `focus`, `canary` and the markers use, counting up from --seed
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..=100))]
    pub seeds: u16,
    /// How many runs of those parts, or of `env` or `repro`, go on side by side
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    pub at_once: u16,
    /// Measures only these rows of `ablation`, and the default: mechanisms of `kernel fuzz --with`, `baseline`, `strategy`, `resource-typing` or `arch`
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub ablate: Vec<String>,
    /// Measures only these bugs in `repro`, by the names of the canary's programs
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = PROGRAMS.map(|it| it.0))]
    pub repro_bugs: Vec<String>,
    /// The folder or file of the kernel's tree that `focus` steers towards
    #[arg(long, value_name = "PATH", default_value = "io_uring", value_parser = parse_tree_path)]
    pub focus_on: String,
    /// How many times `kills` kills the fuzzer
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = clap::value_parser!(u64).range(1..))]
    pub kills: u64,
    /// How long `env` runs each program with restore, and with `--blackbox`
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = parse_time)]
    pub env_time: Duration,
    /// How long `env` runs each program with fork, and under EnvFuzz
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = parse_time)]
    pub env_speed_time: Duration,
    /// How long each run of `env-jobs` is
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_time)]
    pub env_jobs_time: Duration,
    /// How long the run of `env-memory` is
    #[arg(long, value_name = "TIME", default_value = "30m", value_parser = parse_time)]
    pub env_memory_time: Duration,
    /// How long the runs of `soak-kernel` and `soak-env` are
    #[arg(long, value_name = "TIME", default_value = "60m", value_parser = parse_time)]
    pub soak_time: Duration,
    /// The program of `env-memory` and `soak-env`
    #[arg(long, value_name = "NAME", default_value = "redis-server")]
    pub env_memory_program: Subject,
    /// Measures only these programs in `env` and `env-jobs`
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    env_programs: Vec<Subject>,
    /// The folder in which EnvFuzz was built, for `env`
    ///
    /// Commit f354cd3 mutates no accepted connection unless it is built to.
    #[arg(long, value_name = "DIR")]
    pub envfuzz: Option<PathBuf>,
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

/// The parts, in the order in which they run. Those from `depth` on share one queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Part {
    /// Speed, coverage, start-up and memory, from an empty corpus
    Fuzz,
    /// The same with two guests
    Jobs,
    /// The search alone, against made-up guests that answer at once; needs no kernel
    Host,
    /// One fixed program in a loop, in the same guest
    Bare,
    /// syzkaller for --syzkaller-time, which gives the figures of `syzkaller` on the way
    SyzkallerLong,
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
    /// Speed with the canary's easiest bug enabled, against speed without it
    KnownBug,
    /// A reproducer for each planted bug: its length, and how often it and its C fire
    Repro,
    /// Recording a program, against running it; needs no kernel
    Record,
    /// Fuzzing a recording: speed, coverage and emulation; needs no kernel
    Env,
    /// The same with two jobs, against one
    EnvJobs,
    /// Its memory over a long run
    EnvMemory,
    /// `kill -9` at random moments
    Kills,
    /// Opening corpora of 20,000 and 200,000 programs
    Scale,
    /// The dashboard of 200,000 programs: its pages, and the cost of an open one
    Dashboard,
    /// A long `kernel fuzz` whose guests are killed at random; only if --only names it
    SoakKernel,
    /// The same for `env fuzz` and its workers
    SoakEnv,
    /// Coverage and speed with `--arch 64`, against the peers
    Depth,
    /// The same on syzkaller's descriptions alone
    Engines,
    /// Each mechanism of the search, turned the other way from its default
    Ablation,
    /// Coverage of one subsystem, with and without `--focus`
    Focus,
    /// How soon each planted bug is found
    Canary,
    /// How soon each marker of the reference kernel is reached, against uniform choice
    Markers,
    /// The same on the wide kernel; only if --only names it
    MarkersWide,
}

impl Part {
    pub fn name(self) -> String {
        value_name(self)
    }

    pub fn is_seeded(self) -> bool {
        matches!(
            self,
            Self::Depth
                | Self::Engines
                | Self::Ablation
                | Self::Focus
                | Self::Canary
                | Self::Markers
                | Self::MarkersWide
        )
    }

    pub fn is_soak(self) -> bool {
        matches!(self, Self::SoakKernel | Self::SoakEnv)
    }

    pub fn is_env(self) -> bool {
        matches!(self, Self::Env | Self::EnvJobs | Self::EnvMemory)
    }

    /// The peer that it needs, by the name of that peer's flag.
    pub fn peer(self) -> Option<&'static str> {
        match self {
            Self::SyzkallerLong | Self::Syzkaller | Self::Engines => Some("syzkaller"),
            Self::Trinity => Some("trinity"),
            _ => None,
        }
    }

    pub fn profiles(self) -> &'static [Profile] {
        match self {
            Self::KnownBug | Self::SoakKernel | Self::Focus => &[Profile::Fast],
            Self::Ablation | Self::Markers => &[Profile::Marked(MarkedKernel::Reference)],
            Self::MarkersWide => &[Profile::Marked(MarkedKernel::Wide)],
            Self::Canary | Self::Repro => &[Profile::Fast, Profile::Kasan, Profile::Kcsan],
            Self::Host
            | Self::Record
            | Self::Env
            | Self::EnvJobs
            | Self::EnvMemory
            | Self::SoakEnv => &[],
            _ => &[Profile::Reference],
        }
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
            ("--fast-kernel", &mut self.fast_kernel),
            ("--kasan-kernel", &mut self.kasan_kernel),
            ("--kcsan-kernel", &mut self.kcsan_kernel),
            ("--marked-kernel", &mut self.marked_kernel),
            ("--marked-wide-kernel", &mut self.marked_wide_kernel),
            ("--syzkaller", &mut self.syzkaller),
            ("--envfuzz", &mut self.envfuzz),
            ("--trinity", &mut self.trinity),
        ] {
            if let Some(path) = path {
                *path = path
                    .canonicalize()
                    .with_context(|| format!("{flag} {}", path.display()))?;
            }
        }
        for &part in &self.only {
            let (name, peer) = (part.name(), part.peer().unwrap_or_default());
            ensure!(
                self.can_measure(part),
                Error::failed(format!("the part `{name}` needs that peer's binaries"))
                    .help(format!("pass --{peer}"))
            );
        }
        self.out = path::absolute(&self.out).context("--out")?;
        self.linux = path::absolute(&self.linux).context("--linux")?;
        Ok(self)
    }

    /// The parts that were asked for, in the order in which they run.
    pub fn parts(&self) -> Vec<Part> {
        let is_usual = |part: Part| !part.is_soak() && part != Part::MarkersWide;
        let wanted =
            |&part: &Part| self.only.contains(&part) || self.only.is_empty() && is_usual(part);
        let all = Part::value_variants().iter().copied();
        all.filter(wanted)
            .filter(|&part| self.can_measure(part))
            .collect()
    }

    pub fn env_programs(&self) -> Vec<Subject> {
        let mut all = Subject::value_variants().to_vec();
        all.retain(|it| self.env_programs.is_empty() || self.env_programs.contains(it));
        all
    }

    pub fn each_seed(&self) -> impl Iterator<Item = u64> {
        (0..self.seeds).map(|step| self.seed.wrapping_add(step.into()))
    }

    fn can_measure(&self, part: Part) -> bool {
        match part {
            Part::SyzkallerLong | Part::Syzkaller | Part::Engines => self.syzkaller.is_some(),
            Part::Trinity => self.trinity.is_some(),
            _ => true,
        }
    }
}

fn parse_tree_path(text: &str) -> Result<String> {
    let path = text.trim_end_matches('/');
    let is_plain = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
    };
    ensure!(
        path.len() <= 200 && path.split('/').all(is_plain),
        "give a path from the top of the kernel's tree, such as net/unix"
    );
    Ok(path.to_owned())
}

fn parse_time(text: &str) -> Result<Duration> {
    let seconds = humantime::parse_duration(text)?.as_secs();
    ensure!(
        (1..=7 * 24 * 3600).contains(&seconds),
        "give from one second to a week"
    );
    Ok(Duration::from_secs(seconds))
}
