//! Findings, and whatever files their folders hold.

use std::cmp::Reverse;
use std::fs;
use std::path::PathBuf;

use store::{Finding, Reproduced};

use super::Visit;
use crate::confined::{self, Excerpt};
use crate::dashboard::Failure;
use crate::dashboard::figures::{ago, count};
use crate::dashboard::page::{Block, Cell, Page, Text};
use crate::dashboard::query::link;

pub const HEAD: [&str; 6] = [
    "Title",
    "Kind",
    "Count",
    "Reproduced",
    "First seen",
    "Last seen",
];

const REPORT: &str = "report.txt";
const MOST_FILES: usize = 100;
/// Of each file, on the finding's page.
const SHOWN_BYTES: u64 = 64 << 10;
const MOST_FILE_BYTES: u64 = 64 << 20;

pub fn row(finding: &Finding) -> [Cell; 6] {
    [
        Cell::from(&finding.title).to(format!("/findings/{}", finding.id)),
        Cell::from(&finding.kind),
        Cell::count(finding.count),
        Cell::figure(tally(finding.reproduced)),
        Cell::figure(ago(finding.first_seen)),
        Cell::figure(ago(finding.last_seen)),
    ]
}

fn tally(figures: Option<Reproduced>) -> String {
    figures.map_or("–".into(), |it| it.to_string())
}

pub fn list(visit: &Visit<'_>) -> Result<Page, Failure> {
    let (mut page, mut findings) = (Page::live("Findings"), visit.reader.findings()?);
    findings.sort_by_key(|finding| Reverse(finding.first_seen));
    page.paged_table((visit.query, "page"), HEAD, findings.iter(), row);
    Ok(page)
}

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

pub fn one(visit: &Visit<'_>, id: &str) -> Result<Option<Page>, Failure> {
    let Some((finding, folder)) = find(visit, id)? else {
        return Ok(None);
    };
    let mut page = Page::new(&finding.title);
    let (first, last) = (ago(finding.first_seen), ago(finding.last_seen));
    let occurrences = format!("{}; first {first}, last {last}", count(finding.count));
    let mut facts = vec![
        ("Id", finding.id.clone()),
        ("Kind", finding.kind.clone()),
        ("Occurrences", occurrences),
        ("Reproduced", tally(finding.reproduced)),
    ];
    facts.extend((finding.reproduced_c).map(|it| ("Reproduced by its C", tally(Some(it)))));
    page.add(Block::Facts(facts));
    // The logs of single occurrences are long and numbered. They come last, and closed.
    let is_log = |name: &str| name.contains(|c: char| c.is_ascii_digit());
    let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
    let mut names = Vec::from_iter(entries.filter_map(|it| it.file_name().into_string().ok()));
    names.sort_by_key(|name| (name != REPORT, is_log(name), name.clone()));
    let files = (names.iter()).filter_map(|name| Some((name, read(&folder, name, SHOWN_BYTES)?)));
    let mut files = files.take(MOST_FILES).peekable();
    if files.peek().is_none() {
        page.note("Its folder holds no files.");
    }
    for (name, excerpt) in files {
        let mut body = match excerpt.bytes.contains(&0) {
            true => "This is not text.".into(),
            false => String::from_utf8_lossy(&excerpt.bytes).into_owned(),
        };
        if !excerpt.is_whole() {
            body += "\n[The rest is in the whole file.]";
        }
        let whole = Cell::from(format!("Whole file, {} bytes", count(excerpt.length)));
        page.add(Block::Text(Text {
            title: name.clone(),
            body,
            link: Some(whole.to(link(&format!("/findings/{id}/file"), "name", name))),
            open: !is_log(name),
        }));
    }
    Ok(Some(page))
}

/// The bytes of the file that the query names.
pub fn file(visit: &Visit<'_>, id: &str) -> Result<Option<Vec<u8>>, Failure> {
    let name = visit.query.text("name");
    match find(visit, id)?.and_then(|(_, folder)| read(&folder, name, MOST_FILE_BYTES)) {
        Some(excerpt) if !excerpt.is_whole() => Err("The file is larger than 64 MiB.".into()),
        excerpt => Ok(excerpt.map(|excerpt| excerpt.bytes)),
    }
}
