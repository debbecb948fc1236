//! The benchmark behind `make bench`: measures trapline, the bare loop and any peers and
//! prints each target with its verdict.
//!
//! It is internal to trapline. It drives the `trapline` binary as a user would, and knows the
//! libraries only to write the large corpora that no short run could find, and to time the host alone.

mod bench;
mod bugs;
mod effect;
mod markers;
mod options;
mod parts;
mod peers;
mod process;
mod report;
mod results;
mod saved;
mod seeded;
mod sources;
mod spread;
mod subjects;
mod table;
mod targets;
mod text;
mod trapline;

use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use base::Error;
use clap::{Parser, ValueEnum};
use serde_json::json;

use crate::bench::Bench;
use crate::markers::MarkedKernel;
use crate::options::{Options, Part};
use crate::text::print_error;

fn main() -> ExitCode {
    let prepared = Options::parse().checked().and_then(|options| {
        peers::check_builds(&options)?;
        Ok((results::claim_folder(&options.out)?, options))
    });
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

fn run(options: Options) -> Result<()> {
    process::adopt_orphans()?;
    let bench = Bench::prepare(options)?;
    let (seeded, mut parts): (Vec<Part>, Vec<Part>) =
        (bench.options.parts().into_iter()).partition(|part| part.is_seeded());
    let settings = || parts::settings(&bench, &seeded);
    let has_focus = seeded.contains(&Part::Focus);
    if has_focus {
        parts::focus::vmlinux(&bench)?;
    }
    for kernel in [MarkedKernel::Reference, MarkedKernel::Wide] {
        if (seeded.iter()).any(|part| part.profiles().contains(&kernel.profile())) {
            markers::check(&bench, kernel)?;
        }
    }
    if bench.options.fresh {
        // All at once, so that a run that stops can resume without `--fresh`.
        parts
            .iter()
            .try_for_each(|&part| results::reset(&bench, part))?;
        seeded::set_aside(&bench, &settings())?;
    }
    if !parts.contains(&Part::Fuzz) && parts.iter().any(|part| part.needs_fuzzed_campaign()) {
        parts.insert(0, Part::Fuzz);
    }

    let mut earlier = Part::value_variants().to_vec();
    earlier.retain(|&part| results::load(&bench, part).is_some());
    let mut failed = Vec::new();
    for part in parts {
        if results::load(&bench, part).is_some() {
            continue;
        }
        eprintln!("measuring {}", part.name());
        if let Err(error) = measure(&bench, part).with_context(|| part.name()) {
            print_error(&error);
            failed.push(part.name());
        }
        process::end_orphans()?;
    }
    failed.extend(seeded::queue::measure(&bench, settings));
    process::end_orphans()?;
    // Only now, since counting would take processor time from a run.
    if has_focus && let Err(error) = parts::focus::count(&bench) {
        print_error(&error);
        failed.push(Part::Focus.name());
    }
    report::write(&bench, &earlier)?;
    ensure!(
        failed.is_empty(),
        Error::failed(format!("could not measure {}", failed.join(", ")))
            .help("the causes are above; the next run keeps what is finished")
    );
    Ok(())
}

fn measure(bench: &Bench, part: Part) -> Result<()> {
    if part.is_env() {
        return parts::env::measure(bench, part);
    }
    ensure!(
        !part.needs_fuzzed_campaign() || results::load(bench, Part::Fuzz).is_some(),
        "needs the campaign of `fuzz`, which failed"
    );
    results::reset(bench, part)?;
    let figures = match part {
        Part::Fuzz => json!(parts::fuzz::measure(bench, part, 1)?),
        Part::Jobs => json!(parts::fuzz::measure(bench, part, 2)?),
        Part::Bare => json!(parts::bare::measure(bench)?),
        Part::SyzkallerLong | Part::Syzkaller => json!(peers::syzkaller::measure(bench, part)?),
        Part::Trinity => json!(peers::trinity::measure(bench)?),
        Part::Audit => json!(parts::corpus::audit(bench)?),
        Part::Restarts => json!(parts::corpus::restarts(bench)?),
        Part::Rebuild => json!(parts::corpus::rebuild(bench)?),
        Part::KnownBug => json!(parts::known_bug::measure(bench)?),
        Part::Repro => json!(parts::repro::measure(bench)?),
        Part::Record => json!(parts::record::measure(bench)?),
        Part::Host => json!(parts::host::measure(bench)?),
        Part::Kills => json!(parts::kills::measure(bench)?),
        Part::Scale => json!(parts::scale::measure(bench)?),
        Part::Dashboard => json!(parts::dashboard::measure(bench)?),
        Part::SoakKernel | Part::SoakEnv => json!(parts::soak::measure(bench, part)?),
        Part::Depth
        | Part::Engines
        | Part::Ablation
        | Part::Focus
        | Part::Canary
        | Part::Markers
        | Part::MarkersWide => {
            bail!("is measured by seed")
        }
        Part::Env | Part::EnvJobs | Part::EnvMemory => bail!("is measured by program"),
    };
    results::save(bench, part, figures)
}
