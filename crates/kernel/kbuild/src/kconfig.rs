//! The little that a build must know of a tree's Kconfig files.

use std::fs;
use std::path::Path;
use std::time::SystemTime;

use walkdir::WalkDir;

/// Where `make NAME_defconfig` and `make tinyconfig` find their options.
const DEFAULTS: [&str; 2] = ["arch/x86/configs", "kernel/configs"];

/// The names of the files that Kconfig read when it last ran for `folder`.
fn files_read(folder: &Path) -> Vec<String> {
    let rules = fs::read_to_string(folder.join("include/config/auto.conf.cmd"));
    let name = |line: &str| {
        Some(
            line.strip_prefix('\t')?
                .trim_end_matches([' ', '\\'])
                .into(),
        )
    };
    rules.unwrap_or_default().lines().filter_map(name).collect()
}

/// Whether configuring `folder` again would read what it did at that time.
pub(crate) fn is_unchanged_since(time: SystemTime, tree: &Path, folder: &Path) -> bool {
    let read = files_read(folder);
    let defaults = DEFAULTS.iter().flat_map(|it| WalkDir::new(tree.join(it)));
    let mut inputs = (read.iter().map(|name| tree.join(name)))
        .chain(defaults.flatten().map(|entry| entry.into_path()));
    let changed = |path: &Path| path.metadata().and_then(|it| it.modified());
    !read.is_empty() && inputs.all(|path| changed(&path).is_ok_and(|it| it < time))
}

/// Those of `options` that this version of Linux does not have, as far as can be told.
pub(crate) fn unknown<'o>(mut options: Vec<&'o str>, tree: &Path, folder: &Path) -> Vec<&'o str> {
    let read = files_read(folder);
    if read.is_empty() {
        return Vec::new();
    }
    for name in read {
        if options.is_empty() {
            break;
        }
        let text = fs::read(tree.join(name)).unwrap_or_default();
        for line in String::from_utf8_lossy(&text).lines() {
            let mut words = line.split_whitespace();
            if let (Some("config" | "menuconfig"), Some(defined)) = (words.next(), words.next()) {
                options.retain(|option| *option != defined);
            }
        }
    }
    options
}
