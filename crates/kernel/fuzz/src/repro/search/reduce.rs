//! Finding the few items that are needed, with few trials that succeed.

use crate::Result;

/// All `count` items together are known to fire. This asks `fires` about ever fewer of them, each
/// set within the last that fired, so that the last to fire needs every item that it has.
///
/// It takes ever more of the latest items until they fire. The earliest of those is then needed,
/// and all before it are not. After a miss it goes on by a `1 / parts` share of the way: 2 is a
/// bisection, and more trades successes for misses.
pub fn reduce(
    count: usize,
    parts: usize,
    mut fires: impl FnMut(&[bool]) -> Result<bool>,
) -> Result<()> {
    let mut needed = vec![false; count];
    // Items from here on are still in question.
    let mut first = 0;
    loop {
        // Fewer than `low` of the latest miss, and `high` of them fire.
        let (mut low, mut high) = (0, count - first);
        while low < high {
            let taken = if low == 0 {
                0
            } else {
                low + (high - low) / parts
            };
            let mut items = needed.clone();
            items[count - taken..].fill(true);
            match fires(&items)? {
                true => high = taken,
                false => low = taken + 1,
            }
        }
        if high == 0 {
            return Ok(());
        }
        needed[count - high] = true;
        first = count - high + 1;
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// The last set that fired, and how many did.
    fn outcome(wanted: &[bool], parts: usize) -> (Vec<bool>, usize) {
        let (mut last, mut hits) = (vec![true; wanted.len()], 0);
        let within = |a: &[bool], b: &[bool]| a.iter().zip(b).all(|(a, b)| !a || *b);
        let fires = |items: &[bool]| {
            assert!(within(items, &last) && items != last);
            let hit = within(wanted, items);
            if hit {
                (last, hits) = (items.to_vec(), hits + 1);
            }
            Ok(hit)
        };
        reduce(wanted.len(), parts, fires).unwrap();
        (last, hits)
    }

    #[test]
    fn exactly_the_needed_items_are_left() {
        let mut rng = program::Rng::seed_from_u64(1);
        for count in (0..70).cycle().take(500) {
            let share = rng.random::<f64>().powi(2);
            let wanted = Vec::from_iter((0..count).map(|_| rng.random_bool(share)));
            assert_eq!(outcome(&wanted, rng.random_range(2..20)).0, wanted);
        }
    }

    #[test]
    fn each_run_of_needless_items_costs_one_success() {
        let wanted = Vec::from_iter("...xx....x......".bytes().map(|it| it == b'x'));
        assert_eq!(outcome(&wanted, 16).1, 3);
    }
}
