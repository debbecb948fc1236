//! A long run of either half, whose guests or workers are killed at random.

mod family;
pub mod report;

use std::fs;
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use base::Error;
use family::Holdings;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde::{Deserialize, Serialize};

use crate::bench::{Bench, PATIENCE};
use crate::options::Part;
use crate::process::{self, Process};
use crate::saved::Saved;
use crate::subjects::session;
use crate::trapline::Profile;

/// How often the status is read. A stall is measured to about this much.
const BETWEEN_LOOKS: Duration = Duration::from_secs(2);
/// A kill comes up to this long after the last, so some hit a guest that is still booting.
const BETWEEN_KILLS: Duration = Duration::from_secs(60);

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Soak {
    pub kills: u64,
    pub executions: u64,
    /// The longest time for which the count of executions stood still.
    pub longest_pause_seconds: f64,
    /// One before each kill.
    pub samples: Vec<Sample>,
    /// Lost entries, damage, and whatever the run left behind.
    pub faults: Vec<String>,
    pub findings: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Sample {
    pub seconds: f64,
    pub corpus: u64,
    #[serde(flatten)]
    pub holdings: Holdings,
}

#[derive(Deserialize)]
struct Status {
    run: RunStatus,
}

#[derive(Deserialize)]
struct RunStatus {
    executions: u64,
}

pub fn measure(bench: &Bench, part: Part) -> Result<Soak> {
    let (campaign, time) = (bench.campaign(part), bench.options.soak_time);
    let scratch = bench.folder(part).join("scratch");
    fs::create_dir(&scratch)?;
    let mut command = command(bench, part, &campaign)?;
    command.env("TMPDIR", &scratch).args([
        "--jobs=2".to_owned(),
        format!("--time={}s", time.as_secs()),
        format!("--seed={}", bench.options.seed),
    ]);
    let mut watch = Watch {
        bench,
        campaign: &campaign,
        start: Instant::now(),
        progress_at: None,
        saved: Saved::default(),
        figures: Soak::default(),
    };
    let mut fuzzer = bench.start(part, &mut command)?;
    watch.harass(&mut fuzzer, time)?;
    fuzzer.finish(PATIENCE)?;
    ensure!(
        watch.start.elapsed() >= time,
        fuzzer.failure("stopped before its time")
    );
    drop(fuzzer);
    watch.finish(&scratch)
}

fn command(bench: &Bench, part: Part, campaign: &Path) -> Result<Command> {
    if part == Part::SoakKernel {
        // With the canary, guests also crash, hang and are used for reproducing.
        let mut command = bench.trapline.command(["kernel", "fuzz"]);
        command.arg(campaign).arg("--canary");
        command.arg("--kernel").arg(bench.kernel(Profile::Fast)?);
        return Ok(command);
    }
    let subject = bench.options.env_memory_program;
    let mut recorder = bench.trapline.command(["env", "record"]);
    session::record(
        subject,
        recorder.arg(campaign).arg("--"),
        &bench.folder(part),
    )?;
    let mut command = bench.trapline.command(["env", "fuzz"]);
    command.arg(campaign).args(subject.flags());
    Ok(command)
}

struct Watch<'a> {
    bench: &'a Bench,
    campaign: &'a Path,
    start: Instant,
    progress_at: Option<Instant>,
    saved: Saved,
    figures: Soak,
}

impl Watch<'_> {
    fn harass(&mut self, fuzzer: &mut Process, time: Duration) -> Result<()> {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(self.bench.options.seed);
        let mut next_kill = Duration::ZERO;
        while fuzzer.ended()?.is_none() && self.start.elapsed() < time + PATIENCE {
            sleep(BETWEEN_LOOKS);
            self.note_progress();
            if self.progress_at.is_none() || self.start.elapsed() < next_kill {
                continue;
            }
            self.look_for_losses();
            if let Some(holdings) = Holdings::of(fuzzer.id()) {
                self.figures.samples.push(Sample {
                    seconds: self.start.elapsed().as_secs_f64(),
                    corpus: self.saved.counts.corpus,
                    holdings,
                });
            }
            if let Some(victim) = family::descendants(fuzzer.id()).choose(&mut rng) {
                self.figures.kills += u64::from(family::kill(fuzzer.id(), *victim));
            }
            next_kill = self.start.elapsed() + rng.random_range(Duration::ZERO..BETWEEN_KILLS);
        }
        Ok(())
    }

    fn note_progress(&mut self) {
        if let Some(since) = self.progress_at {
            let longest = &mut self.figures.longest_pause_seconds;
            *longest = longest.max(since.elapsed().as_secs_f64());
        }
        // There is no status at first. One that goes missing later counts as a pause.
        let status = self.bench.trapline.json(&["status"], self.campaign);
        if let Ok(Status { run }) = status
            && run.executions > self.figures.executions
        {
            self.figures.executions = run.executions;
            self.progress_at = Some(Instant::now());
        }
    }

    fn look_for_losses(&mut self) {
        let second = self.start.elapsed().as_secs();
        let losses = self.saved.catch_up(self.bench, self.campaign).into_iter();
        let faults = losses.map(|loss| format!("at {second} s: {loss}"));
        self.figures.faults.extend(faults);
    }

    fn finish(mut self, scratch: &Path) -> Result<Soak> {
        ensure!(
            self.figures.kills > 0,
            Error::failed("nothing was killed").help("give a longer --soak-time")
        );
        self.look_for_losses();
        let faults = &mut self.figures.faults;
        for (count, what) in [
            (process::end_orphans()?, "processes"),
            (fs::read_dir(scratch)?.count(), "temporary files"),
        ] {
            faults.extend((count > 0).then(|| format!("{what} left behind: {count}")));
        }
        let mut check = self.bench.trapline.command(["corpus", "check"]);
        let checked = process::output(check.arg(self.campaign));
        faults.extend(checked.err().map(|error| format!("{error:#}")));
        let findings = self.bench.trapline.findings(self.campaign)?;
        self.figures.findings = findings.into_iter().map(|it| it.title).collect();
        Ok(self.figures)
    }
}
