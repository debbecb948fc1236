//! A call's comparisons, by the operands that may have come from its arguments.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Comparison;
use crate::layout::low_bits;

const MAX_COMPARISONS: usize = 1 << 16;
/// For one operand. The largest switches in Linux have a few hundred cases.
const MAX_WANTS: usize = 1024;
/// A place that compares one value with this many constants is a switch.
const SWITCH_CASES: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Operand {
    pub bits: u32,
    pub value: u64,
}

/// What an operand was compared with.
pub(super) struct Want {
    pub site: u32,
    pub value: u64,
    pub constant: bool,
    pub in_switch: bool,
    /// The switch has a case for the operand too.
    pub switch_taken: bool,
}

pub(super) struct Operands(FxHashMap<Operand, Vec<Want>>);

impl Operands {
    pub fn new(comparisons: &[Comparison]) -> Self {
        let mut all: FxHashMap<_, Vec<_>> = FxHashMap::default();
        let mut known = FxHashSet::default();
        let sound = |one: &&Comparison| matches!(one.bytes, 1 | 2 | 4 | 8);
        for one in comparisons.iter().take(MAX_COMPARISONS).filter(sound) {
            let bits = 8 * u32::from(one.bytes);
            let (first, second) = (one.first & low_bits(bits), one.second & low_bits(bits));
            let ways = [(second, first), (first, second)];
            for &(value, other) in &ways[..if one.constant { 1 } else { 2 }] {
                let operand = Operand { bits, value };
                let wants = all.entry(operand).or_default();
                if wants.len() < MAX_WANTS && known.insert((operand, one.site, other)) {
                    wants.push(Want {
                        site: one.site,
                        value: other,
                        constant: one.constant,
                        in_switch: false,
                        switch_taken: false,
                    });
                }
            }
        }
        for (operand, wants) in &mut all {
            wants.sort_by_key(|want| (!want.constant, want.site));
            let together = |a: &Want, b: &Want| a.constant && b.constant && a.site == b.site;
            for cases in wants.chunk_by_mut(together) {
                if cases.len() >= SWITCH_CASES {
                    let taken = cases.iter().any(|case| case.value == operand.value);
                    for case in cases {
                        (case.in_switch, case.switch_taken) = (true, taken);
                    }
                }
            }
        }
        Self(all)
    }

    pub fn wants(&self, operand: Operand) -> Option<&[Want]> {
        self.0.get(&operand).map(Vec::as_slice)
    }
}

/// Roughly how unlikely this value is to be met by chance, in bits. Small numbers of either
/// sign, powers of two and masks are everywhere: 0 and -1 give 0, 4096 gives 4, 0x5401 gives 14.
pub(super) fn rarity(value: u64, bits: u32) -> u32 {
    let size = (value & low_bits(bits)).min(!value & low_bits(bits));
    let length = u64::BITS - size.leading_zeros();
    length.min(2 * (size ^ (size >> 1)).count_ones())
}
