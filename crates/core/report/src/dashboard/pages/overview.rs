//! The front page: totals, coverage and speed over time, and where the time goes.

use store::{Run, Sample};

use super::{Visit, findings, outlook};
use crate::dashboard::Failure;
use crate::dashboard::cell::Cell;
use crate::dashboard::chart::Chart;
use crate::dashboard::figures::{amount, count, ratio, span};
use crate::dashboard::page::{Block, Card, Page, Refresh};
use crate::dashboard::table::columns;

const FINDINGS_SHOWN: usize = 5;
/// A rate is taken over this many samples, since the last may follow the one before at once.
const RATE_SAMPLES: usize = 4;

pub fn page(visit: &Visit<'_>) -> Result<Page, Failure> {
    let (mut page, run) = (visit.page("Overview", Refresh::Live), &visit.status.run);
    let history = visit.reader.history()?;
    let rates = rates(&history);
    page.add(Block::Cards(cards(visit, rates.last().map(|it| it.1[0]))));
    if history.len() < 2 {
        page.note("The charts appear once a run has gone on for a few seconds.");
    } else {
        page.add(Block::Charts(charts(visit, &history, &rates)));
    }
    let found = visit.reader.findings()?;
    if !found.is_empty() {
        page.heading("Newest findings");
        let newest = &found[found.len().saturating_sub(FINDINGS_SHOWN)..];
        findings::table(&mut page, visit, "findings", newest);
    }
    if visit.status.coverage_corpus > 0 {
        outlook::add(&mut page, visit, &history);
    }
    if run.executions > 0 {
        page.heading("Latest run");
        page.facts(facts(visit)?);
        purposes(&mut page, run);
    }
    Ok(page)
}

fn seconds(sample: &Sample) -> f64 {
    sample.milliseconds as f64 / 1e3
}

/// Programs and calls a second.
fn rates(history: &[Sample]) -> Vec<(f64, [f64; 2])> {
    let rates = history.iter().enumerate().map(|(index, now)| {
        let then = index.checked_sub(RATE_SAMPLES);
        let then = then.map_or(Sample::default(), |index| history[index]);
        let rate = |now_count: u64, then_count| {
            let gained = now_count.saturating_sub(then_count) as f64;
            ratio(gained, seconds(now) - seconds(&then)).unwrap_or(0.0)
        };
        let programs = rate(now.executions, then.executions);
        (seconds(now), [programs, rate(now.calls, then.calls)])
    });
    rates.collect()
}

fn cards(visit: &Visit<'_>, rate_now: Option<f64>) -> Vec<Card> {
    let (status, run) = (visit.status, &visit.status.run);
    let card = |name, value, detail| Card {
        name,
        value,
        detail,
        alarm: false,
    };
    let mean = ratio(run.executions as f64, run.seconds).unwrap_or(0.0);
    let (rate, when) = match rate_now.filter(|_| status.live) {
        Some(rate) => (rate, "a second, now"),
        None => (mean, "a second, on average"),
    };
    let seen = format!("{} seen", count(status.coverage_seen));
    let dormant = format!("{} dormant", count(status.dormant));
    let length = format!("in {}", span(run.seconds));
    vec![
        card("Coverage", count(status.coverage_corpus), seen),
        card("Corpus", count(status.corpus), dormant),
        card("Executions", count(run.executions), length),
        card("Speed", amount(rate), when.into()),
        Card {
            alarm: status.findings > 0,
            ..card("Findings", count(status.findings), "distinct".into())
        },
    ]
}

fn charts(visit: &Visit<'_>, history: &[Sample], rates: &[(f64, [f64; 2])]) -> Vec<Chart> {
    let coverage = |it: &Sample| [it.coverage_corpus, it.coverage_seen].map(|count| count as f64);
    let coverage = Vec::from_iter(history.iter().map(|it| (seconds(it), coverage(it))));
    let speed = if visit.is_env() {
        let executions = Vec::from_iter(rates.iter().map(|(time, it)| (*time, [it[0]])));
        Chart::new("Speed, each second", ["executions"], &executions)
    } else {
        Chart::new("Speed, each second", ["programs", "calls"], rates)
    };
    vec![Chart::new("Coverage", ["corpus", "seen"], &coverage), speed]
}

fn facts(visit: &Visit<'_>) -> Result<Vec<(&'static str, String)>, Failure> {
    let mut facts = visit.half_figures().facts;
    let release = visit.reader.build()?.unwrap_or_default().release;
    if !release.is_empty() {
        facts.insert(0, ("release", format!("Linux {release}")));
    }
    facts.push(("seed", visit.status.run.seed.to_string()));
    Ok(facts)
}

fn purposes(page: &mut Page, run: &Run) {
    let rows = run
        .time_table()
        .into_iter()
        .filter(|it| it.seconds > 0.0 || it.executions > Some(0));
    let rows = rows.map(|it| {
        [
            it.purpose.into(),
            it.executions.map_or(Cell::figure("", None), Cell::count),
            Cell::duration(it.seconds),
            Cell::share(Some(it.share)),
        ]
    });
    page.table(
        columns("time", ["Purpose", "Executions", "Time", "Share"], "Time"),
        rows,
    );
}
