//! Text for a terminal.

use std::io::{self, Write};

/// Escapes control characters, line ends included.
pub fn plain(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for character in text.chars() {
        match character.is_control() {
            true => out.extend(character.escape_default()),
            false => out.push(character),
        }
    }
    out
}

/// Escapes the control characters within each line.
pub fn plain_lines(text: &str) -> String {
    text.lines().map(plain).collect::<Vec<_>>().join("\n")
}

/// A line on standard error. Unlike `eprintln!`, it survives a terminal that has gone.
pub fn note(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

pub fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    serde_json::to_writer_pretty(&mut out, value)?;
    Ok(writeln!(out)?)
}
