//! The paths of system data that stand in what a program reads, as they do in its configuration.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::rc::Rc;

use memchr::memmem;

use super::address::text;
use super::installed::{Layout, SEPARATORS, has_ending};
use super::{Direction, Message, SourceKind};

/// A path of system data has one of these in it.
const DATA_FOLDERS: [&str; 2] = ["/etc/", "/share/"];
const SCRIPT_ENDINGS: [&str; 12] = [
    "py", "pl", "pm", "rb", "sh", "bash", "lua", "js", "php", "tcl", "awk", "el",
];
/// How a script's line starts that loads more code.
const IMPORTS: [&str; 5] = ["source ", "import ", "require", "use ", "load "];
/// So much of a line is looked at on each side of a folder's name.
const REACH: usize = 4096;

#[derive(Default)]
struct Text {
    /// When it was first and last read, counted in messages.
    first: u64,
    last: u64,
    is_script: bool,
    /// A path may lie across two reads.
    unfinished_line: Vec<u8>,
    paths: BTreeSet<String>,
}

impl Text {
    fn add(&mut self, bytes: &[u8]) {
        let mut lines = std::mem::take(&mut self.unfinished_line);
        lines.extend(bytes);
        let end = memchr::memrchr2(b'\n', 0, bytes).map(|at| lines.len() - bytes.len() + at);
        if end.is_some() || lines.len() > 2 * REACH {
            self.scan(&lines[..end.unwrap_or(lines.len())]);
            let rest = end.map_or(0, |at| at + 1);
            lines = lines[rest.max(lines.len().saturating_sub(REACH))..].to_vec();
        }
        self.unfinished_line = lines;
    }

    fn scan(&mut self, lines: &[u8]) {
        let ends_path = |byte: &u8| {
            *byte <= b' ' || SEPARATORS.as_bytes().contains(byte) || b"[]{}`".contains(byte)
        };
        for at in (DATA_FOLDERS.iter()).flat_map(|folder| memmem::find_iter(lines, folder)) {
            let before = &lines[at.saturating_sub(REACH)..at];
            let before = &before[memchr::memrchr2(b'\n', 0, before).map_or(0, |it| it + 1)..];
            let starts = |word: &&str| before.trim_ascii_start().starts_with(word.as_bytes());
            // A comment, a `#!` line or an import.
            if ["#", ". "].iter().any(starts) || self.is_script && IMPORTS.iter().any(starts) {
                continue;
            }
            let start = at - before.iter().rev().take_while(|it| !ends_path(it)).count();
            let after = lines[at..].iter().take(REACH);
            let path = text(&lines[start..at + after.take_while(|it| !ends_path(it)).count()]);
            if path.starts_with('/') && !has_ending(Path::new(&path), &SCRIPT_ENDINGS) {
                self.paths.insert(path);
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Mentions {
    texts: HashMap<Rc<str>, Text>,
    messages: u64,
}

impl Mentions {
    pub fn follow(&mut self, message: &Message) {
        let source = &message.source;
        let is_text = matches!(source.kind, SourceKind::File | SourceKind::Inherited);
        if !is_text || message.direction != Direction::In {
            return;
        }
        self.messages += 1;
        let text = (self.texts.entry(source.name.clone())).or_insert_with(|| Text {
            first: self.messages,
            is_script: has_ending(Path::new(&*source.name), &SCRIPT_ENDINGS)
                || message
                    .parts()
                    .next()
                    .is_some_and(|it| it.starts_with(b"#!")),
            ..Text::default()
        });
        text.last = self.messages;
        message.parts().for_each(|part| text.add(part));
    }

    /// Names each file that was read after one of the program's inputs gave its path. Such a file
    /// may name others in turn.
    pub fn name_files(mut self, layout: &mut Layout) {
        self.texts.values_mut().for_each(|text| text.add(b"\n"));
        let mut texts = Vec::from_iter(&self.texts);
        texts.sort_unstable_by_key(|(_, text)| text.first);
        for (name, text) in texts {
            if text.paths.is_empty() || layout.owner(name).is_some() {
                continue;
            }
            for path in &text.paths {
                let read = self.texts.get(&*layout.path(path).to_string_lossy());
                if read.is_some_and(|it| it.last > text.first) {
                    layout.add_mention(path);
                }
            }
        }
    }
}
