//! Mutations that take a buffer as bytes, words and lines. Each says whether it changed any.

use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::buffer::{Buffer, field, is_word, length, line, span, whole_line};

/// Longer than most buffers on a stack.
const LONGEST_RUN: usize = 8192;
/// How much of a buffer is looked at for a piece to copy within it.
const MAX_COPIED: usize = 2048;
/// What ends, quotes, escapes or nests something in many formats.
const SPECIAL: &[u8] = b"\0\x01\x7f\x80\xff\n\r\t \"'\\%/.,:;=&#*-<>[]{}()";

fn any_byte(rng: &mut impl RngExt) -> u8 {
    match rng.random_range(0..3) {
        0 => rng.random(),
        1 => rng.random_range(b' '..=b'~'),
        _ => SPECIAL[rng.random_range(0..SPECIAL.len())],
    }
}

pub fn flip_bit(buffer: &mut Buffer, rng: &mut impl RngExt) -> bool {
    let at = buffer.place(rng);
    let flipped = buffer
        .get(at)
        .map(|byte| byte ^ 1 << rng.random_range(0..8));
    flipped.is_some_and(|byte| buffer.overwrite(at, &[byte]))
}

pub fn set_byte(buffer: &mut Buffer, rng: &mut impl RngExt) -> bool {
    let at = buffer.place(rng);
    let byte = if buffer.shape.may_be_text {
        any_byte(rng)
    } else {
        rng.random()
    };
    buffer.overwrite(at, &[byte])
}

pub fn insert(buffer: &mut Buffer, rng: &mut impl RngExt) -> bool {
    let new: Vec<_> = (0..length(8, rng)).map(|_| any_byte(rng)).collect();
    let at = rng.random_range(0..=buffer.len());
    buffer.put(at..at, &new)
}

pub fn erase(buffer: &mut Buffer, rng: &mut impl RngExt) -> bool {
    let range = match rng.random_range(0..6) {
        0 => field(buffer, rng),
        1 => whole_line(buffer, rng),
        2 => Some(buffer.place(rng)..buffer.len()),
        _ => Some(span(buffer, rng)),
    };
    range.is_some_and(|range| buffer.put(range, &[]))
}

/// Repeats a few bytes many times, which makes fields long and nesting deep.
pub fn stretch(buffer: &mut Buffer, rng: &mut impl RngExt) -> bool {
    let total = length(LONGEST_RUN, rng);
    if rng.random()
        && let Some(range) = field(buffer, rng)
    {
        let mut longer = buffer[range.clone()].to_vec();
        longer.resize(range.len() + total, buffer[range.end - 1]);
        return buffer.put_field(range, &longer, rng);
    }
    let at = buffer.place(rng);
    let unit = match &buffer[at..buffer.len().min(at + length(8, rng))] {
        own if !own.is_empty() && rng.random() => own,
        _ => &[any_byte(rng)],
    };
    let run = unit.repeat(total.div_ceil(unit.len()));
    buffer.put(at..at, &run)
}

/// Copies a piece of the buffer to another place in it.
pub fn copy(buffer: &mut Buffer, rng: &mut impl RngExt) -> bool {
    let start = rng.random_range(0..=buffer.len().saturating_sub(MAX_COPIED));
    let copy = buffer[start..buffer.len().min(start + MAX_COPIED)].to_vec();
    splice(buffer, &copy, rng)
}

/// Brings in a piece of `other`, which may be a copy of the same bytes.
pub fn splice(buffer: &mut Buffer, other: &[u8], rng: &mut impl RngExt) -> bool {
    let (from, at) = (span(other, rng), buffer.place(rng));
    // Most of the other ways look for lines and fields.
    if !buffer.shape.may_be_text {
        return buffer.put(at..at, &other[from]);
    }
    match rng.random_range(0..6) {
        0 => buffer.put(at..at, &other[from]),
        1 => buffer.overwrite(at, &other[from]),
        2 => buffer.put(at..buffer.len(), &other[from.start..]),
        // Inputs of one format have their fields at the same places.
        3 => from.start < buffer.len() && buffer.overwrite(from.start, &other[from]),
        4 => match (whole_line(buffer, rng), whole_line(other, rng)) {
            (Some(own), Some(from)) if rng.random() => buffer.put(own, &other[from]),
            (Some(own), Some(from)) => buffer.put(own.start..own.start, &other[from]),
            _ => false,
        },
        _ => match (field(buffer, rng), field(other, rng)) {
            (Some(own), Some(from)) => buffer.put_field(own, &other[from], rng),
            _ => false,
        },
    }
}

/// Puts a token where a parser is likely to look for one.
pub fn put_token(buffer: &mut Buffer, token: &[u8], rng: &mut impl RngExt) -> bool {
    let way = rng.random_range(0..12);
    let range = match way {
        0..=6 => field(buffer, rng),
        7 => line(buffer, rng),
        8 => whole_line(buffer, rng),
        _ => None,
    };
    match (way, range) {
        (0..=4, Some(field)) => buffer.put_field(field, token, rng),
        (5, Some(field)) => buffer.overwrite(field.start, token),
        (6, Some(field)) => {
            let gap = [&b""[..], b" "].choose(rng).copied().unwrap_or_default();
            if rng.random() {
                buffer.put(field.start..field.start, &[token, gap].concat())
            } else {
                buffer.put(field.end..field.end, &[gap, token].concat())
            }
        }
        (7, Some(line)) => buffer.put(line, token),
        // A new line like an old one, but for its first word: another key, header or command.
        (8, Some(line)) => {
            let old = &buffer[line.clone()];
            let key = old.iter().take_while(|byte| is_word(**byte)).count();
            let new = [token, &old[key..]].concat();
            buffer.put(line.start..line.start, &new)
        }
        _ => {
            let at = if rng.random_ratio(1, 4) {
                0
            } else {
                buffer.place(rng)
            };
            let covered = if rng.random() { token.len() } else { 0 };
            buffer.put(at..buffer.len().min(at + covered), token)
        }
    }
}

/// Puts a token at `at`, less whatever start of it is already there.
pub fn complete(buffer: &mut Buffer, at: usize, token: &[u8], rng: &mut impl RngExt) -> bool {
    let is_there = |length: &usize| buffer[..at].ends_with(&token[..*length]);
    let rest = &token[(1..token.len()).rev().find(is_there).unwrap_or(0)..];
    let covered = if rng.random() { rest.len() } else { 0 };
    buffer.put(at..buffer.len().min(at + covered), rest)
}
