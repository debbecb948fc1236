//! Splits strace's output into lines, and takes off what its options put before a call.

use std::io::{self, BufRead};

/// The rest of a longer line is dropped.
const MAX_LINE_BYTES: usize = 16 << 20;
/// Linux has no higher pid. A higher number at the start of a line is a time.
const MAX_PID: u32 = 4 << 20;
const NANOSECONDS: f64 = 1e9;

/// False at the end. strace escapes all line ends in its strings, so any of them ends a line.
pub fn read_line(input: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    loop {
        let bytes = input.fill_buf()?;
        let end = bytes.iter().position(|it| matches!(it, b'\n' | b'\r'));
        let (part, is_over) = (&bytes[..end.unwrap_or(bytes.len())], bytes.is_empty());
        line.extend(&part[..part.len().min(MAX_LINE_BYTES - line.len())]);
        let used = part.len() + usize::from(end.is_some());
        input.consume(used);
        if is_over || end.is_some() && !line.is_empty() {
            return Ok(!line.is_empty());
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct Line<'a> {
    pub pid: Option<u32>,
    /// When the call began, if the line has an absolute time.
    pub time: Option<u64>,
    pub body: &'a str,
}

fn leading_pid(text: &str) -> Option<(u32, &str)> {
    let text = text.trim_start();
    let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    // `-Y` adds the task's name.
    let rest = match rest.strip_prefix('<') {
        Some(name) => name.split_once('>')?.1,
        None => rest,
    };
    let pid = digits.parse().ok().filter(|it| *it <= MAX_PID)?;
    Some((pid, rest.strip_prefix([' ', '\t', ']'])?))
}

impl<'a> Line<'a> {
    pub fn split(text: &'a str) -> Self {
        let text = text.trim_start_matches('\u{feff}');
        // The program's own output may come before the pid, and a string may quote one.
        let marked = (text.split_once("[pid ")).filter(|(before, _)| !before.contains('"'));
        let found = leading_pid(marked.map_or(text, |(_, rest)| rest));
        let (mut body, mut time) = (found.map_or(text, |(_, rest)| rest), None);
        loop {
            body = body.trim_start();
            let (word, rest) = body.split_once([' ', '\t']).unwrap_or_default();
            body = if let Some(seconds) = seconds(word) {
                // `-r` gives the time since the last call.
                let is_absolute = word.contains(':') || seconds > f64::from(MAX_PID);
                time = time.or(is_absolute.then_some((seconds * NANOSECONDS) as u64));
                rest
            } else if let Some(rest) = after_note(body) {
                rest
            } else {
                let pid = found.map(|(pid, _)| pid);
                return Self { pid, time, body };
            };
        }
    }
}

fn seconds(word: &str) -> Option<f64> {
    word.starts_with(|c: char| c.is_ascii_digit())
        .then_some(())?;
    (word.split(':')).try_fold(0.0, |sum, part| {
        Some(60.0 * sum + part.parse::<f64>().ok()?)
    })
}

/// Skips a relative time after an absolute one, a call's number (`-n`) or its address (`-i`).
fn after_note(text: &str) -> Option<&str> {
    let (note, rest) = match text.strip_prefix("(+") {
        Some(inner) => inner.split_once(')')?,
        None => text.strip_prefix('[')?.split_once(']')?,
    };
    let is_part = |c: char| c.is_ascii_hexdigit() || " .?".contains(c);
    note.chars().all(is_part).then_some(rest)
}
