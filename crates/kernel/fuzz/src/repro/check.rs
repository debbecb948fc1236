//! What it takes for quiet runs of a reproducer to mean that its bug is gone.

use store::Reproduced;

/// The chance of calling a kernel clean that still has the bug.
const DOUBT: f64 = 0.01;
const MOST_GUESTS: u32 = 100;

/// The chance that a bug which is still there shows in none of `guests` more fresh guests. It
/// follows Laplace's rule of succession, so that 10 of 10 is not taken for certainty.
pub fn chance_of_missing(Reproduced { hits, tries }: Reproduced, guests: u32) -> f64 {
    let (misses, tries) = (tries.saturating_sub(hits) as f64, tries as f64);
    let each = (0..guests).map(f64::from);
    each.map(|more| (misses + more + 1.0) / (tries + more + 2.0))
        .product()
}

pub fn guests_needed(reproduced: Reproduced) -> u32 {
    let enough = |guests: &u32| chance_of_missing(reproduced, *guests) <= DOUBT;
    (1..MOST_GUESTS).find(enough).unwrap_or(MOST_GUESTS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_less_reliable_reproducer_needs_more_guests() {
        let needed = |hits, tries| guests_needed(Reproduced { hits, tries });
        // 1/12 * 2/13 is above 1%, and another 3/14 brings it below.
        assert_eq!(needed(10, 10), 3);
        // 2 / (14 * 15) is the first below 1%.
        assert_eq!(needed(1, 1), 13);
        assert!((1..10).all(|hits| needed(hits, 10) >= needed(hits + 1, 10)));
        assert_eq!((needed(1, 10), needed(0, 10)), (95, MOST_GUESTS));
        assert_eq!(needed(u64::MAX, u64::MAX), 1);
    }
}
