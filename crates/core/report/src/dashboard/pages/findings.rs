//! The list of findings.

use store::{BuildName, Finding};

use super::Visit;
use crate::dashboard::cell::Cell;
use crate::dashboard::figures::ago;
use crate::dashboard::page::{Page, Refresh};
use crate::dashboard::table::columns;
use crate::dashboard::{Failure, Reproduction};

const TITLES: [&str; 7] = [
    "Title",
    "State",
    "Kind",
    "Count",
    "Reproducer",
    "First seen",
    "Last seen",
];

pub fn list(visit: &Visit<'_>) -> Result<Page, Failure> {
    let mut page = visit.page("Findings", Refresh::Live);
    table(&mut page, visit, "", &visit.reader.findings()?);
    Ok(page)
}

pub fn table(page: &mut Page, visit: &Visit<'_>, name: &'static str, findings: &[Finding]) {
    let time = |time: u64| Cell::figure(ago(time), Some(time as f64));
    let row = |finding: &Finding| {
        [
            Cell::from(&finding.title).to(format!("/findings/{}", finding.id)),
            finding.state.word().into(),
            Cell::from(&finding.kind),
            Cell::count(finding.count),
            reproduction(finding, &visit.site.target.reproduction(finding)).into(),
            time(finding.first_seen),
            time(finding.last_seen),
        ]
    };
    if visit.is_env() {
        let rows = findings.iter().map(row);
        return page.table(columns(name, TITLES, "First seen"), rows);
    }
    let build = |it: &Option<BuildName>| it.as_ref().map(BuildName::short).unwrap_or_default();
    let with_builds = |finding: &Finding| {
        let builds = [&finding.last_seen_on, &finding.last_tried_on];
        joined(row(finding), builds.map(|it| build(it).into()))
    };
    let titles = joined(TITLES, ["Last seen on", "Last tried on"]);
    let rows = findings.iter().map(with_builds);
    page.table(columns(name, titles, "First seen"), rows);
}

fn joined<T>(common: [T; 7], [seen, tried]: [T; 2]) -> [T; 9] {
    let [title, state, kind, count, reproducer, first, last] = common;
    [
        title, state, kind, count, reproducer, first, last, seen, tried,
    ]
}

/// A count is given only once it is the last word.
pub fn reproduction(finding: &Finding, work: &Reproduction) -> String {
    match finding.reproduced.filter(|_| work.is_counted) {
        Some(count) => format!("{}; reproduced {count}", work.stage),
        None => work.stage.into(),
    }
}
