//! Finds and reads description files.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use base::Result;

use super::BUILT_IN;
use super::error::{refused, shown, unreadable};
use crate::{Abi, Consts, Source};

const MAX_FILE_MEBIBYTES: u64 = 4;
const MAX_TOTAL_BYTES: usize = 16 << 20;

/// All that the compiler needs.
#[derive(Default)]
pub(super) struct Inputs {
    pub built_in: Vec<Source>,
    pub own: Vec<Source>,
    pub consts: Consts,
}

impl Inputs {
    /// The built-in descriptions, and these.
    pub fn read(files: &[PathBuf]) -> Result<Self> {
        let built_in = Self {
            built_in: built_in(".txt").collect(),
            own: Vec::new(),
            consts: built_in_consts()?,
        };
        built_in.with(files)
    }

    pub fn with(mut self, files: &[PathBuf]) -> Result<Self> {
        let mut total = 0;
        for path in files {
            let source = read(path)?;
            total += source.text.len();
            self.own.push(source);
            for (abi, beside) in consts_paths(path).into_iter().filter(|it| it.1.exists()) {
                let source = read(&beside)?;
                total += source.text.len();
                self.consts.read_for(abi, &source)?;
            }
            if total > MAX_TOTAL_BYTES {
                let problem = format!("takes the descriptions past {} MiB", MAX_TOTAL_BYTES >> 20);
                return Err(refused(path, &problem, "name only the files that you need"));
            }
        }
        Ok(self)
    }
}

fn built_in(suffix: &str) -> impl Iterator<Item = Source> {
    let files = BUILT_IN
        .iter()
        .filter(move |(name, _)| name.ends_with(suffix));
    files.map(|&(name, text)| Source {
        path: format!("<built-in>/{name}"),
        text: text.into(),
    })
}

pub(super) fn built_in_consts() -> Result<Consts> {
    let mut consts = Consts::default();
    built_in(".const").try_for_each(|source| consts.read(&source))?;
    Ok(consts)
}

pub(super) fn consts_path(description: &Path) -> PathBuf {
    description.with_added_extension("const")
}

/// A few of syzkaller's files still have one for each architecture, such as `foo_amd64.const`.
fn consts_paths(description: &Path) -> [(Abi, PathBuf); 3] {
    let of_one = |abi: Abi| {
        let mut name = description.file_stem().unwrap_or_default().to_owned();
        name.push(format!("_{}.const", abi.name()));
        (abi, description.with_file_name(name))
    };
    let of_all = (Abi::Amd64, consts_path(description));
    [of_one(Abi::Amd64), of_one(Abi::I386), of_all]
}

pub(super) fn folder_of(file: &Path) -> &Path {
    file.parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

/// Replaces each folder by the descriptions in it. A file that is named twice counts once.
pub(super) fn list(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if path.is_dir() {
            let found = in_folder(path).map_err(|cause| unreadable(path, cause))?;
            if found.is_empty() {
                let help = "a description's name ends in .txt, and subfolders are not searched";
                return Err(refused(path, "holds no descriptions", help));
            }
            files.extend(found);
        } else if path
            .extension()
            .is_some_and(|extension| extension == "const")
        {
            let help = "name the description; its .const file is found beside it";
            return Err(refused(path, "is not a description", help));
        } else {
            files.push(path.clone());
        }
    }
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
    Ok(files)
}

fn in_folder(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        let name = name.as_encoded_bytes();
        if name.ends_with(b".txt") && !name.starts_with(b".") && !entry.path().is_dir() {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

/// The descriptions that may declare names which `file` uses: the built-in ones, then whichever
/// in its folder can be read.
pub(super) fn neighbours(file: &Path) -> Vec<Source> {
    let siblings = in_folder(folder_of(file)).unwrap_or_default();
    let mut total = 0;
    let siblings = siblings
        .iter()
        .filter_map(|path| read(path).ok())
        .take_while(|source| {
            total += source.text.len();
            total <= MAX_TOTAL_BYTES
        });
    built_in(".txt").chain(siblings).collect()
}

pub(super) fn read(path: &Path) -> Result<Source> {
    // Opening a pipe could wait for ever.
    if !fs::metadata(path)
        .map_err(|cause| unreadable(path, cause))?
        .is_file()
    {
        return Err(refused(
            path,
            "is not a regular file",
            "save the text to a file",
        ));
    }
    Ok(Source {
        path: shown(path),
        text: base::file::read_text(path, MAX_FILE_MEBIBYTES)?,
    })
}
