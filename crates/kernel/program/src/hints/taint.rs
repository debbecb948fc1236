//! Marking arguments with values that can be recognised among operands.

use rand::RngExt;
use syzlang::{BufferKind, Dir, IntFormat, IntValues, Kind, Target};

use super::operands::rarity;
use crate::layout::low_bits;
use crate::random::Rng;
use crate::tree::{Arg, Program};
use crate::walk::Site;

/// A value this rare needs no mark: alone, it is trusted 97 times in 100.
const RARE: u32 = 10;
/// A range too narrow for a mark this rare gets none.
const LEAST_MARK: u32 = 6;
const DRAWS: usize = 12;
/// The kernel mostly compares the start of a buffer.
const MARKED_BYTES: usize = 256;

/// The program, with distinctive values in some of the free numbers and bytes of call number
/// `call`. `None` if it has no such value to replace.
///
/// Only some are marked, since one that the kernel refuses hides the comparisons of the rest.
pub fn tainted(target: &Target, program: &Program, call: usize, rng: &mut Rng) -> Option<Program> {
    let mut marks = Vec::new();
    program.calls.get(call)?.walk(target, |site, arg| {
        marks.push(marked(site, arg, rng));
    });
    let count = marks.iter().flatten().count();
    if count == 0 {
        return None;
    }
    let certain = rng.random_range(0..count);
    for (index, mark) in marks.iter_mut().filter(|mark| mark.is_some()).enumerate() {
        if index != certain && rng.random() {
            *mark = None;
        }
    }
    let mut changed = program.clone();
    let mut marks = marks.into_iter();
    changed.calls[call].walk_mut(target, |_, arg| {
        if let Some(mark) = marks.next().flatten() {
            *arg = mark;
        }
    });
    Some(changed.settled(target))
}

fn marked(site: Site<'_>, arg: &Arg, rng: &mut Rng) -> Option<Arg> {
    match (site.kind(), arg) {
        _ if site.dir == Dir::Out => None,
        (Kind::Int { format, values }, Arg::Int(old)) => {
            marked_number(*format, values, *old, rng).map(Arg::Int)
        }
        (Kind::Buffer(BufferKind::Blob { .. }), Arg::Data(old)) => {
            marked_bytes(old, rng).map(Arg::Data)
        }
        _ => None,
    }
}

fn marked_number(format: IntFormat, values: &IntValues, old: u64, rng: &mut Rng) -> Option<u64> {
    let bits = u32::from(format.bits.unwrap_or(8 * format.bytes));
    let (min, last, step) = match values {
        // Small marks pass more checks of size, and large ones show the upper parts.
        IntValues::Any if rng.random_bool(0.6) => (0, low_bits(bits.min(14)), 1),
        IntValues::Any => (0, low_bits(bits), 1),
        IntValues::Range { min, max, step } => {
            let step = (*step).max(1);
            (*min, max.wrapping_sub(*min) / step, step)
        }
        _ => return None,
    };
    let before = rarity(old, bits);
    if before >= RARE {
        return None;
    }
    (0..DRAWS)
        .map(|_| min.wrapping_add(rng.random_range(0..=last) * step))
        .max_by_key(|value| rarity(*value, bits))
        .filter(|value| rarity(*value, bits) >= LEAST_MARK.max(before + 2))
}

fn marked_bytes(old: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let mut new = old.to_vec();
    for word in new.chunks_mut(4).take(MARKED_BYTES / 4) {
        let value = (word.iter().rev()).fold(0, |value, byte| value << 8 | u64::from(*byte));
        let bits = 8 * word.len() as u32;
        if rarity(value, bits) < RARE.min(bits - 2) {
            word.fill_with(|| rng.random_range(0x21..0xdf));
        }
    }
    (new != old).then_some(new)
}
