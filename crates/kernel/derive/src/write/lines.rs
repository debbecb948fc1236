//! Text that a file's `write` parses.

use super::page::{Member, Page, member, quoted};
use crate::model::{Int, Line, Piece, Values};

const MOST_LINES: usize = 64;

impl Page<'_> {
    /// Options of a union, one for each line.
    pub fn lines(&mut self, hint: &str, lines: &[&Line]) -> Vec<Member> {
        let lines = lines.iter().filter(|it| !it.is_empty()).take(MOST_LINES);
        let mut options = Vec::new();
        for line in lines {
            let name = line.iter().map(|piece| match piece {
                Piece::Literal(text) => text.trim(),
                Piece::Decimal(_) | Piece::Hex(_) => "N",
                Piece::Word => "W",
            });
            let name = format!("as_{}", String::from_iter(name));
            let pieces =
                Vec::from_iter(line.iter().map(|it| member("piece", self.piece(it, hint))));
            options.push(match &pieces[..] {
                [only] => member(&name, &only.1),
                _ => member(&name, self.sequence(&format!("{hint}_line"), &pieces)),
            });
        }
        options
    }

    fn piece(&mut self, piece: &Piece, hint: &str) -> String {
        let mut number = |values: &Values| {
            let bytes = if *values == Values::Any { 4 } else { 8 };
            self.int(
                &Int {
                    bytes,
                    big_endian: false,
                    values: values.clone(),
                },
                hint,
            )
        };
        match piece {
            Piece::Literal(text) => format!("stringnoz[{}]", quoted(text)),
            Piece::Hex(values) => format!("fmt[hex, {}]", number(values)),
            Piece::Decimal(values) => {
                let int = number(values);
                self.number(&int)
            }
            Piece::Word => "stringnoz".into(),
        }
    }

    /// `fmt[dec]` starts with zeros, which code that takes any base reads as octal.
    fn number(&mut self, int: &str) -> String {
        self.once(&format!("number {int}"), |page| {
            page.choice("number", &number_options(int))
        })
    }
}

pub fn number_options(int: &str) -> [Member; 2] {
    [
        member("decimal", format!("fmt[dec, {int}]")),
        member("hex", format!("fmt[hex, {int}]")),
    ]
}
