//! Splits one line of a description into tokens.

use winnow::combinator::{alt, delimited};
use winnow::error::EmptyError;
use winnow::prelude::*;
use winnow::token::{any, one_of, take_till, take_while};

use crate::errors::{Checked, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Token<'a> {
    Name(&'a str),
    Digits(&'a str),
    Char(char),
    Quoted(&'a str),
    Backticked(&'a str),
    Mark(char),
    End,
}

/// A cursor in a line, with one token of look-ahead.
#[derive(Clone)]
pub(crate) struct Line<'a> {
    pub token: Token<'a>,
    pub span: Span,
    /// Where the previous token ended.
    pub consumed: usize,
    /// The text after `token`.
    pub rest: &'a str,
    end: usize,
}

/// The lines of a text, each with the offset at which it starts.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut next = 0;
    text.split_inclusive('\n').map(move |line| {
        let start = next;
        next += line.len();
        (start, line.trim_end())
    })
}

pub(crate) fn number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => text.parse().ok(),
    }
}

fn token<'a>(input: &mut &'a str) -> Result<Token<'a>, EmptyError> {
    let word = || take_while(0.., ('a'..='z', 'A'..='Z', '0'..='9', '_', '$'));
    alt((
        (one_of(('a'..='z', 'A'..='Z', '_')), word())
            .take()
            .map(Token::Name),
        (one_of('0'..='9'), word()).take().map(Token::Digits),
        delimited('"', take_till(0.., '"'), '"').map(Token::Quoted),
        delimited('`', take_till(0.., '`'), '`').map(Token::Backticked),
        delimited('\'', any, '\'').map(Token::Char),
        ('#', winnow::token::rest).value(Token::End),
        any.map(Token::Mark),
    ))
    .parse_next(input)
}

impl<'a> Line<'a> {
    pub fn new(file: usize, start: usize, text: &'a str) -> Self {
        let span = Span {
            file,
            start,
            end: start,
        };
        let end = start + text.len();
        let mut line = Self {
            token: Token::End,
            span,
            consumed: start,
            rest: text,
            end,
        };
        line.advance();
        line
    }

    pub fn advance(&mut self) {
        self.consumed = self.span.end;
        self.rest = self.rest.trim_start();
        self.span.start = self.end - self.rest.len();
        self.token = token(&mut self.rest).unwrap_or(Token::End);
        self.span.end = self.end - self.rest.len();
    }

    pub fn eat(&mut self, mark: char) -> bool {
        let found = self.token == Token::Mark(mark);
        if found {
            self.advance();
        }
        found
    }

    /// Takes a sign of one mark, or of several with no space between them.
    pub fn eat_sign(&mut self, sign: &str) -> bool {
        let mut marks = sign.chars();
        let found = marks.next().map(Token::Mark) == Some(self.token)
            && self.rest.starts_with(marks.as_str());
        if found {
            sign.chars().for_each(|_| self.advance());
        }
        found
    }

    pub fn expected<T>(&self, what: &str) -> Checked<T> {
        let found = match self.token {
            Token::Name(text) | Token::Digits(text) => format!("`{text}`"),
            Token::Char(_) => "a character".into(),
            Token::Quoted(_) | Token::Backticked(_) => "a string".into(),
            Token::Mark('"' | '`' | '\'') => "a quote that is not closed".into(),
            Token::Mark(mark) => format!("`{}`", mark.escape_default()),
            Token::End => "the end of the line".into(),
        };
        Err(self.span.mistake(format!("expected {what}, found {found}")))
    }

    pub fn expect(&mut self, mark: char) -> Checked<()> {
        if self.eat(mark) {
            Ok(())
        } else {
            self.expected(&format!("`{mark}`"))
        }
    }

    pub fn finish(&self) -> Checked<()> {
        if self.token == Token::End {
            Ok(())
        } else {
            self.expected("the end of the line")
        }
    }

    pub fn name(&mut self, what: &str) -> Checked<(&'a str, Span)> {
        let (Token::Name(name), span) = (self.token, self.span) else {
            return self.expected(what);
        };
        self.advance();
        Ok((name, span))
    }
}
