use kernel_protocol::step::{DATA_SIZE, MAX_PROGRAM_BYTES, Operand, Step};
use rand::{RngExt, SeedableRng};
use syzlang::Target;
use trapline_program::{Program, Rng, generate, mutate};

use crate::{BUILT_IN, KINDS, table};

/// Checks that a program is valid, survives its text and lowers within the limits. Returns the
/// memory that it prepares, as offsets and lengths.
pub fn check(target: &Target, program: &Program) -> Vec<(u64, u64)> {
    let text = program.to_text(target);
    assert_eq!(program.validate(target), Ok(()), "{text}");
    assert_eq!(
        Program::parse(target, &text).as_ref(),
        Ok(program),
        "{text}"
    );

    let (mut size, mut calls, mut filled, mut memory) = (0, 0, [false; 256], Vec::new());
    program.lower(target, &mut |step| {
        let known = |operand: &Operand| match operand {
            Operand::Result { slot, .. } => filled[usize::from(*slot)],
            Operand::Const(_) => true,
        };
        size += 40;
        match step {
            Step::Write { offset, bytes } => {
                size += bytes.len();
                memory.push((offset.into(), bytes.len() as u64));
            }
            Step::Zero { offset, length } => memory.push((offset.into(), length.into())),
            Step::WriteResult { value, .. } | Step::Seventh(value) => {
                assert!(known(&value), "{text}");
            }
            Step::Call { args, slot, .. } => {
                assert!(args.iter().all(known), "{text}");
                slot.into_iter()
                    .for_each(|slot| filled[usize::from(slot)] = true);
                calls += 1;
                size += 210;
            }
            Step::ReadResult { slot, .. } => filled[usize::from(slot)] = true,
        }
    });
    assert!(
        size <= MAX_PROGRAM_BYTES && calls == program.calls.len(),
        "{text}"
    );
    assert!(
        memory
            .iter()
            .all(|(offset, length)| offset + length <= DATA_SIZE),
        "{text}"
    );
    memory
}

fn check_new(target: &Target, program: &Program) {
    let mut memory = check(target, program);
    // Or every restart would take it for a program in need of repair.
    assert!(!program.clone().refresh_constants(target));
    memory.sort_unstable();
    let apart = memory
        .windows(2)
        .all(|pair| pair[0].0 + pair[0].1 <= pair[1].0);
    assert!(
        apart && memory.iter().all(|(at, _)| at % 8 == 0),
        "{}",
        program.to_text(target)
    );
}

pub fn evolve(target: &Target, rounds: usize) {
    let (table, mut rng) = (table(target), Rng::seed_from_u64(1));
    let mut donor = None;
    for _ in 0..rounds {
        let mut program = generate(target, &table, &mut rng);
        check_new(target, &program);
        for _ in 0..20 {
            let before = program.clone();
            let changed = mutate(target, &table, &mut rng, &mut program, donor.as_ref());
            assert_eq!(changed, program != before);
            assert!((1..=24).contains(&program.calls.len()));
            check_new(target, &program);
        }
        let index = rng.random_range(0..program.calls.len());
        check(target, &program.truncated(index + 1));
        if program.calls.len() > 1 {
            check(target, &program.without_call(target, index));
            check(target, &program.bypassing(target, index));
        }
        assert_eq!(program.with_details(target, |_| true), program);
        for period in [1, 2, 5] {
            let plainer = program.with_details(target, |detail| detail % period != 0);
            assert!(plainer.details(target) <= program.details(target));
            check(target, &plainer);
        }
        if let Some(longer) = donor.and_then(|it: Program| it.joined(target, &program)) {
            check(target, &longer);
        }
        for simpler in (0..)
            .step_by(7)
            .map_while(|step| program.simplified(target, step))
        {
            assert_ne!(simpler, program);
            check(target, &simpler);
        }
        donor = Some(program);
    }
}

#[test]
fn programs_of_every_kind_stay_sound() {
    evolve(&KINDS, 150);
}

#[test]
fn built_in_programs_stay_sound() {
    evolve(&BUILT_IN, 400);
}

#[test]
fn every_call_has_a_sound_minimal_program() {
    for target in [&*KINDS, &*BUILT_IN] {
        target
            .call_ids()
            .for_each(|id| check_new(target, &Program::minimal(target, id)));
    }
}

#[test]
fn a_seed_decides_the_program() {
    let make = |seed| generate(&KINDS, &table(&KINDS), &mut Rng::seed_from_u64(seed));
    assert_eq!(make(1), make(1));
    assert_ne!(make(1), make(2));
}

#[test]
fn damaged_text_gives_an_error_or_a_sound_program() {
    let scraps = "( ) { } [ ] , & @ = ' \" \\ / + <r0=> r0 r1 nil AUTO &AUTO =ANY= \"$ 0 9 é \n \r \0 ffffffff ! or :";
    let scraps: Vec<_> = scraps.split(' ').chain([""; 8]).collect();
    let (table, mut rng) = (table(&KINDS), Rng::seed_from_u64(2));
    let (mut refused, mut repaired) = (0, 0);
    for _ in 0..200 {
        let whole = generate(&KINDS, &table, &mut rng).to_text(&KINDS);
        for _ in 0..25 {
            let mut text = whole.clone();
            let start = rng.random_range(0..text.len());
            let end = text.len().min(start + rng.random_range(0..6));
            text.replace_range(start..end, scraps[rng.random_range(0..scraps.len())]);
            let strict = Program::parse(&KINDS, &text);
            if let Err(error) = &strict {
                assert!(error.render("damaged", &text).starts_with("error: "));
                refused += 1;
            }
            match Program::repair(&KINDS, &text) {
                Ok((mut program, repairs)) => {
                    assert_eq!(strict.ok().as_ref(), repairs.is_empty().then_some(&program));
                    repaired += usize::from(!repairs.is_empty());
                    check(&KINDS, &program);
                    mutate(&KINDS, &table, &mut rng, &mut program, None);
                    check(&KINDS, &program);
                }
                Err(_) => assert!(strict.is_err()),
            }
        }
    }
    assert!(
        refused > 1000 && repaired > 100,
        "{refused} refused, {repaired} repaired"
    );
}
