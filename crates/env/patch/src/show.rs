//! A patch in words: which bytes of which source changed.

use std::fmt::Write;

use base::errno;

use crate::diff::{Hunk, readable_hunks};
use crate::quoted::Quoted;
use crate::splices::Spliced;
use crate::{Content, Direction, Message, Messages, Patch, Rewrite, Splice, Step};

const MAX_HUNKS: usize = 16;
const MAX_CHARACTERS: usize = 100;
const CONTEXT_BYTES: usize = 16;
/// Of more removed bytes than this, only the count is shown.
const MAX_COMPARED: u64 = 64 << 10;

impl Patch {
    /// Lines for a person, free of control characters but for their ends.
    pub fn changes(&self, messages: &Messages) -> String {
        if self.is_empty() {
            return "Nothing differs from the recording.\n".into();
        }
        let mut out = String::new();
        for Rewrite { content, splices } in &self.rewrites {
            let Some(content) = messages.content(*content) else {
                let _ = writeln!(out, "content {content} is not in the recording");
                continue;
            };
            let _ = writeln!(out, "{}", heading(Spliced { content, splices }));
            for line in cut_short(spliced_lines(content, splices)) {
                let _ = writeln!(out, "  {line}");
            }
        }
        for edit in &self.edits {
            let Some(message) = messages.get(edit.message) else {
                let _ = writeln!(out, "message {} is not in the recording", edit.message);
                continue;
            };
            let _ = writeln!(
                out,
                "{}: message {} ({}, {})",
                message.source,
                message.number,
                message.call,
                count(message.bytes.len())
            );
            for line in describe(&edit.steps, message) {
                let _ = writeln!(out, "  {line}");
            }
        }
        out + &self.caveat(messages)
    }

    /// A line for each file that changes while it is read.
    pub fn caveat(&self, messages: &Messages) -> String {
        let line = |name| {
            format!(
                "{name} changes while it is read: the patch edits single reads, not the file.\n"
            )
        };
        self.changing_files(messages)
            .into_iter()
            .map(line)
            .collect()
    }
}

fn heading(spliced: Spliced) -> String {
    let Content {
        source,
        number,
        size,
        ..
    } = spliced.content;
    let what = if spliced.content.is_file {
        "the file".into()
    } else {
        format!("message {number}")
    };
    let now = Some(spliced.size()).filter(|now| now != size);
    let now = now.map_or(String::new(), |now| format!(", now {now}"));
    format!("{source}: {what} ({}{now})", count(*size as usize))
}

fn spliced_lines(content: &Content, splices: &[Splice]) -> Vec<String> {
    let is_long = |splice: &Splice| splice.removed > MAX_COMPARED;
    let are_near = |a: &Splice, b: &Splice| {
        b.at - a.end() <= CONTEXT_BYTES as u64 && !is_long(a) && !is_long(b)
    };
    let lines = |splices: &[Splice]| {
        let (first, last) = (&splices[0], &splices[splices.len() - 1]);
        if is_long(first) {
            let (at, removed) = (first.at, count(first.removed as usize));
            return vec![match &first.bytes[..] {
                [] => format!("at byte {at}: removed {removed}"),
                bytes => format!("at byte {at}: {removed} became {}", brief(bytes)),
            }];
        }
        let offsets = first.at.saturating_sub(CONTEXT_BYTES as u64)..last.end();
        let spliced = Spliced { content, splices };
        let new = spliced.read(spliced.positions(offsets.clone()));
        hunk_lines(offsets.start, &content.read(offsets), &new)
    };
    splices.chunk_by(are_near).flat_map(lines).collect()
}

fn cut_short(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > MAX_HUNKS {
        let more = lines.split_off(MAX_HUNKS).len();
        lines.push(format!("and {more} more"));
    }
    lines
}

fn count(bytes: usize) -> String {
    format!("{bytes} byte{}", if bytes == 1 { "" } else { "s" })
}

fn describe(steps: &[Step], message: &Message) -> Vec<String> {
    let transfer = match message.direction {
        Direction::In => "read",
        Direction::Out => "write",
    };
    let parts = steps.iter().filter_map(|step| step.bytes(message)).count();
    let (mut lines, mut part) = (Vec::new(), 0);
    for same in steps.chunk_by(|a, b| a == b) {
        let times = match same.len() {
            1 => String::new(),
            times => format!(", {times} times"),
        };
        let verb = if part == 0 { "arrives" } else { "then arrives" };
        match &same[0] {
            Step::Short(most) => {
                let most = count(*most as usize);
                lines.push(format!("a short {transfer} of {most}{times}"));
            }
            Step::Error(number) => {
                let (name, meaning) = (errno::name(*number), errno::meaning(*number));
                lines.push(format!("the call fails with {name} ({meaning}){times}"));
            }
            Step::Recorded if parts == 1 => {}
            Step::Recorded => lines.push(format!("{verb} as recorded{times}")),
            Step::Data(bytes) if parts == 1 => lines.extend(differences(&message.bytes, bytes)),
            Step::Data(bytes) => {
                lines.push(format!("{verb} changed{times}:"));
                let changes = differences(&message.bytes, bytes).into_iter();
                lines.extend(changes.map(|line| format!("  {line}")));
            }
        }
        part += usize::from(same[0].bytes(message).is_some());
    }
    if parts == 0 {
        lines.push("dropped".into());
    }
    lines
}

fn differences(recorded: &[u8], bytes: &[u8]) -> Vec<String> {
    cut_short(hunk_lines(0, recorded, bytes))
}

/// `offset` is where both begin.
fn hunk_lines(offset: u64, recorded: &[u8], bytes: &[u8]) -> Vec<String> {
    let all = readable_hunks(recorded, bytes);
    let line = |Hunk { old, new }: &Hunk| {
        let (before, after) = (&recorded[old.clone()], &bytes[new.clone()]);
        let change = match (before, after) {
            ([], _) => format!("inserted {}", brief(after)),
            (_, []) => format!("removed {}", brief(before)),
            _ => format!("{} became {}", brief(before), brief(after)),
        };
        format!(
            "at byte {}{}: {change}",
            offset + old.start as u64,
            context(recorded, old.start)
        )
    };
    all.iter().map(line).collect()
}

/// The text that leads up to a place on its line.
fn context(recorded: &[u8], at: usize) -> String {
    let before = &recorded[at.saturating_sub(CONTEXT_BYTES)..at];
    let mut pieces = before.rsplit(|byte| !byte.is_ascii_graphic() && *byte != b' ');
    match pieces.next() {
        Some(text) if text.len() > 1 => format!(", after {}", Quoted(text)),
        _ => String::new(),
    }
}

fn brief(bytes: &[u8]) -> String {
    let whole = Quoted(bytes).to_string();
    if whole.len() <= MAX_CHARACTERS {
        return whole;
    }
    let start = &bytes[..bytes.len().min(MAX_CHARACTERS / 4)];
    format!("{}... ({})", Quoted(start), count(bytes.len()))
}
