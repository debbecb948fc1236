//! A recording's processes, sources and messages.

use std::sync::Arc;

use super::Visit;
use crate::dashboard::figures::{count, shorten};
use crate::dashboard::page::{Block, Cell, Page};
use crate::dashboard::query::link;
use crate::dashboard::{Failure, Message, Process, Recording, Source};

const MESSAGES: &str = "/recording/messages";
const SHOWN_BYTES: usize = 64 << 10;

fn load(visit: &Visit<'_>) -> Result<Arc<Recording>, Failure> {
    let site = visit.site;
    site.recording.get(|| site.target.recording().map(Arc::new))
}

pub fn summary(visit: &Visit<'_>) -> Result<Page, Failure> {
    let (mut page, recording) = (Page::new("Recording"), load(visit)?);
    let warnings = recording.warnings.iter().cloned();
    page.blocks.extend(warnings.map(Block::Warning));

    page.heading("Processes");
    let row = |process: &Process| {
        let (number, parent) = (process.number, process.parent);
        [
            Cell::figure(number.to_string()).to(link(MESSAGES, "process", number)),
            Cell::figure(parent.map_or("–".into(), |parent| parent.to_string())),
            Cell::code(shorten(&process.command, 400)),
            Cell::count(process.calls),
            Cell::from(&process.ending),
        ]
    };
    let head = ["Process", "Parent", "Command", "Calls", "Ending"];
    page.paged_table(
        (visit.query, "processes"),
        head,
        recording.processes.iter(),
        row,
    );

    page.heading("Sources");
    let mut sources = Vec::from_iter(recording.sources.iter().enumerate());
    sources.sort_by_key(|(_, source)| source.is_library);
    let row = |(index, source): (usize, &Source)| {
        let name = Cell::code(&source.name).to(link(MESSAGES, "source", index));
        let [inputs, read] = source.input.map(Cell::count);
        let [outputs, written] = source.output.map(Cell::count);
        [name, source.kind.into(), inputs, read, outputs, written]
    };
    let head = ["Source", "Kind", "Inputs", "Bytes", "Outputs", "Bytes"];
    page.paged_table((visit.query, "sources"), head, sources.into_iter(), row);

    page.heading("Messages");
    list(&mut page, visit, &recording);
    Ok(page)
}

pub fn messages(visit: &Visit<'_>) -> Result<Page, Failure> {
    let mut page = Page::new("Messages");
    list(&mut page, visit, &*load(visit)?);
    Ok(page)
}

fn source_name(recording: &Recording, index: usize) -> &str {
    recording.sources.get(index).map_or("", |it| &it.name)
}

fn way(message: &Message) -> &'static str {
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
    let is_library = |index| {
        recording
            .sources
            .get(index)
            .is_some_and(|it: &Source| it.is_library)
    };
    let chosen = recording.messages.iter().filter(|message| {
        process.is_none_or(|process: u32| process == message.process)
            && source.map_or(!is_library(message.source), |it| it == message.source)
    });
    let row = |message: &Message| {
        let (process, number) = (message.process, message.number);
        let is_cut = message.length > message.start.len() as u64;
        let start = message.start.escape_ascii().to_string();
        let more = if is_cut { "…" } else { "" };
        [
            Cell::figure(process.to_string()),
            Cell::figure(number.to_string()).to(format!("/recording/{process}/{number}")),
            Cell::from(&message.call),
            way(message).into(),
            Cell::code(source_name(recording, message.source)),
            Cell::count(message.length),
            Cell::code(start.replace("\\\"", "\"") + more),
        ]
    };
    let head = [
        "Process", "Message", "Call", "Way", "Source", "Bytes", "Start",
    ];
    page.paged_table((visit.query, "page"), head, chosen, row);
}

pub fn message(visit: &Visit<'_>, process: u32, number: u64) -> Result<Option<Page>, Failure> {
    let recording = load(visit)?;
    let mut all = recording.messages.iter();
    let Some(message) = all.find(|it| (it.process, it.number) == (process, number)) else {
        return Ok(None);
    };
    let mut page = Page::new(format!("Message {number} of process {process}"));
    page.add(Block::Facts(vec![
        ("Source", source_name(&recording, message.source).into()),
        ("Call", format!("{} ({})", message.call, way(message))),
        ("Bytes", count(message.length)),
    ]));
    let bytes = visit.site.target.message(process, number, SHOWN_BYTES)?;
    if bytes.is_empty() {
        page.note("The recording holds none of its bytes.");
        return Ok(Some(page));
    }
    if (bytes.len() as u64) < message.length {
        page.note(format!(
            "The first {} bytes are shown.",
            count(bytes.len() as u64)
        ));
    }
    let text = str::from_utf8(&bytes).ok().filter(|it| !it.contains('\0'));
    if let Some(text) = text {
        page.text("Text", text.into(), true);
    }
    page.text("Bytes", hex_dump(&bytes), text.is_none());
    Ok(Some(page))
}

fn hex_dump(bytes: &[u8]) -> String {
    let lines = bytes.chunks(16).enumerate().map(|(line, bytes)| {
        let hex = String::from_iter(bytes.iter().map(|byte| format!("{byte:02x} ")));
        let shown = |byte: &u8| match byte {
            b' '..=b'~' => char::from(*byte),
            _ => '.',
        };
        let text = String::from_iter(bytes.iter().map(shown));
        format!("{:06x}  {hex:<48} {text}\n", line * 16)
    });
    lines.collect()
}
