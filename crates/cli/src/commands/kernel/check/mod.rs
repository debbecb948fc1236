//! `trapline kernel check`: fuzzes a change, and says which bugs are its own.

mod junit;
mod markdown;
#[cfg(test)]
mod tests;
mod text;

use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use base::text::safe_lines;
use base::{Context, Error};
use campaign::{Update, Verdict};
use kbuild::{BuildProgress, Builder, ChangeOptions, Repository};
use kernel::check::{CheckReport, Conclusion, Judge, Observer, Run, Side, Sides};
use kernel::{FocusOptions, FuzzOptions};
use regex::Regex;
use store::{Campaign, Mode};

use super::fuzz::{KernelWording, title_pattern};
use crate::building::{BuildFlags, BuildPrinter};
use crate::config_file::ConfigFileArg;
use crate::failure::{FAILED, FINDINGS};
use crate::options::{ChoiceArgs, GuestArgs};
use crate::output::{Results, note, print_json};
use crate::remembered::ForgetArg;
use crate::sync::SyncArgs;
use crate::{described, fuzzing, interrupt};

#[derive(clap::Args)]
#[command(mut_arg("kernel", |it| it.hide(true)), mut_arg("blind", |it| it.hide(true)))]
pub struct Args {
    /// The campaign's folder; the programs and findings of an existing one are used
    dir: PathBuf,
    /// A git range such as HEAD~3..HEAD, an mbox, or a format-patch folder
    /// [default: the uncommitted changes]
    range: Option<OsString>,
    /// The kernel's tree, which is only read
    #[arg(long, value_name = "TREE")]
    source: PathBuf,
    /// Fuzz for this long. Building, reproducing and trying the base come on top
    #[arg(long, default_value = "3m", value_parser = humantime::parse_duration)]
    time: Duration,
    /// Stop fuzzing after this many programs
    #[arg(long, value_name = "N")]
    max_execs: Option<u64>,
    /// Seed the random choices [default: a new seed]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Guests to run at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=256))]
    jobs: u32,
    /// Spend at most this long on each finding's reproducer
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = humantime::parse_duration)]
    repro_time: Duration,
    /// Leave out the reports whose title matches
    #[arg(long, value_name = "REGEX", value_parser = title_pattern)]
    ignore_finding: Vec<Regex>,
    /// Also write the report to this file as Markdown
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Also write the report to this file as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config_file: ConfigFileArg,
    #[command(flatten)]
    forget: ForgetArg,
    #[command(flatten)]
    build: BuildFlags,
    #[command(flatten)]
    choice: ChoiceArgs,
    #[command(flatten)]
    guest: GuestArgs,
    #[command(flatten)]
    fleet: SyncArgs,
}

struct Terminal {
    /// While it is set, Ctrl-C ends the process.
    is_building: Arc<AtomicBool>,
}

impl Observer for Terminal {
    fn building<T>(
        &mut self,
        side: Side,
        work: impl FnOnce(&mut dyn FnMut(BuildProgress)) -> T,
    ) -> T {
        let mut printer = BuildPrinter::new(match side {
            Side::Base => "base kernel",
            Side::Head => "changed kernel",
        });
        let was_building = self.is_building.swap(true, Ordering::Relaxed);
        let done = work(&mut |progress| printer.show(progress));
        self.is_building.store(was_building, Ordering::Relaxed);
        done
    }

    fn note(&mut self, line: &str) {
        note(&safe_lines(line));
    }
}

pub fn run(args: Args, launched: Instant) -> anyhow::Result<ExitCode> {
    if args.guest.kernel.kernel.is_some() || args.guest.options().blind {
        let refusal = "a check builds its own kernels, and takes neither --kernel nor --blind";
        Err(Error::bad_input(refusal).help("give your configuration with --config FILE"))?;
    }
    for path in args.markdown.iter().chain(&args.junit) {
        require_folder_of(path, &args.dir)?;
    }
    let checked = check(&args, launched);
    // CI shows these files, and must not find none, or those of an earlier check.
    let of_failure;
    let report = match &checked {
        Ok(report) => report,
        Err(error) => {
            of_failure = CheckReport::of_failure(error.to_string());
            &of_failure
        }
    };
    type Form = fn(&CheckReport) -> String;
    let forms: [(_, Form); 2] = [(&args.markdown, markdown::of), (&args.junit, junit::of)];
    let written = forms.iter().try_for_each(|(path, form)| match path {
        Some(path) => fs::write(path, form(report)).cannot(format!("write {}", path.display())),
        None => Ok(()),
    });
    let report = checked?;
    match args.json {
        true => print_json(&report)?,
        false => write!(Results, "{}", text::of(&report, &args.dir))?,
    }
    written?;
    Ok(match report.result {
        Conclusion::Passed => ExitCode::SUCCESS,
        Conclusion::Failed => ExitCode::from(FINDINGS),
        Conclusion::Unproven => ExitCode::from(FAILED),
    })
}

/// Better known before the build than after it.
fn require_folder_of(file: &Path, campaign: &Path) -> base::Result<()> {
    let folder = file.parent().unwrap_or(file);
    let is_there = folder.as_os_str().is_empty() || folder.is_dir() || folder == campaign;
    match is_there && !file.is_dir() {
        true => Ok(()),
        false => Err(Error::bad_input(format!("cannot write {}", file.display()))
            .help("name a file in a folder that exists")),
    }
}

fn check(args: &Args, launched: Instant) -> anyhow::Result<CheckReport> {
    let run = campaign::Options {
        dir: args.dir.clone(),
        jobs: args.jobs,
        seed: fuzzing::seed_or_new(args.seed),
        time: Some(args.time),
        max_executions: args.max_execs,
        is_check: false,
        sync: args.fleet.options(&args.dir)?,
        launched,
    };
    let (_, is_building) = interrupt::catch_between_builds()?;
    is_building.store(true, Ordering::Relaxed);
    let terminal = &mut Terminal { is_building };
    let mut sides = build(args, terminal)?;
    let Some(focus) = sides.focus(terminal)? else {
        return Ok(CheckReport::without_a_run(&sides));
    };
    terminal.is_building.store(false, Ordering::Relaxed);
    let head = sides.head.clone();
    let options = FuzzOptions {
        setting: head.setting,
        choice: args.choice.choice(),
        focus: FocusOptions {
            resolved: (!focus.is_empty()).then_some(focus),
            ..FocusOptions::default()
        },
        ignored: args.ignore_finding.clone(),
        retries_findings: true,
        ..FuzzOptions::plain(run)
    };
    let calls = described::for_run(
        &options.setting,
        &options.choice,
        &args.dir,
        Some(&head.kernel),
    );
    let fuzzed = calls.and_then(|calls| Ok((fuzz(&head.kernel, &calls, &options)?, calls)));
    // A first Ctrl-C has ended the fuzzing, and a second ends the rest.
    let stop = interrupt::catch()?;
    let (run, calls) = match fuzzed {
        Ok(fuzzed) => fuzzed,
        Err(error) => {
            let is_users = |it: &Error| it.is_bad_input() || it.is_interrupted();
            if error.downcast_ref().is_some_and(is_users) {
                return Err(error);
            }
            return sides
                .blame_boot(&stop, terminal)
                .ok()
                .flatten()
                .ok_or(error);
        }
    };
    let judge = Judge {
        sides: &mut sides,
        calls: &calls,
        options: &options,
        repro_time: args.repro_time,
        stop: &stop,
        observer: terminal,
    };
    Ok(judge.report(run)?)
}

fn build(args: &Args, terminal: &mut Terminal) -> anyhow::Result<Sides> {
    let repository = Repository::open(&args.source)?;
    let options = args.build.options(Some(&args.source))?;
    let setting = args.choice.described.setting(args.guest.options());
    setting.guest.check()?;
    let builder = terminal.building(Side::Head, |it| Builder::open(&repository, &options, it))?;
    let change = builder.change(&ChangeOptions {
        range: args.range.clone(),
        left_out: vec![args.dir.clone()],
    })?;
    drop(Campaign::create_or_open(&args.dir, Mode::Kernel)?);
    note(&format!(
        "checking {} against {}",
        change.head.origin, change.base.origin
    ));
    let sides = Sides::new(builder, change, setting, terminal)?;
    sides.keep_for(&args.dir)?;
    Ok(sides)
}

fn fuzz(
    kernel: &kbuild::Kernel,
    calls: &kernel::Calls,
    options: &FuzzOptions,
) -> anyhow::Result<Run> {
    let (stop, mut run) = (interrupt::catch()?, Run::default());
    let wording = KernelWording::new(kernel, options);
    let (verdict, _) = fuzzing::watch(&wording, None, |tell| {
        kernel::fuzz(kernel, calls, options, &stop, &mut |update| {
            if let Update::Finding(finding) = &update {
                run.met.insert(finding.id.clone());
            }
            tell(update);
        })
    });
    run.doubt = match verdict? {
        Verdict::Unproven(why) => Some(why.to_string()),
        _ if stop.load(Ordering::Relaxed) => Some("the fuzzing was interrupted".into()),
        Verdict::Passed | Verdict::Findings => None,
    };
    Ok(run)
}

/// The lists of bugs, each with its heading.
fn lists(report: &CheckReport) -> [(&'static str, &[kernel::check::Bug]); 4] {
    [
        ("New bugs", &report.new),
        ("Bugs that may be new", &report.unclear),
        ("Old bugs", &report.old),
        ("Fixed bugs", &report.fixed),
    ]
}

/// One sentence, without its full stop. It holds nothing that needs escaping.
fn headline(report: &CheckReport) -> String {
    match report.result {
        Conclusion::Failed => {
            let bugs = base::text::count(report.new.len() as u64, "new bug", "new bugs");
            format!("Failed: {bugs}")
        }
        Conclusion::Passed => "Passed: no new bug".into(),
        Conclusion::Unproven => "Unproven".into(),
    }
}
