//! `trapline env export`: writes a finding as a reproducer that needs no trapline.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use base::text::{count, safe_line};

use crate::interrupt;
use crate::output::{Results, note};

#[derive(clap::Args)]
pub struct Args {
    /// The campaign folder, which is not changed
    dir: PathBuf,
    /// The finding's id, or the start of it
    finding: String,
    /// A new or empty folder for the inputs and run.sh
    #[arg(long, short, value_name = "FOLDER")]
    output: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let exported = envfuzz::export(&args.dir, &args.finding, &args.output, &interrupt::catch()?)?;
    let script = safe_line(&args.output.join("run.sh").to_string_lossy());
    let inputs = count(exported.inputs as u64, "input", "inputs");
    writeln!(Results, "{}", safe_line(&exported.finding.title))?;
    writeln!(Results, "{script} runs the program on {inputs}")?;
    for text in &exported.notes {
        writeln!(Results, "{}", safe_line(text))?;
    }
    for text in &exported.warnings {
        note(&safe_line(&format!("warning: {text}")));
    }
    Ok(ExitCode::SUCCESS)
}
