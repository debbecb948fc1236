//! The recordings whose place a new one has taken. Stored patches may still belong to them.

use std::fs;
use std::path::Path;

use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::{FOLDER, Folder, Recording};
use crate::{Error, Result, error};

const EARLIER: &str = "earlier-recordings";

impl Recording {
    /// A short form of its fingerprint.
    pub fn name(&self) -> String {
        let hash = blake3::hash(&self.fingerprint());
        hash.to_hex()[..16].to_owned()
    }

    /// Whether the campaign's recording is not its first.
    pub fn was_replaced(dir: &Path) -> bool {
        dir.join(EARLIER).exists()
    }

    pub fn open_earlier(dir: &Path, name: &str) -> Result<Self> {
        let folder = dir.join(EARLIER).join(name);
        if !name.bytes().all(|it| it.is_ascii_hexdigit()) || !folder.is_dir() {
            return Err(Error::bad_input(format!("{} is missing", folder.display()))
                .help("restore it from a copy"));
        }
        Self::open_folder(dir, folder)
    }

    /// Makes the folder in which a recording waits until it takes this one's place.
    pub(crate) fn folder_for_successor(&self, dir: &Path) -> Result<Folder> {
        // The two then swap in one step, so the campaign is never without a recording. Whatever has
        // this name before that step is what an interrupted attempt has left.
        let path = dir.join(EARLIER).join(self.name());
        let _ = fs::remove_dir_all(&path);
        Folder::create_at(path)
    }

    /// Puts a recording that [`record_again`](crate::record::record_again) has made in the place of
    /// the campaign's own, which is kept.
    pub fn install(self, dir: &Path) -> Result<Self> {
        let folder = dir.join(FOLDER);
        renameat_with(CWD, &self.folder, CWD, &folder, RenameFlags::EXCHANGE)
            .map_err(|cause| error::file(&folder)(cause.into()))?;
        Ok(Self { folder, ..self })
    }
}
