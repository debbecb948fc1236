use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use base::text::safe_line;
use indicatif::FormattedDuration;
use kbuild::{BuildOptions, Profile};

use crate::live::Live;

#[derive(clap::Args)]
pub struct Args {
    /// A kernel tree, which is never changed, or a tarball [default: Debian's linux-source-6.12]
    #[arg(long, value_name = "TREE|TARBALL")]
    source: Option<PathBuf>,
    /// fast, kasan (memory and locking bugs), kcsan (data races), or reference (the benchmarks' kernel)
    #[arg(long, default_value_t)]
    profile: Profile,
    /// Kernel options to apply on top of the profile
    #[arg(long, value_name = "FRAGMENT")]
    config: Vec<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let options = BuildOptions {
        source: args.source,
        profile: args.profile,
        fragments: args.config,
    };
    let (live, began, mut stage) = (
        Live::with_interval(Duration::from_secs(15)),
        Instant::now(),
        None,
    );
    let folder = kbuild::build(&options, &mut |progress| {
        let name = progress.stage.as_str();
        if stage.replace(progress.stage) != Some(progress.stage) {
            live.say(&format!("{} kernel: {name}", options.profile));
        }
        if let Some(warning) = &progress.warning {
            live.say(&format!("warning: {}", safe_line(warning)));
        }
        let count = match (progress.done, progress.total) {
            (_, 0) => String::new(),
            (done, total) => format!(": {done} of about {total} files ({}%)", done * 100 / total),
        };
        live.show(&[format!(
            "[{}] {name}{count}",
            FormattedDuration(began.elapsed())
        )]);
    })?;
    drop(live);
    writeln!(io::stdout(), "{}", folder.display())?;
    Ok(ExitCode::SUCCESS)
}
