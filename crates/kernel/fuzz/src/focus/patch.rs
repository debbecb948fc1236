//! Reading which lines a unified diff changes.

use std::path::{Path, PathBuf};

use diffy::Line;
use diffy::patch_set::{FileOperation, ParseOptions, PatchSet};
use kbuild::{Kernel, Origin, Repository};

use super::bad_input;
use super::comments::Syntax;
use crate::{Error, Result};

const MAX_MEBIBYTES: u64 = 4;
const MAX_HUNKS: usize = 10_000;
/// Far past any source file, and low enough that sums of line numbers cannot overflow.
const MAX_LINE: usize = 1 << 30;
/// How far from its stated line a hunk is looked for.
const MAX_DRIFT: u32 = 2000;
const HELP: &str = "give a unified diff in UTF-8, as `git diff` or `git format-patch` writes it";

#[derive(Debug, PartialEq)]
pub(super) struct FileChange {
    /// As the patch spells it, perhaps with `b/`.
    pub path: String,
    /// Empty for a file that is deleted.
    pub hunks: Vec<Hunk>,
}

/// The new side of a hunk.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Hunk {
    /// The number of its first line.
    pub start: u32,
    lines: Vec<String>,
    /// Counted from `start`, as is `gaps`.
    pub added: Vec<u32>,
    /// The lines that follow a removal of code with no code put in its place.
    pub gaps: Vec<u32>,
    syntax: Syntax,
    /// A guess, until the hunk has been found in its file.
    starts_in_comment: bool,
}

impl FileChange {
    pub fn path_without_side(&self) -> &str {
        match self.path.split_once('/') {
            Some(("a" | "b", rest)) => rest,
            _ => &self.path,
        }
    }
}

/// A file, or else a git range of the kernel's source. With modules, the working folder's history
/// comes first, since it may be theirs.
pub(super) fn of_user(given: &Path, kernel: &Kernel, has_modules: bool) -> Result<Vec<FileChange>> {
    let is_range = |part: &str| part.contains("..") && part != ".." || part.ends_with("^!");
    let text = given.to_str().filter(|it| it.split('/').any(is_range));
    let Some(range) = text.filter(|_| !given.exists()) else {
        return read(given);
    };
    let here = std::env::current_dir().unwrap_or_default();
    let built_from = [Origin::source_of(kernel), kernel.headers().map(|it| it.0)];
    let trees = built_from
        .iter()
        .flatten()
        .map(PathBuf::as_path)
        .chain(here.ancestors());
    let linux = trees
        .filter_map(|it| Repository::open(it).ok())
        .filter(Repository::has_history);
    let mut trees = Vec::from_iter(linux);
    let module = Repository::of_folder(&here)
        .ok()
        .filter(Repository::has_history);
    trees.splice(..0, module.filter(|_| has_modules));
    let Some(tree) = trees
        .iter()
        .find(|it| it.range(range).is_ok())
        .or(trees.first())
    else {
        return Err(bad_input(
            format!("--focus-diff {range}: neither the kernel's source nor this folder is in git"),
            "run this in the git tree that the kernel was built from, or give a diff",
        ));
    };
    of_git(&tree.diff(range)?)
}

/// The part of each file in a diff that git wrote.
pub(crate) fn sections_of(diff: &str) -> impl Iterator<Item = &str> {
    let starts = diff.match_indices("\ndiff --git ").map(|(at, _)| at + 1);
    let cuts = Vec::from_iter([0].into_iter().chain(starts).chain([diff.len()]));
    (1..cuts.len()).map(move |index| &diff[cuts[index - 1]..cuts[index]])
}

/// Only its source files, of which there may be any number.
pub(super) fn of_git(diff: &str) -> Result<Vec<FileChange>> {
    let is_wanted = |section: &&str| {
        let first = section.lines().next().unwrap_or_default();
        kbuild::is_source(first) && section.contains("\n@@ -")
    };
    let mut changes = Vec::new();
    for section in sections_of(diff).filter(is_wanted) {
        let parsed = parse(section.as_bytes());
        changes
            .extend(parsed.map_err(|(fault, help)| bad_input(format!("the diff: {fault}"), help))?);
    }
    Ok(changes)
}

fn read(path: &Path) -> Result<Vec<FileChange>> {
    let fail =
        |fault: String, help| bad_input(format!("--focus-diff {}: {fault}", path.display()), help);
    let bytes = base::file::read_lines(path, MAX_MEBIBYTES)
        .map_err(|error| Error::bad_input(format!("--focus-diff: {error}")))?;
    parse(&bytes).map_err(|(fault, help)| fail(fault, help))
}

/// Fails with what is wrong and what to do.
fn parse(bytes: &[u8]) -> std::result::Result<Vec<FileChange>, (String, &'static str)> {
    let text = String::from_utf8_lossy(bytes);
    let lines: Vec<_> = text.lines().map(str::trim_end).collect();
    // A commit message may quote a hunk, so it is cut off.
    let (first, options) = match lines.iter().position(|l| l.starts_with("diff --git ")) {
        Some(first) => (first, ParseOptions::gitdiff()),
        None => (0, ParseOptions::unidiff()),
    };
    let lines = &lines[first..];
    let headers = lines.iter().filter(|line| line.starts_with("@@ -")).count();
    if headers == 0 && text.contains("\x1b[") {
        let help = "write it again with `git diff --no-color`";
        return Err(("it has colour codes".into(), help));
    } else if headers == 0 {
        return Err(("none of its lines starts a hunk with `@@`".into(), HELP));
    } else if headers > MAX_HUNKS {
        let help = "limit the diff to the files that matter, or use --focus on their folder";
        return Err((format!("it has more than {MAX_HUNKS} hunks"), help));
    }
    let text = lines.join("\n") + "\n";
    let (mut changes, mut found) = (Vec::new(), 0);
    for file in PatchSet::parse(&text, options) {
        let file = file.map_err(|cause| (format!("it is damaged: {cause}"), HELP))?;
        let hunks = file.patch().as_text().map_or(&[][..], |text| text.hunks());
        found += hunks.len();
        let (path, hunks) = match file.operation() {
            FileOperation::Delete(path) => (path, &[][..]),
            FileOperation::Create(path)
            | FileOperation::Modify { modified: path, .. }
            | FileOperation::Rename { to: path, .. }
            | FileOperation::Copy { to: path, .. } => (path, hunks),
        };
        if hunks.iter().any(|hunk| hunk.new_range().end() > MAX_LINE) {
            return Err((format!("it names a line past {MAX_LINE}"), HELP));
        }
        if !hunks.is_empty() || file.operation().is_delete() {
            changes.push(FileChange {
                path: path.to_string(),
                hunks: Vec::from_iter(hunks.iter().map(|it| Hunk::new(it, Syntax::of(path)))),
            });
        }
    }
    if found < headers {
        let fault = "it is damaged: a hunk follows neither a file's header nor another hunk";
        return Err((fault.into(), HELP));
    }
    Ok(changes)
}

impl Hunk {
    fn new(hunk: &diffy::Hunk<'_, str>, syntax: Syntax) -> Self {
        let (mut old, mut lines) = (Vec::new(), Vec::new());
        let (mut added, mut removals) = (Vec::new(), Vec::new());
        let is_context = |line: &Line<'_, str>| matches!(line, Line::Context(_));
        for run in hunk.lines().chunk_by(|a, b| is_context(a) == is_context(b)) {
            let before = (old.len(), lines.len());
            for line in run {
                if let Line::Insert(_) = line {
                    added.push(lines.len() as u32);
                }
                if let Line::Insert(text) | Line::Context(text) = line {
                    lines.push(text.trim().to_owned());
                }
                if let Line::Delete(text) | Line::Context(text) = line {
                    old.push(text.trim());
                }
            }
            removals.push((before.0..old.len(), before.1..lines.len()));
        }
        let starts_in_comment = syntax.seems_to_start_in_comment(&lines);
        let was_code = syntax.code_lines(&old, syntax.seems_to_start_in_comment(&old));
        let is_code = syntax.code_lines(&lines, starts_in_comment);
        removals.retain(|(old, new)| {
            was_code[old.clone()].contains(&true) && !is_code[new.clone()].contains(&true)
        });
        let range = hunk.new_range();
        Self {
            // An empty range is given by the line before it.
            start: (range.start() as u32 + u32::from(range.is_empty())).max(1),
            gaps: removals.iter().map(|(_, new)| new.start as u32).collect(),
            lines,
            added,
            syntax,
            starts_in_comment,
        }
    }

    /// The numbers of the added lines, without comments and blank lines.
    pub fn added_code(&self) -> impl Iterator<Item = u32> {
        let is_code = self.syntax.code_lines(&self.lines, self.starts_in_comment);
        let added = self.added.iter().filter(move |at| is_code[**at as usize]);
        added.map(|at| self.start + at)
    }

    /// Moves the hunk to the nearest place where `source` has its lines, and says whether there
    /// is one. Patches are often applied some lines away from where they were made.
    pub fn align(&mut self, source: &[&str]) -> bool {
        let holds = |start: &u32| {
            let there = source.get(*start as usize - 1..).unwrap_or_default();
            let there = there.get(..self.lines.len());
            there.is_some_and(|there| there.iter().zip(&self.lines).all(|(a, b)| a.trim() == b))
        };
        let found = (0..=MAX_DRIFT)
            .flat_map(|drift| [self.start + drift, self.start.saturating_sub(drift).max(1)])
            .find(holds);
        if let Some(start) = found {
            let before = source.get(..start as usize - 1).unwrap_or(source);
            (self.start, self.starts_in_comment) = (start, self.syntax.ends_in_comment(before));
        }
        found.is_some()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const MAIL: &str = "\
From 0123 Mon Sep 17 00:00:00 2001
Subject: [PATCH] Change two files

--- a rule in the message
---
 fs/a.c | 4 ++--

diff --git a/fs/a.c b/fs/a.c
index 1..2 100644
--- a/fs/a.c
+++ b/fs/a.c
@@ -10,5 +10,5 @@ int f(void)
 one
-old
+new
+newer

-gone
 two
diff --git a/logo.png b/logo.png
Binary files a/logo.png and b/logo.png differ
diff --git a/fs/b.c b/fs/b.c
--- a/fs/b.c
+++ b/fs/b.c
@@ -8 +7,0 @@
-gone
--
2.40.0
";

    #[test]
    fn a_mailed_patch_gives_new_line_numbers_and_the_places_of_removals() {
        let changes = parse(MAIL.as_bytes()).unwrap();
        let found: Vec<_> = (changes.iter())
            .flat_map(|file| file.hunks.iter().map(move |hunk| (file, hunk)))
            .map(|(file, hunk)| (&*file.path, hunk.start, &hunk.added[..], &hunk.gaps[..]))
            .collect();
        let expected = [
            ("b/fs/a.c", 10, &[1, 2][..], &[4][..]),
            ("b/fs/b.c", 8, &[], &[0]),
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn comments_and_blank_lines_are_no_changes() {
        let patch = "--- a/a.c\n+++ b/a.c\n@@ -2,2 +2,3 @@\n text\n+more text\n text\n\
            @@ -20,5 +22,6 @@\n a();\n+\n+b(); /* why */\n c();\n-// gone\n d();\n-e();\n+// e\n";
        let mut hunks = parse(patch.as_bytes()).unwrap();
        let [first, second] = &mut hunks[0].hunks[..] else {
            panic!("{hunks:?}");
        };
        assert!(first.align(&["/*", "text", "more text", "text", "*/"]));
        assert_eq!(first.added_code().count(), 0);
        assert_eq!(Vec::from_iter(second.added_code()), [24]);
        assert_eq!(second.gaps, [5]);
    }

    fn saved_and_read(text: &str) -> Result<Vec<FileChange>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        read(file.path())
    }

    #[test]
    fn a_patch_over_the_limit_is_refused() {
        let error = saved_and_read(&"x".repeat((4 << 20) + 1)).unwrap_err();
        assert!(error.to_string().contains("4 MiB"), "{error}");
    }

    #[test]
    fn a_patch_reads_the_same_however_it_was_saved() {
        let plain = "--- a/a.c\t2024-01-01\n+++ b/a.c\t2024-01-02\n@@ -1,2 +1,2 @@\n x\n-y\n+z\n";
        for clean in [MAIL, plain] {
            for saved in [
                format!("\u{feff}{}", clean.replace('\n', "\r\n")),
                clean.replace('\n', "\r"),
                clean.replace('\n', "  \n"),
                format!("\n\n{clean}\n\n"),
                clean.trim_end().to_owned(),
            ] {
                assert_eq!(
                    saved_and_read(&saved).unwrap(),
                    parse(clean.as_bytes()).unwrap()
                );
            }
        }
    }

    #[test]
    fn what_is_no_whole_patch_is_refused() {
        let head = "--- a\n+++ b\n";
        for (text, fault) in [
            ("int main;".to_owned(), "starts a hunk"),
            ("\x1b[36m@@ -1 +1 @@".to_owned(), "colour codes"),
            (format!("{head}@@ -1,3 +1,3 @@\n x\n"), "damaged"),
            (
                format!("{head}@@ -1,0 +1 @@\n+x\n?\n@@ -5,0 +6 @@\n+y\n"),
                "damaged",
            ),
            (format!("{head}@@ -1,0 +4294967296 @@\n+x\n"), "a line past"),
            ("@@ -\n".repeat(MAX_HUNKS + 1), "10000 hunks"),
        ] {
            let (found, _) = parse(text.as_bytes()).unwrap_err();
            assert!(found.contains(fault), "{found}");
        }
    }

    #[test]
    fn a_hunk_moves_to_where_the_source_has_it() {
        let hunk = &mut parse(MAIL.as_bytes()).unwrap()[0].hunks[0];
        assert!(!hunk.align(&["one", "old", "", "gone", "two"]) && hunk.start == 10);
        assert!(hunk.align(&["", "\tone", "new", "newer", "", "two"]) && hunk.start == 2);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_damaged_patch_gives_an_error_or_lines_inside_its_hunks(
            damage in prop::collection::vec((0..MAIL.len(), prop::sample::select(b"\n+-@ 09\\\"\xff")), 0..4),
        ) {
            let mut bytes = MAIL.as_bytes().to_vec();
            for (at, byte) in damage {
                bytes[at] = byte;
            }
            for mut hunk in parse(&bytes).into_iter().flatten().flat_map(|file| file.hunks) {
                hunk.align(&["one", "new"]);
                prop_assert!(hunk.start > 0);
                prop_assert!(hunk.added.iter().all(|at| (*at as usize) < hunk.lines.len()));
            }
        }
    }
}
