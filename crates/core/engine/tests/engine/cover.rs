use std::collections::BTreeSet;

use rand::Rng;
use trapline_engine::*;

use crate::rig::*;

#[test]
fn a_pick_that_later_ones_make_redundant_is_dropped() {
    assert_eq!(
        covering_set(&[vec![1, 2, 3, 4], vec![1, 2, 5], vec![3, 4, 6], vec![]]),
        [1, 2]
    );
}

#[test]
fn a_covering_set_is_complete_and_has_nothing_to_spare() {
    let mut rng = rng(3);
    for _ in 0..200 {
        let mut set = || {
            (0..40)
                .filter(|_| rng.random_bool(0.15))
                .collect::<Vec<u64>>()
        };
        let sets: Vec<_> = (0..30).map(|_| set()).collect();
        let union = |picks: &[usize]| {
            picks
                .iter()
                .flat_map(|&i| &sets[i])
                .collect::<BTreeSet<_>>()
        };
        let all = union(&Vec::from_iter(0..30));
        let picks = covering_set(&sets);
        assert_eq!(union(&picks), all);
        for skip in 0..picks.len() {
            assert_ne!(union(&[&picks[..skip], &picks[skip + 1..]].concat()), all);
        }
    }
}

#[test]
fn a_tally_counts_runs_and_not_calls() {
    let mut tally = Tally::default();
    tally.add(&run_of([ok([1, 2]), ok([2, 3])]));
    tally.add(&run_of([ok([3])]));
    assert_eq!((tally.runs(), tally.hits(2), tally.hits(9)), (2, 1, 0));
    assert_eq!(
        (tally.seen_in(1), tally.seen_in(2)),
        (vec![1, 2, 3], vec![3])
    );
}
