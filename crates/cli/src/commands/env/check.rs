//! `trapline env check`: runs a campaign's findings and corpus on the program as it is now.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use base::Error;
use base::text::{count, safe_line, safe_lines};
use campaign::Update;
use envfuzz::{Checked, Outcome};

use crate::failure::FINDINGS;
use crate::interrupt;
use crate::output::{Results, note, print_json};

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 3 if a finding recurs or the corpus has a new one, and otherwise with 1 \
    if a finding cannot be shown to be gone."
)]
pub struct Args {
    /// The campaign folder
    dir: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let checked = envfuzz::check(
        &args.dir,
        &interrupt::catch()?,
        &mut |update| match update {
            Update::Note(line) => note(&safe_line(line)),
            Update::Warning(text) => note(&format!("warning: {}", safe_lines(text))),
            Update::Saved(_) | Update::Finding(_) => {}
        },
    )?;
    match args.json {
        true => print_json(&checked)?,
        false => write(&mut Results, &checked)?,
    }
    if checked.count(Outcome::Recurs) + checked.count(Outcome::New) > 0 {
        return Ok(ExitCode::from(FINDINGS));
    }
    let why = match (checked.count(Outcome::Unclear), &checked.obstacle) {
        (_, Some(obstacle)) => obstacle.clone(),
        (0, _) => return Ok(ExitCode::SUCCESS),
        (unclear, _) => count(unclear, "finding", "findings") + " could not be checked",
    };
    Err(Error::failed(format!("the check proves nothing: {why}")))?
}

fn write(out: &mut impl Write, checked: &Checked) -> std::io::Result<()> {
    for finding in &checked.findings {
        let result = match finding.result {
            Outcome::Fixed => "fixed",
            Outcome::Recurs if finding.state == store::State::Back => "back",
            Outcome::Recurs => "recurs",
            Outcome::New => "new",
            Outcome::Unclear => "unclear",
        };
        writeln!(
            out,
            "{}  {result:<7}  {}",
            finding.id,
            safe_line(&finding.title)
        )?;
        if let Some(detail) = finding.detail.as_ref().and_then(|it| it.lines().next()) {
            writeln!(out, "{:23}{}", "", safe_line(detail))?;
        }
    }
    if checked.findings.is_empty() {
        writeln!(out, "No findings.")?;
    }
    let patches = count(checked.patches, "patch", "patches");
    write!(
        out,
        "corpus: {patches} ran, covering {} blocks",
        checked.coverage
    )?;
    match checked.unused_patches {
        0 => writeln!(out),
        unused => writeln!(out, "; {unused} could not run"),
    }
}
