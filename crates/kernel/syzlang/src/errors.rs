//! Mistakes in descriptions, and how they are shown.

use std::collections::BTreeMap;
use std::fmt;

use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};

use crate::Source;

/// After this many, the rest of a file is not read.
pub(crate) const MAX_MISTAKES: usize = 100;
const MAX_SHOWN: usize = 20;
const MAX_MESSAGE_CHARS: usize = 300;
/// An excerpt costs time for each character of its line, so it gets this many on either side of
/// the mistake's start. A mistake that lies further in gets only its line and column.
const MAX_EXCERPT_CHARS: usize = 10_000;

/// A range of bytes within one line of a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Span {
    pub file: usize,
    pub start: usize,
    pub end: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Mistake {
    pub span: Span,
    pub message: String,
    help: Option<String>,
}

pub(crate) type Checked<T> = Result<T, Mistake>;

impl Span {
    pub fn mistake(self, message: impl Into<String>) -> Mistake {
        Mistake {
            span: self,
            message: message.into(),
            help: None,
        }
    }
}

impl Mistake {
    pub fn help(self, help: impl Into<String>) -> Self {
        Self {
            help: Some(help.into()),
            ..self
        }
    }

    fn render(&self, source: &Source) -> String {
        let Span { start, end, .. } = self.span;
        let before = &source.text[..start];
        let line_start = before.rsplit('\n').next().unwrap_or_default();
        let rest = source.text[start..].lines().next().unwrap_or_default();
        // One byte for each character keeps the columns true.
        let ascii = |c: char| {
            if c.is_ascii_graphic() || c == ' ' || c == '\t' {
                c
            } else {
                '?'
            }
        };
        let (column, number) = (line_start.chars().count(), before.matches('\n').count() + 1);
        let title = Level::ERROR.primary_title(brief(&self.message));
        let mut group = if column > MAX_EXCERPT_CHARS {
            let origin = Origin::path(brief(&source.path));
            title.element(origin.line(number).char_column(column + 1))
        } else {
            let shown = line_start
                .chars()
                .chain(rest.chars().take(MAX_EXCERPT_CHARS));
            let line = String::from_iter(shown.map(ascii).chain([' ']));
            let stop = (column + source.text[start..end].chars().count().max(1)).min(line.len());
            let snippet = Snippet::source(line)
                .path(brief(&source.path))
                .line_start(number)
                .annotation(AnnotationKind::Primary.span(column..stop));
            title.element(snippet)
        };
        if let Some(help) = &self.help {
            group = group.element(Level::HELP.message(brief(help)));
        }
        Renderer::plain().render(&[group])
    }
}

fn brief(text: &str) -> String {
    base::text::safe_line(&String::from_iter(text.chars().take(MAX_MESSAGE_CHARS)))
}

/// Mistakes with their files, lines and columns. Prints as a summary line and then an excerpt
/// for each.
#[derive(thiserror::Error)]
pub struct Errors {
    shown: Vec<String>,
    total: usize,
    /// The first mistake of each file that has any, by the file's path.
    pub(crate) by_file: BTreeMap<String, String>,
}

impl Errors {
    pub(crate) fn new(mut mistakes: Vec<Mistake>, sources: &[&Source]) -> Self {
        mistakes.sort_by_key(|mistake| mistake.span);
        mistakes.dedup_by_key(|mistake| mistake.span);
        let shown = mistakes.iter().take(MAX_SHOWN);
        Self {
            shown: shown
                .map(|mistake| mistake.render(sources[mistake.span.file]))
                .collect(),
            total: mistakes.len(),
            by_file: (mistakes.iter().rev())
                .map(|it| (sources[it.span.file].path.clone(), brief(&it.message)))
                .collect(),
        }
    }
}

impl fmt::Display for Errors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.total {
            1 => write!(f, "the descriptions have a mistake")?,
            n if n <= MAX_SHOWN => write!(f, "the descriptions have {n} mistakes")?,
            _ => write!(
                f,
                "the descriptions have many mistakes; the first {MAX_SHOWN} follow"
            )?,
        }
        self.shown
            .iter()
            .try_for_each(|text| write!(f, "\n\n{text}"))
    }
}

impl From<Errors> for base::Error {
    fn from(errors: Errors) -> Self {
        Self::bad_input(errors)
    }
}

impl fmt::Debug for Errors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
