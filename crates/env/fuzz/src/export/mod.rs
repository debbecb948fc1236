//! A finding as plain files and a script that runs the native program on them.

mod needs;
mod plan;
mod script;
mod writer;

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use base::Context;
use env::recording::Recording;
use store::{Finding, Reader};

use self::needs::Needs;
use self::plan::Plan;
use crate::finding::Kept;
use crate::{Error, Result};

const LAUNCHER: &str = include_str!("launch.c");
const GUARD: &str = include_str!("guard.c");

pub struct Exported {
    pub finding: Finding,
    /// The files in `inputs`.
    pub inputs: usize,
    /// What the script does besides giving the program those files.
    pub notes: Vec<String>,
    /// Why the native run may not show the finding, or the folder may hold more than it must.
    pub warnings: Vec<String>,
}

/// Makes a folder for its owner alone, unless it is there and empty. It is to hold recorded bytes.
pub(crate) fn create_empty(folder: &Path) -> Result<()> {
    let is_empty = fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none());
    if folder.symlink_metadata().is_ok() && !is_empty {
        let message = format!("{} is there already", folder.display());
        return Err(Error::bad_input(message).help("name a new or empty folder"));
    }
    let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    made.map_err(|cause| Error::bad_input(format!("cannot write {}: {cause}", folder.display())))
}

/// The program runs only as a mutant does, and nothing is written outside `folder`.
pub fn export(dir: &Path, id: &str, folder: &Path, stop: &Arc<AtomicBool>) -> Result<Exported> {
    if !Recording::exists(dir) {
        return Err(env::error::no_recording(dir));
    }
    let finding = Reader::open(dir)?.finding(id)?;
    let kept = Kept::read(&finding)?;
    let has_guard = kept.conditions.heap_guard;
    create_empty(folder)?;
    let scratch = folder.join("scratch");
    let written = Needs::find(dir, &scratch, &finding, kept, stop).and_then(|needs| {
        let mut plan = Plan::write(&needs, &finding, &folder.join("inputs"))?;
        if has_guard && !finding.title.contains("Sanitizer: ") {
            plan.guard_heap();
        }
        let write = |name, text: &str| fs::write(folder.join(name), text);
        let script = folder.join("run.sh");
        if plan.needs_launcher() {
            write("launch.c", LAUNCHER).cannot("write the launcher")?;
        }
        if plan.guards_heap {
            write("guard.c", GUARD).cannot("write the heap guard")?;
        }
        fs::write(&script, script::text(&plan, &finding.title))
            .and_then(|()| fs::set_permissions(&script, fs::Permissions::from_mode(0o755)))
            .cannot("write run.sh")?;
        Ok(Exported {
            finding: finding.clone(),
            inputs: plan.inputs,
            notes: plan.notes.into_iter().collect(),
            warnings: needs.doubt.into_iter().chain(plan.warnings).collect(),
        })
    });
    let _ = fs::remove_dir_all(scratch);
    written
}
