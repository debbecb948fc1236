//! The campaign of a recording: resuming it, looking after it, and bad input.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::process::Signal;
use store::{Campaign, Mode};

use crate::harness::{Running, Scene, run};

const BRIEFLY: [&str; 4] = ["--max-execs", "1500", "--seed", "1"];

fn briefly<'a>(more: &[&'a str]) -> Vec<&'a str> {
    [&BRIEFLY, more].concat()
}

#[test]
fn a_killed_run_resumes_with_all_that_it_had_shown() {
    let scene = Scene::configured();
    let mut live = Running::start(&mut scene.env("fuzz", &["--jobs", "2"]));
    let shown = live.wait_for("a corpus", || {
        Some(scene.json("status")).filter(|it| it["corpus"].as_u64() > Some(2))
    });
    scene.fuzz(&BRIEFLY).refuses("in use by another trapline");
    live.signal(Signal::KILL);
    live.finish();

    scene.on_campaign("corpus check", &[]).code(0);
    scene.fuzz(&["--max-execs", "1"]).code(0);
    let resumed = scene.json("status");
    for field in ["corpus", "coverage_corpus", "findings"] {
        assert!(resumed[field].as_u64() >= shown[field].as_u64(), "{field}");
    }
    assert_eq!(resumed["mode"], "env");
    assert_eq!(resumed["run"]["backlog"]["retriage"], 0);
}

#[test]
fn an_interrupted_run_saves_and_sums_up() {
    let scene = Scene::configured();
    let mut live = Running::start(&mut scene.env("fuzz", &[]));
    live.wait_for("mutants", || {
        (scene.figure("/run/executions") > 0).then_some(())
    });
    live.signal(Signal::INT);
    live.finish()
        .code(0)
        .prints(" mutants, ")
        .prints("endings: exit ");
    let status = scene
        .on_campaign("status", &["--verbose", "--flaky"])
        .code(0);
    status
        .prints("env, stopped")
        .prints("planted_config settings")
        .prints("MUTATOR");
}

#[test]
fn other_conditions_make_the_corpus_earn_its_claims_again() {
    let scene = Scene::configured();
    scene.fuzz(&BRIEFLY).code(0);
    let coverage = scene.figure("/coverage_corpus");
    let blackbox = ["--depth", "20", "--blackbox", "--max-execs", "1"];
    scene.fuzz(&blackbox).code(0);
    let audit = scene.on_campaign("corpus audit", &[]);
    audit.code(0).says("await retriage");
    scene.fuzz(&briefly(&["--depth", "20"])).code(0);
    assert!(scene.figure("/run/executions_by_purpose/retriage") > 0);
    assert_eq!(scene.figure("/run/backlog/retriage"), 0);
    assert!(scene.figure("/coverage_corpus") >= coverage);
}

#[test]
fn many_processes_are_fuzzed_under_a_low_limit_on_descriptors() {
    let scene = Scene::new();
    let script = "for i in $(seq 40); do /bin/echo $i; done";
    scene.record(&["sh", "-c", script]).code(0);
    let mut limited = scene.command("sh");
    limited.args([
        "-c",
        "ulimit -Sn 64; exec \"$0\" env fuzz \"$1\" --max-execs 1",
    ]);
    run(limited.arg(&scene.trapline).arg(&scene.campaign)).code(0);
}

#[test]
fn a_campaign_is_not_given_another_recording() {
    let scene = Scene::configured();
    scene.fuzz(&["--max-execs", "1"]).code(0);
    fs::remove_dir_all(scene.campaign.join("recording")).unwrap();
    scene.record(&["true"]).refuses("an earlier recording");
}

#[test]
fn blackbox_counts_coverage_and_keeps_only_the_recording() {
    let scene = Scene::configured();
    let file = scene.path("options.toml");
    fs::write(
        &file,
        "blackbox = true\nmax-execs = 700\nonly = [\"sett*\"]\n",
    )
    .unwrap();
    scene
        .fuzz(&["--config-file", file.to_str().unwrap()])
        .code(0);
    assert_eq!(scene.figure("/run/executions_by_purpose/mutate"), 700);
    assert_eq!(scene.figure("/run/env/messages"), 1);
    assert_eq!(scene.figure("/run/env/output_patches"), 0);
    assert_eq!(scene.figure("/corpus"), 1);
    assert!(scene.figure("/coverage_seen") > scene.figure("/coverage_corpus"));
}

pub fn assert_private(path: &Path) {
    let metadata = fs::metadata(path).unwrap();
    let is_private = metadata.mode() & 0o077 == 0;
    if metadata.is_dir() {
        (fs::read_dir(path).unwrap()).for_each(|entry| assert_private(&entry.unwrap().path()));
    } else {
        assert!(is_private, "{path:?}");
    }
}

#[test]
fn patches_and_findings_are_as_private_as_the_recording() {
    let scene = Scene::planted("easy", &["crash"], &[]);
    let found = scene.find("crash", "stumble", &[]);
    scene.repro(&found).code(0);
    assert_private(&scene.campaign);
}

#[test]
fn a_corpus_is_listed_audited_and_distilled() {
    let mut scene = Scene::configured();
    scene.fuzz(&BRIEFLY).code(0);
    let (corpus, coverage) = (scene.figure("/corpus"), scene.figure("/coverage_corpus"));
    let listed = scene.json("corpus list");
    assert!(corpus > 2 && listed.as_array().unwrap().len() as u64 == corpus);
    assert!(listed[0]["calls"] == 0 && listed[1]["calls"].as_u64() > Some(0));
    assert!(scene.figure("/run/env/output_patches") > 0);

    let distilled = scene.path("distilled");
    let new_dir = [distilled.to_str().unwrap()];
    scene.on_campaign("corpus distill", &new_dir).code(0);
    scene
        .on_campaign("corpus distill", &new_dir)
        .refuses("already holds");
    assert_private(&distilled);
    for campaign in [scene.campaign.clone(), distilled] {
        scene.campaign = campaign;
        let audit = scene.json("corpus audit");
        assert!(
            audit["claimed"] == coverage && audit["regained"] == coverage,
            "{audit}"
        );
    }
    assert!(scene.figure("/corpus") <= corpus);
    scene.fuzz(&BRIEFLY).code(0);
}

#[test]
fn libraries_are_left_alone_unless_they_are_named() {
    let scene = Scene::configured();
    let sources = |args: &[&str]| {
        let said = scene
            .fuzz(&[&["--max-execs", "1"], args].concat())
            .code(0)
            .stderr;
        let line = said.lines().find(|line| line.starts_with("changing "));
        line.unwrap().split_once(" of ").unwrap().1.to_owned()
    };
    assert_eq!(sources(&[]), "settings, stdout");
    assert_eq!(sources(&["--only", "*"]), "settings, stdout");
    assert_eq!(sources(&["--ignore", "inherited"]), "settings");
    assert!(sources(&["--only", "library"]).contains("libc.so"));
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let scene = Scene::new();
    scene.fuzz(&[]).refuses("holds no recording");
    assert!(!scene.campaign.exists());
    drop(Campaign::create_new(&scene.campaign, Mode::Kernel).unwrap());
    scene
        .on_campaign("repro", &["abc"])
        .refuses("has no finding");

    let scene = Scene::planted("easy", &["crash"], &[]);
    scene
        .on_campaign("corpus audit", &[])
        .refuses("has no corpus yet");
    scene
        .fuzz(&["--only", "nonesuch"])
        .refuses("--only nonesuch names no source");
    scene.fuzz(&["--ignore", "*"]).refuses("no message to fuzz");
    scene.fuzz(&["--process", "9"]).refuses("no process 9");
    for flag in ["--depth=0", "--timeout=0s", "--snapshot=copy", "--jobs=0"] {
        scene.fuzz(&[flag]).code(2).says("invalid value");
    }
    scene
        .fuzz(&["--dict", "missing"])
        .code(2)
        .says("cannot read missing");
    scene.write("words", "\"sound\"\n\"unclosed\n");
    scene.fuzz(&["--dict", "work/words"]).refuses("line 2");
    scene.replay(&["abc"]).refuses("has no finding");
    scene
        .on_campaign("repro", &["../x"])
        .refuses("has no finding");

    let found = scene.find("crash", "stumble", &[]);
    let patch = scene
        .campaign
        .join("findings")
        .join(&found.id)
        .join("patch.txt");
    for text in [
        "",
        "trapline patch 1\nprocess 1\nbranch 9999\nmessage 9999\ndrop\n",
    ] {
        fs::write(&patch, text).unwrap();
        scene.replay(&[&found.id]).refuses("patch.txt");
    }
    fs::write(scene.path("planted_easy"), "another program").unwrap();
    scene.fuzz(&BRIEFLY).refuses("since it was recorded");
}

#[test]
fn a_kernels_finding_is_not_replayed_as_a_recordings() {
    let scene = Scene::new();
    drop(Campaign::create_new(&scene.campaign, Mode::Kernel).unwrap());
    scene.replay(&["abc"]).refuses("holds no recording");
}

#[test]
fn a_dictionary_supplies_what_the_program_does_not_spell_out() {
    let scene = Scene::planted("word", &[], &[]);
    scene.fuzz(&briefly(&["--fail-on-finding"])).code(0);
    scene.write(
        "words",
        "\u{feff}# A comment\r\n\r\nword=\"open sesame\"  \r\n",
    );
    scene.find("crash", "enter", &["--dict", "work/words"]);
}

/// `format-1/` was made by the first release, from `programs/format_1.c` in a memory file.
#[test]
fn a_recording_of_format_1_is_replayed_and_fuzzed() {
    let scene = Scene::new();
    let folder = scene.campaign.join("recording");
    fs::create_dir_all(&folder).unwrap();
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/env/format-1");
    for name in ["index", "process-1.zst"] {
        fs::copy(sample.join(name), folder.join(name)).unwrap();
    }
    scene.replay(&[]).code(0).prints("a sample\n");
    let found = scene.find("crash", "SIGSEGV", &[]);
    scene.recurs(&found, 1);
}
