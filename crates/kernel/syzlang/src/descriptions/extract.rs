//! Writes a description's `.const` file from the kernel's headers.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use base::{Error, Result};

use super::error::{BrokenHeaders, unwritable};
use super::files;
use super::probe::{Headers, Prober};
use crate::{Abi, Consts, size_constant};

/// What was found for one description.
#[derive(Debug)]
pub struct Report {
    /// The `.const` file that was written.
    pub path: PathBuf,
    /// How many constants have a value in it.
    pub found: usize,
    /// Constants that neither the headers nor the built-in descriptions have.
    pub missing: Vec<String>,
    /// Why there are no values for i386, if its headers do not compile.
    pub without_i386: Option<Error>,
}

/// Writes `FILE.const` for each of `files`, which may also be folders.
pub fn extract_consts(files: &[PathBuf], headers: &Headers) -> Result<Vec<Report>> {
    let built_in = files::built_in_consts()?;
    files::list(files)?
        .iter()
        .map(|file| extract(file, headers, &built_in))
        .collect()
}

fn extract(file: &Path, headers: &Headers, built_in: &Consts) -> Result<Report> {
    let outline = crate::outline(&files::read(file)?, &files::neighbours(file))?;
    let names: Vec<String> = outline
        .constants
        .union(&outline.doubtful)
        .cloned()
        .collect();
    let sizes = (outline.records.iter()).flat_map(|tag| {
        ["struct", "union"].map(|keyword| (tag, format!("sizeof({keyword} {tag})")))
    });
    let (tags, sizes): (Vec<_>, Vec<_>) = sizes.unzip();
    let expressions = [&names[..], &sizes].concat();
    let wide = Prober::new(file, &outline, headers, Abi::Amd64)?.evaluate(&expressions)?;
    let prober = Prober::new(file, &outline, headers, Abi::I386)?;
    let (narrow, without_i386) = match on_i386(&prober, &expressions, &wide) {
        Ok(values) => (values, None),
        Err(error) if error.is::<BrokenHeaders>() => (vec![None; wide.len()], Some(error)),
        Err(error) => return Err(error),
    };

    let mut consts = Consts::default();
    let mut report = Report {
        path: files::consts_path(file),
        found: 0,
        missing: Vec::new(),
        without_i386,
    };
    let mut values = wide.into_iter().zip(narrow);
    for (name, (amd64, i386)) in names.into_iter().zip(values.by_ref()) {
        let is_needed = outline.constants.contains(&name);
        if is_needed || amd64.or(i386).is_some() {
            consts.insert_both(&name, amd64, i386);
        }
        report.found += usize::from(amd64.is_some());
        if is_needed && amd64.or(built_in.get(&name)).is_none() {
            report.missing.push(name);
        }
    }
    for (tag, (amd64, i386)) in tags.into_iter().zip(values) {
        if i386.is_some() {
            consts.insert_both(&size_constant(tag), amd64, i386);
        }
    }
    replace(&report.path, &consts.to_string()).map_err(|cause| unwritable(&report.path, cause))?;
    Ok(report)
}

/// A failed expression costs another run of the compiler, and of those that x86-64 lacks only
/// the numbers of calls are of any use.
fn on_i386(
    prober: &Prober<'_>,
    expressions: &[String],
    on_amd64: &[Option<u64>],
) -> Result<Vec<Option<u64>>> {
    let is_useful = |at: &usize| on_amd64[*at].is_some() || expressions[*at].starts_with("__NR_");
    let useful: Vec<usize> = (0..expressions.len()).filter(is_useful).collect();
    let asked = Vec::from_iter(useful.iter().map(|&at| expressions[at].clone()));
    let mut values = vec![None; expressions.len()];
    for (at, value) in useful.into_iter().zip(prober.evaluate(&asked)?) {
        values[at] = value;
    }
    Ok(values)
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
