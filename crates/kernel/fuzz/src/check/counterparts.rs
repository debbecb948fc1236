//! Whether a bug on the head and one on the base struck at the same place, though the change has
//! moved lines, edited them, or renamed functions and files.

use std::ops::Range;

use diffy::Line;
use diffy::patch_set::{ParseOptions, PatchSet};
use vm::crashlog::Site;

use crate::focus::sections_of;

/// Lines that stand together and were removed, added or both. Numbers count from 1.
struct Edit {
    old: Range<u32>,
    new: Range<u32>,
    removed: Vec<String>,
    added: Vec<String>,
}

/// Names are without folders, as a [`Site`] has them.
struct File {
    old_name: String,
    new_name: String,
    edits: Vec<Edit>,
}

pub(super) struct Counterparts(Vec<File>);

/// What the comparison needs of a [`Site`].
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    file: &'a str,
    line: u32,
    function: &'a str,
}

impl<'a> From<&'a Site> for Place<'a> {
    fn from(site: &'a Site) -> Self {
        Self {
            file: site.file(),
            line: site.line,
            function: site.function(),
        }
    }
}

impl Counterparts {
    /// `diff` is as git writes it.
    pub fn new(diff: &str) -> Self {
        let file = |section: &str| {
            let names = section.lines().next()?.split_once(" b/")?;
            let name = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
            let patch = PatchSet::parse(section, ParseOptions::gitdiff())
                .next()?
                .ok()?;
            let hunks = patch.patch().as_text().map_or(&[][..], |it| it.hunks());
            Some(File {
                old_name: name(names.0),
                new_name: name(names.1),
                edits: hunks.iter().flat_map(edits_of).collect(),
            })
        };
        Self(sections_of(diff).filter_map(file).collect())
    }

    pub fn are_same(&self, head: Place<'_>, base: Place<'_>) -> bool {
        if head.line == 0 || base.line == 0 {
            return head.function == base.function || self.is_renamed(base.function, head.function);
        }
        let mut files = self.named(head.file).peekable();
        if files.peek().is_none() {
            return (head.file, head.line) == (base.file, base.line);
        }
        files.any(|it| it.old_name == base.file && it.lines_before(head.line).contains(&base.line))
            || self.was_moved(head, base)
    }

    /// Whether the line is added, in the place of nothing, and was not moved there.
    pub fn is_new(&self, head: Place<'_>) -> bool {
        let is_new_in = |file: &File| {
            let mut removed = self.edits().flat_map(|it| &it.removed);
            file.lines_before(head.line).is_empty()
                && (file.added(head.line)).is_some_and(|text| !removed.any(|it| it == text))
        };
        self.named(head.file).next().is_some() && self.named(head.file).all(is_new_in)
    }

    fn named<'s>(&'s self, name: &'s str) -> impl Iterator<Item = &'s File> {
        self.0.iter().filter(move |it| it.new_name == name)
    }

    fn edits(&self) -> impl Iterator<Item = &Edit> {
        self.0.iter().flat_map(|it| &it.edits)
    }

    fn was_moved(&self, head: Place<'_>, base: Place<'_>) -> bool {
        let sources = || self.0.iter().filter(|it| it.old_name == base.file);
        let mut texts = self.named(head.file).filter_map(|it| it.added(head.line));
        texts.any(|text| sources().any(|it| it.removed(base.line) == Some(text)))
    }

    fn is_renamed(&self, old: &str, new: &str) -> bool {
        let has = |lines: &[String], name: &str| {
            let is_separator = |it: char| !it.is_ascii_alphanumeric() && it != '_';
            let mut words = lines.iter().flat_map(|it| it.split(is_separator));
            !name.is_empty() && words.any(|it| it == name)
        };
        self.edits()
            .any(|it| has(&it.removed, old) && has(&it.added, new))
            && !self
                .edits()
                .any(|it| has(&it.added, old) || has(&it.removed, new))
    }
}

impl File {
    /// The lines of the base that this line of the head is, or has taken the place of.
    fn lines_before(&self, line: u32) -> Range<u32> {
        match self.edits.iter().rfind(|it| it.new.start <= line) {
            Some(edit) if edit.new.contains(&line) => edit.old.clone(),
            Some(edit) => {
                let old = edit.old.end.saturating_add(line - edit.new.end);
                old..old.saturating_add(1)
            }
            None => line..line.saturating_add(1),
        }
    }

    fn added(&self, line: u32) -> Option<&String> {
        let edit = self.edits.iter().find(|it| it.new.contains(&line))?;
        edit.added.get((line - edit.new.start) as usize)
    }

    fn removed(&self, line: u32) -> Option<&String> {
        let edit = self.edits.iter().find(|it| it.old.contains(&line))?;
        edit.removed.get((line - edit.old.start) as usize)
    }
}

fn edits_of(hunk: &diffy::Hunk<'_, str>) -> Vec<Edit> {
    // An empty range is given by the line before it.
    let first = |range: diffy::HunkRange| range.start() as u32 + u32::from(range.is_empty());
    let (mut old, mut new, mut edits) = (first(hunk.old_range()), first(hunk.new_range()), vec![]);
    let is_context = |line: &Line<'_, str>| matches!(line, Line::Context(_));
    for run in hunk.lines().chunk_by(|a, b| is_context(a) == is_context(b)) {
        if is_context(&run[0]) {
            (old, new) = (old + run.len() as u32, new + run.len() as u32);
            continue;
        }
        let (mut removed, mut added) = (Vec::new(), Vec::new());
        for line in run {
            match line {
                Line::Delete(text) => removed.push(text.trim().to_owned()),
                Line::Insert(text) | Line::Context(text) => added.push(text.trim().to_owned()),
            }
        }
        let before = (old, new);
        (old, new) = (old + removed.len() as u32, new + added.len() as u32);
        edits.push(Edit {
            old: before.0..old,
            new: before.1..new,
            removed,
            added,
        });
    }
    edits
}

#[cfg(test)]
mod tests {
    use super::*;

    const DIFF: &str = "\
diff --git a/fs/a.c b/fs/b.c
similarity index 90%
rename from fs/a.c
rename to fs/b.c
--- a/fs/a.c
+++ b/fs/b.c
@@ -10,6 +10,7 @@
-int old_name(void)
+int new_name(void)
 {
+\tWARN_ON(fresh);
+\tprepare();
 \tWARN_ON(kept);
-\tuse(p);
+\tuse(pointer);
 \tx();
-\tWARN_ON(moved);
diff --git a/fs/helper.c b/fs/helper.c
new file mode 100644
--- /dev/null
+++ b/fs/helper.c
@@ -0,0 +1,2 @@
+WARN_ON(moved);
+WARN_ON(other);
diff --git a/fs/c.c b/fs/d.c
similarity index 100%
rename from fs/c.c
rename to fs/d.c
";

    fn at(file: &str, line: u32) -> Place<'_> {
        let function = "";
        Place {
            file,
            line,
            function,
        }
    }

    #[test]
    fn a_line_is_followed_through_shifts_edits_moves_and_renames() {
        let change = Counterparts::new(DIFF);
        for (head, base, is_same) in [
            (("b.c", 3), ("a.c", 3), true),
            (("b.c", 14), ("a.c", 12), true),
            (("b.c", 15), ("a.c", 13), true),
            (("b.c", 101), ("a.c", 100), true),
            (("helper.c", 1), ("a.c", 15), true),
            (("d.c", 7), ("c.c", 7), true),
            (("other.c", 7), ("other.c", 7), true),
            (("b.c", 12), ("a.c", 12), false),
            (("b.c", 100), ("a.c", 100), false),
            (("helper.c", 2), ("a.c", 15), false),
            (("other.c", 7), ("other.c", 8), false),
        ] {
            let found = change.are_same(at(head.0, head.1), at(base.0, base.1));
            assert_eq!(found, is_same, "{head:?} {base:?}");
        }
    }

    #[test]
    fn without_lines_a_function_is_followed_through_its_renaming() {
        let (change, named) = (Counterparts::new(DIFF), |function| Place {
            function,
            ..at("", 0)
        });
        assert!(change.are_same(named("new_name"), named("old_name")));
        assert!(!change.are_same(named("prepare"), named("old_name")));
    }

    #[test]
    fn only_a_line_that_replaces_nothing_and_was_not_moved_is_new() {
        let change = Counterparts::new(DIFF);
        let is_new = |(file, line)| change.is_new(at(file, line));
        assert_eq!([("b.c", 12), ("helper.c", 2)].map(is_new), [true; 2]);
        let old = [("b.c", 14), ("b.c", 15), ("helper.c", 1), ("other.c", 1)];
        assert_eq!(old.map(is_new), [false; 4]);
    }
}
