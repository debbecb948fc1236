//! Which file of the kernel's tree a diff means. Its paths may start above the tree, as those of
//! `diff -u` do, or below its top, as those of `git diff --relative` do.

use std::fs;
use std::path::Path;

use super::patch::{FileChange, Hunk};
use super::sources::Sources;

/// `tree` is the kernel's source, if it is at hand.
pub(super) fn tree_path(
    sources: &Sources<'_>,
    tree: Option<&Path>,
    change: &FileChange,
    warnings: &mut Vec<String>,
) -> String {
    let spelled = sources.relative(change.path_without_side());
    let is_built = |path: &str| sources.id_of(path).is_some();
    if spelled.starts_with('/') && is_built(&spelled) {
        return spelled;
    }
    // Without the tree, only this tells that `tools/lib/string.c` is not `lib/string.c`.
    let exists = |path: &str| match tree {
        Some(tree) => is_built(path) || tree.join(path).is_file(),
        None => is_built(path) || path.starts_with("tools/") || path.starts_with("arch/"),
    };
    let shorter = spelled.match_indices('/').map(|(at, _)| &spelled[at + 1..]);
    let from_above = ([&*spelled].into_iter().chain(shorter))
        .filter(|path| !path.starts_with('/') && !path.contains("../"))
        .find(|path| exists(path));
    let ending = format!("/{spelled}");
    let from_below = (sources.files.iter().map(String::as_str))
        .filter(|file| file.ends_with(&ending) && !file.starts_with('/'));
    let mut candidates = Vec::from_iter(from_above.into_iter().chain(from_below));

    // `kernel/signal.c` may also be that of `arch/x86`. The file that has the hunks is the one.
    let has_hunks =
        |path: &&str| tree.and_then(|tree| align(tree, path, &mut change.hunks.clone())) == Some(0);
    if candidates.len() > 1 && candidates.iter().any(has_hunks) {
        candidates.retain(has_hunks);
    }
    match candidates[..] {
        [only] => only.to_owned(),
        [first, ..] if Some(first) == from_above => first.to_owned(),
        [first, second, ..] => {
            warnings.push(format!(
                "{spelled} could be {first} or {second}: make the diff from the top of the tree"
            ));
            spelled
        }
        [] => spelled,
    }
}

/// Moves each hunk to where the tree's file has it. Returns how many it lacks.
pub(super) fn align(tree: &Path, path: &str, hunks: &mut [Hunk]) -> Option<usize> {
    let source = fs::read(tree.join(path)).ok()?;
    let source = String::from_utf8_lossy(&source);
    let lines = Vec::from_iter(source.lines());
    let found = hunks.iter_mut().map(|hunk| hunk.align(&lines));
    Some(found.filter(|is_found| !is_found).count())
}
