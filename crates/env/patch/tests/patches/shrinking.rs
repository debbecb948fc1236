//! Shrinking, against conditions that stand in for a finding.

use proptest::prelude::*;
use trapline_patch::{Kind, Messages, Mutator, Patch, Shrinker, Step, Tokens};

use crate::{delivered, holds, input, patch, recording, rng, seeded, server};

/// The result, and how many runs it took.
fn shrink(patch: Patch, messages: &Messages, recurs: impl Fn(&Patch) -> bool) -> (Patch, usize) {
    assert!(recurs(&patch));
    let (mut shrinker, mut runs) = (Shrinker::new(patch, messages), 0);
    while let Some(candidate) = shrinker.candidate() {
        candidate.check(messages).unwrap();
        let recurred = recurs(candidate);
        shrinker.report(recurred);
        runs += 1;
    }
    (shrinker.best().clone(), runs)
}

#[test]
fn only_the_bytes_that_matter_stay_on_each_source() {
    let noisy = patch(
        r#"message 1
        error EINTR
        data "m\xffde = wild\nlimit = 99999\nnoise\n"
        message 2
        drop
        message 4
        short 2
        data "QU!T\r\n\x00\x00"
        recorded"#,
    );
    let messages = server();
    let (small, _) = shrink(noisy, &messages, |it| {
        holds(&delivered(it, &messages, 1), "wild") && holds(&delivered(it, &messages, 4), "!T")
    });
    let expected = r#"message 1
        data "mode = wild\nlimit = 10\n"
        message 4
        data "QU!T\r\n""#;
    assert_eq!(small, patch(expected));
}

#[test]
fn a_long_run_shrinks_to_the_least_that_is_too_long() {
    let messages = recording([input("a", Kind::File, "name=x;")]);
    let long = patch("message 1\ndata \"name=x\" 8000*\"A\" \";\"");
    let length = |it: &Patch| delivered(it, &messages, 1).len();
    let (small, runs) = shrink(long, &messages, |it| length(it) > 256);
    assert_eq!(length(&small), 257);
    assert!(runs < 100, "{runs}");
}

#[test]
fn one_byte_is_found_among_many_changes_of_a_large_message() {
    let messages = recording([input("a", Kind::Mapping, [0; 100_000])]);
    let noisy = patch(
        r#"message 1
        data 9*"\x01" 49991*"\x00" 1000*"\x07" 48999*"\x00" "\x01""#,
    );
    let (small, runs) = shrink(noisy, &messages, |it| {
        delivered(it, &messages, 1)[50_321] == 7
    });
    let expected = r#"message 1
        data 50321*"\x00" "\x07" 49678*"\x00""#;
    assert_eq!(small, patch(expected));
    assert!(runs < 100, "{runs}");
}

#[test]
fn the_branch_moves_up_to_the_first_edit_that_is_left() {
    let noisy = patch("message 1\ndrop\nmessage 3\nerror EINTR\nshort 4\nshort 1\nrecorded");
    let is_cut = |it: &Patch| it.steps(3).is_some_and(|it| it.contains(&Step::Short(4)));
    let expected = Patch {
        branch: 3,
        ..patch("message 3\nshort 4\nrecorded")
    };
    assert_eq!(shrink(noisy, &server(), is_cut).0, expected);
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn a_mutant_shrinks_to_the_one_message_that_matters(seed: u64) {
        let (messages, mut rng) = (server(), rng(seed));
        let mut mutator = Mutator::new(Tokens::default(), 50);
        let mut mutant = Patch::new(1, 1);
        for _ in 0..5 {
            mutant = mutator.mutate(&messages, &mutant, None, &mut rng).unwrap().patch;
        }
        let number = mutant.edits.last().unwrap().message;
        let (small, _) = shrink(mutant, &messages, |it| it.steps(number).is_some());
        prop_assert_eq!((small.branch, small.edits.len()), (number, 1));
        prop_assert!(small.edits[0].steps.len() <= 2, "{small}");
    }
}
