//! Adds source lines and inlined functions to the frames of a report.

use crate::crashlog::{frames, pattern};

/// A frame as the kernel prints it: `symbol+offset/size [module]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place<'a> {
    pub symbol: &'a str,
    pub offset: u64,
    /// The distance to the next symbol.
    pub size: u64,
    pub module: Option<&'a str>,
    /// It is the instruction after a call, which may belong to another line.
    pub is_return: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub function: String,
    pub file: String,
    /// 0 if unknown.
    pub line: u32,
}

/// `look_up` gives the innermost function first, or nothing. A frame marked `?` is a stale
/// address, and gets no line. Rust's symbols are demangled.
pub fn annotate(report: &str, mut look_up: impl FnMut(Place<'_>) -> Vec<Source>) -> String {
    let mut annotated = String::new();
    for line in report.lines() {
        let (prefix, mut sources) = match frame(line) {
            Some((prefix, place)) => (prefix, look_up(place)),
            None => ("", Vec::new()),
        };
        let at = |source: &Source| match source.line {
            0 => source.file.clone(),
            line => format!("{}:{line}", source.file),
        };
        let outermost = sources.pop();
        for inlined in &sources {
            let name = frames::readable(&inlined.function);
            annotated += &format!("{prefix}{name} {} [inline]\n", at(inlined));
        }
        let demangle = |symbol: &regex::Captures<'_>| symbols::demangle(&symbol[0]);
        annotated += &pattern!(r"\b_R\w+").replace_all(line, demangle);
        annotated.extend(outermost.map(|source| format!(" {}", at(&source))));
        annotated.push('\n');
    }
    annotated
}

/// What stands before the frame, and the frame, which must end the line.
fn frame(line: &str) -> Option<(&str, Place<'_>)> {
    let found = pattern!(
        r"(?x)^(\ * | RIP:\ 0010: | \[<0>\]\ | .*,\ at:\ | .*\ last\ .*\[<[0-9a-f]+>\]\ )
          ([A-Za-z_][\w.]*) \+0x([0-9a-f]+) /0x([0-9a-f]+) (?:\ \[([\w-]+)(?:\ [0-9a-f]+)?\])?$"
    )
    .captures(line)?;
    let text = |group| found.get(group).map(|it| it.as_str());
    let number = |group| u64::from_str_radix(text(group)?, 16).ok();
    let place = Place {
        symbol: text(2)?,
        offset: number(3)?,
        size: number(4)?,
        module: text(5),
        is_return: !line.starts_with("RIP: "),
    };
    Some((text(1)?, place))
}
