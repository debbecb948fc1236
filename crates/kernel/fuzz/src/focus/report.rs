//! How much of the code in focus a campaign has reached.

use std::fmt;

use base::text::safe_line;
use serde::{Deserialize, Serialize};
use store::search::Figures;

/// The terminal gets this many files of a list, and this many ranges of a file.
const SHOWN: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FocusReport {
    /// The paths and functions that were asked for.
    pub places: Vec<String>,
    /// The patches that were asked for.
    pub diffs: Vec<String>,
    /// The traced blocks in focus. 0 if the kernel does not tell.
    pub sites: u64,
    pub sites_reached: u64,
    /// The changed lines of which coverage shows whether they ran.
    pub lines: u64,
    pub lines_reached: u64,
    pub never_reached: Vec<LineRange>,
    /// Changed lines with code, of which nothing shows whether their statement ran.
    pub unclear: Vec<LineRange>,
    /// Changed lines with no traced code in this kernel.
    pub without_code: Vec<LineRange>,
    /// Reasons to doubt the rest.
    pub warnings: Vec<String>,
}

/// Lines count from 1, and `last` is included.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LineRange {
    pub file: String,
    pub first: u32,
    pub last: u32,
}

impl FocusReport {
    /// From the figures that a run has saved. `None` if it had no focus.
    pub fn of(figures: &Figures) -> Option<Self> {
        Self::deserialize(&figures.focus).ok()
    }
}

/// Several lines, with no newline after the last.
impl fmt::Display for FocusReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let asked = [&self.places[..], &self.diffs].concat().join(", ");
        write!(f, "focus on {}: {}", safe_line(&asked), self.sites_reached)?;
        if self.sites > 0 {
            write!(f, " of {}", self.sites)?;
        }
        write!(f, " blocks reached")?;
        if self.lines > 0 {
            let (reached, all) = (self.lines_reached, self.lines);
            write!(f, ", {reached} of {all} changed lines")?;
        }
        list(f, "never reached", &self.never_reached)?;
        list(f, "nothing shows whether they ran", &self.unclear)?;
        list(f, "no traced code in this kernel", &self.without_code)?;
        (self.warnings.iter()).try_for_each(|text| write!(f, "\n  warning: {}", safe_line(text)))
    }
}

fn list(f: &mut fmt::Formatter<'_>, title: &str, ranges: &[LineRange]) -> fmt::Result {
    if ranges.is_empty() {
        return Ok(());
    }
    write!(f, "\n  {title}:")?;
    let mut files = ranges.chunk_by(|one, other| one.file == other.file);
    for ranges in files.by_ref().take(SHOWN) {
        write!(f, "\n    {}:", safe_line(&ranges[0].file))?;
        for (index, LineRange { first, last, .. }) in ranges.iter().take(SHOWN).enumerate() {
            write!(f, "{} {first}", if index == 0 { "" } else { "," })?;
            if last != first {
                write!(f, "-{last}")?;
            }
        }
        if ranges.len() > SHOWN {
            write!(f, " and {} more", ranges.len() - SHOWN)?;
        }
    }
    match files.count() {
        0 => Ok(()),
        more => write!(f, "\n    and {more} more files"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_report_groups_lines_by_file_and_keeps_names_as_text() {
        let range = |file: &str, first, last| LineRange {
            file: file.into(),
            first,
            last,
        };
        let report = FocusReport {
            diffs: vec!["fix.patch".into()],
            sites: 9,
            sites_reached: 4,
            lines: 6,
            lines_reached: 2,
            never_reached: vec![range("fs/a.c", 3, 5), range("fs/a.c", 9, 9)],
            without_code: vec![range("\x1b[2J\n.c", 1, 1)],
            ..FocusReport::default()
        };
        let expected = "\
focus on fix.patch: 4 of 9 blocks reached, 2 of 6 changed lines
  never reached:
    fs/a.c: 3-5, 9
  no traced code in this kernel:
    \\u{1b}[2J\\n.c: 1";
        assert_eq!(report.to_string(), expected);
    }
}
