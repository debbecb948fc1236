//! The parts of a description that are C: paths of headers and defined expressions.

use crate::ast::Include;
use crate::errors::{Checked, Span};
use crate::lexer::{Line, Token};

fn without_comment(text: &str) -> &str {
    let mut hashes = text.match_indices('#').map(|(at, _)| at);
    let comment = hashes.find(|&at| !text[..at].ends_with('\''));
    text[..comment.unwrap_or(text.len())].trim()
}

pub(crate) fn path(text: &str, span: Span) -> Checked<Include> {
    let text = without_comment(text);
    let between = |open, close| text.strip_prefix(open)?.strip_suffix(close);
    let plain = |c: char| !c.is_control() && !"<>\"\\".contains(c);
    match between('<', '>').or_else(|| between('"', '"')) {
        Some(path) if !path.is_empty() && path.chars().all(plain) => Ok(Include {
            path: path.into(),
            quoted: text.starts_with('"'),
        }),
        _ => Err(span.mistake("expected a path such as `<linux/fs.h>` or `\"mine.h\"`")),
    }
}

/// The text goes into generated C, where it must stay one expression.
pub(crate) fn c_expression(text: &str, span: Span) -> Checked<&str> {
    let text = without_comment(text);
    let mut line = Line::new(span.file, 0, text);
    let mut open = Vec::new();
    let mut sound = !text.is_empty()
        && !text.contains(|c: char| c == '\\' || (c.is_control() && c != '\t'))
        && !["/*", "//", "<%", "%>", "??"]
            .iter()
            .any(|mark| text.contains(mark));
    while sound && line.token != Token::End {
        match line.token {
            Token::Mark('(') => open.push(')'),
            Token::Mark('[') => open.push(']'),
            // A struct may be spelled out inside brackets, as in `sizeof(struct { int a; })`.
            Token::Mark('{') if !open.is_empty() => open.push('}'),
            Token::Mark(';') => sound = open.last() == Some(&'}'),
            Token::Mark(close @ (')' | ']' | '}')) => sound = open.pop() == Some(close),
            Token::Mark('{' | '"' | '\'' | '`') | Token::Backticked(_) => sound = false,
            _ => {}
        }
        line.advance();
    }
    if sound && open.is_empty() {
        return Ok(text);
    }
    let mistake = span.mistake("expected one C expression");
    Err(mistake.help("balance its brackets, and leave out statements, backslashes and C comments"))
}
