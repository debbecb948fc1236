//! Single runs on disk, each in `runs/SETTING/seed-N` beside its campaign. None is ever deleted.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{Outcome, Setting};
use crate::bench::Bench;
use crate::markers;
use crate::results::Finished;
use crate::trapline::Profile;

pub fn folder(bench: &Bench, setting: &Setting, seed: u64) -> PathBuf {
    let runs = bench.options.out.join("runs");
    runs.join(&setting.name).join(format!("seed-{seed}"))
}

pub fn campaign(bench: &Bench, setting: &Setting, seed: u64) -> PathBuf {
    folder(bench, setting, seed).join("campaign")
}

/// The run, if it was finished with the settings that hold now.
pub fn load(bench: &Bench, setting: &Setting, seed: u64) -> Option<Outcome> {
    let finished = Finished::read(&folder(bench, setting, seed), &settings(bench, setting))?;
    serde_json::from_value(finished.figures).ok()
}

/// The finished runs of a setting, in the order of their seeds.
pub fn outcomes(bench: &Bench, setting: &Setting) -> Vec<Outcome> {
    let seeds = bench.options.each_seed();
    seeds
        .filter_map(|seed| load(bench, setting, seed))
        .collect()
}

pub fn save(bench: &Bench, setting: &Setting, outcome: &Outcome) -> Result<()> {
    let folder = folder(bench, setting, outcome.seed);
    Finished::write(&folder, settings(bench, setting), json!(outcome))
}

/// Renames the run's folder, if it has one, to `seed-N.old-K`.
pub fn set_aside(bench: &Bench, setting: &Setting, seed: u64) -> Result<()> {
    let folder = folder(bench, setting, seed);
    if !folder.exists() {
        return Ok(());
    }
    let free = (1..u32::MAX)
        .map(|count| folder.with_extension(format!("old-{count}")))
        .find(|name| !name.exists());
    let cannot = || format!("cannot set {} aside", folder.display());
    fs::rename(&folder, free.with_context(cannot)?).with_context(cannot)
}

fn settings(bench: &Bench, setting: &Setting) -> Value {
    json!({
        "kernel": bench.kernel_name(setting.profile),
        "seconds": setting.time.as_secs(),
        "flags": setting.flags,
        "defaults": setting.defaults,
        "markers": matches!(setting.profile, Profile::Marked(_)).then(markers::version),
    })
}
