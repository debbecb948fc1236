//! A campaign outlives the build that it began with.

use std::fs;
use std::os::unix::fs::symlink;

use crate::fuzz_harness::{Found, ROUNDS};
use crate::harness::{Outcome, Scene, run};

const BRIEFLY: [&str; 4] = ["--max-execs", "300", "--seed", "1"];

impl Scene {
    /// Records `command`, in which `PROGRAM` stands for a build of `rebuilt.c`, and finds its bug.
    pub fn with_bug(command: &[&str]) -> (Self, Found) {
        let scene = Self::new();
        let program = scene.rebuild(&[]);
        let words = Vec::from_iter(command.iter().map(|it| it.replace("PROGRAM", &program)));
        scene
            .record(&Vec::from_iter(words.iter().map(String::as_str)))
            .code(0);
        fs::remove_file(scene.path("work/ran")).unwrap();
        let found = scene.find("crash", "digest", &[]);
        (scene, found)
    }

    pub fn rebuild(&self, flags: &[&str]) -> String {
        self.compile("rebuilt", flags)
    }

    pub fn check(&self) -> Outcome {
        run(&mut self.env("check", &[]))
    }

    /// Returns its size, once it has more than the recording. A finding may come before that.
    fn grow_corpus(&self) -> u64 {
        let grown = (1..=ROUNDS).find_map(|seed| {
            self.fuzz(&["--max-execs", "300", "--seed", &seed.to_string()])
                .code(0);
            Some(self.figure("/corpus")).filter(|size| *size > 1)
        });
        grown.expect("the corpus stays empty")
    }

    fn state(&self) -> String {
        let state = &self.only_finding("crash", "digest").json["state"];
        state.as_str().unwrap().to_owned()
    }
}

#[test]
fn a_finding_is_fixed_by_one_build_and_comes_back_with_the_next() {
    let (scene, found) = Scene::with_bug(&["PROGRAM", "input"]);
    fs::remove_file(scene.path("work/input")).unwrap();
    scene.check().code(3).prints("recurs");
    assert_eq!(scene.state(), "open");

    scene.rebuild(&["-DFIXED", "-O2"]);
    scene.check().code(0).prints("fixed");
    assert_eq!(scene.state(), "fixed");
    scene
        .fuzz(&[&BRIEFLY[..], &["--fail-on-finding"]].concat())
        .code(0);
    scene.replay(&[&found.id]).code(1).says("did not recur");

    scene.rebuild(&["-O0", "-static"]);
    scene.fuzz(&BRIEFLY).code(0);
    assert_eq!(scene.state(), "back");
    scene.repro(&found).code(0).prints("reproduced 10 of 10");
    scene.on_campaign("corpus check", &[]).code(0);
    assert!(!scene.path("work/ran").exists());
}

#[test]
fn a_sanitizer_sees_the_same_bug_and_the_corpus_keeps_its_coverage() {
    let (scene, _) = Scene::with_bug(&["PROGRAM", "input"]);
    let lines = || {
        let lcov = scene
            .on_campaign("cover", &["--format", "lcov"])
            .code(0)
            .stdout;
        let source = include_str!("programs/rebuilt.c").lines().zip(1..);
        let rare = source.filter(|(text, _)| text.contains("sum += printf"));
        let is_hit =
            |line| lcov.contains(&format!("DA:{line},")) && !lcov.contains(&format!("DA:{line},0"));
        rare.filter(|(_, line)| is_hit(*line)).count()
    };
    let covers_all = |seed: u32| {
        let flags = ["--max-execs", "3000", "--seed", &seed.to_string()];
        scene.fuzz(&flags).code(0);
        lines() == 3
    };
    assert!((1..=ROUNDS).any(covers_all), "{}", lines());

    scene.rebuild(&["-O0", "-fsanitize=address"]);
    assert_eq!(lines(), 3);
    scene.check().code(3).prints("now as AddressSanitizer");
    scene.fuzz(&BRIEFLY).code(0);
    assert_eq!(scene.state(), "open");
    let audit = scene.json("corpus audit");
    assert_eq!(audit["regained"], audit["claimed"]);
}

#[test]
fn a_pipe_that_is_read_in_other_portions_keeps_its_findings() {
    let (scene, found) = Scene::with_bug(&["sh", "-c", "echo hello, world | PROGRAM"]);
    scene.rebuild(&["-DCHUNK=1"]);
    scene.check().code(3);
    scene.fuzz(&BRIEFLY).code(0);
    scene.repro(&found).code(0);
    scene.rebuild(&[]);
    scene.recurs(&found, 1);
    scene.rebuild(&["-DCHUNK=5", "-DFIXED"]);
    scene.check().code(0);
}

#[test]
fn a_build_that_ignores_the_input_proves_nothing() {
    let (scene, _) = Scene::with_bug(&["PROGRAM", "input"]);
    scene.rebuild(&["-DDEAF"]);
    scene.check().code(1).prints("never read");
    assert_eq!(scene.state(), "open");
}

#[test]
fn what_was_never_recorded_is_named_and_a_new_recording_keeps_everything() {
    let (scene, found) = Scene::with_bug(&["PROGRAM", "input"]);
    let corpus = scene.grow_corpus();
    let program = scene.rebuild(&["-DSETTINGS"]);
    scene.write("settings", "");
    scene
        .fuzz(&BRIEFLY)
        .code(1)
        .says("work/settings")
        .says("--again");
    scene.check().code(1).says("work/settings");

    scene.write("other", "another, longer record\n");
    scene.record(&[&program, "other"]).refuses("--again");
    run(&mut scene.recorder(&["--again"], &[&program, "other"]))
        .code(0)
        .says("carried");
    scene
        .check()
        .code(3)
        .prints(&format!("corpus: {} patch", corpus - 1));
    scene.repro(&found).code(0);
    scene.on_campaign("corpus check", &[]).code(0);
    scene.rebuild(&["-DSETTINGS", "-DFIXED"]);
    scene.check().code(0);
    scene.fuzz(&BRIEFLY).code(0);
}

#[test]
fn an_upgraded_library_is_used_even_if_the_old_one_is_left_behind() {
    let scene = Scene::new();
    let link = scene.path("libweigh.so");
    let install = |weight: u32| {
        let built = scene.compile(
            "weigh",
            &["-shared", "-fPIC", &format!("-DWEIGHT={weight}")],
        );
        let name = scene.path(&format!("libweigh.so.{weight}"));
        fs::rename(built, &name).unwrap();
        let _ = fs::remove_file(&link);
        symlink(name, &link).unwrap();
    };
    install(1);
    let folder = scene.path("").display().to_string();
    let flags = [
        "-DLIBRARY",
        "-lweigh",
        "-L",
        &folder,
        &format!("-Wl,-rpath,{folder}"),
    ];
    scene
        .record(&[&scene.rebuild(&flags), "input"])
        .code(0)
        .prints("sum 1178");
    install(2);
    scene
        .replay(&[])
        .code(0)
        .prints("sum 2348")
        .says("libweigh.so.1 has changed");
    scene.find("crash", "digest", &[]);
    for old in ["libweigh.so.1", "libweigh.so.2"] {
        fs::remove_file(scene.path(old)).unwrap();
    }
    scene.check().code(1).says("libweigh.so");
}

#[test]
fn workers_with_different_builds_share_their_patches() {
    let (mut scene, _) = Scene::with_bug(&["PROGRAM", "input"]);
    scene.grow_corpus();
    let (first, second) = (scene.campaign.clone(), scene.path("second"));
    fs::create_dir(&second).unwrap();
    run(scene
        .command("cp")
        .arg("-r")
        .args([&first.join("recording"), &second]))
    .code(0);
    let storage = scene.path("storage");
    fs::create_dir(&storage).unwrap();
    let url = format!("file://{}", storage.display());
    scene.rebuild(&["-O0", "-DCHUNK=3"]);
    scene
        .fuzz(&[&BRIEFLY[..], &["--sync", &url]].concat())
        .code(0);

    // It links one more library, which moves the numbers of all later messages.
    scene.rebuild(&["-O2", "-Wl,--no-as-needed", "-lm"]);
    scene.campaign = second;
    scene.on_campaign("corpus import", &[&url]).code(0);
    let checked = scene.check().code(3);
    assert!(!checked.stdout.contains("could not run") && !checked.stdout.contains(" 0 patches"));
}

/// Each makes its calls in a way that the new build's recording has to repeat.
#[test]
fn threads_signals_children_and_mappings_are_adapted() {
    for name in [
        "threads",
        "signals",
        "fork",
        "exec",
        "mappings",
        "connection",
        "vectors",
    ] {
        let (scene, recorded) = Scene::recorded(name);
        scene.compile(name, &["-O0"]);
        let replayed = scene.replay(&["--all"]).code(0).says("has changed");
        assert!(!replayed.stderr.contains("warning"), "{name}: {replayed:?}");
        assert_eq!(
            replayed.stdout.lines().count(),
            recorded.stdout.lines().count(),
            "{name}"
        );
    }
}

#[test]
fn an_edited_patch_is_damage_even_if_it_still_parses() {
    let (scene, found) = Scene::with_bug(&["PROGRAM", "input"]);
    let folder = scene.campaign.join("findings").join(&found.id);
    found.set_data("harmless");
    scene
        .on_campaign("corpus check", &[])
        .code(1)
        .prints("patch.txt is damaged: it has changed");
    fs::remove_file(folder.join(".patch.txt.blake3")).unwrap();
    scene.on_campaign("corpus check", &[]).code(0);
    fs::write(
        folder.join("patch.txt"),
        "trapline patch 1\nprocess 1\nbranch 99\nmessage 99\ndrop\n",
    )
    .unwrap();
    scene
        .on_campaign("corpus check", &[])
        .code(1)
        .prints("no message 99");
}
