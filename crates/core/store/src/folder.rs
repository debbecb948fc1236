//! The files of a campaign folder, and how to tell one from anything else.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use crate::database::{Database, Result};
use crate::error::Problem;
use crate::{FORMAT, Mode, salvage};

pub const DATABASE: &str = "campaign.db";
pub const LOG: &str = "campaign.db-wal";
pub const LOG_INDEX: &str = "campaign.db-shm";
/// A database that is being written. It means nothing until it is renamed.
const DRAFT: &str = "campaign.db.draft";
/// A complete salvage that has yet to take the damaged database's place.
pub const SALVAGED: &str = "campaign.db.salvaged";
/// How the names of damaged databases start.
pub const DAMAGED: &str = "damaged-";
pub const FINDINGS: &str = "findings";

#[derive(PartialEq, Eq)]
pub enum Contents {
    Missing,
    Empty,
    Database,
}

/// Refuses a path that neither holds a database nor is free for one.
pub fn contents(dir: &Path) -> Result<Contents> {
    if dir.as_os_str().is_empty() {
        return Err(Problem::NotACampaign("the path is empty"));
    }
    match fs::metadata(dir) {
        Err(error) if error.kind() == ErrorKind::NotFound && dir.is_symlink() => {
            return Err(Problem::NotACampaign("it is a link to nothing"));
        }
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Contents::Missing),
        Err(error) => return Err(error.into()),
        Ok(found) if !found.is_dir() => return Err(Problem::NotACampaign("it is not a folder")),
        Ok(_) => {}
    }
    let mut occupied = false;
    for entry in fs::read_dir(dir)? {
        let name = entry?.file_name();
        // The root of a disk given over to the campaign has a lost+found.
        occupied |= name != "lost+found" && !name.to_string_lossy().starts_with(DRAFT);
    }
    if dir.join(DATABASE).is_file() || dir.join(SALVAGED).is_file() {
        Ok(Contents::Database)
    } else if occupied {
        Err(Problem::NotACampaign(
            "it holds other files and no campaign.db",
        ))
    } else {
        Ok(Contents::Empty)
    }
}

pub fn require_database(dir: &Path) -> Result<()> {
    match contents(dir)? {
        Contents::Missing => Err(Problem::NotACampaign("it does not exist")),
        Contents::Empty => Err(Problem::NotACampaign("it is empty")),
        Contents::Database => Ok(()),
    }
}

/// Opens a snapshot of the database if it is ours and of a known format. It changes nothing, and
/// reports damage only for a file that is recognisably ours.
pub fn inspect(dir: &Path) -> Result<Database> {
    if dir.join(SALVAGED).exists() {
        return Err(Problem::Damaged("a salvage is not finished".into()));
    }
    let opened = Database::open_snapshot(dir).and_then(|db| Ok((db.format()?, db)));
    let reason = match opened {
        Ok((Some(FORMAT), database)) => return Ok(database),
        Ok((Some(format), _)) if format > FORMAT => return Err(Problem::Newer(format)),
        Ok(_) => "its header is wrong".into(),
        Err(Problem::Damaged(reason)) => reason,
        Err(problem) => return Err(problem),
    };
    salvage::recognise(dir)?;
    Err(Problem::Damaged(reason))
}

/// Writes a new database, which appears under `name` whole or not at all.
pub fn write_database<T>(
    dir: &Path,
    name: &str,
    mode: Option<Mode>,
    fill: impl FnOnce(&Database) -> Result<T>,
) -> Result<T> {
    remove_drafts(dir)?;
    // A salvage is as private as the database that it replaces. SQLite's logs follow suit.
    if mode == Some(Mode::Env) {
        create_file(&dir.join(DRAFT), 0o600)?;
    } else if let Ok(old) = fs::metadata(dir.join(DATABASE)) {
        create_file(&dir.join(DRAFT), old.mode() & 0o666 | 0o600)?;
    }
    let written = Database::create(&dir.join(DRAFT), fill).and_then(|filled| {
        fs::rename(dir.join(DRAFT), dir.join(name))?;
        Ok(filled)
    });
    remove_drafts(dir)?;
    sync(dir)?;
    written
}

fn remove_drafts(dir: &Path) -> Result<()> {
    for suffix in ["", "-journal", "-wal", "-shm"] {
        unless_missing(fs::remove_file(dir.join(format!("{DRAFT}{suffix}"))))?;
    }
    Ok(())
}

pub fn unless_missing(done: std::io::Result<()>) -> Result<()> {
    match done {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}

/// Creates a folder and its parents so that they survive a loss of power.
pub fn create(dir: &Path) -> Result<()> {
    let dir = std::path::absolute(dir)?;
    let missing = dir.ancestors().take_while(|dir| !dir.exists()).count();
    fs::create_dir_all(&dir)?;
    dir.ancestors().skip(1).take(missing).try_for_each(sync)
}

/// Takes every permission from the group and from others.
pub fn make_private(path: &Path) -> Result<()> {
    let mode = fs::metadata(path)?.mode() & 0o700;
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(mode))?)
}

/// Patches and findings quote their recording. A copy of the campaign may have widened their modes.
pub fn make_contents_private(dir: &Path) -> Result<()> {
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let name = entry.file_name();
        let name = name.to_string_lossy();
        if name.starts_with(DATABASE) || name.starts_with(DAMAGED) || name == FINDINGS {
            make_private(&entry.path())?;
        }
    }
    Ok(())
}

fn create_file(path: &Path, mode: u32) -> std::io::Result<File> {
    let mut options = File::options();
    options.write(true).create_new(true).mode(mode).open(path)
}

/// Writes a file, which appears whole or not at all. It is as private as its folder.
pub fn write_file(dir: &Path, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
    // A run and `repro` may each be writing a file of its own into one finding's folder.
    let draft = dir.join(format!(".draft-{name}"));
    unless_missing(fs::remove_file(&draft))?;
    let mode = fs::metadata(dir)?.mode() & 0o666;
    let written = create_file(&draft, mode).and_then(|mut file| {
        file.write_all(contents.as_ref())?;
        file.sync_all()?;
        fs::rename(&draft, dir.join(name))
    });
    unless_missing(fs::remove_file(&draft))?;
    written?;
    sync(dir)
}

pub fn sync(dir: &Path) -> Result<()> {
    Ok(File::open(dir)?.sync_all()?)
}
