//! Hints, faults, remote coverage, races and relations, each against a run without it.

use serde::Deserialize;

use super::*;

#[test]
fn only_hints_get_past_a_magic_number() {
    for (off, expected) in [(&[][..], true), (&["hints"], false)] {
        let options = without(off);
        let search = fuzz(&options, 3000, |_| {});
        assert_eq!(reached(&search, "magic", 1), expected);
        assert_eq!(counter(&search, "/hints/won") > 0, expected);
    }
}

#[test]
fn each_allocation_fails_in_turn_until_none_is_left() {
    let (options, mut deepest) = (without(&[]), 0);
    let search = fuzz(&options, 3000, |program| {
        let nths = program.calls.iter().map(|call| call.properties.fail_nth);
        deepest = nths.fold(deepest, u32::max);
    });
    assert!((1..=ALLOCATIONS).all(|nth| reached(&search, "allocate", nth)));
    assert_eq!(deepest, ALLOCATIONS + 1);
}

#[test]
fn a_call_that_defers_work_gets_remote_coverage_far_more_often() {
    let (options, mut counts) = (without(&[]), [(0, 0); 2]);
    let search = fuzz(&options, 5000, |program| {
        for call in &program.calls {
            let (remote, all) = &mut counts[usize::from(call.id == id("defer"))];
            (*remote, *all) = (*remote + u32::from(call.properties.remote), *all + 1);
        }
    });
    let [others, deferring] = counts.map(|(remote, all)| f64::from(remote) / f64::from(all));
    assert!(deferring > 0.25 && others < 0.02, "{deferring} {others}");
    assert!(reached(&search, "defer", 1));
}

#[test]
fn a_mechanism_that_is_off_leaves_no_trace() {
    let count_properties = |off: &[&str]| {
        let (options, mut uses) = (without(off), [0; 3]);
        let search = fuzz(&options, 10_000, |program| {
            for properties in program.calls.iter().map(|call| call.properties) {
                let used = [
                    properties.fail_nth > 0,
                    properties.concurrent,
                    properties.remote,
                ];
                (uses.iter_mut().zip(used)).for_each(|(count, it)| *count += u64::from(it));
            }
        });
        let counts = [
            "/chains/generated",
            "/chains/replayed",
            "/hints/traced",
            "/bursts/tried",
            "/states/tried",
            "/calls_with_good_arguments",
            "/mutators/arguments/uses",
        ]
        .map(|pointer| counter(&search, pointer));
        [&uses[..], &counts].concat()
    };
    let with_all = count_properties(&[]);
    assert!(with_all.iter().all(|&count| count > 0), "{with_all:?}");
    assert_eq!(
        count_properties(&Vec::from_iter(crate::mechanisms())),
        [0; 10]
    );
}

#[test]
fn a_relation_needs_its_cause_confirmed_and_outlives_the_run() {
    let mut found = Vec::new();
    // Each piece of code is new only once, and one experiment may miss what another confirms.
    for seed in 0..4 {
        let mut options = without(&[]);
        options.run.seed = seed;
        let first_run = fuzz(&options, 20_000, |_| {});
        assert!(reached(&first_run, "after_missing", 1));
        // Most of its blocks: one is missed if the few calls that reach it all trace comparisons.
        let missed = Vec::from_iter((0..100).filter(|&it| !reached(&first_run, "warm_up", it)));
        assert!(missed.len() < 50, "{missed:?}");
        let mut second_run = search(&options);
        second_run.take_lessons(&first_run.lessons());
        assert!(counter(&second_run, "/chains/pool") > 0);
        let figures = second_run.figures().search;
        for relation in figures.counters["relations"]["confirmed"]
            .as_array()
            .into_iter()
            .flatten()
        {
            let mut enablers = Vec::<String>::deserialize(&relation["enablers"]).unwrap();
            enablers.sort();
            let call = relation["call"].as_str().unwrap();
            found.push(format!("{} > {call}", enablers.join(" ")));
        }
    }
    // Only the latest few calls are suspects, so a relation may name one of its two enablers.
    found.retain(|it| it != "first > third" && it != "second > third");
    found.sort();
    found.dedup();
    assert_eq!(found, ["arm > fire", "first second > third"]);
}
