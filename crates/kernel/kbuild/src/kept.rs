//! Finished kernels, copied out of make's folder so that they stay while the next is built.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::cache::{IMAGE, Workspace};
use crate::config::Config;
use crate::error::{Context, Error};
use crate::files;
use crate::git::ChangedFile;
use crate::kernel::Kernel;
use crate::profile::Profile;

/// A bisection of ten thousand commits builds 14. One with the sanitizers takes some 120 MB.
const MOST_KEPT: usize = 16;
/// A link to make's folder, where the headers and the source are found.
pub(crate) const BUILD_LINK: &str = "trapline.build";
const EXTRA_OPTIONS: &str = "trapline.options";
/// The ending of the file beside a module that lists its objects.
const OBJECT_LIST: &str = "mod";
const MODULE_LIST: &str = "modules.order";

/// A folder that [`Kernel::open`] takes.
#[derive(Clone, Debug)]
pub struct Kept {
    pub folder: PathBuf,
}

impl Kept {
    pub(crate) fn at(workspace: &Workspace, stamp: &str) -> Self {
        let name = files::short_hash(stamp.as_bytes());
        Self {
            folder: workspace.dir.join("kept").join(name),
        }
    }

    /// Whether it is there. If so, it counts as just built from the source as that is now.
    pub(crate) fn renew(&self) -> bool {
        // Source that is newer than an image is taken for another build's, and not quoted.
        let touch = |path: &PathBuf| File::open(path)?.set_modified(SystemTime::now());
        [self.folder.join(IMAGE), self.folder.clone()]
            .iter()
            .try_for_each(touch)
            .is_ok()
    }

    pub(crate) fn fill(&self, build: &Path, extra: &Config) -> Result<(), Error> {
        let partial = self.folder.with_file_name("partial");
        files::remove(&partial)?;
        let place = |name: &Path| {
            let to = partial.join(name);
            files::create_dir(to.parent().unwrap_or(&to)).map(|()| to)
        };
        // Copied, since make writes some of these in place.
        for name in [IMAGE, "vmlinux", "System.map", ".config", MODULE_LIST].map(Path::new) {
            let from = build.join(name);
            if from.exists() {
                fs::copy(&from, place(name)?).cannot("copy", &from)?;
            }
        }
        // Linked, since there may be thousands, and the linker makes each anew.
        for name in module_names(build) {
            let from = build.join(&name);
            fs::hard_link(&from, place(&name)?).cannot("link", &from)?;
            let objects = name.with_extension(OBJECT_LIST);
            let list = fs::read(build.join(&objects)).unwrap_or_default();
            files::update(&partial.join(objects), &list)?;
        }
        files::update(&partial.join(EXTRA_OPTIONS), extra.to_string().as_bytes())?;
        let target = Path::new("../..").join(build.file_name().unwrap_or_default());
        symlink(target, partial.join(BUILD_LINK)).cannot("write", &partial)?;
        files::remove(&self.folder)?;
        fs::rename(&partial, &self.folder).cannot("create", &self.folder)?;
        self.evict_others()
    }

    /// Its loadable modules.
    pub fn modules(&self) -> Vec<PathBuf> {
        let names = module_names(&self.folder).into_iter();
        names.map(|it| self.folder.join(it)).collect()
    }

    /// Those that hold one of these files. A header counts for the modules of its own folder.
    pub(crate) fn modules_with(&self, files: &[ChangedFile]) -> Vec<PathBuf> {
        let holds = |object: &Path, file: &Path| match file.extension() == Some("h".as_ref()) {
            true => object.parent() == file.parent(),
            false => object == file.with_extension("o"),
        };
        let mut modules = self.modules();
        modules.retain(|module| {
            let list = fs::read_to_string(module.with_extension(OBJECT_LIST)).unwrap_or_default();
            (list.split_whitespace()).any(|object| {
                files
                    .iter()
                    .any(|it| holds(object.as_ref(), it.path.as_ref()))
            })
        });
        modules
    }

    /// The options that a kept kernel was built with on top of its profile.
    pub fn extra_options_of(kernel: &Kernel) -> Option<Config> {
        Config::read(&kernel.image.ancestors().nth(4)?.join(EXTRA_OPTIONS)).ok()
    }

    /// The profile of a kept kernel, if that and its extra options are all that it was built with.
    pub fn plain_profile_of(kernel: &Kernel) -> Option<Profile> {
        let build = fs::read_link(kernel.image.ancestors().nth(4)?.join(BUILD_LINK)).ok()?;
        build.file_name()?.to_str()?.parse().ok()
    }

    /// Keeps it for as long as `owner` exists and has pinned no other.
    pub fn pin(&self, owner: &Path) -> Result<(), Error> {
        let owner = owner.canonicalize().cannot("find", owner)?;
        let owner = owner.as_os_str().as_bytes();
        let name = self.folder.file_name().unwrap_or_default().as_bytes();
        files::create_dir(&self.pins())?;
        let pin = self.pins().join(files::short_hash(owner));
        files::update(&pin, &[name, owner].join(&b'\n'))
    }

    fn pins(&self) -> PathBuf {
        let shelf = self.folder.parent().unwrap_or(&self.folder);
        shelf.with_file_name("pins")
    }

    fn evict_others(&self) -> Result<(), Error> {
        let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
        let pinned = entries(&self.pins()).filter_map(|pin| {
            let text = fs::read(pin.path()).ok()?;
            let (name, owner) = text.split_at(text.iter().position(|&it| it == b'\n')?);
            let owner = Path::new(std::ffi::OsStr::from_bytes(&owner[1..]));
            owner.exists().then(|| name.to_vec())
        });
        let pinned = Vec::from_iter(pinned);
        let others = entries(self.folder.parent().unwrap_or(&self.folder))
            .filter(|it| it.path() != self.folder)
            .filter(|it| !pinned.iter().any(|name| name == it.file_name().as_bytes()))
            .filter_map(|it| Some((it.metadata().ok()?.modified().ok()?, it.path())));
        let mut others = Vec::from_iter(others);
        others.sort();
        let mut oldest = others.iter().rev().skip(MOST_KEPT - 1);
        oldest.try_for_each(|(_, folder)| files::remove(folder))
    }
}

/// Linux 6.2 and later list each module by its object.
fn module_names(folder: &Path) -> Vec<PathBuf> {
    let list = fs::read_to_string(folder.join(MODULE_LIST)).unwrap_or_default();
    let names = list.lines().map(|it| Path::new(it).with_extension("ko"));
    let names = names.filter(|it| it.is_relative() && folder.join(it).is_file());
    std::collections::BTreeSet::from_iter(names)
        .into_iter()
        .collect()
}
