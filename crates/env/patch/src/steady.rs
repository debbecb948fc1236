//! Patches that change single reads of a file, which no file that stays as it is can do.

use crate::splices::Spliced;
use crate::{Content, Edit, Messages, Patch, Step};

impl Edit {
    /// The file that it makes change while it is read. A read that only fails does not.
    pub(crate) fn changing_file<'a>(&self, messages: &'a Messages) -> Option<&'a Content> {
        let only_fails = self.steps.split_last().is_some_and(|(last, others)| {
            *last == Step::Recorded && others.iter().all(|it| matches!(it, Step::Error(_)))
        });
        let (content, _) = messages.place(self.message)?;
        (content.is_file && !only_fails).then_some(content)
    }
}

impl Patch {
    /// The names of the files that change while they are read.
    pub fn changing_files<'a>(&self, messages: &'a Messages) -> Vec<&'a str> {
        let files = self
            .edits
            .iter()
            .filter_map(|it| it.changing_file(messages));
        let mut names = Vec::from_iter(files.map(|file| &*file.source));
        names.sort_unstable();
        names.dedup();
        names
    }

    /// The nearest patch in which each file has one content, with as early a branch as that needs.
    #[must_use]
    pub fn with_steady_files(&self, messages: &Messages) -> Self {
        let files = self
            .edits
            .iter()
            .filter_map(|it| it.changing_file(messages));
        let firsts = files.map(|file| file.number).chain([self.branch]);
        let branches = firsts.filter_map(|number| messages.get(number));
        let earliest = branches.min_by_key(|it| (it.start, it.number));
        let branch = earliest.map_or(self.branch, |it| it.number.min(self.branch));
        Self {
            branch,
            ..self.clone()
        }
        .steadied(messages)
    }

    /// Puts the bytes that it gave a read into the file.
    /// What comes too late for its branch is left out.
    pub(crate) fn steadied(&self, messages: &Messages) -> Self {
        let mut patch = self.clone();
        for edit in &self.edits {
            let (Some(content), Some(message), Some((_, offset))) = (
                edit.changing_file(messages),
                messages.get(edit.message),
                messages.place(edit.message),
            ) else {
                continue;
            };
            patch.edit(message, |steps| {
                steps.retain(|step| matches!(step, Step::Error(_)));
                steps.push(Step::Recorded);
            });
            let parts = Vec::from_iter(edit.steps.iter().filter_map(|it| it.bytes(message)));
            let splices = patch.splices(content.number);
            let spliced = Spliced { content, splices };
            let end = offset + message.bytes.len() as u64;
            if end > content.size {
                continue;
            }
            let positions = spliced.positions(offset..end);
            let old = spliced.read(positions.clone());
            let mut changed = patch.clone();
            let splices = spliced.with_changed(positions.start, &old, &parts.concat());
            changed.set_splices(content.number, splices);
            if changed.check(messages).is_ok() {
                patch = changed;
            }
        }
        patch
    }
}
