//! `trapline repro`: confirms a finding, and shrinks what it takes to see it.

pub mod kernel;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::bail;
use base::Error;
use base::text::safe_line;
use env::recording::Recording;
use envfuzz::{ReproStep, Reproducer};
use store::{Mode, Reader, Reproduced};

use self::kernel::KernelArgs;
use crate::interrupt;
use crate::live::Live;
use crate::output::{Results, note};

const SHRINKING_TIME: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Args {
    /// The campaign folder; a run may be live in it
    dir: PathBuf,
    /// The finding's id, or the start of it
    finding: String,
    /// Stop after this long; running again goes on from there [default: 15m for a kernel's
    /// finding, and 1m of shrinking for a recording's]
    #[arg(long, value_parser = humantime::parse_duration)]
    time: Option<Duration>,
    #[command(flatten)]
    for_kernel: KernelArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let reader = Reader::open(&args.dir)?;
    if is_of_kernel(&reader, &args.dir)? {
        return self::kernel::run(
            &args.dir,
            &reader,
            &args.finding,
            args.time,
            &args.for_kernel,
        );
    }
    if args.for_kernel != KernelArgs::default() {
        Err(Error::bad_input(format!(
            "{} is the campaign of a recording",
            args.dir.display()
        ))
        .help("of the options, only --time is for those"))?;
    }
    on_recording(&args)
}

/// The record of the mode may have been damaged.
pub fn is_of_kernel(reader: &Reader, dir: &Path) -> base::Result<bool> {
    let mode = reader.status()?.mode;
    Ok(mode.map_or_else(|| !Recording::exists(dir), |mode| mode == Mode::Kernel))
}

fn on_recording(args: &Args) -> anyhow::Result<ExitCode> {
    let reproducer = Reproducer::open(&args.dir, &args.finding, &interrupt::catch()?)?;
    let live = Live::new();
    let repro = reproducer.repro(args.time.unwrap_or(SHRINKING_TIME), &|step| {
        live.show(&[match step {
            ReproStep::Confirming => "confirming".into(),
            ReproStep::Shrinking(tried) => format!("shrinking: {tried} patches tried"),
            ReproStep::Counting => "counting how often it comes back".into(),
        }]);
    })?;
    drop(live);

    let (finding, mut out) = (&reproducer.finding, Results);
    let Reproduced { hits, tries } = repro.reproduced;
    writeln!(out, "{}", safe_line(&finding.title))?;
    writeln!(
        out,
        "reproduced {hits} of {tries} times, each in a fresh process"
    )?;
    writeln!(out, "\n{}\n", repro.changes.trim_end())?;
    let patch = args.dir.join("findings").join(&finding.id);
    let patch = patch.join(repro.patch_file);
    writeln!(out, "The patch is {}", safe_line(&patch.to_string_lossy()))?;
    if !repro.finished {
        note("warning: --time ended the shrinking; run this again to go on");
    }
    match repro.doubt {
        Some(doubt) if hits == 0 => bail!("the finding did not recur: {doubt}"),
        Some(doubt) => note(&safe_line(&format!(
            "warning: it does not always recur: {doubt}"
        ))),
        None => {}
    }
    Ok(ExitCode::SUCCESS)
}
