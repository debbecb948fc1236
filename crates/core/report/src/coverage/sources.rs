//! From the paths in debug information to files that may be shown.

use std::io;
use std::path::{Path, PathBuf};

use crate::{Error, Result, confined};

const MAX_SOURCE_BYTES: u64 = 8 << 20;

#[derive(Default)]
pub struct Sources {
    /// No text is shown from outside these, whatever the debug information names.
    roots: Vec<PathBuf>,
    /// A folder's path at build time with its last slash, and its place now. The longest first.
    trees: Vec<(String, Option<PathBuf>)>,
    /// Where to look for a file that has moved.
    searched: Option<PathBuf>,
}

/// The real path of a folder that the user named with `--source`.
pub fn given_folder(folder: &Path) -> Result<PathBuf> {
    let real = folder.canonicalize().and_then(|real| match real.is_dir() {
        true => Ok(real),
        false => Err(io::ErrorKind::NotADirectory.into()),
    });
    real.map_err(|cause| {
        let problem = format!("cannot use {}: {cause}", folder.display());
        Error::bad_input(problem).help("give --source the folder that holds the sources")
    })
}

impl Sources {
    pub fn allow(&mut self, folder: &Path) {
        let real = folder.canonicalize().ok();
        let new = real.filter(|real| real.parent().is_some() && !self.roots.contains(real));
        self.roots.extend(new);
    }

    /// Files within `built_at` are named from there on.
    pub fn add_tree(&mut self, built_at: &str, now: Option<&Path>) {
        now.inspect(|folder| self.allow(folder));
        self.trees.push((built_at.into(), now.map(Path::to_owned)));
        (self.trees).sort_by_key(|(prefix, _)| std::cmp::Reverse(prefix.len()));
    }

    pub fn search_in(&mut self, folder: PathBuf) {
        self.roots.push(folder.clone());
        self.searched = Some(folder);
    }

    /// A file's name in reports, and its place.
    pub fn locate(&self, path: &str) -> (String, PathBuf) {
        for (prefix, now) in &self.trees {
            if let Some(name) = path.strip_prefix(prefix) {
                let place = now.as_ref().map_or(path.into(), |now| now.join(name));
                return (name.into(), place);
            }
        }
        let endings = path.match_indices('/').map(|(at, _)| &path[at + 1..]);
        let moved = (self.searched.as_ref())
            .filter(|_| !Path::new(path).is_file())
            .and_then(|folder| {
                let mut places = [path].into_iter().chain(endings).map(|it| folder.join(it));
                places.find(|place| place.is_file())
            });
        (path.into(), moved.unwrap_or_else(|| path.into()))
    }

    pub fn read(&self, path: &Path) -> io::Result<String> {
        let excerpt = confined::read(path, &self.roots, MAX_SOURCE_BYTES)?;
        if !excerpt.is_whole() {
            return Err(io::Error::other("it is larger than 8 MiB"));
        }
        Ok(String::from_utf8_lossy(&excerpt.bytes).into_owned())
    }
}
