//! A mutant's bytes as one string, and the strings that a program is started with.

use proptest::prelude::*;
use trapline_patch::{Descriptor, Input, Kind, Message, Mutator, Patch, Replacement, Tokens};

use crate::{PEER, files, input, mutants, patch, recording, seeded};

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_replacement_changes_just_its_own_bytes_of_a_mutant(
        is_file: bool,
        skipped in 0..50usize,
        (start, length) in (0..12usize, 0..6usize),
        bytes in prop::collection::vec(any::<u8>(), 1..20),
    ) {
        let stream = ["the first message, ", "and the second"].map(|it| input(PEER, Kind::Stream, it));
        let messages = if is_file { files::file() } else { recording(stream) };
        let mut mutator = Mutator::new(Tokens::default(), 50);
        let parent = mutants(&mut mutator, &messages, 1).nth(skipped).unwrap().patch;
        let old = Input::of(&messages, &parent, 50);
        let first = parent.steps(1).and_then(|steps| steps.iter().find_map(|it| it.bytes(&messages.all()[0])));
        let size = if is_file { old.bytes().len() } else { first.map_or(0, <[u8]>::len) };
        prop_assume!(start + length < size && old.bytes()[start..start + length] != bytes);

        let mut expected = old.bytes().to_vec();
        expected.splice(start..start + length, bytes.clone());
        let new = old.with(&[Replacement { range: start..start + length, bytes }]).unwrap();
        new.check(&messages).unwrap();
        prop_assert_eq!(Input::of(&messages, &new, 50).bytes().to_vec(), expected.clone());
        prop_assert!(!is_file || files::content(&new) == expected);
    }
}

#[test]
fn an_argument_changes_only_in_mutants_that_start_before_the_program() {
    let argument = |number| Message {
        descriptor: Descriptor::Launch,
        ..input(number, Kind::Datagram, "--flag")
    };
    let list = [
        input("stdin", Kind::Pipe, "text"),
        argument("arg:1"),
        argument("arg:2"),
    ];
    let (messages, mut mutator) = (recording(list), Mutator::new(Tokens::default(), 50));
    let mut late = mutants(&mut mutator, &messages, 1).take(500);
    assert!(late.all(|it| it.patch.edits.iter().all(|edit| edit.message == 1)));
    drop(late);
    assert_eq!(Input::of(&messages, &Patch::new(1, 1), 50).bytes(), b"text");
    let error = patch("message 2\ndata \"x\"").check(&messages).unwrap_err();
    assert!(error.to_string().contains("write `branch 2`"), "{error}");

    let early = Vec::from_iter(mutants(&mut mutator, &messages, 2).take(500));
    assert!(early.iter().any(|it| it.patch.edits.len() == 2));
    let mut edits = early.iter().flat_map(|it| &it.patch.edits);
    assert!(edits.all(|edit| edit.steps.len() == 1));
}
