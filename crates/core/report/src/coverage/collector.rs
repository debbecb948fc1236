//! Shares the blocks of a binary out among lines and functions.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::time::SystemTime;

use rustc_hash::{FxHashMap, FxHashSet};
use symbols::{DebugInfo, Frame, Statement, Unit, demangle, normal_path, statements_in};

use super::{Blocks, Coverage, File, FileKind, Reach, Sources, Witness};

/// A binary, and the blocks of it that the corpus reaches.
pub struct Code<'a> {
    pub path: &'a Path,
    pub debug: Option<DebugInfo<'a>>,
    pub reached: BTreeMap<u64, Witness>,
}

/// A function's file, and its own index in the collector.
type Function = (usize, usize);

/// The unit that was met last.
#[derive(Default)]
struct LastUnit {
    id: Option<usize>,
    files: Vec<String>,
    statements: Vec<Statement>,
}

#[derive(Default)]
pub struct Collector {
    pub sources: Sources,
    pub notes: Vec<String>,
    /// Each function counts whole for the file that it was compiled in, and lines do not.
    pub is_outline: bool,
    files: Vec<File>,
    /// By every spelling of their paths.
    file_ids: FxHashMap<String, usize>,
    /// Each function's name and line.
    functions: Vec<(String, u32)>,
    function_ids: FxHashMap<(usize, String), usize>,
    unit: LastUnit,
    /// Lines with a statement of which nothing shows whether it ran.
    unclear: FxHashSet<(usize, u32)>,
    built: Option<SystemTime>,
}

impl Collector {
    /// Starts on a binary. `advice` says how it gets debug information.
    pub fn begin(&mut self, code: &Code<'_>, advice: &str) {
        self.unit = LastUnit::default();
        self.built = self.built.max(modified(code.path));
        if code.debug.is_none() {
            self.notes.push(format!(
                "{} has no debug information, so its coverage is by function, without lines; {advice}",
                code.path.display()
            ));
        }
    }

    /// Adds a function whose blocks have the marks `all`.
    pub fn add(
        &mut self,
        code: &Code<'_>,
        name: &str,
        range: Range<u64>,
        all: &[u64],
        blocks: impl FnOnce() -> symbols::Blocks,
    ) -> symbols::Result<()> {
        let (mut shares, mut compiled_in) = (Vec::new(), None);
        let unit = code.debug.as_ref().and_then(|it| it.unit_at(range.start));
        if self.is_outline {
            compiled_in = unit.and_then(|it| it.path()).map(|path| self.source(&path));
        } else if let Some((debug, unit)) = code.debug.as_ref().zip(unit) {
            if self.unit.id != Some(unit.id()) {
                self.unit = LastUnit {
                    id: Some(unit.id()),
                    files: unit.files()?,
                    statements: unit.statements()?,
                };
            }
            let (blocks, mut copies) = (blocks(), FxHashMap::default());
            self.add_lines(code, &range, &blocks);
            for stretch in debug.stretches(range)? {
                let marks = blocks.sure_marks(stretch.clone());
                for frame in debug.frames(stretch.start)? {
                    if frame.line == 0 || frame.file.is_empty() {
                        continue;
                    }
                    let function = match copies.entry(frame.entry) {
                        Entry::Occupied(known) => *known.get(),
                        Entry::Vacant(new) => *new.insert(self.function(&unit, &frame, name)?),
                    };
                    shares.extend(marks.iter().map(|mark| (function, *mark)));
                }
            }
        }
        if shares.is_empty() {
            let blocks = match compiled_in {
                Some(file) => &mut self.files[file].functions.entry(name.into()).or_default().1,
                None => self.without_lines(code, name),
            };
            (all.iter()).for_each(|block| blocks.add(code.reached.get(block).copied()));
        }
        shares.sort_unstable();
        shares.dedup();
        for of_function in shares.chunk_by(|one, other| one.0 == other.0) {
            let (file, function) = of_function[0].0;
            let (name, line) = self.functions[function].clone();
            let entry = self.files[file].functions.entry(name);
            let blocks = &mut entry.or_insert((line, Blocks::default())).1;
            (of_function.iter()).for_each(|(_, mark)| blocks.add(code.reached.get(mark).copied()));
        }
        Ok(())
    }

    /// A line counts each of its statements and their copies, where the marks tell if that ran.
    fn add_lines(&mut self, code: &Code<'_>, range: &Range<u64>, blocks: &symbols::Blocks) {
        let statements = statements_in(&self.unit.statements, range).iter();
        let distinct = statements.map(|it| (it.file, it.line, blocks.evidence(it)));
        for (file, line, evidence) in BTreeSet::from_iter(distinct) {
            let Some(path) = self.unit.files.get(file).cloned() else {
                continue;
            };
            let file = self.source(&path);
            if evidence
                .has_run(|mark| code.reached.contains_key(&mark))
                .is_some()
            {
                let witness = evidence
                    .sure
                    .iter()
                    .filter_map(|it| code.reached.get(it).copied())
                    .min();
                self.files[file].lines.entry(line).or_default().add(witness);
            } else {
                self.unclear.insert((file, line));
            }
        }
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

    /// Goes by the declaration: the line table often puts a copy's code in its caller's file.
    fn function(
        &mut self,
        unit: &Unit<'_, '_>,
        frame: &Frame<'_>,
        symbol: &str,
    ) -> symbols::Result<Function> {
        let files = &self.unit.files;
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
        Ok((file, *function))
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
        for (file, line) in self.unclear {
            let lines = &mut self.files[file].lines;
            if lines.get(&line).is_some_and(|it| it.reached == 0) {
                lines.remove(&line);
            }
        }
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
