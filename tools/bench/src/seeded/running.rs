//! One run under way, from its launch to its saved figures.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};

use super::{Found, Outcome, Setting, kept};
use crate::bench::{Bench, PATIENCE, fingerprint};
use crate::markers::MarkedKernel;
use crate::markers::console::Console;
use crate::process::Process;
use crate::text::number;
use crate::trapline::Profile;

/// Looking costs a process, so it is done seldom. Each finding carries its own time.
const LOOK_FOR_BUGS_EVERY: Duration = Duration::from_secs(2);
/// A run that fuzzed for less than this share of its time was stopped by someone else.
const WHOLE_RUN: f64 = 0.9;

pub struct Running {
    pub setting: Setting,
    pub seed: u64,
    process: Process,
    console: Option<(MarkedKernel, Console)>,
    campaign: PathBuf,
    trapline_build: String,
    kernel_build: Option<String>,
    launched: Instant,
    launched_on_the_clock: SystemTime,
    looked: Instant,
    found_all: bool,
}

impl Running {
    pub fn start(bench: &Bench, setting: Setting, seed: u64) -> Result<Self> {
        kept::set_aside(bench, &setting, seed)?;
        let folder = kept::folder(bench, &setting, seed);
        fs::create_dir_all(&folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        let campaign = kept::campaign(bench, &setting, seed);
        let kernel = bench.kernel(setting.profile)?;
        let mut command = bench.trapline.fuzz(&campaign, kernel, seed);
        command
            .args(["--time", &format!("{}s", setting.time.as_secs())])
            .args(&setting.flags);
        let trapline_build = fingerprint(bench.trapline.path())?;
        let kernel_build = fingerprint(&kernel.join("vmlinux")).ok();
        // Last, since its clock must start with the process.
        let console = match setting.profile {
            Profile::Marked(kernel) => Some((kernel, Console::open(&folder)?)),
            _ => None,
        };
        if let Some((_, console)) = &console {
            command.arg("--console-log").arg(&console.pipe);
        }
        Ok(Self {
            trapline_build,
            kernel_build,
            console,
            launched: Instant::now(),
            launched_on_the_clock: SystemTime::now(),
            process: Process::start(&mut command, &folder.join("trapline.log"))?,
            looked: Instant::now(),
            found_all: false,
            campaign,
            setting,
            seed,
        })
    }

    /// Whether the run is still under way. One that has ended well is saved.
    pub fn goes_on(&mut self, bench: &Bench) -> Result<bool> {
        match self.process.ended()? {
            Some(status) if status.success() => self.save(bench).map(|()| false),
            Some(status) => Err(self.process.failure(&format!("failed ({status})"))),
            None if self.launched.elapsed() > self.setting.time + PATIENCE => {
                Err(self.process.failure("did not end in time"))
            }
            None => self.stop_if_all_is_found(bench).map(|()| true),
        }
    }

    fn stop_if_all_is_found(&mut self, bench: &Bench) -> Result<()> {
        let bugs = &self.setting.bugs;
        if bugs.is_empty() || self.found_all || self.looked.elapsed() < LOOK_FOR_BUGS_EVERY {
            return Ok(());
        }
        self.looked = Instant::now();
        // The campaign may not exist yet. A lasting failure shows when the run is saved.
        let findings = bench.trapline.findings(&self.campaign).unwrap_or_default();
        self.found_all = bugs
            .iter()
            .all(|bug| findings.iter().any(|finding| bug.gives(&finding.title)));
        if self.found_all {
            self.process.interrupt()?;
        }
        Ok(())
    }

    fn marker_times(&mut self, startup_seconds: f64) -> Result<BTreeMap<String, f64>> {
        let Some((kernel, console)) = self.console.take() else {
            return Ok(BTreeMap::new());
        };
        let mut times = console.finish()?;
        times.retain(|name, _| kernel.markers().any(|it| it.name == *name));
        for (name, seconds) in &mut times {
            *seconds -= startup_seconds;
            if *seconds < 0.0 {
                let what = format!("reached `{name}` before its first fuzzed program");
                return Err(self.process.failure(&what));
            }
        }
        Ok(times)
    }

    fn save(&mut self, bench: &Bench) -> Result<()> {
        let status = bench.trapline.status(&self.campaign)?;
        if !self.found_all && status.run.seconds < self.setting.time.as_secs_f64() * WHOLE_RUN {
            let what = format!("stopped after only {} s", number(status.run.seconds));
            return Err(self.process.failure(&what));
        }
        let launch = self
            .launched_on_the_clock
            .duration_since(SystemTime::UNIX_EPOCH)?;
        let first_program = launch.as_secs_f64() + status.run.startup_seconds;
        let findings = bench.trapline.findings(&self.campaign)?.into_iter();
        let findings = findings.map(|finding| Found {
            // Findings are dated in whole seconds, rounded down.
            seconds: (finding.first_seen - first_program).max(0.0).ceil(),
            title: finding.title,
        });
        let search = bench.trapline.search(&self.campaign)?;
        let outcome = Outcome {
            seed: self.seed,
            at_once: bench.options.at_once,
            trapline_build: self.trapline_build.clone(),
            kernel_build: self.kernel_build.clone(),
            findings: findings.collect(),
            markers: self.marker_times(status.run.startup_seconds)?,
            working_variants: search.working_variants(),
            switches: search.switches,
            status,
        };
        kept::save(bench, &self.setting, &outcome)?;
        eprintln!(
            "finished {}/seed-{}: {} program counters in the corpus, {} programs a second, {} findings",
            self.setting.name,
            self.seed,
            number(outcome.coverage_corpus()),
            number(outcome.programs_per_second()),
            outcome.findings.len()
        );
        Ok(())
    }
}
