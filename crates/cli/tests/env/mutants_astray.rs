//! What a mutant's calls get once it has left the recording.

use env::execute::{Ending, Snapshot};
use env::probes::Watch;
use env::sources::Direction;
use patch::Step::{Error, Recorded, Short};
use patch::{Patch, Step};

use crate::harness::Scene;
use crate::mutants::{BOTH_WAYS, Subject, data, edit, text};

/// Runs each patch, and requires its output and an exit with status zero.
#[track_caller]
fn prints(subject: &Subject, cases: &[(Patch, &str)]) {
    let patches: Vec<_> = cases.iter().map(|(patch, _)| patch.clone()).collect();
    for ((patch, output), outcome) in cases.iter().zip(subject.run(&patches)) {
        assert_eq!(
            (&*text(&outcome), outcome.ending),
            (*output, Ending::Exit(0)),
            "{patch:?}"
        );
    }
}

#[test]
fn a_patch_that_changes_nothing_behaves_as_the_recording() {
    let names = [
        "clocks",
        "connection",
        "datagrams",
        "files",
        "fork",
        "handled_fault",
        "interrupted",
        "mappings",
        "passed_descriptor",
        "randomness",
        "readiness",
        "requests",
        "signals",
        "threads",
        "vectors",
    ];
    for name in names {
        let subject = Subject::of(&Scene::recorded(name).0);
        let script = &subject.script;
        let own = script
            .messages()
            .iter()
            .filter(|it| it.branchable && !it.library);
        // Of a datagram that was cut short, the recording holds only the start.
        let whole = own.filter(|it| !it.datagram || it.direction == Direction::Out);
        let unchanged = whole.take(8).map(|message| match message.direction {
            Direction::In => edit(
                message.number,
                &[Step::Data(script.bytes(message).to_vec())],
            ),
            Direction::Out => edit(message.number, &[Recorded]),
        });
        let patches: Vec<_> = [Patch::new(1, 0)].into_iter().chain(unchanged).collect();
        let outcomes = subject
            .executor(Snapshot::Restore)
            .run(&patches, &Watch::New)
            .unwrap();
        assert_eq!(outcomes[0].ending, Ending::Exit(0), "{name}");
        for (patch, outcome) in patches.iter().zip(outcomes) {
            assert_eq!(outcome.strayed, None, "{name} at {}", patch.branch);
            assert!(matches!(
                outcome.ending,
                Ending::Exit(0) | Ending::Depth | Ending::Calls
            ));
        }
    }
}

#[test]
fn waits_answer_from_what_is_left() {
    for way in ["poll", "select", "epoll"] {
        let subject = Subject::recorded(&Scene::new(), "dialogue", &[], &[way]);
        let second = |steps: &[Step]| subject.replacing("two", steps);
        let echo = |steps: &[Step]| edit(subject.message(Direction::Out, "two"), steps);
        let mut both = subject.replacing("one", &[data("1")]);
        both.edits
            .extend(subject.replacing("six", &[data("66")]).edits);
        prints(
            &subject,
            &[
                (second(&[Recorded]), "two:3;six:3;-1"),
                (second(&[]), "six:3;-1"),
                (second(&[data("a"), Recorded]), "a:1;two:3;six:3;-1"),
                (second(&[data("0123456789")]), "01234567:8;89:2;six:3;-1"),
                (
                    second(&[Short(1), Short(1), Recorded]),
                    "t:1;w:1;o:1;six:3;-1",
                ),
                (second(&[Error(5), Recorded]), "error 5;two:3;six:3;-1"),
                (second(&[Error(11), Recorded]), "two:3;six:3;-1"),
                (echo(&[Short(2), Recorded]), "tw:2;six:3;-1"),
                (echo(&[Error(104), Recorded]), ":-1;six:3;-1"),
                (both, "1:1;two:3;66:2;-1"),
            ],
        );
        let outcome = subject.run(&[second(&[data("!")])]).remove(0);
        assert_eq!((&*text(&outcome), outcome.ending), ("six:3;", Ending::Idle));
        assert!(outcome.strayed.is_some());
        // EPIPE comes with SIGPIPE, which this program does not handle.
        let broken = subject.run(&[echo(&[Error(32), Recorded])]).remove(0);
        assert_eq!(broken.ending, Ending::Exit(128 + 13));
    }
}

#[test]
fn only_a_program_that_could_be_interrupted_gets_eintr() {
    for (handler, printed) in [
        ("none", "read\n"),
        ("restarting", "read\n"),
        ("plain", "failed\n"),
    ] {
        let scene = Scene::new();
        let subject = Subject::recorded(&scene, "handling", &[], &[handler]);
        let patch = subject.replacing("hello", &[Error(libc::EINTR), Recorded]);
        prints(&subject, &[(patch, printed)]);
    }
}

#[test]
fn a_forked_process_is_mutated_alone() {
    let scene = Scene::new();
    Subject::recorded(&scene, "dialogue", &[], &["poll"]);
    let client = Subject::of_process(&scene, 2);
    let patches = [data("TWO"), data("2")].map(|step| Patch {
        process: 2,
        ..client.replacing("two", &[step])
    });
    let outcomes = client.run(&patches);
    assert_eq!(
        (&*text(&outcomes[0]), &outcomes[0].ending),
        ("six", &Ending::Exit(0))
    );
    assert_eq!(outcomes[1].ending, Ending::Exit(99));
}

#[test]
fn files_are_read_by_position_and_through_mappings() {
    let scene = Scene::new();
    scene.write("input", "1");
    scene.write("pages", "aaaabbbbcccc");
    let subject = Subject::recorded(&scene, "pages", &[], &[]);
    let order = |text| subject.replacing("1", &[data(text)]);
    prints(
        &subject,
        &[
            (order("0"), "[aaaa]aaaabbbbcccc"),
            (order("2"), "[cccc]aaaabbbbcccc"),
            (order("3"), "[]aaaabbbbcccc"),
            (order("2w"), "XY[cXYc]aaaabbbbcXYc"),
            (order("2o"), "1 4[cccc]aaaabbbbcccc"),
            (subject.replacing("bbbb", &[data("BB")]), "[BB]aaaabbbbcccc"),
            (
                subject.replacing("aaaa", &[data("mapped bytes")]),
                "mapped bytes",
            ),
        ],
    );
}

#[test]
fn a_loop_skip_does_not_wipe_out_a_mutation() {
    let scene = Scene::new();
    let subject = Subject::recorded(&scene, "patient", &[], &[]);
    scene.replay(&["--trace"]).says("leap to");
    let patch = subject.replacing("hello", &[data("changed")]);
    for way in BOTH_WAYS {
        let outcomes = subject
            .executor(way)
            .run(&[patch.clone(), patch.clone()], &Watch::New);
        for outcome in outcomes.unwrap() {
            assert_eq!(
                (&*text(&outcome), outcome.ending),
                ("changed", Ending::Exit(0))
            );
        }
    }
}

#[test]
fn the_base_replay_crosses_an_execve_and_goes_back() {
    let scene = Scene::new();
    scene.write("first", "early\n");
    scene
        .record(&["sh", "-c", "read word <first; echo $word; exec cat input"])
        .code(0);
    let subject = Subject::of(&scene);
    let late = subject.replacing("hello", &[data("late")]);
    let early = subject.replacing("e", &[data("n")]);
    let outcomes = subject.run(&[early.clone(), late, early]);
    let seen: Vec<_> = outcomes
        .iter()
        .map(|it| (text(it), it.ending.clone()))
        .collect();
    let executed = ("narly\n".to_owned(), Ending::Executed);
    assert_eq!(
        seen,
        [
            executed.clone(),
            ("late".to_owned(), Ending::Exit(0)),
            executed
        ]
    );
    let met = subject
        .executor(Snapshot::Restore)
        .advance_to(u64::MAX, &Watch::All)
        .unwrap();
    assert!(!met.signal.is_empty());
}
