//! Adapting a recording to the build that is installed now.
//!
//! Each image whose program or libraries have changed is run under emulation, cut off from the world,
//! and what it does is stored as a recording of its own. `docs/internals/rebuilds.md` has the method.

mod installed;
mod run;
mod shortfall;
mod tree;
mod world;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use serde::{Deserialize, Serialize};
pub use shortfall::Shortfall;

use crate::recording::{Folder, Recording};
use crate::{Result, error};

const FOLDER: &str = "adapted";
/// So many are kept, which serves someone who goes back and forth between builds.
const KEPT: usize = 4;
/// A large tree may have the same shortfall in each process.
const WARNINGS: usize = 5;

pub const RECORD_AGAIN: &str = "record again with `trapline env record DIR --again -- COMMAND`; \
    the corpus and the findings are kept";

/// What an adapted recording's index says of its making.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Adaptation {
    /// The name of the recording that it was made from.
    pub of: String,
    /// The paths of the programs and libraries that had changed.
    pub changed: Vec<String>,
    pub shortfalls: Vec<Shortfall>,
}

impl Adaptation {
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let shown = self.shortfalls.iter().take(WARNINGS);
        shown.map(|shortfall| base::with_help(&shortfall.text, RECORD_AGAIN))
    }

    /// One line for the user.
    pub fn summary(&self) -> String {
        let verb = if self.changed.len() == 1 {
            "has"
        } else {
            "have"
        };
        format!(
            "{} {verb} changed, so the recorded inputs are given to the present build",
            crate::probes::listed(&self.changed)
        )
    }
}

/// Newest first.
fn stored(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir.join(FOLDER)).into_iter().flatten();
    let mut paths = Vec::from_iter(entries.flatten().map(|entry| entry.path()));
    paths.sort_by_cached_key(|path| path.metadata().and_then(|it| it.modified()).ok());
    paths.reverse();
    paths
}

/// A missing library may have been installed since, so one that fell short for good is made anew.
fn serves(adapted: &Recording, name: &str) -> bool {
    let is_whole = |it: &Adaptation| it.of == name && !it.shortfalls.iter().any(|it| it.is_fatal);
    adapted.adaptation().is_some_and(is_whole)
        && adapted.build().is_ok_and(|it| it.changed().is_empty())
}

/// The recording of a campaign in `dir`, as the present build runs it. `None` if that is the build
/// that was recorded. It takes no lock.
pub fn adapted(dir: &Path, recording: &Recording, stop: &AtomicBool) -> Result<Option<Recording>> {
    let changed = recording.build()?.changed();
    if changed.is_empty() {
        return Ok(None);
    }
    let (name, earlier) = (recording.name(), stored(dir));
    let mut sound = (earlier.iter()).filter_map(|it| Recording::open_folder(dir, it.clone()).ok());
    if let Some(found) = sound.find(|adapted| serves(adapted, &name)) {
        return Ok(Some(found));
    }
    for path in earlier.iter().skip(KEPT - 1) {
        fs::remove_dir_all(path).map_err(error::file(path))?;
    }
    let own = format!("{}-{}", crate::record::now(), std::process::id());
    let folder = Folder::create_at(dir.join(FOLDER).join(own))?;
    let made = tree::adapt(recording, &changed, &folder, stop);
    made.map(Some).inspect_err(|_| folder.discard())
}
