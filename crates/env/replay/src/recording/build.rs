//! The programs and libraries that a recording ran, and whether they are still installed.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use serde::{Deserialize, Serialize};

use super::{Event, Invocation, Kind, Library, Recording, Role, open_regular};
use crate::Result;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Build {
    /// Each path with its file's hash.
    files: BTreeSet<(OsString, String)>,
    /// The other paths by which they were opened or executed, each with the one that it led to.
    links: BTreeSet<(OsString, OsString)>,
}

/// Adds one process's events to a [`Build`].
#[derive(Default)]
pub(crate) struct BuildNotes {
    pub build: Build,
    start: Option<Event>,
    /// By descriptor, for those that were opened by a path from the root.
    paths: HashMap<u32, OsString>,
    has_left_folder: bool,
}

impl BuildNotes {
    /// `folder` is the process's first working folder, if that is known.
    pub fn follow(&mut self, event: &Event, folder: &Path) {
        let head = &event.head;
        let mut link = |name: &Path, target: &Path| {
            if name.is_absolute() && name != target {
                self.build.links.insert((name.into(), target.into()));
            }
        };
        if let Some(library) = event.piece(Role::Library).and_then(Library::from_bytes) {
            let opened = self.paths.get(&(head.args[4] as u32));
            if let Some(name) = opened.filter(|_| head.is(Kind::Call)) {
                link(name.as_ref(), &library.path);
            }
            let hash = blake3::Hash::from(library.hash).to_string();
            self.build.files.insert((library.path.into(), hash));
        } else if head.is(Kind::Start) {
            self.start = Some(event.clone());
        } else if let Some(it) = self.start.as_ref().and_then(|it| Invocation::of(it, event)) {
            // A script's interpreter is run by another name than the script's.
            let executed = match self.has_left_folder {
                true => it.executed,
                false => folder.join(&it.executed),
            };
            if is_elf(&executed) {
                link(&executed, &it.program);
            }
        } else if event.opens() {
            let path = OsStr::from_bytes(event.piece(Role::Path).unwrap_or_default());
            self.paths.insert(head.result as u32, path.into());
        } else if head.is(Kind::Call) && head.result >= 0 {
            match head.number as i64 {
                libc::SYS_chdir | libc::SYS_fchdir => self.has_left_folder = true,
                libc::SYS_close => drop(self.paths.remove(&(head.args[0] as u32))),
                libc::SYS_dup2 | libc::SYS_dup3 => drop(self.paths.remove(&(head.args[1] as u32))),
                _ => {}
            }
        }
    }
}

/// The file that a path leads to now. `None` also if that depends on a process, as it does with
/// `/proc/self/exe`, `/dev/fd/3` and any link to those: here they would name trapline's own files.
pub(crate) fn destination(path: &Path) -> Option<PathBuf> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_MAGICLINKS).ok()?;
    path.canonicalize().ok()
}

pub(crate) fn is_elf(path: &Path) -> bool {
    use std::io::Read;
    let mut magic = [0; 4];
    // Merely opening a device can have effects.
    path.is_file()
        && (open_regular(path).and_then(|mut file| file.read_exact(&mut magic)))
            .is_ok_and(|()| magic == object::elf::ELFMAG)
}

fn hash_of(path: &Path) -> std::io::Result<String> {
    let mut hasher = blake3::Hasher::new();
    hasher.update_reader(open_regular(path)?)?;
    Ok(hasher.finalize().to_string())
}

impl Build {
    pub fn add(&mut self, mut other: Self) {
        self.files.append(&mut other.files);
        self.links.append(&mut other.links);
    }

    /// The files that have changed or gone, or whose place another has taken.
    pub fn changed(&self) -> BTreeSet<PathBuf> {
        let differs = |path: &OsStr, hash: &str| !hash_of(path.as_ref()).is_ok_and(|it| it == hash);
        let files = self.files.iter().filter(|(path, hash)| differs(path, hash));
        let links = self.links.iter().filter(|(name, target)| {
            destination(name.as_ref()).is_some_and(|now| now.as_os_str() != target)
        });
        let changed = files.map(|it| &it.0).chain(links.map(|it| &it.1));
        changed.map(PathBuf::from).collect()
    }
}

impl Recording {
    /// The same whenever one recording is adapted to one build.
    pub fn name_of_code(&self) -> String {
        match self.adaptation() {
            Some(adaptation) => {
                let named = serde_json::json!([adaptation.of, self.index.build]).to_string();
                blake3::hash(named.as_bytes()).to_hex()[..16].to_owned()
            }
            None => self.name(),
        }
    }

    /// An index need not list it.
    pub(crate) fn build(&self) -> Result<Build> {
        if let Some(build) = &self.index.build {
            return Ok(build.clone());
        }
        let mut build = Build::default();
        for process in self.processes() {
            let mut notes = BuildNotes::default();
            let folder = process.first_folder(self.surroundings());
            for event in self.events(process.number)? {
                notes.follow(&event?, folder);
            }
            build.add(notes.build);
        }
        Ok(build)
    }
}
