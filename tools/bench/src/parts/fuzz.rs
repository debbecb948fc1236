//! One run from an empty corpus, with default settings.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::bench::Bench;
use crate::options::Part;
use crate::trapline::Status;

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Fuzz {
    pub status: Status,
    pub peak_megabytes: f64,
}

pub fn measure(bench: &Bench, part: Part, jobs: u32) -> Result<Fuzz> {
    let (campaign, time) = (bench.campaign(part), bench.options.time);
    let mut command = bench.fuzz(&campaign, 0)?;
    command.args([
        "--time",
        &format!("{}s", time.as_secs()),
        "--jobs",
        &jobs.to_string(),
    ]);
    let peak_megabytes = bench.run(part, &mut command, time)?;
    Ok(Fuzz {
        status: bench.trapline.status(&campaign)?,
        peak_megabytes,
    })
}

impl Fuzz {
    pub fn programs_per_second(&self) -> f64 {
        self.status.run.executions as f64 / self.status.run.seconds
    }

    pub fn calls_per_second(&self) -> f64 {
        self.status.run.calls as f64 / self.status.run.seconds
    }

    pub fn calls_per_program(&self) -> f64 {
        self.status.run.calls as f64 / self.status.run.executions as f64
    }

    pub fn success_share(&self) -> f64 {
        self.status.run.calls_succeeded as f64 / self.status.run.calls as f64
    }

    /// The share of the run spent on triage, minimising and rechecking, if the status tells.
    pub fn triage_share(&self) -> Option<f64> {
        let run = &self.status.run;
        let purposes = ["triage", "minimise", "recheck"].into_iter();
        let seconds: Option<f64> = purposes.map(|name| run.seconds_by_purpose.get(name)).sum();
        Some(seconds? / run.seconds)
    }
}
