//! Shares the blocks of a binary out among lines and functions.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::path::Path;
use std::time::SystemTime;

use rustc_hash::FxHashMap;
use symbols::{DebugInfo, Frame, Unit, demangle, normal_path};

use super::{Blocks, Coverage, File, FileKind, Reach, Sources, Witness};

/// A binary, and the blocks of it that the corpus reaches.
pub struct Code<'a> {
    pub path: &'a Path,
    pub debug: Option<DebugInfo<'a>>,
    pub reached: BTreeMap<u64, Witness>,
}

/// Files and functions go by their index in the collector.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Line(usize, u32),
    Function(usize, usize),
}

#[derive(Default)]
pub struct Collector {
    pub sources: Sources,
    pub notes: Vec<String>,
    files: Vec<File>,
    /// By every spelling of their paths.
    file_ids: FxHashMap<String, usize>,
    /// Each function's name and line.
    functions: Vec<(String, u32)>,
    function_ids: FxHashMap<(usize, String), usize>,
    /// The files of the unit that was met last.
    unit: Option<(usize, Vec<String>)>,
    built: Option<SystemTime>,
}

impl Collector {
    /// Starts on a binary. `advice` says how it gets debug information.
    pub fn begin(&mut self, code: &Code<'_>, advice: &str) {
        self.unit = None;
        self.built = self.built.max(modified(code.path));
        if code.debug.is_none() {
            self.notes.push(format!(
                "{} has no debug information, so its coverage is by function, without lines; {advice}",
                code.path.display()
            ));
        }
    }

    /// Adds a function whose blocks are `all`. `holding` gives those that hold a part of its code.
    pub fn add<Holding: IntoIterator<Item = u64>>(
        &mut self,
        code: &Code<'_>,
        name: &str,
        range: Range<u64>,
        all: &[u64],
        holding: impl Fn(Range<u64>) -> Holding,
    ) -> symbols::Result<()> {
        let mut shares = Vec::new();
        if let Some(debug) = &code.debug
            && let Some(unit) = debug.unit_at(range.start)
        {
            let (mut places, mut copies) = (Vec::new(), FxHashMap::default());
            for stretch in debug.stretches(range)? {
                places.clear();
                for frame in debug.frames(stretch.start)? {
                    if frame.line == 0 || frame.file.is_empty() {
                        continue;
                    }
                    places.push(Place::Line(self.source(frame.file), frame.line));
                    places.push(match copies.entry(frame.entry) {
                        Entry::Occupied(known) => *known.get(),
                        Entry::Vacant(new) => *new.insert(self.function(&unit, &frame, name)?),
                    });
                }
                for block in holding(stretch) {
                    shares.extend(places.iter().map(|place| (*place, block)));
                }
            }
        }
        if shares.is_empty() {
            let blocks = self.without_lines(code, name);
            (all.iter()).for_each(|block| blocks.add(code.reached.get(block).copied()));
        }
        shares.sort_unstable();
        shares.dedup();
        for of_place in shares.chunk_by(|one, other| one.0 == other.0) {
            let blocks = self.blocks(of_place[0].0);
            (of_place.iter()).for_each(|(_, block)| blocks.add(code.reached.get(block).copied()));
        }
        Ok(())
    }

    /// The blocks of a function that is known by its name alone.
    pub fn without_lines(&mut self, code: &Code<'_>, name: &str) -> &mut Blocks {
        let path = code.path.to_string_lossy();
        let file = self.file_ids.get(&*path).copied().unwrap_or_else(|| {
            let short = code.path.file_name().unwrap_or_default().to_string_lossy();
            let (name, kind) = match code.debug {
                Some(_) => (format!("{short} (no lines)"), FileKind::Rest),
                None => (short.into_owned(), FileKind::Binary),
            };
            self.new_file(&path, name, code.path, kind)
        });
        let functions = &mut self.files[file].functions;
        &mut functions.entry(name.into()).or_default().1
    }

    fn blocks(&mut self, place: Place) -> &mut Blocks {
        match place {
            Place::Line(file, line) => self.files[file].lines.entry(line).or_default(),
            Place::Function(file, function) => {
                let (name, line) = self.functions[function].clone();
                let entry = self.files[file].functions.entry(name);
                &mut entry.or_insert((line, Blocks::default())).1
            }
        }
    }

    /// Goes by the declaration: the line table often puts a copy's code in its caller's file.
    fn function(
        &mut self,
        unit: &Unit<'_, '_>,
        frame: &Frame<'_>,
        symbol: &str,
    ) -> symbols::Result<Place> {
        let files = match &mut self.unit {
            Some((id, files)) if *id == unit.id() => files,
            other => &other.insert((unit.id(), unit.files()?)).1,
        };
        let declared = unit.declaration(frame)?;
        let declared = declared.and_then(|at| Some((files.get(at.file)?.clone(), at.line)));
        let (path, line) = declared.unwrap_or_else(|| (frame.file.into(), frame.line));
        let name = Some(frame.function).filter(|name| !name.is_empty());
        let (file, name) = (self.source(&path), name.map_or(symbol.into(), demangle));
        let entry = self.function_ids.entry((file, name.clone()));
        let function = entry.or_insert_with(|| {
            self.functions.push((name, line.max(1)));
            self.functions.len() - 1
        });
        Ok(Place::Function(file, *function))
    }

    fn source(&mut self, spelling: &str) -> usize {
        if let Some(id) = self.file_ids.get(spelling) {
            return *id;
        }
        let normal = normal_path(spelling);
        let id = self.file_ids.get(&normal).copied().unwrap_or_else(|| {
            let (name, path) = self.sources.locate(&normal);
            self.new_file(&normal, name, &path, FileKind::Source)
        });
        self.file_ids.insert(spelling.into(), id);
        id
    }

    fn new_file(&mut self, key: &str, name: String, path: &Path, kind: FileKind) -> usize {
        // A tree and its build folder can each have a file of one name.
        let is_taken = self.files.iter().any(|file| file.name == name);
        let name = if is_taken { key.into() } else { name };
        self.file_ids.insert(key.into(), self.files.len());
        self.files.push(File {
            name,
            path: path.into(),
            kind,
            lines: BTreeMap::new(),
            functions: BTreeMap::new(),
        });
        self.files.len() - 1
    }

    pub fn finish(mut self, title: String, reach: Reach) -> Coverage {
        (self.files).retain(|file| !file.lines.is_empty() || !file.functions.is_empty());
        self.files.sort_by(|one, other| one.name.cmp(&other.name));
        if reach.locations().next().is_none() {
            self.notes
                .push("the corpus claims no coverage on the latest build".into());
        }
        let sources = self.files.iter().filter(|it| it.kind == FileKind::Source);
        let (missing, present): (Vec<_>, Vec<_>) = sources.partition(|it| !it.path.is_file());
        let newer = present.into_iter();
        let newer = newer.filter(|it| modified(&it.path) > self.built).collect();
        for (files, what, advice) in [
            (missing, "not found", "name their folder with --source"),
            (newer, "newer than the build", "their lines may have moved"),
        ] {
            if let Some(first) = files.first() {
                let (count, path) = (files.len(), first.path.display());
                let note = format!("source files {what}: {count}, such as {path}; {advice}");
                self.notes.push(note);
            }
        }
        Coverage {
            title,
            files: self.files,
            notes: self.notes,
            reach,
            sources: self.sources,
        }
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|it| it.modified()).ok()
}
