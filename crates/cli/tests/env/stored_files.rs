//! The files that come of a recording: who can read them, and how their damage is found.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::fuzz_campaign::assert_private;
use crate::harness::{Running, Scene};

fn widen(path: &Path) {
    fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
    for entry in fs::read_dir(path).into_iter().flatten() {
        widen(&entry.unwrap().path());
    }
}

fn cut(path: &Path) {
    let bytes = fs::read(path).unwrap();
    fs::write(path, &bytes[..bytes.len().min(10)]).unwrap();
}

#[test]
fn a_coverage_file_is_private_and_has_the_format_of_its_name() {
    let scene = Scene::configured();
    scene.fuzz(&["--max-execs", "50"]).code(0);
    for (name, flags, part) in [
        ("new.html", &[][..], "<html"),
        ("old.HTM", &[], "<html"),
        ("old.info", &[], "SF:"),
        ("new.txt", &[], "0x"),
        ("new-lcov.html", &["--format", "lcov"], "end_of_record"),
    ] {
        let path = scene.path(name);
        if name.starts_with("old") {
            fs::write(&path, "stale".repeat(100_000)).unwrap();
            widen(&path);
        }
        let args = [flags, &["-o", name]].concat();
        scene.on_campaign("cover", &args).code(0);
        let text = fs::read_to_string(&path).unwrap();
        assert!(
            text.contains(part) && !text.contains("stalestale"),
            "{name}"
        );
        assert_private(&path);
    }

    let path = scene.path("redirected");
    let mut cover = scene.command(&scene.trapline);
    cover
        .args(["cover", "--format", "html"])
        .arg(&scene.campaign);
    cover.stdout(File::create(&path).unwrap());
    widen(&path);
    Running::with_own_streams(&mut cover).finish().code(0);
    assert_private(&path);
}

#[test]
fn what_is_written_from_a_widened_campaign_is_private() {
    let scene = Scene::configured();
    assert_private(&scene.campaign);
    scene.fuzz(&["--max-execs", "50"]).code(0);
    widen(&scene.campaign);
    scene.on_campaign("corpus distill", &["distilled"]).code(0);
    assert_private(&scene.path("distilled"));

    let database = scene.campaign.join("campaign.db");
    let mut bytes = fs::read(&database).unwrap();
    bytes[..100].fill(0);
    fs::write(&database, bytes).unwrap();
    scene.on_campaign("corpus check", &[]).code(1);
    assert_private(&database);
    assert_private(&scene.campaign.join("damaged-1.db"));
}

#[test]
fn a_check_names_each_file_that_is_cut_changed_or_missing() {
    let scene = Scene::planted("easy", &["crash"], &[]);
    let id = scene.find("crash", "stumble", &[]).id;
    let check = || scene.on_campaign("corpus check", &[]);
    let remove = |path: &Path| fs::remove_file(path).unwrap();
    let change = |path: &Path| {
        let mut bytes = fs::read(path).unwrap();
        bytes[5] ^= 1;
        fs::write(path, bytes).unwrap();
    };
    let all: &[fn(&Path)] = &[cut, remove, change];
    for (name, harms) in [
        ("recording/process-1.zst".into(), all),
        ("recording/index".into(), all),
        (format!("findings/{id}/patch.txt"), all),
        (format!("findings/{id}/conditions-1.json"), &all[..2]),
        (format!("findings/{id}/report.txt"), &all[..2]),
    ] {
        let path = scene.campaign.join(&name);
        let whole = fs::read(&path).unwrap();
        for harm in harms {
            harm(&path);
            check().code(1).prints(&format!("{name} is damaged"));
            fs::write(&path, &whole).unwrap();
        }
    }
    check().code(0);
    for folder in ["recording", "findings"] {
        fs::remove_dir_all(scene.campaign.join(folder)).unwrap();
    }
    let missing = check().code(1).prints("recording is damaged");
    missing.prints(&format!("findings/{id}/ is damaged"));
}

#[test]
fn a_recording_without_a_database_is_checked() {
    let (scene, _) = Scene::recorded("clocks");
    for name in ["campaign.db", "campaign.db-wal", "campaign.db-shm"] {
        fs::remove_file(scene.campaign.join(name)).unwrap();
    }
    scene.on_campaign("corpus check", &[]).code(0);
    cut(&scene.campaign.join("recording/process-1.zst"));
    let check = scene.on_campaign("corpus check", &[]);
    check.code(1).prints("truncated");
}
