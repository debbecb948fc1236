//! Finds or builds a finding's modules for one commit. They are known by the names of their files.

use std::fs;
use std::path::{Path, PathBuf};

use base::Context;
use kbuild::{Kernel, Repository, Revision, Toolchain, build_modules};
use walkdir::WalkDir;

use crate::Result;

/// What a build leaves in a module's folder.
const PRODUCTS: [&str; 7] = [".o", ".ko", ".cmd", ".mod", ".mod.c", ".order", ".symvers"];
/// A larger file beside a module is a disk image or a campaign, and no source.
const MOST_SOURCE_BYTES: u64 = 8 << 20;

pub(super) struct Modules<'a> {
    /// Where they were when the finding was met.
    pub wanted: &'a [PathBuf],
    pub toolchain: &'a Toolchain,
    pub scratch: PathBuf,
}

impl Modules<'_> {
    /// For a commit of Linux that has built `all`. Those from outside it are built again, once
    /// `prepare` has put that commit's headers in place.
    pub fn beside(
        &self,
        kernel: &Kernel,
        mut all: Vec<PathBuf>,
        prepare: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Vec<PathBuf>> {
        for (number, module) in self.wanted.iter().enumerate() {
            let folder = module
                .parent()
                .filter(|it| has_makefile(it) && !is_kernels(it));
            if let (None, Some(folder)) = (namesake(module, &all), folder) {
                prepare()?;
                let copy = emptied(self.scratch.join(number.to_string()))?;
                copy_sources(folder, &copy).cannot("copy a module's source")?;
                all.extend(build_modules(kernel, &copy, self.toolchain)?);
            }
        }
        Ok(self
            .wanted
            .iter()
            .filter_map(|it| namesake(it, &all))
            .collect())
    }

    /// For a commit of the modules' own repository.
    pub fn at(
        &self,
        kernel: &Kernel,
        repository: &Repository,
        revision: &Revision,
    ) -> Result<Vec<PathBuf>> {
        let copy = emptied(self.scratch.clone())?;
        repository.export(revision, &copy)?;
        let (mut all, mut built) = (Vec::new(), Vec::new());
        for module in self.wanted {
            if is_kernels(module) {
                all.push(module.clone());
                continue;
            }
            let real = module.parent().and_then(|it| it.canonicalize().ok());
            let within = (real.as_ref()).and_then(|it| it.strip_prefix(repository.path()).ok());
            let own = within.map_or(copy.clone(), |it| copy.join(it));
            // A Makefile above may only call make, so the nearest one is taken.
            let mut folders = own.ancestors().take_while(|it| it.starts_with(&copy));
            if let Some(folder) = folders.find(|it| has_makefile(it)).map(Path::to_owned)
                && !built.contains(&folder)
            {
                all.extend(build_modules(kernel, &folder, self.toolchain)?);
                built.push(folder);
            }
        }
        Ok(self
            .wanted
            .iter()
            .filter_map(|it| namesake(it, &all))
            .collect())
    }
}

fn has_makefile(folder: &Path) -> bool {
    (["Kbuild", "Makefile"].iter()).any(|it| folder.join(it).is_file())
}

/// Whether it lies in a kernel's build folder.
fn is_kernels(path: &Path) -> bool {
    path.ancestors().any(|it| it.join("System.map").exists())
}

fn namesake(module: &Path, among: &[PathBuf]) -> Option<PathBuf> {
    (among.iter().find(|it| it.file_name() == module.file_name())).cloned()
}

fn emptied(folder: PathBuf) -> Result<PathBuf> {
    if folder.exists() {
        fs::remove_dir_all(&folder).cannot("empty the folder that modules are built in")?;
    }
    fs::create_dir_all(&folder).cannot("make a folder to build modules in")?;
    Ok(folder)
}

fn copy_sources(from: &Path, to: &Path) -> std::io::Result<()> {
    let entries = WalkDir::new(from).follow_links(true).into_iter();
    // The cache may lie below the module's folder.
    let entries = entries.filter_entry(|it| {
        it.depth() == 0 || it.file_name() != ".git" && !to.starts_with(it.path())
    });
    for entry in entries.flatten() {
        let name = entry.file_name().to_string_lossy();
        let copy = to.join(entry.path().strip_prefix(from).unwrap_or(entry.path()));
        if entry.file_type().is_dir() {
            fs::create_dir_all(copy)?;
        } else if entry.file_type().is_file()
            && entry.metadata()?.len() <= MOST_SOURCE_BYTES
            && !PRODUCTS.iter().any(|it| name.ends_with(it))
        {
            fs::copy(entry.path(), copy)?;
        }
    }
    Ok(())
}
