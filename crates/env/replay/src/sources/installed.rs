//! Which files belong to the system or to installed software, and so are not the program's input.
//!
//! It goes by where a file lies, and by what the recording ran and named. Links are followed as
//! they are on this machine now.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Component, Path, PathBuf};

use serde::Serialize;

use super::address::{first_word, join};
use super::launch::Launch;

/// The prefixes under which a system installs software.
const SYSTEM_PREFIXES: [&str; 3] = ["/", "/usr", "/usr/local"];
/// The folders of a prefix that hold programs, libraries, and the rest of what is installed.
const PROGRAM_FOLDERS: [&str; 3] = ["bin", "sbin", "libexec"];
const LIBRARY_FOLDERS: [&str; 3] = ["lib", "lib32", "lib64"];
const OTHER_INSTALLED: [&str; 4] = ["share", "include", "ssl", "pyvenv.cfg"];
/// Where the package managers of languages install, under any folder.
const PACKAGE_FOLDERS: [&str; 5] = ["site-packages", "node_modules", "gems", "perl5", ".m2"];
/// The endings of code that a runtime has compiled, and loads with few checks.
const COMPILED: [&str; 5] = ["pyc", "class", "jsa", "elc", "beam"];
const SETTINGS_ENDINGS: [&str; 7] = ["conf", "cfg", "cnf", "ini", "toml", "yaml", "yml"];
/// How the entries of `/etc` start that the standard libraries read. A static program holds their
/// names, though they are not its own.
const STANDARD_SETTINGS: [&str; 23] = [
    "ca-cert",
    "gai.conf",
    "group",
    "gshadow",
    "host.conf",
    "hosts",
    "ld.so.",
    "ld-musl",
    "locale",
    "localtime",
    "machine-id",
    "mime.types",
    "mtab",
    "nsswitch",
    "os-release",
    "passwd",
    "pki",
    "protocols",
    "resolv.conf",
    "services",
    "shadow",
    "ssl",
    "terminfo",
];
/// What may stand next to a path within one argument, as in `--config=FILE` or `sh -c 'a <FILE'`.
pub(super) const SEPARATORS: &str = " =:,@<>;|&()'\"";

/// Whose a file is, if it is not the program's input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Owner {
    /// A runtime's or a package's files, compiled code, or a script that was executed.
    Installed,
    Settings,
    /// `/proc`, `/sys`, and devices such as `/dev/urandom`.
    Kernel,
}

impl Owner {
    pub fn words(self) -> &'static str {
        match self {
            Self::Installed => "installed software",
            Self::Settings => "system settings",
            Self::Kernel => "the kernel's files",
        }
    }
}

pub(super) struct Layout {
    /// Where the recording began.
    folder: String,
    prefixes: BTreeSet<PathBuf>,
    /// The programs that ran, and among them the scripts, with links followed.
    programs: BTreeSet<PathBuf>,
    scripts: BTreeSet<PathBuf>,
    /// The first word of each name by which a program ran.
    names: BTreeSet<String>,
    /// What the command lines name, with links followed.
    named_files: BTreeSet<PathBuf>,
    named_folders: BTreeSet<PathBuf>,
    /// The data files that the program's inputs name, with links followed.
    named_data: BTreeSet<PathBuf>,
    /// For entries of `/etc`: whether a program holds their path.
    mentioned: HashMap<String, bool>,
}

pub(super) fn real(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.into())
}

fn parts(path: &Path) -> impl Iterator<Item = &str> {
    path.components().filter_map(|part| match part {
        Component::Normal(name) => name.to_str(),
        _ => None,
    })
}

pub(super) fn has_ending(path: &Path, endings: &[&str]) -> bool {
    (path.extension()).is_some_and(|ending| endings.iter().any(|it| ending == *it))
}

impl Layout {
    pub fn new<'a>(
        folder: &str,
        launches: &[Launch],
        libraries: impl Iterator<Item = &'a str>,
    ) -> Self {
        let mut layout = Self {
            folder: folder.to_owned(),
            prefixes: SYSTEM_PREFIXES.map(PathBuf::from).into(),
            programs: BTreeSet::new(),
            scripts: BTreeSet::new(),
            names: BTreeSet::new(),
            named_files: BTreeSet::new(),
            named_folders: BTreeSet::new(),
            named_data: BTreeSet::new(),
            mentioned: HashMap::new(),
        };
        let programs = launches.iter().map(|it| (&it.program, &it.executed));
        for (program, executed) in BTreeSet::from_iter(programs) {
            layout.add_program(program, executed.as_deref().unwrap_or(program));
        }
        for library in libraries {
            layout.add_prefix(&layout.path(library), &LIBRARY_FOLDERS);
        }
        let arguments = (launches.iter())
            .flat_map(|launch| launch.arguments.iter().map(|word| (&launch.folder, word)));
        for (folder, argument) in BTreeSet::from_iter(arguments) {
            layout.add_argument(folder, argument);
        }
        layout
    }

    /// Where the source with this name lies.
    pub fn path(&self, name: &str) -> PathBuf {
        join(&self.folder, name).into()
    }

    fn add_program(&mut self, program: &str, executed: &str) {
        let (program, executed) = (self.path(program), self.path(executed));
        let real_executed = real(&executed);
        for path in [&program, &executed, &real_executed] {
            self.add_prefix(path, &PROGRAM_FOLDERS);
            let name = parts(path).last().map(first_word);
            self.names.extend(name.map(str::to_owned));
        }
        if real_executed != program {
            self.scripts.insert(real_executed.clone());
        }
        self.programs.extend([program, real_executed]);
    }

    /// Takes `PREFIX` for an installation if code ran from `PREFIX/bin` or the like. One that holds
    /// the working folder is the user's project or home, and `.local` holds the user's own data.
    fn add_prefix(&mut self, code: &Path, folders: &[&str]) {
        let mut above = code.ancestors().skip(1);
        let found = above.find(|path| folders.iter().any(|name| path.ends_with(name)));
        let is_users = |prefix: &Path| {
            Path::new(&self.folder).starts_with(prefix) || prefix.ends_with(".local")
        };
        if let Some(prefix) = found.and_then(Path::parent).filter(|it| !is_users(it)) {
            self.prefixes.extend([prefix.into(), real(prefix)]);
        }
    }

    fn add_argument(&mut self, folder: &str, argument: &str) {
        let value = argument.split_once('=').map(|(_, value)| value);
        let attached = argument.strip_prefix('-').and_then(|rest| rest.get(1..));
        let pieces = argument.split(|letter| SEPARATORS.contains(letter));
        // Search paths and prefixes name folders in passing, so only a whole value names one.
        let wholes = [argument].into_iter().chain(value).map(|word| (word, true));
        for (word, is_whole) in wholes.chain(pieces.chain(attached).map(|word| (word, false))) {
            let path = real(&self.path(&join(folder, word)));
            if !path.is_dir() {
                self.named_files.insert(path);
            } else if is_whole && !word.is_empty() && self.owner_of_place(&path).is_some() {
                self.named_folders.insert(path);
            }
        }
    }

    /// Takes a path that stands in one of the program's inputs for input too, unless it is code.
    pub fn add_mention(&mut self, path: &str) {
        let path = real(&self.path(path));
        let is_packaged = parts(&path).any(|part| PACKAGE_FOLDERS.contains(&part));
        if !is_packaged && !has_ending(&path, &COMPILED) {
            self.named_data.insert(path);
        }
    }

    /// `None` for the program's input.
    pub fn owner(&mut self, name: &str) -> Option<Owner> {
        let path = self.path(name);
        let real = real(&path);
        // The kernel puts a script on its interpreter's command line, though it is the program.
        if self.scripts.contains(&real) {
            return Some(Owner::Installed);
        }
        let is_in_named = real.ancestors().any(|it| self.named_folders.contains(it));
        if self.named_files.contains(&real) || self.named_data.contains(&real) || is_in_named {
            return None;
        }
        // A link in the working folder is the user's way to hand a file to the program.
        let is_local =
            !name.starts_with('/') || !self.folder.is_empty() && path.starts_with(&self.folder);
        let mut places = [&path].into_iter().chain((!is_local).then_some(&real));
        let (owner, place) = places.find_map(|it| Some((self.owner_of_place(it)?, it)))?;
        let is_own = match owner {
            Owner::Installed => {
                has_ending(place, &SETTINGS_ENDINGS)
                    && parts(place)
                        .last()
                        .is_some_and(|it| self.is_programs_name(it))
            }
            Owner::Settings => self.is_own_setting(place),
            Owner::Kernel => false,
        };
        (!is_own).then_some(owner)
    }

    fn owner_of_place(&self, path: &Path) -> Option<Owner> {
        let is_under_prefix = path.ancestors().any(|above| {
            let mut installed = PROGRAM_FOLDERS
                .iter()
                .chain(&LIBRARY_FOLDERS)
                .chain(&OTHER_INSTALLED);
            installed.any(|name| above.ends_with(name))
                && above.parent().is_some_and(|it| self.prefixes.contains(it))
        });
        let is_random = ["/dev/random", "/dev/urandom"]
            .map(Path::new)
            .contains(&path);
        if path.starts_with("/proc") || path.starts_with("/sys") || is_random {
            Some(Owner::Kernel)
        } else if path.starts_with("/etc") {
            Some(Owner::Settings)
        } else if is_under_prefix
            || has_ending(path, &COMPILED)
            || parts(path).any(|part| PACKAGE_FOLDERS.contains(&part))
        {
            Some(Owner::Installed)
        } else {
            None
        }
    }

    /// As `gitconfig` is for `git`, and `ssh` for `sshd`.
    fn is_programs_name(&self, entry: &str) -> bool {
        let word = first_word(entry);
        self.names.iter().any(|name| {
            let is_start = word.starts_with(name) || name.starts_with(word);
            is_start && name.len().min(word.len()) >= 3
        })
    }

    /// Whether a file in `/etc` is named after a program, lies beside one that a command line names,
    /// or has its path in a program itself and not just in a library.
    fn is_own_setting(&mut self, path: &Path) -> bool {
        let entry = parts(path).nth(1).unwrap_or_default();
        if STANDARD_SETTINGS.iter().any(|it| entry.starts_with(it)) {
            return false;
        }
        let top = format!("/etc/{entry}");
        if parts(path).skip(1).any(|part| self.is_programs_name(part))
            || self.named_files.iter().any(|file| file.starts_with(&top))
        {
            return true;
        }
        *self.mentioned.entry(top).or_insert_with_key(|top| {
            let mut programs = self
                .programs
                .iter()
                .filter(|it| it.is_file())
                .flat_map(fs::read);
            programs.any(|bytes| memchr::memmem::find(&bytes, top.as_bytes()).is_some())
        })
    }
}
