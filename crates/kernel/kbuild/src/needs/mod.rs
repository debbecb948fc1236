//! Which options a change needs, so that its files and its lines are compiled.

mod condition;
mod kconfig;
mod makefiles;
#[cfg(test)]
mod tests;

use std::cell::LazyCell;
use std::fs;
use std::path::Path;

use walkdir::WalkDir;

use self::condition::{Branches, Condition, whole_lines};
use self::kconfig::{Kconfig, Solver};
use self::makefiles::Makefiles;
use crate::config::Config;
use crate::error::Error;
use crate::git::ChangedFile;

const SOURCE_ENDINGS: [&str; 4] = [".c", ".h", ".S", ".rs"];
const OUTSIDE_THE_KERNEL: [&str; 4] = ["tools/", "scripts/", "Documentation/", "usr/"];

/// Lists the C files that hold a text.
pub(crate) type Search<'s> = &'s dyn Fn(&str) -> Result<Vec<String>, Error>;

/// A changed source file that a kernel lacks.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Unbuilt {
    pub file: String,
    pub reason: String,
}

/// What the files of a change ask of a configuration.
pub(crate) struct Needs<'t> {
    tree: &'t Path,
    files: Vec<FileNeeds<'t>>,
}

struct FileNeeds<'t> {
    file: &'t ChangedFile,
    /// For it to be compiled. `None` if nothing tells.
    whole: Option<Condition>,
    /// For each of its changed lines.
    lines: Vec<Condition>,
}

impl<'t> Needs<'t> {
    pub(crate) fn of(
        tree: &'t Path,
        files: &'t [ChangedFile],
        search: Search,
    ) -> Result<Self, Error> {
        let mut makefiles = Makefiles::new(tree);
        let is_c = |it: &ChangedFile| it.path.ends_with(".c") && foreign(&it.path).is_none();
        let has_c = files.iter().any(is_c);
        let mut all = Vec::new();
        for file in files {
            let (mut whole, mut lines) = (None, Vec::new());
            if is_source(&file.path) && foreign(&file.path).is_none() {
                lines = conditions_of_lines(&read(&tree.join(&file.path)), file);
                let is_header = file.path.ends_with(".h");
                if !is_header {
                    whole = makefiles.condition_of(Path::new(&file.path));
                }
                // The search takes seconds, and a header mostly changes with a file that uses it.
                if whole.is_none() && !(is_header && has_c) {
                    whole = condition_of_includers(&file.path, &mut makefiles, search)?;
                }
            }
            all.push(FileNeeds { file, whole, lines });
        }
        Ok(Self { tree, files: all })
    }

    /// Sets of options to turn on in `config`, the most needed first. None of them is `refused`.
    pub(crate) fn plans(&self, config: &Config, refused: &[&str]) -> Vec<Vec<String>> {
        let kconfig = LazyCell::new(|| Kconfig::read(self.tree));
        let mut wanted = Vec::from_iter(self.files.iter().filter_map(|it| it.whole.clone()));
        for FileNeeds { file, whole, lines } in &self.files {
            if file.path.contains("Kconfig") {
                let names = kconfig.defined_at(&file.path, &file.lines);
                wanted.extend(names.into_iter().map(|it| Condition::On(it.into())));
            }
            let within = |line: &Condition| whole.iter().chain([line]).cloned().collect();
            wanted.extend(lines.iter().map(|it| Condition::All(within(it))));
        }
        wanted.retain(|it| it.fails(config));
        if wanted.is_empty() {
            return Vec::new();
        }
        let mut solver = Solver::new(&kconfig, config, refused);
        let mut plans = Vec::new();
        for plan in wanted.iter().filter_map(|it| solver.solve(it)) {
            let plan = Vec::from_iter(plan);
            if !plans.contains(&plan) {
                plans.push(plan);
            }
        }
        plans
    }

    /// `build` is make's folder, which may also hold objects of earlier configurations.
    pub(crate) fn unbuilt(&self, config: &Config, build: &Path) -> Vec<Unbuilt> {
        let reason = |needs: &FileNeeds| {
            let path = &needs.file.path;
            if let Some(reason) = foreign(path) {
                return Some(reason.to_owned());
            }
            match needs.whole.as_ref().filter(|it| it.fails(config)) {
                // A header may also be included through others.
                Some(_) if path.ends_with(".h") && is_read_by_a_command(path, build) => None,
                Some(condition) => Some(match condition.lacking(config) {
                    Some(name) => format!("it needs CONFIG_{name}, which could not be turned on"),
                    None => "it needs an option to be off that this kernel has on".to_owned(),
                }),
                None if is_read_by_a_command(path, build) => None,
                None => Some("nothing in this configuration compiles or includes it".to_owned()),
            }
        };
        let sources = self.files.iter().filter(|it| is_source(&it.file.path));
        let unbuilt = sources.filter_map(|needs| {
            Some(Unbuilt {
                reason: reason(needs)?,
                file: needs.file.path.clone(),
            })
        });
        unbuilt.collect()
    }
}

/// Whether the path is that of code, by its ending.
pub fn is_source(path: &str) -> bool {
    SOURCE_ENDINGS.iter().any(|it| path.ends_with(it))
}

/// Why no option can bring the file into an x86 kernel.
fn foreign(path: &str) -> Option<&'static str> {
    if OUTSIDE_THE_KERNEL.iter().any(|it| path.starts_with(it)) {
        Some("it is no part of the kernel")
    } else if path.starts_with("arch/") && !path.starts_with("arch/x86/") {
        Some("it is for another architecture")
    } else {
        None
    }
}

/// Empty for a file that is not there.
fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// That one of the files that include it is compiled.
fn condition_of_includers(
    path: &str,
    makefiles: &mut Makefiles,
    search: Search,
) -> Result<Option<Condition>, Error> {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    let public = path.rsplit_once("include/").map(|it| it.1);
    let mut includers = match public {
        Some(public) => search(&format!("{}>", public.trim_start_matches("uapi/")))?,
        None => search(&format!("{name}\""))?,
    };
    includers.retain(|it| foreign(it).is_none() && (public.is_some() || it.starts_with(folder)));
    let ways = includers.iter();
    let ways = Vec::from_iter(ways.filter_map(|it| makefiles.condition_of(Path::new(it))));
    Ok((!ways.is_empty()).then_some(Condition::Any(ways)))
}

/// The `#if` around each changed line, and the options that such a line tests in C.
fn conditions_of_lines(text: &str, file: &ChangedFile) -> Vec<Condition> {
    let (mut all, mut branches) = (Vec::new(), Branches::default());
    for (number, line) in whole_lines(text) {
        let directive = line.trim_start().strip_prefix('#').map(str::trim_start);
        let (keyword, rest) = directive.map_or(("", ""), |it| {
            it.split_at(
                it.find(|it: char| !it.is_ascii_alphabetic())
                    .unwrap_or(it.len()),
            )
        });
        match keyword {
            "if" | "ifdef" => branches.open(Condition::of_c(rest)),
            "ifndef" => branches.open(Condition::of_c(rest).negated()),
            "elif" => branches.switch(Condition::of_c(rest)),
            "else" => branches.switch(Condition::TRUE),
            "endif" => branches.close(),
            _ => {}
        }
        if file.lines.iter().any(|it| it.contains(&number)) {
            all.push(branches.condition());
            if directive.is_none() && line.contains("IS_ENABLED(") && !line.contains("!IS_ENABLED")
            {
                all.push(Condition::of_names(&line));
            }
            all.dedup();
        }
    }
    all
}

/// Kbuild keeps beside each object the command that made it, and the files that it read.
fn is_read_by_a_command(path: &str, build: &Path) -> bool {
    let file = Path::new(path);
    if !path.ends_with(".h") && build.join(file).with_extension("o").exists() {
        return true;
    }
    // A file of the same folder may be spelled with `./` or `../` in the middle.
    let name = format!("/{} ", file.file_name().unwrap_or_default().display());
    let beside = build.join(file.parent().unwrap_or(file));
    let mentions = |folder: &Path, text: &str| {
        let mut entries = WalkDir::new(folder).into_iter().flatten();
        entries.any(|it| {
            it.file_name().to_string_lossy().ends_with(".o.cmd") && read(it.path()).contains(text)
        })
    };
    mentions(&beside, &name) || mentions(build, &format!("/{path} "))
}
