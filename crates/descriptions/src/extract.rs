//! Writes a description's `.const` file from the kernel's headers.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use syzlang::Consts;

use crate::error::Error;
use crate::files;
use crate::probe::{Headers, Prober};

/// What was found for one description.
#[derive(Debug)]
pub struct Report {
    /// The `.const` file that was written.
    pub path: PathBuf,
    /// How many constants have a value in it.
    pub found: usize,
    /// Constants that neither the headers nor the built-in descriptions have.
    pub missing: Vec<String>,
}

/// Writes `FILE.const` for each of `files`, which may also be folders.
pub fn extract_consts(files: &[PathBuf], headers: &Headers) -> Result<Vec<Report>, Error> {
    let built_in = files::built_in_consts()?;
    files::list(files)?
        .iter()
        .map(|file| extract(file, headers, &built_in))
        .collect()
}

fn extract(file: &Path, headers: &Headers, built_in: &Consts) -> Result<Report, Error> {
    let outline = syzlang::outline(&files::read(file)?, &files::neighbours(file))?;
    let names: Vec<String> = outline
        .constants
        .union(&outline.doubtful)
        .cloned()
        .collect();
    let values = Prober::new(file, &outline, headers)?.evaluate(&names)?;

    let mut consts = Consts::default();
    let mut report = Report {
        path: files::consts_path(file),
        found: 0,
        missing: Vec::new(),
    };
    for (name, value) in names.into_iter().zip(values) {
        if value.is_some() || outline.constants.contains(&name) {
            consts.insert(&name, value);
            report.found += usize::from(value.is_some());
            if value.or(built_in.get(&name)).is_none() {
                report.missing.push(name);
            }
        }
    }
    replace(&report.path, &consts.to_string()).map_err(|cause| Error::Write {
        path: report.path.clone(),
        cause,
    })?;
    Ok(report)
}

fn replace(path: &Path, text: &str) -> io::Result<()> {
    let mut file = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(files::folder_of(path))?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
