//! Which of a build's modules a guest loads.

use std::fs;
use std::path::{Path, PathBuf};

/// `wanted` and then `given`, each after those of `all` that it depends on.
pub(super) fn in_order(all: &[PathBuf], wanted: &[PathBuf], given: &[PathBuf]) -> Vec<PathBuf> {
    let (mut order, mut seen) = (Vec::new(), Vec::new());
    for module in wanted.iter().chain(given) {
        add(module, all, &mut seen, &mut order);
    }
    order
}

fn name_of(path: &Path) -> String {
    let stem = path.file_stem().unwrap_or_default();
    stem.to_string_lossy().replace('-', "_")
}

fn add(module: &Path, all: &[PathBuf], seen: &mut Vec<String>, order: &mut Vec<PathBuf>) {
    if seen.contains(&name_of(module)) {
        return;
    }
    seen.push(name_of(module));
    // What is wrong with a file is said when a guest is given it.
    let bytes = fs::read(module).unwrap_or_default();
    let parsed = symbols::Module::parse(&bytes).ok();
    let needed = parsed.and_then(|it| it.info("depends")).unwrap_or_default();
    for name in needed.split(',') {
        if let Some(other) = all.iter().find(|it| name_of(it) == name.replace('-', "_")) {
            add(other, all, seen, order);
        }
    }
    order.push(module.to_owned());
}
