//! A copy of Linux's source that has the markers, and the kernels that are built from it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use base::Error;

use super::insert::insert;
use super::{MARKERS, MarkedKernel, Marker, version};
use crate::bench::{copy_folder, remove_folder};
use crate::options::Options;
use crate::process;
use crate::trapline::{Profile, Trapline};

const WIDE: &str = include_str!("../../../../testkernel/wide.config");

pub fn build(trapline: &Trapline, options: &Options, kernel: MarkedKernel) -> Result<PathBuf> {
    let folder = options.out.join("marked");
    let tree = marked_tree(&options.linux, &folder)?;
    let mut command = trapline.build_command(Profile::Reference);
    command.arg("--source").arg(tree);
    if kernel == MarkedKernel::Wide {
        let fragment = folder.join("wide.config");
        fs::write(&fragment, WIDE)?;
        command.args(["--base-config", "x86_64_defconfig", "--config"]);
        command.arg(fragment);
    }
    Trapline::built_kernel(&mut command)
}

/// Makes the copy in `folder`, unless that has one of the same source with the same markers.
fn marked_tree(linux: &Path, folder: &Path) -> Result<PathBuf> {
    let (tree, stamp) = (folder.join("source"), folder.join("source.stamp"));
    let changed = (linux.metadata().and_then(|it| it.modified())).map_err(|cause| {
        Error::failed(format!("cannot read {}", linux.display()))
            .cause(cause)
            .help("install Debian's linux-source-6.12, or pass --linux TREE|TARBALL")
    })?;
    let wanted = format!("{} {changed:?} {}", linux.display(), version());
    if fs::read_to_string(&stamp).is_ok_and(|it| it == wanted) {
        return Ok(tree);
    }
    eprintln!("copying {} to insert the markers", linux.display());
    fs::create_dir_all(folder)?;
    fs::write(&stamp, "")?;
    remove_folder(&tree)?;
    if linux.is_dir() {
        copy_folder(&linux.join("."), &tree)?;
    } else {
        fs::create_dir(&tree)?;
        let mut tar = process::command("tar");
        tar.args(["--extract", "--strip-components=1", "--file"]);
        process::output(tar.arg(linux).arg("--directory").arg(&tree))?;
    }
    for marker in MARKERS.iter() {
        mark(&tree, marker).map_err(|cause| {
            let (name, file) = (&marker.name, &marker.file);
            Error::failed(format!("cannot put `{name}` into {file}: {cause:#}"))
                .help("give --linux the source of Linux 6.12, or move the marker's anchor")
        })?;
    }
    fs::write(&stamp, wanted)?;
    Ok(tree)
}

/// The condition gets a file of its own, since derivation reads the text of functions.
fn mark(tree: &Path, marker: &Marker) -> Result<()> {
    let (file, included) = (tree.join(&marker.file), format!("{}.marker", marker.name));
    let text = fs::read_to_string(&file).context("cannot read it")?;
    let line = format!("#include \"{included}\"");
    let marked = insert(&text, &marker.function, &marker.before, &line)?;
    fs::write(file.with_file_name(included), marker.code())?;
    Ok(fs::write(file, marked)?)
}
