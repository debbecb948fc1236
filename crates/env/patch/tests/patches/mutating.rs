//! What holds for every mutant.

use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use rand::seq::IndexedRandom;
use trapline_patch::{Direction, FollowUp, Kind, Message, Messages, Mutator, Patch, Step, Tokens};

use crate::{input, mutants, patch, recording, rng, seeded, server};

const DEPTH: u64 = 5;

fn mutator() -> Mutator {
    let mut tokens = Tokens::default();
    tokens.add_dictionary(b"\"token\"\n\"\\x00\"").unwrap();
    Mutator::new(tokens, DEPTH)
}

fn any_message() -> impl Strategy<Value = Message> {
    use Kind::*;
    let kind = select(&[File, Mapping, Pipe, Stream, Datagram, Other][..]);
    let text = r"(-?[0-9]{1,22}|0x[0-9a-f]{0,18}|\$3\r\nSET|[a-z]{1,4}|\x01a|[\r\n =]){0,8}";
    let bytes = prop_oneof![vec(any::<u8>(), 0..40), text.prop_map(String::into_bytes)];
    (kind, bytes, 0..4, 0..8).prop_map(|(kind, bytes, way, chance)| Message {
        direction: if way == 0 {
            Direction::Out
        } else {
            Direction::In
        },
        chosen: chance > 0,
        ..input(&format!("{kind:?}"), kind, bytes)
    })
}

/// What a program sees in one message's place, however the steps spell it.
fn is_as_recorded(steps: &[Step], message: &Message) -> bool {
    let (mut rest, mut parts) = (message.bytes.len(), Vec::new());
    for step in steps {
        match step {
            Step::Error(_) => return false,
            Step::Short(most) => rest = rest.min(*most as usize),
            _ => parts.extend(step.bytes(message)),
        }
    }
    parts == [&message.bytes] && rest == message.bytes.len()
}

fn check(mutant: &Patch, parent: &Patch, messages: &Messages) {
    mutant.check(messages).unwrap();
    assert!(mutant.is_possible(messages), "{mutant}");
    assert_ne!(mutant, parent);
    assert_eq!(mutant.branch, parent.branch);
    assert_eq!(mutant.edits[0].message, mutant.branch);
    for edit in &mutant.edits {
        let message = messages.get(edit.message).unwrap();
        assert!(message.chosen && edit.message < mutant.branch + DEPTH);
        assert!(!is_as_recorded(&edit.steps, message), "{mutant}");
        for bytes in edit.steps.iter().filter_map(|step| step.bytes(message)) {
            // A swap brings along the growth that another message was allowed.
            assert!(bytes.len() < 17 << 10);
        }
    }
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn generations_of_mutants_fit_the_recording_and_differ_from_it(
        list in vec(any_message(), 1..9),
        seed: u64,
    ) {
        let (messages, mut mutator, mut rng) = (recording(list), mutator(), rng(seed));
        let mut pool: Vec<_> = messages.all().iter().map(|it| Patch::new(1, it.number)).collect();
        for _ in 0..300 {
            let (parent, donor) = (pool.choose(&mut rng).unwrap(), pool.choose(&mut rng));
            match mutator.mutate(&messages, parent, donor, &mut rng) {
                Some(mutant) => {
                    check(&mutant.patch, parent, &messages);
                    mutator.plan_follow_ups(&mutant, &[1]);
                    for follow_up in [FollowUp::Sweep, FollowUp::Nearby] {
                        let followed = mutator.follow(follow_up, &messages, parent.branch, &mut rng);
                        if let Some(followed) = followed {
                            check(&followed.patch, &Patch::new(1, parent.branch), &messages);
                            mutator.plan_follow_ups(&followed, &[1]);
                        }
                    }
                    pool.push(mutant.patch);
                }
                None => {
                    let branch = messages.get(parent.branch).unwrap();
                    prop_assert!(!branch.chosen || branch.bytes.is_empty(), "{parent}");
                }
            }
        }
    }
}

#[test]
fn a_long_line_of_descent_stays_within_the_limits() {
    let (messages, mut mutator, mut rng) = (server(), mutator(), rng(1));
    let mut parent = Patch::new(1, 1);
    for _ in 0..3000 {
        let mutant = mutator.mutate(&messages, &parent, None, &mut rng).unwrap();
        check(&mutant.patch, &parent, &messages);
        parent = mutant.patch;
    }
    assert_eq!(parent.to_string().parse::<Patch>().unwrap(), parent);
}

#[test]
fn every_kind_of_mutation_is_used_unless_it_has_no_tokens() {
    let (messages, mut mutator, mut rng) = (server(), mutator(), rng(1));
    let donor = patch("message 5\nerror ENOMEM\nrecorded");
    for _ in 0..3000 {
        mutator.mutate(&messages, &Patch::new(1, 2), Some(&donor), &mut rng);
    }
    let unused = mutator.tallies().filter(|(_, it)| it.uses == 0);
    assert_eq!(
        Vec::from_iter(unused.map(|(name, _)| name)),
        [
            "constant", "token", "spread", "sweep", "nearby", "compare", "repair"
        ]
    );
}

#[test]
fn a_kind_that_wins_is_picked_more_and_no_other_starves() {
    let (messages, mut mutator, mut rng) = (server(), mutator(), rng(1));
    let mut count = |rounds, rewarded| {
        let (mut bits, mut others) = (0, BTreeSet::new());
        for _ in 0..rounds {
            let mutant = mutator.mutate(&messages, &Patch::new(1, 2), None, &mut rng);
            let used = mutant.unwrap().used;
            others.extend(used.names());
            if used.names().eq(["bit"]) {
                bits += 1;
                if rewarded {
                    mutator.credit(used);
                }
            }
        }
        (bits, others)
    };
    let (before, kinds) = count(5000, false);
    count(20_000, true);
    let (after, kinds_after) = count(5000, true);
    assert!(after > 2 * before, "{before} and then {after}");
    assert_eq!(kinds, kinds_after);
}

#[test]
fn bytes_that_the_program_never_sees_are_left_alone() {
    let messages = recording([Message {
        call: "sendfile".into(),
        ..input("page", Kind::File, "hello")
    }]);
    let mut mutator = mutator();
    let all: Vec<_> = mutants(&mut mutator, &messages, 1).take(200).collect();
    let names = BTreeSet::from_iter(all.iter().flat_map(|it| it.used.names()));
    assert_eq!(Vec::from_iter(names), ["error"]);
}
