//! `corpus import DIR URL`: a fleet's results in one campaign.

use std::fmt;
use std::path::Path;

use base::text::{count, safe_line};
use env::recording::Recording;
use envfuzz::RecordingHalf;
use fleet::{Half, Storage};
use kernel::KernelHalf;

use crate::live::Live;

/// Further damaged objects are only counted, except in JSON.
const DAMAGED_NAMED: usize = 5;

#[derive(serde::Serialize)]
#[serde(transparent)]
pub struct Gathered(fleet::Gathered);

/// A folder that holds a recording gets that recording's results, and any other the kernel's.
pub fn gather(dir: &Path, url: &str) -> anyhow::Result<Gathered> {
    let storage = Storage::open(url)?;
    let half: Box<dyn Half> = match Recording::exists(dir) {
        true => Box::new(RecordingHalf::new(&Recording::open(dir)?)),
        false => Box::new(KernelHalf::new(dir)),
    };
    let live = Live::new();
    let show = |now: &fleet::Gathered| live.show(&[totals(now)]);
    Ok(Gathered(fleet::gather(&storage, &*half, dir, &show)?))
}

fn totals(gathered: &fleet::Gathered) -> String {
    format!(
        "{}: {} and {} from {} ({} there already, {} refused)",
        safe_line(&gathered.storage),
        count(gathered.programs, "new program", "new programs"),
        count(gathered.findings, "new finding", "new findings"),
        count(gathered.bundles, "bundle", "bundles"),
        gathered.duplicates,
        gathered.refused,
    )
}

impl fmt::Display for Gathered {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&totals(&self.0))?;
        let damaged = &self.0.damaged;
        for text in damaged.iter().take(DAMAGED_NAMED) {
            write!(out, "\n  {}", safe_line(text))?;
        }
        match damaged.len().saturating_sub(DAMAGED_NAMED) {
            0 => Ok(()),
            more => write!(out, "\n  and {more} more that are damaged"),
        }
    }
}
