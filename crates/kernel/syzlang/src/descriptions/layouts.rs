//! Compares described structs with the C compiler's idea of them.

use std::fmt;
use std::path::{Path, PathBuf};

use base::Result;

use super::error::{BrokenHeaders, shown};
use super::files::{self, Inputs};
use super::probe::{Headers, Prober};
use crate::{Abi, Layout};

#[derive(Debug, Default)]
pub struct LayoutReport {
    /// How many structs and unions the headers also define.
    pub checked: usize,
    /// How many of their fields' offsets were compared.
    pub fields: usize,
    pub mismatches: Vec<Mismatch>,
}

/// Prints as one line.
#[derive(Debug, PartialEq, Eq)]
pub struct Mismatch {
    pub path: PathBuf,
    pub name: String,
    /// The field whose offset differs, or `None` for the size of the whole.
    pub field: Option<String>,
    pub described: u64,
    pub actual: u64,
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            path,
            name,
            field,
            described,
            actual,
        } = self;
        write!(f, "{}: ", shown(path))?;
        match field {
            Some(field) => write!(
                f,
                "`{name}.{field}` is at offset {described}, but at {actual}"
            ),
            None => write!(f, "`{name}` has {described} bytes, but {actual}"),
        }?;
        write!(f, " in the headers")
    }
}

/// Checks each `foo` or `foo$variant` in `files` against the `struct foo` or `union foo` that its
/// file's includes define. The `.const` files must have been written.
pub fn check_layouts(files: &[PathBuf], headers: &Headers, abi: Abi) -> Result<LayoutReport> {
    let files = files::list(files)?;
    let layouts = described(&files).or_else(|error| {
        // The files may use types that their siblings declare.
        let folders = files.iter().map(|file| files::folder_of(file).into());
        let all: Vec<PathBuf> = files.iter().cloned().chain(folders).collect();
        files::list(&all)
            .and_then(|all| described(&all))
            .map_err(|_| error)
    })?;
    let mut report = LayoutReport::default();
    for file in &files {
        let source = files::read(file)?;
        let prober = Prober::new(file, &crate::outline(&source, &[])?, headers, abi)?;
        let mut left: Vec<_> = layouts
            .iter()
            .filter(|layout| layout.abi == abi && layout.path == source.path)
            .collect();
        for keyword in ["struct", "union"] {
            if !left.is_empty() {
                left = match report.compare(file, &prober, keyword, left) {
                    // `extract_consts` reports these, and the file's calls then have no twins.
                    Err(error) if error.is::<BrokenHeaders>() && abi == Abi::I386 => break,
                    outcome => outcome?,
                };
            }
        }
    }
    Ok(report)
}

fn described(files: &[PathBuf]) -> Result<Vec<Layout>> {
    let inputs = Inputs::read(files)?;
    Ok(crate::layouts(
        &inputs.built_in,
        &inputs.own,
        &inputs.consts,
    )?)
}

impl LayoutReport {
    /// Returns the layouts that C does not know under this keyword.
    fn compare<'l>(
        &mut self,
        file: &Path,
        prober: &Prober<'_>,
        keyword: &str,
        layouts: Vec<&'l Layout>,
    ) -> Result<Vec<&'l Layout>> {
        let mut expressions = Vec::new();
        for Layout { name, offsets, .. } in &layouts {
            let tag = name.split('$').next().unwrap_or(name);
            expressions.push(format!("sizeof({keyword} {tag})"));
            for (field, _) in offsets {
                expressions.push(format!("__builtin_offsetof({keyword} {tag}, {field})"));
            }
        }
        let mut answers = prober.evaluate(&expressions)?.into_iter();
        let mut unknown = Vec::new();
        for layout in layouts {
            let size = answers.next().flatten();
            let offsets: Vec<_> = answers.by_ref().take(layout.offsets.len()).collect();
            if size.is_none() {
                unknown.push(layout);
                continue;
            }
            self.checked += 1;
            self.fields += offsets.iter().flatten().count();
            let fields = (layout.offsets.iter().zip(offsets))
                .map(|((field, described), actual)| (Some(field), Some(*described), actual));
            for (field, described, actual) in fields.chain([(None, layout.size, size)]) {
                if let (Some(described), Some(actual)) = (described, actual)
                    && described != actual
                {
                    let (path, name, field) = (file.into(), layout.name.clone(), field.cloned());
                    self.mismatches.push(Mismatch {
                        path,
                        name,
                        field,
                        described,
                        actual,
                    });
                }
            }
        }
        Ok(unknown)
    }
}
