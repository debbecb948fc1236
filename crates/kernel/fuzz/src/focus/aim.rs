//! The focus of a check. Unlike one that the user spells out, it may well come to nothing.

use std::collections::BTreeSet;

use kbuild::Kernel;
use vm::Modules;

use super::code::{self, Code};
use super::{Focus, FocusOptions, TARGET, patch, places};
use crate::Result;

type Build<'a> = (&'a Kernel, &'a Modules);

impl Focus {
    /// `diff` is as git writes it, and reports call it `name`.
    pub fn of_diff(kernel: &Kernel, modules: &Modules, name: &str, diff: &str) -> Result<Self> {
        let options = FocusOptions {
            diffs: vec![name.into()],
            ..FocusOptions::default()
        };
        Self::gather(kernel, modules, &options, vec![patch::of_git(diff)?])
    }

    pub fn is_empty(&self) -> bool {
        self.sites.is_empty()
    }

    /// The files in which more than comments has changed.
    pub(crate) fn changed_files(&self) -> impl Iterator<Item = &str> {
        BTreeSet::from_iter(self.lines.iter().map(|it| &*it.file)).into_iter()
    }

    /// Adds the functions whose code `other` lacks. Returns whether the two builds differ in any.
    pub(crate) fn add_differences(&mut self, own: Build<'_>, other: Build<'_>) -> Result<bool> {
        let print = |code: &Code<'_>, index: usize| {
            let function = &code.functions[index];
            (
                function.name().to_owned(),
                code.binary.fingerprint(function, &code.functions),
            )
        };
        let (mut theirs, mut ours) = (BTreeSet::new(), BTreeSet::new());
        code::each(other.0, other.1, |code| {
            theirs.extend((0..code.functions.len()).map(|it| print(code, it)));
            Ok(())
        })?;
        code::each(own.0, own.1, |code| {
            for (index, function) in code.functions.iter().enumerate() {
                let print = print(code, index);
                if !theirs.contains(&print) {
                    self.add_whole(code, function, TARGET);
                }
                ours.insert(print);
            }
            Ok(())
        })?;
        if !self.is_empty() {
            self.diffs = vec!["the functions that the change alters".into()];
        }
        Ok(ours != theirs)
    }

    pub(crate) fn add_changed_files(&mut self, kernel: &Kernel, modules: &Modules) -> Result<()> {
        let files = Vec::from_iter(self.changed_files().map(String::from));
        self.diffs = vec!["the changed files".into()];
        self.add_places(kernel, modules, &files)
    }

    /// Those of these paths and functions that the build has.
    pub(crate) fn add_places(
        &mut self,
        kernel: &Kernel,
        modules: &Modules,
        places: &[impl AsRef<str>],
    ) -> Result<()> {
        code::each(kernel, modules, |code| {
            (places.iter())
                .try_for_each(|it| places::add_if_known(code, it.as_ref(), self).map(drop))
        })
    }
}
