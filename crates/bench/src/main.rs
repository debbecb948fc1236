//! The benchmark behind `make bench`: measures trapline, the bare loop and any peers one after
//! another, and prints each target with its verdict.
//!
//! It is internal to trapline. It drives the `trapline` binary as a user would, and knows the
//! libraries only to write the large corpora that no short run could find.

mod bench;
mod options;
mod parts;
mod peers;
mod process;
mod results;
mod table;
mod targets;
mod trapline;

use std::collections::BTreeMap;
use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use serde_json::{Value, json};

use crate::bench::Bench;
use crate::options::{Options, Part};
use crate::trapline::Trapline;

fn main() -> ExitCode {
    let prepared = Options::parse()
        .checked()
        .and_then(|options| Ok((results::claim_folder(&options.out)?, options)));
    let (error, code) = match prepared {
        Err(error) => (error, 2),
        Ok((_lock, options)) => match run(options) {
            Ok(()) => return ExitCode::SUCCESS,
            Err(error) => (error, 1),
        },
    };
    print_error(&error);
    ExitCode::from(code)
}

fn print_error(error: &anyhow::Error) {
    let text = format!("{error:#}").replace(|c: char| c.is_control() && c != '\n', "?");
    eprintln!("error: {text}");
}

fn run(options: Options) -> Result<()> {
    process::adopt_orphans()?;
    let trapline = Trapline::beside_this_program()?;
    let kernel = match &options.kernel {
        Some(kernel) => kernel.clone(),
        None if options.only == [Part::Record] => Default::default(),
        None => trapline.build_kernel(None)?,
    };
    let bench = Bench {
        trapline,
        kernel,
        options,
    };

    let mut parts = bench.options.parts();
    if bench.options.fresh {
        // All at once, so that a run that stops can resume without `--fresh`.
        parts
            .iter()
            .try_for_each(|&part| results::reset(&bench, part))?;
    }
    if !parts.contains(&Part::Fuzz) && parts.iter().any(|part| part.needs_fuzzed_campaign()) {
        parts.insert(0, Part::Fuzz);
    }

    let (mut measured, mut failed) = (Vec::new(), Vec::new());
    for part in parts {
        if results::load(&bench, part).is_some() {
            continue;
        }
        eprintln!("measuring {}", part.name());
        match measure(&bench, part).with_context(|| part.name()) {
            Ok(()) => measured.push(part),
            Err(error) => {
                print_error(&error);
                failed.push(part.name());
            }
        }
        process::end_orphans()?;
    }
    report(&bench, &measured)?;
    ensure!(
        failed.is_empty(),
        "could not measure {}\n  help: the causes are above; the next run keeps the finished parts",
        failed.join(", ")
    );
    Ok(())
}

fn measure(bench: &Bench, part: Part) -> Result<()> {
    ensure!(
        !part.needs_fuzzed_campaign() || results::load(bench, Part::Fuzz).is_some(),
        "needs the campaign of `fuzz`, which failed"
    );
    results::reset(bench, part)?;
    let figures = match part {
        Part::Fuzz => json!(parts::fuzz::measure(bench, part, 1)?),
        Part::Jobs => json!(parts::fuzz::measure(bench, part, 2)?),
        Part::Bare => json!(parts::bare::measure(bench)?),
        Part::Syzkaller => json!(peers::syzkaller::measure(bench)?),
        Part::Trinity => json!(peers::trinity::measure(bench)?),
        Part::Audit => json!(parts::corpus::audit(bench)?),
        Part::Restarts => json!(parts::corpus::restarts(bench)?),
        Part::Rebuild => json!(parts::corpus::rebuild(bench)?),
        Part::Record => json!(parts::record::measure(bench)?),
        Part::Kills => json!(parts::kills::measure(bench)?),
        Part::Scale => json!(parts::scale::measure(bench)?),
    };
    results::save(bench, part, figures)
}

/// Prints the tables for every finished part, and writes them and the raw figures to files.
fn report(bench: &Bench, measured: &[Part]) -> Result<()> {
    let mut finished = BTreeMap::new();
    let mut kept = Vec::new();
    for &part in Part::value_variants() {
        if let Some(result) = results::load(bench, part) {
            if !measured.contains(&part) {
                kept.push(format!("{} ({})", part.name(), result.finished_at));
            }
            finished.insert(part.name(), result);
        }
    }
    let figures: Value = finished
        .iter()
        .map(|(name, part)| (name, part.figures.clone()))
        .collect();
    let figures = serde_json::from_value(figures)
        .context("cannot read the kept figures\n  help: measure them again with --fresh")?;

    let mut text = table::render(&targets::targets(&figures), &targets::asides(&figures));
    let time = humantime::format_duration(bench.options.time);
    text += &format!("\nEach fuzzer ran for {time}, emulated. ");
    text += "Recorded baselines are for 10m, and were not measured in this run.\n";
    text.extend(parts::record::report(bench).map(|table| format!("\n{table}")));
    if !kept.is_empty() {
        text += &format!("\nKept from earlier runs: {}.\n", kept.join(", "));
    }
    let out = &bench.options.out;
    std::fs::write(out.join("results.md"), &text)?;
    results::write_json(out.join("results.json"), &finished)?;
    std::io::stdout().write_all(text.as_bytes())?;
    eprintln!(
        "the raw figures are in {}",
        out.join("results.json").display()
    );
    Ok(())
}
