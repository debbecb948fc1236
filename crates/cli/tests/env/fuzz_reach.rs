//! A run reaches all of a program's input and the code that uses it, or says what it leaves out.

use std::fs;
use std::os::unix::fs::symlink;

use crate::harness::Scene;

/// The line in which a run names the sources that it changes.
fn changed(scene: &Scene, args: &[&str]) -> String {
    let fuzzed = scene.fuzz(&[&["--max-execs", "1"], args].concat()).code(0);
    assert!(!fuzzed.stderr.contains("names no source"), "{fuzzed:?}");
    let mut lines = fuzzed.stderr.lines();
    lines.find(|it| it.starts_with("changing")).unwrap().into()
}

#[test]
fn a_source_is_chosen_however_its_path_is_spelled() {
    for is_absolute in [false, true] {
        let scene = Scene::new();
        scene.write("other", "text");
        symlink("other", scene.path("work/link")).unwrap();
        let whole = scene.path("work/other").to_str().unwrap().to_owned();
        let opened = if is_absolute { &whole } else { "other" };
        let program = scene.compile("opens", &[&format!("-DFILES=\"input\",{opened:?}")]);
        scene.record(&[&program]).code(0);
        for word in ["other", "./other", "../work/other", "link", "oth*", &whole] {
            let rest = changed(&scene, &["--ignore", word, "--forget", "only"]);
            assert!(rest.ends_with(" of input"), "{word}: {rest}");
            let only = changed(&scene, &["--only", word, "--forget", "ignore"]);
            assert!(only.ends_with("other") && !only.contains("input"), "{only}");
        }
    }
}

#[test]
fn system_data_that_an_input_names_is_input() {
    let (data, setting) = ("/usr/share/common-licenses/BSD", "/etc/passwd");
    for (name, text, expected) in [
        ("app.conf", format!("a = \"{data}\";\n"), [true, false]),
        ("app.conf", format!("{data}\nsource {setting}"), [true; 2]),
        ("app.conf", format!("#!{data}\n{setting}.old"), [false; 2]),
        ("a.sh", format!(". {data}\nsource {setting}\n"), [false; 2]),
    ] {
        let scene = Scene::new();
        scene.write(name, &text);
        let program = scene.compile("indirect", &[&format!("-DFILES={data:?},{setting:?}")]);
        scene.record(&[&program, name]).code(0);
        let line = changed(&scene, &[]);
        assert_eq!(
            [data, setting].map(|it| line.contains(it)),
            expected,
            "{text}"
        );
    }
}

#[test]
fn a_run_counts_the_sources_that_it_leaves_alone() {
    let scene = Scene::new();
    let files = r#"-DFILES="input","/etc/passwd","/proc/version""#;
    let program = scene.compile("opens", &[files, "-static"]);
    scene.record(&[&program]).code(0);
    let fuzzed = scene.fuzz(&["--max-execs", "1"]).code(0);
    fuzzed.says("leaving 2 sources alone").says("env show");
}

#[test]
fn a_campaign_that_lost_its_database_is_damaged() {
    for left in ["findings", "campaign.db-wal"] {
        let scene = Scene::new();
        scene.record(&["cat", "input"]).code(0);
        for name in ["campaign.db", "campaign.db-wal", "campaign.db-shm"] {
            let _ = fs::remove_file(scene.campaign.join(name));
        }
        scene.on_campaign("corpus check", &[]).code(0);
        match left {
            "findings" => fs::create_dir(scene.campaign.join(left)).unwrap(),
            _ => fs::write(scene.campaign.join(left), "log").unwrap(),
        }
        let checked = scene.on_campaign("corpus check", &[]).code(1);
        checked.prints("campaign.db").prints("missing");
        assert!(!scene.campaign.join("campaign.db").exists());
    }
}

fn forking(way: &str) -> Scene {
    let scene = Scene::new();
    scene.write("later", "x");
    let program = scene.compile("daemon", &[]);
    // The pipe keeps the recording going until the last child has ended.
    let command = ["sh", "-c", r#""$0" "$1" | cat"#, &program, way];
    scene.record(&command).code(0);
    scene
}

#[test]
fn input_that_is_read_before_a_fork_reaches_the_child() {
    for way in ["daemon", "twice", "waits"] {
        let scene = forking(way);
        let found = scene.find("abort", "serve", &["--only", "input"]);
        scene.recurs(&found, 1);
    }
}

#[test]
fn a_parent_that_waits_for_an_idle_child_keeps_its_own_bugs() {
    let scene = forking("parent");
    let found = scene.find("abort", "serve", &["--only", "input"]);
    scene.recurs(&found, 1);
}

#[test]
fn a_child_is_recorded_though_its_parent_exits_at_once() {
    // It is a race, which a single recording may win.
    for _ in 0..10 {
        let shown = forking("twice").json("env show");
        let processes = shown["processes"].as_array().unwrap();
        assert_eq!(processes.len(), 5, "{shown}");
        assert!(processes.iter().all(|it| it["calls"] != 0), "{shown}");
    }
}

#[test]
fn a_sound_child_has_no_findings() {
    let flags = [
        "--only",
        "input",
        "--max-execs",
        "3000",
        "--fail-on-finding",
    ];
    // The program's checks exit with 99.
    let flags = [&flags[..], &["--finding-on-exit", "99"]].concat();
    let fuzzed = forking("sound").fuzz(&flags).code(0);
    assert!(!fuzzed.stderr.contains("warning"), "{fuzzed:?}");
    fuzzed.says("go on as its child");
}

#[test]
fn a_child_that_mutants_do_not_reach_is_told_of() {
    let fuzzed = forking("talks").fuzz(&["--max-execs", "1"]).code(0);
    fuzzed.says("does not reach its child").says("foreground");
}
