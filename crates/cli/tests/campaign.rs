//! The commands that look at a campaign, driven through the binary.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use store::{
    Batch, Build, CallFlakiness, Campaign, Claim, Flakiness, Generation, Mode, Occurrence, Program,
    Reproduced, Run, Standing, Status,
};
use tempfile::{TempDir, tempdir};

const COMMANDS: [&str; 5] = ["status", "findings", "cover", "corpus list", "corpus check"];

struct Outcome {
    code: Option<i32>,
    out: String,
    err: String,
}

fn trapline(command: &str, dir: &Path) -> Outcome {
    let mut trapline = Command::new(env!("CARGO_BIN_EXE_trapline"));
    let output = trapline.args(command.split(' ')).arg(dir).output().unwrap();
    Outcome {
        code: output.status.code(),
        out: String::from_utf8(output.stdout).unwrap(),
        err: String::from_utf8(output.stderr).unwrap(),
    }
}

fn text(command: &str, dir: &Path) -> String {
    let outcome = trapline(command, dir);
    assert_eq!((outcome.code, &*outcome.err), (Some(0), ""), "{command}");
    outcome.out
}

fn parsed(command: &str, dir: &Path) -> Value {
    serde_json::from_str(&text(&format!("{command} --json"), dir)).unwrap()
}

fn assert_has_line(output: &str, words: &str) {
    let matches = |line: &str| line.split_whitespace().eq(words.split(' '));
    assert!(output.lines().any(matches), "no {words:?} in:\n{output}");
}

fn tamper(dir: &Path, sql: &str) {
    let database = rusqlite::Connection::open(dir.join("campaign.db")).unwrap();
    database.execute_batch(sql).unwrap();
}

fn program(id: u64, text: &str) -> Program {
    Program {
        id,
        text: text.into(),
        ..Program::default()
    }
}

fn standing(elements: &[u64], dormant: Option<&str>) -> Standing {
    let claim = |&element| Claim {
        element,
        hits: 3,
        runs: 4,
    };
    Standing {
        claims: elements.iter().map(claim).collect(),
        dormant: dormant.map(Into::into),
    }
}

/// A live campaign with an active program, a dormant one and one that awaits a retriage.
fn sample() -> (TempDir, Campaign) {
    let dir = tempdir().unwrap();
    let mut campaign = Campaign::create_or_open(dir.path(), Mode::Kernel).unwrap();
    let build = Build {
        location_base: 0xffff_ffff_0000_0000,
        ..Build::default()
    };
    campaign.use_build(&build, Generation::Latest).unwrap();
    let run = Run {
        seconds: 10.0,
        executions: 500,
        calls: 2000,
        own: [("calls_succeeded".into(), 1500.into())]
            .into_iter()
            .collect(),
        executions_by_purpose: [("mutate".into(), 400), ("triage".into(), 100)].into(),
        seconds_by_purpose: [("mutate".into(), 15.0), ("triage".into(), 5.0)].into(),
        ..Run::default()
    };
    let read = CallFlakiness {
        triaged: 8,
        admitted: 2,
        flaky_signal: 31,
    };
    let batch = Batch {
        programs: vec![
            program(1, "# a comment\nr0 = dup(0x1)\nclose(r0)\n"),
            program(2, "old()\n"),
            program(3, "getpid()\n"),
        ],
        repairs: vec![program(2, "sync()\n")],
        standings: vec![
            (
                1,
                standing(&[0x8100_0020, 0x8100_0010, 0x7_8100_0010], None),
            ),
            (2, standing(&[0x8100_0030], Some("sync is disabled"))),
        ],
        status: Some(Status {
            corpus: 999,
            coverage_seen: 9,
            coverage_corpus: 2,
            run,
            ..Status::default()
        }),
        flakiness: Some(Flakiness {
            calls: [("read".into(), read)].into(),
            histogram: [0, 0, 0, 0, 0, 0, 0, 1, 0, 0],
        }),
        ..Batch::default()
    };
    campaign.save(&batch).unwrap();
    (dir, campaign)
}

#[test]
fn status_counts_what_is_saved_during_a_run_and_after_it() {
    let (dir, campaign) = sample();
    let mut status = parsed("status", dir.path());
    let expected = json!({"mode": "kernel", "live": true, "corpus": 3, "dormant": 1, "set_aside": 0,
        "findings": 0, "coverage_seen": 9, "coverage_corpus": 2, "run": status["run"]});
    assert_eq!(status, expected);
    assert_eq!(
        status["run"]["executions_by_purpose"],
        json!({"generate": 0, "mutate": 400, "hints": 0, "triage": 100, "retriage": 0,
            "minimise": 0, "recheck": 0})
    );
    drop(campaign);
    status["live"] = false.into();
    assert_eq!(parsed("status", dir.path()), status);
}

#[test]
fn status_shows_rates_shares_and_flakiness() {
    let (dir, _campaign) = sample();
    let summary = text("status --flaky", dir.path());
    assert_has_line(&summary, "executions 500 (50.0/s)");
    assert_has_line(
        &summary,
        "calls 2000 (200.0/s), 75.0% succeeded, 0.0% blocked",
    );
    assert_has_line(&summary, "triage 100 25.0%");
    assert_has_line(&summary, "8 25.0% 31 read");
    assert_has_line(&summary, &format!("70-80% 1 {}", "#".repeat(40)));
    let flaky = &parsed("status --flaky", dir.path())["flaky"];
    assert_eq!(
        flaky["calls"]["read"],
        json!({"triaged": 8, "admitted": 2, "flaky_signal": 31})
    );
    assert_eq!(flaky["histogram"][7], 1);
}

#[test]
fn a_campaign_that_never_ran_gives_empty_answers() {
    let dir = tempdir().unwrap();
    Campaign::create_or_open(dir.path(), Mode::Env).unwrap();
    assert_has_line(&text("status --flaky", dir.path()), "campaign env, stopped");
    assert_eq!(parsed("status", dir.path())["run"]["executions"], 0);
    assert_eq!(parsed("findings", dir.path()), json!([]));
    assert_eq!(parsed("corpus list", dir.path()), json!([]));
    assert_eq!(text("cover", dir.path()), "");
}

#[test]
fn cover_prints_the_distinct_addresses_of_active_programs() {
    let (dir, _campaign) = sample();
    let expected = "0xffffffff81000010\n0xffffffff81000020\n";
    assert_eq!(text("cover --format pcs", dir.path()), expected);
    assert_eq!(text("cover", dir.path()), expected);
}

#[test]
fn corpus_list_gives_each_programs_state_and_reason() {
    let (dir, _campaign) = sample();
    let table = text("corpus list --programs", dir.path());
    assert_has_line(&table, "1 2 2 75% active");
    assert_has_line(&table, "2 1 1 75% dormant: sync is disabled");
    assert_has_line(&table, "3 1 0 - retriage");
    assert_has_line(&table, "close(r0)");
    assert!(!text("corpus list", dir.path()).contains("close(r0)"));
    assert_eq!(
        parsed("corpus list", dir.path()).as_array().unwrap().len(),
        3
    );
    assert_eq!(
        parsed("corpus list --dormant", dir.path()),
        json!([{"id": 2, "calls": 1, "locations": 1, "reliability": 0.75, "state": "dormant",
            "reason": "sync is disabled", "minimised": false, "picks": 0, "wins": 0,
            "text": "sync()\n", "previous_texts": ["old()\n"]}])
    );
}

#[test]
fn findings_point_to_their_reports() {
    let (dir, mut campaign) = sample();
    let occurrence = Occurrence {
        title: "WARNING in f",
        kind: "warning",
        report: "Call Trace:",
        ..Occurrence::default()
    };
    let stored = campaign.record_finding(&occurrence).unwrap();
    let id = &stored.id;
    let finding = &parsed("findings", dir.path())[0];
    assert_eq!(finding["id"], **id);
    assert_eq!(finding.get("reproduced"), Some(&Value::Null));
    let report = Path::new(finding["path"].as_str().unwrap()).join("report.txt");
    assert!(fs::read_to_string(report).unwrap().contains("Call Trace:"));

    stored
        .note_reproduced(Reproduced { hits: 2, tries: 5 })
        .unwrap();
    assert_eq!(
        parsed("findings", dir.path())[0]["reproduced"],
        json!({"hits": 2, "tries": 5})
    );
    assert_has_line(
        &text("findings", dir.path()),
        &format!("{id} 1 2 of 5 open warning WARNING in f"),
    );
}

#[test]
fn stored_text_cannot_control_the_terminal() {
    let (dir, mut campaign) = sample();
    let hostile = "marker\x1b[2J\u{9b}\x07\x7f";
    let run = Run {
        seconds: 1.0,
        own: ["kernel", "accelerator"]
            .into_iter()
            .map(|it| (it.into(), hostile.into()))
            .collect(),
        ..Run::default()
    };
    let batch = Batch {
        programs: vec![program(4, hostile)],
        standings: vec![(4, standing(&[], Some(hostile)))],
        status: Some(Status {
            run,
            ..Status::default()
        }),
        flakiness: Some(Flakiness {
            calls: [(hostile.into(), CallFlakiness::default())].into(),
            ..Flakiness::default()
        }),
        ..Batch::default()
    };
    campaign.save(&batch).unwrap();
    let occurrence = Occurrence {
        title: hostile,
        kind: hostile,
        ..Occurrence::default()
    };
    campaign.record_finding(&occurrence).unwrap();
    for command in ["status --flaky", "findings", "corpus list --programs"] {
        for flag in ["", " --json"] {
            let output = text(&format!("{command}{flag}"), dir.path());
            assert!(output.contains("marker"));
            assert!(
                !output.contains(|c: char| c.is_control() && c != '\n'),
                "{output:?}"
            );
        }
    }
    assert_eq!(parsed("findings", dir.path())[0]["title"], hostile);
}

#[test]
fn corpus_check_exits_1_when_it_finds_damage_and_0_afterwards() {
    let (dir, campaign) = sample();
    drop(campaign);
    assert_eq!(
        parsed("corpus check", dir.path()),
        json!({"programs": 3, "set_aside": 0, "damage": []})
    );
    tamper(dir.path(), "UPDATE programs SET text = 'x' WHERE id = 1");

    let listed = trapline("corpus list", dir.path());
    assert_has_line(&listed.out, "3 1 0 - retriage");
    assert!(
        listed.err.contains("program 1 is damaged"),
        "{}",
        listed.err
    );

    let checked = trapline("corpus check", dir.path());
    assert_eq!(checked.code, Some(1));
    assert!(checked.out.contains("program 1 is damaged"));
    assert_eq!(
        parsed("corpus check", dir.path()),
        json!({"programs": 2, "set_aside": 1, "damage": []})
    );
}

#[test]
fn corpus_check_salvages_a_database_that_status_cannot_read() {
    let (dir, campaign) = sample();
    drop(campaign);
    let database = dir.path().join("campaign.db");
    let mut bytes = fs::read(&database).unwrap();
    bytes[..4096].fill(0);
    fs::write(&database, bytes).unwrap();

    let status = trapline("status", dir.path());
    assert_eq!(status.code, Some(1));
    assert!(status.err.contains("corpus check"), "{}", status.err);
    assert_eq!(trapline("corpus check", dir.path()).code, Some(1));
    assert_eq!(parsed("status", dir.path())["corpus"], 3);
}

#[test]
fn what_cannot_be_opened_is_bad_input() {
    let (dir, campaign) = sample();
    let refused = |command, path: &Path, why| {
        let outcome = trapline(command, path);
        assert_eq!((outcome.code, &*outcome.out), (Some(2), ""), "{command}");
        assert!(
            outcome.err.contains(why) && outcome.err.contains("help:"),
            "{}",
            outcome.err
        );
    };
    refused("corpus check", dir.path(), "in use");
    drop(campaign);
    tamper(dir.path(), "PRAGMA user_version = 2");
    let missing = dir.path().join("missing");
    for command in COMMANDS {
        refused(command, dir.path(), "format 2");
        refused(command, &missing, "does not exist");
    }
    assert!(!missing.exists());
}
