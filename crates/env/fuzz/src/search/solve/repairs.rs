//! Putting right the checksums, lengths and offsets that a change has spoilt.
//!
//! A *check* is a comparison that sound input always passes, between something that the input holds
//! and something that the program works out. An *extent* is a field that counts bytes.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use env::probes::{Compared, Operands, Relation};
use patch::Replacement;
use rand::RngExt;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::direct::{extents, filler};
use super::fields::{Field, Spelling, places, readings, replacement};
use super::survey::{Slope, Survey, Surveyed, nudge, quotient};

const MAX_CHECKS: usize = 16;
const MAX_EXTENTS: usize = 64;
/// A shorter buffer, or a smaller number, is in most inputs by chance.
const TELLING_BYTES: usize = 4;
const TELLING_NUMBER: u64 = 0x100;
/// A constant that more bytes than this have a say in is a sum's, and no field's.
const WIDEST_FIELD: usize = 8;
/// A trial changes so many bytes all over the input, and those at these distances from each field.
const SPREAD: usize = 16;
const NEAR: [usize; 3] = [1, 3, 9];
/// How far past a length's count a change may lie, since a few bytes often come between the two.
const SLACK: usize = 4;

/// Where a check's field is.
#[derive(Clone, Copy)]
enum Stored {
    /// Wherever one of the operands is found.
    AsItIs,
    /// Likewise for this operand, less an addend.
    Shifted { side: usize, addend: u64 },
    /// It is one term of a sum, and moves that by this step.
    Term { step: i64 },
}

struct Check {
    stored: Stored,
    /// As it lay in an input of `size` bytes.
    field: Field,
    size: usize,
    /// The hashes of what it compared there. A check that wants only those is a magic value's.
    known: FxHashSet<u64>,
    /// A repair has made it pass.
    is_proven: bool,
}

struct Extent {
    field: Field,
    /// The bytes before it, by which it is known in another input.
    context: Vec<u8>,
}

/// Those of one message's mutants.
#[derive(Default)]
pub struct Repairs {
    /// By location.
    checks: BTreeMap<u32, Check>,
    extents: Vec<Extent>,
    /// How often each comparison has failed its trial.
    failures: BTreeMap<u32, u32>,
}

/// The bytes that two buffers are compared by, each with those of the other.
fn compared_parts(sides: &[Vec<u8>; 2], count: u64) -> impl Iterator<Item = [&[u8]; 2]> {
    let [first, second] = sides.each_ref().map(|side| extents(side, count));
    let parts = first.into_iter().zip(second);
    let parts = parts.filter_map(|(a, b)| Some([a?, b?]));
    parts.filter(|[a, b]| a.len().min(b.len()) >= TELLING_BYTES)
}

/// The hash of what both operands are, if they are equal.
fn passed(compared: &Compared) -> Option<u64> {
    match &compared.operands {
        Operands::Numbers { values: [a, b], .. } => (a == b).then(|| FxBuildHasher.hash_one(a)),
        Operands::Buffers { sides, count } => {
            let equal = compared_parts(sides, *count).find(|[a, b]| a == b);
            equal.map(|[part, _]| FxBuildHasher.hash_one(part))
        }
    }
}

/// The runs of each test for equality that has passed every time.
pub fn always_passed(log: &[Compared]) -> BTreeMap<u32, Vec<&Compared>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for compared in log
        .iter()
        .filter(|it| it.meaning.relation == Relation::Equal)
    {
        (all.entry(compared.meaning.location).or_default()).push(compared);
    }
    all.retain(|_, runs| runs.iter().all(|it| passed(it).is_some()));
    all
}

impl Check {
    /// From the nearer of where it lay, counted from the start and from the end.
    fn distance(&self, input: &[u8], start: usize) -> usize {
        let from_end = (input.len() - start).abs_diff(self.size - self.field.range.start);
        start.abs_diff(self.field.range.start).min(from_end)
    }

    fn repair_number(&self, input: &[u8], values: [u64; 2], width: usize) -> Option<Replacement> {
        let (sides, addend) = match self.stored {
            Stored::AsItIs => (0..2, 0),
            Stored::Shifted { side, addend } => (side..side + 1, addend),
            Stored::Term { step } => {
                let mut field = self.field.clone();
                if field.range.start > self.size / 2 {
                    let moved = |at: usize| (at + input.len()).checked_sub(self.size);
                    field.range = moved(field.range.start)?..moved(field.range.end)?;
                }
                let steps = quotient(values[1].wrapping_sub(values[0]), step, width)?;
                return Some(field.set(input, field.value(input)? + i128::from(steps)));
            }
        };
        let is_new = |side: &usize| {
            !self
                .known
                .contains(&FxBuildHasher.hash_one(values[1 - side]))
        };
        let mut ways = Vec::new();
        for side in sides.filter(is_new) {
            let [have, want] = [side, 1 - side].map(|it| values[it].wrapping_sub(addend));
            for group in Field::find(input, have, width) {
                let rivals = group.len();
                let held = readings(want, width).find(|it| group[0].can_hold(*it));
                ways.extend(group.into_iter().filter_map(|it| Some((it, held?, rivals))));
            }
        }
        let (field, value, _) = ways.into_iter().min_by_key(|(field, _, rivals)| {
            let distance = self.distance(input, field.range.start);
            (
                distance > 0,
                field.spelling != self.field.spelling,
                *rivals,
                distance,
            )
        })?;
        Some(field.set(input, value))
    }

    fn repair(&self, input: &[u8], operands: &Operands) -> Option<Replacement> {
        match operands {
            Operands::Numbers { values, width } => self.repair_number(input, *values, *width),
            Operands::Buffers { sides, count } => {
                let ways = compared_parts(sides, *count).flat_map(|[a, b]| [[a, b], [b, a]]);
                let ways =
                    ways.filter(|[_, want]| !self.known.contains(&FxBuildHasher.hash_one(want)));
                { ways }.find_map(|[have, want]| {
                    let at = places(input, have).min_by_key(|at| self.distance(input, *at))?;
                    Some(replacement(input, at..at + have.len(), want))
                })
            }
        }
    }
}

/// The field that holds an operand as it is, if that cannot be chance.
fn plain_field(input: &[u8], compared: &Compared) -> Option<Field> {
    match &compared.operands {
        Operands::Numbers { values, width } => {
            let groups =
                (values[0] >= TELLING_NUMBER).then(|| Field::find(input, values[0], *width));
            groups?.into_iter().min_by_key(Vec::len)?.pop()
        }
        Operands::Buffers { sides, count } => {
            let [part, _] = compared_parts(sides, *count).find(|[a, b]| a == b)?;
            let (at, spelling) = (places(input, part).last()?, Spelling::Little);
            let range = at..at + part.len();
            Some(Field { range, spelling })
        }
    }
}

/// The field of a check, from the bytes that move its operands. The fewest move the stored one.
fn surveyed_field(input: &[u8], it: &Surveyed) -> Option<(Field, Stored)> {
    let bytes_of = |side| it.slopes.iter().filter(|it| it.side == side).count();
    let units = it.slopes.iter().filter(|it| it.step.unsigned_abs() == 1);
    let lowest = units.min_by_key(|it| (bytes_of(it.side), !it.at))?;
    let (field, Slope { side, step, .. }) = (it.field(input, lowest)?, *lowest);
    if bytes_of(side) > WIDEST_FIELD {
        return Some((field, Stored::Term { step }));
    }
    let addend = it.values[side].wrapping_sub(field.value(input)? as u64);
    // One byte that must match another is a closing quote or the like.
    (!it.meaning.is_constant && bytes_of(1 - side) != 1)
        .then_some((field, Stored::Shifted { side, addend }))
}

impl Repairs {
    pub fn is_empty(&self) -> bool {
        self.checks.is_empty() && self.extents.is_empty()
    }

    pub fn has_checks(&self) -> bool {
        !self.checks.is_empty()
    }

    /// Of the checks, in order.
    pub fn locations(&self) -> impl Iterator<Item = u32> {
        self.checks.keys().copied()
    }

    pub fn has_check(&self, location: u32) -> bool {
        self.checks.contains_key(&location)
    }

    /// Puts on trial the comparisons of a sound run that may be checks.
    pub fn suspect(
        &mut self,
        input: &[u8],
        log: &[Compared],
        survey: Option<&Survey>,
        rng: &mut impl RngExt,
    ) {
        for (location, runs) in always_passed(log) {
            let failures = self.failures.get(&location).map_or(0, |it| *it.min(&12));
            if self.has_check(location)
                || self.checks.len() == MAX_CHECKS
                || !rng.random_ratio(1, 1 << failures)
            {
                continue;
            }
            let found = match survey {
                Some(survey) => (survey.instances.range((location, 0)..(location + 1, 0)))
                    .find_map(|(_, it)| surveyed_field(input, it)),
                None if runs[0].meaning.is_constant => None,
                None => (runs.iter().find_map(|it| plain_field(input, it)))
                    .map(|field| (field, Stored::AsItIs)),
            };
            self.checks.extend(found.map(|(field, stored)| {
                let check = Check {
                    stored,
                    field,
                    size: input.len(),
                    known: runs.iter().filter_map(|it| passed(it)).collect(),
                    is_proven: false,
                };
                (location, check)
            }));
        }
    }

    /// Changes that should spoil whatever is on trial. None if nothing is.
    pub fn trial(&self, input: &[u8]) -> Vec<Replacement> {
        let mut places = Vec::new();
        for Check { field, .. } in self.checks.values().filter(|it| !it.is_proven) {
            places.extend((0..SPREAD).map(|part| input.len() * (2 * part + 1) / (2 * SPREAD)));
            places.extend(NEAR.map(|it| field.range.start.wrapping_sub(it)));
            places.extend(NEAR.map(|it| field.range.end + it - 1));
        }
        places.sort_unstable();
        places.dedup();
        places.retain(|at| *at < input.len());
        let added = places.iter().step_by(3).map(|at| filler(input, at + 1, 1));
        let nudged = places.iter().map(|at| nudge(input, *at..at + 1));
        nudged.chain(added).collect()
    }

    /// Drops the checks that no repair has made pass. Returns how many are left.
    pub fn end_trial(&mut self) -> usize {
        for (location, _) in self.checks.extract_if(.., |_, it| !it.is_proven) {
            *self.failures.entry(location).or_default() += 1;
        }
        self.checks.len()
    }

    /// The first check of a run that has failed and can be repaired: its location, and the repair.
    pub fn repair(&self, input: &[u8], log: &[Compared]) -> Option<(u32, Replacement)> {
        log.iter().filter(|it| passed(it).is_none()).find_map(|it| {
            let location = it.meaning.location;
            Some((
                location,
                self.checks.get(&location)?.repair(input, &it.operands)?,
            ))
        })
    }

    /// Takes the last run of a mutant for which the checks at these locations were repaired.
    pub fn credit(&mut self, repaired: &[u32], log: &[Compared]) {
        for location in always_passed(log).into_keys() {
            if let Some(check) = self.checks.get_mut(&location) {
                check.is_proven |= repaired.contains(&location);
            }
        }
    }

    /// Takes for extents the fields that move a bound byte for byte. Returns whether any is new.
    pub fn find_extents(&mut self, input: &[u8], survey: &Survey) -> bool {
        let (instances, before) = (survey.instances.values(), self.extents.len());
        let is_bound = |it: &&Surveyed| it.meaning.relation == Relation::Order && it.width > 1;
        for it in instances
            .filter(is_bound)
            .filter(|it| !it.meaning.is_constant)
        {
            let units = it.slopes.iter().filter(|it| it.step.unsigned_abs() == 1);
            let fields = units.filter_map(|slope| it.field(input, slope));
            for field in fields.filter(|it| !it.is_letter(input)) {
                let start = field.range.start;
                let context = input[start.saturating_sub(2)..start].to_vec();
                let extent = Extent { field, context };
                if extent.count(input).is_some() {
                    (self.extents).retain(|it| !it.field.range.contains(&start));
                    self.extents.push(extent);
                }
            }
        }
        let count = self.extents.len();
        self.extents.drain(..count.saturating_sub(MAX_EXTENTS));
        count > before
    }

    /// The changes to `new` that keep the extents of `old` true. Nothing shows whether a field is a
    /// length or an offset, so where that matters, chance decides.
    pub fn resize(&self, old: &[u8], new: &[u8], rng: &mut impl RngExt) -> Vec<Replacement> {
        let Some(growth) = (new.len().checked_signed_diff(old.len())).filter(|it| *it != 0) else {
            return Vec::new();
        };
        let changed = Replacement::between(old, new).range;
        let mut changes = Vec::<Replacement>::new();
        for extent in &self.extents {
            let (mut field, Some(count)) = (extent.field.clone(), extent.count(old)) else {
                continue;
            };
            let (start, end) = (field.range.start, field.range.end);
            let as_length =
                (end..=end + count + rng.random_range(0..=1) * SLACK).contains(&changed.start);
            let as_offset = changed.start <= count;
            let eighths = match (as_length, as_offset) {
                (true, true) => 8,
                (true, false) => 7,
                (false, true) => 2,
                (false, false) => 0,
            };
            let is_counted = rng.random_ratio(eighths, 8);
            if start >= changed.end {
                field.range = start.wrapping_add_signed(growth)..end.wrapping_add_signed(growth);
            } else if end > changed.start {
                continue;
            }
            let value = count as i128 + growth as i128;
            let is_apart = |it: &Replacement| {
                it.range.end <= field.range.start || field.range.end <= it.range.start
            };
            if is_counted && value >= 0 && field.can_hold(value) && changes.iter().all(is_apart) {
                changes.push(field.set(new, value));
            }
        }
        changes
    }
}

impl Extent {
    /// Its value, if this input has it.
    fn count(&self, input: &[u8]) -> Option<usize> {
        let count = usize::try_from(self.field.value(input)?).ok()?;
        let is_there = input[..self.field.range.start].ends_with(&self.context);
        (is_there && (1..=input.len()).contains(&count)).then_some(count)
    }
}
