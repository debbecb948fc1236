//! Text for a terminal.

use std::io::{self, Write};

use base::text::{is_unsafe, safe_line};
use serde::Serialize;
use store::Reader;

/// A reader names this many damaged entries, and counts the rest.
const WARNINGS: usize = 5;

/// A line on standard error. Unlike `eprintln!`, it survives a terminal that has gone.
pub fn note(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Warns of the damage that a reading command passed over.
pub fn warn_of_damage(reader: &Reader) {
    let skipped = reader.take_damage();
    for damage in skipped.iter().take(WARNINGS) {
        note(&safe_line(&format!("warning: {damage}")));
    }
    if !skipped.is_empty() {
        note(&format!(
            "  help: `trapline corpus check` sets damaged entries aside ({} skipped here)",
            skipped.len()
        ));
    }
}

/// JSON that is safe on a terminal: serde_json escapes only the controls below U+0020.
pub fn json(value: &impl Serialize) -> serde_json::Result<String> {
    let mut safe = String::new();
    for c in serde_json::to_string_pretty(value)?.chars() {
        if c != '\n' && is_unsafe(c) {
            safe += &format!("\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    Ok(safe)
}

pub fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    Ok(writeln!(Results, "{}", json(value)?)?)
}

/// Standard output for a command whose exit code matters even if nobody reads to the end.
pub struct Results;

impl Write for Results {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match io::stdout().write(bytes) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(bytes.len()),
            written => written,
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}
