use kernel_protocol::step::{Operand, Step};
use rand::{RngExt, SeedableRng};
use syzlang::Target;
use trapline_program::{CallTable, Comparison, Program, Rng, generate, hints, tainted};

use crate::{KINDS, all, compare, parse};

/// Eight bytes from every register and every offset in memory that the last call is given.
fn words(target: &Target, program: &Program) -> Vec<u64> {
    let (mut pending, mut words) = (Vec::new(), Vec::new());
    program.lower(target, &mut |step| match step {
        Step::Write { bytes, .. } => pending.extend((0..bytes.len()).map(|at| {
            let window = bytes[at..].iter().take(8).rev();
            window.fold(0, |word, byte| word << 8 | u64::from(*byte))
        })),
        Step::Call { args, .. } => {
            pending.extend(args.iter().filter_map(|operand| match operand {
                Operand::Const(value) => Some(*value),
                _ => None,
            }));
            words = std::mem::take(&mut pending);
        }
        _ => {}
    });
    words
}

fn check_sound(target: &Target, before: &Program, after: &Program) {
    let text = after.to_text(target);
    assert_eq!(after.validate(target), Ok(()), "{text}");
    assert_eq!(Program::parse(target, &text).as_ref(), Ok(after), "{text}");
    assert!(!after.clone().refresh_constants(target), "{text}");
    assert_ne!(before, after, "{text}");
}

#[test]
fn hints_and_marks_keep_programs_valid_and_never_repeat() {
    let target = &syzlang::descriptions::load(&[]).unwrap();
    let table = CallTable::new(target, &target.call_ids().collect::<Vec<_>>()).unwrap();
    let mut rng = Rng::seed_from_u64(1);
    let (mut applied, mut marked) = (0, 0);
    for _ in 0..1000 {
        let program = generate(target, &table, &mut rng);
        let (last, words) = (program.calls.len() - 1, words(target, &program));
        let comparisons: Vec<_> = (0..words.len().min(12) as u32)
            .map(|site| Comparison {
                site,
                bytes: [1, 2, 4, 8, 0, 200][rng.random_range(0..6)],
                constant: rng.random(),
                first: rng.random::<u64>() >> rng.random_range(0..64),
                second: words[rng.random_range(0..words.len())],
            })
            .collect();
        let hints = hints(target, &program, last, &comparisons);
        assert!(hints.is_sorted_by(|one, other| one.confidence >= other.confidence));
        let mut results = Vec::new();
        for hint in hints.iter().take(8) {
            assert!(hint.confidence > 0.0 && hint.confidence <= 1.0);
            let result = hint.apply(target, &program);
            check_sound(target, &program, &result);
            assert!(!results.contains(&result));
            results.push(result);
            applied += 1;
        }
        if let Some(result) = tainted(target, &program, last, &mut rng) {
            check_sound(target, &program, &result);
            assert_eq!(result.calls[..last], program.calls[..last]);
            marked += 1;
        }
    }
    assert!(applied > 200 && marked > 50, "{applied} {marked}");
}

#[test]
fn a_mark_tells_which_of_many_zeros_a_comparison_reads() {
    let mut rng = Rng::seed_from_u64(2);
    let program = parse("write(&AUTO=\"\"/64, AUTO)");
    for _ in 0..200 {
        let bytes = [2u8, 4, 8][rng.random_range(0..3)];
        let (at, spare) = (8 * rng.random_range(0..8), 64 - 8 * u32::from(bytes));
        let read = |program: &Program| words(&KINDS, program)[at] << spare >> spare;
        let magic = rng.random::<u64>() >> spare;
        let marked = tainted(&KINDS, &program, 0, &mut rng).unwrap();
        let hints = hints(&KINDS, &marked, 0, &[compare(bytes, read(&marked), magic)]);
        assert_eq!(read(&hints[0].apply(&KINDS, &marked)), magic);
    }
}

#[test]
fn marks_stay_in_range_and_spare_what_is_distinctive_or_not_free() {
    let mut rng = Rng::seed_from_u64(3);
    for _ in 0..50 {
        let marked = tainted(&KINDS, &parse("poll(1, 2)"), 0, &mut rng).unwrap();
        assert!(matches!(words(&KINDS, &marked)[..], [32..=9999, 2, ..]));
    }
    for text in ["seek(0x13579, 0x2468a)", "setsockopt$a(0, AUTO, AUTO)"] {
        assert_eq!(tainted(&KINDS, &parse(text), 0, &mut rng), None);
    }
}

#[test]
fn a_flood_of_matches_gives_a_bounded_list() {
    let bytes: String = (0..50_000u32)
        .map(|at| format!("{:04x}", at * 7 % 65_521))
        .collect();
    let comparisons: Vec<_> = (0..200_000)
        .map(|at| compare(2, at % 65_536, at / 7))
        .collect();
    let text = format!("write(&AUTO=\"{bytes}\", AUTO)");
    assert_eq!(all(&text, &comparisons).len(), 256);
}
