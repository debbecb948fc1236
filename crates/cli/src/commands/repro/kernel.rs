//! `trapline repro` for a kernel's finding.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::bail;
use base::Error;
use base::text::{safe_line, safe_lines};
use indicatif::FormattedDuration;
use kbuild::Kernel;
use kernel::Calls;
use kernel::repro::{
    C_FILE, Origin, Outcome, PROGRAM_FILE, ReproEvent, Reproducer, Stage, TRIES, store_other_bugs,
};
use serde_json::json;
use store::{Finding, Reader, Reservation};

use crate::described;
use crate::interrupt;
use crate::live::Live;
use crate::options::OverrideArgs;
use crate::output::{Results, note, print_json};

const DEFAULT_TIME: Duration = Duration::from_secs(15 * 60);

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "For a kernel's finding")]
pub struct KernelArgs {
    /// Count the program, and then its C, in this many fresh guests [default: 10]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=1000))]
    tries: Option<u64>,
    /// Confirm, shrink and count again, even if that was done before
    #[arg(long)]
    again: bool,
    #[command(flatten)]
    overrides: OverrideArgs,
    /// Copy what the guests print to a file (its first 64 MiB)
    #[arg(long, value_name = "FILE")]
    console_log: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(
    dir: &Path,
    reader: &Reader,
    id: &str,
    time: Option<Duration>,
    args: &KernelArgs,
) -> anyhow::Result<ExitCode> {
    let finding = reader.finding(id)?;
    let origin = Origin::of(reader, &finding)?;
    let kernel = open_kernel(args.overrides.kernel.as_deref(), &origin)?;
    let mut setting = args.overrides.over(origin.setting.clone());
    setting.guest.console_log.clone_from(&args.console_log);
    let calls = described::for_finding(&setting, reader, &finding, &origin, &kernel)?;
    if !origin.is_build(&setting.identity(&kernel)?) {
        note("warning: this is another build than the finding was first met on");
    }

    let (stop, began) = (interrupt::catch()?, Instant::now());
    let has_time = || began.elapsed() < time.unwrap_or(DEFAULT_TIME);
    let reservation = reserve(&finding, &stop, &has_time)?;
    let reproducer = Reproducer {
        campaign: dir,
        finding: &finding,
        kernel: &kernel,
        calls: &calls,
        setting: &setting,
        tries: args.tries.unwrap_or(TRIES),
        again: args.again || Stage::of(&finding) == Stage::NotFound,
        has_spare_core: std::thread::available_parallelism().is_ok_and(|it| it.get() > 1),
        stop: &stop,
    };
    let outcome = run_shown(&reproducer, &reservation, began, &has_time)?;

    match args.json {
        true => print_json(&as_json(&finding, &outcome))?,
        false => print(&finding, &outcome, &calls)?,
    }
    if !outcome.stage.is_last() {
        let cause = match stop.load(Ordering::Relaxed) {
            true => "interrupted",
            false => "--time ran out",
        };
        let doing = doing(outcome.stage);
        note(&format!(
            "warning: {cause} while {doing}; run this again to go on"
        ));
    } else if outcome.trials == 0 {
        note("These are the figures of earlier runs; --again takes them anew.");
    }
    let kernel = kernel.image.display();
    let failure = match (&outcome.case, outcome.stage) {
        (None, Stage::NotFound) => Error::failed(format!("the finding did not recur on {kernel}"))
            .help(
                "unless that kernel has the fix, run this again, or fuzz on for more occurrences",
            ),
        (None, _) => Error::failed("the finding has not recurred yet"),
        (Some(_), Stage::Done) if outcome.reproduced.hits == 0 => {
            Error::failed("the finding recurred during the search, but not when it was counted")
                .help("count in more guests with --tries")
        }
        (Some(_), _) => return Ok(ExitCode::SUCCESS),
    };
    Err(failure.into())
}

fn run_shown(
    reproducer: &Reproducer<'_>,
    reservation: &Reservation,
    began: Instant,
    has_time: &dyn Fn() -> bool,
) -> base::Result<Outcome> {
    let live = Live::new();
    let outcome = reproducer.run(reservation, has_time, &mut |event| match event {
        ReproEvent::Trying(now) => live.show(&[progress(now, began.elapsed())]),
        ReproEvent::OtherTitle(title) => live.say(&safe_line(&format!("met another bug: {title}"))),
        ReproEvent::Warning(text) => live.say(&format!("warning: {}", safe_lines(&text))),
    });
    (store_other_bugs(reproducer.campaign)?.iter()).for_each(|other| live.announce(other));
    outcome
}

/// For a command that cannot go on without a reproducer.
pub fn make(reproducer: &Reproducer<'_>, reservation: &Reservation) -> base::Result<()> {
    let began = Instant::now();
    let has_time = || began.elapsed() < DEFAULT_TIME;
    let outcome = run_shown(reproducer, reservation, began, &has_time)?;
    if reproducer.stop.load(Ordering::Relaxed) {
        return Err(Error::interrupted());
    }
    outcome.case.map(drop).ok_or_else(|| {
        let kernel = reproducer.kernel.image.display();
        Error::failed(format!("the finding did not recur on {kernel}"))
            .help("make a reproducer with `trapline repro`, on a kernel that has the bug")
    })
}

pub fn open_kernel(given: Option<&Path>, origin: &Origin) -> anyhow::Result<Kernel> {
    let path = origin.kernel.display();
    if given.is_none() && !origin.kernel.exists() {
        Err(Error::bad_input(format!(
            "{path} is gone, and it is the kernel that the finding was met on"
        ))
        .help("name one with --kernel"))?;
    }
    Ok(Kernel::open(Some(given.unwrap_or(&origin.kernel)))?)
}

/// A live run gives a finding up within a minute or so.
pub fn reserve(
    finding: &Finding,
    stop: &AtomicBool,
    has_time: &dyn Fn() -> bool,
) -> anyhow::Result<Reservation> {
    let mut has_told = false;
    loop {
        if let Some(reservation) = finding.reserve()? {
            return Ok(reservation);
        }
        if stop.load(Ordering::Relaxed) || !has_time() {
            bail!("another process is still reproducing this finding");
        }
        if !std::mem::replace(&mut has_told, true) {
            note("another process is reproducing this finding; waiting to go on from there");
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}

fn doing(stage: Stage) -> &'static str {
    match stage {
        Stage::Locating | Stage::NotFound => "looking for the guilty programs",
        Stage::ShrinkingOptions => "shrinking the options",
        Stage::Shrinking => "shrinking",
        Stage::Counting => "counting",
        Stage::CountingC | Stage::Done => "counting the C",
    }
}

fn progress(now: &Outcome, elapsed: Duration) -> String {
    let state = match (now.stage, &now.case) {
        (Stage::Counting, _) => format!(", {}", now.reproduced),
        (Stage::CountingC, _) => format!(", {}", now.reproduced_c.unwrap_or_default()),
        (_, Some(case)) => format!(", down to {}", case.size()),
        (_, None) => String::new(),
    };
    let (time, doing) = (FormattedDuration(elapsed), doing(now.stage));
    let (trials, guests) = (now.trials, now.guests);
    format!("[{time}] {doing}{state}; trials {trials}, guests {guests}")
}

fn as_json(finding: &Finding, outcome: &Outcome) -> serde_json::Value {
    let case = outcome.case.as_ref();
    let file = |name| case.map(|_| finding.path.join(name).to_string_lossy().into_owned());
    json!({
        "id": finding.id,
        "title": finding.title,
        "stage": outcome.stage,
        "reproduced": outcome.reproduced,
        "reproduced_c": outcome.reproduced_c,
        "program": file(PROGRAM_FILE),
        "c": file(C_FILE),
        "programs": case.map(|it| it.programs.len()),
        "calls": case.map(|it| it.calls()),
        "needs": case.map(|it| it.needs.phrases()),
        "trials": outcome.trials,
        "guests": outcome.guests,
    })
}

fn print(finding: &Finding, outcome: &Outcome, calls: &Calls) -> std::io::Result<()> {
    let mut out = Results;
    writeln!(out, "{}", safe_line(&finding.title))?;
    writeln!(out, "reproduced in {} fresh guests", outcome.reproduced)?;
    let Some(case) = &outcome.case else {
        return Ok(());
    };
    let needs = case.needs.phrases();
    if !needs.is_empty() {
        writeln!(out, "it needs {}", safe_line(&needs.join(", ")))?;
    }
    writeln!(out, "\n{}", case.to_text(&calls.target))?;
    let file = |name| safe_line(&finding.path.join(name).to_string_lossy());
    let c = match outcome.reproduced_c {
        Some(count) => format!("fires in {count} fresh guests"),
        None => "has not been run".into(),
    };
    writeln!(out, "The program is {}", file(PROGRAM_FILE))?;
    writeln!(out, "Its C, which {c}, is {}", file(C_FILE))?;
    writeln!(
        out,
        "To check a fix: trapline kernel run --expect-clean {PROGRAM_FILE} --kernel K"
    )
}
