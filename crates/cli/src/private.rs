//! Kernel campaigns whose programs came from a trace, and so can hold a real program's data.
//!
//! Mutants and findings inherit those bytes, so it is the whole campaign that is private.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use base::text::safe_line;
use base::{Error, Result};

use crate::output::note;

/// A file, so that it outlasts any damage to the database.
const MARK: &str = "private";
const MARK_TEXT: &str = "trapline private 1\n\
    The programs here can hold data of a traced program. While this file is here, --sync sends\n\
    nothing, and exports are for their owner alone.\n";

pub fn is_private(dir: &Path) -> bool {
    dir.join(MARK).symlink_metadata().is_ok()
}

/// Takes every permission from the group and from others.
fn close(path: &Path) -> io::Result<()> {
    let mode = fs::metadata(path)?.permissions().mode();
    fs::set_permissions(path, Permissions::from_mode(mode & 0o700))
}

/// Makes a folder if need be, and leaves it to its owner alone.
pub fn close_folder(dir: &Path) -> io::Result<()> {
    fs::create_dir_all(dir)?;
    close(dir)
}

/// To be called before any of the data is stored.
pub fn mark(dir: &Path) -> Result<()> {
    let done = close(dir).and_then(|()| {
        let mut file = base::file::create_private(&dir.join(MARK))?;
        file.write_all(MARK_TEXT.as_bytes())?;
        file.sync_all()?;
        for entry in fs::read_dir(dir)? {
            let entry = entry?;
            if !entry.file_type()?.is_symlink() && entry.file_name() != "lost+found" {
                close(&entry.path())?;
            }
        }
        fs::File::open(dir)?.sync_all()
    });
    done.map_err(|cause| {
        let error = Error::bad_input(format!("cannot make {} private", dir.display()));
        error.cause(cause).help("use a folder that is your own")
    })
}

/// Says what follows from it, if the campaign is private.
pub fn warn(dir: &Path, consequence: &str) {
    if is_private(dir) {
        note(&safe_line(&format!(
            "warning: the programs in {} can hold the traced program's data, such as what it \
             wrote and sent; {consequence}",
            dir.display()
        )));
    }
}
