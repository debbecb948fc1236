//! What a corpus reaches, by file, function and line.

mod collector;
mod html;
mod kernel;
mod lcov;
mod program;
mod reach;
mod sources;
mod unreached;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

pub use self::kernel::Kernel;
use self::reach::{Reach, Witness};
use self::sources::Sources;
pub use self::sources::given_folder;
pub use self::unreached::Part;
use crate::Error;

pub struct Coverage {
    title: String,
    /// In order of name.
    files: Vec<File>,
    notes: Vec<String>,
    reach: Reach,
    sources: Sources,
}

struct File {
    name: String,
    /// Where it is now, or else where it was built.
    path: PathBuf,
    kind: FileKind,
    lines: BTreeMap<u32, Blocks>,
    /// By name, with the line of each. That is 0 outside a source file.
    functions: BTreeMap<String, (u32, Blocks)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum FileKind {
    Source,
    /// Stands for all the code of a binary that has no debug information.
    Binary,
    /// The functions that a binary's debug information leaves out.
    Rest,
}

/// The blocks of a function, or the statements of a line.
#[derive(Clone, Copy, Default)]
struct Blocks {
    /// 0 if unknown.
    all: u32,
    reached: u32,
    /// The shortest program that reaches one of them.
    witness: Option<Witness>,
}

impl Blocks {
    fn add(&mut self, witness: Option<Witness>) {
        self.all = self.all.saturating_add(1);
        self.reach(witness);
    }

    fn reach(&mut self, witness: Option<Witness>) {
        self.reached = self.reached.saturating_add(witness.is_some().into());
        self.witness = self.witness.into_iter().chain(witness).min();
    }
}

/// How many of these were reached at all, and how many there are.
fn tally<'a>(all: impl Iterator<Item = &'a Blocks>) -> [u64; 2] {
    all.fold([0, 0], |[reached, all], blocks| {
        [reached + u64::from(blocks.reached > 0), all + 1]
    })
}

impl File {
    fn function_blocks(&self) -> impl Iterator<Item = &Blocks> {
        self.functions.values().map(|(_, blocks)| blocks)
    }
}

impl Coverage {
    /// What a reader should know: each fallback that was taken, and each reason for doubt.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// How many lines of these source files were reached, and how many have code.
    pub fn lines_in(&self, sources: &[String]) -> [u64; 2] {
        let files = self.files.iter();
        let named = files.filter(|file| sources.iter().any(|it| file.path.ends_with(it)));
        tally(named.flat_map(|file| file.lines.values()))
    }

    /// Such as `3 of 9 lines and 1 of 2 functions reached`.
    pub fn summary(&self) -> String {
        let part = |tally: [u64; 2], what| {
            let [reached, all] = tally.map(indicatif::HumanCount);
            format!("{reached} of {all} {what}")
        };
        let functions = tally(self.files.iter().flat_map(File::function_blocks));
        let functions = part(functions, "functions reached");
        match tally(self.files.iter().flat_map(|file| file.lines.values())) {
            [_, 0] => functions,
            lines => format!("{} and {functions}", part(lines, "lines")),
        }
    }
}

const NEEDS_CODE: &str =
    "a report needs the code that the campaign ran on; `--format pcs` does not";

fn unreadable(path: &Path, cause: impl Display) -> Error {
    Error::bad_input(format!("cannot read {}: {cause}", path.display())).help(NEEDS_CODE)
}
