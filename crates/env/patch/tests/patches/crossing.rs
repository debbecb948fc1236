use std::sync::Arc;

use proptest::collection::vec;
use proptest::prelude::*;
use trapline_patch::{Crossing, Kind, Messages, Mutator, Patch, Tokens};

use crate::{input, mutants, output, patch, recording, seeded};

const STREAM: &[u8] = b"HELLO there\nUSER guest\nLIST all\nQUIT\n";

/// A build that loads some libraries, and then reads the stream in portions of these lengths.
fn build(libraries: usize, lengths: &[usize]) -> Arc<Messages> {
    let (mut rest, mut lengths) = (STREAM, lengths.iter().cycle());
    let portions = std::iter::from_fn(|| rest.split_off(..rest.len().min(*lengths.next()?)));
    let reads = portions.take_while(|it| !it.is_empty());
    let loads = (0..libraries).map(|number| input(&format!("lib{number}"), Kind::File, "ELF"));
    let reads = reads.map(|it| input("stdin", Kind::Pipe, it));
    Arc::new(recording(loads.chain(reads).chain([output(
        "stdout",
        Kind::Pipe,
        "ok",
    )])))
}

fn stream(patch: &Patch, messages: &Messages) -> Vec<u8> {
    let mut flows = messages.flows().into_iter();
    flows
        .find(|it| &*it.source == "stdin")
        .unwrap()
        .bytes(patch, messages)
}

#[test]
fn a_patch_keeps_its_steps_where_only_the_numbers_have_moved() {
    let crossing = Crossing::new(build(0, &[12]), build(2, &[12]), |_| false);
    let carried = crossing
        .carry(&patch(
            "message 2\nshort 3\nerror EINTR\nrecorded\nmessage 5\nerror EPIPE\nrecorded",
        ))
        .unwrap();
    let moved =
        "branch 3\nmessage 4\n  short 3\n  error EINTR\n  recorded\nmessage 7\n  error EPIPE\n";
    assert!(
        carried.patch.to_string().contains(moved),
        "{}",
        carried.patch
    );
}

#[test]
fn a_change_that_the_other_build_does_not_get_to_is_named() {
    let short = Arc::new(recording([input("stdin", Kind::Pipe, &STREAM[..5])]));
    let crossing = Crossing::new(build(0, &[12]), short, |_| false);
    let carried = crossing.carry(&patch("message 3\ndata \"x\"")).unwrap();
    assert_eq!(
        (carried.unread.as_deref(), carried.patch.is_empty()),
        (Some("stdin"), true)
    );
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn a_stream_has_the_same_bytes_however_it_is_cut(one in vec(1..40usize, 1..4), other in vec(1..40usize, 1..4)) {
        let (from, to) = (build(0, &one), build(3, &other));
        let crossing = Crossing::new(from.clone(), to.clone(), |_| false);
        for mutant in mutants(&mut Mutator::new(Tokens::default(), 50), &from, 1).take(20) {
            let carried = crossing.carry(&mutant.patch).unwrap();
            prop_assert!(carried.unread.is_none() && carried.patch.check(&to).is_ok());
            prop_assert_eq!(stream(&carried.patch, &to), stream(&mutant.patch, &from));
        }
    }
}
