//! Turns KCOV's comparison records into the distinct comparisons of a call.

use std::ops::Range;

use kernel_protocol::mailbox::COMPARISON_WORDS;
use program::Comparison;
use rustc_hash::{FxHashMap, FxHashSet};

use super::text::Text;

const MAX_PER_CALL: usize = 4096;
/// So that one loop cannot crowd out the rest. Each case of a switch counts as a place of its own.
const MAX_PER_PLACE: u8 = 32;

/// The direct map with five levels of page tables; all the kernel's data areas with four.
const KERNEL_DATA: [Range<u64>; 2] = [
    0xff11_0000_0000_0000..0xff12_0000_0000_0000,
    0xffff_8880_0000_0000..0xffff_ff00_0000_0000,
];
/// The kernel's image, variables included, ends below this.
const IMAGE_END: u64 = 0xffff_ffff_a000_0000;

pub struct Comparisons {
    text: Text,
    seen: FxHashSet<Comparison>,
    places: FxHashMap<(u32, u64), u8>,
}

impl Comparisons {
    pub fn new(text: Text) -> Self {
        Self {
            text,
            seen: FxHashSet::default(),
            places: FxHashMap::default(),
        }
    }

    /// In the order in which they were first made.
    pub fn of(
        &mut self,
        records: impl Iterator<Item = [u64; COMPARISON_WORDS]>,
    ) -> Vec<Comparison> {
        self.seen.clear();
        self.places.clear();
        let mut found = Vec::new();
        for record in records {
            let Some(it) = self.decode(record).filter(|it| !self.seen.contains(it)) else {
                continue;
            };
            let case = if it.constant { it.first } else { 0 };
            let count = self.places.entry((it.site, case)).or_default();
            if *count < MAX_PER_PLACE {
                *count += 1;
                self.seen.insert(it);
                found.push(it);
                if found.len() == MAX_PER_CALL {
                    break;
                }
            }
        }
        found
    }

    /// The kind has the constant's flag in bit 0, and the logarithm of the width above it.
    fn decode(&self, [kind, first, second, pc]: [u64; COMPARISON_WORDS]) -> Option<Comparison> {
        let pc = self.text.place(pc).filter(|_| kind < 8)?;
        let bytes = 1u8 << (kind >> 1);
        // A switch reports its operands sign-extended.
        let [first, second] = [first, second].map(|it| it & u64::MAX >> (64 - 8 * bytes));
        (!self.is_pointer(first) && !self.is_pointer(second)).then_some(Comparison {
            site: pc as u32,
            bytes,
            constant: kind & 1 != 0,
            first,
            second,
        })
    }

    fn is_pointer(&self, value: u64) -> bool {
        (self.text.kernel.start..IMAGE_END).contains(&value)
            || self.text.is_near_module(value)
            || KERNEL_DATA.iter().any(|area| area.contains(&value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PC: u64 = 0xffff_ffff_8100_0010;

    fn operands(records: impl IntoIterator<Item = [u64; 4]>) -> Vec<(u64, u64)> {
        let found = Comparisons::new(Text::new(PC - 16..PC + 16)).of(records.into_iter());
        found.iter().map(|it| (it.first, it.second)).collect()
    }

    #[test]
    fn repeats_pointers_and_garbage_are_dropped() {
        let kept = operands([
            [7, 5, 5, PC],
            [7, 5, 5, PC],
            [7, -4095i64 as u64, 1, PC],
            [5, u64::MAX, 2, PC],
            [7, 0, 0xffff_8880_0123_4000, PC],
            [6, PC + 0x100_0000, 1, PC],
            [8, 1, 2, PC],
            [7, 1, 2, 0x40_0000],
        ]);
        assert_eq!(kept, [(5, 5), (-4095i64 as u64, 1), (0xffff_ffff, 2)]);
    }

    #[test]
    fn a_loop_is_cut_short_but_a_switch_is_not() {
        assert_eq!(operands((0..500).map(|turn| [5, 500, turn, PC])).len(), 32);
        assert_eq!(operands((0..500).map(|case| [5, case, 9, PC])).len(), 500);
        let endless = (0..).map(|case| [5, case, 9, PC]);
        assert_eq!(operands(endless).len(), MAX_PER_CALL);
    }
}
