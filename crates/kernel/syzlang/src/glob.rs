//! Patterns for the paths of files that only a running guest can list.

use std::sync::OnceLock;

const WILDCARDS: [char; 3] = ['*', '?', '['];
/// Matching backtracks, so its time grows with a path's length to the power of this.
const MAX_EXCLUDING_STARS: usize = 6;

#[derive(Debug)]
pub struct Glob {
    /// Shell patterns. No wildcard matches a slash, so `**` is the same as `*`.
    pub patterns: Vec<String>,
    excluded: Vec<glob::Pattern>,
    /// What the patterns themselves tell.
    guessed: Vec<Vec<u8>>,
    found: OnceLock<Vec<Vec<u8>>>,
}

impl Glob {
    /// Colons part the patterns, and a minus starts one whose matches are left out.
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        let (mut patterns, mut excluded) = (Vec::new(), Vec::new());
        for part in text.split(':') {
            let mut pattern = part.strip_prefix('-').unwrap_or(part).to_owned();
            while pattern.contains("**") {
                pattern = pattern.replace("**", "*");
            }
            if pattern.is_empty() || pattern.contains(char::is_control) {
                return Err("a pattern is empty, or holds a control character");
            }
            let checked = glob::Pattern::new(&pattern).map_err(|error| error.msg)?;
            if part.starts_with('-') {
                if pattern.matches('*').count() > MAX_EXCLUDING_STARS {
                    return Err("a pattern that leaves files out has more than 6 `*`");
                }
                excluded.push(checked);
            } else {
                patterns.push(pattern);
            }
        }
        if patterns.is_empty() {
            return Err("every pattern only leaves files out");
        }
        Ok(Self {
            guessed: patterns.iter().map(|it| fixed_part(it).into()).collect(),
            patterns,
            excluded,
            found: OnceLock::new(),
        })
    }

    /// Takes the files that the patterns match in a guest. Only the first list counts.
    pub fn fill(&self, mut paths: Vec<Vec<u8>>) {
        let options = glob::MatchOptions {
            require_literal_separator: true,
            ..glob::MatchOptions::new()
        };
        paths.retain(|path| {
            let path = String::from_utf8_lossy(path);
            !(self.excluded.iter()).any(|pattern| pattern.matches_with(&path, options))
        });
        // A seed must give the same programs in whatever order the guest lists its files.
        paths.sort_unstable();
        paths.dedup();
        self.found.get_or_init(|| paths);
    }

    /// Never empty, and without terminators. Where no file is known, these are the patterns up to
    /// the folder of their first wildcard.
    pub fn paths(&self) -> &[Vec<u8>] {
        let found = self.found.get().filter(|paths| !paths.is_empty());
        found.unwrap_or(&self.guessed)
    }
}

fn fixed_part(pattern: &str) -> &str {
    match pattern.find(WILDCARDS) {
        None => pattern,
        Some(at) => (pattern[..at].rfind('/')).map_or(".", |slash| &pattern[..=slash]),
    }
}
