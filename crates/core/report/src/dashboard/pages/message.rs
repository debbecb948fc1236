//! One message of a recording.

use super::Visit;
use super::recording::{link_to, link_to_source, load, source_name, way};
use crate::dashboard::cell::Cell;
use crate::dashboard::dump::Bytes;
use crate::dashboard::figures::count;
use crate::dashboard::page::{Block, Page, Refresh};
use crate::dashboard::table::page_links;
use crate::dashboard::{Failure, Message};

const PAGE_BYTES: usize = 64 << 10;

pub fn page(visit: &Visit<'_>, process: u32, number: u64) -> Result<Option<Page>, Failure> {
    let recording = load(visit)?;
    let all = &recording.messages;
    let Some(at) = (all.iter()).position(|it| (it.process, it.number) == (process, number)) else {
        return Ok(None);
    };
    let message = &all[at];
    let mut page = visit.page(
        format!("Message {number} of process {process}"),
        Refresh::Never,
    );
    let source = Cell::from(source_name(&recording, message.source));
    page.facts([
        ("Source", source.to(link_to_source(message.source))),
        (
            "Call",
            format!("{} ({})", message.call, way(message)).into(),
        ),
        ("Bytes", count(message.length).into()),
    ]);
    let of_process = |it: &&Message| it.process == process && !recording.is_library(it.source);
    let of_source = |it: &&Message| it.source == message.source;
    let neighbours = [
        ("Previous message", all[..at].iter().rfind(of_process)),
        ("Next message", all[at + 1..].iter().find(of_process)),
        ("Previous of its source", all[..at].iter().rfind(of_source)),
        ("Next of its source", all[at + 1..].iter().find(of_source)),
    ];
    let link = |(text, it): (&str, Option<&Message>)| Some(Cell::from(text).to(link_to(it?)));
    page.add(Block::Links(
        neighbours.into_iter().filter_map(link).collect(),
    ));

    let last = (message.length as usize).div_ceil(PAGE_BYTES).max(1);
    let part = visit.query.number("page").unwrap_or(1).clamp(1, last);
    let start = (part - 1) * PAGE_BYTES;
    let bytes = (visit.site.target).message(process, number, start..start + PAGE_BYTES)?;
    if last > 1 {
        let mut links = vec![format!("In parts of {} KiB:", PAGE_BYTES >> 10).into()];
        links.extend(page_links(part, last, |it| {
            visit.query.with("page", it).link("")
        }));
        page.add(Block::Links(links));
    }
    if bytes.is_empty() {
        page.note("The recording holds none of these bytes.");
    } else {
        let (bytes, offset) = (&bytes[..], start as u64);
        Bytes {
            bytes,
            offset,
            marks: &[],
        }
        .show(&mut page);
    }
    Ok(Some(page))
}
