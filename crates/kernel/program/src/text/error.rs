//! Saying where a program's text is wrong.

use std::borrow::Cow;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use base::text::{is_unsafe, safe_line};
use winnow::error::ParserError;

use crate::limits::Excess;

pub(super) const CALL_HELP: &str = "write one call a line, such as `r0 = dup(0x1)`";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {}", base::with_help(.message, .help))]
pub struct ParseError {
    /// Counts from 1.
    pub line: usize,
    /// Counts characters, from 1.
    pub column: usize,
    pub message: String,
    pub help: String,
}

impl ParseError {
    /// The error under the line of `text` that it is about.
    pub fn render(&self, path: impl AsRef<std::path::Path>, text: &str) -> String {
        let line = text.lines().nth(self.line.saturating_sub(1)).unwrap_or("");
        let source = harmless(line);
        let path = safe_line(&path.as_ref().to_string_lossy());
        let mut starts = source
            .char_indices()
            .map(|(at, _)| at)
            .skip(self.column.saturating_sub(1));
        let start = starts.next().unwrap_or(source.len());
        let span = start..starts.next().unwrap_or(source.len());
        let snippet = Snippet::source(&source)
            .line_start(self.line)
            .path(&path)
            .annotation(AnnotationKind::Primary.span(span));
        let report = Group::with_title(Level::ERROR.primary_title(&self.message))
            .element(snippet)
            .element(Level::HELP.message(&self.help));
        Renderer::plain().render(&[report])
    }
}

/// Replaces unsafe characters one for one, so that columns stay true.
fn harmless(text: &str) -> String {
    text.replace('\t', " ").replace(is_unsafe, "\u{fffd}")
}

/// Shortens a name from the text for a message. Names hold only ASCII.
pub(super) fn brief(name: &str) -> &str {
    name.get(..80).unwrap_or(name)
}

/// An error within one line.
#[derive(Debug)]
pub(super) struct Fault {
    /// How many bytes of the line lie at and after the fault.
    pub rest: usize,
    pub message: Cow<'static, str>,
    pub help: &'static str,
}

impl Fault {
    pub fn new(rest: usize, message: impl Into<Cow<'static, str>>, help: &'static str) -> Self {
        Self {
            rest,
            message: message.into(),
            help,
        }
    }

    pub fn excess(rest: usize, excess: Excess) -> Self {
        Self::new(
            rest,
            excess.to_string(),
            "make the program smaller, or split it in two",
        )
    }

    pub fn locate(self, number: usize, line: &str) -> ParseError {
        let before = line.len().saturating_sub(self.rest);
        ParseError {
            line: number,
            column: line
                .char_indices()
                .take_while(|(at, _)| *at < before)
                .count()
                + 1,
            message: self.message.into_owned(),
            help: self.help.to_owned(),
        }
    }
}

impl ParserError<&str> for Fault {
    type Inner = Self;

    fn from_input(input: &&str) -> Self {
        Self::new(input.len(), "unexpected text", CALL_HELP)
    }

    fn into_inner(self) -> Result<Self, Self> {
        Ok(self)
    }
}
