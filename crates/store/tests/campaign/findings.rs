use crate::*;

fn occurrence<'a>(title: &'a str, console: &'a str) -> Occurrence<'a> {
    Occurrence {
        title,
        kind: "bug",
        kernel: "6.12.0",
        report: "RIP: f+0x1",
        console,
        programs: "sync()\n",
    }
}

fn file(finding: &Finding, name: &str) -> String {
    fs::read_to_string(finding.path.join(name)).unwrap()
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
fn a_reproduction_outlasts_later_occurrences() {
    let dir = filled(0);
    let mut campaign = open(dir.path());
    let id = campaign.record_finding(&occurrence("BUG", "")).unwrap().id;
    let reproduced = Reproduced { hits: 0, tries: 4 };
    campaign.set_reproduced(&id, reproduced).unwrap();
    let again = campaign.record_finding(&occurrence("BUG", "")).unwrap();
    assert_eq!(again.reproduced, Some(reproduced));
    assert!(
        campaign
            .set_reproduced("../x", reproduced)
            .unwrap_err()
            .is_bad_input()
    );
}
