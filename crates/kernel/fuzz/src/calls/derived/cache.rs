//! Keeps what has been derived, in the folder of the cached kernels. All of it can be derived
//! again, so a cache that cannot be read or written costs only time.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;

const LAYOUT: &str = "derived-v1";
/// Each build has three, and those that were used longest ago go first.
const MOST_FILES: usize = 120;

pub struct Entry(Option<PathBuf>);

impl Entry {
    /// `key` holds everything that the entry depends on.
    pub fn new(kind: &str, key: &str) -> Self {
        let name = format!(
            "{kind}-{}.json",
            &blake3::hash(key.as_bytes()).to_hex()[..32]
        );
        Self(
            kbuild::cache_dir()
                .ok()
                .map(|it| it.join(LAYOUT).join(name)),
        )
    }

    pub fn is_stored(&self) -> bool {
        self.0.as_ref().is_some_and(|it| it.exists())
    }

    /// `make` also says whether its value is worth keeping.
    pub fn get_or_make<T: Serialize + DeserializeOwned>(
        &self,
        make: impl FnOnce() -> Result<(T, bool)>,
    ) -> Result<T> {
        if let Some(value) = self.0.as_deref().and_then(read) {
            return Ok(value);
        }
        let (value, is_lasting) = make()?;
        if let Some(path) = self.0.as_ref().filter(|_| is_lasting) {
            write(path, &value);
        }
        Ok(value)
    }
}

fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let value = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
    let _ = File::open(path).and_then(|it| it.set_modified(SystemTime::now()));
    Some(value)
}

fn write(path: &Path, value: &impl Serialize) -> Option<()> {
    let folder = path.parent()?;
    fs::create_dir_all(folder).ok()?;
    let mut file = tempfile::NamedTempFile::new_in(folder).ok()?;
    file.write_all(&serde_json::to_vec(value).ok()?).ok()?;
    file.persist(path).ok()?;
    let files = fs::read_dir(folder).ok()?.flatten();
    let dated = files.filter_map(|it| Some((it.metadata().ok()?.modified().ok()?, it.path())));
    let mut dated = Vec::from_iter(dated);
    dated.sort();
    for (_, path) in dated.iter().rev().skip(MOST_FILES) {
        let _ = fs::remove_file(path);
    }
    Some(())
}
