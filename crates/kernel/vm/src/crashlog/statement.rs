//! Knows a line of source again after edits have moved it.

use serde::{Deserialize, Serialize};

use crate::crashlog::frames::printable;
use crate::crashlog::pattern;

const MAX_TEXT: usize = 160;
/// Lines that are read for a statement which is not closed on its first.
const MAX_LINES: usize = 4;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Statement {
    /// The function that it stands in. Empty if that is not known.
    pub(super) within: String,
    /// Without comments and indentation.
    pub(super) text: String,
    /// How many statements of that function read the same, and how many of them come earlier.
    copies: usize,
    earlier: usize,
    /// The line before it, which tells copies apart when their number has changed.
    above: String,
}

impl Statement {
    /// `line` counts from 1.
    pub fn find(source: &str, line: u32) -> Option<Self> {
        let lines = Vec::from_iter(source.lines());
        let at = (line as usize).checked_sub(1)?;
        let ends_a_body = |line: &&str| line.starts_with('}');
        let before = lines.get(..=at)?.iter().enumerate().rev();
        let mut before = before.take_while(|(index, line)| *index == at || !ends_a_body(line));
        let heading = before.find_map(|(index, line)| Some((index, function(line)?)));
        let (start, within) = heading.unwrap_or((at, ""));
        let ends = |line: &&str| ends_a_body(line) || function(line).is_some();
        let end = at + 1 + lines[at + 1..].iter().take_while(|it| !ends(it)).count();

        let text = Some(statement(&lines[at..])).filter(|it| !it.is_empty())?;
        let copies = Vec::from_iter((start..end).filter(|&it| statement(&lines[it..]) == text));
        let mut above = lines[start..at].iter().rev().map(|line| tidy(line));
        Some(Self {
            within: printable(within, MAX_TEXT),
            text,
            copies: copies.len(),
            earlier: copies.iter().filter(|&&it| it < at).count(),
            above: above.find(|it| !it.is_empty()).unwrap_or_default(),
        })
    }

    /// Whether `other`, from another version of the file, is this statement.
    pub(super) fn is(&self, other: &Self) -> bool {
        let is_that_copy = match self.copies == other.copies {
            true => self.earlier == other.earlier,
            false => self.above == other.above,
        };
        let bare = |text: &str| text.replace(' ', "");
        self.within == other.within && bare(&self.text) == bare(&other.text) && is_that_copy
    }
}

/// The name, if the line opens a function: in C that starts in the first column.
fn function(line: &str) -> Option<&str> {
    let opening = pattern!(r"^\s*(?:[\w()\x22]+ )*fn (\w+)|^(?:\w[^(]*\b)?(\w+)\(");
    let found = opening.captures(line)?;
    Some(found.get(1).or(found.get(2))?.as_str())
}

/// The first line, and those that follow while a parenthesis is open.
fn statement(lines: &[&str]) -> String {
    let mut text = String::new();
    for line in lines.iter().take(MAX_LINES) {
        text.extend([&tidy(line), " "]);
        if text.matches('(').count() <= text.matches(')').count() {
            break;
        }
    }
    printable(text.trim_end_matches([' ', ';', '{']), MAX_TEXT)
}

fn tidy(line: &str) -> String {
    let code = pattern!(r"/\*.*?(?:\*/|$)|//.*|^\s*\*(?:[ /].*)?$").replace_all(line, " ");
    printable(&Vec::from_iter(code.split_whitespace()).join(" "), MAX_TEXT)
}
