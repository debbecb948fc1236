//! What the user asks to have watched, and what of that can be.

use base::text::safe_line;
use regex::{Regex, RegexBuilder};

use super::instrumented::Found;
use super::module::Module;
use crate::{Error, Result};

/// Unless they are named, libraries are covered only while their code stays within this. Finding
/// its blocks takes about a second.
const DEFAULT_LIBRARY_BYTES: u64 = 24 << 20;
/// A summary names so many files.
const NAMED_FILES: usize = 6;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The libraries to cover, as globs or parts of their paths. With none, all are covered but
    /// the loader and the runtimes of languages and sanitizers.
    pub libraries: Vec<String>,
    pub heap_guard: bool,
    pub wanted: Wanted,
}

/// What the user counts as a finding, besides faults.
#[derive(Clone, Debug, Default)]
pub struct Wanted {
    pub statuses: Vec<u8>,
    pub outputs: Vec<Regex>,
}

impl Wanted {
    /// A pattern for [`Self::outputs`], whose `^` and `$` match at each line.
    pub fn pattern(text: &str) -> Result<Regex, regex::Error> {
        RegexBuilder::new(text).multi_line(true).build()
    }

    pub fn is_empty(&self) -> bool {
        self.statuses.is_empty() && self.outputs.is_empty()
    }
}

pub(crate) fn listed(names: &[String]) -> String {
    match names.split_at_checked(NAMED_FILES) {
        Some((first, rest @ [_, _, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

fn matches(pattern: &str, module: &Module) -> bool {
    let path = &module.region.path;
    let glob = glob::Pattern::new(pattern).ok();
    path.to_string_lossy().contains(pattern)
        || glob.is_some_and(|glob| glob.matches(&module.name) || glob.matches_path(path))
}

/// For each module, whether its blocks are covered.
pub(super) fn choose(
    modules: &[Module],
    patterns: &[String],
    warnings: &mut Vec<String>,
) -> Result<Vec<bool>> {
    let libraries = || modules.iter().filter(|module| !module.region.is_program);
    if let Some(idle) = (patterns.iter()).find(|it| !libraries().any(|module| matches(it, module)))
    {
        let names: Vec<_> = libraries().map(|module| &*module.name).collect();
        let known = if names.is_empty() {
            "none".to_owned()
        } else {
            names.join(", ")
        };
        let pattern = safe_line(idle);
        let message = format!("--cover-library {pattern} matches no library of the recording");
        return Err(Error::bad_input(message).help(format!("its libraries are: {known}")));
    }
    let (mut room, mut left_out) = (DEFAULT_LIBRARY_BYTES, Vec::new());
    let chosen = modules
        .iter()
        .map(|module| match room.checked_sub(module.region.length()) {
            _ if module.region.is_program => true,
            _ if !patterns.is_empty() => patterns.iter().any(|pattern| matches(pattern, module)),
            _ if module.is_runtime() => false,
            Some(left) => {
                room = left;
                true
            }
            None => {
                left_out.push(module.name.clone());
                false
            }
        });
    let chosen = chosen.collect();
    if !left_out.is_empty() {
        warnings.push(format!(
            "too large to cover unless named with --cover-library: {}",
            listed(&left_out)
        ));
    }
    Ok(chosen)
}

/// Why the heap guard may see nothing.
pub(super) fn unguarded(modules: &[Module], found: &[Found]) -> Option<String> {
    if !modules.iter().any(Module::is_glibc) {
        return Some("--heap-guard does nothing: it needs glibc as a shared library".to_owned());
    }
    let mut modules = modules.iter().zip(found);
    let (own, _) =
        modules.find(|(it, found)| found.own_allocator && !it.name.starts_with("ld-"))?;
    let name = &own.name;
    Some(format!(
        "--heap-guard does not see the blocks of {name}, which has its own malloc"
    ))
}
