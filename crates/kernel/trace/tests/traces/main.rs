//! From strace's text to programs, with the built-in descriptions. No program is run.
//!
//! The three text files are strace 6.1's output for `crates/cli/tests/env/programs/workload.c`.

mod forms;
mod linking;
mod properties;

use std::sync::LazyLock;

use syzlang::Target;
use trapline_trace::strace::{Names, Reader};
use trapline_trace::{Importer, LeftOut, Summary};

static TARGET: LazyLock<Target> = LazyLock::new(|| syzlang::descriptions::load(&[]).unwrap());
static NAMES: LazyLock<Names> = LazyLock::new(|| Names::new(&TARGET));

const TERMINAL: &str = include_str!("terminal.txt");

struct Imported {
    programs: Vec<String>,
    summary: Summary,
}

fn import(text: impl AsRef<[u8]>) -> Imported {
    let mut importer = Importer::new(&TARGET, |_| true);
    Reader::new(text.as_ref(), &NAMES, 0).for_each(|event| importer.take(event.unwrap()));
    Imported::from(importer)
}

impl From<Importer<'_>> for Imported {
    fn from(importer: Importer) -> Self {
        let (programs, summary) = importer.finish();
        for program in &programs {
            assert_eq!(program.validate(&TARGET), Ok(()));
        }
        let programs = programs.iter().map(|it| it.to_text(&TARGET)).collect();
        Self { programs, summary }
    }
}

impl Imported {
    /// Requires a program that has lines with these parts in this order. `*` stands for any text.
    #[track_caller]
    fn has(&self, lines: &[&str]) {
        let matches = |line: &str, pattern: &str| {
            let mut parts = pattern.split('*');
            (parts.try_fold(line, |rest, part| Some(rest.split_once(part)?.1))).is_some()
        };
        let fits = |program: &String| {
            let mut all = program.lines();
            lines.iter().all(|it| all.any(|line| matches(line, it)))
        };
        let all = self.programs.join("\n");
        assert!(self.programs.iter().any(fits), "{lines:#?}\n{all}");
    }

    #[track_caller]
    fn lacks(&self, text: &str) {
        let all = self.programs.join("\n");
        assert!(!all.contains(text), "{text}\n{all}");
    }

    fn left_out(&self, reason: LeftOut) -> u64 {
        let names = self.summary.left_out.get(&reason);
        names.map_or(0, |it| it.values().sum())
    }
}
