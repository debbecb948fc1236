use trapline_program::Program;

use crate::{KINDS, brief, parse};

const CHAIN: &str = "r0 = open$dir(0)
r1 = socket(3, 7, 0)
r2 = open(r0, 0, 0)
close(r1)
close(r2)";

fn simplifications(text: &str) -> Vec<String> {
    let program = parse(text);
    (0..)
        .map_while(|step| program.simplified(&KINDS, step))
        .map(|found| brief(&found))
        .collect()
}

#[test]
fn dependencies_are_transitive() {
    let program = parse(CHAIN);
    let all: Vec<_> = (0..5).map(|index| program.dependencies(index)).collect();
    assert_eq!(all, [vec![], vec![], vec![0], vec![1], vec![0, 2]]);
}

#[test]
fn users_of_a_removed_call_get_the_default() {
    let expected = "r0 = socket(3, 7, 0)\nr1 = open(nil, 0, 0)\nclose(r0)\nclose(r1)";
    assert_eq!(parse(CHAIN).without_call(&KINDS, 0), parse(expected));
}

#[test]
fn truncating_forgets_results_that_lose_their_users() {
    let expected = "r0 = open$dir(0)\nsocket(3, 7, 0)\nopen(r0, 0, 0)";
    assert_eq!(parse(CHAIN).truncated(3), parse(expected));
}

#[test]
fn buffers_empty_or_halve_and_their_lengths_follow() {
    let expected = [
        "write(0x1, &(000), 0x0)\n",
        "write(0x1, &(000)='ab', 0x2)\n",
    ];
    assert_eq!(simplifications("write(1, &AUTO='abcd', 4)"), expected);
}

#[test]
fn arrays_keep_their_least_count() {
    let expected = [
        "ioctl$choice(0x1, &(000)=[@small], 0x8)\n",
        "ioctl$choice(0x1, &(000)=[@large], 0x8)\n",
    ];
    assert_eq!(
        simplifications("ioctl$choice(1, &AUTO=[@small, @large], 16)"),
        expected
    );
}

#[test]
fn optional_pointers_become_null() {
    assert_eq!(
        simplifications("ioctl$list(1, &AUTO)"),
        ["ioctl$list(0x1, 0x0)\n"]
    );
}

#[test]
fn no_minimize_calls_stay_whole() {
    assert!(simplifications("write$whole(1, &AUTO='abcd', 4)").is_empty());
}

#[test]
fn minimal_calls_take_the_first_valid_values() {
    let minimal = |name| brief(&Program::minimal(&KINDS, KINDS.call_named(name).unwrap()));
    assert_eq!(
        minimal("open"),
        "open(0xffffffffffffffff, &(000)='./file0\\x00', 0x1)\n"
    );
    assert_eq!(
        minimal("bind"),
        "bind(0xffffffffffffffff, &(000)={0x2, 0x0, '/dev/null\\x00'}, 0x10)\n"
    );
    assert_eq!(
        minimal("ioctl$vast"),
        "ioctl$vast(0xffffffffffffffff, 0x0)\n"
    );
}
