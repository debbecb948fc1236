//! A recording's processes, sources and messages.

use std::sync::Arc;

use super::Visit;
use crate::dashboard::cell::{Cell, Key};
use crate::dashboard::figures::shorten;
use crate::dashboard::page::{Block, Page, Refresh};
use crate::dashboard::query::link;
use crate::dashboard::table::columns;
use crate::dashboard::{Failure, Message, Process, Recording, Source};

const MESSAGES: &str = "/recording/messages";

pub fn load(visit: &Visit<'_>) -> Result<Arc<Recording>, Failure> {
    let site = visit.site;
    site.recording.get(|| site.target.recording().map(Arc::new))
}

pub fn summary(visit: &Visit<'_>) -> Result<Page, Failure> {
    let (mut page, recording) = (visit.page("Recording", Refresh::Never), load(visit)?);
    let warnings = recording.warnings.iter().cloned();
    page.blocks.extend(warnings.map(Block::Warning));

    page.heading("Processes");
    let row = |process: &Process| {
        let (number, parent) = (process.number, process.parent);
        [
            Cell::id(number.into()).to(link(MESSAGES, "process", number)),
            parent.map_or(Cell::figure("–", None), |it| Cell::id(it.into())),
            Cell::code(shorten(&process.command, 400)),
            Cell::count(process.calls),
            Cell::from(&process.ending),
        ]
    };
    let head = ["Process", "Parent", "Command", "Calls", "Ending"];
    page.table(
        columns("processes", head, ""),
        recording.processes.iter().map(row),
    );

    page.heading("Sources");
    let mut sources = Vec::from_iter(recording.sources.iter().enumerate());
    sources.sort_by_key(|(_, source)| source.is_library);
    let row = |(index, source): (usize, &Source)| {
        let name = Cell::code(&source.name).to(link_to_source(index));
        let [inputs, read] = source.input.map(Cell::count);
        let [outputs, written] = source.output.map(Cell::count);
        [name, source.kind.into(), inputs, read, outputs, written]
    };
    let head = [
        "Source",
        "Kind",
        "Inputs",
        "Bytes in",
        "Outputs",
        "Bytes out",
    ];
    page.table(columns("sources", head, ""), sources.into_iter().map(row));

    page.heading("Messages");
    list(&mut page, visit, &recording);
    Ok(page)
}

pub fn messages(visit: &Visit<'_>) -> Result<Page, Failure> {
    let mut page = visit.page("Messages", Refresh::Never);
    list(&mut page, visit, &*load(visit)?);
    Ok(page)
}

pub fn source_name(recording: &Recording, index: usize) -> &str {
    recording.sources.get(index).map_or("", |it| &it.name)
}

pub fn link_to(message: &Message) -> String {
    format!("/recording/{}/{}", message.process, message.number)
}

pub fn link_to_source(index: usize) -> String {
    link(MESSAGES, "source", index)
}

pub fn way(message: &Message) -> &'static str {
    if message.is_input { "in" } else { "out" }
}

fn list(page: &mut Page, visit: &Visit<'_>, recording: &Recording) {
    let (process, source) = (visit.query.number("process"), visit.query.number("source"));
    page.note(match (source, process) {
        (Some(source), _) => format!("Of {}.", source_name(recording, source)),
        (None, Some(process)) => format!("Of process {process}, without those of libraries."),
        (None, None) => "In order of time, without those of libraries.".into(),
    });
    if recording.messages.len() >= Recording::MOST_MESSAGES {
        page.note("Only the first million are here. `trapline env show` lists them all.");
    }
    let columns = columns(
        "",
        [
            "Process", "Message", "Call", "Way", "Source", "Bytes", "Start",
        ],
        "",
    );
    let wanted = page.filter(&columns, "A call, or part of a source's name");
    let named = Vec::from_iter(recording.sources.iter().map(|it| wanted.is_in(&it.name)));
    let listed = recording.messages.iter().filter(|message| {
        process.is_none_or(|process: u32| process == message.process)
            && source.map_or(!recording.is_library(message.source), |it| {
                it == message.source
            })
    });
    let chosen = listed.clone().filter(|it| {
        wanted.is_anything() || named.get(it.source) == Some(&true) || it.call == wanted.text()
    });
    let chosen = chosen.map(|it| (it, source_name(recording, it.source)));
    page.long_table(columns, chosen.collect(), listed.count(), key, row);
}

fn key<'a>((message, source): &'a (&Message, &str), column: usize) -> Key<'a> {
    match column {
        0 => Key::count(message.process.into()),
        1 => Key::count(message.number),
        2 => Key::Text(&message.call),
        3 => Key::Text(way(message)),
        4 => Key::Text(source),
        5 => Key::count(message.length),
        _ => Key::Text(
            message
                .start
                .utf8_chunks()
                .next()
                .map_or("", |it| it.valid()),
        ),
    }
}

fn row((message, source): (&Message, &str)) -> [Cell; 7] {
    let is_cut = message.length > message.start.len() as u64;
    let start = message.start.escape_ascii().to_string();
    let more = if is_cut { "…" } else { "" };
    [
        Cell::id(message.process.into()),
        Cell::id(message.number).to(link_to(message)),
        Cell::from(&message.call),
        way(message).into(),
        Cell::code(source),
        Cell::count(message.length),
        Cell::code(start.replace("\\\"", "\"") + more),
    ]
}
