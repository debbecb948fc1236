//! Where things are in the cache:
//!
//! ```text
//! kernels-v1/SOURCE/lock
//!                   source/        our copy of the tree, with the canary linked in
//!                   source.stamp   which tarball was unpacked there, or
//!                   source.json    which files of a tree were mirrored there
//!                   PROFILE/       make's output folder
//!                   PROFILE-HASH/  the same, with extra fragments
//!                   PROFILE.HASH*/ both of those, for another compiler or base configuration
//! kernels-v1/SOURCE-git/           for builds of commits: the same, with no canary, and
//!                   git-HASH/      the repository that checks `source/` out
//!                   kept/          finished kernels
//!                   pins/          which of them campaigns use
//!                   configurations/  what Kconfig has made of sets of options
//! ```

use std::env;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use crate::error::{Context, Error};
use crate::profile::Profile;
use crate::toolchain::Toolchain;
use crate::{files, job};

/// A new layout gets a new number, and leaves the kernels of the old one where they are.
const LAYOUT: &str = "kernels-v1";
pub(crate) const DEFAULT_SOURCE: &str = "default";
pub(crate) const IMAGE: &str = "arch/x86/boot/bzImage";
/// Names a build's inputs. It is there only while the build is complete.
pub(crate) const STAMP: &str = "trapline.stamp";

/// `$TRAPLINE_CACHE`, else `$XDG_CACHE_HOME/trapline`, else `~/.cache/trapline`.
pub fn cache_dir() -> Result<PathBuf, Error> {
    let variable = |name| {
        env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    let dir = variable("TRAPLINE_CACHE")
        .or_else(|| variable("XDG_CACHE_HOME").map(|dir| dir.join("trapline")))
        .or_else(|| env::home_dir().map(|home| home.join(".cache/trapline")))
        .ok_or_else(|| {
            Error::failed("there is no home folder to cache kernels in").help("set TRAPLINE_CACHE")
        })?;
    std::path::absolute(&dir).cannot("find", &dir)
}

/// The folder of the profile's default kernel (default source, no fragment), if it is built. One
/// that was built with the environment's compiler comes before gcc's.
pub fn cached(profile: Profile) -> Option<PathBuf> {
    let workspace = Workspace::new(&cache_dir().ok()?, DEFAULT_SOURCE);
    let toolchains = (Toolchain::from_environment().into_iter()).chain([Toolchain::default()]);
    toolchains
        .map(|toolchain| workspace.build(&job::family(profile, None, &toolchain)))
        .find(|folder| is_complete(folder))
}

/// Whether this is the bzImage of the default test kernel, in this cache or in another.
pub fn is_default_image(image: &Path) -> bool {
    let folder = Workspace::new(Path::new(""), DEFAULT_SOURCE).build(Profile::Fast.as_str());
    image.ends_with(folder.join(IMAGE))
}

pub(crate) fn is_complete(folder: &Path) -> bool {
    folder.join(STAMP).is_file() && folder.join(IMAGE).is_file()
}

/// The part of the cache that holds one source and its builds.
pub(crate) struct Workspace {
    pub(crate) dir: PathBuf,
}

impl Workspace {
    pub(crate) fn new(cache: &Path, source_name: &str) -> Self {
        Self {
            dir: cache.join(LAYOUT).join(source_name),
        }
    }

    pub(crate) fn tree(&self) -> PathBuf {
        self.dir.join("source")
    }

    pub(crate) fn build(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    /// Keeps other builds of this source out until the file is closed, however that happens.
    pub(crate) fn lock(&self, on_wait: impl FnOnce()) -> Result<File, Error> {
        if self
            .dir
            .to_string_lossy()
            .contains(|c: char| c.is_whitespace() || c == ':')
        {
            return Err(Error::bad_input(format!(
                "Linux cannot be built in {}",
                self.dir.display()
            ))
            .help("set TRAPLINE_CACHE to a path without spaces or colons"));
        }
        files::create_dir(&self.dir)?;
        let path = self.dir.join("lock");
        let file = File::create(&path).cannot("create", &path)?;
        match file.try_lock() {
            Ok(()) => Ok(()),
            Err(TryLockError::WouldBlock) => {
                on_wait();
                file.lock()
            }
            Err(TryLockError::Error(error)) => Err(error),
        }
        .cannot("lock", &path)?;
        Ok(file)
    }
}
