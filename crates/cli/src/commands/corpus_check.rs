//! `trapline corpus check`: finds damage and sets it aside.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use base::text::safe_line;
use store::Campaign;

use crate::output::{Results, json};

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
    let mut out = Results;
    if args.json {
        writeln!(out, "{}", json(&check)?)?;
    } else {
        for damage in &check.damage {
            writeln!(out, "{}", safe_line(&damage.to_string()))?;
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
