//! Writers that are killed or run out of space. Each test runs itself again as the writer.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::*;

const WRITER_DIR: &str = "TRAPLINE_TEST_WRITER_DIR";
const BATCH: u64 = 10;

/// In a writer, saves and reports batches until that fails, and exits.
fn write_if_writer() {
    let Some(dir) = std::env::var_os(WRITER_DIR) else {
        return;
    };
    println!("\nstarting");
    let mut campaign = open(Path::new(&dir));
    let mut saved = campaign.next_id();
    let error = loop {
        match campaign.save(&batch(saved..saved + BATCH)) {
            Ok(()) => saved += BATCH,
            Err(error) => break error,
        }
        println!("saved {saved}");
    };
    assert!(
        error.to_string().contains("the disk is full") && !error.is_bad_input(),
        "{error}"
    );
    drop(campaign);
    std::process::exit(0);
}

/// Returns once the writer is about to open the campaign, with the counts that it reports saved.
fn start_writer(dir: &Path, limits: &str) -> (Child, impl Iterator<Item = u64> + use<>) {
    let mut child = Command::new("sh")
        .args(["-c", &format!("{limits} exec \"$@\""), "sh"])
        .arg(std::env::current_exe().unwrap())
        .args([
            "--exact",
            "--nocapture",
            std::thread::current().name().unwrap(),
        ])
        .env(WRITER_DIR, dir)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    assert!(lines.any(|line| line == "starting"));
    (
        child,
        lines.filter_map(|line| line.strip_prefix("saved ")?.parse().ok()),
    )
}

fn assert_whole(dir: &Path, reported: u64) {
    let mut campaign = open(dir);
    let loaded = load(&mut campaign);
    let count = loaded.len() as u64;
    assert!(
        count >= reported && count.is_multiple_of(BATCH),
        "{count} of {reported}"
    );
    assert!(loaded == entries(0..count));
    assert_eq!(campaign.take_damage(), []);
}

#[test]
fn a_kill_at_any_stage_of_creation_leaves_a_folder_that_opens() {
    write_if_writer();
    for step in 0..30 {
        let parent = tempfile::tempdir().unwrap();
        let dir = parent.path().join("campaign");
        let (mut writer, saves) = start_writer(&dir, "");
        std::thread::sleep(Duration::from_micros(step * step * 25));
        writer.kill().unwrap();
        writer.wait().unwrap();
        assert_whole(&dir, saves.last().unwrap_or(0));
    }
}

#[test]
fn kills_lose_nothing_that_was_reported_saved() {
    write_if_writer();
    let dir = filled(0);
    for round in 0..12 {
        let (mut writer, mut saves) = start_writer(dir.path(), "");
        let reported = saves.nth(round % 4).unwrap();
        let status = Reader::open(dir.path()).unwrap().status().unwrap();
        assert!(status.live && status.corpus >= reported && status.corpus.is_multiple_of(BATCH));
        std::thread::sleep(Duration::from_micros(round as u64 * 370));
        writer.kill().unwrap();
        writer.wait().unwrap();
        let reported = saves.last().unwrap_or(reported);
        let status = Reader::open(dir.path()).unwrap().status().unwrap();
        assert!(!status.live && status.corpus >= reported);
        assert_whole(dir.path(), reported);
    }
}

#[test]
fn a_reader_and_starting_writers_never_make_each_other_fail() {
    write_if_writer();
    let dir = filled(0);
    let reader = Reader::open(dir.path()).unwrap();
    let mut corpus = 0;
    for _ in 0..40 {
        let (mut writer, _saves) = start_writer(dir.path(), "");
        let outcome = loop {
            match reader.status().map(|status| status.corpus) {
                Ok(now) if now == corpus && writer.try_wait().unwrap().is_none() => {}
                outcome => break outcome,
            }
        };
        writer.kill().unwrap();
        writer.wait().unwrap();
        assert!(outcome.unwrap() > corpus);
        corpus = reader.status().unwrap().corpus;
    }
}

#[test]
fn running_out_of_space_is_named_and_leaves_the_campaign_whole() {
    write_if_writer();
    let dir = filled(0);
    let (mut writer, saves) = start_writer(dir.path(), "trap '' XFSZ; ulimit -f 1000;");
    let reported = saves.last().unwrap();
    assert!(writer.wait().unwrap().success());
    assert_whole(dir.path(), reported);
}
