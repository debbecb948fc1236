//! The part of the front page that says whether a run is still worth its time, and what it misses.

use store::Record;
use store::Sample;
use store::search::{EntryPoint, EntryPoints, SearchFigures};

use super::Visit;
use super::calls::largest_first;
use crate::coverage::Part;
use crate::dashboard::Failure;
use crate::dashboard::cell::Cell;
use crate::dashboard::figures::{count, percent, ratio, span};
use crate::dashboard::page::{Page, Refresh};
use crate::dashboard::query::coverage_link;
use crate::dashboard::table::columns;

const PARTS_SHOWN: usize = 10;
const REASONS_SHOWN: usize = 3;
/// Growth is judged over the last quarter of the time, and counts if it is this part of the whole.
const RECENT: f64 = 0.25;
const GROWTH: f64 = 0.01;
/// Fewer runs without a success may be chance.
const FEWEST_FAILURES: u64 = 10;
/// Each system call has a function of its name after this.
const SYSTEM_CALL: &str = "__x64_sys_";

/// A part of the code, with what is known of why it is not reached.
pub struct Gap {
    part: Part,
    reasons: Vec<String>,
}

pub fn add(page: &mut Page, visit: &Visit<'_>, history: &[Sample]) {
    page.heading("What is left");
    if let Some(text) = growth(history) {
        page.note(text);
    }
    let gaps = visit
        .site
        .gaps
        .get(visit, "", |site, reader| -> Result<_, Failure> {
            let parts = site.target.outline(reader)?.unreached_parts(PARTS_SHOWN);
            let (entries, figures) = (
                EntryPoints::read(reader)?,
                reader.search()?.unwrap_or_default(),
            );
            let held = site.target.figures(&reader.status()?.run).held_back;
            let held = Vec::from_iter(held.into_iter().map(|it| it.call));
            let gap = |mut part: Part| {
                let reasons = reasons(&part, &entries.0, &figures.search, &held);
                (part.files, part.functions) = Default::default();
                Gap { part, reasons }
            };
            Ok(Vec::from_iter(parts.into_iter().map(gap)))
        });
    match gaps.latest {
        None => {
            page.refresh = Refresh::Soon;
            page.note("Looking for the largest parts that are not reached…");
        }
        Some(Err(why)) => page.note(format!(
            "The parts that are not reached cannot be listed: {why}"
        )),
        Some(Ok(gaps)) if gaps.is_empty() => page.note("No whole file or folder is out of reach."),
        Some(Ok(gaps)) => {
            let titles = ["Hardly reached", "Blocks not reached", "Reached", "Reason"];
            page.table(
                columns("gaps", titles, "Blocks not reached"),
                gaps.iter().map(row),
            );
        }
    }
}

fn row(Gap { part, reasons }: &Gap) -> [Cell; 4] {
    let kind = if part.name.ends_with('/') {
        "folder"
    } else {
        "find"
    };
    let address = coverage_link(kind, part.name.trim_start_matches('/'));
    let mut text = reasons[..reasons.len().min(REASONS_SHOWN)].join("; ");
    if reasons.len() > REASONS_SHOWN {
        text += &format!("; and {} more", reasons.len() - REASONS_SHOWN);
    }
    [
        Cell::from(&part.name).to(address),
        Cell::count(part.blocks - part.blocks_reached),
        Cell::percent(ratio(part.blocks_reached as f64, part.blocks as f64)),
        if text.is_empty() {
            "not known".into()
        } else {
            text.into()
        },
    ]
}

fn growth(history: &[Sample]) -> Option<String> {
    let now = history.last().filter(|_| history.len() >= 4)?;
    let since =
        |then: &Sample| span(now.milliseconds.saturating_sub(then.milliseconds) as f64 / 1e3);
    let start = (now.milliseconds as f64 * (1.0 - RECENT)) as u64;
    let then = history.iter().rfind(|it| it.milliseconds <= start)?;
    let gained = now.coverage_corpus.saturating_sub(then.coverage_corpus);
    let part = ratio(gained as f64, now.coverage_corpus as f64);
    let figures = format!(
        "{} locations ({}) in the last {}",
        count(gained),
        percent(part),
        since(then)
    );
    Some(if part >= Some(GROWTH) {
        format!("Coverage is still growing: {figures}.")
    } else if gained > 0 {
        format!("Coverage has nearly stopped growing: {figures}. More time will add little.")
    } else {
        let first = history
            .iter()
            .find(|it| it.coverage_corpus >= now.coverage_corpus)?;
        format!(
            "Coverage has not grown for {}. More time will add little.",
            since(first)
        )
    })
}

/// `held` are the names of the calls that are held back.
fn reasons(
    part: &Part,
    entries: &[EntryPoint],
    search: &SearchFigures,
    held: &[String],
) -> Vec<String> {
    let system_calls = part
        .functions
        .iter()
        .filter_map(|it| it.strip_prefix(SYSTEM_CALL));
    let system_calls = Vec::from_iter(system_calls.filter(|_| !entries.is_empty()));
    let is_here = |source: &String| part.files.iter().any(|file| file.ends_with(source));
    let own = (entries.iter())
        .filter(|it| system_calls.contains(&it.name.as_str()) || it.sources.iter().any(is_here));
    let mut reasons = Vec::from_iter(
        own.filter_map(|entry| Some(format!("{}: {}", entry.name, reason(entry, search, held)?))),
    );
    // Some functions have a prefix that the name of their call lacks.
    let is_described = |name: &&str| entries.iter().any(|it| name.ends_with(&it.name));
    let undescribed = system_calls.into_iter().filter(|it| !is_described(it));
    reasons.extend(undescribed.map(|name| format!("{name}: no description")));
    reasons
}

fn reason(entry: &EntryPoint, search: &SearchFigures, held: &[String]) -> Option<String> {
    if let Some(why) = &entry.obstacle {
        return Some(why.clone());
    }
    let is_held = |it: &String| {
        entry
            .calls
            .iter()
            .any(|call| it.split(['(', ' ']).next() == Some(call))
    };
    if held.iter().any(is_held) {
        return Some("held back".into());
    }
    let results = || entry.calls.iter().filter_map(|call| search.calls.get(call));
    let has_only_failed = results().all(|it| it.succeeded == 0)
        && results().map(|it| it.runs).sum::<u64>() >= FEWEST_FAILURES;
    let (error, _) = results()
        .flat_map(|it| largest_first(&it.errors))
        .max_by_key(|it| it.1)?;
    has_only_failed.then(|| format!("always fails, mostly with {error}"))
}

#[cfg(test)]
mod tests {
    use store::search::Call;

    use super::*;

    #[test]
    fn each_way_into_a_part_gives_its_reason() {
        let functions = ["off", "failing", "held", "working", "unknown"];
        let part = Part {
            files: vec!["/tree/drivers/a.c".into()],
            functions: functions.map(|it| format!("{SYSTEM_CALL}{it}")).into(),
            ..Part::default()
        };
        let entry = |name: &str, obstacle: Option<&str>, source: &str| EntryPoint {
            name: name.into(),
            sources: vec![source.into()],
            calls: vec![format!("{name}$one")],
            obstacle: obstacle.map(Into::into),
        };
        let entries = [
            entry("off", Some("disabled"), "b.c"),
            entry("failing", None, "b.c"),
            entry("held", None, "b.c"),
            entry("working", None, "b.c"),
            entry("/dev/a", Some("no description"), "drivers/a.c"),
            entry("/dev/b", Some("no description"), "drivers/b.c"),
        ];
        let mut search = SearchFigures::default();
        for (name, succeeded) in [("failing$one", 0), ("working$one", 1)] {
            let errors = [("EPERM".into(), 19), ("EIO".into(), 1)].into();
            let call = Call {
                runs: 20,
                succeeded,
                errors,
                own_code: 0,
            };
            search.calls.insert(name.into(), call);
        }
        let expected = [
            "off: disabled",
            "failing: always fails, mostly with EPERM",
            "held: held back",
            "/dev/a: no description",
            "unknown: no description",
        ];
        assert_eq!(
            reasons(&part, &entries, &search, &["held$one(_, 0x3)".into()]),
            expected
        );
    }

    #[test]
    fn growth_is_told_from_a_plateau() {
        let said = |coverage: [u64; 4]| {
            let sample = |(coverage_corpus, second): (u64, u64)| Sample {
                milliseconds: second * 1000,
                coverage_corpus,
                ..Sample::default()
            };
            growth(&Vec::from_iter(coverage.into_iter().zip(1..).map(sample))).unwrap()
        };
        assert!(said([1, 2, 900, 1000]).contains("still growing: 100 locations (10.0%)"));
        assert!(said([1, 2, 999, 1000]).contains("nearly stopped"));
        assert!(said([1, 9, 9, 9]).contains("not grown for 2s"));
    }
}
