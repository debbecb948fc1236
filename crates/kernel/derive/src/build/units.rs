//! Finds the source files that a kernel or a module was built from.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use base::{Error, Result};
use object::{Object, ObjectKind, ObjectSymbol, SymbolKind};
use symbols::{Dwarf, Elf};
use syzlang::descriptions::Headers;
use walkdir::WalkDir;

use crate::c::Program;

/// A kernel with everything built in, and full debug information, has some 2 GiB.
const MAX_BINARY_MEBIBYTES: u64 = 8192;
const MAX_COMMAND_MEBIBYTES: u64 = 16;
/// Any address will do, so long as no pointer into the module is null.
const MODULE_BASE: u64 = 0xffff_ffff_a000_0000;
/// How far below a module's folder its source is looked for.
const MODULE_DEPTH: usize = 4;

pub struct Tree {
    pub source: PathBuf,
    build: PathBuf,
}

impl Tree {
    pub fn new(source: &Path, build: &Path) -> Self {
        let [source, build] = [source, build].map(|it| it.canonicalize().unwrap_or(it.into()));
        Self { source, build }
    }

    fn built_in(build: &Path) -> Option<Self> {
        let sources = [build.to_owned(), build.join("source")];
        let source = sources
            .iter()
            .find(|it| it.join("include/linux/kconfig.h").is_file())?;
        Some(Self::new(source, build))
    }

    pub fn include_folders(&self) -> Vec<PathBuf> {
        let mut folders = Headers::kernel_folders(&self.source, &self.build);
        folders.retain(|it| it.is_dir());
        folders
    }

    /// Where a file of the build folder comes from, and the other way round.
    fn twins(&self, path: &Path) -> Vec<PathBuf> {
        let pairs = [(&self.build, &self.source), (&self.source, &self.build)];
        let moved = pairs.map(|(from, to)| Some(to.join(path.strip_prefix(from).ok()?)));
        moved.into_iter().flatten().collect()
    }
}

/// A source file as the debug information names it.
struct Compiled {
    folder: PathBuf,
    name: PathBuf,
}

pub struct Binary {
    /// A module is linked, so that its pointers and its debug information can be followed.
    elf: Elf,
    /// `None` for the kernel itself.
    module: Option<String>,
    compiled: Vec<Compiled>,
    /// The source files in the symbol table, which have no folders.
    names: BTreeSet<String>,
}

/// Whether the file is C that somebody wrote.
fn is_source(name: &str) -> bool {
    let base = name.rsplit('/').next().unwrap_or(name);
    name.ends_with(".c")
        && !name.ends_with(".mod.c")
        && !base.starts_with('.')
        && base != "module-common.c"
}

impl Binary {
    pub fn open(path: &Path) -> Result<Self> {
        let mut elf = Elf::new(path, base::file::read_bytes(path, MAX_BINARY_MEBIBYTES)?);
        let mut module = None;
        if elf.binary().map_err(Error::bad_input)?.file().kind() == ObjectKind::Relocatable {
            let parsed = symbols::Module::parse(&elf).map_err(Error::bad_input)?;
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            module = Some(parsed.info("name").map_or(stem.into(), String::from));
            elf = elf.linked(MODULE_BASE, ("", 0)).map_err(Error::bad_input)?;
        }
        let binary = elf.binary().map_err(Error::bad_input)?;
        let names = binary.symbols().filter(|it| it.kind() == SymbolKind::File);
        let names = names.filter_map(|it| {
            it.name()
                .ok()?
                .rsplit('/')
                .next()
                .filter(|it| is_source(it))
        });
        let names = names.map(String::from).collect();
        let mut compiled = Vec::new();
        if let Ok(Some(dwarf)) = Dwarf::load(&binary) {
            for unit in dwarf.units() {
                let folder = unit.comp_dir.and_then(|it| it.to_string().ok());
                let name = dwarf.name(&unit);
                let name = name.filter(|it| it.to_str().is_some_and(is_source));
                compiled.extend(name.map(|name| Compiled {
                    folder: folder.unwrap_or_default().into(),
                    name,
                }));
            }
        }
        Ok(Self {
            names,
            compiled,
            module,
            elf,
        })
    }

    /// The kernel that it was built in or against, if that is still there.
    pub fn tree(&self) -> Option<Tree> {
        let folders = self.compiled.iter().take(1).map(|it| it.folder.as_path());
        folders
            .chain(self.elf.path().ancestors())
            .find_map(Tree::built_in)
    }

    /// Reads all its source, and the binary itself for what is missing. Returns a warning of that.
    pub fn read(self, tree: Option<&Tree>, program: &mut Program<'_>) -> Option<String> {
        let (found, mut missing) = self.sources(tree);
        for path in &found {
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            let module = self.module.as_deref().unwrap_or(&stem).replace('-', "_");
            let mut defines = format!("#define KBUILD_MODNAME \"{module}\"\n");
            let folders = self.options(path, tree, &mut defines);
            match program.read_unit(path, folders, &defines) {
                Ok(scope) if self.module.is_some() => program.set_module(scope, self.elf.path()),
                Ok(_) => {}
                Err(_) => missing.extend(path.file_name().map(|it| it.to_string_lossy().into())),
            }
        }
        let example = missing.first()?;
        let is_missing = |name: &str| found.is_empty() || missing.contains(name);
        super::binary::read(&self.elf, &is_missing, program);
        Some(format!(
            "cannot find {example}{}, from which {} was built, so less is known of its arguments",
            if missing.len() > 1 {
                " and other files"
            } else {
                ""
            },
            self.elf.path().display(),
        ))
    }

    /// The files that were found, and the names of the others.
    fn sources(&self, tree: Option<&Tree>) -> (BTreeSet<PathBuf>, BTreeSet<String>) {
        let (mut found, mut missing) = (BTreeSet::new(), BTreeSet::new());
        for Compiled { folder, name } in &self.compiled {
            let places = [
                Some(folder),
                tree.map(|it| &it.source),
                tree.map(|it| &it.build),
            ];
            let mut places = places.into_iter().flatten();
            match places.find_map(|it| it.join(name).canonicalize().ok()) {
                Some(path) => found.insert(path),
                None => missing.insert(
                    name.file_name()
                        .unwrap_or_default()
                        .to_string_lossy()
                        .into_owned(),
                ),
            };
        }
        if self.compiled.is_empty() {
            missing.clone_from(&self.names);
        }
        if !missing.is_empty() {
            for (name, paths) in self.search(&missing, tree) {
                missing.remove(&name);
                found.extend(paths);
            }
        }
        (found, missing)
    }

    /// Looks for source files by the object files that they became, or beside a module.
    fn search(
        &self,
        names: &BTreeSet<String>,
        tree: Option<&Tree>,
    ) -> BTreeMap<String, Vec<PathBuf>> {
        let walk = match (&self.module, tree, self.elf.path().parent()) {
            (Some(_), _, Some(folder)) => WalkDir::new(folder).max_depth(MODULE_DEPTH),
            (None, Some(tree), _) => WalkDir::new(&tree.build),
            _ => return BTreeMap::new(),
        };
        let mut found = BTreeMap::<_, Vec<PathBuf>>::new();
        let is_for_host = |it: &walkdir::DirEntry| {
            it.depth() == 1
                && ["tools", "scripts", ".git"]
                    .iter()
                    .any(|name| it.file_name() == *name)
        };
        for entry in walk
            .into_iter()
            .filter_entry(|it| !is_for_host(it))
            .flatten()
        {
            let (ending, path) = (entry.path().extension(), entry.path().with_extension("c"));
            let name = path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned();
            let is_sign = ending.is_some_and(|it| it == "o" || it == "c" && self.module.is_some());
            if is_sign && names.contains(&name) {
                let twins = tree.map(|it| it.twins(&path)).unwrap_or_default();
                if let Some(source) = [path].into_iter().chain(twins).find(|it| it.is_file()) {
                    found.entry(name).or_default().push(source);
                }
            }
        }
        if self.module.is_some() {
            for paths in found.values_mut() {
                paths.sort_by_key(|it| (it.components().count(), it.clone()));
                paths.truncate(1);
            }
        }
        found
    }

    /// The `-I` folders of the command that kbuild recorded for a file. Adds its `-D` to `defines`.
    fn options(&self, source: &Path, tree: Option<&Tree>, defines: &mut String) -> Vec<PathBuf> {
        let stem = source.file_stem().unwrap_or_default().to_string_lossy();
        let record = source.with_file_name(format!(".{stem}.o.cmd"));
        let twins = tree.map(|it| it.twins(&record)).unwrap_or_default();
        let text = ([record].into_iter().chain(twins))
            .find_map(|it| base::file::read_bytes(&it, MAX_COMMAND_MEBIBYTES).ok())
            .unwrap_or_default();
        let command = text.split(|&it| it == b'\n').next().unwrap_or_default();
        let command = String::from_utf8_lossy(command)
            .replace("-I ", "-I")
            .replace('\'', "");
        let own = self.module.as_ref().and(self.elf.path().parent());
        let mut folders = Vec::new();
        for word in command.split_whitespace() {
            if let Some(folder) = word.strip_prefix("-I") {
                let bases = tree.map(|it| it.build.as_path()).into_iter().chain(own);
                folders.extend(bases.map(|it| it.join(folder)));
            } else if let Some(define) = word.strip_prefix("-D") {
                let (name, value) = define.split_once('=').unwrap_or((define, "1"));
                *defines += &format!("#define {name} {}\n", value.replace("\\\"", "\""));
            }
        }
        // For a module that was moved, or whose build was cleaned.
        for folder in own.into_iter().chain(source.parent()) {
            folders.extend(["", "include", "include/uapi", "../include"].map(|it| folder.join(it)));
        }
        folders
    }
}
