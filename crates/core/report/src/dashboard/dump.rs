//! Bytes as text and as a hex dump, with some of them marked.

use std::ops::Range;

use super::cell::Cell;
use super::page::{Block, Page, Text};

/// Bytes on a line of a dump, for each kind of screen.
const WIDTHS: [(&str, usize); 2] = [("wide", 16), ("narrow", 8)];
const MARKED: &str = "marked";

/// A part of a message or a file.
pub struct Bytes<'a> {
    pub bytes: &'a [u8],
    /// Where in the whole they begin.
    pub offset: u64,
    /// Among `bytes`.
    pub marks: &'a [Range<usize>],
}

/// Joins the pieces that look alike.
#[derive(Default)]
struct Pieces(Vec<Cell>);

impl Pieces {
    fn push(&mut self, text: &str, is_marked: bool) {
        let style = if is_marked { MARKED } else { "" };
        match self.0.last_mut().filter(|last| last.style == style) {
            Some(last) => last.text += text,
            None => self.0.push(Cell::styled(style, text)),
        }
    }
}

impl Bytes<'_> {
    /// Adds both views, and opens the one that fits.
    pub fn show(&self, page: &mut Page) {
        let is_text = self.is_text();
        let dumps = WIDTHS.map(|(class, width)| (class, self.dump(width)));
        for (title, bodies, is_open) in [
            ("Text", vec![("", self.text())], is_text),
            ("Bytes", dumps.into(), !is_text),
        ] {
            page.add(Block::Text(Text {
                title: title.into(),
                bodies,
                is_open,
                ..Text::default()
            }));
        }
    }

    /// A character may be cut at either end, and a mutant's own bytes say nothing of the rest.
    fn is_text(&self) -> bool {
        let is_inside = |at: usize| at >= 3 && at + 3 < self.bytes.len();
        let is_odd = |(at, it): (usize, Option<char>)| match it {
            _ if self.is_marked(at) => false,
            Some(it) => it.is_control() && !it.is_whitespace() && it != '\x1b',
            None => is_inside(at) || self.offset == 0 && at < 3,
        };
        !self.characters().any(is_odd)
    }

    /// Each with its position. `None` stands for a byte that is no UTF-8.
    fn characters(&self) -> impl Iterator<Item = (usize, Option<char>)> {
        let all = self.bytes.utf8_chunks().flat_map(|chunk| {
            (chunk.valid().chars().map(Some)).chain(chunk.invalid().iter().map(|_| None))
        });
        all.scan(0, |next, it| {
            let at = *next;
            *next += it.map_or(1, char::len_utf8);
            Some((at, it))
        })
    }

    fn is_marked(&self, at: usize) -> bool {
        self.marks.iter().any(|mark| mark.contains(&at))
    }

    fn text(&self) -> Vec<Cell> {
        let mut pieces = Pieces::default();
        for (at, it) in self.characters() {
            let shown = it.filter(|it| !it.is_control() || it.is_whitespace());
            let shown = shown.unwrap_or(char::REPLACEMENT_CHARACTER);
            pieces.push(shown.encode_utf8(&mut [0; 4]), self.is_marked(at));
        }
        pieces.0
    }

    fn dump(&self, width: usize) -> Vec<Cell> {
        let mut pieces = Pieces::default();
        for (bytes, start) in self.bytes.chunks(width).zip((0..).step_by(width)) {
            pieces.push(&format!("{:06x} ", self.offset + start as u64), false);
            for (byte, at) in bytes.iter().zip(start..) {
                pieces.push(" ", false);
                pieces.push(&format!("{byte:02x}"), self.is_marked(at));
            }
            pieces.push(&" ".repeat(2 + 3 * (width - bytes.len())), false);
            for (&byte, at) in bytes.iter().zip(start..) {
                let shown = if (b' '..=b'~').contains(&byte) {
                    byte.into()
                } else {
                    '.'
                };
                pieces.push(shown.encode_utf8(&mut [0; 4]), self.is_marked(at));
            }
            pieces.push("\n", false);
        }
        pieces.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text_when_it_is_cut_or_changed() {
        let is_text = |bytes, offset, marks| {
            Bytes {
                bytes,
                offset,
                marks,
            }
            .is_text()
        };
        let text = "äöü, and more äöü".as_bytes();
        assert!(is_text(&text[..text.len() - 1], 0, &[]) && is_text(&text[1..], 1, &[]));
        assert!(!is_text(b"\x89PNG and so on", 0, &[]) && !is_text(b"some \0 zero", 0, &[]));
        let changed = 5..6;
        assert!(is_text(b"some \0 zero", 0, &[changed]));
    }
}
