//! Coverage, as the search gets it.

use env::execute::{Ending, Snapshot};
use env::probes::{self, Options, Plan, Watch};
use env::recording::Recording;

use crate::feedback_rig::{Rig, build};
use crate::harness::{Scene, run};

#[test]
fn a_block_of_a_stripped_program_is_reported_once_until_it_is_revived() {
    for snapshot in [Snapshot::Restore, Snapshot::Fork] {
        let mut rig = Rig::with("gcc", &["-s"], snapshot, false);
        let baseline = rig.executor.advance_to(u64::MAX, &Watch::New).unwrap();
        assert!(!baseline.signal.is_empty());
        assert_eq!(rig.signal("hello", &Watch::New), [0u64; 0]);

        let new = rig.signal("c3", &Watch::New);
        assert!(!new.is_empty() && new.iter().all(|it| probes::is_block(*it)));
        assert_eq!(rig.plan.covered(), baseline.signal.len() + new.len());
        assert_eq!(rig.signal("c4", &Watch::New), [0u64; 0]);
        rig.executor = rig.another_executor();
        assert_eq!(rig.signal("c4", &Watch::New), [0u64; 0]);

        let chosen = Watch::These(new.clone());
        for _ in 0..2 {
            assert_eq!(rig.signal("c3", &chosen), new);
            assert_eq!(rig.signal("hello", &chosen), [0u64; 0]);
        }
        assert_eq!(rig.signal("c3", &Watch::New), [0u64; 0]);
        let whole = rig.signal("c3", &Watch::All);
        assert!(whole.len() > new.len() && new.iter().all(|it| whole.contains(it)));
        assert_eq!(rig.signal("c3", &Watch::All), whole);

        rig.plan.revive(&new[..1]);
        assert_eq!(rig.signal("c3", &Watch::New), new[..1]);
    }
}

#[test]
fn a_location_names_its_file_and_address_whatever_is_covered() {
    let mut rig = Rig::new("gcc", &[]);
    let symbols = run(rig.scene.command("nm").arg(&rig.program))
        .code(0)
        .stdout;
    let line = symbols
        .lines()
        .find(|line| line.ends_with(" toil"))
        .unwrap();
    let toil = u64::from_str_radix(&line[..16], 16).unwrap();
    let recording = Recording::open(&rig.scene.campaign).unwrap();
    let with_libc = Options {
        libraries: vec!["libc.so*".to_owned()],
        ..Options::default()
    };
    let other = Plan::new(&recording, &with_libc).unwrap();
    assert!(other.blocks() > rig.plan.blocks() + 10_000);
    for (input, reaches) in [("c1", true), ("hello", false)] {
        let signal = rig.signal(input, &Watch::All);
        let mut places = signal.iter().map(|it| other.locations().place(*it as u32));
        assert_eq!(places.any(|it| it == Some((&rig.program, toil))), reaches);
    }
}

#[test]
fn libraries_are_covered_unless_they_are_runtimes_or_others_are_named() {
    let scene = Scene::new();
    scene.record(&["jq", "-n", "1"]).code(0);
    let recording = Recording::open(&scene.campaign).unwrap();
    let summary = |patterns: &[&str]| {
        let options = Options {
            libraries: patterns.iter().map(|it| it.to_string()).collect(),
            ..Options::default()
        };
        Plan::new(&recording, &options).map(|plan| plan.summary())
    };
    let default = summary(&[]).unwrap();
    assert!(
        default.contains("libjq") && !default.contains("libc."),
        "{default}"
    );
    let named = summary(&["onig"]).unwrap();
    assert!(
        named.contains("in jq, libonig") && !named.contains("libjq"),
        "{named}"
    );
    let error = summary(&["libnone"]).unwrap_err();
    assert!(
        error.is_bad_input() && error.to_string().contains("libjq"),
        "{error}"
    );
}

#[test]
fn instrumented_builds_give_edges_with_buckets() {
    let helper = Scene::new();
    let callback = build(&helper, "gcc", "trace_pc", &["-c"]);
    let callback = callback.to_str().unwrap();
    for (compiler, flags) in [
        ("afl-clang-fast", &["-s"][..]),
        ("afl-gcc", &["-s"]),
        ("clang", &["-fsanitize-coverage=trace-pc-guard"]),
        ("clang", &["-fsanitize-coverage=inline-8bit-counters"]),
        ("gcc", &["-fsanitize-coverage=trace-pc", callback]),
    ] {
        let mut rig = Rig::new(compiler, flags);
        assert!(rig.plan.has_edges(), "{compiler} {flags:?}");
        let mut is_new = |input| !rig.signal(input, &Watch::New).is_empty();
        // The loop's count has a bucket from 32 to 127, and unrolling leaves these in step.
        let new = ["c65", "c65", "c97", "c17"].map(&mut is_new);
        assert_eq!(new, [true, false, false, true], "{compiler} {flags:?}");
        let signal = rig.signal("c65", &Watch::All);
        assert!(
            signal.iter().any(|it| it >> 32 == 7),
            "{compiler} {flags:?}"
        );
        let outcome = rig.run("hello", &Watch::New);
        assert_eq!(outcome.ending, Ending::Exit(0), "{compiler} {flags:?}");
        rig.executor.advance_to(u64::MAX, &Watch::New).unwrap();
    }
}

#[test]
fn the_hash_at_each_call_shows_where_two_runs_part() {
    let mut rig = Rig::new("gcc", &[]);
    let [first, again, other] =
        ["hello", "hello", "c3"].map(|input| rig.run(input, &Watch::Trace).observed.calls);
    assert!(!first.is_empty());
    assert_eq!(probes::divergence(&first, &again), None);
    let parting = probes::divergence(&first, &other).unwrap();
    assert!(parting.contains("call 1: they reach"), "{parting}");
    assert_eq!(first.last(), other.last());
}
