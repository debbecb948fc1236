//! Kinds, titles and reports of the ways in which a mutant can go wrong.

use env::execute::{Ending, Snapshot};
use env::fault::Kind::{self, Abort, Crash, Hang};
use env::probes::{Options, Plan, Watch};
use env::recording::Recording;

use crate::feedback_rig::Rig;

/// Each row's inputs reach one bug.
type Bugs<'a> = [(&'a [&'a str], Kind, &'a str)];

const PLAIN_BUGS: &Bugs = &[
    (&["n0", "n900"], Crash, "SIGSEGV in poke, from main"),
    (&["s0", "s4090"], Crash, "SIGSEGV in measure, from main"),
    (&["z0"], Crash, "SIGFPE in divide, from main"),
    (&["j0", "j4242"], Crash, "SIGSEGV in jump, from main"),
    (&["g", "G"], Crash, "SIGSEGV in poke, from main"),
    (&["a1"], Abort, "SIGABRT in insist, from main"),
    (&["t"], Abort, "SIGTRAP in trap, from main"),
    (
        &["r0", "r16", "r48", "r700"],
        Crash,
        "stack overflow in ping",
    ),
    (&["l1", "l50", "l100000"], Hang, "hang in spin"),
];

#[track_caller]
fn finds(rig: &mut Rig, bugs: &Bugs) {
    for (inputs, kind, title) in bugs {
        for input in *inputs {
            let report = rig.report(input);
            assert_eq!(
                (report.kind, &*report.title),
                (*kind, *title),
                "{input}: {}",
                report.text
            );
        }
    }
}

#[track_caller]
fn finds_nothing(rig: &mut Rig, input: &str, status: u8) -> String {
    let outcome = rig.run(input, &Watch::New);
    let report = outcome.observed.fault.map(|it| rig.plan.explain(&it).text);
    assert_eq!(
        (report, outcome.ending),
        (None, Ending::Exit(status)),
        "{input}"
    );
    String::from_utf8(outcome.output).unwrap()
}

#[test]
fn each_bug_has_one_title() {
    for (snapshot, flags) in [(Snapshot::Restore, &[][..]), (Snapshot::Fork, &["-static"])] {
        let mut rig = Rig::with("gcc", flags, snapshot, false);
        finds(&mut rig, PLAIN_BUGS);
        let text = rig.report("n7").text;
        assert!(
            text.contains("a write to 0x7.") && text.contains("misbehave.c:"),
            "{text}"
        );
    }
}

#[test]
fn bugs_of_a_stripped_program_stay_apart() {
    let mut rig = Rig::new("gcc", &["-s"]);
    let mut titles = Vec::new();
    for (inputs, ..) in PLAIN_BUGS.iter().filter(|(inputs, ..)| inputs[0] != "g") {
        let title = rig.report(inputs[0]).title;
        assert!(title.contains(" in misbehave+0x"), "{title}");
        assert!(!titles.contains(&title), "{title}");
        for input in &inputs[1..] {
            assert_eq!(rig.report(input).title, title);
        }
        titles.push(title);
    }
}

#[test]
fn a_smashed_stack_has_one_title_however_much_of_it_is_gone() {
    let mut rig = Rig::new("gcc", &["-fstack-protector-explicit"]);
    finds(
        &mut rig,
        &[(
            &["k9", "k25", "k26", "k200"],
            Abort,
            "stack smashing in smash",
        )],
    );
}

#[test]
fn a_plan_for_faults_reports_no_block_and_still_finds_the_loop_of_a_hang() {
    let mut rig = Rig::new("gcc", &[]);
    let recording = Recording::open(&rig.scene.campaign).unwrap();
    rig.plan = Plan::for_faults(&recording, &Options::default())
        .unwrap()
        .into();
    rig.executor = rig.another_executor();
    assert_eq!(rig.signal("c3", &Watch::New), [0u64; 0]);
    finds(&mut rig, &[(&["l100000"], Hang, "hang in spin")]);
}

#[test]
fn the_key_groups_faults_without_symbols() {
    let mut rig = Rig::new("gcc", &[]);
    let [one, same, other] = ["n0", "n900", "z0"].map(|it| rig.fault(it).key);
    assert!(one == same && one != other);
}

#[test]
fn a_fault_that_the_program_survives_and_an_echoed_report_are_no_findings() {
    let mut rig = Rig::new("gcc", &[]);
    finds_nothing(&mut rig, "m", 3);
    finds_nothing(&mut rig, "e", 0);
}

#[test]
fn address_sanitizer_reports_are_kept_and_symbolised() {
    for compiler in ["gcc", "clang"] {
        let mut rig = Rig::new(compiler, &["-fsanitize=address"]);
        let title = |bug| format!("AddressSanitizer: {bug}");
        finds(
            &mut rig,
            &[
                (
                    &["w10", "w15"],
                    Crash,
                    &title("heap-buffer-overflow WRITE in poke, from main"),
                ),
                (
                    &["W25"],
                    Crash,
                    &title("heap-buffer-overflow WRITE in main"),
                ),
                (&["d"], Crash, &title("double-free in release, from main")),
                (&["j0"], Crash, &title("SEGV in jump, from main")),
                (&["r0", "r700"], Crash, &title("stack-overflow in ping")),
                (&["n0"], Crash, &title("SEGV in poke, from main")),
                (&["a1"], Abort, "SIGABRT in insist, from main"),
            ],
        );
        let text = rig.report("u").text;
        let (used, rest) = text.split_once("freed by thread").expect(&text);
        assert!(used.contains("heap-use-after-free READ in peek"), "{text}");
        assert!(
            rest.contains(" in release ") && rest.contains("misbehave.c:"),
            "{text}"
        );
        finds_nothing(&mut rig, "e", 0);
        finds_nothing(&mut rig, "w9", 0);
    }
}

#[test]
fn the_heap_guard_catches_what_a_plain_run_survives() {
    let bugs: &Bugs = &[
        (&["w16", "w300"], Crash, "heap overflow in poke, from main"),
        (&["p16"], Crash, "heap overflow in peek, from main"),
        (
            &["w10", "w15", "w-1"],
            Crash,
            "heap overflow of a block allocated in obtain, from main",
        ),
        (&["u"], Crash, "use after free in peek, from main"),
        (
            &["W28"],
            Crash,
            "heap overflow of a block from before the first change",
        ),
        (
            &["U"],
            Crash,
            "use after free of a block freed in release, from main",
        ),
        (&["P"], Crash, "use after free in peek, from main"),
        (&["d", "D"], Crash, "double free in release, from main"),
    ];
    let mut plain = Rig::new("gcc", &[]);
    for input in ["w16", "p16", "w10", "u"] {
        finds_nothing(&mut plain, input, 0);
    }
    for snapshot in [Snapshot::Restore, Snapshot::Fork] {
        let mut rig = Rig::with("gcc", &[], snapshot, true);
        finds(&mut rig, bugs);
        let text = rig.report("u").text;
        let (allocated, freed) = text.split_once("was freed here").expect(&text);
        assert!(
            allocated.contains(" in obtain ") && freed.contains(" in release "),
            "{text}"
        );
        for input in ["w9", "W24", "hello"] {
            finds_nothing(&mut rig, input, 0);
        }
        let large = rig.run("x600000000", &Watch::New);
        assert_eq!((large.ending, large.observed.fault), (Ending::Memory, None));
        // The second holds more blocks than can be guarded.
        for input in ["b3", "b21000"] {
            assert_eq!(finds_nothing(&mut rig, input, 0), "kept\ndone\n");
        }
        rig.executor.advance_to(u64::MAX, &Watch::New).unwrap();
    }
}
