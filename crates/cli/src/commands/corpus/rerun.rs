//! `corpus audit` and `corpus distill`, which both run a corpus again.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use base::Error;
use base::text::safe_line;
use envfuzz::Rerun;
use kbuild::Kernel;
use kernel::{Progress, Replay, Setting};
use store::{Mode, Reader, Record};
use vm::Accelerator;

use crate::interrupt;
use crate::live::Live;
use crate::options::load_calls;
use crate::output::{note, print_json, warn_of_damage};

#[derive(clap::Args)]
pub struct Args {
    /// The campaign's folder, which is not changed
    dir: PathBuf,
    /// Where the campaign's last kernel is, if it has moved
    #[arg(long, value_name = "K")]
    kernel: Option<PathBuf>,
    /// Where the campaign's own descriptions are, if they have moved
    #[arg(long, value_name = "PATH")]
    descriptions: Vec<PathBuf>,
    /// Use those descriptions alone [default: as the campaign did]
    #[arg(long)]
    no_builtin_descriptions: bool,
    /// Where the campaign's modules are, if they have moved: all of them, in order
    #[arg(long, value_name = "FILE.ko")]
    module: Vec<PathBuf>,
    /// Where the campaign's set-up program is, if it has moved
    #[arg(long, value_name = "PROGRAM")]
    setup: Option<PathBuf>,
    /// Use KVM or emulation [default: as the campaign's last run was told to]
    #[arg(long, value_name = "kvm|tcg")]
    accel: Option<Accelerator>,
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

pub fn audit(args: Args) -> anyhow::Result<ExitCode> {
    if is_of_recording(&args)? {
        return audit_patches(&args);
    }
    let audit = with_replay(&args, |replay| replay.audit())?;
    if args.json {
        print_json(&audit)?;
        return Ok(ExitCode::SUCCESS);
    }
    let share = |count: usize| match audit.claimed {
        0 => String::new(),
        claimed => format!(" ({:.2}%)", count as f64 * 100.0 / claimed as f64),
    };
    let mut out = io::stdout().lock();
    writeln!(out, "claimed     {} program counters", audit.claimed)?;
    writeln!(
        out,
        "regained    {}{}",
        audit.regained,
        share(audit.regained)
    )?;
    let own = audit.regained_by_claimant;
    writeln!(
        out,
        "            {own}{} by the program that claims them",
        share(own)
    )?;
    writeln!(out, "executions  {}", audit.executions)?;
    Ok(ExitCode::SUCCESS)
}

pub fn distill(args: DistillArgs) -> anyhow::Result<ExitCode> {
    if is_of_recording(&args.source)? {
        return distill_patches(&args);
    }
    let distilled = with_replay(&args.source, |replay| replay.distill(&args.new_dir))?;
    if args.source.json {
        print_json(&distilled)?;
    } else {
        writeln!(
            io::stdout(),
            "{}: {} of {} programs, which reliably reach {} of {} program counters",
            safe_line(&args.new_dir.to_string_lossy()),
            distilled.programs,
            distilled.programs_before,
            distilled.coverage,
            distilled.coverage_before,
        )?;
    }
    Ok(ExitCode::SUCCESS)
}

fn with_replay<T>(
    args: &Args,
    work: impl FnOnce(&Replay<'_>) -> base::Result<T>,
) -> anyhow::Result<T> {
    let reader = Reader::open(&args.dir)?;
    let mut setting = Setting::read(&reader)?;
    let Some(build) = reader.build()?.filter(|_| !setting.guest.blind) else {
        return Err(Error::bad_input(format!(
            "{} has no coverage from its last run",
            args.dir.display()
        ))
        .help("fuzz it first, without --blind"))?;
    };
    if !args.descriptions.is_empty() {
        setting.descriptions.clone_from(&args.descriptions);
    }
    setting.no_builtin_descriptions |= args.no_builtin_descriptions;
    if !args.module.is_empty() {
        setting.guest.modules.clone_from(&args.module);
    }
    setting.guest.setup = args.setup.clone().or(setting.guest.setup);
    setting.guest.accelerator = args.accel.or(setting.guest.accelerator);
    let kernel = Kernel::open(Some(args.kernel.as_deref().unwrap_or(build.path.as_ref())))?;
    let calls = load_calls(&setting.descriptions, setting.no_builtin_descriptions)?;
    let (stop, live) = (interrupt::catch()?, Live::new(Duration::from_secs(5)));
    let progress = |progress: Progress<'_>| match progress {
        Progress::Ran(done, all) => live.show(&[format!("ran {done} of {all} programs")]),
        Progress::Stopped(id, cause) => live.say(&safe_line(&format!(
            "warning: in program {id}, the guest {cause}"
        ))),
    };
    let replay = Replay::new(&reader, &kernel, &calls, setting, &stop, &progress)?;
    warn_of_damage(&reader);
    warn_of_untriaged(&reader)?;
    Ok(work(&replay)?)
}

/// They claim nothing yet, so an audit passes over them and distilling may leave them out.
fn warn_of_untriaged(reader: &Reader) -> base::Result<()> {
    let waiting = reader.status()?.run.backlog.retriage;
    if waiting > 0 {
        note(&format!(
            "warning: {waiting} of the corpus's entries await retriage, and what they reach does not count\n  \
             help: fuzz on until `trapline status` shows none"
        ));
    }
    Ok(())
}

fn is_of_recording(args: &Args) -> anyhow::Result<bool> {
    let is_env = Reader::open(&args.dir)?.status()?.mode == Some(Mode::Env);
    let for_kernel = args.kernel.is_some() || args.setup.is_some() || args.accel.is_some();
    let is_described = !args.descriptions.is_empty() || args.no_builtin_descriptions;
    if is_env && (for_kernel || is_described || !args.module.is_empty()) {
        Err(Error::bad_input(format!(
            "{} is the campaign of a recording",
            args.dir.display()
        ))
        .help(
            "leave out --kernel, --descriptions, --no-builtin-descriptions, --module, \
             --setup and --accel",
        ))?;
    }
    Ok(is_env)
}

fn audit_patches(args: &Args) -> anyhow::Result<ExitCode> {
    let audit = with_rerun(args, |rerun| rerun.audit())?;
    if args.json {
        print_json(&audit)?;
    } else {
        let (claimed, regained, executions) = (audit.claimed, audit.regained, audit.executions);
        writeln!(
            io::stdout(),
            "claimed     {claimed} blocks\nregained    {regained}\nexecutions  {executions}"
        )?;
    }
    Ok(ExitCode::SUCCESS)
}

fn distill_patches(args: &DistillArgs) -> anyhow::Result<ExitCode> {
    let distilled = with_rerun(&args.source, |rerun| rerun.distill(&args.new_dir))?;
    if args.source.json {
        print_json(&distilled)?;
    } else {
        let (kept, all) = (distilled.programs, distilled.programs_before);
        let (reached, claimed) = (distilled.coverage, distilled.coverage_before);
        writeln!(
            io::stdout(),
            "{}: the recording, and {kept} of {all} patches, which reach {reached} of {claimed} blocks",
            safe_line(&args.new_dir.to_string_lossy())
        )?;
    }
    Ok(ExitCode::SUCCESS)
}

fn with_rerun<T>(
    args: &Args,
    work: impl FnOnce(&Rerun<'_>) -> base::Result<T>,
) -> anyhow::Result<T> {
    let (reader, live) = (Reader::open(&args.dir)?, Live::new(Duration::from_secs(5)));
    let progress = |done, all| live.show(&[format!("ran {done} of {all} patches")]);
    let rerun = Rerun::new(&args.dir, &reader, &interrupt::catch()?, &progress)?;
    warn_of_damage(&reader);
    warn_of_untriaged(&reader)?;
    Ok(work(&rerun)?)
}
