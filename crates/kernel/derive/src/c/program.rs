//! Everything that was read, and which of it each source file can see.

use std::path::{Path, PathBuf};

use bumpalo::Bump;
use rustc_hash::FxHashMap;

use super::expand::{Macro, Mode};
use super::parser::Parser;
use super::{Expr, Function, Object, Record, Stmt, Ty};

/// A source file with all that it includes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scope(pub(super) usize);

pub(super) type FileId = usize;

pub(super) struct File {
    pub path: PathBuf,
    pub includes: Vec<FileId>,
    /// Whether it stands in one of the kernel's own include folders.
    pub is_library: bool,
}

pub(super) struct Unit {
    pub file: FileId,
    /// By file.
    pub sees: Vec<bool>,
    pub include_folders: Vec<PathBuf>,
    /// Its folder, or its module.
    pub part: PathBuf,
}

impl Unit {
    pub fn sees(&self, file: FileId) -> bool {
        self.sees.get(file) == Some(&true)
    }
}

#[derive(Clone, Copy)]
struct Entry<T> {
    file: FileId,
    /// Whether files that do not include this one can refer to it.
    is_shared: bool,
    item: T,
}

/// The definitions of one kind of name. Different files may define a name differently.
pub(super) struct Table<'a, T>(FxHashMap<&'a str, Vec<Entry<T>>>);

impl<T> Default for Table<'_, T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<'a, T: Copy> Table<'a, T> {
    pub fn add(&mut self, name: &'a str, file: FileId, is_shared: bool, item: T) {
        let entries = self.0.entry(name).or_insert_with(|| Vec::with_capacity(1));
        entries.push(Entry {
            file,
            is_shared,
            item,
        });
    }

    /// Those that the unit sees, the latest first.
    pub fn seen<'t>(
        &'t self,
        name: &str,
        unit: &'t Unit,
    ) -> impl Iterator<Item = T> + use<'t, 'a, T> {
        let entries = self.0.get(name).into_iter().flatten().rev();
        entries.filter(|it| unit.sees(it.file)).map(|it| it.item)
    }

    pub fn get(&self, name: &str, unit: &Unit) -> Option<T> {
        let mut entries = self.0.get(name)?.iter().rev();
        let seen = entries.clone().find(|it| unit.sees(it.file));
        (seen.or_else(|| entries.find(|it| it.is_shared))).map(|it| it.item)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Enumerator<'a> {
    pub value: i64,
    pub given: Option<&'a Expr<'a>>,
}

pub struct Program<'a> {
    pub arena: &'a Bump,
    pub(super) include_folders: Vec<PathBuf>,
    pub(super) files: Vec<File>,
    pub(super) by_path: FxHashMap<PathBuf, Option<FileId>>,
    /// What each `#include <...>` led to in the kernel's own folders.
    pub(super) library: FxHashMap<String, Option<PathBuf>>,
    pub(super) units: Vec<Unit>,
    /// `None` stands for an `#undef`.
    pub(super) macros: Table<'a, Option<&'a Macro<'a>>>,
    /// The names of constants that are made with `_IO` and its kin.
    pub(super) ioctl_names: Vec<(FileId, &'a str)>,
    pub(super) typedefs: Table<'a, Ty<'a>>,
    /// Structs, unions and enums.
    pub(super) tags: Table<'a, Ty<'a>>,
    pub(super) enumerators: Table<'a, Enumerator<'a>>,
    pub(super) functions: Table<'a, &'a Function<'a>>,
    pub(super) objects: Table<'a, &'a Object<'a>>,
    pub(super) all_functions: Vec<&'a Function<'a>>,
    /// Initialised structs and arrays of them, by the struct's name.
    pub(super) by_tag: FxHashMap<&'a str, Vec<&'a Object<'a>>>,
    pub(super) unnamed_records: usize,
    /// The stack of `#pragma pack`.
    pub(super) packing_limits: Vec<Option<u64>>,
}

impl<'a> Program<'a> {
    /// `include_folders` are the kernel's own, in the order of searching.
    pub fn new(arena: &'a Bump, include_folders: Vec<PathBuf>) -> Self {
        let mut program = Self {
            arena,
            include_folders,
            files: Vec::new(),
            by_path: FxHashMap::default(),
            library: FxHashMap::default(),
            units: Vec::new(),
            macros: Table::default(),
            ioctl_names: Vec::new(),
            typedefs: Table::default(),
            tags: Table::default(),
            enumerators: Table::default(),
            functions: Table::default(),
            objects: Table::default(),
            all_functions: Vec::new(),
            by_tag: FxHashMap::default(),
            unnamed_records: 0,
            packing_limits: Vec::new(),
        };
        program.read_prelude();
        program
    }

    pub(super) fn unit(&self, scope: Scope) -> &Unit {
        &self.units[scope.0]
    }

    pub fn path(&self, scope: Scope) -> &Path {
        &self.files[self.unit(scope).file].path
    }

    /// The same for the files of one folder of the kernel, and for all files of a module.
    pub fn part(&self, scope: Scope) -> &Path {
        &self.unit(scope).part
    }

    pub fn set_module(&mut self, scope: Scope, module: &Path) {
        self.units[scope.0].part = module.into();
    }

    pub fn function(&self, name: &str, scope: Scope) -> Option<&'a Function<'a>> {
        self.functions.get(name, self.unit(scope))
    }

    pub fn functions(&self) -> &[&'a Function<'a>] {
        &self.all_functions
    }

    pub fn object(&self, name: &str, scope: Scope) -> Option<&'a Object<'a>> {
        self.objects.get(name, self.unit(scope))
    }

    /// The initialised structs of this name, and the arrays of them.
    pub fn objects_of(&self, tag: &str) -> &[&'a Object<'a>] {
        self.by_tag.get(tag).map_or(&[], Vec::as_slice)
    }

    /// The names of all structs of which something is initialised, in order.
    pub fn tags_of_objects(&self) -> Vec<&'a str> {
        let mut tags = Vec::from_iter(self.by_tag.keys().copied());
        tags.sort_unstable();
        tags
    }

    /// Adds a variable that all files see, unless they have their own.
    pub fn add_object(&mut self, object: Object<'a>) {
        self.add_object_in(self.unit(object.scope).file, object, true);
    }

    /// Adds a struct or a union in the same way.
    pub fn add_record(&mut self, record: &'a Record<'a>, scope: Scope) {
        self.tags
            .add(record.name, self.unit(scope).file, true, Ty::Record(record));
    }

    pub(super) fn add_object_in(&mut self, file: FileId, object: Object<'a>, is_shared: bool) {
        let object = &*self.arena.alloc(object);
        self.objects.add(object.name, file, is_shared, object);
        if let (Expr::List(_), Some((tag, _))) = (object.value, object.ty.innermost_tag()) {
            self.by_tag.entry(tag).or_default().push(object);
        }
    }

    /// The type, with its definition if it is a struct that was only named.
    pub fn complete(&self, ty: Ty<'a>, scope: Scope) -> Ty<'a> {
        match ty {
            Ty::Tag(tag) => self.tags.get(tag, self.unit(scope)).unwrap_or(ty),
            _ => ty,
        }
    }

    /// The struct or union that a value of this type is, or points to.
    pub fn record(&self, ty: Ty<'a>, scope: Scope) -> Option<&'a Record<'a>> {
        match self.complete(ty.element().unwrap_or(ty), scope) {
            Ty::Record(record) => Some(record),
            _ => None,
        }
    }

    pub fn body(&mut self, function: &'a Function<'a>) -> &'a [Stmt<'a>] {
        function.body.get_or_init(|| {
            let tokens = self.expand(function.tokens, function.scope, Mode::Body);
            let file = self.unit(function.scope).file;
            Parser::new(self, &tokens, function.scope, file).body(function.parameters)
        })
    }
}
