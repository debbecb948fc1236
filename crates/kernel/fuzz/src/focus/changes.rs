//! `--focus-diff`: the blocks of changed lines, and the functions around them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use symbols::Evidence;

use super::code::{ADD_DEBUG_INFO, Code};
use super::patch::FileChange;
use super::paths::{align, tree_path};
use super::sources::{FileId, Sources};
use super::{Focus, SURROUNDINGS, TARGET, bad_input, neighbours};
use crate::Result;

/// Where code is looked for to stand for removed lines, counted from the line after them.
const BESIDE_A_GAP: [i32; 6] = [0, -1, 1, -2, 2, -3];

#[derive(Clone, Debug)]
pub(super) struct ChangedLine {
    pub file: Arc<str>,
    pub number: u32,
    /// The locations of the blocks that hold its code.
    pub sites: Vec<u32>,
    /// For each of its statements and their copies.
    pub evidence: Vec<Evidence>,
}

#[derive(Default)]
struct Changed {
    added: BTreeSet<u32>,
    gaps: BTreeSet<u32>,
}

/// Each with the index of the function that holds it.
type Sites = BTreeSet<(u64, usize)>;

/// What the kernel holds of the changed files.
#[derive(Default)]
struct Compiled<'s> {
    /// With the names of the functions that the line is in: a macro can define several.
    lines: FxHashMap<(FileId, u32), (Sites, BTreeSet<&'s str>)>,
    functions: FxHashMap<(FileId, &'s str), Sites>,
    evidence: FxHashMap<(FileId, u32), Vec<Evidence>>,
}

/// `tree` is the kernel's source, if it is at hand.
pub(super) fn add(
    code: &Code<'_>,
    tree: Option<&Path>,
    patches: Vec<Vec<FileChange>>,
    focus: &mut Focus,
) -> Result<()> {
    let sources = code.sources.as_ref().ok_or_else(|| {
        let vmlinux = code.vmlinux.display();
        bad_input(
            format!("--focus-diff: {vmlinux} has no debug information to find lines by"),
            format!("{ADD_DEBUG_INFO}, or name the changed files with --focus"),
        )
    })?;
    let files = changed_files(sources, tree, patches, &mut focus.warnings);
    let ids = files.keys().filter_map(|path| sources.id_of(path));
    let compiled = Compiled::new(code, sources, &ids.collect())?;
    let (mut enclosing, mut whole_files) = (BTreeSet::new(), BTreeSet::new());
    for (path, Changed { mut added, gaps }) in files {
        let id = sources.id_of(&path);
        let code_of = |number| compiled.lines.get(&(id?, number));
        for gap in gaps {
            let mut beside = (BESIDE_A_GAP.iter()).filter_map(|by| gap.checked_add_signed(*by));
            added.insert(beside.find(|line| code_of(*line).is_some()).unwrap_or(gap));
        }
        focus.files.insert(path.clone());
        if path.ends_with(".c") && added.iter().any(|it| code_of(*it).is_some()) {
            whole_files.extend(id);
        }
        let file = Arc::from(path);
        for number in added {
            let mut locations = Vec::new();
            if let Some((id, (sites, functions))) = id.zip(code_of(number)) {
                enclosing.extend(functions.iter().map(|name| (id, *name)));
                for (site, function) in sites {
                    focus.add(&code.functions[*function], *site, TARGET);
                    locations.push(*site as u32);
                }
            }
            focus.lines.push(ChangedLine {
                file: Arc::clone(&file),
                number,
                sites: locations,
                evidence: (id
                    .and_then(|id| compiled.evidence.get(&(id, number)))
                    .cloned())
                .unwrap_or_default(),
            });
        }
    }
    let mut changed = BTreeSet::new();
    for (site, function) in enclosing.iter().flat_map(|key| &compiled.functions[key]) {
        focus.add(&code.functions[*function], *site, SURROUNDINGS);
        changed.insert(code.functions[*function].range.start);
    }
    if !changed.is_empty() {
        neighbours::add(code, sources, changed, &whole_files, focus);
    }
    Ok(())
}

/// Sorts them. A header's line may have code in the kernel and in several modules.
pub(super) fn merge(lines: &mut Vec<ChangedLine>) {
    lines.sort_by(|one, other| (&one.file, one.number).cmp(&(&other.file, other.number)));
    lines.dedup_by(|later, first| {
        let is_same = (&later.file, later.number) == (&first.file, first.number);
        if is_same {
            first.sites.append(&mut later.sites);
            first.evidence.append(&mut later.evidence);
        }
        is_same
    });
}

/// By their paths in the tree.
fn changed_files(
    sources: &Sources<'_>,
    tree: Option<&Path>,
    patches: Vec<Vec<FileChange>>,
    warnings: &mut Vec<String>,
) -> BTreeMap<String, Changed> {
    let mut hunks: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for change in patches.into_iter().flatten() {
        let path = tree_path(sources, tree, &change, warnings);
        if change.hunks.is_empty() {
            warnings.push(format!(
                "{path} is deleted, so nothing of it can be reached"
            ));
        }
        hunks.entry(path).or_default().extend(change.hunks);
    }
    let files = hunks.into_iter().map(|(path, mut hunks)| {
        let built = tree.filter(|_| sources.id_of(&path).is_some());
        if let Some(astray) = built.and_then(|tree| align(tree, &path, &mut hunks))
            && astray > 0
        {
            warnings.push(format!(
                "the kernel's {path} lacks {astray} of {} hunks, so lines may be wrong: \
                     is the patch applied?",
                hunks.len()
            ));
        }
        let mut changed = Changed::default();
        for hunk in hunks {
            changed.added.extend(hunk.added_code());
            (changed.gaps).extend(hunk.gaps.iter().map(|at| hunk.start + at));
        }
        (path, changed)
    });
    files.collect()
}

impl<'s> Compiled<'s> {
    fn new<'a>(code: &Code<'a>, sources: &'s Sources<'a>, ids: &FxHashSet<FileId>) -> Result<Self> {
        let mut compiled = Self::default();
        for index in sources.functions_near(|id| ids.contains(&id)) {
            code.each_stretch(sources, &code.functions[index], |frames, sites| {
                for frame in frames {
                    let Some(id) = sources.id_of(frame.file).filter(|id| ids.contains(id)) else {
                        continue;
                    };
                    for site in sites() {
                        let line = compiled.lines.entry((id, frame.line)).or_default();
                        line.0.insert((site, index));
                        line.1.insert(frame.function);
                        let function = compiled.functions.entry((id, frame.function));
                        function.or_default().insert((site, index));
                    }
                }
            })?;
        }
        for unit in sources
            .units
            .iter()
            .filter(|it| it.files.iter().any(|id| ids.contains(id)))
        {
            code.each_statement(
                sources,
                unit,
                |file| ids.contains(&file),
                |line, evidence| {
                    compiled.evidence.entry(line).or_default().push(evidence);
                },
            )?;
        }
        // Line 0 is the compiler's own.
        compiled.lines.retain(|(_, line), _| *line > 0);
        Ok(compiled)
    }
}
