//! Chooses few sets that hold all elements, for distilling a corpus.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::{FxHashMap, FxHashSet};

/// The ascending indexes of few sets that together hold every element, none
/// of them redundant. Each set holds distinct elements. The choice is greedy
/// and ties go to the earlier set, so list the preferred inputs first.
pub fn covering_set(sets: &[impl AsRef<[u64]>]) -> Vec<usize> {
    let set = |index: usize| sets[index].as_ref();
    let mut heap: BinaryHeap<_> = (0..sets.len())
        .map(|i| (set(i).len(), Reverse(i)))
        .collect();
    let mut holders = FxHashMap::<u64, usize>::default();
    let mut picks = Vec::new();
    // Gains only shrink, so a set whose gain is up to date at the top is best.
    while let Some((bound, Reverse(index))) = heap.pop() {
        let gain = set(index)
            .iter()
            .filter(|e| !holders.contains_key(e))
            .count();
        if gain == 0 {
            continue;
        }
        if gain < bound {
            heap.push((gain, Reverse(index)));
            continue;
        }
        for element in set(index).iter().copied().collect::<FxHashSet<_>>() {
            *holders.entry(element).or_default() += 1;
        }
        picks.push(index);
    }
    picks.reverse();
    picks.retain(|&index| {
        let needed = set(index).iter().any(|element| holders[element] == 1);
        if !needed {
            for &element in set(index).iter().collect::<FxHashSet<_>>() {
                holders.entry(element).and_modify(|count| *count -= 1);
            }
        }
        needed
    });
    picks.sort_unstable();
    picks
}
