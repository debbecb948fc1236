//! A check's report for a pull request or a job's summary.

use base::text::head;
use kernel::check::{Bug, CheckReport};

use super::{headline, lists, text};
use crate::markdown::{Document, code};

/// Of each trace and program. GitHub takes 64 KiB in a comment.
const MOST_BYTES: usize = 8 << 10;

pub fn of(report: &CheckReport) -> String {
    let mut page = Document::default();
    page.paragraph(&format!("# {}", headline(report)));
    if !report.doubts.is_empty() {
        page.block("", &report.doubts.join("\n"));
    }
    if report.kernel.is_empty() {
        return page.into_text();
    }
    let mut facts = vec![
        ("Change", code(&report.head.to_string())),
        ("Base", code(&report.base.to_string())),
    ];
    if !report.options.is_empty() {
        facts.push(("Turned on", code(&report.options.join(" "))));
    }
    facts.extend(text::effort(report).map(|it| ("Fuzzed", it)));
    if !report.cannot_show.is_empty() {
        facts.push(("Not looked for", report.cannot_show.join(", ")));
    }
    page.facts(&facts);

    let [new, unclear, old, fixed] = lists(report);
    for (heading, bugs) in [new, unclear].into_iter().filter(|it| !it.1.is_empty()) {
        page.paragraph(&format!("## {heading}"));
        bugs.iter().for_each(|bug| in_full(&mut page, bug));
    }
    for (heading, bugs) in [old, fixed] {
        let item =
            |bug: &Bug| format!("{} ({})", code(&bug.title), bug.id.as_deref().unwrap_or(""));
        list(&mut page, heading, bugs.iter().map(item));
    }
    let unbuilt = report.unbuilt.iter();
    let unbuilt = unbuilt.map(|it| format!("{}: {}", code(&it.file), code(&it.reason)));
    list(&mut page, "Changed files that are not built", unbuilt);
    if let Some(focus) = &report.focus {
        page.paragraph("## Changed lines");
        page.block("", &focus.to_string());
    }
    if !report.warnings.is_empty() {
        page.paragraph("## Warnings");
        page.block("", &report.warnings.join("\n"));
    }
    page.into_text()
}

fn list(page: &mut Document, heading: &str, items: impl Iterator<Item = String>) {
    let items = Vec::from_iter(items.map(|it| format!("- {it}")));
    if !items.is_empty() {
        page.paragraph(&format!("## {heading}"));
        page.paragraph(&items.join("\n"));
    }
}

fn in_full(page: &mut Document, bug: &Bug) {
    page.paragraph(&format!("### {}", code(&bug.title)));
    let mut facts = Vec::from_iter(bug.id.clone().map(|id| ("Finding", id)));
    facts.push(("Why", code(&bug.reason)));
    facts.extend(
        bug.reproduced
            .map(|it| ("Reproduced", format!("in {it} fresh guests"))),
    );
    page.facts(&facts);
    for text in bug.calls.iter().chain([&bug.report]) {
        let cut = if text.len() > MOST_BYTES { "\n..." } else { "" };
        page.block("", &format!("{}{cut}", head(text, MOST_BYTES)));
    }
}
