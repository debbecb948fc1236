//! Choosing and changing numbers.

use mutation::numbers::TYPE_BITS;
use rand::Rng as _;
use syzlang::{IntFormat, IntValues};

use super::Rng;
use super::dice::Dice;
use crate::layout::low_bits;

const ROUND_SIZES: &[u64] = &[
    16, 32, 64, 128, 256, 512, 1024, 4096, 4096, 8192, 16384, 65536,
];

pub(super) fn width(format: IntFormat) -> u32 {
    format.bits.unwrap_or(format.bytes * 8).into()
}

/// A value that the description allows. `zeros` is the chance, in percent, of leaving it empty.
pub(super) fn valid(rng: &mut Rng, values: &IntValues, bits: u32, zeros: usize) -> u64 {
    match values {
        IntValues::Const(value) => *value,
        IntValues::Checksum { .. } => 0,
        IntValues::Any | IntValues::Flags { bitmask: true, .. } if rng.percent(zeros) => 0,
        IntValues::Any | IntValues::Length { .. } => any(rng, bits),
        IntValues::Range { min, max, step } => {
            let step = (*step).max(1);
            let last = max.wrapping_sub(*min) / step;
            let index = match rng.index(100) {
                _ if last < 16 => rng.between(0, last),
                0..12 => 0,
                12..20 => last,
                20..45 => rng.between(0, 8),
                45..70 => rng.magnitude(last),
                _ => rng.between(0, last),
            };
            min.wrapping_add(index * step)
        }
        IntValues::Flags {
            values,
            bitmask: false,
        } => rng.pick(values),
        IntValues::Flags {
            values,
            bitmask: true,
        } => {
            let count = match rng.index(100) {
                0..45 => 1,
                45..72 => 2,
                72..86 => 3,
                86..97 => 1 + rng.index(values.len()),
                _ => 3 * values.len(),
            };
            (0..count).fold(0, |flags, _| flags | rng.pick(values))
        }
        IntValues::Proc { count, .. } => rng.magnitude(count.saturating_sub(1)),
    }
}

/// A value just outside what the description allows, or far outside.
pub(super) fn stray(rng: &mut Rng, values: &IntValues, bits: u32) -> u64 {
    let value = match values {
        IntValues::Const(_) | IntValues::Proc { .. } | IntValues::Checksum { .. } => {
            return valid(rng, values, bits, 0);
        }
        IntValues::Range { min, max, .. } if rng.percent(60) => {
            rng.pick(&[min.wrapping_sub(1), max.wrapping_add(1)])
        }
        IntValues::Flags { values, bitmask } if rng.percent(70) => {
            if *bitmask {
                rng.pick(values) | bit(rng, bits)
            } else if rng.percent(50) {
                rng.pick(values) | rng.pick(values)
            } else {
                nudge(rng.pick(values), rng)
            }
        }
        _ if rng.percent(50) => any(rng, bits),
        _ => boundary(rng, bits),
    };
    value & low_bits(bits)
}

pub(super) fn any(rng: &mut Rng, bits: u32) -> u64 {
    let value = match rng.index(100) {
        0..6 => 0,
        6..20 => 1,
        20..48 => rng.between(2, 8),
        48..60 => rng.between(0, 64),
        60..72 => rng.pick(ROUND_SIZES),
        72..77 => rng.magnitude(u16::MAX.into()),
        77..81 => u64::MAX,
        81..83 => rng.between(2, 16).wrapping_neg(),
        83..88 => bit(rng, bits),
        88..96 => boundary(rng, bits),
        96..98 => rng.magnitude(low_bits(bits)),
        _ => rng.next_u64(),
    };
    value & low_bits(bits)
}

/// At or next to a power of two, mostly one where some width of integer overflows.
fn boundary(rng: &mut Rng, bits: u32) -> u64 {
    // The others are the size of a page, the end of an `int`, and the ends of this integer.
    let power = if rng.percent(65) {
        rng.pick(&TYPE_BITS)
    } else {
        rng.pick(&[12, 31, bits.saturating_sub(1), bits])
    };
    let base = if power > bits {
        bit(rng, bits)
    } else {
        low_bits(power).wrapping_add(1)
    };
    base.wrapping_add_signed(rng.pick(&[-1, -1, 0, 0, 1, -2, -4096]))
}

fn bit(rng: &mut Rng, bits: u32) -> u64 {
    1 << rng.index(bits as usize)
}

fn nudge(value: u64, rng: &mut Rng) -> u64 {
    let by = 1 + rng.magnitude(15);
    if rng.percent(50) {
        value.wrapping_add(by)
    } else {
        value.wrapping_sub(by)
    }
}

/// May return `old`.
pub(super) fn changed(rng: &mut Rng, old: u64, values: &IntValues, bits: u32) -> u64 {
    let mask = low_bits(bits);
    match (values, rng.index(100)) {
        (IntValues::Const(_) | IntValues::Checksum { .. }, _) => old,
        (IntValues::Length { .. }, _) => wrong_length(rng, old, bits),
        (IntValues::Any, 0..22) => nudge(old, rng) & mask,
        (IntValues::Any, 22..37) => (old ^ bit(rng, bits)) & mask,
        (IntValues::Any, 37..44) => rng.pick(&[old << 1, old >> 1]) & mask,
        (IntValues::Range { min, max, step }, 0..25) => {
            let next = rng.pick(&[old.wrapping_add(*step), old.wrapping_sub(*step)]);
            if next.wrapping_sub(*min) <= max.wrapping_sub(*min) {
                next
            } else {
                *min
            }
        }
        (
            IntValues::Flags {
                values,
                bitmask: true,
            },
            0..60,
        ) => old ^ rng.pick(values),
        (
            IntValues::Flags {
                values,
                bitmask: true,
            },
            60..70,
        ) => old & !rng.pick(values) | rng.pick(values),
        (IntValues::Flags { bitmask: true, .. }, 70..74) => old ^ bit(rng, bits),
        (_, 94..) => stray(rng, values, bits),
        _ => valid(rng, values, bits, 10),
    }
}

/// Mostly near the right length, where size checks have their edges.
pub(super) fn wrong_length(rng: &mut Rng, right: u64, bits: u32) -> u64 {
    let value = match rng.index(100) {
        0..35 => nudge(right, rng),
        35..45 => 0,
        45..65 => rng.between(0, right),
        65..75 => right.wrapping_mul(2),
        75..85 => any(rng, bits),
        // Overflows when the kernel multiplies it by the size of an element.
        85..90 => (low_bits(bits) >> rng.between(1, 5)) + 1,
        _ => boundary(rng, bits),
    };
    value & low_bits(bits)
}
