//! The exit statuses and the output that the user counts as findings.

use base::text::{head, safe_line};
use regex::Regex;
use rustc_hash::FxHashSet;

use super::cause::{Cause, Part, Style};
use super::sanitizer::clean;
use super::stack::Frame;
use super::{Evidence, Kind, traceback};

const STANDARD_ERROR: u32 = 2;
/// A report shows so many lines of the output, and so much of each.
const SHOWN_LINES: usize = 40;
const SHOWN_BYTES: usize = 400;
const GIST_BYTES: usize = 60;
/// The most different matches that count in one output.
const MAX_MATCHES: usize = 64;

fn shown(lines: &[&str]) -> String {
    let lines = lines.iter().take(SHOWN_LINES);
    Vec::from_iter(lines.map(|line| head(line, SHOWN_BYTES))).join("\n")
}

pub(super) fn of_status(status: u8, frames: Vec<Frame>, evidence: &Evidence) -> Cause {
    let what = format!("exit with status {status}");
    let line = format!("The program exited with status {status}.");
    let mut cause = Cause::new(Kind::Exit, &what, line, frames);
    cause.style = Style::Exited;
    if let Some(errors) = evidence.outputs.get(&STANDARD_ERROR) {
        let text = clean(errors);
        let lines = Vec::from_iter(text.trim_end().lines());
        if let Some((traceback, _)) = traceback::around(&lines, lines.len().saturating_sub(1)) {
            traceback.name(&mut cause);
        }
        let last = shown(&lines[lines.len().saturating_sub(SHOWN_LINES)..]);
        (cause.parts).push(Part::Line(format!(
            "\nIts standard error ends with:\n{last}"
        )));
    }
    cause
}

pub(super) fn of_output(evidence: &Evidence, patterns: &[Regex]) -> Vec<Cause> {
    let mut causes = Vec::new();
    for (descriptor, bytes) in evidence.outputs.iter().filter(|_| !patterns.is_empty()) {
        // Escaping comes later, so that patterns see the text as it was written.
        let text = String::from_utf8_lossy(bytes);
        for pattern in patterns.iter().filter(|pattern| pattern.is_match(&text)) {
            causes.extend(matches(pattern, &text, *descriptor));
        }
    }
    causes
}

/// One for each kind of line, so that a line which is always written hides no other.
fn matches(pattern: &Regex, text: &str, descriptor: u32) -> Vec<Cause> {
    let safe = Vec::from_iter(text.lines().map(|line| clean(line.as_bytes())));
    let lines = Vec::from_iter(safe.iter().map(String::as_str));
    let what = format!("output matches /{}/", safe_line(pattern.as_str()));
    let (mut causes, mut known) = (Vec::new(), FxHashSet::default());
    let (mut line, mut counted, mut done) = (0, 0, 0);
    for found in pattern.find_iter(text) {
        line += text[counted..found.start()].matches('\n').count();
        counted = found.start();
        if line < done || line >= lines.len() {
            continue;
        }
        let mut cause = Cause::new(Kind::Output, &what, String::new(), Vec::new());
        let taken = match traceback::around(&lines, line) {
            Some((traceback, taken)) => {
                traceback.name(&mut cause);
                taken
            }
            None => {
                (cause.style, cause.source) = (Style::Told, Some(gist(&text[counted..])));
                line..line + 1
            }
        };
        done = taken.end;
        if known.insert((cause.what.clone(), cause.source.clone())) {
            let output = shown(&lines[taken.start..]);
            let said = format!("The program wrote to descriptor {descriptor}:\n{output}");
            cause.parts = vec![Part::Line(said)];
            causes.push(cause);
        }
        if causes.len() == MAX_MATCHES {
            break;
        }
    }
    causes
}

/// The words with which a text starts. What follows them is likely to come from the input.
fn gist(text: &str) -> String {
    let is_wordy = |it: char| it.is_ascii_alphabetic() || " :_-.[]".contains(it);
    let words = head(text, GIST_BYTES).split(|it| !is_wordy(it)).next();
    // In `error: bad key: x`, the third part is a value.
    let parts = words.unwrap_or_default().split(": ").take(2);
    Vec::from_iter(parts).join(": ").trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::probes::Wanted;

    #[test]
    fn lines_that_differ_only_in_their_values_are_one_match() {
        let text = "ok\nERROR: no cache\nERROR: bad key: a\nERROR: bad key: b\nan ERROR\nERROR: row 7\nERROR: row 8";
        let causes = matches(&Wanted::pattern("^ERROR").unwrap(), text, 1);
        let gists = Vec::from_iter(causes.into_iter().filter_map(|it| it.source));
        assert_eq!(gists, ["ERROR: no cache", "ERROR: bad key", "ERROR: row"]);
    }
}
