//! Finds where a report's bug struck: in which build, and at which statement of its source.

use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use kbuild::Kernel;

use super::{Machine, Module};
use crate::crashlog::{Report, Site, Statement};

const MAX_SOURCE_MEBIBYTES: u64 = 16;
/// Digits of a hash that tell builds apart.
const BUILD_DIGITS: usize = 16;

/// Make it when the kernel is read, since a rebuild may follow at any time.
pub struct Locator {
    kernel: Build,
    made: SystemTime,
}

struct Build {
    /// Empty if it could not be read.
    identity: String,
    /// Where its sources may be.
    folders: Vec<PathBuf>,
    built: Option<SystemTime>,
}

impl Locator {
    pub fn new(kernel: &Kernel) -> Self {
        let identity = kernel.identity().unwrap_or_default();
        Self {
            kernel: Build {
                identity: identity.chars().take(BUILD_DIGITS).collect(),
                folders: Vec::from_iter(kernel.headers().into_iter().flat_map(<[_; 2]>::from)),
                built: modified(&kernel.image),
            },
            made: SystemTime::now(),
        }
    }

    pub fn site(&self, machine: &Machine, report: &Report) -> Site {
        self.site_and_source(machine, report).0
    }

    /// Also gives the text of the site's file, where that is the build's.
    pub fn site_and_source(&self, machine: &Machine, report: &Report) -> (Site, Option<String>) {
        let (mut site, path) = Site::of(&report.title, &report.text, |it| machine.symbolise(it));
        let module = (machine.modules.iter()).find(|it| Some(&*it.name) == site.module());
        let module = module.map(|it| self.module_build(it, &path));
        let build = module.as_ref().unwrap_or(&self.kernel);
        site.build.clone_from(&build.identity);
        let source = build.source(&path);
        site.statement = (source.as_ref()).and_then(|text| Statement::find(text, site.line));
        (site, source)
    }

    /// The text of a source file of the kernel or of a module, if it is still that of the build.
    pub fn source(&self, module: Option<&Module>, path: &str) -> Option<String> {
        match module {
            Some(module) => self.module_build(module, path).source(path),
            None => self.kernel.source(path),
        }
    }

    fn module_build(&self, module: &Module, source: &str) -> Build {
        let file = module.path.canonicalize().ok();
        let beside = file.and_then(|it| Some(it.parent()?.to_owned()));
        // The module may have been copied from where it was built. Its own file says where.
        let is_named = |folder: &&str| {
            let mut texts = module.bytes.split(|&byte| byte == 0);
            folder.starts_with('/') && texts.any(|it| it.starts_with(folder.as_bytes()))
        };
        let named = source.rsplit_once('/').map(|it| it.0).filter(is_named);
        let own = beside.into_iter().chain(named.map(PathBuf::from));
        Build {
            identity: blake3::hash(&module.bytes).to_hex()[..BUILD_DIGITS].into(),
            folders: own.chain(self.kernel.folders.clone()).collect(),
            built: modified(&module.path).min(Some(self.made)),
        }
    }
}

impl Build {
    /// The tree may have moved, so the longest ending of `path` that is in a folder counts. The
    /// guest chose `path`, and must not lead out of them.
    fn source(&self, path: &str) -> Option<String> {
        let parts = Path::new(path).components();
        let parts = Vec::from_iter(parts.filter(|it| matches!(it, Component::Normal(_))));
        let endings = (0..parts.len()).map(|start| PathBuf::from_iter(&parts[start..]));
        let mut files = endings.flat_map(|it| self.folders.iter().map(move |root| root.join(&it)));
        let file = files.find(|it| it.is_file())?;
        let is_source = ["c", "h", "rs", "S"].contains(&file.extension()?.to_str()?);
        // After an edit, its lines are no longer those of the build.
        if !is_source || modified(&file)? > self.built? {
            return None;
        }
        let bytes = base::file::read_lines(&file, MAX_SOURCE_MEBIBYTES).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|it| it.modified()).ok()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_sources_of_the_build_are_read_wherever_it_was_made() {
        let dir = tempfile::tempdir().unwrap();
        let tree = dir.path().join("tree");
        fs::create_dir_all(tree.join("fs")).unwrap();
        for name in ["tree/fs/a.c", "tree/a.c", "tree/key.pem", "outside.c"] {
            fs::write(dir.path().join(name), name).unwrap();
        }
        let mut build = Build {
            identity: String::new(),
            folders: vec![tree],
            built: Some(SystemTime::now()),
        };
        assert_eq!(build.source("/old/fs/a.c").unwrap(), "tree/fs/a.c");
        let outside = dir.path().join("outside.c");
        for path in ["../outside.c", outside.to_str().unwrap(), "key.pem", ""] {
            assert_eq!(build.source(path), None, "{path}");
        }
        build.built = Some(SystemTime::UNIX_EPOCH);
        assert_eq!(build.source("fs/a.c"), None);
    }
}
