//! Finding a path's functions without debug information, from the objects that the build left.

use std::fs;

use rustc_hash::FxHashSet;
use symbols::{Binary, Function};
use walkdir::WalkDir;

use super::code::Code;

/// `None` if the build folder has no object for `path`, a normal path.
pub(super) fn functions<'c, 'a>(code: &'c Code<'a>, path: &str) -> Option<Vec<&'c Function<'a>>> {
    if path.starts_with(['/', '.']) {
        return None;
    }
    let mut start = code.vmlinux.parent()?.join(path);
    if path.ends_with(".c") {
        start.set_extension("o");
    }
    // Names repeat among static and weak functions, but hardly with the same size and file.
    let key = |function: &Function<'_>| {
        let size = function.range.end - function.range.start;
        let file = function.file.map(str::to_owned);
        (function.symbol.to_owned(), size, file)
    };
    let mut wanted = FxHashSet::default();
    for entry in WalkDir::new(start).into_iter().flatten() {
        if entry.file_type().is_file()
            && entry.path().extension() == Some("o".as_ref())
            && let Ok(bytes) = fs::read(entry.path())
            && let Ok(object) = Binary::parse(&bytes)
        {
            wanted.extend(object.functions().iter().map(key));
        }
    }
    let found = code.functions.iter();
    let found = found.filter(|function| wanted.contains(&key(function)));
    (!wanted.is_empty()).then(|| found.collect())
}
