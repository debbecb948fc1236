//! A fault's title and text.

use std::fmt::Write;

use super::Report;
use super::cause::{Cause, Part, Style};
use super::names::{Name, Names};
use super::stack::Frame;
use crate::probes::Plan;

const SHOWN_FRAMES: usize = 40;
/// In a stripped static program, `abort` and its kin cannot be told from the rest. This many
/// functions reach past those of an assertion or a panic.
const NAMELESS_FRAMES: usize = 7;
const REGISTERS: [&str; 17] = [
    "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12", "r13",
    "r14", "r15", "rip",
];

pub(super) fn write(cause: &Cause, plan: &Plan) -> Report {
    let mut names = Names::new(plan);
    let blamed = blamed_names(cause, &mut names);
    let title = title(cause, &blamed);
    let mut text = format!("{title}\n\n");
    for part in &cause.parts {
        match part {
            Part::Line(line) => text.extend([line, "\n"]),
            Part::Stack(frames) => write_stack(&mut text, frames, &mut names),
            Part::Registers(values) => {
                for (index, (name, value)) in REGISTERS.iter().zip(values).enumerate() {
                    let gap = if index % 4 == 0 { "\n" } else { "  " };
                    let _ = write!(text, "{gap}{name:<3} {value:016x}");
                }
                text.push('\n');
            }
        }
    }
    Report {
        kind: cause.kind,
        exact_title: exact_title(&title, cause, &blamed),
        title,
        text,
    }
}

fn write_stack(text: &mut String, frames: &[Frame], names: &mut Names) {
    for (number, frame) in frames.iter().take(SHOWN_FRAMES).enumerate() {
        let start = format!("    #{number} {:#x}", frame.address);
        let names = names.of(frame);
        if names.is_empty() {
            let _ = writeln!(text, "{start} (in no file)");
        }
        for name in names {
            let _ = match name.has_symbol {
                true => writeln!(text, "{start} in {} {}", name.function, name.place),
                false => writeln!(text, "{start} {}", name.place),
            };
        }
    }
    if frames.len() > SHOWN_FRAMES {
        text.push_str("    ...\n");
    }
}

fn blamed_names(cause: &Cause, names: &mut Names) -> Vec<Name> {
    let mut all = Vec::new();
    for frame in &cause.blamed {
        let mut names = names.of(frame);
        if cause.style == Style::Function {
            names.drain(..names.len().saturating_sub(1));
        }
        all.extend(names);
    }
    all
}

fn exact_title(title: &str, cause: &Cause, all: &[Name]) -> String {
    let own = all.iter().find(|name| name.is_own).map(|name| &name.place);
    // A loop or a recursion is caught anywhere in its function.
    let place = (cause.source.as_ref().or(own)).filter(|_| cause.style != Style::Function);
    match place {
        Some(place) if !title.ends_with(place) => {
            format!("{title}, at {}", place.rsplit('/').next().unwrap_or(place))
        }
        _ => title.to_owned(),
    }
}

fn title(cause: &Cause, all: &[Name]) -> String {
    let count = match (cause.style, all.first()) {
        (Style::Function, _) => 1,
        (Style::Raised, Some(first)) if first.is_own && !first.has_symbol => NAMELESS_FRAMES,
        _ => 2,
    };
    let mut functions = Vec::new();
    for name in all.iter().filter(|name| name.is_own) {
        if functions.len() < count && !functions.contains(&&*name.function) {
            functions.push(&*name.function);
        }
    }
    let (what, own) = (&cause.what, functions.join(", from "));
    let has_symbol = (all.iter().find(|name| name.is_own)).is_some_and(|name| name.has_symbol);
    match (cause.style, all.first()) {
        (Style::Told, _) => what.clone(),
        (Style::Exited, _) if own.is_empty() => what.clone(),
        _ if let Some(source) = cause.source.as_ref().filter(|_| !has_symbol) => {
            format!("{what} at {source}")
        }
        (Style::Block(_), None) => format!("{what} of a block from before the first change"),
        (_, None) => format!("{what} at a wild address"),
        (style, Some(first)) => {
            let place = if own.is_empty() {
                &first.function
            } else {
                &own
            };
            match style {
                Style::Block(how) => format!("{what} of a block {how} in {place}"),
                _ => format!("{what} in {place}"),
            }
        }
    }
}
