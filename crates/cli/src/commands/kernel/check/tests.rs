use kernel::check::Bug;

use super::*;

const HOSTILE: &str = "WARNING in </failure>\x1b[2J ``` \"&\n# heading";

fn report() -> CheckReport {
    let bug = |title: &str| Bug {
        id: Some("0123456789ab".into()),
        title: title.into(),
        reason: HOSTILE.into(),
        report: HOSTILE.into(),
        ..Bug::default()
    };
    CheckReport {
        result: Conclusion::Failed,
        kernel: "bzImage".into(),
        new: vec![bug(HOSTILE)],
        old: vec![bug("an old one"), bug("another")],
        fixed: vec![bug("a fixed one")],
        ..CheckReport::default()
    }
}

#[test]
fn only_a_new_bug_is_a_junit_failure_and_its_text_stays_text() {
    let xml = junit::of(&report());
    assert!(
        xml.contains(r#"tests="5" failures="1" errors="0" skipped="2""#),
        "{xml}"
    );
    assert_eq!(xml.matches("</failure>").count(), 1);
    assert!(
        xml.contains(r"&lt;/failure&gt;\u{1b}[2J ``` &quot;&amp;"),
        "{xml}"
    );
}

#[test]
fn a_check_that_could_not_run_is_a_junit_error_and_says_why() {
    let report = CheckReport::of_failure("a.c:1: error: broken".into());
    assert!(junit::of(&report).contains(r#"failures="0" errors="1""#));
    assert_eq!(
        markdown::of(&report).trim_end(),
        "# Unproven\n\n```\na.c:1: error: broken\n```"
    );
}

#[test]
fn every_list_is_shown_and_no_text_becomes_markup_or_control_codes() {
    let (page, shown) = (
        markdown::of(&report()),
        text::of(&report(), Path::new("run")),
    );
    for form in [&page, &shown] {
        for part in [
            "Failed: 1 new bug",
            "Old bugs",
            "an old one",
            "Fixed bugs",
            "a fixed one",
        ] {
            assert!(form.contains(part), "{part}: {form}");
        }
        assert!(
            !form.contains(['\x1b']) && !form.contains("may be new"),
            "{form}"
        );
    }
    let outside_blocks = String::from_iter(page.split("\n````\n").step_by(2));
    assert!(!outside_blocks.contains("\n# heading") && !shown.contains("\n# heading"));
}
