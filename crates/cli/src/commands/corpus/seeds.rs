//! `corpus import` and `corpus export` with `--as`: plain files as contents of a recording's source.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use base::Error;
use base::text::{count, safe_line};

use super::report::write_reasons;
use crate::interrupt;
use crate::output::{Results, note, print_json};

pub fn import(dir: &Path, paths: &[PathBuf], source: &str, json: bool) -> anyhow::Result<ExitCode> {
    let report = envfuzz::import_seeds(dir, paths, source, &interrupt::catch()?)?;
    if json {
        print_json(&report)?;
    } else {
        let (mut out, files) = (Results, count(report.imported, "file", "files"));
        writeln!(out, "imported    {files} as {}", safe_line(&report.source))?;
        writeln!(out, "duplicates  {}", report.duplicates)?;
        writeln!(out, "coverage    {} blocks", report.coverage)?;
        writeln!(out, "unusable    {}", report.unusable.len())?;
        write_reasons(
            &mut out,
            report.unusable.iter().map(|it| (&it.source, &it.reason)),
        )?;
    }
    if report.faulty > 0 {
        let files = count(report.faulty, "file", "files");
        note(&format!(
            "note: the program has a fault on {files}; `trapline env check DIR` reports it"
        ));
    }
    if report.imported + report.duplicates == 0 {
        Err(Error::bad_input("there is no file that can be used"))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub fn export(dir: &Path, out: &Path, source: &str, json: bool) -> anyhow::Result<ExitCode> {
    let written = envfuzz::export_seeds(dir, out, source)?;
    if json {
        print_json(&written)?;
    } else {
        let files = count(written.exported, "content", "contents");
        writeln!(
            Results,
            "exported    {files} of {}",
            safe_line(&written.source)
        )?;
        writeln!(Results, "duplicates  {}", written.duplicates)?;
    }
    Ok(ExitCode::SUCCESS)
}
