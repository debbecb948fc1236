//! One run of a fuzzer on one program, from an empty corpus.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Run, Way};
use crate::bench::{Bench, PATIENCE, copy_folder, fingerprint, remove_folder};
use crate::peers::envfuzz;
use crate::process::{self, POLL, Process};
use crate::subjects::{DEPTH, TIMEOUT_MILLISECONDS, session};
use crate::text::number;

/// How often a run's memory is sampled in all.
const SAMPLES: u32 = 120;
/// A run that fuzzed for less than this share of its time was stopped by someone else.
const WHOLE_RUN: f64 = 0.9;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Figures {
    pub mutants_per_second: f64,
    pub mutants: u64,
    pub blocks: u64,
    pub details: Details,
    pub samples: Vec<Sample>,
    pub trapline_build: Option<String>,
    pub at_once: u16,
}

/// `run.env` in the status.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Details {
    pub snapshot: String,
    pub endings: BTreeMap<String, u64>,
    /// Mutants that were cut short, by call.
    pub unemulated: BTreeMap<String, u64>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Sample {
    pub seconds: f64,
    /// Of trapline and all that it started.
    pub megabytes: f64,
    pub corpus: u64,
}

#[derive(Deserialize)]
struct Status {
    coverage_seen: u64,
    run: EnvRunStatus,
}

#[derive(Deserialize)]
struct EnvRunStatus {
    seconds: f64,
    executions_by_purpose: BTreeMap<String, u64>,
    env: Details,
}

/// Makes the recording that a run starts from, unless it is there.
pub fn record(bench: &Bench, run: Run) -> Result<()> {
    let folder = run.recorded(bench);
    if folder.join("campaign").exists() {
        return Ok(());
    }
    remove_folder(&folder)?;
    fs::create_dir_all(&folder)?;
    let mut recorder = bench.trapline.command(["env", "record"]);
    session::record(run.subject, recorder.args(["unfinished", "--"]), &folder)
        .with_context(|| format!("cannot record {}", run.subject.name()))?;
    Ok(fs::rename(
        folder.join("unfinished"),
        folder.join("campaign"),
    )?)
}

pub fn measure(bench: &Bench, run: Run, core: Option<usize>) -> Result<Figures> {
    let (folder, time) = (run.folder(bench), run.time(bench));
    let at_once = core.map_or(1, |_| bench.options.at_once);
    let flags: &[&str] = match run.way {
        Way::EnvFuzz => {
            let core = core.context("EnvFuzz needs a core")?;
            return Ok(Figures {
                mutants_per_second: envfuzz::measure(bench, run.subject, &folder, core, time)?,
                at_once,
                ..Figures::default()
            });
        }
        Way::Blackbox => &["--jobs", "1", "--blackbox"],
        Way::Fork => &["--jobs", "1", "--snapshot", "fork"],
        Way::TwoJobs => &["--jobs", "2"],
        Way::Restore | Way::OneJob | Way::Memory => &["--jobs", "1"],
    };
    let campaign = folder.join("campaign");
    copy_folder(&run.recorded(bench).join("campaign"), &campaign)?;
    let mut command = bench.trapline.command(["env", "fuzz"]);
    command.arg(&campaign).args(flags).args(run.subject.flags());
    command.args([
        format!("--time={}s", time.as_secs()),
        format!("--seed={}", bench.options.seed),
        format!("--depth={DEPTH}"),
        format!("--timeout={TIMEOUT_MILLISECONDS}ms"),
    ]);
    let trapline_build = Some(fingerprint(bench.trapline.path())?);
    let mut process = Process::start(&mut command, &folder.join("trapline.log"))?;
    let samples = match run.way {
        Way::Memory => sample(bench, &mut process, &campaign, time)?,
        _ => Vec::new(),
    };
    process.finish(time + PATIENCE)?;

    let Status { coverage_seen, run } = bench.trapline.json(&["status"], &campaign)?;
    ensure!(
        run.seconds >= time.as_secs_f64() * WHOLE_RUN,
        process.failure(&format!("stopped after only {} s", number(run.seconds)))
    );
    let mutants = run.executions_by_purpose.get("mutate");
    let mutants = *mutants.context("the status does not count mutants")?;
    Ok(Figures {
        mutants_per_second: mutants as f64 / run.seconds,
        mutants,
        blocks: coverage_seen,
        details: run.env,
        samples,
        trapline_build,
        at_once,
    })
}

fn sample(bench: &Bench, it: &mut Process, campaign: &Path, time: Duration) -> Result<Vec<Sample>> {
    let (start, mut samples) = (Instant::now(), Vec::new());
    for step in 1..SAMPLES {
        while start.elapsed() < time * step / SAMPLES {
            if it.ended()?.is_some() {
                return Ok(samples);
            }
            sleep(POLL);
        }
        samples.push(Sample {
            seconds: start.elapsed().as_secs_f64(),
            megabytes: process::tree_megabytes(it.id())?,
            // The store may not exist yet. A lasting failure shows when the run ends.
            corpus: bench.trapline.counts(campaign).unwrap_or_default().corpus,
        });
    }
    Ok(samples)
}
