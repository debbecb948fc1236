//! Brings a tarball or a tree into the cache.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::cache::{DEFAULT_SOURCE, Workspace};
use crate::error::{Context, Error};
use crate::git::Repository;
use crate::origin::Origin;
use crate::progress::{BuildProgress, Stage};
use crate::{files, make, mirror};

const DEFAULT_TARBALL: &str = "/usr/src/linux-source-6.12.tar.xz";
const HELP: &str = "give --source the top folder of a Linux tree, or a tarball of one";

pub(crate) enum Source {
    /// `version` changes when the file does.
    Tarball {
        path: PathBuf,
        version: String,
    },
    Tree(PathBuf),
}

impl Source {
    pub(crate) fn open(given: Option<&Path>) -> Result<Self, Error> {
        let (given, help) = match given {
            Some(path) => (path, HELP),
            None => (
                Path::new(DEFAULT_TARBALL),
                "install Debian's linux-source-6.12, or pass --source TREE|TARBALL",
            ),
        };
        let path = given.canonicalize().cannot_read(given, help)?;
        let found = path.metadata().cannot_read(given, help)?;
        if found.is_file() {
            let version = format!(
                "{} {}.{:09}",
                found.len(),
                found.mtime(),
                found.mtime_nsec()
            );
            Ok(Self::Tarball { path, version })
        } else if is_linux(&path) {
            Ok(Self::Tree(path))
        } else {
            Err(not_linux(given))
        }
    }

    /// The name of its folder in the cache.
    pub(crate) fn name(&self) -> String {
        let (Self::Tarball { path, .. } | Self::Tree(path)) = self;
        if Path::new(DEFAULT_TARBALL)
            .canonicalize()
            .is_ok_and(|default| default == *path)
        {
            return DEFAULT_SOURCE.to_owned();
        }
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        let plain = file_name
            .chars()
            .filter(|c| c.is_ascii_alphanumeric() || ".-_".contains(*c));
        let plain: String = plain.take(40).collect();
        format!("{plain}-{}", files::short_hash(path.as_os_str().as_bytes()))
    }

    /// Notes in a build's folder which commit this source is at.
    pub(crate) fn record_origin(&self, folder: &Path) -> Result<(), Error> {
        let Self::Tree(tree) = self else {
            return Ok(());
        };
        let origin = Repository::open(tree).ok().and_then(|it| it.origin());
        Origin::record(origin, tree, folder)
    }

    /// Makes the workspace's tree a clean copy of this source, and returns the copy's version.
    pub(crate) fn sync(
        &self,
        workspace: &Workspace,
        progress: &mut dyn FnMut(BuildProgress),
    ) -> Result<String, Error> {
        match self {
            Self::Tree(path) => mirror::sync(path, workspace, progress),
            Self::Tarball { path, version } => {
                let stamp = workspace.dir.join("source.stamp");
                if !files::holds(&stamp, version) || !is_linux(&workspace.tree()) {
                    progress(BuildProgress::at(Stage::Unpacking));
                    files::remove(&stamp)?;
                    unpack(path, workspace)?;
                    files::update(&stamp, version.as_bytes())?;
                }
                Ok(version.clone())
            }
        }
    }
}

fn unpack(tarball: &Path, workspace: &Workspace) -> Result<(), Error> {
    let staging = workspace.dir.join("source.partial");
    files::remove(&staging)?;
    files::create_dir(&staging)?;
    let mut tar = Command::new("tar");
    // With their archived times, changed files could look older than an earlier build's objects.
    tar.args(["--extract", "--touch", "--no-same-owner", "--file"])
        .arg(tarball);
    tar.current_dir(&staging);
    let mut complaint = None;
    let status = make::run_tied(tar, &mut |line| {
        complaint.get_or_insert_with(|| line.to_owned());
    })?;

    let inner = fs::read_dir(&staging)
        .cannot("read", &staging)?
        .flatten()
        .map(|entry| entry.path());
    let top = inner
        .chain([staging.clone()])
        .find(|dir| !dir.is_symlink() && is_linux(dir));
    let moved = match top {
        _ if !status.success() => {
            let cause = complaint.unwrap_or_else(|| status.to_string());
            Err(
                Error::bad_input(format!("cannot unpack {}: {cause}", tarball.display()))
                    .help(HELP),
            )
        }
        None => Err(not_linux(tarball)),
        Some(top) => files::remove(&workspace.tree())
            .and_then(|()| fs::rename(top, workspace.tree()).cannot("create", &workspace.tree())),
    };
    files::remove(&staging)?;
    moved?;
    if make::was_built_in_place(&workspace.tree()) {
        make::clean_tree(workspace)?;
    }
    Ok(())
}

pub(crate) fn is_linux(tree: &Path) -> bool {
    ["Makefile", "Kconfig", "drivers/Makefile"]
        .iter()
        .all(|file| tree.join(file).is_file())
}

fn not_linux(path: &Path) -> Error {
    Error::bad_input(format!(
        "{} does not hold the source of Linux",
        path.display()
    ))
    .help(HELP)
}
