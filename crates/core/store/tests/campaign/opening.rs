use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use crate::*;

fn assert_refused<T>(opened: Result<T>, why: &str) {
    let error = opened.err().expect(why);
    let message = error.to_string();
    assert!(error.is_bad_input(), "{message}");
    assert!(
        message.contains(why) && message.contains("\n  help: "),
        "{message}"
    );
}

fn assert_all_refuse(watched: &Path, path: &Path, why: &str) {
    let before = snapshot(watched);
    assert_refused(Campaign::create_or_open(path, Mode::Kernel), why);
    assert_refused(Campaign::open_existing(path, Mode::Kernel), why);
    assert_refused(Campaign::check(path), why);
    assert_refused(Reader::open(path), why);
    assert_refused(Campaign::create_new(path, Mode::Kernel), "");
    assert_eq!(snapshot(watched), before);
}

#[test]
fn what_is_no_campaign_is_refused_untouched() {
    let dir = tempfile::tempdir().unwrap();
    let (dir, why) = (dir.path(), "is not a campaign");
    let notes = dir.join("notes.txt");
    fs::write(&notes, "mine").unwrap();
    for path in [dir, &notes, &notes.join("below"), Path::new("")] {
        assert_all_refuse(dir, path, why);
    }
    for text in [String::new(), "not a database".repeat(1000)] {
        fs::write(dir.join("campaign.db"), text).unwrap();
        assert_all_refuse(dir, dir, why);
    }
    fs::remove_file(dir.join("campaign.db")).unwrap();
    for change in [
        "CREATE TABLE t (x); INSERT INTO t VALUES (1)",
        "PRAGMA journal_mode = WAL",
    ] {
        sql(dir).execute_batch(change).unwrap();
        assert_all_refuse(dir, dir, why);
    }
}

#[test]
fn a_newer_format_is_refused_untouched_even_if_only_its_log_says_so() {
    let dir = filled(3);
    let newer = sql(dir.path());
    newer.execute_batch("PRAGMA user_version = 2").unwrap();
    let killed = copy(
        dir.path(),
        &["campaign.db", "campaign.db-wal", "campaign.db-shm"],
    );
    drop(newer);
    for dir in [dir.path(), killed.path()] {
        assert_all_refuse(dir, dir, "format 2");
    }
}

#[test]
fn the_wrong_mode_and_a_taken_destination_are_refused_untouched() {
    let dir = filled(3);
    let before = snapshot(dir.path());
    assert_refused(
        Campaign::create_or_open(dir.path(), Mode::Env),
        "trapline kernel",
    );
    assert_refused(
        Campaign::create_new(dir.path(), Mode::Kernel),
        "already holds",
    );
    assert_eq!(snapshot(dir.path()), before);
}

#[test]
fn only_creating_makes_a_folder_whatever_its_name() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("file:a b/100%?mode=ro#é");
    assert_refused(
        Campaign::open_existing(&path, Mode::Kernel),
        "does not exist",
    );
    assert_refused(Reader::open(&path), "does not exist");
    assert!(snapshot(dir.path()).is_empty());
    Campaign::create_new(&path, Mode::Env).unwrap();
    assert_eq!(
        Reader::open(&path).unwrap().status().unwrap().mode,
        Some(Mode::Env)
    );
}

#[test]
fn a_second_writer_is_refused_and_a_child_does_not_keep_the_lock() {
    let dir = filled(1);
    let first = open(dir.path());
    assert_refused(Campaign::create_or_open(dir.path(), Mode::Kernel), "in use");
    assert!(Reader::open(dir.path()).unwrap().status().unwrap().live);
    let mut child = Command::new("sh")
        .args(["-c", "echo; read line"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    // Its output shows that its exec is complete.
    child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    let held = fs::read_dir(format!("/proc/{}/fd", child.id())).unwrap();
    let mut targets = held.filter_map(|fd| fs::read_link(fd.ok()?.path()).ok());
    assert!(!targets.any(|target| target.starts_with(dir.path())));
    drop(first);
    assert!(!Reader::open(dir.path()).unwrap().status().unwrap().live);
    assert_eq!(load(&mut open(dir.path())), entries(0..1));
    child.wait().unwrap();
}

#[test]
fn a_reader_sees_everything_and_changes_nothing_whichever_files_are_there() {
    const FILES: [&str; 3] = ["campaign.db", "campaign.db-wal", "campaign.db-shm"];
    let closed = filled(4);
    let live = filled(2);
    let mut campaign = open(live.path());
    campaign.save(&batch(2..4)).unwrap();
    for (source, files) in [
        (&closed, 1),
        (&closed, 2),
        (&closed, 3),
        (&live, 2),
        (&live, 3),
    ] {
        let dir = copy(source.path(), &FILES[..files]);
        let before = snapshot(dir.path());
        for mode in [0o555, 0o755] {
            for path in before.keys().map(PathBuf::as_path).chain([dir.path()]) {
                fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
            }
            assert_eq!(read(dir.path()), entries(0..4));
            assert_eq!(snapshot(dir.path()), before);
        }
    }
}

#[test]
fn a_log_that_was_killed_after_its_header_can_be_read() {
    let dir = filled(2);
    let _campaign = open(dir.path());
    let killed = copy(
        dir.path(),
        &["campaign.db", "campaign.db-wal", "campaign.db-shm"],
    );
    let log = killed.path().join("campaign.db-wal");
    let bytes = fs::read(&log).unwrap();
    for length in [0, 32, 56, 100] {
        fs::write(&log, &bytes[..length]).unwrap();
        assert_eq!(read(killed.path()), entries(0..2));
    }
}

#[test]
fn a_creation_that_was_killed_starts_again() {
    let dir = tempfile::tempdir().unwrap();
    for name in ["campaign.db.draft", "campaign.db.draft-wal"] {
        fs::write(dir.path().join(name), "half written").unwrap();
    }
    open(dir.path()).save(&batch(0..1)).unwrap();
    assert_eq!(read(dir.path()), entries(0..1));
    assert_eq!(snapshot(dir.path()).len(), 3);
}
