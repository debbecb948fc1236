//! The stored programs, newest first.

use store::Entry;

use super::Visit;
use crate::dashboard::Failure;
use crate::dashboard::figures::{count, percent, shorten};
use crate::dashboard::page::{Block, Cell, Page, ROWS};

const GLIMPSE_CHARACTERS: usize = 160;

pub fn list(visit: &Visit<'_>) -> Result<Page, Failure> {
    let (mut page, query) = (Page::new("Corpus"), visit.query);
    let (stored, dormant) = (count(visit.status.corpus), count(visit.status.dormant));
    page.note(format!(
        "{stored} stored, {dormant} dormant. The newest come first."
    ));
    let wanted = query.text("q");
    page.add(Block::Filter("Text to look for", wanted.into()));
    let before = query.number("before");
    let mut entries = (visit.reader).newest(before.unwrap_or(u64::MAX), wanted, ROWS + 1)?;
    let has_older = entries.len() > ROWS;
    entries.truncate(ROWS);

    let head = [
        "Id",
        noun(visit),
        "Locations",
        "Reliability",
        "Picks",
        "Wins",
        "State",
    ];
    let row = |entry: &Entry| {
        let (program, id) = (&entry.program, entry.program.id);
        [
            Cell::figure(id.to_string()).to(format!("/corpus/{id}")),
            Cell::code(glimpse(&program.text, visit.is_env())),
            Cell::count(entry.locations() as u64),
            Cell::figure(percent(entry.reliability())),
            Cell::count(program.usage.picks),
            Cell::count(program.usage.wins),
            entry.state().into(),
        ]
    };
    page.table(head, entries.iter().map(row));
    let newest = before.map(|_| ("Newest", String::new()));
    let older = entries.last().filter(|_| has_older);
    let older = older.map(|last| ("Older", last.program.id.to_string()));
    let links = newest.into_iter().chain(older);
    let links = links.map(|(text, id)| Cell::from(text).to(query.with("before", id).link("")));
    page.add(Block::Links(links.collect()));
    Ok(page)
}

fn noun(visit: &Visit<'_>) -> &'static str {
    if visit.is_env() { "Patch" } else { "Program" }
}

/// A program's calls without their arguments, or a patch without the line that names its format.
fn glimpse(text: &str, is_patch: bool) -> String {
    let lines = text.lines().map(str::trim).skip(is_patch.into());
    let lines = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    let parts = lines.map(|line| match line.split_once('(') {
        Some((start, _)) if !is_patch => start.rsplit(' ').next().unwrap_or(start),
        _ => line,
    });
    shorten(&parts.collect::<Vec<_>>().join(", "), GLIMPSE_CHARACTERS)
}

pub fn one(visit: &Visit<'_>, id: u64) -> Result<Option<Page>, Failure> {
    let Some(entry) = visit.reader.entry(id)? else {
        return Ok(None);
    };
    let mut page = Page::new(format!("{} {id}", noun(visit)));
    let (program, usage) = (&entry.program, entry.program.usage);
    let reason = entry.standing.as_ref().and_then(|it| it.dormant.as_ref());
    let reason = reason.map_or(String::new(), |reason| format!(": {reason}"));
    let minimised = if program.minimised { "yes" } else { "no" };
    page.add(Block::Facts(vec![
        ("State", format!("{}{reason}", entry.state())),
        ("Locations claimed", count(entry.locations() as u64)),
        ("Reliability", percent(entry.reliability())),
        ("Minimised", minimised.into()),
        ("Picks", count(usage.picks)),
        ("Wins", count(usage.wins)),
    ]));
    page.text("Text", program.text.clone(), true);
    for (number, text) in (1..).zip(visit.reader.previous_texts(id)?) {
        page.text(format!("Before repair {number}"), text, false);
    }
    Ok(Some(page))
}
