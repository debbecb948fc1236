//! One finding: its state, its reproducers, and whatever else its folder holds.

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;
use store::Finding;

use super::Visit;
use super::findings::reproduction;
use crate::confined::{self, Excerpt};
use crate::dashboard::Failure;
use crate::dashboard::cell::Cell;
use crate::dashboard::dump::Bytes;
use crate::dashboard::figures::{ago, count};
use crate::dashboard::page::{Block, Page, Refresh, Text};
use crate::dashboard::query::{coverage_link, link};

const REPORT: &str = "report.txt";
const MOST_FILES: usize = 100;
/// Of each file, on the finding's page.
const SHOWN_BYTES: u64 = 64 << 10;
const SHOWN_REPRODUCER_BYTES: u64 = 2 << 20;
const MOST_FILE_BYTES: u64 = 64 << 20;

static SOURCE_LINE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[\w./+-]+\.(?:c|h|cc|cpp|hpp|cxx|rs|go|S):\d+").expect("it is well formed")
});

/// The finding, and its folder.
fn find(visit: &Visit<'_>, id: &str) -> base::Result<Option<(Finding, PathBuf)>> {
    let finding = visit.reader.findings()?.into_iter().find(|it| it.id == id);
    Ok(finding.map(|finding| {
        let folder = visit.site.dir.join("findings").join(&finding.id);
        (finding, folder)
    }))
}

fn read(folder: &PathBuf, name: &str, limit: u64) -> Option<Excerpt> {
    let is_plain = !name.starts_with('.') && !name.contains('/');
    let path = is_plain.then(|| folder.join(name))?;
    confined::read(&path, std::slice::from_ref(folder), limit).ok()
}

pub fn page(visit: &Visit<'_>, id: &str) -> Result<Option<Page>, Failure> {
    let Some((finding, folder)) = find(visit, id)? else {
        return Ok(None);
    };
    let mut page = visit.page(&finding.title, Refresh::Live);
    let work = visit.site.target.reproduction(&finding);
    let (first, last) = (ago(finding.first_seen), ago(finding.last_seen));
    let occurrences = format!("{}; first {first}, last {last}", count(finding.count));
    let mut facts = vec![
        ("State", finding.state.word().into()),
        ("Reproducer", reproduction(&finding, &work)),
    ];
    facts.extend((finding.last_seen_on.iter()).map(|it| ("Last seen on", it.to_string())));
    facts.extend((finding.last_tried_on.iter()).map(|it| ("Last tried on", it.to_string())));
    facts.extend((finding.unclear.iter()).map(|it| ("That try was unclear", it.clone())));
    if work.files.iter().any(|name| name.ends_with(".c")) {
        let tried = (finding.reproduced_c).map(|it| format!("gave the bug in {it} fresh guests"));
        facts.push(("Its C", tried.unwrap_or("untried".into())));
    }
    if !work.is_done {
        let command = format!("trapline repro {} {}", visit.site.dir.display(), finding.id);
        facts.push(("To go on", command));
    }
    facts.extend([
        ("Kind", finding.kind.clone()),
        ("Occurrences", occurrences),
        ("Id", finding.id.clone()),
    ]);
    page.facts(facts);

    let show = |page: &mut Page, name: &str, limit, is_open| {
        let excerpt = read(&folder, name, limit);
        page.blocks
            .extend(excerpt.map(|it| Block::Text(file_block(id, name, &it, is_open))));
    };
    (work.files.iter()).for_each(|name| show(&mut page, name, SHOWN_REPRODUCER_BYTES, true));
    show(&mut page, REPORT, SHOWN_BYTES, true);
    if visit.is_env() {
        changes(&mut page, visit, finding.clone());
    }
    let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
    let mut others = Vec::from_iter(entries.filter_map(|it| it.file_name().into_string().ok()));
    others.retain(|name| name != REPORT && !work.files.contains(&name.as_str()));
    others.sort();
    page.heading("Other files");
    (others.iter().take(MOST_FILES)).for_each(|name| show(&mut page, name, SHOWN_BYTES, false));
    Ok(Some(page))
}

fn changes(page: &mut Page, visit: &Visit<'_>, finding: Finding) {
    let question = format!("{} {:?}", finding.id, finding.reproduced);
    let changes = (visit.site.changes).get(visit, &question, move |site, _| {
        site.target.changes(&finding)
    });
    match changes.latest {
        None => page.refresh = Refresh::Soon,
        Some(Err(why)) => page.note(format!("The changed bytes cannot be shown: {why}")),
        Some(Ok(all)) => {
            for change in all.iter() {
                page.heading(format!("Changed: {}", change.source));
                let recorded = format!("/recording/{}/{}", change.process, change.message);
                page.add(Block::Links(vec![
                    format!("From byte {}.", count(change.offset)).into(),
                    Cell::from(format!("Message {} as it was recorded", change.message))
                        .to(recorded),
                ]));
                let (bytes, offset, marks) = (&change.bytes[..], change.offset, &change.marks[..]);
                Bytes {
                    bytes,
                    offset,
                    marks,
                }
                .show(page);
            }
        }
    }
}

fn file_block(id: &str, name: &str, excerpt: &Excerpt, is_open: bool) -> Text {
    let is_text = !excerpt.bytes.contains(&0);
    let mut body = match String::from_utf8_lossy(&excerpt.bytes) {
        _ if !is_text => vec!["This is not text.".into()],
        text if name == REPORT => with_source_links(&text),
        text => vec![text.into()],
    };
    body.extend((!excerpt.is_whole()).then(|| "\n[The rest is in the whole file.]".into()));
    let address = link(&format!("/findings/{id}/file"), "name", name);
    Text {
        title: name.into(),
        bodies: vec![("", body)],
        links: vec![
            Cell::from("Download").to(&address).saved_as(name),
            Cell::from(format!("Whole file, {} bytes", count(excerpt.length))).to(address),
        ],
        is_open,
        can_be_copied: is_text && excerpt.is_whole(),
    }
}

fn with_source_links(text: &str) -> Vec<Cell> {
    let (mut pieces, mut done) = (Vec::new(), 0);
    for place in SOURCE_LINE.find_iter(text) {
        let address = coverage_link("find", place.as_str());
        pieces.extend([
            text[done..place.start()].into(),
            Cell::from(place.as_str()).to(address),
        ]);
        done = place.end();
    }
    pieces.push(text[done..].into());
    pieces
}

/// The bytes of the file that the query names.
pub fn file(visit: &Visit<'_>, id: &str) -> Result<Option<Vec<u8>>, Failure> {
    let name = visit.query.text("name");
    match find(visit, id)?.and_then(|(_, folder)| read(&folder, name, MOST_FILE_BYTES)) {
        Some(excerpt) if !excerpt.is_whole() => Err("The file is larger than 64 MiB.".into()),
        excerpt => Ok(excerpt.map(|excerpt| excerpt.bytes)),
    }
}
