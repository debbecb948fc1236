//! Starts a build from a finished one, so that only what its options touch is compiled again.

use std::fs;
use std::path::Path;
use std::process::Command;

use walkdir::WalkDir;

use crate::cache::STAMP;
use crate::error::{Context, Error};
use crate::{files, make};

pub(crate) fn copy_build(from: &Path, to: &Path) -> Result<(), Error> {
    // A copy of a link would lead the new build into the old folder.
    let from = &from.canonicalize().cannot("find", from)?;
    let partial = to.with_added_extension("partial");
    files::remove(&partial)?;
    let mut cp = Command::new("cp");
    cp.args(["--archive", "--reflink=auto"])
        .args([from, &partial]);
    let mut complaint = String::new();
    if !make::run_tied(cp, &mut |line| line.clone_into(&mut complaint))?.success() {
        files::remove(&partial)?;
        return Err(std::io::Error::other(complaint)).cannot("copy", from);
    }
    files::remove(&partial.join(STAMP))?;
    let real = |path: &Path| {
        let workspace = path
            .parent()
            .unwrap_or(path)
            .canonicalize()
            .cannot("find", path)?;
        Ok::<_, Error>(format!(
            "{}/",
            workspace
                .join(path.file_name().unwrap_or_default())
                .display()
        ))
    };
    rename_in_commands(&partial.join("tools"), &real(from)?, &real(to)?)?;
    fs::rename(&partial, to).cannot("create", to)
}

/// The saved commands of objtool name its output folder in full. Left as they are, they would
/// have it built again, and with it every object that it has checked.
fn rename_in_commands(tools: &Path, old: &str, new: &str) -> Result<(), Error> {
    for entry in WalkDir::new(tools).into_iter().flatten() {
        let path = entry.path();
        if path.extension().is_some_and(|extension| extension == "cmd")
            && let Ok(command) = fs::read_to_string(path)
        {
            files::update(path, command.replace(old, new).as_bytes())?;
        }
    }
    Ok(())
}
