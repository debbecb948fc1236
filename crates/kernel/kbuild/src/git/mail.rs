//! Reads a series of patches: an mbox, a `format-patch` or quilt folder, or a plain diff.

use std::fs;
use std::path::{Path, PathBuf};

use super::Store;
use crate::error::{Context, Error};
use crate::files;

const MAX_MEBIBYTES: u64 = 256;
const ENDINGS: [&str; 6] = ["patch", "diff", "mbox", "mbx", "eml", "txt"];
const HELP: &str = "give an uncompressed mbox, a folder that `git format-patch` wrote, or a diff";

pub(super) struct Series {
    pub patches: Vec<Patch>,
    /// The commit that its `base-commit:` line names.
    pub base: Option<String>,
}

pub(super) struct Patch {
    /// Its subject, or else the name of its file.
    pub name: String,
    /// The commit that it was made from.
    pub commit: Option<String>,
    pub diff: Vec<u8>,
}

impl Series {
    pub fn read(store: &Store, path: &Path) -> Result<Self, Error> {
        let mut series = Self {
            patches: Vec::new(),
            base: None,
        };
        for file in files_of(path)? {
            series.add_file(store, &file)?;
        }
        // A thread that is saved from a list has its mails in order of arrival, and old versions.
        let places = series.patches.iter().map(|it| place(&it.name));
        if let Some(places) = places.collect::<Option<Vec<_>>>()
            && path.is_file()
            && is_one_series(&places)
        {
            let newest = places.iter().map(|it| it.version).max();
            (series.patches).retain(|it| place(&it.name).map(|it| it.version) == newest);
            series.patches.sort_by_key(|it| place(&it.name));
        }
        if series.patches.is_empty() {
            return Err(Error::bad_input(format!("{} holds no patch", path.display())).help(HELP));
        }
        Ok(series)
    }

    fn add_file(&mut self, store: &Store, file: &Path) -> Result<(), Error> {
        let text = base::file::read_lines(file, MAX_MEBIBYTES)?;
        let text = text.trim_ascii_start();
        if text.is_empty() {
            return Ok(());
        }
        let folder = store.scratch("mail")?;
        let split = store
            .writer(&folder)
            .args(["mailsplit", "-b", "-d6", "-o."]);
        split.feed(&[text, b"\n"].concat())?;
        for mail in sorted_files(&folder)? {
            let mail = fs::read(&mail).cannot("read", &mail)?;
            let decode = ["mailinfo", "-k", "-n", "message", "diff"];
            // Git refuses some things that are no mail, and so hold no patch.
            let Some(headers) = super::answer(store.writer(&folder).args(decode).feed(&mail))?
            else {
                continue;
            };
            let headers = String::from_utf8_lossy(&headers);
            let subject = value(&headers, "Subject: ").filter(|it| !it.is_empty());
            let diff = base::file::read_lines(&folder.join("diff"), MAX_MEBIBYTES)?;
            files::remove(&folder.join("diff"))?;
            let (mail, changes) = (
                String::from_utf8_lossy(&mail),
                String::from_utf8_lossy(&diff),
            );
            if subject.is_some_and(|it| it.to_lowercase().starts_with("re:")) {
                continue;
            }
            let base = [&changes, &mail].map(|it| hash(value(it, "base-commit: ")));
            self.base = base.into_iter().flatten().next().or(self.base.take());
            let is_change = |line: &str| line.starts_with("@@ -") || line.starts_with("diff --git");
            if changes.lines().any(is_change) {
                let file_name = file.file_name().unwrap_or_default().to_string_lossy();
                self.patches.push(Patch {
                    name: subject.unwrap_or(&file_name).to_owned(),
                    commit: hash(mail.strip_prefix("From ")),
                    diff,
                });
            }
        }
        Ok(())
    }
}

fn files_of(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let quilt = path.join("series");
    if quilt.is_file() {
        let list = base::file::read_text(&quilt, MAX_MEBIBYTES)?;
        let names = list.lines().filter_map(|it| it.split_whitespace().next());
        let names = names.filter(|it| !it.starts_with('#'));
        return Ok(names.map(|it| path.join(it)).collect());
    }
    let mut all = sorted_files(path)?;
    all.retain(|it| {
        ENDINGS
            .iter()
            .any(|end| it.extension() == Some(end.as_ref()))
    });
    // `format-patch -v2` writes `v2-0001-...` beside the files of the first version.
    let version = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let number = name.strip_prefix('v').and_then(|it| it.split_once("-0"));
        number.and_then(|it| it.0.parse().ok()).unwrap_or(1_u32)
    };
    let newest = all.iter().map(version).max();
    all.retain(|it| Some(version(it)) == newest);
    Ok(all)
}

fn sorted_files(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let entries = fs::read_dir(folder).cannot_read(folder, HELP)?;
    let mut files = Vec::from_iter(entries.flatten().map(|it| it.path()));
    files.retain(|it| it.is_file());
    files.sort();
    Ok(files)
}

fn value<'t>(text: &'t str, key: &str) -> Option<&'t str> {
    text.lines().find_map(|line| line.strip_prefix(key))
}

fn hash(text: Option<&str>) -> Option<String> {
    let word = text?.split_whitespace().next()?;
    (word.len() >= 12 && word.bytes().all(|it| it.is_ascii_hexdigit())).then(|| word.to_owned())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    version: u32,
    number: u32,
}

/// From a subject such as `[PATCH net v2 3/7] ...`.
fn place(subject: &str) -> Option<Place> {
    let (tags, _) = subject.strip_prefix('[')?.split_once(']')?;
    let tags = tags.to_lowercase();
    let mut words = tags
        .split([' ', ','])
        .map(|it| it.trim_start_matches("patch"));
    let version = (words.clone()).find_map(|it| it.strip_prefix('v')?.parse().ok());
    Some(Place {
        version: version.unwrap_or(1),
        number: words.find_map(|it| it.split_once('/')?.0.parse().ok())?,
    })
}

/// Series that were joined into one file repeat their numbers, and must keep their order.
fn is_one_series(places: &[Place]) -> bool {
    std::collections::BTreeSet::from_iter(places).len() == places.len()
}
