//! Finding the bytes on which operands depend, by changing some and looking again.
//!
//! A byte that moves an operand by a steady step is the lowest of a field. That field can then be
//! set, whatever the program adds to it or multiplies it by, and wherever else its value occurs.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use env::probes::{Compared, Meaning, Operands};
use patch::Replacement;
use rand::RngExt;

use super::direct::{Attempt, MAX_ADDED, aim, filler, settings, wanted};
use super::fields::{Field, Spelling, signed};

/// A stretch is split into so many parts, or into its bytes if it has at most twice as many.
const PARTS: usize = 16;
/// A survey has this many probes for each comparison, within the bounds.
const PROBES: usize = 64;
const MIN_PROBES: usize = 128;
const MAX_PROBES: usize = 768;
/// At how many places a byte is added, to see which operands count bytes.
const INSERTIONS: usize = 8;
/// How many of an operand's slopes are solved.
const SOLVED: usize = 3;

/// A comparison's location, and how often it had run before.
pub type Instance = (u32, u32);

#[derive(Clone, Copy, Debug)]
pub struct Slope {
    pub at: usize,
    /// What one more in that byte, or one more byte there, adds to the first operand less the second.
    pub step: i64,
    /// The operand that moves.
    pub side: usize,
}

/// One run of a comparison of numbers, and what moves it.
pub struct Surveyed {
    pub meaning: Meaning,
    pub values: [u64; 2],
    pub width: usize,
    pub slopes: Vec<Slope>,
    pub growth: Vec<Slope>,
}

/// Mutants with one change each, and the comparisons to observe in them.
pub struct Round {
    pub probes: Vec<Replacement>,
    pub locations: BTreeSet<u32>,
}

/// What became of comparisons when a stretch was changed. The last is the most telling.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Effect {
    Missed,
    /// No later stretch makes one of them be missed, so this is likely to hold its operand.
    MissedLast,
    Moved,
}

pub struct Survey<'a> {
    input: &'a [u8],
    pub instances: BTreeMap<Instance, Surveyed>,
    /// The stretches that are still to be split.
    stretches: Vec<(Effect, Range<usize>, BTreeSet<u32>)>,
    probes_left: usize,
    /// How many more runs of comparisons it may observe, each of which costs a signal.
    runs_left: usize,
}

fn instances(log: &[Compared]) -> impl Iterator<Item = (Instance, Surveyed)> {
    let mut runs = BTreeMap::new();
    log.iter()
        .filter_map(move |Compared { meaning, operands }| {
            let &Operands::Numbers { values, width } = operands else {
                return None;
            };
            let before = runs.entry(meaning.location).and_modify(|it| *it += 1);
            let surveyed = Surveyed {
                meaning: *meaning,
                values,
                width,
                slopes: Vec::new(),
                growth: Vec::new(),
            };
            Some(((meaning.location, *before.or_insert(0)), surveyed))
        })
}

/// Moves each byte by one, and keeps a digit or a letter what it is.
pub fn nudge(input: &[u8], range: Range<usize>) -> Replacement {
    let nudged = input[range.clone()].iter().map(|byte| match byte {
        b'7' | b'9' | b'f' | b'F' | b'z' | b'Z' | 0x7f | 0xff => byte - 1,
        _ => byte + 1,
    });
    Replacement {
        bytes: nudged.collect(),
        range,
    }
}

/// How many times `step` makes `gap`, in the arithmetic of an operand of this width.
pub fn quotient(gap: u64, step: i64, width: usize) -> Option<i64> {
    if signed(gap, width).checked_rem(step) == Some(0) {
        return Some(signed(gap, width) / step);
    }
    // Each round of Newton's method doubles the bits of an odd number's inverse that are right.
    let refine = |it: i64, _| it.wrapping_mul(2i64.wrapping_sub(step.wrapping_mul(it)));
    let inverse = (0..5).fold(step, refine).cast_unsigned();
    (step % 2 != 0).then(|| signed(gap.wrapping_mul(inverse), width))
}

impl<'a> Survey<'a> {
    /// Of the comparisons at these locations. It ends once it has observed so many `runs` of them.
    pub fn new(input: &'a [u8], log: &[Compared], locations: BTreeSet<u32>, runs: usize) -> Self {
        let is_wanted = |(location, _): &Instance| locations.contains(location);
        let instances = BTreeMap::from_iter(instances(log).filter(|it| is_wanted(&it.0)));
        let whole = (!instances.is_empty() && !input.is_empty()).then_some(0..input.len());
        Self {
            input,
            instances,
            runs_left: runs,
            probes_left: (PROBES * locations.len()).clamp(MIN_PROBES, MAX_PROBES),
            stretches: Vec::from_iter(whole.map(|it| (Effect::Moved, it, locations))),
        }
    }

    pub fn next_round(&mut self) -> Option<Round> {
        (self.stretches).sort_by_key(|(effect, range, _)| (*effect, !range.len()));
        let (_, range, locations) = self.stretches.pop().filter(|_| self.runs_left > 0)?;
        let size = match range.len() > 2 * PARTS {
            true => range.len().div_ceil(PARTS),
            false => 1,
        };
        let parts = (range.clone().step_by(size)).map(|at| at..range.end.min(at + size));
        let probes = Vec::from_iter(parts.map(|part| nudge(self.input, part)));
        self.probes_left = self.probes_left.checked_sub(probes.len())?;
        Some(Round { probes, locations })
    }

    /// The round that finds the operands which count bytes.
    pub fn growth_round(&self, rng: &mut impl RngExt) -> Option<Round> {
        let (size, locations) = (self.input.len(), self.instances.keys().map(|it| it.0));
        let share = |part: usize| size * part / INSERTIONS;
        let inside = (0..INSERTIONS).map(|part| rng.random_range(share(part)..=share(part + 1)));
        let probes = inside.chain([size]).map(|at| filler(self.input, at, 1));
        (!self.instances.is_empty()).then(|| Round {
            probes: probes.collect(),
            locations: locations.collect(),
        })
    }

    /// Takes the log of each of a round's probes that ran.
    pub fn learn(&mut self, round: &Round, logs: &[Option<Vec<Compared>>]) {
        let mut missed_later = BTreeSet::new();
        for (probe, log) in round.probes.iter().zip(logs).rev() {
            let Some(log) = log else { continue };
            self.runs_left = self.runs_left.saturating_sub(log.len());
            let now = BTreeMap::from_iter(instances(log));
            let (mut effect, mut locations) = (Effect::Missed, BTreeSet::new());
            for (instance, old) in &mut self.instances {
                let own = match now.get(instance) {
                    _ if !round.locations.contains(&instance.0) => continue,
                    Some(new) if new.values == old.values => continue,
                    Some(new) => {
                        old.note(self.input, probe, new.values);
                        Effect::Moved
                    }
                    None if missed_later.insert(*instance) => Effect::MissedLast,
                    None => Effect::Missed,
                };
                effect = effect.max(own);
                locations.insert(instance.0);
            }
            if probe.range.len() > 1 && !locations.is_empty() {
                (self.stretches).push((effect, probe.range.clone(), locations));
            }
        }
    }
}

impl Surveyed {
    fn note(&mut self, input: &[u8], probe: &Replacement, values: [u64; 2]) {
        let moves = [0, 1].map(|side| values[side].wrapping_sub(self.values[side]));
        let slope = |sign: i64| Slope {
            at: probe.range.start,
            step: signed(moves[0].wrapping_sub(moves[1]), self.width).wrapping_mul(sign),
            side: usize::from(moves[0] == 0),
        };
        match input[probe.range.clone()] {
            _ if moves[0] == moves[1] => {}
            [] => self.growth.push(slope(1)),
            [old] => (self.slopes).push(slope(i64::from(probe.bytes[0]) - i64::from(old))),
            _ => {}
        }
    }

    /// The likeliest field whose lowest byte has this slope. The next byte of a binary one moves the
    /// operand 256 times as far, unless changing it from zero led the program astray.
    pub fn field(&self, input: &[u8], lowest: &Slope) -> Option<Field> {
        let step_at = |at| self.slopes.iter().find(|it| it.at == at).map(|it| it.step);
        let weight = |field: &Field| {
            let (radix, is_text) = match field.spelling {
                Spelling::Digits(radix) => (i64::from(radix), true),
                _ => (256, false),
            };
            let mut weight = usize::from(is_text) * 2;
            for at in field.range.clone().filter(|at| *at != lowest.at) {
                let expected = radix.wrapping_pow(at.abs_diff(lowest.at) as u32);
                weight += match step_at(at) {
                    Some(step) if step == lowest.step.wrapping_mul(expected) => 16,
                    None if is_text || input[at] == 0 => 1,
                    _ => return None,
                };
            }
            Some((weight, field.spelling == Spelling::Digits(10)))
        };
        let fields = Field::with_lowest(input, lowest.at).into_iter();
        let likely =
            fields.filter(|it| matches!(it.spelling, Spelling::Digits(_)) || it.range.len() <= 4);
        likely.rev().max_by_key(weight)
    }

    /// The changes that should send it another way.
    pub fn attempts(&self, input: &[u8]) -> Vec<Attempt> {
        let ([first, second], width) = (self.values, self.width);
        let mut slopes = self.slopes.clone();
        slopes.sort_by_key(|it| it.step.unsigned_abs());
        let mut all = Vec::new();
        for want in wanted(&self.meaning, first, second, width) {
            let gap = want.wrapping_sub(first);
            let mut add = |rivals, changes| {
                all.push(Attempt {
                    location: self.meaning.location,
                    aim: aim(&self.meaning, want),
                    rivals,
                    changes,
                })
            };
            for (rivals, slope) in slopes.iter().take(SOLVED).enumerate() {
                let steps = quotient(gap, slope.step, width);
                for field in Field::with_lowest(input, slope.at) {
                    let Some((old, steps)) = field.value(input).zip(steps) else {
                        continue;
                    };
                    let sum = old + i128::from(steps);
                    let wrapped = (sum < 0).then(|| sum + (1 << (8 * width)));
                    // Flipping a bit moves an operand by one too, if a key is mixed into it.
                    let mixed =
                        (slope.step.unsigned_abs() == 1).then(|| old ^ i128::from(first ^ want));
                    for value in [Some(sum), wrapped, mixed].into_iter().flatten() {
                        (settings(input, &field, value).into_iter()).for_each(|it| add(rivals, it));
                    }
                }
            }
            for slope in &self.growth {
                let steps = quotient(gap, slope.step, width).unwrap_or(0);
                let count = steps.unsigned_abs() as usize;
                if steps > 0 && count <= MAX_ADDED {
                    add(0, vec![filler(input, slope.at, count)]);
                } else if steps < 0 && count <= slope.at {
                    let (range, bytes) = (slope.at - count..slope.at, Vec::new());
                    add(0, vec![Replacement { range, bytes }]);
                }
            }
        }
        all
    }
}
