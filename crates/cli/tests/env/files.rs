//! A mutant's file has one content and one size, and both can differ from the recorded ones.

use std::os::unix::fs::symlink;

use env::execute::Ending;
use env::sources::Direction;
use patch::Patch;

use crate::harness::Scene;
use crate::mutants::{Subject, text};

const RECORDED: &str = "mode = calm\n";
const SIZING_WAYS: [&str; 6] = ["fstat", "stat", "statx", "ftell", "fionread", "mmap"];
const OTHER_WAYS: [&str; 9] = [
    "stdio", "read", "pieces", "pread", "readv", "absolute", "symlink", "copy", "shared",
];
const CAVEAT: &str = "input changes while it is read";

fn loader(words: &[&str], input: &str) -> Scene {
    let scene = Scene::new();
    scene.write("input", input);
    symlink("input", scene.path("work/link")).unwrap();
    let program = scene.compile("planted_loader", &[]);
    scene.record(&[&[&*program], words].concat()).code(0);
    scene
}

fn splicing(subject: &Subject, splice: &str) -> Patch {
    let first = subject.message(Direction::In, &RECORDED[..4]);
    let head = format!("trapline patch 2\nprocess 1\nbranch {first}\ncontent {first}");
    format!("{head}\nreplace {splice}").parse().unwrap()
}

#[test]
fn every_way_of_reading_a_file_gives_the_patched_content() {
    let all = [&SIZING_WAYS[..], &OTHER_WAYS, &["print"]].concat();
    for words in [&all[..], &["stdin", "rewind", "print"]] {
        let mut subject = Subject::of(&loader(words, RECORDED));
        subject.settings.output = 64 << 10;
        let splices = [r#"7 4 "wild""#, r#"4 7 """#, r#"11 0 5000*"m""#];
        let outcomes = subject.run(&splices.map(|it| splicing(&subject, it)));
        let long = format!("5012 mode = calm{}\n", "m".repeat(5000));
        let printed = ["12 mode = wild\n", "5 mode\n", &long];
        for (outcome, printed) in outcomes.iter().zip(printed) {
            assert_eq!(outcome.ending, Ending::Exit(0));
            assert!(text(outcome).ends_with(printed), "{}", text(outcome));
        }
    }
}

#[test]
fn a_program_that_is_right_for_every_unchanging_file_has_no_finding() {
    let mut all = [&OTHER_WAYS[..], &SIZING_WAYS].concat();
    for _ in 0..2 {
        let flags = ["--max-execs", "2000", "--seed", "1", "--fail-on-finding"];
        loader(&all, RECORDED).fuzz(&flags).code(0);
        all = vec!["stdin"];
    }
}

#[test]
fn a_file_grows_however_its_size_is_asked_for() {
    for way in SIZING_WAYS {
        loader(&[way, "long"], RECORDED).find("crash", "overflow", &[]);
    }
}

#[test]
fn mutants_start_after_the_status_that_stdio_asks_for_and_before_any_other() {
    for flags in [&[][..], &["-static"]] {
        let calls = |words: &[&str]| {
            let scene = Scene::new();
            scene.write("input", RECORDED);
            let subject = Subject::recorded(&scene, "planted_loader", flags, words);
            let outcome = subject.run(&[splicing(&subject, r#"11 0 "er""#)]).remove(0);
            assert_eq!(outcome.ending, Ending::Exit(0));
            outcome.calls
        };
        // Two reads; the status and one read.
        assert_eq!([calls(&["stdio"]), calls(&["fstat"])], [2, 2]);
    }
    loader(&["stdio", "long"], RECORDED).find("crash", "overflow", &[]);
}

#[test]
fn a_mapped_file_shrinks() {
    let scene = loader(&["mmap", "short"], RECORDED);
    let found = scene.find("crash", "overflow", &[]);
    scene
        .repro(&found)
        .code(0)
        .prints("input: the file (12 bytes, now 3)");
}

#[test]
fn a_page_past_the_end_of_a_mapped_file_raises_sigbus() {
    let subject = Subject::of(&loader(&["unsized"], RECORDED));
    let outcomes = subject.run(&[r#"0 12 """#, r#"1 11 """#].map(|it| splicing(&subject, it)));
    assert_eq!(outcomes[0].ending, Ending::Signal(libc::SIGBUS as u32));
    assert_eq!(outcomes[1].ending, Ending::Exit(0));
}

#[test]
fn bytes_past_the_first_mebibyte_are_mutated_by_small_patches() {
    for way in ["read", "mmap"] {
        let scene = loader(&[way, "changed"], &"A".repeat(2_000_000));
        let found = scene.find("crash", "overflow", &[]);
        assert!(found.file("patch.txt").len() < 100_000);
        scene.recurs(&found, 1);
    }
}

#[test]
fn a_file_changes_while_it_is_read_only_on_request_and_the_finding_says_so() {
    let scene = loader(&["read", "pread"], RECORDED);
    let found = scene.find("abort", "disagree", &["--changing-files"]);
    assert!(found.file("report.txt").contains(CAVEAT));
    scene.repro(&found).code(0).prints(CAVEAT);
    scene.replay(&[&found.id]).code(0).says(CAVEAT);
    let check = ["--max-execs", "100", "--fail-on-finding"];
    scene.fuzz(&check).code(3);
    scene
        .fuzz(&[&check[..], &["--forget", "changing-files"]].concat())
        .code(0);
}

#[test]
fn a_patch_of_format_1_still_changes_one_read_and_shrinks_to_one_content_if_it_can() {
    let scene = loader(&["read", "long"], RECORDED);
    let found = scene.find("crash", "overflow", &[]);
    found.set_data(&"x".repeat(200));
    scene.replay(&[&found.id]).code(0).says(CAVEAT);
    scene
        .repro(&found)
        .code(0)
        .prints("input: the file (12 bytes, now 101)");
    assert!(!found.file("changes-shrunk.txt").contains(CAVEAT));

    // There the size that was asked for before the read stays as recorded.
    let subject = Subject::of(&loader(&["fstat", "print"], RECORDED));
    let longer = subject.replacing("mode", &[crate::mutants::data("mode = wilder\n")]);
    assert_eq!(text(&subject.run(&[longer])[0]), "12 mode = wilde");
}
