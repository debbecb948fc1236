//! What a dashboard reads: the history, and the corpus a page at a time.

use crate::*;

fn save_status(campaign: &mut Campaign, seconds: f64, executions: u64, coverage_corpus: u64) {
    let run = Run {
        seconds,
        executions,
        ..Run::default()
    };
    let status = Some(Status {
        coverage_corpus,
        run,
        ..Status::default()
    });
    let batch = Batch {
        status,
        ..Batch::default()
    };
    campaign.save(&batch).unwrap();
}

fn history(dir: &Path) -> Vec<(u64, u64, u64)> {
    let samples = Reader::open(dir).unwrap().history().unwrap();
    let figures = |it: &Sample| (it.milliseconds, it.executions, it.coverage_corpus);
    samples.iter().map(figures).collect()
}

#[test]
fn the_history_goes_on_over_runs_and_ends_at_the_latest_save() {
    let dir = filled(0);
    assert_eq!(history(dir.path()), []);
    for run in [
        [(0.0, 0, 0), (0.5, 5, 1), (1.0, 10, 2), (1.5, 15, 3)],
        [(0.0, 0, 3), (0.5, 7, 4), (0.75, 8, 5), (1.0, 9, 6)],
    ] {
        let mut campaign = open(dir.path());
        for (seconds, executions, coverage) in run {
            save_status(&mut campaign, seconds, executions, coverage);
        }
    }
    let expected = [(1000, 10, 2), (2000, 22, 4), (2500, 24, 6)];
    assert_eq!(history(dir.path()), expected);
}

#[test]
fn a_stored_history_is_read_and_carried_on() {
    let dir = filled(0);
    let json = r#"{"start":{"milliseconds":4000,"executions":40,"calls":80,"coverage_seen":9,
        "coverage_corpus":8},"thinnings":1,"samples":[{"milliseconds":2000,"executions":20,
        "calls":40,"coverage_seen":7,"coverage_corpus":6}]}"#;
    let mut checksum = blake3::Hasher::new();
    checksum.update(b"meta");
    for value in ["history-1", json] {
        let length = (value.len() as u64).to_le_bytes();
        checksum.update(&[b"t", &length[..], value.as_bytes()].concat());
    }
    let checksum = checksum.finalize().as_bytes()[..16].to_vec();
    let insert = "INSERT INTO meta VALUES ('history-1', ?, ?)";
    sql(dir.path()).execute(insert, (json, checksum)).unwrap();

    save_status(&mut open(dir.path()), 1.0, 5, 9);
    assert_eq!(history(dir.path()), [(2000, 20, 6), (5000, 45, 9)]);
}

#[test]
fn programs_are_found_by_age_text_and_id() {
    let dir = filled(40);
    let reader = Reader::open(dir.path()).unwrap();
    assert_eq!(reader.newest(2).unwrap(), [entry(39), entry(38)]);
    assert_eq!(reader.ids_containing("(0X1").unwrap()[..2], [1, 16]);
    assert_eq!(reader.ids_containing("%' OR 1").unwrap(), [0; 0]);
    assert_eq!(reader.entry(9).unwrap(), Some(entry(9)));
    for missing in [40, u64::MAX] {
        assert_eq!(reader.entry(missing).unwrap(), None);
    }
}
