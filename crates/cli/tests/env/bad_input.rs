//! Whatever cannot be used gets a clear error, and costs nothing that was there.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::harness::{Scene, run};

/// The recording's files, and their bytes.
pub fn files(scene: &Scene) -> Vec<(PathBuf, Vec<u8>)> {
    let paths = fs::read_dir(scene.campaign.join("recording"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths
        .map(|path| (path.clone(), fs::read(path).unwrap()))
        .collect();
    files.sort();
    assert!(files.len() >= 2);
    files
}

#[test]
fn a_damaged_recording_is_named() {
    let (scene, _) = Scene::recorded("fork");
    for (path, sound) in files(&scene) {
        let name = path.file_name().unwrap().to_str().unwrap();
        let flipped = |at: usize| [&sound[..at], &[sound[at] ^ 4], &sound[at + 1..]].concat();
        let (half, last) = (sound.len() / 2, sound.len() - 1);
        let longer = [&sound[..], b"more"].concat();
        for damaged in [
            Vec::new(),
            sound[..half].to_vec(),
            sound[..last].to_vec(),
            flipped(0),
            flipped(half),
            flipped(last),
            longer,
        ] {
            fs::write(&path, &damaged).unwrap();
            assert_eq!(scene.replay(&[]).refuses("damaged").says(name).stdout, "");
            scene.show(&[]).refuses("damaged");
            assert_eq!(fs::read(&path).unwrap(), damaged);
        }
        fs::remove_file(&path).unwrap();
        scene.replay(&[]).refuses("");
        fs::write(&path, sound).unwrap();
    }
    scene.replay(&[]).code(0);
}

#[test]
fn a_recording_from_a_later_release_is_refused() {
    let (scene, _) = Scene::recorded("files");
    let index = scene.campaign.join("recording/index");
    fs::write(
        &index,
        fs::read_to_string(&index)
            .unwrap()
            .replacen("recording 1", "recording 999", 1),
    )
    .unwrap();
    scene.replay(&[]).refuses("newer");
}

#[test]
fn a_folder_without_a_recording_is_refused() {
    let scene = Scene::new();
    scene.replay(&[]).refuses("no recording");
    scene.show(&[]).refuses("no recording");
    assert!(!scene.campaign.exists());
    fs::write(&scene.campaign, "theirs").unwrap();
    scene.replay(&[]).refuses("no recording");
    assert!(!scene.record(&["true"]).says("help: ").status.success());
    assert_eq!(fs::read(&scene.campaign).unwrap(), b"theirs");
}

#[test]
fn a_recording_is_never_overwritten() {
    let (scene, _) = Scene::recorded("files");
    let before = files(&scene);
    scene.record(&["touch", "ran"]).refuses("already");
    assert!(!scene.path("work/ran").exists());
    assert!(files(&scene) == before);
}

#[test]
fn a_command_that_cannot_be_recorded_leaves_the_folder_free() {
    let scene = Scene::new();
    let narrow = scene.compile("narrow", &["-m32", "-nostdlib", "-static"]);
    let setuid = scene.compile("files", &[]);
    fs::set_permissions(&setuid, Permissions::from_mode(0o4755)).unwrap();
    for (name, text) in [("junk", "\x7fELF junk"), ("orphan", "#!/missing/shell\n")] {
        scene.write(name, text);
        fs::set_permissions(scene.path("work").join(name), Permissions::from_mode(0o755)).unwrap();
    }
    for (command, cause) in [
        ("no-such-command", "no-such-command"),
        ("./missing", "./missing"),
        ("./input", "./input"),
        ("./junk", "./junk"),
        ("./orphan", "./orphan"),
        ("/usr", "/usr"),
        ("", ""),
        (&narrow, "32-bit"),
        (&setuid, "setuid"),
    ] {
        scene.record(&[command]).refuses(cause);
        assert!(!scene.campaign.join("recording").exists(), "{command}");
    }
    run(&mut scene.env("record", &[])).code(2).says("COMMAND");
    run(&mut scene.recorder(&["--time", "soon"], &["true"]))
        .code(2)
        .says("--time");
    scene.record(&["true"]).code(0).checked();
}

#[test]
fn a_process_that_was_not_recorded_is_refused() {
    let (scene, _) = Scene::recorded("fork");
    for number in ["0", "4"] {
        scene.replay(&["--process", number]).code(2).says(number);
    }
}

#[test]
fn a_changed_program_or_library_is_named() {
    let scene = Scene::new();
    let library = scene.path("libanswer.so");
    let build = |answer| {
        fs::rename(
            scene.compile("library", &["-shared", "-fPIC", answer]),
            &library,
        )
        .unwrap()
    };
    build("-DANSWER=1");
    let link = || scene.compile("library", &[library.to_str().unwrap()]);
    let program = link();
    scene.record(&[&program]).code(0).checked();

    build("-DANSWER=2");
    link();
    let replayed = scene.replay(&[]).code(0).prints("2\n");
    replayed.says("libanswer.so").says("changed");
    fs::remove_file(&library).unwrap();
    scene
        .replay(&[])
        .code(1)
        .says("does not start")
        .says("libanswer.so");
    // The same bytes in a new file will do.
    build("-DANSWER=1");
    link();
    scene.replay(&[]).code(0).prints("1\n");
    scene.compile("library", &["-O0", library.to_str().unwrap()]);
    scene.replay(&[]).code(0).says(&program).says("changed");
    fs::remove_file(&program).unwrap();
    scene.replay(&[]).refuses(&program).says("gone missing");
}
