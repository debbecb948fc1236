//! A check's report for a terminal.

use std::path::Path;

use base::text::{safe_line, safe_lines};
use indicatif::HumanCount;
use kernel::check::{Bug, CheckReport};

use super::{headline, lists};

pub fn of(report: &CheckReport, dir: &Path) -> String {
    let mut lines = vec![
        format!("Change: {}", report.head),
        format!("Base:   {}", report.base),
    ];
    if !report.options.is_empty() {
        lines.push(format!("Turned on: {}", report.options.join(" ")));
    }
    lines.extend(effort(report).map(|it| format!("Fuzzed: {it}")));
    if !report.cannot_show.is_empty() {
        lines.push(format!("Not looked for: {}", report.cannot_show.join(", ")));
    }
    for (heading, bugs) in lists(report).into_iter().filter(|it| !it.1.is_empty()) {
        lines.push(format!("\n{heading}:"));
        lines.extend(bugs.iter().flat_map(describe));
    }
    if !report.unbuilt.is_empty() {
        lines.push("\nChanged files that are not built:".into());
        let line = |it: &kbuild::Unbuilt| safe_line(&format!("  {}: {}", it.file, it.reason));
        lines.extend(report.unbuilt.iter().map(line));
    }
    lines.extend(report.focus.iter().map(|it| format!("\n{it}")));
    lines.extend(report.warnings.iter().map(|it| format!("\nwarning: {it}")));
    lines.push(format!("\n{}", headline(report)));
    lines.extend(report.doubts.iter().map(|it| format!("  {it}")));
    if let Some(id) = (report.new.iter().chain(&report.unclear)).find_map(|it| it.id.as_ref()) {
        let dir = safe_line(&dir.to_string_lossy());
        lines.push(format!(
            "`trapline findings {dir} --markdown {id}` shows the whole report"
        ));
    }
    safe_lines(&(lines.join("\n") + "\n"))
}

pub fn effort(report: &CheckReport) -> Option<String> {
    let programs = HumanCount(report.programs);
    (report.programs > 0).then(|| format!("{programs} programs in {:.0} s", report.seconds))
}

fn describe(bug: &Bug) -> Vec<String> {
    let id = bug
        .id
        .as_ref()
        .map(|it| format!("{it}  "))
        .unwrap_or_default();
    let mut lines = vec![
        format!("  {id}{}", bug.title),
        format!("    {}", bug.reason),
    ];
    if let Some((program, count)) = bug.program.as_ref().zip(bug.reproduced) {
        lines.push(format!("    {program} ({count} fresh guests)"));
    }
    if bug.id.is_none() {
        lines.extend(bug.report.lines().map(|it| format!("    {it}")));
    }
    lines.iter().map(|it| safe_line(it)).collect()
}
