//! Each call's results, and how flaky its coverage is.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use store::search::Call;
use store::{CallFlakiness, Flakiness};

use super::Visit;
use crate::dashboard::Failure;
use crate::dashboard::figures::{count, percent, ratio};
use crate::dashboard::page::{Block, Cell, Page};
use crate::dashboard::query::link;

const ERRORS_SHOWN: usize = 4;
const COLUMNS: [&str; 8] = [
    "Call",
    "Runs",
    "Succeeded",
    "Errors",
    "Own code",
    "Triaged",
    "Admitted",
    "Flaky signal",
];

pub fn page(visit: &Visit<'_>) -> Result<Page, Failure> {
    let (mut page, flakiness) = (Page::new("Calls"), visit.reader.flakiness()?);
    if visit.is_env() {
        unemulated(&mut page, visit);
    } else {
        let figures = visit.reader.search()?.unwrap_or_default();
        results(&mut page, visit, &figures.search.calls, &flakiness);
    }
    let programs: f64 = flakiness.histogram.iter().map(|it| *it as f64).sum();
    if programs > 0.0 {
        page.heading("Reliability of the corpus");
        let buckets = flakiness.histogram.into_iter().enumerate().rev();
        let rows = buckets.map(|(bucket, within)| {
            let range = format!("{} to {}%", bucket * 10, bucket * 10 + 10);
            let share = Cell::share(ratio(within as f64, programs));
            [range.into(), Cell::count(within), share]
        });
        page.table(["Reliability", "Entries", "Share"], rows);
    }
    Ok(page)
}

fn unemulated(page: &mut Page, visit: &Visit<'_>) {
    let half = visit.half_figures();
    page.note("Calls that are not emulated, and how many mutants of the latest run ended on each.");
    let mutants = half.endings.values().map(|it| *it as f64).sum();
    let rows = largest_first(&half.unemulated).map(|(name, ended)| {
        let share = Cell::share(ratio(ended as f64, mutants));
        [name.into(), Cell::count(ended), share]
    });
    page.table(["Call", "Mutants", "Share of all"], rows);
}

pub fn largest_first(counts: &BTreeMap<String, u64>) -> impl Iterator<Item = (&str, u64)> {
    let mut counts = Vec::from_iter(counts.iter().map(|(name, it)| (name.as_str(), *it)));
    counts.sort_by_key(|(_, count)| Reverse(*count));
    counts.into_iter()
}

struct Row<'a> {
    name: &'a str,
    call: &'a Call,
    flakiness: CallFlakiness,
}

impl Row<'_> {
    fn succeeded(&self) -> Option<f64> {
        ratio(self.call.succeeded as f64, self.call.runs as f64)
    }

    fn admitted(&self) -> Option<f64> {
        ratio(
            self.flakiness.admitted as f64,
            self.flakiness.triaged as f64,
        )
    }

    /// The largest comes first.
    fn rank(&self, column: &str) -> f64 {
        match column {
            "Call" => 0.0,
            "Succeeded" => self.succeeded().unwrap_or(-1.0),
            "Errors" => self.call.errors.values().map(|it| *it as f64).sum(),
            "Own code" => self.call.own_code as f64,
            "Triaged" => self.flakiness.triaged as f64,
            "Admitted" => self.admitted().unwrap_or(-1.0),
            "Flaky signal" => self.flakiness.flaky_signal as f64,
            _ => self.call.runs as f64,
        }
    }

    fn cells(&self) -> [Cell; 8] {
        let errors = largest_first(&self.call.errors).take(ERRORS_SHOWN);
        let mut errors =
            Vec::from_iter(errors.map(|(name, it)| format!("{name}\u{a0}{}", count(it))));
        if let more @ 1.. = self.call.errors.len() - errors.len() {
            errors.push(format!("{more} more"));
        }
        [
            Cell::from(self.name).to(link("/corpus", "q", self.name.trim_end_matches("@32"))),
            Cell::count(self.call.runs),
            Cell::share(self.succeeded()),
            Cell::code(errors.join(", ")),
            Cell::count(self.call.own_code),
            Cell::count(self.flakiness.triaged),
            Cell::figure(percent(self.admitted())),
            Cell::count(self.flakiness.flaky_signal),
        ]
    }
}

fn results(
    page: &mut Page,
    visit: &Visit<'_>,
    calls: &BTreeMap<String, Call>,
    flakiness: &Flakiness,
) {
    let (query, never_run) = (visit.query, Call::default());
    let (wanted, column) = (query.text("q"), query.text("sort"));
    page.note(
        "Own code is what no other call has reached. Flaky signal was seen, and did not come back \
         reliably. A heading sorts by its column.",
    );
    page.add(Block::Filter(
        "Part of a call's name, or an error",
        wanted.into(),
    ));
    let names = BTreeSet::from_iter(calls.keys().chain(flakiness.calls.keys()));
    let rows = names.into_iter().map(|name| Row {
        name,
        call: calls.get(name).unwrap_or(&never_run),
        flakiness: flakiness.calls.get(name).copied().unwrap_or_default(),
    });
    let is_wanted = |row: &Row| row.name.contains(wanted) || row.call.errors.contains_key(wanted);
    let mut rows = Vec::from_iter(rows.filter(is_wanted));
    rows.sort_by(|one, other| other.rank(column).total_cmp(&one.rank(column)));
    let sorted_by = |name| query.with("sort", name).with("page", "").link("");
    let head = COLUMNS.map(|name| Cell::from(name).to(sorted_by(name)));
    page.paged_table((query, "page"), head, rows.iter(), Row::cells);
}
