//! The front page: totals, coverage and speed over time, and where the time goes.

use std::cmp::Reverse;

use store::{Run, Sample};

use super::{Visit, findings};
use crate::dashboard::Failure;
use crate::dashboard::chart::Chart;
use crate::dashboard::figures::{amount, count, ratio, span};
use crate::dashboard::page::{Block, Card, Cell, Page};

const FINDINGS_SHOWN: usize = 5;
/// A rate is taken over this many samples, since the last may follow the one before at once.
const RATE_SAMPLES: usize = 4;

pub fn page(visit: &Visit<'_>) -> Result<Page, Failure> {
    let (mut page, run) = (Page::live("Overview"), &visit.status.run);
    let history = visit.reader.history()?;
    let rates = rates(&history);
    page.add(Block::Cards(cards(visit, rates.last().map(|it| it.1[0]))));
    if history.len() < 2 {
        page.note("The charts appear once a run has gone on for a few seconds.");
    } else {
        page.add(Block::Charts(charts(visit, &history, &rates)));
    }
    let mut found = visit.reader.findings()?;
    if !found.is_empty() {
        found.sort_by_key(|finding| Reverse(finding.first_seen));
        page.heading("Newest findings");
        let newest = found.iter().take(FINDINGS_SHOWN);
        page.table(findings::HEAD, newest.map(findings::row));
    }
    if run.executions > 0 {
        page.heading("Latest run");
        page.add(Block::Facts(facts(visit)?));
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
    let time = |name: &String| run.seconds_by_purpose.get(name).copied().unwrap_or(0.0);
    let total = run.seconds_by_purpose.values().sum();
    let mut purposes = Vec::from_iter(run.executions_by_purpose.iter().filter(|it| *it.1 > 0));
    purposes.sort_by(|one, other| time(other.0).total_cmp(&time(one.0)));
    let rows = purposes.into_iter().map(|(name, executions)| {
        let share = Cell::share(ratio(time(name), total));
        [name.into(), Cell::count(*executions), share]
    });
    page.table(["Purpose", "Executions", "Time"], rows);
}
