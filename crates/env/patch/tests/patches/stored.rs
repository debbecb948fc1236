//! The text of patches and dictionaries, and whether a patch fits a recording.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use trapline_patch::{Edit, MAX_DICTIONARY, Patch, Step, Tokens};

use crate::{patch, seeded, server};

const FORMAT_1: &str = include_str!("format-1.patch");

#[test]
fn a_stored_patch_of_format_1_opens_whole() {
    use Step::{Data, Error, Recorded, Short};
    let settings = [
        &b"mode = \"wild\"\nlimit = 1"[..],
        &[b'0'; 300],
        b"\n\x1b\xff",
    ]
    .concat();
    let edits = [
        (1, vec![Data(settings)]),
        (2, vec![Short(3), Error(4), Recorded, Recorded]),
        (3, vec![Error(32), Short(1), Recorded]),
        (4, vec![]),
        (6, vec![Data(vec![])]),
    ];
    let expected = Patch {
        edits: edits.map(|(message, steps)| Edit { message, steps }).into(),
        ..Patch::new(1, 1)
    };
    assert_eq!(FORMAT_1.parse::<Patch>().unwrap(), expected);
    assert_eq!(expected.to_string(), FORMAT_1);
    expected.check(&server()).unwrap();
}

#[test]
fn an_untidy_patch_reads_like_a_clean_one() {
    let untidy = format!(
        "\u{feff}\r\n# why\r\n{}",
        FORMAT_1.replace('\n', " \t\r\n\r\n")
    );
    assert_eq!(
        base::file::plain_text(&untidy)
            .parse::<Patch>()
            .unwrap()
            .to_string(),
        FORMAT_1
    );
}

#[test]
fn the_whole_recording_is_a_patch_too() {
    let whole: Patch = Patch::new(1, 0).to_string().parse().unwrap();
    whole.check(&server()).unwrap();
    assert!(whole.changes(&server()).starts_with("Nothing differs"));
}

#[test]
fn a_bad_patch_names_its_line_and_its_fault() {
    let error = |text: &str| text.parse::<Patch>().unwrap_err().to_string();
    assert!(error("--- a/file").contains("no patch"));
    assert!(error("trapline patch 3\n").contains("format 3"));
    assert!(error("trapline patch 1\nprocess 1").contains("ends before its `branch`"));
    let steps = format!("message 5\n{}", "recorded\n".repeat(65));
    let large = format!("message 5\n{}", "data 1000000*\"a\"\n".repeat(3));
    for (edits, expected) in [
        ("message 4\ndrop", "line 4: message 4 is before the branch"),
        ("message 5", "line 4: message 5 has no step"),
        (
            "message 6\ndrop\nmessage 6",
            "line 6: message 6 is repeated",
        ),
        ("recorded", "line 4: a step needs a `message`"),
        ("message 5\ndrop\nrecorded", "line 6: `drop` must be"),
        ("message 5\nshort 0", "line 5: a short transfer moves"),
        ("message 5\nerror EWHAT", "line 5: `EWHAT` is no error"),
        ("message 5\ndata \"a\\\"", "line 5: a quote is not closed"),
        ("message 5\ndata \"\\q\"", "line 5: a backslash before `q`"),
        ("message 5\ndata 99999999999*\"a\"", "more than 1048576"),
        ("message 5\n\x1b[2J", "found `\\x1b[2J`"),
        (&steps, "more than 64 steps"),
        (&large, "line 7: the patch has more than"),
    ] {
        let error = error(&format!("trapline patch 1\nprocess 1\nbranch 5\n{edits}"));
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_patch_that_does_not_fit_says_why() {
    for (edits, expected) in [
        ("message 7\ndrop", "process 1 has no message 7"),
        ("message 3\ndata \"a\"", "is an output, so it cannot"),
        ("message 3\ndrop", "its bytes must come once"),
        ("message 5\ndata \"a\"", "on table, is mapped"),
        ("message 6\nshort 1\nrecorded", "moves whole"),
    ] {
        let error = patch(edits).check(&server()).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    let error = Patch::new(2, 1).check(&server()).unwrap_err();
    assert!(error.to_string().contains("for process 2, not 1"));
}

#[test]
fn changes_name_the_source_the_place_and_the_bytes() {
    let patch = patch(
        r#"message 1
        data "mode = \x1b[2J\nlimit = 10" 300*"9" "\n"
        message 2
        short 1
        short 1
        error ECONNRESET
        recorded
        data "GET / HTTP/1.0\r\n\r\n"
        message 4
        drop"#,
    );
    let expected = r#"settings: message 1 (read, 23 bytes)
  at byte 7, after "mode = ": "calm" became "\x1b[2J"
  at byte 22, after "limit = 10": inserted 300*"9"
tcp:127.0.0.1:50312@127.0.0.1:80: message 2 (read, 23 bytes)
  a short read of 1 byte, 2 times
  the call fails with ECONNRESET (Connection reset by peer)
  arrives as recorded
  then arrives changed:
    at byte 5, after "GET /": removed "index"
tcp:127.0.0.1:50312@127.0.0.1:80: message 4 (read, 6 bytes)
  dropped
"#;
    assert_eq!(patch.changes(&server()), expected);
}

#[test]
fn a_bad_dictionary_names_its_line_and_its_fault() {
    let long = format!("\"{}\"", "a".repeat(129));
    for (text, expected) in [
        ("# fine\n\"a\"\nbare", "line 3: expected \"token\""),
        ("a=\"open", "line 1: expected"),
        ("\"", "line 1: expected"),
        ("\"\\x4\"", "line 1: a backslash before `x4`"),
        (&long, "more than 128 bytes"),
        (&" ".repeat(MAX_DICTIONARY + 1), "larger than 4 MiB"),
    ] {
        let error = Tokens::default().add_dictionary(text.as_bytes());
        let error = error.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

fn any_patch() -> impl Strategy<Value = Patch> {
    let runs = vec((any::<u8>(), prop_oneof![Just(1), 0..40usize]), 0..12);
    let spelled = |(byte, count)| std::iter::repeat_n(byte, count);
    let step = prop_oneof![
        runs.prop_map(move |runs| Step::Data(runs.into_iter().flat_map(spelled).collect())),
        Just(Step::Recorded),
        (1..=u32::MAX).prop_map(Step::Short),
        (1..200).prop_map(Step::Error),
    ];
    btree_map(1..9u64, vec(step, 0..4), 0..5).prop_map(|edits| Patch {
        edits: (edits.into_iter())
            .map(|(message, steps)| Edit { message, steps })
            .collect(),
        ..Patch::new(1, 1)
    })
}

fn is_plain(text: &str) -> bool {
    !text.contains(|it: char| it.is_control() && it != '\n')
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn every_patch_comes_back_from_its_text_and_shows_as_plain_text(patch in any_patch()) {
        let text = patch.to_string();
        prop_assert!(is_plain(&text) && is_plain(&patch.changes(&server())));
        prop_assert_eq!(text.parse::<Patch>().unwrap(), patch);
    }

    #[test]
    fn damaged_text_gives_a_patch_or_a_plain_error(
        at in 0..FORMAT_1.len(),
        removed in 0..8usize,
        added in r#"[\x00-\x1f "\\*x0-9é]{0,4}"#,
    ) {
        let mut text = FORMAT_1.to_owned();
        text.replace_range(at..text.len().min(at + removed), &added);
        match text.parse::<Patch>() {
            Ok(patch) => prop_assert_eq!(patch.to_string().parse::<Patch>().unwrap(), patch),
            Err(error) => prop_assert!(is_plain(&error.to_string())),
        }
    }

    #[test]
    fn any_dictionary_gives_tokens_or_a_plain_error(text in r#"([a=@ ]{0,3}"[\x00-\x1f"\\xa1é]{0,5}"?\n){0,4}"#) {
        match Tokens::default().add_dictionary(text.as_bytes()) {
            Ok(count) => prop_assert!(count <= text.matches('"').count() / 2),
            Err(error) => prop_assert!(is_plain(&error.to_string())),
        }
    }
}
