//! Changes that chance alone would never make come within a few thousand mutants.

use std::path::Path;
use std::process::Command;

use trapline_patch::{Kind, Messages, Mutator, Patch, Step, Tokens};

use crate::{PEER, delivered, holds, input, mutants, patch, recording, rng, server};

const MUTANTS: usize = 20_000;

fn reaches(tokens: &Tokens, messages: &Messages, wanted: impl Fn(&Patch) -> bool) -> bool {
    let mut mutator = Mutator::new(tokens.clone(), 50);
    (mutants(&mut mutator, messages, 1).take(MUTANTS)).any(|mutant| wanted(&mutant.patch))
}

fn turns(tokens: &Tokens, from: &[u8], into: &[u8]) -> bool {
    let messages = recording([input(PEER, Kind::Stream, from)]);
    reaches(tokens, &messages, |it| delivered(it, &messages, 1) == into)
}

pub fn program(flags: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("compares");
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/patches/compares.c");
    let mut cc = Command::new("cc");
    cc.args(flags.split(' '))
        .args(["-s", "-o"])
        .arg(&program)
        .arg(source);
    assert!(cc.status().unwrap().success());
    std::fs::read(program).unwrap()
}

fn tokens_of_a_program(optimisation: &str) -> Tokens {
    let mut tokens = Tokens::default();
    tokens.add_binary(&program(optimisation), 0).unwrap();
    tokens
}

#[test]
fn a_stripped_program_gives_away_what_it_compares_with() {
    let cases: [(&[u8], &[u8]); 4] = [
        (b"way = up\nsize = 3\n", b"way = sideways\nsize = 3\n"),
        (b"way = up\nsize = 3\n", b"way = up\nsize = 271828\n"),
        (b"NOTE 1\n", b"BEGIN-ARCHIVE 1\n"),
        (b"\0\0\0\x01\0\0\0\x02", b"\0\0\0\x01\xc0\xde\xc0\xde"),
    ];
    let builds = ["-O0", "-O2"].map(|flag| (flag, tokens_of_a_program(flag)));
    for (from, into) in cases {
        for (flag, tokens) in &builds {
            assert!(turns(tokens, from, into), "{flag}: {}", into.escape_ascii());
        }
        assert!(!turns(&Tokens::default(), from, into));
    }
}

#[test]
fn a_file_that_is_no_program_is_refused() {
    let error = Tokens::default().add_binary(b"#!/bin/sh\n", 0).unwrap_err();
    assert!(error.to_string().contains("no readable ELF"));
}

#[test]
fn each_form_of_a_dictionary_entry_reaches_a_message() {
    let text = "\u{feff}# words\r\n\r\n\"bare\" \r\nnamed_1 = \"\\x00\\xFF\\\\\"\r\nrare@2=\"a\"b\\\"\"\r\n\"\"";
    let mut tokens = Tokens::default();
    assert_eq!(
        tokens
            .add_dictionary(base::file::plain_text(text).as_bytes())
            .unwrap(),
        3
    );
    for token in [&b"bare"[..], b"\0\xff\\", b"a\"b\""] {
        assert!(turns(&tokens, b"word", token));
    }
}

#[test]
fn a_length_before_a_field_is_kept_right() {
    let mut tokens = Tokens::default();
    tokens.add_dictionary(b"\"SUBSCRIPTION\"").unwrap();
    assert!(turns(&tokens, b"$3\r\nGET\r\n", b"$12\r\nSUBSCRIPTION\r\n"));
    assert!(turns(&tokens, b"\x04test\0", b"\x0cSUBSCRIPTION\0"));
}

#[test]
fn numbers_reach_the_edges_of_their_types() {
    let tokens = Tokens::default();
    assert!(turns(&tokens, b"n=12;", b"n=4294967296;"));
    assert!(turns(&tokens, b"n=-12;", b"n=-2147483648;"));
    assert!(turns(&tokens, b"n=0x1f;", b"n=0x7fffffff;"));
    assert!(turns(&tokens, b"\0\0\0\x05", b"\x7f\xff\xff\xff"));
    assert!(turns(&tokens, b"\x05\0\0\0", b"\xff\xff\xff\x7f"));
}

#[test]
fn messages_are_dropped_repeated_swapped_and_split() {
    let messages = recording(["one", "two"].map(|it| input(PEER, Kind::Stream, it)));
    for edits in [
        "message 1\ndrop",
        "message 1\ndrop\nmessage 2\ndrop",
        "message 1\nrecorded\nrecorded",
        "message 1\ndata \"two\"\nmessage 2\ndata \"one\"",
        "message 1\nshort 2\nrecorded",
        "message 1\nshort 1\nshort 1\nrecorded",
    ] {
        let wanted = patch(edits);
        let reached = reaches(&Tokens::default(), &messages, |it| *it == wanted);
        assert!(reached, "{edits}");
    }
}

#[test]
fn later_messages_change_too_and_outputs_among_them() {
    let is_short = |steps: &[Step]| matches!(steps, [Step::Short(_), Step::Recorded]);
    let wanted = |it: &Patch| it.steps(3).is_some_and(is_short) && it.steps(6).is_some();
    assert!(reaches(&Tokens::default(), &server(), wanted));
}

#[test]
fn what_was_found_on_two_sources_is_combined() {
    let (messages, mut rng) = (server(), rng(1));
    let parent = patch("message 1\ndata \"mode = wild\"");
    let donor = patch("message 4\ndata \"RESTART\"");
    let mut mutator = Mutator::new(Tokens::default(), 50);
    let mutant = || mutator.mutate(&messages, &parent, Some(&donor), &mut rng);
    assert!(std::iter::from_fn(mutant).take(200).any(|it| {
        holds(&delivered(&it.patch, &messages, 1), "mode = wild")
            && delivered(&it.patch, &messages, 4) == b"RESTART"
    }));
}

#[test]
fn few_mutants_change_each_early_message_of_a_long_stream_and_move_no_byte() {
    let messages = recording((0..3000).map(|_| input(PEER, Kind::Stream, "a")));
    let mut mutator = Mutator::new(Tokens::default(), u64::MAX);
    let spread = mutants(&mut mutator, &messages, 1).take(300);
    let spread = spread.filter(|it| it.used.names().eq(["spread"]));
    let mut unchanged = Vec::from_iter(1..=100);
    for mutant in spread {
        mutant.patch.check(&messages).unwrap();
        for edit in &mutant.patch.edits {
            assert_eq!(delivered(&mutant.patch, &messages, edit.message).len(), 1);
            unchanged.retain(|number| *number != edit.message);
        }
    }
    assert_eq!(unchanged, [0; 0]);
}
