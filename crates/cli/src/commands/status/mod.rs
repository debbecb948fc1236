//! `trapline status`: the figures of a campaign and of its latest run.

pub mod env;
pub mod search;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use base::text::safe_line;
use serde::Serialize;
use store::{Flakiness, Mode, Reader, Run, Status};

use crate::output::{json, warn_of_damage};
use crate::sync;

/// Characters in the histogram's longest bar.
const BAR_WIDTH: u128 = 40;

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
    let report = Report {
        status: reader.status()?,
        flaky: args.flaky.then(|| reader.flakiness()).transpose()?,
    };
    let mut figures = reader.search()?;
    let mut out = io::stdout().lock();
    if args.json {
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
        if let Some(focus) = figures.as_ref().and_then(|it| it.focus.as_ref()) {
            writeln!(out, "\n{}", focus.to_string().trim_end())?;
        }
        match (&figures, &report.status.run.env) {
            _ if !args.verbose => {}
            (_, Some(env)) => self::env::write_mutators(&mut out, env)?,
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
    let rate = |count: u64| ratio(count as f64, run.seconds);
    let of_calls = |count: u64| percent(count as f64, run.calls as f64);
    let duration = humantime::format_duration(Duration::from_secs(run.seconds as u64));
    writeln!(
        out,
        "\nlatest run  {duration} (start-up {:.1} s), seed {}",
        run.startup_seconds, run.seed
    )?;
    if !run.kernel.is_empty() {
        writeln!(out, "kernel      {}", safe_line(&run.kernel))?;
        writeln!(
            out,
            "guests      {} ({}), restarts: {}",
            run.jobs,
            safe_line(&run.accelerator),
            run.guest_restarts
        )?;
        write_stops(out, run)?;
    }
    writeln!(
        out,
        "executions  {} ({:.1}/s)",
        run.executions,
        rate(run.executions)
    )?;
    match &run.env {
        Some(env) => self::env::write_run(out, run, env)?,
        None => writeln!(
            out,
            "calls       {} ({:.1}/s), {:.1}% succeeded, {:.1}% blocked",
            run.calls,
            rate(run.calls),
            of_calls(run.calls_succeeded),
            of_calls(run.calls_blocked)
        )?,
    }
    writeln!(
        out,
        "backlog     {} to triage, {} to minimise, {} to retriage",
        run.backlog.triage, run.backlog.minimise, run.backlog.retriage
    )?;
    if let Some(figures) = &run.sync {
        sync::write(out, figures)?;
    }
    write_purposes(out, run)
}

fn write_stops(out: &mut impl Write, run: &Run) -> io::Result<()> {
    let lost = run.guests_lost.iter();
    let lost = Vec::from_iter(lost.map(|(diagnosis, count)| format!("{diagnosis} {count}")));
    if !lost.is_empty() {
        let lost = safe_line(&lost.join(", "));
        writeln!(out, "guests lost {lost} (see lost-guest.log)")?;
    }
    for (title, count) in &run.ignored {
        writeln!(out, "ignored     {} ({count})", safe_line(title))?;
    }
    for held in &run.held_back {
        let mut what = held.call.clone();
        if !held.beside.is_empty() {
            what += &format!(", beside {}", held.beside.join(", "));
        }
        let (one_in, crashes, cause) = (held.one_in, held.crashes, safe_line(&held.cause));
        writeln!(out, "held back   {}: 1 in {one_in} runs", safe_line(&what))?;
        writeln!(out, "            for {cause} ({crashes})")?;
    }
    Ok(())
}

fn write_purposes(out: &mut impl Write, run: &Run) -> io::Result<()> {
    let mut purposes = store::PURPOSES.to_vec();
    for name in run
        .executions_by_purpose
        .keys()
        .chain(run.seconds_by_purpose.keys())
    {
        if !purposes.contains(&name.as_str()) {
            purposes.push(name);
        }
    }
    // Several are the kernel's alone.
    purposes.retain(|&name| run.env.is_none() || run.seconds_by_purpose.contains_key(name));
    // Not `run.seconds`: with several guests, the purposes add up to more than the clock shows.
    let total = run.seconds_by_purpose.values().sum();
    writeln!(
        out,
        "\n{:<10} {:>12} {:>7}",
        "PURPOSE", "EXECUTIONS", "TIME"
    )?;
    for name in purposes {
        let executions = run.executions_by_purpose.get(name).unwrap_or(&0);
        let share = percent(*run.seconds_by_purpose.get(name).unwrap_or(&0.0), total);
        writeln!(
            out,
            "{:<10} {executions:>12} {share:>6.1}%",
            safe_line(name)
        )?;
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
