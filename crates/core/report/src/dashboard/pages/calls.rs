//! Each call's results, and how flaky its coverage is.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use store::search::Call;
use store::{CallFlakiness, Flakiness};

use super::Visit;
use crate::dashboard::Failure;
use crate::dashboard::cell::Cell;
use crate::dashboard::figures::{count, ratio};
use crate::dashboard::page::{Page, Refresh};
use crate::dashboard::query::link;
use crate::dashboard::table::columns;

const TITLES: [&str; 8] = [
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
    let (mut page, flakiness) = (
        visit.page("Calls", Refresh::Never),
        visit.reader.flakiness()?,
    );
    if visit.is_env() {
        unemulated(&mut page, visit);
    } else {
        let figures = visit.reader.search()?.unwrap_or_default();
        results(&mut page, &figures.search.calls, &flakiness);
    }
    let programs: f64 = flakiness.histogram.iter().map(|it| *it as f64).sum();
    if programs > 0.0 {
        page.heading("Reliability of the corpus");
        let rows = flakiness
            .histogram
            .into_iter()
            .zip(0..)
            .map(|(within, bucket)| {
                let range = Cell::from(format!("{} to {}%", bucket * 10, bucket * 10 + 10));
                let share = Cell::share(ratio(within as f64, programs));
                [range.sorted_as(bucket.into()), Cell::count(within), share]
            });
        page.table(
            columns(
                "reliability",
                ["Reliability", "Entries", "Share"],
                "Reliability",
            ),
            rows,
        );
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
    page.table(
        columns("", ["Call", "Mutants", "Share of all"], "Mutants"),
        rows,
    );
}

pub fn largest_first(counts: &BTreeMap<String, u64>) -> impl Iterator<Item = (&str, u64)> {
    let mut counts = Vec::from_iter(counts.iter().map(|(name, it)| (name.as_str(), *it)));
    counts.sort_by_key(|(_, count)| Reverse(*count));
    counts.into_iter()
}

fn row(name: &str, call: &Call, flakiness: CallFlakiness) -> [Cell; 8] {
    let errors = largest_first(&call.errors).map(|(name, it)| format!("{name}\u{a0}{}", count(it)));
    let failures = call.errors.values().map(|it| *it as f64).sum();
    [
        Cell::from(name).to(link("/corpus", "call", name.trim_end_matches("@32"))),
        Cell::count(call.runs),
        Cell::share(ratio(call.succeeded as f64, call.runs as f64)),
        Cell::code(Vec::from_iter(errors).join(", ")).sorted_as(failures),
        Cell::count(call.own_code),
        Cell::count(flakiness.triaged),
        Cell::percent(ratio(flakiness.admitted as f64, flakiness.triaged as f64)),
        Cell::count(flakiness.flaky_signal),
    ]
}

fn results(page: &mut Page, calls: &BTreeMap<String, Call>, flakiness: &Flakiness) {
    page.note(
        "Own code is what no other call has reached. Flaky signal was seen, and did not come back \
         reliably. A call links to the programs that make it.",
    );
    page.choices("only", &[("", "All"), ("failing", "Never succeeded")]);
    let (only_failing, never_run) = (page.query.text("only") == "failing", Call::default());
    let names = BTreeSet::from_iter(calls.keys().chain(flakiness.calls.keys()));
    let rows = names.into_iter().filter_map(|name| {
        let call = calls.get(name).unwrap_or(&never_run);
        let flakiness = flakiness.calls.get(name).copied().unwrap_or_default();
        (!only_failing || call.runs > 0 && call.succeeded == 0).then(|| row(name, call, flakiness))
    });
    page.table(columns("", TITLES, "Runs"), rows);
}
