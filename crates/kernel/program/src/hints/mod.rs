//! Changing arguments to what the kernel compared them with.
//!
//! An operand that equals an argument may have come from it, or may equal it by chance. Each such
//! match gets odds, the matches of one operand compete, and the description then says how much
//! the new value is worth trying.

mod commands;
mod matches;
mod operands;
mod taint;
mod worth;

use rustc_hash::{FxHashMap, FxHashSet};
use syzlang::{Kind, Target};

pub(crate) use self::commands::number_for;
use self::matches::{Match, Spot};
use self::operands::{Operands, Want};
pub use self::taint::tainted;
use self::worth::Appraiser;
use crate::layout::low_bits;
use crate::tree::{Arg, Program};

const MAX_HINTS: usize = 256;
/// The likeliest matches come first, so what this cuts off would have ranked low.
const MAX_CANDIDATES: usize = 8192;
/// How many arguments are tried for one operand of one comparison.
const MAX_RIVALS: usize = 4;
/// A lone zero in a register is just above this.
const MIN_CONFIDENCE: f32 = 0.01;

/// One comparison that the kernel made during a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Comparison {
    /// The low half of the program counter.
    pub site: u32,
    /// The width of the operands: 1, 2, 4 or 8.
    pub bytes: u8,
    /// Whether `first` is a compile-time constant.
    pub constant: bool,
    pub first: u64,
    pub second: u64,
}

/// A change to one argument, which may turn one comparison the other way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hint {
    pub site: u32,
    /// What the comparison should then see: its other operand, or a neighbour of that.
    pub wanted: u64,
    /// From 0 to 1: how unlikely the match is to be chance, less where the new value is one that
    /// the descriptions know or rule out.
    pub confidence: f32,
    call: u32,
    edit: Edit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Edit {
    /// Of the argument, in a walk of its call.
    position: u32,
    /// Of the first byte that changes, in a buffer.
    offset: u32,
    /// The bits that change.
    flip: u64,
}

/// What the comparisons of call number `call` suggest for its arguments, the best first.
pub fn hints(
    target: &Target,
    program: &Program,
    call: usize,
    comparisons: &[Comparison],
) -> Vec<Hint> {
    let Some(made) = program.calls.get(call) else {
        return Vec::new();
    };
    let operands = Operands::new(comparisons);
    let mut appraiser = Appraiser::new(target, made);
    let mut all = Vec::new();
    let matches = matches::find(target, made, &operands);
    let likely = matches.iter().filter(|one| one.odds >= MIN_CONFIDENCE);
    let pairs = likely.flat_map(|one| one.wants.iter().map(move |want| (one, want)));
    for (found, want) in pairs.take(MAX_CANDIDATES) {
        for (wanted, share) in aims(found, want) {
            let Some(flip) = found.flip_for(wanted) else {
                continue;
            };
            let confidence = share * appraiser.confidence(found, want, flip);
            if confidence >= MIN_CONFIDENCE {
                all.push(Hint {
                    site: want.site,
                    wanted,
                    confidence,
                    call: call as u32,
                    edit: Edit::new(&found.spot, flip),
                });
            }
        }
    }
    all.sort_by(|one, other| other.confidence.total_cmp(&one.confidence));
    let (mut edits, mut rivals) = (FxHashSet::default(), FxHashMap::default());
    all.retain(|hint| {
        edits.insert(hint.edit) && {
            let count = rivals.entry((hint.site, hint.wanted)).or_insert(0);
            *count += 1;
            *count <= MAX_RIVALS
        }
    });
    all.truncate(MAX_HINTS);
    all
}

/// The values to try, each with its share of the confidence. KCOV does not say whether a
/// comparison is ordered, so neighbours are tried wherever it could be.
fn aims(found: &Match<'_>, want: &Want) -> impl Iterator<Item = (u64, f32)> + use<> {
    let mask = low_bits(found.operand.bits);
    let (seen, wanted) = (found.operand.value, want.value);
    let (above, below) = (wanted.wrapping_add(1) & mask, wanted.wrapping_sub(1) & mask);
    let ordered = !want.in_switch && found.spot.is_quantity();
    // Only the neighbour on the far side can change the outcome.
    let share = |beyond: bool| if beyond { 0.4 } else { 0.1 };
    let neighbours = [
        (above, share(seen <= wanted)),
        (below, share(seen >= wanted)),
    ];
    std::iter::once((wanted, 1.0)).chain(neighbours.into_iter().filter(move |_| ordered))
}

impl Edit {
    /// Matches of several widths that change the same bytes give equal edits.
    fn new(spot: &Spot<'_>, flip: u64) -> Self {
        let unchanged = spot.offset.map_or(0, |_| flip.trailing_zeros() / 8);
        Self {
            position: spot.position,
            offset: spot.offset.unwrap_or(0) + unchanged,
            flip: flip >> (8 * unchanged),
        }
    }
}

impl Hint {
    /// `program` must be the one that the hint was made for.
    pub fn apply(&self, target: &Target, program: &Program) -> Program {
        let mut changed = program.clone();
        let Some(call) = changed.calls.get_mut(self.call as usize) else {
            return changed;
        };
        let Edit {
            position,
            offset,
            flip,
        } = self.edit;
        call.change_at(target, position as usize, |site, arg| {
            if let Arg::Data(bytes) = arg {
                let bytes = bytes.iter_mut().skip(offset as usize);
                for (byte, flip) in bytes.zip(flip.to_le_bytes()) {
                    *byte ^= flip;
                }
            } else if let (Kind::Int { values, .. }, Some(old)) = (site.kind(), arg.number()) {
                *arg = number_for(values, old ^ flip);
            }
        });
        let roomy = commands::with_room(target, program, &changed, self.call as usize);
        roomy.unwrap_or(changed).settled(target)
    }
}
