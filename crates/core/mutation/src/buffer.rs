//! The bytes that a mutation works on, and how it finds a place in them.

use std::ops::Range;

use rand::RngExt;

/// How far a search for a word, a line or a number looks, which bounds its time.
const WINDOW: usize = 512;
/// Headers are at the start, and decide the most.
const HEAD: usize = 32;

/// What the bytes are likely to hold. Each number is a chance.
#[derive(Clone, Copy)]
pub struct Shape {
    pub may_be_text: bool,
    /// That a change is kept to the first bytes.
    pub head: f64,
    /// That a number lies at any offset, and not at a multiple of its width.
    pub unaligned: f64,
    pub little_endian: f64,
}

impl Shape {
    const UNKNOWN: Self = Self {
        may_be_text: true,
        head: 0.25,
        unaligned: 0.5,
        little_endian: 0.5,
    };

    fn place(self, bytes: &[u8], rng: &mut impl RngExt) -> usize {
        let most = if rng.random_bool(self.head) {
            bytes.len().min(HEAD)
        } else {
            bytes.len()
        };
        rng.random_range(0..most.max(1))
    }
}

pub struct Buffer<'a> {
    bytes: &'a mut Vec<u8>,
    pub(crate) shape: Shape,
    /// How long it may grow. With `None` it keeps its length.
    limit: Option<usize>,
    /// Where the latest change now lies.
    pub changed: Range<usize>,
}

impl std::ops::Deref for Buffer<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.bytes
    }
}

/// From 1 to `most`, each power of two about as likely as the next.
pub fn length(most: usize, rng: &mut impl RngExt) -> usize {
    let most = most.max(1);
    let scale = 1 << rng.random_range(0..=most.ilog2() + 1);
    rng.random_range(1..=most.min(scale))
}

/// Some of the bytes, or none if there are none.
pub(crate) fn span(bytes: &[u8], rng: &mut impl RngExt) -> Range<usize> {
    let start = Shape::UNKNOWN.place(bytes, rng);
    start..bytes.len().min(start + length(bytes.len() - start, rng))
}

/// One of the runs of bytes that pass the test. A short one is as likely as a long one.
pub(crate) fn run(
    bytes: &[u8],
    rng: &mut impl RngExt,
    test: impl Fn(u8) -> bool,
) -> Option<Range<usize>> {
    let from = Shape::UNKNOWN.place(bytes, rng).saturating_sub(WINDOW / 2);
    let from = from.min(bytes.len().saturating_sub(WINDOW));
    let starts = (from..bytes.len().min(from + WINDOW))
        .filter(|&at| test(bytes[at]) && (at == 0 || !test(bytes[at - 1])));
    let choice = rng.random_range(0..starts.clone().count().max(1));
    let start = { starts }.nth(choice)?;
    let rest = bytes[start..].iter().take(WINDOW);
    Some(start..start + rest.take_while(|byte| test(**byte)).count())
}

pub(crate) fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// A word, or a wider field such as a path or a number with its sign.
pub(crate) fn field(bytes: &[u8], rng: &mut impl RngExt) -> Option<Range<usize>> {
    if rng.random() {
        run(bytes, rng, is_word)
    } else {
        run(bytes, rng, |byte| {
            is_word(byte) || matches!(byte, b'-' | b'+' | b'.' | b'/' | b'%' | b'@')
        })
    }
}

/// Without its end.
pub(crate) fn line(bytes: &[u8], rng: &mut impl RngExt) -> Option<Range<usize>> {
    run(bytes, rng, |byte| byte != b'\n' && byte != b'\r')
}

/// With its end.
pub(crate) fn whole_line(bytes: &[u8], rng: &mut impl RngExt) -> Option<Range<usize>> {
    let Range { start, end } = line(bytes, rng)?;
    let ending = match bytes[end..] {
        [b'\r', b'\n', ..] => 2,
        [b'\r' | b'\n', ..] => 1,
        _ => 0,
    };
    Some(start..end + ending)
}

impl<'a> Buffer<'a> {
    pub fn new(bytes: &'a mut Vec<u8>, limit: Option<usize>) -> Self {
        Self {
            bytes,
            limit,
            shape: Shape::UNKNOWN,
            changed: 0..0,
        }
    }

    #[must_use]
    pub fn with_shape(self, shape: Shape) -> Self {
        Self { shape, ..self }
    }

    /// A byte's index, or zero if there is none.
    pub(crate) fn place(&self, rng: &mut impl RngExt) -> usize {
        self.shape.place(self, rng)
    }

    /// Replaces a range, and says whether that changed anything. Where the length is fixed, it
    /// overwrites instead.
    pub fn put(&mut self, range: Range<usize>, new: &[u8]) -> bool {
        let Some(limit) = self.limit else {
            return self.overwrite(range.start, new);
        };
        let room = limit.saturating_sub(self.len()) + range.len();
        let new = &new[..new.len().min(room)];
        let changed = self[range.clone()] != *new;
        self.changed = range.start..range.start + new.len();
        self.bytes.splice(range, new.iter().copied());
        changed
    }

    /// Writes as much as fits.
    pub fn overwrite(&mut self, at: usize, new: &[u8]) -> bool {
        let length = new.len().min(self.len() - at);
        let (old, new) = (&mut self.bytes[at..at + length], &new[..length]);
        let changed = old != new;
        old.copy_from_slice(new);
        self.changed = at..at + length;
        changed
    }

    /// Replaces a field. If its length stands just before it, in one byte or in decimal, that is
    /// mostly kept right, or the parser would never get to the new field.
    pub fn put_field(&mut self, range: Range<usize>, new: &[u8], rng: &mut impl RngExt) -> bool {
        let (start, old) = (range.start, range.len());
        if !self.put(range, new) {
            return false;
        }
        if self.limit.is_some() && !rng.random_ratio(1, 8) {
            let (length, after) = (self.changed.len(), self.len() - self.changed.end);
            self.correct_length(start, old, length);
            self.changed = self.len() - after - length..self.len() - after;
        }
        true
    }

    fn correct_length(&mut self, start: usize, old: usize, new: usize) {
        // A separator such as a line end may equal the length by chance.
        let is_length = |byte: &u8| usize::from(*byte) == old && !byte.is_ascii_whitespace();
        if old < 32 && self[..start].last().is_some_and(is_length) {
            self.overwrite(start - 1, &[new as u8]);
            return;
        }
        let before = self[..start].iter().rev().take(2);
        let end = start - before.take_while(|byte| !is_word(**byte)).count();
        let digits = self[..end].iter().rev().take(8);
        let number = end - digits.take_while(|byte| byte.is_ascii_digit()).count()..end;
        if str::from_utf8(&self[number.clone()]).is_ok_and(|text| text.parse() == Ok(old)) {
            self.put(number, new.to_string().as_bytes());
        }
    }

    /// Lets `change` work on a part of the bytes as if there were no others.
    pub fn within(&mut self, part: Range<usize>, change: impl FnOnce(&mut Buffer) -> bool) -> bool {
        let mut bytes = self[part.clone()].to_vec();
        let others = self.len() - part.len();
        let limit = self.limit.map(|limit| limit.saturating_sub(others));
        let mut inner = Buffer::new(&mut bytes, limit).with_shape(self.shape);
        let changed = change(&mut inner);
        self.changed = part.start + inner.changed.start..part.start + inner.changed.end;
        self.bytes.splice(part, bytes);
        changed
    }
}
