//! `trapline status`: the figures of a campaign and of its latest run.

pub mod env;
pub mod kernel;
mod search;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use ::kernel::{FocusReport, KernelFigures};
use base::text::safe_line;
use envfuzz::EnvFigures;
use serde::Serialize;
use store::{Flakiness, Mode, Reader, Run, Status};

use crate::output::{json, warn_of_damage};
use crate::sync;

/// Characters in the histogram's longest bar.
const BAR_WIDTH: u128 = 40;

/// A name and its text, which is not yet safe to print.
type Fact = (&'static str, String);

#[derive(clap::Args)]
pub struct Args {
    /// The campaign folder
    dir: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also show how flaky each call is, and how reliable the corpus is
    #[arg(long)]
    flaky: bool,
    /// Also show what each mechanism of the search did, and each call's results
    #[arg(long)]
    verbose: bool,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    flaky: Option<Flakiness>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let reader = Reader::open(&args.dir)?;
    let mut report = Report {
        status: reader.status()?,
        flaky: args.flaky.then(|| reader.flakiness()).transpose()?,
    };
    let mut figures = reader.search()?;
    let mut out = io::stdout().lock();
    if args.json {
        // The JSON has a kernel's fields for every campaign.
        let run = &mut report.status.run;
        KernelFigures::of(run).add_to(run);
        let mut report = serde_json::to_value(&report)?;
        if let Some(figures) = figures.as_mut().filter(|_| !args.verbose) {
            figures.search.shorten();
        }
        let (search, focus) = figures.map(|it| (it.search, it.focus)).unzip();
        report["run"]["search"] = serde_json::to_value(search)?;
        report["run"]["focus"] = serde_json::to_value(focus)?;
        writeln!(out, "{}", json(&report)?)?;
    } else {
        write_campaign(&mut out, &report.status)?;
        write_run(&mut out, &report.status.run)?;
        if let Some(focus) = figures.as_ref().and_then(FocusReport::of) {
            writeln!(out, "\n{}", focus)?;
        }
        match (&figures, EnvFigures::of(&report.status.run)) {
            _ if !args.verbose => {}
            (_, Some(env)) => self::env::write_mutators(&mut out, &env)?,
            (Some(figures), _) => search::write(&mut out, &figures.search)?,
            (None, None) => writeln!(out, "\nNo run has saved the figures of its search yet.")?,
        }
        if let Some(flakiness) = &report.flaky {
            let noun = match report.status.mode {
                Some(Mode::Env) => "source",
                _ => "call",
            };
            write_calls(&mut out, flakiness, noun)?;
            write_histogram(&mut out, &flakiness.histogram)?;
        }
    }
    warn_of_damage(&reader);
    Ok(ExitCode::SUCCESS)
}

fn write_campaign(out: &mut impl Write, status: &Status) -> io::Result<()> {
    let mode = status
        .mode
        .map_or("unknown".into(), |mode| mode.to_string());
    let state = if status.live { "running" } else { "stopped" };
    writeln!(out, "campaign    {mode}, {state}")?;
    writeln!(
        out,
        "corpus      {} ({} dormant)",
        status.corpus, status.dormant
    )?;
    if status.set_aside > 0 {
        writeln!(out, "set aside   {} (damaged)", status.set_aside)?;
    }
    writeln!(
        out,
        "coverage    {} in the corpus, {} seen",
        status.coverage_corpus, status.coverage_seen
    )?;
    writeln!(out, "findings    {}", status.findings)
}

fn write_run(out: &mut impl Write, run: &Run) -> io::Result<()> {
    if run.seconds <= 0.0 && run.executions == 0 {
        return writeln!(out, "\nNo run has reported figures yet.");
    }
    let duration = humantime::format_duration(Duration::from_secs(run.seconds as u64));
    writeln!(
        out,
        "\nlatest run  {duration} (start-up {:.1} s), seed {}",
        run.startup_seconds, run.seed
    )?;
    for (name, text) in facts(run) {
        writeln!(out, "{name:<11} {}", safe_line(&text))?;
    }
    if let Some(figures) = &run.sync {
        sync::write(out, figures)?;
    }
    write_purposes(out, run)
}

/// What sums a run up, here and on the dashboard.
pub fn facts(run: &Run) -> Vec<Fact> {
    let (figures, backlog) = (KernelFigures::of(run), run.backlog);
    let mut facts = kernel::guests(run, &figures);
    let rate = ratio(run.executions as f64, run.seconds);
    facts.push(("executions", format!("{} ({rate:.1}/s)", run.executions)));
    match EnvFigures::of(run) {
        Some(figures) => facts.extend(env::facts(run, &figures)),
        None => facts.push(kernel::calls(run, &figures)),
    }
    let waiting = format!(
        "{} to triage, {} to minimise, {} to retriage",
        backlog.triage, backlog.minimise, backlog.retriage
    );
    facts.push(("backlog", waiting));
    facts
}

fn write_purposes(out: &mut impl Write, run: &Run) -> io::Result<()> {
    let mut rows = run.time_table();
    // Several are the kernel's alone.
    if EnvFigures::of(run).is_some() {
        rows.retain(|it| {
            it.executions.is_none() || run.seconds_by_purpose.contains_key(it.purpose)
        });
    }
    writeln!(
        out,
        "\n{:<18} {:>12} {:>7}",
        "PURPOSE", "EXECUTIONS", "TIME"
    )?;
    for row in rows {
        let executions = row.executions.map_or("-".into(), |it| it.to_string());
        let (name, share) = (safe_line(row.purpose), 100.0 * row.share);
        writeln!(out, "{name:<18} {executions:>12} {share:>6.1}%")?;
    }
    Ok(())
}

fn write_calls(out: &mut impl Write, flakiness: &Flakiness, noun: &str) -> io::Result<()> {
    if flakiness.calls.is_empty() {
        return writeln!(out, "\nNo {noun} has been triaged yet.");
    }
    let mut calls: Vec<_> = flakiness.calls.iter().collect();
    calls.sort_by_key(|(_, call)| std::cmp::Reverse(call.flaky_signal));
    writeln!(
        out,
        "\n TRIAGED  ADMITTED  FLAKY SIGNAL  {}",
        noun.to_uppercase()
    )?;
    for (name, call) in calls {
        let admitted = percent(call.admitted as f64, call.triaged as f64);
        writeln!(
            out,
            "{:>8}  {admitted:>7.1}%  {:>12}  {}",
            call.triaged,
            call.flaky_signal,
            safe_line(name)
        )?;
    }
    Ok(())
}

fn write_histogram(out: &mut impl Write, histogram: &[u64; 10]) -> io::Result<()> {
    let tallest = histogram.iter().copied().fold(1, u64::max);
    writeln!(out, "\nRELIABILITY  PROGRAMS")?;
    for (bucket, &programs) in histogram.iter().enumerate().rev() {
        let range = format!("{}-{}%", bucket * 10, bucket * 10 + 10);
        let length = (u128::from(programs) * BAR_WIDTH).div_ceil(tallest.into());
        let line = format!(
            "{range:>11}  {programs:>8}  {}",
            "#".repeat(length as usize)
        );
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}

pub(super) fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

pub(super) fn percent(part: f64, whole: f64) -> f64 {
    100.0 * ratio(part, whole)
}
