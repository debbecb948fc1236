//! What `corpus import` has done, as JSON and as text.

use std::collections::BTreeMap;
use std::io::{self, Write};

use base::text::{count, safe_line};
use program::Repair;
use serde::Serialize;

use super::gather::Gathered;
use super::sources::Unusable;
use super::traces::Traced;

/// The text names this many of each sort, and counts the rest.
const NAMED: usize = 10;

#[derive(Default, Serialize)]
pub struct Report {
    /// The repaired and the dormant are among them.
    pub imported: u64,
    pub duplicates: u64,
    pub repaired: Vec<Repaired>,
    pub dormant: Vec<Dormant>,
    pub unusable: Vec<Unusable>,
    pub gathered: Vec<Gathered>,
    pub traced: Option<Traced>,
}

#[derive(Serialize)]
pub struct Repaired {
    pub source: String,
    pub id: u64,
    pub repairs: Vec<Change>,
}

#[derive(Serialize)]
pub struct Change {
    pub line: Option<usize>,
    pub kind: &'static str,
    pub message: String,
}

/// It is stored, but has a call that the agent never makes.
#[derive(Serialize)]
pub struct Dormant {
    pub source: String,
    pub id: u64,
    pub reason: String,
}

impl From<Repair> for Change {
    fn from(repair: Repair) -> Self {
        Self {
            line: Some(repair.line),
            kind: repair.kind.as_str(),
            message: repair.message,
        }
    }
}

impl Change {
    pub fn of_constants() -> Self {
        Self {
            line: None,
            kind: "programs whose constants were set anew",
            message: "a constant has another value in the descriptions".into(),
        }
    }
}

impl Report {
    pub fn write(&self, out: &mut impl Write, has_files: bool) -> io::Result<()> {
        self.traced.iter().try_for_each(|it| it.write(out))?;
        if has_files {
            let imported = count(self.imported, "program", "programs");
            writeln!(out, "imported    {imported}, for the next run to triage")?;
            writeln!(out, "duplicates  {}", self.duplicates)?;
            writeln!(out, "repaired    {}", self.repaired.len())?;
            self.write_repairs(out)?;
            writeln!(out, "dormant     {}", self.dormant.len())?;
            write_reasons(out, self.dormant.iter().map(|it| (&it.source, &it.reason)))?;
            writeln!(out, "unusable    {}", self.unusable.len())?;
            write_reasons(out, self.unusable.iter().map(|it| (&it.source, &it.reason)))?;
        }
        (self.gathered.iter()).try_for_each(|gathered| writeln!(out, "{gathered}"))
    }

    fn write_repairs(&self, out: &mut impl Write) -> io::Result<()> {
        let mut kinds = BTreeMap::new();
        for program in &self.repaired {
            for change in &program.repairs {
                (kinds.entry(change.kind).or_insert((0, program, change))).0 += 1;
            }
        }
        for (kind, (times, program, first)) in kinds {
            let line = first
                .line
                .map_or(String::new(), |it| format!(", line {it}"));
            let example = safe_line(&format!("{}{line}: {}", program.source, first.message));
            writeln!(out, "  {kind}: {times}; the first is {example}")?;
        }
        Ok(())
    }
}

pub fn write_reasons<'a>(
    out: &mut impl Write,
    all: impl ExactSizeIterator<Item = (&'a String, &'a String)>,
) -> io::Result<()> {
    let more = all.len().saturating_sub(NAMED);
    for (source, reason) in all.take(NAMED) {
        writeln!(out, "  {}", safe_line(&format!("{source}: {reason}")))?;
    }
    match more {
        0 => Ok(()),
        _ => writeln!(out, "  and {more} more, which --json lists"),
    }
}
