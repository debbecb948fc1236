//! A patch in words: which bytes of which source changed.

use std::fmt::Write;

use nix::errno::Errno;

use crate::diff::{Hunk, readable_hunks};
use crate::quoted::Quoted;
use crate::text::error_name;
use crate::{Direction, Message, Messages, Patch, Step};

const MAX_HUNKS: usize = 16;
const MAX_CHARACTERS: usize = 100;
const CONTEXT_BYTES: usize = 16;

impl Patch {
    /// Lines for a person, free of control characters but for their ends.
    pub fn changes(&self, messages: &Messages) -> String {
        if self.edits.is_empty() {
            return "Nothing differs from the recording.\n".into();
        }
        let mut out = String::new();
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
        out
    }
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
        let lead = if part == 0 { "arrives" } else { "then arrives" };
        match &same[0] {
            Step::Short(most) => {
                let most = count(*most as usize);
                lines.push(format!("a short {transfer} of {most}{times}"));
            }
            Step::Error(number) => {
                let (name, meaning) = (error_name(*number), Errno::from_raw(*number).desc());
                lines.push(format!("the call fails with {name} ({meaning}){times}"));
            }
            Step::Recorded if parts == 1 => {}
            Step::Recorded => lines.push(format!("{lead} as recorded{times}")),
            Step::Data(bytes) if parts == 1 => lines.extend(differences(&message.bytes, bytes)),
            Step::Data(bytes) => {
                lines.push(format!("{lead} changed{times}:"));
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
            old.start,
            context(recorded, old.start)
        )
    };
    let mut lines: Vec<_> = all.iter().take(MAX_HUNKS).map(line).collect();
    if all.len() > MAX_HUNKS {
        lines.push(format!("and {} more", all.len() - MAX_HUNKS));
    }
    lines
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
