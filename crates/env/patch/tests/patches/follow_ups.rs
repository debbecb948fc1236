//! What follows from a mutant that reached new code.

use std::collections::BTreeSet;

use symbols::Binary;
use trapline_patch::{FollowUp, Kind, Messages, Mutant, Mutator, Tokens};

use crate::reaching::program;
use crate::{PEER, delivered, input, mutants, recording, rng};

fn one_message(bytes: &str) -> Messages {
    recording([input(PEER, Kind::Stream, bytes)])
}

/// A program's tokens, at its own addresses, among those of many libraries.
fn diluted(elf: &[u8]) -> Tokens {
    let (mut tokens, library) = (Tokens::default(), std::fs::read("/bin/sh").unwrap());
    tokens.add_binary(elf, 0).unwrap();
    (1..=9).for_each(|n| _ = tokens.add_binary(&library, n << 32).unwrap());
    tokens
}

fn find(mutator: &mut Mutator, messages: &Messages, wanted: &str) -> Mutant {
    let is_wanted = |it: &Mutant| delivered(&it.patch, messages, 1) == wanted.as_bytes();
    let mut all = mutants(mutator, messages, 1).take(1_000_000);
    all.find(|it| it.used.names().count() == 1 && is_wanted(it))
        .unwrap()
}

/// What all the follow-ups give, where `pays` says which of that reaches new code.
fn followed(
    (mutator, messages): (&mut Mutator, &Messages),
    follow_up: FollowUp,
    pays: impl Fn(&str) -> bool,
) -> Vec<String> {
    let (mut texts, mut rng) = (Vec::new(), rng(1));
    while mutator.has_follow_up(follow_up, 1, 1) {
        if let Some(mutant) = mutator.follow(follow_up, messages, 1, &mut rng) {
            let text = delivered(&mutant.patch, messages, 1);
            let text = String::from_utf8_lossy(&text).into_owned();
            if pays(&text) {
                mutator.plan_follow_ups(&mutant, &[1]);
            }
            texts.push(text);
        }
    }
    texts
}

#[test]
fn a_sweep_tries_each_neighbour_of_a_word_once_and_goes_on_while_they_pay() {
    let mut tokens = Tokens::default();
    let words = String::from_iter((0..1000).map(|n| format!("\"w{n}\"\n")));
    tokens.add_dictionary(words.as_bytes()).unwrap();
    let (messages, mut mutator) = (one_message("go now"), Mutator::new(tokens, 50));
    assert!(!mutator.has_follow_up(FollowUp::Sweep, 1, 1));
    let first = find(&mut mutator, &messages, "w300 now");
    mutator.plan_follow_ups(&first, &[1]);

    let pays = |text: &str| ["w310 now", "w400 now", "w900 now"].contains(&text);
    let texts = followed((&mut mutator, &messages), FollowUp::Sweep, pays);
    let expected = (214..=496)
        .filter(|n| *n != 300)
        .map(|n| format!("w{n} now"));
    assert_eq!(texts.len(), 282);
    assert_eq!(BTreeSet::from_iter(texts), expected.collect());
}

#[test]
fn what_the_new_code_compares_with_is_put_after_the_change() {
    let elf = program("-O0");
    let literals = Binary::parse(&elf).unwrap().literals();
    let (address, _) = literals
        .compared
        .iter()
        .find(|it| it.1 == b"sideways")
        .unwrap();
    let reaches = |location| {
        let mut tokens = diluted(&elf);
        tokens.add_dictionary(b"\"turn\"").unwrap();
        let messages = one_message("some other words\ngo up\n");
        let mut mutator = Mutator::new(tokens, 50);
        let first = find(&mut mutator, &messages, "some other words\nturn up\n");
        mutator.plan_follow_ups(&first, &[location; 4096]);
        let texts = followed((&mut mutator, &messages), FollowUp::Nearby, |_| false);
        assert!(texts.iter().all(|text| text.starts_with("so")));
        texts.iter().filter(|text| text.contains("ideways")).count()
    };
    let (near, elsewhere) = (reaches(address - 10), reaches(0));
    assert!(near > 4 * (1 + elsewhere), "{near} against {elsewhere}");
}

#[test]
fn a_table_of_keywords_keeps_its_order() {
    for flags in ["-fpie -pie", "-fno-pie -no-pie"] {
        let elf = program(flags);
        let listed = Binary::parse(&elf).unwrap().literals().listed;
        let table = [&b"unlock"[..], b"abandon", b"lock"];
        assert!(listed.windows(3).any(|it| it == table), "{flags}");
    }
}

#[test]
fn the_tokens_of_a_file_are_favoured_once_mutants_reach_new_code_in_it() {
    let (elf, messages) = (program("-O0"), one_message("go"));
    let address = Binary::parse(&elf).unwrap().literals().numbers[0].0;
    let mut mutator = Mutator::new(diluted(&elf), 50);
    let count = |mutator: &mut Mutator| {
        let all = mutants(mutator, &messages, 1).take(30_000);
        let is_own = |it: &Mutant| delivered(&it.patch, &messages, 1) == b"sideways";
        all.filter(is_own).count()
    };
    let before = count(&mut mutator);
    let win = mutants(&mut mutator, &messages, 1).find(|it| it.used.names().eq(["bit"]));
    (0..100).for_each(|_| mutator.plan_follow_ups(win.as_ref().unwrap(), &[address]));
    assert!(count(&mut mutator) > 4 * before.max(1));
}
