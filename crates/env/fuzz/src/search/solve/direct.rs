//! Changes for comparisons of which one operand stands in the input as it is.

use std::hash::BuildHasher;

use env::probes::{Compared, Meaning, Operands, Relation};
use patch::Replacement;
use rand::RngExt;
use rand::seq::IndexedRandom;
use rustc_hash::FxBuildHasher;

use super::fields::{Field, places, readings, replacement, unsigned};

/// The most places at which one operand is replaced.
const PLACES: usize = 4;
/// A buffer whose end is unknown is looked for by so many of its first bytes, the most first.
const PREFIXES: [usize; 4] = [32, 8, 4, 2];
/// The most bytes that are added to make room for a length.
pub const MAX_ADDED: usize = 12 << 10;

/// A change that may send a comparison another way.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub location: u32,
    /// Equal for attempts that are after the same thing.
    pub aim: u64,
    /// How many places were as likely as this one.
    pub rivals: usize,
    pub changes: Vec<Replacement>,
}

/// The values for an operand that would take it another way than `have`.
pub fn wanted(meaning: &Meaning, have: u64, other: u64, width: usize) -> Vec<u64> {
    let mut all = match meaning.relation {
        Relation::Equal => vec![other],
        Relation::Order => vec![other, other.wrapping_add(1), other.wrapping_sub(1)],
        Relation::Switch => Vec::from_iter(0..=other.min(u16::MAX.into()) + 1),
    };
    all.iter_mut().for_each(|it| *it = unsigned(*it, width));
    all.retain(|it| *it != have);
    all
}

/// Counters and bounds take any number of values, which are all one aim.
pub fn aim(meaning: &Meaning, want: u64) -> u64 {
    let is_own = meaning.is_constant || meaning.relation == Relation::Equal && want > 0xff;
    FxBuildHasher.hash_one((meaning.location, is_own.then_some(want)))
}

/// `count` more bytes like the one before.
pub fn filler(input: &[u8], at: usize, count: usize) -> Replacement {
    let byte = input[..at].last().copied().unwrap_or(b'A');
    Replacement {
        range: at..at,
        bytes: vec![byte; count],
    }
}

/// The ways to put a value in a field: alone, and if it could be a length, with bytes to match.
pub fn settings(input: &[u8], field: &Field, value: i128) -> Vec<Vec<Replacement>> {
    let (set, end) = (field.set(input, value), field.range.end);
    let old = field.value(input).and_then(|it| usize::try_from(it).ok());
    let grown = old.filter(|old| *old <= input.len() && !field.is_letter(input));
    let grown = grown.and_then(|old| {
        let added = usize::try_from(value).ok()?.checked_sub(old)?;
        let added = Some(added).filter(|it| (1..=MAX_ADDED).contains(it))?;
        Some(vec![
            set.clone(),
            filler(input, input.len().min(end + old), added),
        ])
    });
    std::iter::once(vec![set]).chain(grown).collect()
}

/// The bytes of a buffer that may take part: as many as `count` says, and those up to a zero.
pub fn extents(buffer: &[u8], count: u64) -> [Option<&[u8]>; 2] {
    let counted = buffer.get(..count as usize).filter(|it| !it.is_empty());
    let string = memchr::memchr(0, buffer).map(|end| &buffer[..end]);
    [counted, string.filter(|it| !it.is_empty())]
}

/// `is_due` says whether an aim is worth more attempts.
pub fn attempts<R: RngExt>(
    input: &[u8],
    Compared { meaning, operands }: &Compared,
    is_due: impl Fn(u64, &mut R) -> bool,
    rng: &mut R,
) -> Vec<Attempt> {
    let mut all = Vec::new();
    let mut add = |aim, rivals, changes| {
        all.push(Attempt {
            location: meaning.location,
            aim,
            rivals,
            changes,
        })
    };
    for side in 0..if meaning.is_constant { 1 } else { 2 } {
        match *operands {
            Operands::Numbers { values, width } => {
                let mut wants = wanted(meaning, values[side], values[1 - side], width);
                wants.retain(|want| is_due(aim(meaning, *want), rng));
                if wants.is_empty() {
                    continue;
                }
                let stored = |value: u64| value.wrapping_add(meaning.subtracted);
                let mut groups = Field::find(input, stored(values[side]), width);
                groups.sort_by_key(Vec::len);
                for want in wants {
                    let mut left = PLACES;
                    for group in &groups {
                        let held =
                            readings(stored(want), width).filter(|it| group[0].can_hold(*it));
                        let held = Vec::from_iter(held);
                        for field in group.sample(rng, left).filter(|_| !held.is_empty()) {
                            left -= 1;
                            let ways = held.iter().flat_map(|it| settings(input, field, *it));
                            ways.for_each(|it| add(aim(meaning, want), group.len(), it));
                        }
                    }
                }
            }
            Operands::Buffers { ref sides, count } => {
                let (have, other) = (&sides[side], &sides[1 - side]);
                for want in extents(other, count).into_iter().flatten() {
                    let aim = FxBuildHasher.hash_one((meaning.location, want));
                    if is_due(aim, rng) {
                        let (rivals, changes) = in_buffer(input, have, want, count, rng);
                        changes
                            .into_iter()
                            .for_each(|it| add(aim, rivals, vec![it]));
                    }
                }
            }
        }
    }
    all
}

/// Where a buffer lies in the input, and its length if all of it does.
fn locate(input: &[u8], have: &[u8], count: u64) -> Option<(Vec<usize>, Option<usize>)> {
    let [counted, string] = extents(have, count);
    let whole = [string, counted].into_iter().flatten().map(|it| (it, true));
    let starts = PREFIXES
        .iter()
        .filter_map(|it| Some((have.get(..*it)?, false)));
    whole.chain(starts).find_map(|(needle, is_whole)| {
        let found = Vec::from_iter(places(input, needle));
        (!found.is_empty()).then_some((found, is_whole.then_some(needle.len())))
    })
}

/// Returns how many places there were, and the changes for some.
fn in_buffer(
    input: &[u8],
    have: &[u8],
    want: &[u8],
    count: u64,
    rng: &mut impl RngExt,
) -> (usize, Vec<Replacement>) {
    // A program may fold the case of a word before it looks that up.
    let folded = || {
        locate(
            &input.to_ascii_lowercase(),
            &have.to_ascii_lowercase(),
            count,
        )
    };
    let Some((found, length)) = locate(input, have, count).or_else(folded) else {
        return (0, Vec::new());
    };
    let mut changes = Vec::new();
    for &at in found.sample(rng, PLACES) {
        let mut put = |length: usize, bytes: &[u8]| {
            changes.push(replacement(input, at..at + length, bytes));
        };
        // A word that is compared where it lies ends at the first byte that is no letter.
        let word = input[at..]
            .iter()
            .take_while(|it| it.is_ascii_alphanumeric());
        put(word.count(), want);
        put(want.len(), want);
        if let Some(length) = length {
            put(length, want);
            if input.get(at + length) == Some(&0) {
                put(want.len() + 1, &[want, &[0]].concat());
            }
        }
    }
    (found.len(), changes)
}

/// For a loop that compares byte by byte, and has stopped at a difference: how many were equal, and
/// the changes that may make that one more.
pub fn next_byte(input: &[u8], log: &[&Compared]) -> Option<(usize, Vec<Replacement>)> {
    let pair = |it: &&Compared| match it.operands {
        Operands::Numbers { values, .. } => {
            Some([values[0].try_into().ok()?, values[1].try_into().ok()?])
        }
        Operands::Buffers { .. } => None,
    };
    let pairs: Vec<[u8; 2]> = log.iter().map(pair).collect::<Option<_>>()?;
    let (last, earlier) = pairs.split_last().filter(|([a, b], _)| a != b)?;
    let equal = earlier.iter().rev().take_while(|[a, b]| a == b).count();
    let start = Vec::from_iter(earlier[earlier.len() - equal..].iter().map(|it| it[0]));
    let mut changes = Vec::new();
    for side in 0..2 {
        let needle = [&start[..], &[last[side]]].concat();
        changes.extend(places(input, &needle).take(PLACES).map(|at| Replacement {
            range: at + equal..at + equal + 1,
            bytes: vec![last[1 - side]],
        }));
    }
    Some((equal, changes))
}
