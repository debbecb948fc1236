//! Numbers as an input spells them.

use std::ops::Range;

use memchr::memmem;
use patch::Replacement;

/// In bytes, the widest first.
const WIDTHS: [usize; 5] = [8, 4, 3, 2, 1];
/// A value that is found more often than this says nothing of where it came from.
const MAX_PLACES: usize = 64;
/// As many as 64 bits take in octal.
const MAX_DIGITS: usize = 22;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelling {
    Little,
    Big,
    /// Text, in this radix.
    Digits(u32),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    pub range: Range<usize>,
    pub spelling: Spelling,
}

pub fn unsigned(value: u64, width: usize) -> u64 {
    value & u64::MAX >> (64 - 8 * width)
}

pub fn signed(value: u64, width: usize) -> i64 {
    let spare = 64 - 8 * width;
    (value << spare).cast_signed() >> spare
}

/// What an operand of this width may stand for: without a sign, and with one if that differs.
pub fn readings(value: u64, width: usize) -> impl Iterator<Item = i128> {
    let negative = Some(signed(value, width)).filter(|it| *it < 0);
    std::iter::once(unsigned(value, width).into()).chain(negative.map(i128::from))
}

fn digits(value: i128, radix: u32) -> String {
    match radix {
        8 => format!("{:o}", value as u64),
        16 => format!("{:x}", value as u64),
        _ => value.to_string(),
    }
}

fn is_digit(input: &[u8], at: usize, radix: u32) -> bool {
    (input.get(at)).is_some_and(|byte| char::from(*byte).is_digit(radix))
}

/// Where a needle starts, overlaps included.
pub fn places<'a>(input: &'a [u8], needle: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
    let find = |from: usize| Some(from + memmem::find(input.get(from..)?, needle)?);
    std::iter::successors(find(0), move |last| find(last + 1)).take(MAX_PLACES)
}

/// The smallest replacement that puts `bytes` in a range, which may reach past the input's end.
pub fn replacement(input: &[u8], range: Range<usize>, bytes: &[u8]) -> Replacement {
    let mut found = Replacement::between(&input[range.start..range.end.min(input.len())], bytes);
    found.range = range.start + found.range.start..range.start + found.range.end;
    found
}

impl Field {
    /// The fields that may hold an operand, in a group for each width and spelling.
    pub fn find(input: &[u8], value: u64, width: usize) -> Vec<Vec<Self>> {
        let mut groups = Vec::new();
        for size in WIDTHS.into_iter().filter(|size| *size <= width) {
            if !readings(value, width).any(|it| fits(it, size)) {
                continue;
            }
            for spelling in [Spelling::Little, Spelling::Big].into_iter().take(size) {
                let field = |at| Self {
                    range: at..at + size,
                    spelling,
                };
                let needle = field(0).spell(&[], value.into());
                groups.push(Vec::from_iter(places(input, &needle).map(field)));
            }
        }
        for reading in readings(value, width) {
            // Below this, a number reads the same in decimal.
            let radixes = [10, 16, 8].into_iter();
            for radix in radixes.filter(|radix| *radix == 10 || reading >= 10.min(*radix).into()) {
                let lower = digits(reading, radix);
                let upper = Some(lower.to_uppercase()).filter(|upper| *upper != lower);
                for text in std::iter::once(lower).chain(upper) {
                    groups.push(Self::written(input, text.as_bytes(), radix));
                }
            }
        }
        groups.retain(|group| !group.is_empty());
        groups
    }

    /// With the zeros that pad it. A short one must not be part of a longer number.
    fn written(input: &[u8], text: &[u8], radix: u32) -> Vec<Self> {
        let fields = places(input, text).filter_map(|at| {
            let before = input[..at].iter().rev().take(MAX_DIGITS);
            let zeros = before.take_while(|byte| **byte == b'0');
            let padded = at - zeros.count();
            let is_first = !is_digit(input, padded.wrapping_sub(1), radix);
            let end = at + text.len();
            (text.len() > 3 || is_first && !is_digit(input, end, radix)).then_some(Self {
                range: if is_first { padded } else { at }..end,
                spelling: Spelling::Digits(radix),
            })
        });
        fields.collect()
    }

    /// Those whose lowest byte or digit lies here.
    pub fn with_lowest(input: &[u8], at: usize) -> Vec<Self> {
        let mut fields = Vec::new();
        let mut add = |range, spelling| fields.push(Self { range, spelling });
        for radix in [10, 16, 8]
            .into_iter()
            .filter(|it| is_digit(input, at, *it))
        {
            let run = (0..=at).rev().take(MAX_DIGITS);
            let start = at + 1 - run.take_while(|it| is_digit(input, *it, radix)).count();
            let has_sign = radix == 10 && input[..start].ends_with(b"-");
            add(
                start - usize::from(has_sign)..at + 1,
                Spelling::Digits(radix),
            );
        }
        for size in WIDTHS.into_iter().rev() {
            if at + size <= input.len() {
                add(at..at + size, Spelling::Little);
            }
            if (2..=at + 1).contains(&size) {
                add(at + 1 - size..at + 1, Spelling::Big);
            }
        }
        fields
    }

    pub fn value(&self, input: &[u8]) -> Option<i128> {
        let bytes = input.get(self.range.clone())?;
        let append = |sum: i128, byte: &u8| sum << 8 | i128::from(*byte);
        match self.spelling {
            Spelling::Little => Some(bytes.iter().rev().fold(0, append)),
            Spelling::Big => Some(bytes.iter().fold(0, append)),
            Spelling::Digits(radix) => {
                i128::from_str_radix(str::from_utf8(bytes).ok()?, radix).ok()
            }
        }
    }

    /// Whether it is a character of a text, and so is hardly a count.
    pub fn is_letter(&self, input: &[u8]) -> bool {
        let is_text = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
        let around = self.range.start.saturating_sub(2)..input.len().min(self.range.end + 2);
        !matches!(self.spelling, Spelling::Digits(_)) && input[around].iter().all(is_text)
    }

    pub fn can_hold(&self, value: i128) -> bool {
        match self.spelling {
            Spelling::Digits(radix) => value >= 0 || radix == 10,
            _ => fits(value, self.range.len()),
        }
    }

    /// Text keeps the case and the padding of the `old` one.
    fn spell(&self, old: &[u8], value: i128) -> Vec<u8> {
        let size = self.range.len();
        match self.spelling {
            Spelling::Little => value.to_le_bytes()[..size].to_vec(),
            Spelling::Big => value.to_be_bytes()[16 - size..].to_vec(),
            Spelling::Digits(radix) => {
                let is_padded = value >= 0 && (radix != 10 || old.starts_with(b"0"));
                let size = if is_padded { size } else { 0 };
                let mut text = format!("{:0>size$}", digits(value, radix)).into_bytes();
                if old.iter().any(u8::is_ascii_uppercase) {
                    text.make_ascii_uppercase();
                }
                text
            }
        }
    }

    /// Puts a value in it, or as many of its low bytes as fit.
    pub fn set(&self, input: &[u8], value: i128) -> Replacement {
        let bytes = self.spell(&input[self.range.clone()], value);
        replacement(input, self.range.clone(), &bytes)
    }
}

fn fits(value: i128, size: usize) -> bool {
    (-1 << (8 * size - 1)..1 << (8 * size)).contains(&value)
}
