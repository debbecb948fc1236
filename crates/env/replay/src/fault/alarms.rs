//! Reading Rust's panics, Go's failures and UBSan's reports.

use env_protocol::probes::Alarm;

use super::cause::{Cause, Part, Style};
use super::evidence::Alarmed;
use super::sanitizer::clean;
use super::stack::{Frame, Unwinder};
use super::{Evidence, Kind, traceback};
use crate::probes::Plan;

const MESSAGE_LINES: usize = 20;
const UBSAN_MARK: &str = " runtime error: ";
const UBSAN_HANDLERS: &str = "__ubsan_handle_";
/// Words of UBSan's messages, and the names of their checks. The first that fits counts.
const UBSAN_CHECKS: [(&str, &str); 21] = [
    ("unsigned integer overflow", "unsigned-integer-overflow"),
    ("signed integer overflow", "signed-integer-overflow"),
    ("negation of", "signed-integer-overflow"),
    ("division by zero", "divide-by-zero"),
    ("division of", "signed-integer-overflow"),
    ("shift exponent", "shift-exponent"),
    ("left shift of", "shift-base"),
    ("out of bounds for type", "bounds"),
    ("misaligned address", "alignment"),
    ("with insufficient space", "object-size"),
    ("null pointer passed as argument", "nonnull-attribute"),
    ("null pointer returned", "returns-nonnull-attribute"),
    ("applying ", "pointer-overflow"),
    (" overflowed to ", "pointer-overflow"),
    ("null pointer", "null"),
    ("not a valid value for type", "invalid-value"),
    ("range of representable values", "float-cast-overflow"),
    ("implicit conversion", "implicit-conversion"),
    ("variable length array", "vla-bound"),
    ("execution reached", "unreachable"),
    ("does not point to an object", "vptr"),
];

/// `None` if it says nothing against the program.
pub(super) fn cause(alarmed: &Alarmed, unwinder: &Unwinder) -> Option<Cause> {
    let frames = unwinder.stack(&alarmed.registers, false, &alarmed.memory);
    let text = clean(&alarmed.said);
    match alarmed.alarm {
        Alarm::RustPanic => of_rust(&text, frames),
        Alarm::GoFailure => of_go(&text, frames),
        Alarm::UndefinedBehavior => of_ubsan(&text, frames, unwinder.plan),
    }
}

/// Whether a mutant's last fault is only its way out of a report.
pub(super) fn is_sequel(last: &Cause, evidence: &Evidence, plan: &Plan) -> bool {
    let is_reporting = |frame: &Frame| {
        frame.place.is_some_and(|(module, at)| {
            let (module, start) = (plan.module(module), plan.module(module).function(at));
            module.alarms.iter().any(|alarm| alarm.0 == start) || is_ubsan_handler(frame, plan)
        })
    };
    evidence.alarms.last().is_some_and(|it| match it.alarm {
        Alarm::GoFailure => true,
        _ => last.kind == Kind::Abort && last.blamed.iter().any(is_reporting),
    })
}

fn is_ubsan_handler(frame: &Frame, plan: &Plan) -> bool {
    frame
        .symbol(plan)
        .is_some_and(|symbol| symbol.starts_with(UBSAN_HANDLERS))
}

/// The lines of a panic's message. A hook of the program's own may print none.
fn panic_message(text: &str) -> Vec<&str> {
    let is_trailer = |line: &str| line.starts_with("note: ") || line == "stack backtrace:";
    let lines = text.lines().skip_while(|it| !it.contains("panicked at "));
    let message = lines.take_while(|line| !is_trailer(line));
    message.take(MESSAGE_LINES).collect()
}

/// The file, line and column in the first line of a panic's message, unless they are the library's.
fn panic_source(line: &str) -> Option<&str> {
    let rest = line.split_once("panicked at ")?.1;
    // Before Rust 1.73 the message came first, in quotes.
    let source = match rest.starts_with('\'') {
        true => rest.rsplit_once("', ")?.1,
        false => rest.strip_suffix(':')?,
    };
    (!source.starts_with("/rustc/") && !source.starts_with("library/")).then_some(source)
}

fn of_rust(text: &str, frames: Vec<Frame>) -> Option<Cause> {
    let message = panic_message(text);
    let source = message.first().and_then(|line| panic_source(line));
    // That is how `println!` ends a program whose output is gone, as `SIGPIPE` ends one in C.
    let cannot_print = |line: &&str| line.contains("failed printing to std");
    if source.is_none() && message.iter().any(cannot_print) {
        return None;
    }
    let line = match message.is_empty() {
        true => "The program panicked.".to_owned(),
        false => message.join("\n"),
    };
    Some(Cause {
        style: Style::Raised,
        source: source.map(str::to_owned),
        ..Cause::new(Kind::Abort, "panic", line, frames)
    })
}

fn of_go(text: &str, frames: Vec<Frame>) -> Option<Cause> {
    let fatal = (text.lines().next()).and_then(|line| line.strip_prefix("fatal error: "));
    // A mutant's memory is capped.
    if fatal
        .is_some_and(|error| error.contains("out of memory") || error.contains("cannot allocate"))
    {
        return None;
    }
    let what = match text.starts_with("panic: ") {
        true => "panic",
        false => "fatal error",
    };
    let mut cause = Cause::new(Kind::Abort, what, text.trim_end().to_owned(), frames);
    if let Some(traceback) = traceback::of_go(what, text) {
        traceback.name(&mut cause);
        cause.parts.retain(|part| matches!(part, Part::Line(_)));
    }
    Some(cause)
}

fn of_ubsan(text: &str, mut frames: Vec<Frame>, plan: &Plan) -> Option<Cause> {
    // A note on an error comes by the same function.
    let line = (text.lines()).find(|it| it.contains(UBSAN_MARK) || it.contains(" note: "))?;
    let (source, message) = line.split_once(UBSAN_MARK)?;
    let check = UBSAN_CHECKS.iter().find(|it| message.contains(it.0));
    let check = check.map_or("undefined-behavior", |it| it.1);
    // In a stripped program only the handlers have names, and not what they call.
    let handler = frames.iter().rposition(|it| is_ubsan_handler(it, plan));
    frames.drain(..handler.unwrap_or(0));
    let what = format!("UndefinedBehaviorSanitizer: {check}");
    Some(Cause {
        source: Some(source.trim_end_matches(':').to_owned()),
        ..Cause::new(Kind::Crash, &what, line.to_owned(), frames)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_names_its_source_unless_that_is_the_librarys() {
        for (line, source) in [
            (
                "thread 'main' (7) panicked at src/a.rs:2:28:",
                Some("src/a.rs:2:28"),
            ),
            (
                "thread 'main' panicked at 'no', or', src/a.rs:2:5",
                Some("src/a.rs:2:5"),
            ),
            (
                "thread 'main' panicked at /rustc/5980/library/core/src/str/mod.rs:6:1:",
                None,
            ),
            ("The program panicked at last", None),
        ] {
            assert_eq!(panic_source(line), source, "{line}");
        }
    }
}
