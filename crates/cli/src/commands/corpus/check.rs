//! `trapline corpus check`: finds damage and sets it aside.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use base::text::safe_line;
use env::recording::Recording;
use patch::Patch;
use store::{Campaign, Check, Damage, Finding, Mode, Reader};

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
    let check = check(&args.dir)?;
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

fn check(dir: &Path) -> anyhow::Result<Check> {
    // It comes first, so that a recording of a newer format is refused with nothing changed.
    let mut of_recording = Recording::damage(dir)?;
    let mut check = Check::default();
    // A recording that was copied to another worker has no database until it is fuzzed.
    if let Some(lost) = Campaign::lost_database(dir) {
        check.damage.push(lost);
        if !Recording::exists(dir) {
            of_recording.clear();
        }
    } else if Campaign::exists(dir) || !Recording::exists(dir) {
        check = Campaign::check(dir)?;
        let reader = Reader::open(dir)?;
        let is_env = Recording::exists(dir) || reader.status()?.mode == Some(Mode::Env);
        let findings = reader.findings()?;
        for finding in &findings {
            check.damage.extend(finding.damaged_files());
            if is_env && finding.path.is_dir() {
                check.damage.extend(damaged_patch_files(finding));
            }
        }
        if is_env && of_recording.is_empty() && !findings.is_empty() {
            let mut misfits = envfuzz::misfits(dir, &findings)?;
            misfits.retain(|misfit| check.damage.iter().all(|it| it.what != misfit.what));
            check.damage.append(&mut misfits);
        }
        if !is_env {
            of_recording.clear();
        }
    }
    for (path, reason) in of_recording {
        let what = path
            .strip_prefix(dir)
            .unwrap_or(&path)
            .display()
            .to_string();
        check.damage.push(Damage { what, reason });
    }
    Ok(check)
}

/// Of the files without which a recorded program's finding cannot be replayed.
fn damaged_patch_files(finding: &Finding) -> impl Iterator<Item = Damage> {
    let parse = |text: &str| text.parse::<Patch>().map(drop).map_err(|it| it.to_string());
    let is_shrunk = finding.path.join(envfuzz::SHRUNK).exists();
    let damage = [
        finding.check_file(envfuzz::PATCH, parse),
        is_shrunk
            .then(|| finding.check_file(envfuzz::SHRUNK, parse))
            .flatten(),
        finding.check_file(envfuzz::CONDITIONS, |_| Ok(())),
    ];
    damage.into_iter().flatten()
}
