//! Mutations of numbers, in text and in binary. Each says whether it changed any.

use std::ops::Range;

use rand::RngExt;

use crate::buffer::{Buffer, field, run};

const WIDTHS: [usize; 4] = [1, 2, 4, 8];
/// Where the integer types end.
pub const TYPE_BITS: [u32; 8] = [7, 8, 15, 16, 31, 32, 63, 64];
const ODD_TEXTS: [&str; 8] = [
    "-0",
    "0.5",
    "1e308",
    "1e999",
    "1e-999",
    "nan",
    "0x",
    "00000000000000000000001",
];

/// A number that is near `old`, or at the edge of something. `rest` bytes follow it.
fn another(old: i128, rest: usize, rng: &mut impl RngExt) -> i128 {
    let nudge = rng.random_range(-1..=1);
    match rng.random_range(0..10) {
        0 | 1 => old + rng.random_range(-16..=16),
        2 => nudge,
        3 => rng.random_range(0..=64),
        4 => (1 << rng.random_range(1..=20)) + nudge,
        5 => (1 << TYPE_BITS[rng.random_range(0..TYPE_BITS.len())]) + nudge,
        6 => -(1 << TYPE_BITS[rng.random_range(0..TYPE_BITS.len())]) + nudge,
        7 => [-old, old * 2, old / 2, old * 10][rng.random_range(0..4)],
        8 => rest as i128 + nudge,
        _ => (rng.random::<u64>() >> rng.random_range(0..64)).into(),
    }
}

/// A number that is written as text.
struct Written {
    /// With its sign, and without any `0x`.
    range: Range<usize>,
    value: i128,
    hexadecimal: bool,
}

impl Written {
    fn find(bytes: &[u8], rng: &mut impl RngExt) -> Option<Self> {
        let mut range = run(bytes, rng, |byte| byte.is_ascii_digit())?;
        if let [b'0', b'x' | b'X', next, ..] = bytes[range.start..]
            && next.is_ascii_hexdigit()
        {
            range.start += 2;
        }
        let hexadecimal = matches!(bytes[..range.start], [.., b'0', b'x' | b'X']);
        if hexadecimal {
            let rest = bytes[range.start..].iter().take(32);
            range.end = range.start + rest.take_while(|it| it.is_ascii_hexdigit()).count();
        } else if bytes[..range.start].ends_with(b"-") {
            range.start -= 1;
        }
        let text = str::from_utf8(&bytes[range.clone()]).ok()?;
        let value = i64::from_str_radix(text, if hexadecimal { 16 } else { 10 });
        Some(Self {
            range,
            value: value.unwrap_or(i64::MAX).into(),
            hexadecimal,
        })
    }

    fn replace(self, buffer: &mut Buffer, value: i128, rng: &mut impl RngExt) -> bool {
        let text = if self.hexadecimal {
            format!("{:x}", value as u64)
        } else {
            value.to_string()
        };
        buffer.put_field(self.range, text.as_bytes(), rng)
    }
}

pub fn in_text(buffer: &mut Buffer, rng: &mut impl RngExt) -> bool {
    let Some(number) = Written::find(buffer, rng) else {
        return false;
    };
    if rng.random_ratio(1, 16) {
        let text = ODD_TEXTS[rng.random_range(0..ODD_TEXTS.len())];
        return buffer.put_field(number.range, text.as_bytes(), rng);
    }
    let value = another(number.value, buffer.len() - number.range.end, rng);
    number.replace(buffer, value, rng)
}

/// Changes `width` bytes, at most 8, in either byte order. `new` gets their value and how many bytes
/// follow.
pub fn change_binary<R: RngExt>(
    buffer: &mut Buffer,
    width: usize,
    rng: &mut R,
    new: impl FnOnce(u64, usize, &mut R) -> u64,
) -> bool {
    let Some(last) = buffer.len().checked_sub(width) else {
        return false;
    };
    let mut at = buffer.place(rng).min(last);
    if !rng.random_bool(buffer.shape.unaligned) {
        at -= at % width;
    }
    let big_endian = !rng.random_bool(buffer.shape.little_endian);
    let reorder = |mut bytes: [u8; 8]| {
        if big_endian {
            bytes[..width].reverse();
        }
        bytes
    };
    let mut old = [0; 8];
    old[..width].copy_from_slice(&buffer[at..at + width]);
    let value = new(u64::from_le_bytes(reorder(old)), last - at, rng);
    buffer.overwrite(at, &reorder(value.to_le_bytes())[..width])
}

pub fn in_binary(buffer: &mut Buffer, rng: &mut impl RngExt) -> bool {
    let width = WIDTHS[rng.random_range(0..WIDTHS.len())];
    change_binary(buffer, width, rng, |old, rest, rng| {
        another(old.into(), rest, rng) as u64
    })
}

/// Puts in a number that the program compares with, or its neighbour, since compilers turn `>=`
/// into `>`.
pub fn put_constant(buffer: &mut Buffer, constant: u64, rng: &mut impl RngExt) -> bool {
    let nudge = [0, 0, 0, 0, 1, -1][rng.random_range(0..6)];
    let value = constant.cast_signed().wrapping_add(nudge);
    match rng.random_range(0..8) {
        0..=3 if let Some(number) = Written::find(buffer, rng) => {
            let unsigned = value < 0 && rng.random_ratio(1, 4);
            let value = i128::from(value) + (i128::from(unsigned) << 64);
            number.replace(buffer, value, rng)
        }
        4 if let Some(range) = field(buffer, rng) => {
            let text = match rng.random_range(0..4) {
                0 => format!("{value:x}"),
                1 => format!("{value:#x}"),
                _ => value.to_string(),
            };
            buffer.put_field(range, text.as_bytes(), rng)
        }
        _ => {
            let holds = |width: usize| {
                (-1 << (8 * width - 1)..1i128 << (8 * width)).contains(&value.into())
            };
            let least = WIDTHS.iter().position(|width| holds(*width)).unwrap_or(0);
            let index = if rng.random() {
                least
            } else {
                rng.random_range(least..WIDTHS.len())
            };
            change_binary(buffer, WIDTHS[index], rng, |_, _, _| value.cast_unsigned())
        }
    }
}
