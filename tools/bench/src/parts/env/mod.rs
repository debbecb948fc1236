//! Fuzzing a recording: the runs of the parts `env`, `env-jobs` and `env-memory`.
//!
//! Each run is kept as it ends, so a part resumes with only the runs under way lost.

pub mod report;
mod run;

use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use run::Figures;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use serde_json::{Value, json};

use crate::bench::{Bench, remove_folder};
use crate::options::Part;
use crate::results::Finished;
use crate::subjects::Subject;
use crate::text::print_error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Way {
    Restore,
    Blackbox,
    Fork,
    EnvFuzz,
    OneJob,
    TwoJobs,
    Memory,
}

#[derive(Clone, Copy)]
struct Run {
    subject: Subject,
    way: Way,
}

impl Run {
    fn part(self) -> Part {
        match self.way {
            Way::Restore | Way::Blackbox | Way::Fork | Way::EnvFuzz => Part::Env,
            Way::OneJob | Way::TwoJobs => Part::EnvJobs,
            Way::Memory => Part::EnvMemory,
        }
    }

    fn name(self) -> String {
        format!("{}/{:?}", self.subject.name(), self.way).to_lowercase()
    }

    fn folder(self, bench: &Bench) -> PathBuf {
        bench.folder(self.part()).join(self.name())
    }

    /// Holds the one recording that all of a part's runs of this program start from.
    fn recorded(self, bench: &Bench) -> PathBuf {
        self.folder(bench).with_file_name("recorded")
    }

    fn time(self, bench: &Bench) -> Duration {
        match self.way {
            Way::Restore | Way::Blackbox => bench.options.env_time,
            Way::Fork | Way::EnvFuzz => bench.options.env_speed_time,
            Way::OneJob | Way::TwoJobs => bench.options.env_jobs_time,
            Way::Memory => bench.options.env_memory_time,
        }
    }

    fn settings(self, bench: &Bench) -> Value {
        let options = &bench.options;
        let peer = options.envfuzz.iter().find(|_| self.way == Way::EnvFuzz);
        let peer = peer.map(|path| path.display().to_string());
        json!({"seconds": self.time(bench).as_secs(), "seed": options.seed, "peer": peer})
    }

    fn kept(self, bench: &Bench) -> Option<Figures> {
        let finished = Finished::read(&self.folder(bench), &self.settings(bench))?;
        serde_json::from_value(finished.figures).ok()
    }

    fn measure(self, bench: &Bench, core: Option<usize>) -> Result<()> {
        eprintln!("measuring {}", self.name());
        if let Some(core) = core {
            let mut cores = CpuSet::new();
            cores.set(core);
            // Whatever this thread starts inherits it.
            sched_setaffinity(None, &cores)?;
        }
        let folder = self.folder(bench);
        remove_folder(&folder)?;
        fs::create_dir_all(&folder)?;
        let figures = run::measure(bench, self, core)?;
        Finished::write(&folder, self.settings(bench), json!(figures))
    }
}

/// Runs that are compared stand next to each other, so that the machine's drift hits both.
fn plan(bench: &Bench, part: Part) -> Vec<Run> {
    let options = &bench.options;
    let (subjects, ways) = match part {
        Part::EnvMemory => (vec![options.env_memory_program], vec![Way::Memory]),
        Part::EnvJobs => (options.env_programs(), vec![Way::OneJob, Way::TwoJobs]),
        _ => {
            let mut ways = vec![Way::Restore, Way::Blackbox, Way::Fork];
            ways.extend(options.envfuzz.as_ref().map(|_| Way::EnvFuzz));
            (options.env_programs(), ways)
        }
    };
    let runs = |subject| ways.iter().map(move |&way| Run { subject, way });
    subjects.into_iter().flat_map(runs).collect()
}

/// A core for each run that goes on at one time, or `None` for one run that has them all.
fn cores(bench: &Bench, part: Part) -> Result<Vec<Option<usize>>> {
    let allowed = sched_getaffinity(None)?;
    let all = (0..CpuSet::MAX_CPU).filter(|core| allowed.is_set(*core));
    let (needed, cores) = match part {
        Part::EnvMemory => (1, vec![None]),
        Part::EnvJobs => (2, vec![None]),
        _ => {
            let at_once = bench.options.at_once;
            (at_once.into(), all.take(at_once.into()).map(Some).collect())
        }
    };
    ensure!(
        allowed.count() >= needed,
        "needs {needed} cores, and has {}",
        allowed.count()
    );
    Ok(cores)
}

/// Measures the runs of a part that are not kept.
pub fn measure(bench: &Bench, part: Part) -> Result<()> {
    let cores = cores(bench, part)?;
    let mut runs = plan(bench, part);
    runs.retain(|run| run.kept(bench).is_none());
    for run in runs.iter().filter(|run| run.way != Way::EnvFuzz) {
        run::record(bench, *run)?;
    }
    let (queue, failed) = (Mutex::new(runs.into_iter()), Mutex::new(Vec::new()));
    let next = || queue.lock().ok()?.next();
    // Each thread outlives what it starts, which would die with it.
    thread::scope(|scope| {
        for core in cores {
            let failed = &failed;
            scope.spawn(move || {
                while let Some(run) = next() {
                    if let Err(error) = run.measure(bench, core) {
                        print_error(&error.context(run.name()));
                        let _ = failed.lock().map(|mut names| names.push(run.name()));
                    }
                }
            });
        }
    });
    let failed = failed.into_inner()?;
    ensure!(failed.is_empty(), "{} failed", failed.join(", "));
    Ok(())
}
