use std::os::unix::fs::PermissionsExt;

use crate::*;

fn occurrence<'a>(title: &'a str, console: &'a str) -> Occurrence<'a> {
    Occurrence {
        title,
        kind: "bug",
        kernel: "6.12.0",
        report: "RIP: f+0x1",
        console,
        programs: "sync()\n",
        ..Occurrence::default()
    }
}

fn file(finding: &Finding, name: &str) -> String {
    fs::read_to_string(finding.path.join(name)).unwrap()
}

#[test]
fn a_new_place_is_kept_past_the_limit_and_a_reproducers_report_loses_none() {
    let dir = filled(0);
    let mut campaign = open(dir.path());
    let mut record = |console, is_at_new_place| {
        let occurrence = Occurrence {
            report: console,
            is_at_new_place,
            ..occurrence("BUG in f", console)
        };
        campaign.record_finding(&occurrence).unwrap()
    };
    for _ in 0..4 {
        record("old", false);
    }
    let finding = record("new", true);
    assert_eq!(file(&finding, "console-4.log"), "new");
    assert!(file(&finding, "report-4.txt").ends_with("\nnew\n"));
    assert_eq!(finding.histories().len(), 4);

    let first = file(&finding, "report.txt");
    for build in ["6.13.0", "6.14.0"] {
        finding.replace_report(build, "reproduced").unwrap();
    }
    assert_eq!(file(&finding, "report-1.txt"), first);
    assert_eq!(
        file(&finding, "report.txt"),
        "BUG in f\n\nKernel: 6.14.0\n\nreproduced\n"
    );
}

#[test]
fn one_title_is_one_finding_with_the_files_of_its_first_occurrences() {
    let dir = filled(0);
    for run in 1..=5 {
        let console = format!("run {run}");
        let finding = open(dir.path()).record_finding(&occurrence("BUG in f", &console));
        assert_eq!(finding.unwrap().count, run);
    }
    open(dir.path())
        .record_finding(&occurrence("BUG in g", ""))
        .unwrap();
    let findings = Reader::open(dir.path()).unwrap().findings().unwrap();
    assert_eq!(
        findings
            .iter()
            .map(|finding| finding.count)
            .collect::<Vec<_>>(),
        [5, 1]
    );
    assert_eq!(
        file(&findings[0], "report.txt"),
        "BUG in f\n\nKernel: 6.12.0\n\nRIP: f+0x1\n"
    );
    assert_eq!(file(&findings[0], "console-3.log"), "run 3");
    assert_eq!(file(&findings[0], "programs-3.txt"), "sync()\n");
    assert_eq!(snapshot(&findings[0].path).len(), 7);
}

#[test]
fn a_guests_text_is_capped_and_becomes_neither_a_path_nor_a_control_sequence() {
    let dir = filled(0);
    let title = format!("../../x\0/{}", "é".repeat(9000));
    let console = "é\x1b[2J\r\n".repeat(300_000) + "the end";
    let finding = open(dir.path())
        .record_finding(&occurrence(&title, &console))
        .unwrap();
    assert_eq!(finding.path, dir.path().join("findings").join(&finding.id));
    assert!(finding.id.chars().all(|c| c.is_ascii_hexdigit()) && finding.title.len() <= 512);
    let log = file(&finding, "console-1.log");
    assert!(log.len() <= 1 << 20 && log.starts_with('é') && log.ends_with("the end"));
    for text in [log, file(&finding, "report.txt")] {
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'));
    }
}

#[test]
fn the_shortest_life_before_a_reproducer_is_kept() {
    let dir = filled(0);
    let mut campaign = open(dir.path());
    let finding = campaign.record_finding(&occurrence("BUG", "")).unwrap();
    assert_eq!(finding.life(), None);
    for life in ["longer", "", "short", "the longest"] {
        finding.offer_life(life.as_bytes()).unwrap();
    }
    (finding.note_reproduced(Reproduced { hits: 1, tries: 1 })).unwrap();
    finding.offer_life(b"late").unwrap();
    assert_eq!(finding.life().unwrap(), b"short");
}

#[test]
fn a_reproduction_outlasts_later_occurrences() {
    let dir = filled(0);
    let mut campaign = open(dir.path());
    let finding = campaign.record_finding(&occurrence("BUG", "")).unwrap();
    let reproduced = Reproduced { hits: 0, tries: 4 };
    finding.note_reproduced(reproduced).unwrap();
    let again = campaign.record_finding(&occurrence("BUG", "")).unwrap();
    assert_eq!(again.reproduced, Some(reproduced));
    assert!(
        Reader::open(dir.path())
            .unwrap()
            .finding("../x")
            .unwrap_err()
            .is_bad_input()
    );
}

fn case<'a>(title: &'a str, files: &'a [(&'static str, &'a str)]) -> Case<'a> {
    Case {
        title,
        kind: "crash",
        report: "at f\x1b",
        files,
    }
}

fn is_private(path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    fs::metadata(path).unwrap().mode() & 0o077 == 0
}

#[test]
fn the_first_case_of_a_title_is_kept_in_private_and_later_ones_are_counted() {
    let dir = filled(0);
    let mut campaign = open(dir.path());
    for patch in ["first", "second"] {
        let files = [("patch.txt", patch)];
        campaign.record_case(&case("SIGSEGV", &files)).unwrap();
    }
    let reader = Reader::open(dir.path()).unwrap();
    let id = reader.findings().unwrap()[0].id.clone();
    let batch = Batch {
        recurrences: vec![(id.clone(), 5), ("gone".into(), 1)],
        ..Batch::default()
    };
    campaign.save(&batch).unwrap();
    let finding = reader.finding(&id[..4]).unwrap();
    assert_eq!((finding.count, &*file(&finding, "patch.txt")), (7, "first"));
    assert_eq!(file(&finding, "report.txt"), "SIGSEGV\n\nat f\\u{1b}\n");
    assert!(is_private(&finding.path) && is_private(&finding.path.join("patch.txt")));
    assert!(reader.finding("").unwrap_err().is_bad_input());
}

#[test]
fn the_first_own_case_takes_the_place_of_a_peers() {
    let dir = filled(0);
    let mut campaign = open(dir.path());
    let peer = PeerFinding {
        title: "SIGSEGV",
        kind: "crash",
        run: "other",
        count: 1,
        reproduced: None,
        report: "elsewhere",
        files: &[("patch.txt", "theirs".into())],
        reproducer: None,
        is_private: true,
    };
    campaign.record_peer_finding(&peer).unwrap();
    for patch in ["first", "second"] {
        let finding = campaign.record_case(&case("SIGSEGV", &[("patch.txt", patch)]));
        assert_eq!(file(&finding.unwrap(), "patch.txt"), "first");
    }
}

#[test]
fn a_reproduction_can_be_noted_while_another_process_writes() {
    let dir = filled(0);
    let mut campaign = open(dir.path());
    let finding = campaign.record_case(&case("SIGSEGV", &[])).unwrap();
    let reproduced = Reproduced { hits: 9, tries: 10 };
    finding.note_reproduced(reproduced).unwrap();
    let read = Reader::open(dir.path()).unwrap().finding(&finding.id);
    assert_eq!(read.unwrap().reproduced, Some(reproduced));
}

#[test]
fn the_count_of_the_c_goes_with_the_count_of_its_program() {
    let dir = filled(0);
    let mut campaign = open(dir.path());
    let finding = campaign.record_case(&case("WARNING", &[])).unwrap();
    let read = || {
        Reader::open(dir.path())
            .unwrap()
            .finding(&finding.id)
            .unwrap()
    };
    let [own, c] = [9, 8].map(|hits| Reproduced { hits, tries: 10 });
    finding.note_reproduced_with_c(own, Some(c)).unwrap();
    campaign.record_case(&case("WARNING", &[])).unwrap();
    assert_eq!(
        (read().reproduced, read().reproduced_c),
        (Some(own), Some(c))
    );
    finding.note_reproduced(c).unwrap();
    assert_eq!((read().reproduced, read().reproduced_c), (Some(c), None));
}

#[test]
fn one_at_a_time_may_reserve_a_finding() {
    let dir = filled(0);
    let finding = open(dir.path()).record_case(&case("WARNING", &[])).unwrap();
    let first = finding.reserve().unwrap();
    assert!(first.is_some() && finding.reserve().unwrap().is_none());
    drop(first);
    assert!(finding.reserve().unwrap().is_some());
}

#[test]
fn two_writers_in_one_folder_keep_their_own_files() {
    let dir = filled(0);
    let finding = &open(dir.path()).record_case(&case("WARNING", &[])).unwrap();
    std::thread::scope(|scope| {
        for name in ["one", "other"] {
            scope.spawn(move || {
                for _ in 0..30 {
                    finding.attach(name, name).unwrap();
                    assert_eq!(finding.attachment(name).unwrap().unwrap(), name);
                }
            });
        }
    });
}

#[test]
fn a_private_database_stays_private_through_a_salvage() {
    let dir = filled(20);
    for path in snapshot(dir.path()).keys() {
        fs::set_permissions(path, fs::Permissions::from_mode(0o600)).unwrap();
    }
    let database = dir.path().join("campaign.db");
    let mut bytes = fs::read(&database).unwrap();
    bytes[..100].fill(0);
    fs::write(&database, bytes).unwrap();
    assert!(!Campaign::check(dir.path()).unwrap().damage.is_empty());
    for path in snapshot(dir.path()).keys() {
        assert!(is_private(path), "{path:?}");
    }
}

#[test]
fn a_finding_is_fixed_and_back_with_the_builds_that_say_so() {
    use trapline_store::{BuildName, State, Tried};
    let dir = filled(0);
    let mut finding = (open(dir.path()).record_finding(&occurrence("WARNING", ""))).unwrap();
    let [first, second, third] = ["a", "b", "c"].map(|it| BuildName {
        identity: it.into(),
        ..BuildName::default()
    });
    let life = || {
        let stored = Reader::open(dir.path())
            .unwrap()
            .findings()
            .unwrap()
            .remove(0);
        let builds = [stored.last_seen_on, stored.last_tried_on];
        let builds = String::from_iter(builds.map(|it| it.map_or("-".into(), |it| it.identity)));
        (stored.state, builds, stored.unclear.is_some())
    };
    // As the first release wrote it.
    finding
        .attach("state-1.json", "{\"state\":\"back\"}\n")
        .unwrap();
    assert_eq!(life(), (State::Back, "--".into(), false));
    finding.note_seen(&first).unwrap();
    finding.note_tried(&second, Tried::Absent).unwrap();
    assert_eq!(life(), (State::Fixed, "ab".into(), false));
    finding.note_tried(&third, Tried::Unclear("why")).unwrap();
    assert_eq!(life(), (State::Fixed, "ac".into(), true));
    finding.note_seen(&third).unwrap();
    assert_eq!(life(), (State::Back, "cc".into(), false));
}
