//! Which source files went into which functions.

use std::cell::RefCell;
use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use symbols::{Binary, DebugInfo, Function, normal_path};

/// Where the tracer is defined, which shows where the tree lay when it was built.
const TRACER_FILE: &str = "kernel/kcov.c";
/// Nearly every file of a module has types from it, which shows the same.
const TYPES_FILE: &str = "include/asm-generic/int-ll64.h";

/// A file's place in [`Sources::files`].
pub(super) type FileId = usize;

pub(super) struct Sources<'a> {
    pub debug: DebugInfo<'a>,
    /// Empty, or ends in a slash.
    root: String,
    /// Relative to the tree, except for those outside it.
    pub files: Vec<String>,
    ids: FxHashMap<String, FileId>,
    /// What [`Self::id_of`] has answered.
    spellings: RefCell<FxHashMap<String, Option<FileId>>>,
    pub units: Vec<Unit>,
}

/// What was compiled in one go.
pub(super) struct Unit {
    /// Of some code in it.
    pub address: u64,
    pub files: Vec<FileId>,
    /// Indices into the kernel's functions.
    pub functions: Vec<usize>,
}

impl<'a> Sources<'a> {
    /// A module has no `tracer`.
    pub fn load(
        binary: &Binary<'a>,
        functions: &[Function<'a>],
        tracer: Option<u64>,
    ) -> symbols::Result<Option<Self>> {
        let Some(debug) = DebugInfo::load(binary)? else {
            return Ok(None);
        };
        let (addresses, sign) = match tracer {
            Some(tracer) => (vec![tracer], TRACER_FILE),
            None => (
                functions.iter().map(|it| it.range.start).collect(),
                TYPES_FILE,
            ),
        };
        let unit = addresses.into_iter().find_map(|it| debug.unit_at(it));
        let files = unit.map(|unit| unit.files()).transpose()?;
        let root = (files.iter().flatten()).find_map(|file| file.strip_suffix(sign));
        let Some(root) = root.or(tracer.is_none().then_some("")).map(str::to_owned) else {
            return Ok(None);
        };
        let (mut files, mut ids) = (Vec::new(), FxHashMap::default());
        let (mut units, mut indices) = (Vec::new(), FxHashMap::default());
        for (index, function) in functions.iter().enumerate() {
            let address = function.range.start;
            let Some(unit) = debug.unit_at(address) else {
                continue;
            };
            if let Entry::Vacant(entry) = indices.entry(unit.id()) {
                entry.insert(units.len());
                let id_of = |path: String| {
                    let path = path.strip_prefix(&root).unwrap_or(&path);
                    ids.get(path).copied().unwrap_or_else(|| {
                        ids.insert(path.to_owned(), files.len());
                        files.push(path.to_owned());
                        files.len() - 1
                    })
                };
                units.push(Unit {
                    address,
                    files: unit.files()?.into_iter().map(id_of).collect(),
                    functions: Vec::new(),
                });
            }
            units[indices[&unit.id()]].functions.push(index);
        }
        Ok(Some(Self {
            debug,
            root,
            files,
            ids,
            spellings: RefCell::default(),
            units,
        }))
    }

    /// The path as [`Self::files`] would have it.
    pub fn relative(&self, path: &str) -> String {
        let path = normal_path(path);
        path.strip_prefix(&self.root).unwrap_or(&path).to_owned()
    }

    /// Takes any spelling. `None` for a file that gave this kernel nothing.
    pub fn id_of(&self, path: &str) -> Option<FileId> {
        let mut spellings = self.spellings.borrow_mut();
        spellings.get(path).copied().unwrap_or_else(|| {
            let id = self.ids.get(&self.relative(path)).copied();
            spellings.insert(path.to_owned(), id);
            id
        })
    }

    /// The functions that may hold code from the files that are `wanted`.
    pub fn functions_near(&self, wanted: impl Fn(FileId) -> bool) -> impl Iterator<Item = usize> {
        let units = self.units.iter();
        let units = units.filter(move |unit| unit.files.iter().any(|file| wanted(*file)));
        units.flat_map(|unit| unit.functions.iter().copied())
    }
}
