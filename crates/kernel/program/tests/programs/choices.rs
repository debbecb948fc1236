use rand::SeedableRng;
use syzlang::Target;
use trapline_program::{CallTable, Program, Rng, generate, mutate};

use crate::{BUILT_IN, KINDS, parse, table};

fn generated(target: &Target, table: &CallTable, count: usize) -> Vec<Program> {
    let mut rng = Rng::seed_from_u64(3);
    (0..count)
        .map(|_| generate(target, table, &mut rng))
        .collect()
}

/// The lines of programs that were generated and then mutated a few times.
fn evolved(table: &CallTable, donor: Option<&Program>) -> Vec<String> {
    let mut rng = Rng::seed_from_u64(4);
    let mut lines = Vec::new();
    for mut program in generated(&KINDS, table, 400) {
        for _ in 0..5 {
            mutate(&KINDS, table, &mut rng, &mut program, donor);
        }
        lines.extend(program.to_text(&KINDS).lines().map(String::from));
    }
    lines
}

fn count(lines: &[String], part: &str) -> usize {
    lines.iter().filter(|line| line.contains(part)).count()
}

fn table_of(names: &[&str]) -> CallTable {
    let ids: Vec<_> = names
        .iter()
        .map(|name| KINDS.call_named(name).unwrap())
        .collect();
    CallTable::new(&KINDS, &ids).unwrap()
}

fn weigh(table: &mut CallTable, names: &[&str], weight: f32) {
    let weigh = |call: &syzlang::CallDef| {
        if names.contains(&&*call.name) {
            weight
        } else {
            1.0
        }
    };
    table.set_weights(&KINDS.calls.iter().map(weigh).collect::<Vec<_>>());
}

#[test]
fn programs_are_short_and_their_calls_connected() {
    let programs = generated(&BUILT_IN, &table(&BUILT_IN), 1000);
    assert!(
        programs
            .iter()
            .all(|program| (4..=13).contains(&program.calls.len()))
    );
    let calls: usize = programs.iter().map(|program| program.calls.len()).sum();
    assert!((5500..7000).contains(&calls), "{calls}");
    let users = |program: &Program| {
        (0..program.calls.len())
            .filter(|&index| !program.dependencies(index).is_empty())
            .count()
    };
    let users: usize = programs.iter().map(users).sum();
    assert!(2 * users > calls - programs.len(), "{users} of {calls}");
}

#[test]
fn every_built_in_call_gets_generated() {
    let mut seen = vec![false; BUILT_IN.calls.len()];
    for program in generated(&BUILT_IN, &table(&BUILT_IN), 30_000) {
        program
            .calls
            .iter()
            .for_each(|call| seen[call.id.0 as usize] = true);
    }
    for (call, &itself) in BUILT_IN.calls.iter().zip(&seen) {
        let seen = itself || call.twin.is_some_and(|twin| seen[twin.0 as usize]);
        let barred = call.attributes.disabled || call.attributes.no_generate;
        assert_eq!(seen, !barred, "{}", call.name);
    }
}

#[test]
fn a_table_needs_a_call_that_can_be_generated() {
    assert!(CallTable::new(&KINDS, &[]).is_err());
    assert!(CallTable::new(&KINDS, &[KINDS.call_named("open$seed").unwrap()]).is_err());
}

#[test]
fn only_enabled_calls_appear_even_with_a_donor() {
    let donor = parse("r0 = socket(3, 7, 0)\nr1 = open$seed(0)\nclose(r0)\nclose(r1)");
    let lines = evolved(&table_of(&["pipe", "close"]), Some(&donor));
    assert_eq!(
        count(&lines, "pipe(") + count(&lines, "close("),
        lines.len()
    );
}

#[test]
fn weights_bind_producers_consumers_and_copies() {
    let donor = parse("r0 = open$dir(0)\nbind(r0, 0, 0)");
    let mut table = table(&KINDS);
    let usual = count(&evolved(&table, Some(&donor)), "bind(");
    weigh(&mut table, &["bind"], 0.1);
    let lowered = count(&evolved(&table, Some(&donor)), "bind(");
    assert!(
        lowered > 0 && lowered < usual / 4,
        "{lowered} against {usual}"
    );
    weigh(&mut table, &["bind", "pipe"], 0.0);
    let lines = evolved(&table, Some(&donor));
    assert_eq!(count(&lines, "bind(") + count(&lines, "pipe("), 0);
}

#[test]
fn a_weightless_call_serves_when_nothing_else_will() {
    let mut table = table_of(&["socket", "bind"]);
    weigh(&mut table, &["socket"], 0.0);
    let lines = evolved(&table, None);
    assert!(2 * count(&lines, "bind(r") > count(&lines, "bind("));
    for odd in [0.0, -1.0, f32::NAN, f32::INFINITY] {
        weigh(&mut table, &["socket", "bind"], odd);
        assert!(count(&evolved(&table, None), "bind(r") > 0);
    }
}

#[test]
fn paths_stay_in_the_working_folder_or_in_their_set() {
    let lines = evolved(&table_of(&["open", "open$device", "close"]), None);
    let paths = lines
        .iter()
        .filter_map(|line| Some((line, line.split('\'').nth(1)?)));
    assert!(paths.clone().count() > 1000);
    for (line, path) in paths {
        if line.contains("open$device") {
            assert!(
                [r"/dev/null\x00", r"/dev/zero\x00"].contains(&path),
                "{line}"
            );
        } else {
            assert!(path.starts_with('.') && !path.contains(".."), "{line}");
        }
    }
}

#[test]
fn constants_never_change() {
    for line in evolved(&table_of(&["socket"]), None) {
        assert_eq!(line.split(", ").nth(1), Some("0x7"), "{line}");
    }
}

#[test]
fn lengths_are_mostly_right_and_sometimes_wrong() {
    let lines = evolved(&table_of(&["read", "pipe"]), None);
    let verdicts = lines.iter().filter_map(|line| {
        let (room, length) = line.split_once("\"\"/")?.1.split_once(", ")?;
        Some(format!("{:#x})", room.parse::<u64>().unwrap()) == length)
    });
    let (right, wrong): (Vec<bool>, Vec<bool>) = verdicts.partition(|&right| right);
    assert!(
        !wrong.is_empty() && right.len() > 4 * wrong.len(),
        "{} wrong",
        wrong.len()
    );
}

#[test]
fn spliced_calls_move_to_the_objects_of_their_new_program() {
    let table = table_of(&["open$seed", "socket", "read"]);
    let donor = parse("r0 = open$seed(0)\nread(r0, 0, 0x1234)");
    let expected = parse("r0 = socket(3, 7, 0)\nread(r0, 0, 0x1234)");
    let mut rng = Rng::seed_from_u64(5);
    let grafted = (0..500).filter(|_| {
        let mut program = parse("socket(3, 7, 0)");
        mutate(&KINDS, &table, &mut rng, &mut program, Some(&donor));
        program == expected
    });
    assert!(grafted.count() > 5);
}
