//! The search gets past what a program compares, and changes what the program was started with.

use std::collections::BTreeSet;

use crate::fuzz_harness::ROUNDS;
use crate::harness::{Scene, run};

/// The function that each finding's title names.
fn functions(scene: &Scene) -> BTreeSet<String> {
    let findings = scene.json("findings");
    let titles = (findings.as_array().unwrap().iter()).map(|it| it["title"].as_str().unwrap());
    let function = |title: &str| title.split([' ', ',']).nth(2).unwrap().to_owned();
    titles.map(function).collect()
}

#[test]
fn bugs_behind_computed_values_checksums_lengths_and_offsets_are_found() {
    let planted = [
        "added_value",
        "byte_loop",
        "computed_word",
        "far_index",
        "inner_sum",
        "long_record",
        "swapped_value",
        "switch_case",
        "wide_value",
        "written_value",
    ];
    for (level, snapshot) in [("-O0", "restore"), ("-O2", "restore"), ("-O1", "fork")] {
        let scene = Scene::new();
        let program = scene.compile("planted_archive", &[level]);
        scene.write("archive", run(&mut scene.command(&program)).code(0).bytes);
        scene.record(&[&program, "archive"]).code(0);
        // Forked mutants are slow, so they need only show that they are observed too.
        let (execs, enough) = match snapshot {
            "fork" => ("3000", 3),
            _ => ("25000", planted.len()),
        };
        let finds_enough = |seed: u32| {
            let seed = seed.to_string();
            let flags = [
                "--max-execs",
                execs,
                "--seed",
                &seed,
                "--snapshot",
                snapshot,
            ];
            scene.fuzz(&[&flags[..], &["--jobs", "1"]].concat()).code(0);
            functions(&scene).len() >= enough
        };
        assert!(
            (1..=ROUNDS).any(finds_enough),
            "{level}: {:?}",
            functions(&scene)
        );
        assert!(functions(&scene).iter().all(|it| planted.contains(&&**it)));
        assert_eq!(scene.figure("/run/env/unconfirmed"), 0);
    }
}

#[test]
fn going_round_a_loop_once_more_is_progress() {
    // A campaign whose first step came in a long input can take ten times as long as most. So
    // several short ones are surer than a long one.
    let mut seeds = 1..;
    let campaigns =
        (0..12).map(|_| Scene::planted("rounds", &["steps"], &[("steps", "................")]));
    let mut finders =
        campaigns.filter(|it| seeds.by_ref().take(15).any(|seed| it.meets_one(seed, &[])));
    let scene = finders.next().expect("no campaign took twelve steps");
    let found = scene.only_finding("crash", "walk");
    scene.recurs(&found, 1);
}

#[test]
fn arguments_and_variables_change_only_when_they_are_named() {
    let record = || {
        let scene = Scene::new();
        let program = scene.compile("planted_options", &[]);
        let mut recorder = scene.recorder(&[], &[&program, "input", "--mode=safe"]);
        run(recorder.env("LEVEL", "7")).code(0);
        scene
    };
    let scene = record();
    for only in [&[][..], &["--only", "*"]] {
        let fuzzed = scene.fuzz(&[&["--max-execs", "2000", "--fail-on-finding"], only].concat());
        assert!(
            fuzzed
                .code(0)
                .stderr
                .contains("changing 1 message of input")
        );
    }
    for (only, function, changed) in [
        ("arg:2", "take_mode", "careless"),
        ("env:LEV*", "take_level", "41234"),
    ] {
        let scene = record();
        let found = scene.find("crash", function, &["--only", only]);
        assert!(found.file("patch.txt").contains(changed));
        scene.recurs(&found, 1);
    }
}
