//! Reads the input as a program, for the built-in descriptions and for two compact sets.

#![no_main]

use std::sync::LazyLock;

use program::{CallTable, Program, Rng};
use rand::{RngExt, SeedableRng};
use syzlang::Target;
use trapline_fuzz::{check, compact_targets};

static TARGETS: LazyLock<[(Target, CallTable); 3]> = LazyLock::new(|| {
    let [kinds, language] = compact_targets();
    [kinds, language, syzlang::descriptions::load(&[]).unwrap()].map(|target| {
        let table = CallTable::new(&target, &Vec::from_iter(target.call_ids())).unwrap();
        (target, table)
    })
});

fn read(target: &Target, table: &CallTable, text: &str) {
    let strict = Program::parse(target, text);
    match Program::repair(target, text) {
        Ok((mut program, repairs)) => {
            assert_eq!(strict.ok().as_ref(), repairs.is_empty().then_some(&program));
            check(target, &program);
            // An imported program is mutated like any other.
            let mut rng = Rng::seed_from_u64(0);
            program::mutate(target, table, &mut rng, &mut program, None);
            check(target, &program);
        }
        Err(error) => {
            assert!(strict.is_err());
            assert!(error.render("input", text).starts_with("error: "));
        }
    }
}

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&TARGETS), |bytes: &[u8]| {
    // The first byte chooses the descriptions.
    if let Some((&choice, text)) = bytes.split_first() {
        let (target, table) = &TARGETS[usize::from(choice) % TARGETS.len()];
        read(target, table, &String::from_utf8_lossy(text));
    }
});

// Changing bytes would seldom find a call's name, so some inputs are generated afresh.
libfuzzer_sys::fuzz_mutator!(|bytes: &mut [u8], size: usize, room: usize, seed: u32| {
    let mut rng = Rng::seed_from_u64(seed.into());
    if rng.random_ratio(1, 100) {
        let choice = rng.random_range(0..TARGETS.len());
        let (target, table) = &TARGETS[choice];
        let program = program::generate(target, table, &mut rng);
        let program = program.truncated(rng.random_range(1..=program.calls.len().min(4)));
        let input = [&[choice as u8], program.to_text(target).as_bytes()].concat();
        if input.len() <= room {
            bytes[..input.len()].copy_from_slice(&input);
            return input.len();
        }
    }
    libfuzzer_sys::fuzzer_mutate(bytes, size, room)
});
