//! Which sources a run changes by default, and what it does to them.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::Value;

use crate::harness::{Scene, run};

impl Scene {
    /// The last parts of the names of the files that were read, and are not left alone.
    fn input_files(&self) -> Vec<String> {
        let shown: Value = serde_json::from_slice(&self.show(&["--json"]).code(0).bytes).unwrap();
        let is_input = |it: &&Value| {
            it["kind"] == "file" && it["left_alone"].is_null() && it["in"]["messages"] != 0
        };
        let sources = shown["sources"].as_array().unwrap().iter().filter(is_input);
        let names = sources.filter_map(|it| it["name"].as_str()?.rsplit('/').next());
        names.map(str::to_owned).collect()
    }

    fn opener(&self, files: &[&str]) -> String {
        let quoted = Vec::from_iter(files.iter().map(|file| format!("{file:?}")));
        self.compile("opens", &[&format!("-DFILES={}", quoted.join(","))])
    }
}

#[test]
fn a_program_that_trusts_the_kernel_has_no_findings() {
    let scene = Scene::new();
    let program = scene.compile("trusting", &[]);
    let script = r#""$0" env record "$1" -- "$2" 3>/dev/null | cat"#;
    let mut recorder = scene.command("sh");
    recorder
        .args(["-c", script])
        .current_dir(scene.path("work"));
    run(recorder
        .args([&scene.trapline, &scene.campaign])
        .arg(program))
    .prints("said")
    .checked();
    let flags = ["--max-execs", "6000", "--fail-on-finding", "--seed", "1"];
    scene.fuzz(&flags).code(0).says(" of input");
}

const SCRIPT: &str = "import json, pwd, ssl\npwd.getpwuid(0)\njson.dumps(open('input').read())\n";

#[test]
fn an_interpreters_own_files_are_left_alone_in_a_virtual_environment_too() {
    let scene = Scene::new();
    let mut python = scene.command("python3");
    run(python.args(["-m", "venv", "--without-pip", "work/venv"])).code(0);
    scene.write("a.py", SCRIPT);
    scene.record(&["venv/bin/python", "-B", "a.py"]).code(0);
    assert_eq!(scene.input_files(), ["a.py", "input"]);
    let shown = scene.show(&[]).code(0);
    shown.prints("  installed software: ").prints("/etc/passwd");
    let fuzzed = scene.fuzz(&["--max-execs", "1"]).code(0);
    assert!(!fuzzed.stderr.contains("/usr/"), "{fuzzed:?}");
    let chosen = scene.fuzz(&["--max-execs", "1", "--only", "/usr/lib/python3*/json/*"]);
    chosen.code(0).says("/json/");
}

#[test]
fn a_script_that_is_executed_is_the_program() {
    let scene = Scene::new();
    scene.write("a.py", format!("#!/usr/bin/env python3\n{SCRIPT}"));
    fs::set_permissions(scene.path("work/a.py"), fs::Permissions::from_mode(0o700)).unwrap();
    scene.record(&["./a.py"]).code(0);
    assert_eq!(scene.input_files(), ["input"]);
}

#[test]
fn a_system_file_is_input_only_if_the_command_line_names_it() {
    let files = ["/etc/passwd", "/usr/include/stdio.h", "/proc/version"];
    for (argument, expected) in [
        ("nothing", &[][..]),
        ("/", &[]),
        ("/etc/passwd", &["passwd"]),
        ("--config=/etc/passwd", &["passwd"]),
        ("-f/proc/version", &["version"]),
        ("link", &["stdio.h"]),
        ("/usr/include", &["stdio.h"]),
        ("../../../../../../../../etc/passwd", &["passwd"]),
    ] {
        let scene = Scene::new();
        symlink(files[1], scene.path("work/link")).unwrap();
        scene.record(&[&scene.opener(&files), argument]).code(0);
        assert_eq!(scene.input_files(), expected, "{argument}");
    }
}

#[test]
fn a_file_in_etc_that_the_program_itself_names_is_input() {
    let scene = Scene::new();
    let program = scene.opener(&["/etc/shells", "/etc/group"]);
    scene.record(&[&program]).code(0);
    assert_eq!(scene.input_files(), ["shells"]);
}

#[test]
fn an_installation_is_left_alone_but_for_its_settings_and_a_project_is_not() {
    for (prefix, expected) in [
        ("elsewhere", &["opens.conf"][..]),
        ("work", &["module", "opens.conf"]),
    ] {
        let scene = Scene::new();
        let path = |name: &str| scene.path(prefix).join(name).to_str().unwrap().to_owned();
        let files = [path("lib/module"), path("share/opens.conf")];
        for folder in ["bin", "lib", "share"] {
            fs::create_dir_all(path(folder)).unwrap();
        }
        files.iter().for_each(|it| fs::write(it, "text").unwrap());
        fs::rename(scene.opener(&[&files[0], &files[1]]), path("bin/opens")).unwrap();
        scene.record(&[&path("bin/opens")]).code(0);
        assert_eq!(scene.input_files(), expected, "{prefix}");
    }
}

#[test]
fn a_program_that_never_started_is_refused() {
    for (script, cause) in [("./missing", "not found"), ("./input", "Permission denied")] {
        let scene = Scene::new();
        scene.record(&["sh", "-c", script]).says(cause);
        let fuzzed = scene.fuzz(&["--max-execs", "1"]);
        fuzzed.refuses("never started").says(cause);
    }
}

#[test]
fn a_false_start_beside_real_input_and_a_run_without_input_are_told_of() {
    for (script, warning) in [
        (
            "cat input; ./missing",
            "warning: a program of the recording seems never",
        ),
        ("echo hello", "warning: the program read no input"),
    ] {
        let scene = Scene::new();
        scene.record(&["sh", "-c", script]).prints("hello");
        scene.fuzz(&["--max-execs", "1"]).code(0).says(warning);
    }
}
