//! The stored programs.

use super::Visit;
use crate::dashboard::Failure;
use crate::dashboard::cell::{Cell, Key};
use crate::dashboard::corpus_index::{CorpusIndex, Summary, calls_of, lines_of};
use crate::dashboard::figures::{count, percent, shorten};
use crate::dashboard::page::{Block, Page, Refresh};
use crate::dashboard::table::{ROWS, columns};

const GLIMPSE_CHARACTERS: usize = 160;
const STATES: [(&str, &str); 4] = [
    ("", "All"),
    ("active", "Active"),
    ("dormant", "Dormant"),
    ("retriage", "Waiting for retriage"),
];

pub fn list(visit: &Visit<'_>) -> Result<Page, Failure> {
    let (mut page, site) = (visit.page("Corpus", Refresh::Never), visit.site);
    let (stored, dormant) = (count(visit.status.corpus), count(visit.status.dormant));
    page.note(format!("{stored} stored, {dormant} dormant."));
    page.choices("state", &STATES);
    let (state, call) = (visit.query.text("state"), visit.query.text("call"));
    if !call.is_empty() {
        let all = visit.query.with("call", "").with("page", "").link("");
        let only = format!("Only the programs that call {call}.");
        page.add(Block::Links(vec![
            only.into(),
            Cell::from("Show all").to(all),
        ]));
    }
    let titles = [
        "Id",
        noun(visit),
        "Locations",
        "Reliability",
        "Picks",
        "Wins",
        "State",
    ];
    let mut columns = columns("", titles, "Id");
    let wanted = page.filter(&columns, "Text to look for");

    let index = site
        .corpus
        .get(visit, "", |_, reader| Ok(CorpusIndex::read(reader)?));
    let matching = (!wanted.is_anything()).then(|| {
        let text = wanted.text().to_owned();
        (site.corpus_matches).get(visit, wanted.text(), move |_, it| {
            Ok(it.ids_containing(&text)?)
        })
    });
    if index.is_coming
        || matching
            .as_ref()
            .is_some_and(|it| it.is_coming || it.latest.is_none())
    {
        page.refresh = Refresh::Soon;
    }
    let matching = matching.map(|it| it.latest.transpose()).transpose()?;
    let index = match (index.latest.transpose()?, &matching) {
        (Some(index), None | Some(Some(_))) => index,
        _ => {
            page.note("Reading the corpus…");
            if !visit.query.is_empty() {
                return Ok(page);
            }
            let mut newest = CorpusIndex::default();
            (visit.reader.newest(ROWS)?.iter()).for_each(|entry| newest.add(entry));
            newest.into()
        }
    };

    let makes = |it: &Summary, call: Option<u32>| call.is_some_and(|call| it.calls.contains(&call));
    let (matching, called) = (matching.flatten(), index.call(call));
    let mut chosen = Vec::from_iter(index.programs.iter().rev().filter(|it| {
        (state.is_empty() || it.state == state)
            && (call.is_empty() || makes(it, called))
            && (matching.as_ref()).is_none_or(|ids| ids.binary_search(&it.id).is_ok())
    }));
    if let exact @ Some(_) = index.call(wanted.text()) {
        chosen.sort_by_key(|it| !makes(it, exact));
        columns.first_sort = "";
    }
    page.long_table(columns, chosen, index.programs.len(), key, |it| {
        row(visit, it)
    });
    Ok(page)
}

fn key<'a>(it: &'a &Summary, column: usize) -> Key<'a> {
    match column {
        0 => Key::count(it.id),
        1 => Key::count(it.calls.len() as u64),
        2 => Key::count(it.locations),
        3 => Key::Number(it.reliability.unwrap_or(-1.0)),
        4 => Key::count(it.picks),
        5 => Key::count(it.wins),
        _ => Key::Text(it.state),
    }
}

fn row(visit: &Visit<'_>, it: &Summary) -> [Cell; 7] {
    let glimpse = match visit.reader.entry(it.id) {
        Ok(entry) => glimpse(
            &entry.map(|it| it.program.text).unwrap_or_default(),
            visit.is_env(),
        ),
        Err(failure) => failure.to_string(),
    };
    [
        Cell::id(it.id).to(format!("/corpus/{}", it.id)),
        Cell::code(glimpse),
        Cell::count(it.locations),
        Cell::percent(it.reliability),
        Cell::count(it.picks),
        Cell::count(it.wins),
        it.state.into(),
    ]
}

fn noun(visit: &Visit<'_>) -> &'static str {
    if visit.is_env() { "Patch" } else { "Program" }
}

/// A program's calls without their arguments, or a patch without the line that names its format.
fn glimpse(text: &str, is_patch: bool) -> String {
    let parts: Vec<_> = match is_patch {
        true => lines_of(text).skip(1).collect(),
        false => calls_of(text).collect(),
    };
    shorten(&parts.join(", "), GLIMPSE_CHARACTERS)
}

pub fn one(visit: &Visit<'_>, id: u64) -> Result<Option<Page>, Failure> {
    let Some(entry) = visit.reader.entry(id)? else {
        return Ok(None);
    };
    let mut page = visit.page(format!("{} {id}", noun(visit)), Refresh::Never);
    let (program, usage) = (&entry.program, entry.program.usage);
    let reason = entry.standing.as_ref().and_then(|it| it.dormant.as_ref());
    let reason = reason.map_or(String::new(), |reason| format!(": {reason}"));
    let minimised = if program.minimised { "yes" } else { "no" };
    page.facts([
        ("State", format!("{}{reason}", entry.state())),
        ("Locations claimed", count(entry.locations() as u64)),
        ("Reliability", percent(entry.reliability())),
        ("Minimised", minimised.into()),
        ("Picks", count(usage.picks)),
        ("Wins", count(usage.wins)),
    ]);
    page.text("Text", program.text.clone(), true);
    for (number, text) in (1..).zip(visit.reader.previous_texts(id)?) {
        page.text(format!("Before repair {number}"), text, false);
    }
    Ok(Some(page))
}
