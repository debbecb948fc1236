//! Which commit a kernel was built from.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

use base::text::safe_line;
use serde::{Deserialize, Serialize};

use crate::error::{Context, Error};
use crate::files;
use crate::kernel::Kernel;

/// In a build folder. It is versioned by the cache's layout.
const FILE: &str = "trapline.origin";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// The full hash. `None` for a tree without a history.
    pub commit: Option<String>,
    pub subject: String,
    /// What lies on top of the commit, such as `3 patches`.
    pub changes: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    origin: Origin,
    /// The user's tree.
    source: PathBuf,
}

impl Origin {
    pub(crate) const UNCOMMITTED: &str = "uncommitted changes";

    /// `None` unless trapline has built the kernel from a git tree.
    pub fn of(kernel: &Kernel) -> Option<Self> {
        Self::of_image(&kernel.image)
    }

    pub(crate) fn of_image(image: &Path) -> Option<Self> {
        Some(read(image)?.origin)
    }

    /// The tree that trapline has built the kernel from.
    pub fn source_of(kernel: &Kernel) -> Option<PathBuf> {
        Some(read(&kernel.image)?.source)
    }

    pub(crate) fn record(origin: Option<Self>, source: &Path, folder: &Path) -> Result<(), Error> {
        let path = folder.join(FILE);
        let Some(origin) = origin else {
            return files::remove(&path);
        };
        let source = source.to_string_lossy().into_owned().into();
        let json = serde_json::to_vec(&Record { origin, source });
        files::update(&path, &json.map_err(Into::into).cannot("write", &path)?)
    }
}

fn read(image: &Path) -> Option<Record> {
    // arch/x86/boot is three levels down.
    let path = image.ancestors().nth(4)?.join(FILE);
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// As the kernel's own commit messages cite one. It is safe to print.
impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.commit {
            Some(hash) => write!(
                f,
                "{:.12} (\"{}\")",
                safe_line(hash),
                safe_line(&self.subject)
            )?,
            None => f.write_str("the tree as it is")?,
        }
        match &self.changes {
            Some(changes) => write!(f, " with {}", safe_line(changes)),
            None => Ok(()),
        }
    }
}
