//! Runs that are repeated over seeds. Each is one guest from an empty corpus, and is kept alone.

pub mod kept;
pub mod queue;
mod running;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::bench::Bench;
use crate::bugs::Bug;
use crate::trapline::{Profile, Status, Switches};

/// One way to run the fuzzer. Parts that ask for the same one share its runs.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    /// Names its folder.
    pub name: String,
    pub profile: Profile,
    pub time: Duration,
    pub flags: Vec<String>,
    /// The defaults that `flags` depart from. Under other defaults its runs answer another question.
    pub defaults: Option<Switches>,
    /// The run ends early once it has found all of these, if there are any.
    pub bugs: Vec<&'static Bug>,
}

impl Setting {
    pub fn new(name: &str, profile: Profile, time: Duration, flags: &[&str]) -> Self {
        Self {
            name: name.to_owned(),
            profile,
            time,
            flags: flags.iter().map(|&flag| flag.to_owned()).collect(),
            defaults: None,
            bugs: Vec::new(),
        }
    }
}

/// The figures of one setting with one seed.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Outcome {
    pub seed: u64,
    pub at_once: u16,
    /// Hashes of the binary and of `vmlinux`, either of which may be rebuilt between two runs.
    pub trapline_build: String,
    pub kernel_build: Option<String>,
    pub status: Status,
    pub switches: Switches,
    /// 64-bit variants that succeeded or reached code of their own.
    pub working_variants: u64,
    pub findings: Vec<Found>,
    /// The seconds from the first fuzzed program to each marker that was reached.
    #[serde(default)]
    pub markers: BTreeMap<String, f64>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Found {
    pub title: String,
    /// From the first fuzzed program.
    pub seconds: f64,
}

impl Outcome {
    pub fn coverage_corpus(&self) -> f64 {
        self.status.coverage_corpus as f64
    }

    pub fn coverage_seen(&self) -> f64 {
        self.status.coverage_seen as f64
    }

    pub fn programs_per_second(&self) -> f64 {
        self.status.run.executions as f64 / self.status.run.seconds
    }
}

/// Sets aside the runs of `settings`, so that they are measured again.
pub fn set_aside(bench: &Bench, settings: &[Setting]) -> anyhow::Result<()> {
    for setting in settings {
        for seed in bench.options.each_seed() {
            kept::set_aside(bench, setting, seed)?;
        }
    }
    Ok(())
}

/// A sentence on how the runs behind a table were made.
pub fn conditions<'a>(runs: impl IntoIterator<Item = &'a Outcome>, time: Duration) -> String {
    let (at_once, builds): (BTreeSet<_>, BTreeSet<_>) = runs
        .into_iter()
        .map(|run| (run.at_once, &run.trapline_build))
        .unzip();
    let at_once: Vec<_> = at_once.iter().map(u16::to_string).collect();
    let mut text = format!(
        "Runs of {}, {} at a time. Figures are medians, with their ranges.",
        humantime::format_duration(time),
        at_once.join(" or ")
    );
    if builds.len() > 1 {
        text += &format!(" **They mix {} builds of trapline.**", builds.len());
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_under_different_conditions_are_owned_up_to() {
        let run = |at_once, build: &str| Outcome {
            at_once,
            trapline_build: build.into(),
            ..Outcome::default()
        };
        let time = Duration::from_secs(120);
        let alike = conditions(&[run(2, "a"), run(2, "a")], time);
        assert!(alike.starts_with("Runs of 2m, 2 at a time.") && !alike.contains("builds"));
        let mixed = conditions(&[run(2, "a"), run(1, "b")], time);
        assert!(mixed.contains("1 or 2 at a time") && mixed.contains("2 builds"));
    }
}
