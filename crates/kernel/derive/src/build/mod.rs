//! Works out what a kernel offers from its build: the files that went into it, and their source.

mod addresses;
mod binary;
mod commands;
mod drivers;
mod families;
mod file_systems;
mod guesses;
mod handles;
mod kinds;
mod lines;
mod paths;
mod policies;
mod records;
mod requests;
mod settings;
mod shapes;
mod socket_options;
mod units;
mod values;
mod variants;

use std::path::{Path, PathBuf};

use bumpalo::Bump;

use crate::c::{Function, Program, Scope, Variable};
use crate::flow::Value;
use crate::model::Model;
use units::Tree;

/// Reading follows the nesting of includes, expressions and calls.
const STACK_BYTES: usize = 256 << 20;

/// What `vmlinux` and the modules offer, with warnings of what could not be read. `tree` is the
/// kernel's source folder and its build folder. Without it, the debug information is asked.
pub fn read(
    vmlinux: Option<&Path>,
    modules: &[PathBuf],
    tree: Option<(&Path, &Path)>,
) -> (Model, Vec<String>) {
    let tree = tree.map(|(source, build)| Tree::new(source, build));
    let paths = Vec::from_iter(
        vmlinux
            .into_iter()
            .chain(modules.iter().map(PathBuf::as_path)),
    );
    std::thread::scope(|threads| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        let reading = thread.spawn_scoped(threads, || read_all(&paths, tree));
        let result = reading.ok().and_then(|it| it.join().ok());
        result.unwrap_or_else(|| {
            (
                Model::default(),
                vec!["the kernel's source could not be read".into()],
            )
        })
    })
}

fn read_all(paths: &[&Path], tree: Option<Tree>) -> (Model, Vec<String>) {
    let (arena, mut warnings) = (Bump::new(), Vec::new());
    let mut binaries = Vec::new();
    for path in paths {
        match units::Binary::open(path) {
            Ok(binary) => binaries.push(binary),
            Err(error) => warnings.push(format!(
                "no descriptions come from {}: {error}",
                path.display()
            )),
        }
    }
    let tree = tree.or_else(|| binaries.iter().find_map(units::Binary::tree));
    let folders = tree.as_ref().map(Tree::include_folders);
    let mut reader = Reader {
        program: Program::new(&arena, folders.unwrap_or_default()),
        model: Model::default(),
        source: tree.as_ref().map(|it| it.source.clone()),
    };
    for binary in binaries {
        warnings.extend(binary.read(tree.as_ref(), &mut reader.program));
    }
    reader.drivers();
    reader.settings();
    reader.families();
    reader.kinds();
    reader.requests();
    reader.socket_options();
    reader.file_systems();
    (reader.model, warnings)
}

struct Reader<'a> {
    program: Program<'a>,
    model: Model,
    /// The top of the kernel's source.
    source: Option<PathBuf>,
}

impl Reader<'_> {
    /// The name of a source file, without folders and ending.
    fn stem(&self, scope: Scope) -> String {
        let stem = self.program.path(scope).file_stem();
        stem.unwrap_or_default().to_string_lossy().into()
    }
}

/// A handler's arguments, chosen by their types: positions differ between versions of Linux.
fn arguments<'a>(
    handler: &Function<'a>,
    choose: impl FnMut(&Variable<'a>) -> Option<Value<'a>>,
) -> Vec<Value<'a>> {
    let chosen = handler.parameters.iter().map(choose);
    chosen.map(|it| it.unwrap_or(Value::Unknown)).collect()
}

/// Enters a definition under `name`, or under `name` and a number if another has that.
fn enter<T: PartialEq>(
    all: &mut std::collections::BTreeMap<String, T>,
    name: &str,
    item: T,
) -> String {
    let mut key = name.to_owned();
    for number in 2.. {
        if all.get(&key).is_none_or(|it| *it == item) {
            break;
        }
        key = format!("{name}_{number}");
    }
    all.insert(key.clone(), item);
    key
}
