//! `corpus audit` and `corpus distill`, which both run a corpus again.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use base::Error;
use base::text::safe_line;
use base::with_help;
use campaign::{Executor, Progress};
use envfuzz::EnvExecutor;
use kbuild::Kernel;
use kernel::{DerivedTexts, KernelExecutor, Setting};
use store::{Mode, Reader, Record};

use crate::live::Live;
use crate::options::OverrideArgs;
use crate::output::{note, print_json, warn_of_damage};
use crate::{described, interrupt, private};

#[derive(clap::Args)]
pub struct Args {
    /// The campaign's folder, which is not changed
    dir: PathBuf,
    #[command(flatten)]
    overrides: OverrideArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct DistillArgs {
    #[command(flatten)]
    source: Args,
    /// The folder for the new campaign
    new_dir: PathBuf,
}

/// What a half's corpus holds, and what its coverage counts.
struct Nouns {
    entries: &'static str,
    locations: &'static str,
}

pub fn audit(args: Args) -> anyhow::Result<ExitCode> {
    let (audit, nouns) = rerun(&args, campaign::audit)?;
    if args.json {
        print_json(&audit)?;
        return Ok(ExitCode::SUCCESS);
    }
    let with_share = |count: usize| match audit.claimed {
        0 => count.to_string(),
        claimed => format!("{count} ({:.2}%)", count as f64 * 100.0 / claimed as f64),
    };
    let (own, mut out) = (with_share(audit.regained_by_claimant), io::stdout().lock());
    writeln!(out, "claimed     {} {}", audit.claimed, nouns.locations)?;
    writeln!(out, "regained    {}", with_share(audit.regained))?;
    writeln!(out, "            {own} by the entry that claims them")?;
    writeln!(out, "executions  {}", audit.executions)?;
    Ok(ExitCode::SUCCESS)
}

pub fn distill(args: DistillArgs) -> anyhow::Result<ExitCode> {
    let (distilled, Nouns { entries, locations }) = rerun(&args.source, |executor, progress| {
        if !private::is_private(&args.source.dir) {
            return campaign::distill(executor, &args.new_dir, progress);
        }
        store::Campaign::check_new(&args.new_dir)?;
        // The folder has to be empty until it is a campaign, so the mark comes last.
        private::close_folder(&args.new_dir).map_err(|cause| {
            Error::bad_input(format!("cannot make {}", args.new_dir.display())).cause(cause)
        })?;
        let distilled = campaign::distill(executor, &args.new_dir, progress);
        if store::Campaign::exists(&args.new_dir) {
            private::mark(&args.new_dir)?;
        }
        distilled
    })?;
    if args.source.json {
        print_json(&distilled)?;
    } else {
        writeln!(
            io::stdout(),
            "{}: {} of {} {entries}, which reliably reach {} of {} {locations}",
            safe_line(&args.new_dir.to_string_lossy()),
            distilled.programs,
            distilled.programs_before,
            distilled.coverage,
            distilled.coverage_before,
        )?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Gives `work` the executor of the campaign's own half.
fn rerun<T>(
    args: &Args,
    work: impl FnOnce(&dyn Executor, Progress<'_>) -> base::Result<T>,
) -> anyhow::Result<(T, Nouns)> {
    let (reader, dir) = (Reader::open(&args.dir)?, args.dir.display());
    let (status, stop, live) = (reader.status()?, interrupt::catch()?, Live::new());
    let start = |executor: &dyn Executor, entries, locations| {
        warn_of_damage(&reader);
        warn_of_untriaged(status.run.backlog.retriage);
        let progress = |done, all| live.show(&[format!("ran {done} of {all} {entries}")]);
        Ok((work(executor, &progress)?, Nouns { entries, locations }))
    };
    if status.mode == Some(Mode::Env) {
        if args.overrides != OverrideArgs::default() {
            let problem = format!("{dir} is the campaign of a recording");
            Err(Error::bad_input(problem).help(
                "leave out --kernel, --descriptions, --no-builtin-descriptions, --module, \
                 --setup and --accel",
            ))?;
        }
        let executor = EnvExecutor::new(&args.dir, &reader, &stop)?;
        return start(&executor, "patches", "blocks");
    }
    let setting = args.overrides.over(Setting::read(&reader)?);
    let Some(build) = reader.build()?.filter(|_| !setting.guest.blind) else {
        let problem = format!("{dir} has no coverage from its last run");
        return Err(Error::bad_input(problem).help("fuzz it first, without --blind"))?;
    };
    let given = args.overrides.kernel.as_deref();
    let kernel = Kernel::open(Some(given.unwrap_or(build.path.as_ref())))?;
    let calls = described::with(&setting, DerivedTexts::read(&reader)?.0)?;
    let warn = |line: &str| live.say(&format!("warning: {}", safe_line(line)));
    let executor = KernelExecutor::new(&reader, &kernel, &calls, setting, &stop, &warn)?;
    start(&executor, "programs", "program counters")
}

/// They claim nothing yet, so an audit passes over them and distilling may leave them out.
fn warn_of_untriaged(waiting: u64) {
    if waiting > 0 {
        note(&with_help(
            format!(
                "warning: {waiting} of the corpus's entries await retriage, and what they reach does not count"
            ),
            "fuzz on until `trapline status` shows none",
        ));
    }
}
