//! `trapline corpus check`: finds damage and sets it aside.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use serde::Serialize;
use store::{Campaign, Reader};

use crate::output::{note, plain};

/// A reader names this many damaged entries, and counts the rest.
const WARNINGS: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// The campaign folder
    dir: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let check = Campaign::check(&args.dir)?;
    let mut out = io::stdout().lock();
    if args.json {
        writeln!(out, "{}", json(&check)?)?;
    } else {
        for damage in &check.damage {
            writeln!(out, "{}", plain(&damage.to_string()))?;
        }
        writeln!(
            out,
            "sound programs: {}, damage found: {}, entries set aside in all: {}",
            check.programs,
            check.damage.len(),
            check.set_aside
        )?;
    }
    Ok(if check.damage.is_empty() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

/// Warns of the damage that a reading command passed over.
pub(super) fn warn_of_damage(reader: &Reader) {
    let skipped = reader.take_damage();
    for damage in skipped.iter().take(WARNINGS) {
        note(&plain(&format!("warning: {damage}")));
    }
    if !skipped.is_empty() {
        note(&format!(
            "  help: `trapline corpus check` sets damaged entries aside ({} skipped here)",
            skipped.len()
        ));
    }
}

/// JSON that is safe on a terminal: serde_json leaves DEL and the C1 controls unescaped.
pub(super) fn json(value: &impl Serialize) -> serde_json::Result<String> {
    let mut safe = String::new();
    for c in serde_json::to_string_pretty(value)?.chars() {
        match c {
            '\u{7f}'..='\u{9f}' => safe += &format!("\\u{:04x}", u32::from(c)),
            _ => safe.push(c),
        }
    }
    Ok(safe)
}
