//! The part of a focus that lies in loadable modules.

use std::path::Path;

use vm::Module;

use super::code::{self, Code};
use super::patch::FileChange;
use super::{Focus, changes, places};
use crate::Result;

/// Adds what the module has of these places and changes. Returns whether each place was in it, and
/// takes its own files out of `patches`. `tree` is the kernel's source, if it is at hand.
pub(super) fn add(
    module: &Module,
    tree: Option<&Path>,
    places: &[String],
    patches: &mut [Vec<FileChange>],
    focus: &mut Focus,
) -> Result<Vec<bool>> {
    code::in_module(module, |code| {
        let own = take_changes(files_of(code), tree, patches);
        if !own.is_empty() {
            changes::add(code, tree, vec![own], focus)?;
        }
        add_places(module, code, places, focus)
    })
}

/// Those of the kernel's tree are relative to it, and the others are absolute.
fn files_of<'c>(code: &'c Code<'_>) -> &'c [String] {
    code.sources.as_ref().map_or(&[], |it| &it.files)
}

/// A header of the kernel's tree stays in `patches` too, since others may have code from it.
fn take_changes(
    files: &[String],
    tree: Option<&Path>,
    patches: &mut [Vec<FileChange>],
) -> Vec<FileChange> {
    let mut own = Vec::new();
    for patch in patches {
        patch.retain(|change| {
            let path = change.path_without_side();
            // Otherwise the diff may have been made in any folder above the file.
            let is_of_tree = tree.is_some_and(|it| it.join(path).is_file());
            let exact = files.iter().find(|it| *it == path);
            let by_ending = || {
                let mut files = files
                    .iter()
                    .filter(|it| it.starts_with('/') || it.ends_with(".c"));
                files.find(|it| {
                    (!is_of_tree || it.starts_with('/')) && Path::new(it).ends_with(path)
                })
            };
            let Some(file) = exact.or_else(by_ending) else {
                return true;
            };
            own.push(FileChange {
                path: file.clone(),
                hunks: change.hunks.clone(),
            });
            !file.starts_with('/') && !file.ends_with(".c")
        });
    }
    own
}

fn add_places(
    module: &Module,
    code: &Code<'_>,
    places: &[String],
    focus: &mut Focus,
) -> Result<Vec<bool>> {
    let sources = || files_of(code).iter().filter(|it| it.ends_with(".c"));
    let add = |place: &String| {
        let place = place.trim();
        let is_module = place.replace('-', "_") == module.name || module.path.ends_with(place);
        if is_module && !place.is_empty() {
            focus.files.insert(module.name.clone());
            focus.files.extend(sources().cloned());
            return Ok(places::add_all(code, focus));
        }
        // Its files are known by where they were built, and the user may name any end of that.
        let folders = sources().flat_map(|it| Path::new(it).ancestors());
        let here = Path::new(place).canonicalize().ok();
        let mut named = folders.filter(|it| {
            !place.is_empty() && (it.ends_with(place) || Some(*it) == here.as_deref())
        });
        let full = named.next().and_then(Path::to_str);
        places::add_if_known(code, full.unwrap_or(place), focus)
    };
    places.iter().map(add).collect()
}
