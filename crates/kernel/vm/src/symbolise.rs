//! Looks a report's frames up in the kernel's debug information.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use kbuild::Kernel;
use symbols::{DebugInfo, Elf, Function, normal_path};

use super::modules::{Module, Modules};
use crate::crashlog::{Place, Source};

const ADVICE: &str = "Build the kernel with CONFIG_DEBUG_INFO_DWARF5=y, and give --kernel its \
    build folder.";
/// A function of every kernel, and its file, which shows where the tree lay when it was built.
const LANDMARK_FUNCTION: &str = "start_kernel";
const LANDMARK_FILE: &str = "init/main.c";

/// A file's name and contents, or why they cannot be had.
type Contents = Result<(String, Elf), String>;
/// The functions at a frame, or why they are not known.
type Sources = Result<Vec<Source>, String>;

pub struct Symboliser {
    /// Opened at the start: a rebuild in the middle of a run replaces the file, and leaves this.
    vmlinux: Result<(PathBuf, File), String>,
    /// By frame. A known bug then costs no reading of vmlinux.
    known: Mutex<HashMap<String, Sources>>,
}

impl Symboliser {
    pub fn new(kernel: &Kernel) -> Self {
        let vmlinux = match &kernel.vmlinux {
            None => Err(format!(
                "there is no vmlinux for {}",
                kernel.image.display()
            )),
            Some(path) => File::open(path)
                .map(|file| (path.clone(), file))
                .map_err(|error| format!("{}: {error}", path.display())),
        };
        Self {
            vmlinux,
            known: Mutex::default(),
        }
    }

    /// Ends with a note on whatever kept a frame from its line.
    pub fn annotate(&self, report: &str, modules: &Modules) -> String {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let vmlinux = LazyCell::new(|| self.read());
        let kernel = LazyCell::new(|| Code::load(&vmlinux));
        let root = LazyCell::new(|| kernel.as_ref().ok().and_then(Code::root));
        let named = (modules.iter()).filter(|it| report.contains(&format!(" [{}", it.name)));
        let files = LazyCell::new(|| Vec::from_iter(named.map(|it| (&*it.name, link(it)))));
        let modules = LazyCell::new(|| {
            BTreeMap::from_iter(files.iter().map(|(name, it)| (*name, Code::load(it))))
        });
        let mut notes = BTreeSet::new();
        let mut text = crate::crashlog::annotate(report, |place| {
            let look_up = || match place
                .module
                .map_or(Some(&*kernel), |name| modules.get(name))
            {
                Some(Ok(code)) => code.look_up(place, root.as_deref()),
                Some(Err(why)) => Err(format!("{why}. {ADVICE}")),
                None => Err(format!(
                    "{} was not given with --module.",
                    place.module.unwrap_or_default()
                )),
            };
            let found = known.entry(format!("{place:?}")).or_insert_with(look_up);
            found.clone().unwrap_or_else(|why| {
                notes.insert(why);
                Vec::new()
            })
        });
        text.extend(
            notes
                .iter()
                .map(|why| format!("\nSource lines are missing: {why}\n")),
        );
        text
    }

    fn read(&self) -> Contents {
        let (path, file) = self.vmlinux.as_ref()?;
        let read = file.metadata().and_then(|metadata| {
            let mut bytes = vec![0; metadata.len() as usize];
            file.read_exact_at(&mut bytes, 0).map(|()| bytes)
        });
        let name = path.display().to_string();
        match read {
            Ok(bytes) => Ok((name, Elf::new(path, bytes))),
            Err(error) => Err(format!("{name}: {error}")),
        }
    }
}

fn link(module: &Module) -> Contents {
    let name = module.path.display().to_string();
    match module.linked(("", 0)) {
        Ok(elf) => Ok((name, elf)),
        Err(error) => Err(format!("{name}: {error}")),
    }
}

struct Code<'a> {
    name: &'a str,
    debug: DebugInfo<'a>,
    functions: Vec<Function<'a>>,
    /// Of all symbols, in order.
    addresses: Vec<u64>,
}

impl<'a> Code<'a> {
    fn load(contents: &'a Contents) -> Result<Self, String> {
        let (name, elf) = contents.as_ref()?;
        let unreadable = |error| format!("{name}: {error}");
        let binary = elf.binary().map_err(unreadable)?;
        let debug = DebugInfo::load(&binary).map_err(unreadable)?;
        Ok(Self {
            name,
            debug: debug.ok_or_else(|| format!("{name} has no debug information"))?,
            functions: binary.functions(),
            addresses: binary.symbol_addresses(),
        })
    }

    fn root(&self) -> Option<String> {
        let function = self
            .functions
            .iter()
            .find(|it| it.symbol == LANDMARK_FUNCTION)?;
        let path = self.debug.unit_at(function.range.start)?.path()?;
        path.strip_suffix(LANDMARK_FILE).map(str::to_owned)
    }

    fn look_up(&self, place: Place<'_>, root: Option<&str>) -> Sources {
        let named = || self.functions.iter().filter(|it| it.symbol == place.symbol);
        // Several files may each have a static function of one name. Their sizes tell them apart,
        // and tell a vmlinux of another build.
        let slack = |function: &Function<'_>| {
            let next = function.range.start.checked_add(place.size)?;
            // A module is the very file that was loaded, but its sections lie in another order.
            if place.module.is_none() {
                self.addresses.binary_search(&next).ok()?;
            }
            Some(next.abs_diff(function.range.end))
        };
        let Some(least) = named().filter_map(slack).min() else {
            return match named().next() {
                // A label in assembly code.
                None => Ok(Vec::new()),
                Some(_) => Err(format!(
                    "{} is not of the build that ran. Build it again with the bzImage.",
                    self.name
                )),
            };
        };
        let offset = place.offset.saturating_sub(place.is_return.into());
        let mut found = (named().filter(|it| slack(it) == Some(least)))
            .map(|it| self.sources(it.range.start.saturating_add(offset), root));
        let first = found.next().unwrap_or_default();
        Ok(match found.all(|other| other == first) {
            true => first,
            false => Vec::new(),
        })
    }

    fn sources(&self, address: u64, root: Option<&str>) -> Vec<Source> {
        let folder = self.debug.unit_at(address).and_then(|unit| unit.folder());
        let folder = folder.map(|folder| folder + "/");
        let mut frames = self.debug.frames(address).unwrap_or_default();
        frames.retain(|frame| !frame.file.is_empty());
        let source = |frame: symbols::Frame<'_>| {
            let path = normal_path(frame.file);
            // The longer, since a build folder may lie in the tree, or the tree in it.
            let inside = [root, folder.as_deref()].into_iter().flatten();
            let inside = inside.filter_map(|prefix| path.strip_prefix(prefix));
            Source {
                function: frame.function.into(),
                file: inside.min_by_key(|it| it.len()).unwrap_or(&path).into(),
                line: frame.line,
            }
        };
        frames.into_iter().map(source).collect()
    }
}
