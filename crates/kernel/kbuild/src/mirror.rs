//! Keeps a clean copy of a user's tree. Building the tree itself is out of the question: the
//! canary has to be linked in, and make refuses `O=` for a tree that was built in place.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use walkdir::{DirEntry, WalkDir};

use crate::cache::Workspace;
use crate::error::{Context, Error};
use crate::progress::{BuildProgress, Stage};
use crate::{canary, files, make};

const UNREADABLE: &str = "make the whole tree readable, or move that file out of it";

/// What the mirror holds. It is versioned by the cache's layout; an unreadable one counts as empty.
#[derive(Default, Serialize, Deserialize)]
struct Manifest {
    files: BTreeMap<String, State>,
    /// Products of a build may have been copied, and not yet been cleaned away.
    unclean: bool,
}

/// Size, mode, and the seconds and nanoseconds of the last change, all in the user's tree.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct State(u64, u32, i64, i64);

/// Copies edits and deletions to the workspace's tree. The result changes whenever the tree has.
pub(crate) fn sync(
    tree: &Path,
    workspace: &Workspace,
    progress: &mut dyn FnMut(BuildProgress),
) -> Result<String, Error> {
    progress(BuildProgress::at(Stage::Mirroring));
    let mirror = workspace.tree();
    let manifest_path = workspace.dir.join("source.json");
    let saved = fs::read(&manifest_path).ok().filter(|_| mirror.is_dir());
    let old: Manifest = saved
        .and_then(|json| serde_json::from_slice(&json).ok())
        .unwrap_or_default();
    let sources = list_sources(tree, workspace)?;
    let (kept, changed): (Vec<_>, Vec<_>) = sources
        .iter()
        .partition(|(path, state)| old.files.get(&key(path)) == Some(state));

    // Only a file that the mirror lacks can be a product, so an edit costs no cleaning.
    let adds_files = changed.iter().any(|(path, _)| !mirror.join(path).exists());
    // Saved first without the changed files, so that an interrupted copy is made again.
    let mut manifest = Manifest {
        files: kept
            .iter()
            .map(|(path, state)| (key(path), *state))
            .collect(),
        unclean: old.unclean || (adds_files && make::was_built_in_place(tree)),
    };
    save(&manifest, &manifest_path)?;

    remove_strays(&mirror, &sources)?;
    let total = changed.len() as u64;
    for (done, (path, state)) in (0..).zip(changed) {
        if done % 256 == 0 {
            progress(BuildProgress {
                done,
                total,
                ..BuildProgress::at(Stage::Mirroring)
            });
        }
        copy(&tree.join(path), &mirror.join(path))?;
        manifest.files.insert(key(path), *state);
    }
    if manifest.unclean {
        make::clean_tree(workspace)?;
        manifest.unclean = false;
    }
    save(&manifest, &manifest_path)
}

fn key(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

fn save(manifest: &Manifest, path: &Path) -> Result<String, Error> {
    let json = serde_json::to_vec(manifest)
        .map_err(Into::into)
        .cannot("write", path)?;
    files::update(path, &json)?;
    Ok(blake3::hash(&json).to_string())
}

/// Links are followed, so the mirror has none through which a write could reach the user's files.
fn list_sources(tree: &Path, workspace: &Workspace) -> Result<Vec<(PathBuf, State)>, Error> {
    let workspace_dir = workspace
        .dir
        .canonicalize()
        .cannot("find", &workspace.dir)?;
    let all_workspaces = workspace_dir.parent();
    let relative = |entry: &DirEntry| {
        entry
            .path()
            .strip_prefix(tree)
            .unwrap_or(entry.path())
            .to_owned()
    };
    let walk = WalkDir::new(tree)
        .min_depth(1)
        .follow_links(true)
        .into_iter();
    let mut sources = Vec::new();
    for entry in
        walk.filter_entry(|e| Some(e.path()) != all_workspaces && !is_left_out(e, &relative(e)))
    {
        match entry.and_then(|entry| Ok((relative(&entry), entry.metadata()?))) {
            Ok((path, found)) if found.is_file() => {
                let state = State(found.len(), found.mode(), found.mtime(), found.mtime_nsec());
                sources.push((path, state));
            }
            Ok(_) => {}
            // A link that dangles or leads back up, or a file that an editor has just removed.
            Err(error) if error.loop_ancestor().is_some() || error.path().is_some_and(is_gone) => {}
            Err(error) => {
                let path = error.path().unwrap_or(tree).to_owned();
                return Err(std::io::Error::from(error)).cannot_read(&path, UNREADABLE);
            }
        }
    }
    Ok(sources)
}

fn is_gone(path: &Path) -> bool {
    path.metadata()
        .is_err_and(|error| error.kind() != std::io::ErrorKind::PermissionDenied)
}

/// Spares copying what is surely no source. `make mrproper` deals with the products that remain.
fn is_left_out(entry: &DirEntry, relative: &Path) -> bool {
    let name = entry.file_name().to_string_lossy();
    if name.starts_with('.') {
        return true;
    }
    if entry.file_type().is_dir() {
        let is_output_folder = entry.path().join("include/config/auto.conf").exists();
        // Despite its name, tools/include/generated is source.
        return is_output_folder
            || relative == Path::new("include/config")
            || (relative.ends_with("include/generated") && !relative.starts_with("tools"))
            || relative == Path::new(canary::FOLDER);
    }
    // Kbuild keeps the command that made a file beside it.
    let mut command = OsString::from(".");
    command.extend([entry.file_name(), ".cmd".as_ref()]);
    [".o", ".a", ".ko"]
        .iter()
        .any(|extension| name.ends_with(extension))
        || (entry.depth() == 1 && (name.starts_with("vmlinux") || name == "System.map"))
        || entry.path().with_file_name(command).exists()
}

fn remove_strays(mirror: &Path, sources: &[(PathBuf, State)]) -> Result<(), Error> {
    files::create_dir(mirror)?;
    let wanted: HashSet<&Path> = sources.iter().map(|(path, _)| path.as_path()).collect();
    for entry in WalkDir::new(mirror).min_depth(1).contents_first(true) {
        let entry = entry.map_err(Into::into).cannot("read", mirror)?;
        let relative = entry.path().strip_prefix(mirror).unwrap_or(entry.path());
        let is_empty =
            || fs::read_dir(entry.path()).is_ok_and(|mut inside| inside.next().is_none());
        let is_stray = if entry.file_type().is_dir() {
            is_empty()
        } else {
            !wanted.contains(relative)
        };
        if is_stray && !relative.starts_with(canary::FOLDER) {
            files::remove(entry.path())?;
        }
    }
    Ok(())
}

/// The copy gets the present time, so make sees even an edit that is dated in the past. A file
/// that was only touched, as by switching branches and back, is left alone.
fn copy(from: &Path, to: &Path) -> Result<(), Error> {
    let contents = fs::read(from).cannot_read(from, UNREADABLE)?;
    let permissions = from.metadata().cannot_read(from, UNREADABLE)?.permissions();
    if !fs::read(to).is_ok_and(|old| old == contents) {
        files::remove(to)?;
        files::create_dir(to.parent().unwrap_or(to))?;
        fs::write(to, contents).cannot("write", to)?;
    }
    fs::set_permissions(to, permissions).cannot("write", to)
}
