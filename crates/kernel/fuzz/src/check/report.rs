//! The result of a check. `--json` prints it as it is.

use std::path::PathBuf;

use base::text::count;
use kbuild::{Origin, Unbuilt};
use serde::Serialize;
use store::{Finding, Reproduced};

use super::Sides;
use crate::FocusReport;
use crate::repro::{C_FILE, PROGRAM_FILE};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Conclusion {
    /// The change has a bug that its base lacks.
    Failed,
    Passed,
    /// The check shows neither, for the reasons in [`CheckReport::doubts`].
    #[default]
    Unproven,
}

/// Its texts are not yet safe to print.
#[derive(Clone, Debug, Default, Serialize)]
pub struct CheckReport {
    pub result: Conclusion,
    pub doubts: Vec<String>,
    pub base: Origin,
    pub head: Origin,
    /// The head's bzImage.
    pub kernel: String,
    /// Those that were turned on for the change.
    pub options: Vec<String>,
    /// Of fuzzing the head.
    pub programs: u64,
    pub seconds: f64,
    pub new: Vec<Bug>,
    /// Met on the head, and not shown to be either new or old.
    pub unclear: Vec<Bug>,
    pub old: Vec<Bug>,
    pub fixed: Vec<Bug>,
    pub unbuilt: Vec<Unbuilt>,
    /// `None` if nothing was fuzzed, or there was no code to aim at.
    pub focus: Option<FocusReport>,
    /// The kinds of bug that these kernels have no detector for.
    pub cannot_show: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Bug {
    /// `None` for a kernel that does not boot, which is no finding.
    pub id: Option<String>,
    pub title: String,
    /// Why it is in its list.
    pub reason: String,
    pub reproduced: Option<Reproduced>,
    /// The reproducer's files.
    pub program: Option<String>,
    pub c: Option<String>,
    /// The program's text, without its header.
    pub calls: Option<String>,
    /// What the kernel printed.
    pub report: String,
}

impl Bug {
    pub(super) fn of(finding: &Finding, reason: String) -> Self {
        let file = |name| Some(finding.path.join(name)).filter(|it| it.is_file());
        let text = |path: PathBuf| path.to_string_lossy().into_owned();
        let report = finding.report().ok().flatten().unwrap_or_default();
        // Its first line names the build by a path of this machine.
        let body = report
            .strip_prefix("Kernel: ")
            .and_then(|it| it.split_once('\n'));
        Self {
            id: Some(finding.id.clone()),
            title: finding.title.clone(),
            reason,
            reproduced: finding.reproduced,
            program: file(PROGRAM_FILE).map(text),
            c: file(C_FILE).map(text),
            calls: finding.attachment(PROGRAM_FILE).ok().flatten().map(|text| {
                let lines = text
                    .lines()
                    .skip_while(|it| it.starts_with('#') || it.is_empty());
                Vec::from_iter(lines).join("\n")
            }),
            report: body.map_or(&*report, |it| it.1).trim().to_owned(),
        }
    }
}

impl CheckReport {
    pub(super) fn new(sides: &Sides) -> Self {
        Self {
            base: sides.change.base.origin.clone(),
            head: sides.change.head.origin.clone(),
            kernel: sides.head.kernel.image.to_string_lossy().into(),
            options: sides.options(),
            unbuilt: sides.built.unbuilt.clone(),
            ..Self::default()
        }
    }

    /// For a change that makes no difference to a guest.
    pub fn without_a_run(sides: &Sides) -> Self {
        let mut report = Self::new(sides);
        report
            .doubts
            .push("nothing of the change is code in this kernel".into());
        report
    }

    /// For a check that has ended with this error.
    pub fn of_failure(error: String) -> Self {
        Self {
            doubts: vec![error],
            ..Self::default()
        }
    }

    fn is_reached(&self) -> bool {
        // A block may hold the test before a changed line, so lines decide where they can.
        self.focus.as_ref().is_some_and(|it| {
            it.lines_reached > 0
                || it.sites_reached > 0 && (it.lines == 0 || !it.unclear.is_empty())
        })
    }

    pub(super) fn concluded(mut self) -> Self {
        if !self.is_reached() && self.new.is_empty() {
            self.doubts.push("nothing of the change was reached".into());
        }
        if !self.unclear.is_empty() {
            let bugs = count(self.unclear.len() as u64, "bug", "bugs");
            self.doubts
                .push(format!("{bugs} could not be shown to be old"));
        }
        self.result = if !self.new.is_empty() {
            Conclusion::Failed
        } else if self.doubts.is_empty() {
            Conclusion::Passed
        } else {
            Conclusion::Unproven
        };
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_passes_only_if_it_reached_the_change_and_every_bug_is_old() {
        let result = |lines_reached, change: fn(&mut CheckReport)| {
            let focus = Some(FocusReport {
                sites_reached: 1,
                lines: 2,
                lines_reached,
                ..FocusReport::default()
            });
            let mut report = CheckReport {
                focus,
                ..CheckReport::default()
            };
            change(&mut report);
            report.concluded().result
        };
        assert_eq!(
            result(1, |it| it.old.push(Bug::default())),
            Conclusion::Passed
        );
        assert_eq!(
            result(0, |it| it.new.push(Bug::default())),
            Conclusion::Failed
        );
        for unproven in [
            result(0, |_| {}),
            result(1, |it| it.focus = None),
            result(1, |it| it.unclear.push(Bug::default())),
            result(1, |it| it.doubts.push("it was interrupted".into())),
        ] {
            assert_eq!(unproven, Conclusion::Unproven);
        }
    }
}
