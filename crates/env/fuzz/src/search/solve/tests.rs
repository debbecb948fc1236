//! The mapping from operands to bytes, against programs that are functions.

use std::collections::BTreeSet;

use env::probes::{Compared, Meaning, Operands, Relation};
use patch::Replacement;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus as Rng;

use super::direct::{self, Attempt};
use super::repairs::Repairs;
use super::survey::Survey;

fn compared(relation: Relation, operands: Operands) -> Vec<Compared> {
    let meaning = Meaning {
        location: 1,
        relation,
        is_constant: false,
        subtracted: 0,
        successors: None,
    };
    vec![Compared { meaning, operands }]
}

fn equal(values: [u64; 2], width: usize) -> Vec<Compared> {
    let values = values.map(|it| super::fields::unsigned(it, width));
    compared(Relation::Equal, Operands::Numbers { values, width })
}

fn passes(log: &[Compared]) -> bool {
    matches!(log, [Compared { operands: Operands::Numbers { values: [a, b], .. }, .. }] if a == b)
}

fn apply(input: &[u8], changes: &[Replacement]) -> Vec<u8> {
    let (mut bytes, mut changes) = (input.to_vec(), changes.to_vec());
    changes.sort_by_key(|it| std::cmp::Reverse(it.range.start));
    for Replacement { range, bytes: new } in changes {
        bytes.splice(range, new);
    }
    bytes
}

fn direct(input: &[u8], log: &[Compared]) -> Vec<Attempt> {
    direct::attempts(input, &log[0], |_, _| true, &mut Rng::seed_from_u64(1))
}

fn survey(input: &[u8], program: impl Fn(&[u8]) -> Vec<Compared>) -> Survey<'_> {
    let mut survey = Survey::new(input, &program(input), BTreeSet::from([1]), usize::MAX);
    let mut last = survey.growth_round(&mut Rng::seed_from_u64(1));
    while let Some(round) = survey.next_round().or_else(|| last.take()) {
        let run = |it: &Replacement| Some(program(&apply(input, std::slice::from_ref(it))));
        survey.learn(&round, &Vec::from_iter(round.probes.iter().map(run)));
    }
    survey
}

fn solves(input: &[u8], attempts: &[Attempt], program: impl Fn(&[u8]) -> Vec<Compared>) -> bool {
    (attempts.iter()).any(|it| passes(&program(&apply(input, &it.changes))))
}

fn survey_solves(input: &[u8], program: impl Fn(&[u8]) -> Vec<Compared>) -> bool {
    let attempts = survey(input, &program).instances[&(1, 0)].attempts(input);
    solves(input, &attempts, program)
}

fn binary(bytes: &[u8], is_big: bool) -> u64 {
    let append = |sum: u64, byte: &u8| sum << 8 | u64::from(*byte);
    match is_big {
        true => bytes.iter().fold(0, append),
        false => bytes.iter().rev().fold(0, append),
    }
}

/// The number between `=` and `;`.
fn written(input: &[u8], radix: u32) -> Option<u64> {
    let text = str::from_utf8(input)
        .ok()?
        .split_once('=')?
        .1
        .split_once(';')?
        .0;
    Some(i128::from_str_radix(text, radix).ok()? as u64)
}

fn hash(bytes: &[u8]) -> u64 {
    (bytes.iter()).fold(0x811c_9dc5, |sum, it| {
        (sum ^ u64::from(*it)).wrapping_mul(0x0100_0193)
    })
}

/// Whether the repairs that are learned from a sound input make a changed one pass.
fn is_repaired(sound: &[u8], changed: &[u8], program: impl Fn(&[u8]) -> Vec<Compared>) -> bool {
    let (mut repairs, rng) = (Repairs::default(), &mut Rng::seed_from_u64(1));
    repairs.suspect(sound, &program(sound), None, rng);
    repairs.suspect(sound, &program(sound), Some(&survey(sound, &program)), rng);
    let repair = repairs.repair(changed, &program(changed));
    repair.is_some_and(|(_, change)| {
        let repaired = apply(changed, &[change]);
        repaired != sound && passes(&program(&repaired))
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 96,
        rng_seed: RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_binary_operand_is_found_at_any_width_and_in_either_order(
        input in prop::collection::vec(any::<u8>(), 40..200),
        at in 0..32usize,
        size in prop::sample::select(vec![1, 2, 3, 4, 8]),
        is_big: bool,
        want: u64,
    ) {
        let want = want >> (64 - 8 * size);
        let program = |input: &[u8]| equal([want, binary(&input[at..at + size], is_big)], 8);
        prop_assume!(!passes(&program(&input)));
        prop_assert!(solves(&input, &direct(&input, &program(&input)), program));
    }

    #[test]
    fn a_written_operand_is_found_in_any_radix_and_with_a_sign(
        have in 100..100_000u32,
        want: i32,
        radix in prop::sample::select(vec![8, 10, 16]),
    ) {
        let input = match radix {
            8 => format!("key={have:07o}; 12"),
            10 => format!("key={have}; 12"),
            _ => format!("key={have:X}; 12"),
        };
        let program = |input: &[u8]| written(input, radix).map_or(vec![], |it| equal([it, want as u64], 4));
        let input = input.as_bytes();
        prop_assert!(solves(input, &direct(input, &program(input)), program));
    }

    #[test]
    fn a_field_among_zeros_is_found_whatever_is_added_to_it_or_multiplied(
        at in 0..500usize,
        size in prop::sample::select(vec![2, 4]),
        is_big: bool,
        (factor, addend, solution) in (1..20u64, any::<u32>(), 1..=u16::MAX),
    ) {
        let value = |field: u64| field * factor + u64::from(addend);
        let program = |input: &[u8]| {
            equal([value(binary(&input[at..at + size], is_big)), value(solution.into())], 4)
        };
        prop_assert!(survey_solves(&[0; 512], program));
    }

    #[test]
    fn a_written_number_is_found_with_a_constant_added(have in 0..1000u32, addend: u16, want: u32) {
        let program = |input: &[u8]| {
            let sum = written(input, 10).map(|it| it.wrapping_add(addend.into()));
            sum.map_or(vec![], |it| equal([it, want.into()], 8))
        };
        let input = format!("a key={have}; and more");
        prop_assert!(survey_solves(input.as_bytes(), program));
    }

    #[test]
    fn a_size_is_reached_by_adding_bytes(want in 41..5000u64) {
        let program = |input: &[u8]| equal([input.len() as u64 - 4, want], 8);
        prop_assert!(survey_solves(&[7; 40], program));
    }

    #[test]
    fn a_checksum_is_repaired_at_any_width_and_in_either_order(
        body in prop::collection::vec(any::<u8>(), 20..100),
        size in prop::sample::select(vec![2, 4, 8]),
        is_big: bool,
    ) {
        let program = |input: &[u8]| {
            let (body, stored) = input.split_at(input.len() - size);
            equal([binary(stored, is_big), hash(body)], size)
        };
        let mut stored = hash(&body).to_le_bytes()[..size].to_vec();
        if is_big {
            stored.reverse();
        }
        let sound = [body, stored].concat();
        prop_assert!(is_repaired(&sound, &[b"more", &sound[..]].concat(), program));
    }

    #[test]
    fn a_length_with_a_constant_and_a_sum_of_zero_are_repaired(
        body in prop::collection::vec(1..=u8::MAX, 20..100),
        added in 1..600usize,
    ) {
        let length = |input: &[u8]| equal([binary(&input[..2], true) + 2, input.len() as u64], 8);
        let sound = [&[0, body.len() as u8], &body[..]].concat();
        prop_assert!(is_repaired(&sound, &[&sound[..], &vec![9; added]].concat(), length));

        let sum = |input: &[u8]| input.iter().map(|it| u64::from(*it)).sum::<u64>();
        let sound = [&body[..], &[(sum(&body) as u8).wrapping_neg()]].concat();
        prop_assert!(is_repaired(&sound, &[&[1], &sound[..]].concat(), |it| equal([sum(it), 0], 1)));
    }
}

#[test]
fn a_word_takes_the_place_of_another_whatever_its_length_or_case() {
    let sides = [&b"get\0junk"[..], b"delete\0junk"].map(<[u8]>::to_vec);
    let log = compared(
        Relation::Equal,
        Operands::Buffers {
            sides,
            count: 1 << 40,
        },
    );
    for input in [b"1 get x", b"1 GET x"] {
        let results = direct(input, &log)
            .into_iter()
            .map(|it| apply(input, &it.changes));
        assert!(Vec::from_iter(results).contains(&b"1 delete x".to_vec()));
    }
}

#[test]
fn a_length_that_is_only_a_bound_follows_what_is_added_inside_it() {
    let program = |input: &[u8]| {
        let values = [binary(&input[2..4], false), input.len() as u64 - 4];
        compared(Relation::Order, Operands::Numbers { values, width: 8 })
    };
    let (old, new) = (b"ID\x09\0contents.tail", b"ID\x09\0cont123ents.tail");
    let (mut repairs, rng) = (Repairs::default(), &mut Rng::seed_from_u64(1));
    repairs.find_extents(old, &survey(old, program));
    let resized = apply(new, &repairs.resize(old, new, rng));
    assert_eq!(resized, b"ID\x0c\0cont123ents.tail");
}
