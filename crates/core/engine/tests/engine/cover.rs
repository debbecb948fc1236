use std::collections::BTreeSet;

use rand::RngExt;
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
