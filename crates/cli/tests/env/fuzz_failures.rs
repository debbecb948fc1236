//! Panics, reports, statuses and output as findings, and what `--fail-on-finding` proves.

use std::fs;
use std::path::Path;

use env::execute::Snapshot;
use env::probes::Watch;
use env::sources::Direction;
use patch::Step;

use crate::feedback_rig::build;
use crate::harness::{Scene, run};
use crate::mutants::{Subject, edit, order};

/// What each runtime prints, as input for a program to echo.
const LOOKALIKE: &str = "x\nthread 'main' panicked at a.rs:1:1:\npanic: no\n\ngoroutine 1 [running]:\n\
                         a.c:1:1: runtime error: signed integer overflow\n";

/// Builds one of `programs/` with a compiler that the user's settings may choose.
fn compile(scene: &Scene, compiler: &[&str], file: &str) -> String {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/env/programs");
    let program = scene.path("panics");
    let mut command = std::process::Command::new(compiler[0]);
    command.args(&compiler[1..]).arg("-o").arg(&program);
    run(command.arg(source.join(file))).code(0);
    program.into_os_string().into_string().unwrap()
}

fn recorded(scene: &Scene, command: &[&str]) -> Subject {
    scene.record(command).code(0).checked();
    Subject::of(scene)
}

fn titles_of(subject: &Subject, patch: patch::Patch) -> Vec<String> {
    let mut executor = subject.executor(Snapshot::Restore);
    // The second run shows that the first has left the alarms as they were.
    let outcomes = executor.run(&[patch.clone(), patch], &Watch::New).unwrap();
    let faults = outcomes[1].observed.faults().filter(|it| !it.is_sequel);
    Vec::from_iter(faults.map(|it| subject.settings.plan.explain(it).title))
}

fn titles(subject: &Subject, input: &str) -> Vec<String> {
    titles_of(subject, order(subject, input))
}

fn stored_titles(scene: &Scene) -> Vec<String> {
    let findings = scene.json("findings");
    let titles = findings.as_array().unwrap().iter().map(|it| &it["title"]);
    let mut titles = Vec::from_iter(titles.map(|it| it.as_str().unwrap().to_owned()));
    titles.sort();
    titles
}

#[test]
fn a_rust_panic_is_one_finding_however_the_program_was_built() {
    for (flags, title) in [
        ("-g", "panic in panics::pick, from panics::main"),
        (
            "-O -Cpanic=abort",
            "panic in panics::pick, from panics::main",
        ),
        ("-O -Cstrip=symbols", "/panics.rs:8:5"),
    ] {
        let scene = Scene::new();
        let rustc = Vec::from_iter(
            ["rustc", "--edition=2021"]
                .into_iter()
                .chain(flags.split(' ')),
        );
        let subject = recorded(&scene, &[&compile(&scene, &rustc, "panics.rs")]);
        let found = titles(&subject, "i");
        assert!(
            matches!(&found[..], [only] if only.ends_with(title)),
            "{flags}: {found:?}"
        );
        for in_thread_or_silent in ["j", "q"] {
            let found = titles(&subject, in_thread_or_silent);
            assert!(
                matches!(&found[..], [only] if only.starts_with("panic ")),
                "{flags}: {found:?}"
            );
        }
        assert_eq!(titles(&subject, LOOKALIKE), [""; 0], "{flags}");
        let log = subject.message(Direction::Out, "a long log");
        let closed = edit(log, &[Step::Error(libc::EPIPE), Step::Recorded]);
        assert_eq!(titles_of(&subject, closed), [""; 0], "{flags}");
    }
}

#[test]
fn a_panic_of_the_recording_itself_hides_no_other() {
    let scene = Scene::new();
    let program = compile(&scene, &["rustc", "--edition=2021", "-g"], "panics.rs");
    let found = titles(&recorded(&scene, &[&program, "always"]), "i");
    assert_eq!(
        found,
        [
            "panic in panics::always",
            "panic in panics::pick, from panics::main"
        ]
    );
}

#[test]
fn gos_panics_and_fatal_errors_are_titled_by_the_programs_functions() {
    for flags in ["-ldflags=", "-ldflags=-s -w"] {
        let scene = Scene::new();
        let subject = recorded(
            &scene,
            &[&compile(&scene, &["go", "build", flags], "panics.go")],
        );
        assert!(subject.settings.plan.blocks() > 1000, "{flags}");
        for (input, expected) in [
            ("i", &["panic in main.pick, from main.main"][..]),
            ("n", &["panic in main.follow, from main.main"]),
            ("g", &["panic in main.pick, from main.main.func1"]),
            ("u", &["fatal error in main.unlock, from main.main"]),
            ("r", &[]),
            (LOOKALIKE, &[]),
        ] {
            assert_eq!(titles(&subject, input), expected, "{flags}: {input}");
        }
    }
}

const OVERFLOW: &str = "UndefinedBehaviorSanitizer: signed-integer-overflow in add, from main";

fn undefined(compiler: &str, flags: &[&str], args: &[&str]) -> (Scene, Subject) {
    let scene = Scene::new();
    let program = build(&scene, compiler, "undefined", flags);
    let subject = recorded(&scene, &[&[program.to_str().unwrap()], args].concat());
    (scene, subject)
}

#[test]
fn ubsan_reports_are_findings_whether_fatal_or_not() {
    for compiler in ["gcc", "clang"] {
        for recovery in ["-fsanitize-recover=all", "-fno-sanitize-recover=all"] {
            let (_scene, subject) = undefined(compiler, &["-fsanitize=undefined", recovery], &[]);
            assert_eq!(titles(&subject, "a"), [OVERFLOW], "{compiler} {recovery}");
            assert_eq!(
                titles(&subject, LOOKALIKE),
                [""; 0],
                "{compiler} {recovery}"
            );
        }
    }
}

#[test]
fn a_report_of_the_recording_itself_is_a_finding_and_hides_no_other() {
    let (scene, _) = undefined("gcc", &["-fsanitize=undefined"], &["shift"]);
    let shift = "UndefinedBehaviorSanitizer: shift-exponent in shift, from main";
    let finds_both = |_| {
        let flags = [
            "--max-execs",
            "2000",
            "--only",
            "stdin",
            "--fail-on-finding",
        ];
        scene.fuzz(&flags).code(3);
        stored_titles(&scene) == [shift, OVERFLOW]
    };
    assert!((0..30).any(finds_both), "{:?}", stored_titles(&scene));
    for finding in scene.json("findings").as_array().unwrap() {
        let id = finding["id"].as_str().unwrap();
        scene.on_campaign("repro", &[id]).code(0).prints("10 of 10");
    }
}

#[test]
fn an_address_sanitizer_that_goes_on_hides_no_later_report() {
    let scene = Scene::new();
    let flags = ["-fsanitize=address", "-fsanitize-recover=address"];
    let program = build(&scene, "gcc", "undefined", &flags);
    let mut recorder = scene.recorder(&[], &[program.to_str().unwrap(), "peek"]);
    run(recorder.env("ASAN_OPTIONS", "halt_on_error=0:detect_leaks=0")).code(0);
    let expected = ["READ in peek", "WRITE in poke"]
        .map(|it| format!("AddressSanitizer: heap-buffer-overflow {it}, from main"));
    assert_eq!(titles(&Subject::of(&scene), "p"), expected);
}

#[test]
fn a_chosen_status_is_a_finding_that_a_peer_can_replay() {
    let mut scene = Scene::planted("easy", &["just exit"], &[]);
    let url = format!("file://{}", scene.path("storage").display());
    scene
        .fuzz(&["--max-execs", "300", "--fail-on-finding"])
        .code(0);
    let settings = scene.path("settings.toml");
    fs::write(&settings, "finding_on_exit = [7, 1]").unwrap();
    let flags = ["--config-file", settings.to_str().unwrap(), "--sync", &url];
    let found = scene.find("exit", "exit with status 1", &flags);
    scene.repro(&found).code(0).prints("10 of 10");

    let first = scene.campaign.clone();
    crate::fuzz_fleet::copy_recording(&mut scene, &first, "peer");
    scene.on_campaign("corpus import", &[&url]).code(0);
    scene.recurs(&found, 1);
}

#[test]
fn chosen_output_is_a_finding_that_is_titled_by_its_traceback() {
    let scene = Scene::new();
    let script = "import os\ndef check(text):\n    print('log' * 3000, flush=True)\n    \
                  {b'h': 1}[text[:1]]\ncheck(os.read(0, 64))\n";
    scene.write("a.py", script);
    scene.record(&["python3", "-IS", "a.py"]).code(0);
    scene
        .fuzz(&["--finding-on-output", "("])
        .code(2)
        .says("unclosed group");
    let flags = ["--only", "stdin", "--finding-on-output", "^KeyError"];
    let found = scene.find("output", "KeyError in check, from <module>", &flags);
    scene.recurs(&found, 1);
    scene.repro(&found).code(0).prints("10 of 10");
}

#[test]
fn chosen_output_is_seen_in_what_sendfile_copies() {
    let scene = Scene::new();
    let script = "import os\npage = os.open('page', 0)\nos.read(page, 64)\n\
                  if os.read(0, 1) != b'h': os.sendfile(1, page, 0, 64)\n";
    scene.write("a.py", script);
    scene.write("page", "LOST its way\n");
    scene.record(&["python3", "-IS", "a.py"]).code(0);
    let flags = ["--only", "stdin", "--finding-on-output", "^LOST"];
    let found = scene.find("output", "output matches /^LOST/", &flags);
    assert!(found.file("report.txt").contains("LOST its way"));
}

#[test]
fn two_bugs_in_one_function_are_two_findings_in_every_run() {
    let (scene, _) = Scene::recorded("twins");
    for _ in 0..3 {
        scene
            .fuzz(&["--max-execs", "1500", "--only", "stdin"])
            .code(0);
        let found = stored_titles(&scene);
        let [first, second] = &found[..] else {
            panic!("{found:?}");
        };
        assert_eq!(first, "SIGSEGV in parse, from main");
        assert!(
            second.starts_with("SIGSEGV in parse, from main, at twins.c:"),
            "{second}"
        );
    }
    for finding in scene.json("findings").as_array().unwrap() {
        scene.replay(&[finding["id"].as_str().unwrap()]).code(0);
    }
}

#[test]
fn a_check_passes_only_if_mutants_ran_and_no_finding_is_open() {
    let scene = Scene::configured();
    let check = |executions| scene.fuzz(&["--max-execs", executions, "--fail-on-finding"]);
    check("0").code(1).says("no mutant ran");
    let found = scene.find("crash", "start_legacy_pool", &[]);
    check("0").code(3).says("start_legacy_pool");
    found.set_data("harmless");
    check("1").code(0);
    let patch = Path::new(found.json["path"].as_str().unwrap()).join("patch.txt");
    fs::write(patch, "damaged").unwrap();
    check("1")
        .code(1)
        .says("a stored finding could not be checked");
}
