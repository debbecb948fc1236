//! How much of the code in focus a campaign has reached.

use std::fmt;

use base::text::safe_line;
use serde::{Deserialize, Serialize};
use store::search::Figures;

use super::Explanation;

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
    /// How near the run came to those. Empty until it has ended.
    pub explanations: Vec<Explanation>,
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

    /// A branch or a program that several explanations share is shown once.
    fn explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.explanations.is_empty() {
            write!(f, "\n  how near the run came:")?;
        }
        for (index, explanation) in self.explanations.iter().enumerate() {
            for line in explanation.lines_after(&self.explanations[..index]) {
                write!(f, "\n    {line}")?;
            }
        }
        Ok(())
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
        self.explain(f)?;
        (self.warnings.iter()).try_for_each(|text| write!(f, "\n  warning: {}", safe_line(text)))
    }
}

fn list(f: &mut fmt::Formatter<'_>, title: &str, ranges: &[LineRange]) -> fmt::Result {
    if ranges.is_empty() {
        return Ok(());
    }
    write!(f, "\n  {title}:")?;
    for ranges in ranges.chunk_by(|one, other| one.file == other.file) {
        let file = safe_line(&ranges[0].file);
        write!(f, "\n    {file}: {}", numbers(ranges))?;
    }
    Ok(())
}

/// As in `3-5, 9`.
pub(super) fn numbers(ranges: &[LineRange]) -> String {
    let one = |range: &LineRange| match range.first == range.last {
        true => range.first.to_string(),
        false => format!("{}-{}", range.first, range.last),
    };
    Vec::from_iter(ranges.iter().map(one)).join(", ")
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

    #[test]
    fn no_list_is_cut_off() {
        let range = |number| LineRange {
            file: format!("{}.c", number / 100),
            first: number,
            last: number,
        };
        let report = FocusReport {
            never_reached: (0..10_000).map(range).collect(),
            ..FocusReport::default()
        };
        let text = report.to_string();
        assert!(text.ends_with(", 9998, 9999") && text.lines().count() == 102);
    }
}
