//! What the commands that build kernels share: their flags, and how a build's progress is shown.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use base::text::{safe_line, safe_lines};
use indicatif::FormattedDuration;
use kbuild::{Base, BuildOptions, BuildProgress, Profile, Stage, Toolchain};

use crate::live::Live;

const PLAIN_LINE_INTERVAL: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
#[command(after_help = "LLVM, CC and CROSS_COMPILE in the environment choose the compiler.")]
pub struct BuildFlags {
    /// fast, kasan (memory and locking bugs), kcsan (races), or reference (the benchmarks' kernel)
    /// [default: kasan for your own source, else fast]
    #[arg(long)]
    profile: Option<Profile>,
    /// Kernel options to apply on top; or a whole .config, a defconfig or a target such as
    /// `defconfig`, to start from
    #[arg(long, value_name = "FILE|TARGET")]
    config: Vec<PathBuf>,
    /// Start from this configuration, even if it looks like a fragment
    #[arg(long, value_name = "FILE|TARGET")]
    base_config: Option<PathBuf>,
}

impl BuildFlags {
    pub fn names_profile(&self) -> bool {
        self.profile.is_some()
    }

    /// Reads the configuration files, and the compiler's variables in the environment.
    pub fn options(&self, source: Option<&Path>) -> base::Result<BuildOptions> {
        let toolchain = Toolchain::from_environment()?;
        let (base, extra) = Base::sort_out(self.base_config.as_deref(), &self.config)?;
        let mut options = BuildOptions {
            source: source.map(Path::to_owned),
            profile: Profile::default(),
            base,
            extra,
            toolchain,
        };
        options.profile = self.profile.unwrap_or_else(|| options.usual_profile());
        Ok(options)
    }
}

/// Shows one build on standard error, until it is dropped.
pub struct BuildPrinter {
    label: String,
    live: Live,
    began: Instant,
    stage: Option<Stage>,
}

impl BuildPrinter {
    pub fn new(label: impl Into<String>) -> Self {
        Self {
            label: label.into(),
            live: Live::with_interval(PLAIN_LINE_INTERVAL),
            began: Instant::now(),
            stage: None,
        }
    }

    pub fn show(&mut self, progress: BuildProgress) {
        let name = progress.stage.as_str();
        if self.stage.replace(progress.stage) != Some(progress.stage) {
            self.live.say(&format!("{}: {name}", self.label));
        }
        if let Some(note) = &progress.note {
            self.live.say(&format!("note: {}", safe_line(note)));
        }
        if let Some(warning) = &progress.warning {
            self.live.say(&format!("warning: {}", safe_lines(warning)));
        }
        let count = match (progress.done, progress.total) {
            (_, 0) => String::new(),
            (done, total) => format!(": {done} of about {total} files ({}%)", done * 100 / total),
        };
        let elapsed = FormattedDuration(self.began.elapsed());
        self.live.show(&[format!("[{elapsed}] {name}{count}")]);
    }
}
