//! The texts that reproduction reads and writes.

use std::time::Duration;

use rand::{RngExt, SeedableRng};
use store::{Campaign, Mode, Occurrence, Reproduced};
use vm::crashlog::Site;
use vm::{Accelerator, GuestOptions, Sandbox};

use super::kernel::TARGET;
use crate::bugs::Bugs;
use crate::repro::{Case, Header, Needs, PROGRAM_FILE, history, overlaid};

/// Later releases must go on reading this.
const FORMAT_1: &str = "\
# trapline reproducer 1
# title: WARNING in f: g
# reproduced: 9 of 10
# descriptions: [\"/a b.txt\"]
# guest: {\"cpus\":2,\"devices\":[\"edu\"],\"sandbox\":\"User\"}
# worker: shared
# rounds: 40
# wait-ms: 300
leave(0x0)
# next program
meet(0x1)
";

fn read(text: &str) -> Result<(Header, Case), String> {
    let header = Header::parse(text).map_err(|error| error.to_string())?;
    let header = header.ok_or("no header")?;
    let case = Case::parse(&TARGET, text, header.needs.clone());
    Ok((header, case.map_err(|error| error.to_string())?))
}

#[test]
fn a_reproducer_reads_and_prints_alike_however_an_editor_saved_it() {
    let (header, case) = read(FORMAT_1).unwrap();
    assert_eq!(header.to_text() + &case.to_text(&TARGET), FORMAT_1);
    assert_eq!(header.reproduced, Some(Reproduced { hits: 9, tries: 10 }));
    assert_eq!(case.size(), "2 calls in 2 programs");
    let guest = GuestOptions {
        cpus: 2,
        devices: vec!["edu".into()],
        sandbox: Sandbox::User,
        ..GuestOptions::default()
    };
    let needs = Needs {
        guest,
        rounds: 40,
        one_worker: true,
        wait: Duration::from_millis(300),
    };
    assert_eq!(case.needs, needs);
    let untidy = format!("\u{feff}\r\n{}", FORMAT_1.replace('\n', "  \r\n\r\n"));
    // `kernel run` reads it as any file, and `repro` as one of a finding's.
    let dir = tempfile::tempdir().unwrap();
    let mut campaign = Campaign::create_or_open(dir.path(), Mode::Kernel).unwrap();
    let occurrence = Occurrence {
        title: "WARNING in f",
        ..Occurrence::default()
    };
    let finding = campaign.record_finding(&occurrence).unwrap();
    let (path, expected) = (finding.path.join(PROGRAM_FILE), Ok((header, case)));
    for saved in [untidy.replace('\n', ""), untidy] {
        std::fs::write(&path, saved).unwrap();
        assert_eq!(read(&base::file::read_text(&path, 1).unwrap()), expected);
        assert_eq!(
            read(&finding.attachment(PROGRAM_FILE).unwrap().unwrap()),
            expected
        );
    }
}

#[test]
fn a_reproducer_remembers_that_its_descriptions_stand_alone() {
    let text = FORMAT_1.replace("# guest:", "# builtin-descriptions: no\n# guest:");
    let (header, case) = read(&text).unwrap();
    assert!(header.no_builtin_descriptions);
    assert_eq!(header.to_text() + &case.to_text(&TARGET), text);
    assert!(!read(FORMAT_1).unwrap().0.no_builtin_descriptions);
}

#[test]
fn a_comment_above_the_header_does_not_hide_it() {
    let noted = format!("# SPDX-License-Identifier: MIT\n\n# rounds: 2\n{FORMAT_1}");
    assert_eq!(read(&noted), read(FORMAT_1));
    assert_eq!(
        Header::parse(&format!("idle(1)\n{FORMAT_1}")).unwrap(),
        None
    );
}

#[test]
fn a_title_cannot_add_lines() {
    let header = Header {
        title: Some("a\npoke(1)\r# rounds: 9".into()),
        ..Header::default()
    };
    let (_, case) = read(&(header.to_text() + "idle(1)\n")).unwrap();
    assert_eq!((case.calls(), case.needs.rounds), (1, 1));
}

#[test]
fn a_bad_reproducer_is_refused_with_its_line() {
    let many = "meet(0x1)\n# next program\n".repeat(1024);
    for (from, to, cause) in [
        ("reproducer 1", "reproducer 2", "update trapline"),
        ("9 of 10", "11 of 10", "line 3: `reproduced`"),
        ("\"cpus\":2", "\"cpus\":-2", "line 5: `guest`"),
        ("shared", "old", "line 6: `worker`"),
        ("rounds: 40", "rounds: 0", "line 7: `rounds`"),
        ("300", "99999999999", "line 8: `wait-ms`"),
        ("meet(", "greet(", "line 11,"),
        ("meet(0x1)\n", "", "line 11,"),
        ("meet(0x1)\n", &many, "more than 1024 programs"),
    ] {
        let error = read(&FORMAT_1.replace(from, to)).unwrap_err();
        assert!(error.contains(cause), "{to}: {error}");
    }
    assert_eq!(Header::parse("# rounds: many\nidle(1)\n").unwrap(), None);
}

#[test]
fn damaged_text_is_refused_or_reads_back_as_it_prints() {
    let (mut rng, mut accepted) = (program::Rng::seed_from_u64(1), 0);
    for _ in 0..3000 {
        let mut bytes = FORMAT_1.as_bytes().to_vec();
        for _ in 0..rng.random_range(1..4) {
            let at = rng.random_range(0..bytes.len());
            bytes[at] = bytes[rng.random_range(0..bytes.len())];
        }
        let text = String::from_utf8_lossy(&bytes);
        assert!(history::parse(&TARGET, &text).len() <= 2);
        if let Ok((header, case)) = read(&text) {
            let printed = header.to_text() + &case.to_text(&TARGET);
            assert_eq!(read(&printed), Ok((header, case)));
            accepted += 1;
        }
    }
    assert!((100..2900).contains(&accepted), "{accepted}");
}

#[test]
fn the_last_programs_are_read_as_the_first_release_stored_them() {
    let text = "idle(0x9)\n\n# 3 before the end\nidle(0x1)\n\n# 2 before the end\nidle(0x8)\ngone(0x1)\n\n\
        # 1 before the end\nidle(0x2, 0x5)\n\n# running, and 1 calls in\npoke(0x3)\nidle(0x4)\n";
    let programs = history::parse(&TARGET, text);
    assert_eq!(
        Vec::from_iter(programs.iter().map(|it| it.to_text(&TARGET))),
        ["idle(0x1)\n", "idle(0x2)\n", "poke(0x3)\nidle(0x4)\n"]
    );
}

#[test]
fn a_finding_of_an_earlier_release_is_known_by_the_place_in_its_report() {
    let dir = tempfile::tempdir().unwrap();
    let mut campaign = Campaign::create_or_open(dir.path(), Mode::Kernel).unwrap();
    let report = include_str!("../../../../vm/tests/logs/warn.log");
    let occurrence = Occurrence {
        title: "WARNING in a_helper",
        report,
        ..Occurrence::default()
    };
    let bugs = Bugs::new(&[campaign.record_finding(&occurrence).unwrap()]);
    let name = |report: &str| bugs.name(&Site::of("", report, str::to_owned).0);
    assert_eq!(name(report), "WARNING in a_helper");
    let other = report.replace(".c:46", ".c:48").replace("+0x9/", "+0xb/");
    assert_eq!(name(&other), "WARNING in canary_warn");
}

#[test]
fn given_options_go_before_those_of_the_file() {
    let mut needed = read(FORMAT_1).unwrap().1.needs.guest;
    needed.append = vec!["slub_debug".into()];
    let given = GuestOptions {
        cpus: 4,
        append: vec!["quiet".into()],
        accelerator: Some(Accelerator::Emulation),
        console_log: Some("log".into()),
        ..GuestOptions::default()
    };
    let expected = GuestOptions {
        append: vec!["slub_debug".into(), "quiet".into()],
        devices: vec!["edu".into()],
        sandbox: Sandbox::User,
        ..given.clone()
    };
    assert_eq!(overlaid(&needed, &given).unwrap(), expected);
}
