use trapline_program::Program;

use crate::{BUILT_IN, KINDS, brief, parse};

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

#[test]
fn users_of_a_bypassed_call_get_what_it_took() {
    let program = parse("r0 = open$dir(0)\nsocket(3, 7, 0)\nr1 = open(r0, 0, 0)\nclose(r1)");
    let expected = "r0 = open$dir(0)\nsocket(3, 7, 0)\nclose(r0)";
    assert_eq!(program.bypassing(&KINDS, 2), parse(expected));
}

#[test]
fn joined_programs_keep_their_own_results() {
    let program = parse("r0 = open$dir(0)\nclose(r0)");
    let expected = "r0 = open$dir(0)\nclose(r0)\nr1 = open$dir(0)\nclose(r1)";
    assert_eq!(program.joined(&KINDS, &program), Some(parse(expected)));
    let long = parse(&"close(1)\n".repeat(33));
    assert_eq!(long.joined(&KINDS, &long), None);
}

#[test]
fn details_go_in_any_combination_and_only_right_lengths_follow() {
    let program = parse(
        "writev(1, &AUTO=[{&AUTO='ab', 2}, {&AUTO='cd', 9}, {&AUTO='ef', 2}], 3) (async, rerun: 2)",
    );
    assert_eq!(program.details(&KINDS), 8);
    let with = |kept: &[usize]| brief(&program.with_details(&KINDS, |it| kept.contains(&it)));
    assert_eq!(with(&[]), "writev(0x1, &(000), 0x0)\n");
    let kept = with(&[0, 3, 4, 7]);
    assert!(kept.ends_with("='ef', 0x2}], 0x2) (async)\n"), "{kept}");
    assert!(kept.contains("), 0x9}") && !kept.contains("cd"), "{kept}");
}

#[test]
fn a_pinned_command_becomes_the_variant_that_names_it() {
    let read = |call: &str| {
        let text = format!("r0 = openat$canary(AUTO, 0, AUTO, AUTO)\n{call}");
        Program::parse(&BUILT_IN, &text).unwrap()
    };
    let unpinned = |call| Vec::from_iter(read(call).unpinned(&BUILT_IN, 1));
    assert_eq!(
        unpinned("ioctl$CANARY_DIAL(r0, 0xcb02!, 0xc0)"),
        [read("ioctl$CANARY_RESIZE(r0, AUTO, 0xc0)")]
    );
    assert_eq!(unpinned("ioctl$CANARY_DIAL(r0, 0xcb9d!, 0xc0)"), []);
    assert_eq!(unpinned("ioctl$CANARY_DIAL(r0, AUTO, 0xc0)"), []);
}
