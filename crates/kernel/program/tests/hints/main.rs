//! Comparisons are made up here. No program is ever run.

mod properties;

use std::sync::LazyLock;

use syzlang::{Consts, Source, Target};
use trapline_program::{Comparison, Hint, Program, hints};

static KINDS: LazyLock<Target> = LazyLock::new(|| {
    let mut consts = Consts::default();
    let calls = "open socket seek poll write bind ioctl setsockopt";
    for (number, name) in (0..).zip(calls.split(' ')) {
        consts.insert(&format!("__NR_{name}"), Some(number));
    }
    let source = Source {
        path: "kinds.txt".into(),
        text: include_str!("kinds.txt").into(),
    };
    syzlang::compile(&[source], &consts).unwrap_or_else(|errors| panic!("{errors}"))
});

fn parse(text: &str) -> Program {
    Program::parse(&KINDS, text).unwrap_or_else(|error| panic!("{}", error.render("test", text)))
}

fn compare(bytes: u8, seen: u64, wanted: u64) -> Comparison {
    Comparison {
        site: 1,
        bytes,
        constant: true,
        first: wanted,
        second: seen,
    }
}

fn switch(seen: u64, cases: &[u64]) -> Vec<Comparison> {
    cases.iter().map(|case| compare(4, seen, *case)).collect()
}

/// For the last call.
fn all(text: &str, comparisons: &[Comparison]) -> Vec<Hint> {
    let program = parse(text);
    hints(&KINDS, &program, program.calls.len() - 1, comparisons)
}

fn wanted(text: &str, comparisons: &[Comparison]) -> Vec<u64> {
    let hints = all(text, comparisons);
    hints.iter().map(|hint| hint.wanted).collect()
}

fn best(text: &str, comparison: Comparison) -> Program {
    let hints = all(text, &[comparison]);
    let hint = hints.first().unwrap_or_else(|| panic!("none for {text}"));
    hint.apply(&KINDS, &parse(text))
}

/// `form` is a program with `@@` for the value that changes.
#[track_caller]
fn check(form: &str, old: &str, comparison: Comparison, new: &str) {
    assert_eq!(
        best(&form.replace("@@", old), comparison).to_text(&KINDS),
        parse(&form.replace("@@", new)).to_text(&KINDS)
    );
}

#[test]
fn a_register_matches_at_every_width_and_keeps_its_upper_bits() {
    let (form, old) = ("seek(@@, 0)", "0x1122334455667759");
    for (comparison, new) in [
        (compare(8, 0x1122_3344_5566_7759, 0xabc), "0xabc"),
        (compare(4, 0x5566_7759, 0xabc), "0x1122334400000abc"),
        (compare(2, 0x7759, 0xabc), "0x1122334455660abc"),
        (compare(1, 0x59, 0xab), "0x11223344556677ab"),
        (compare(4, 0x7759, 0xabc), "0x1122334455660abc"),
        (compare(4, 0x1122_3344, 0xabc), "0xabc55667759"),
    ] {
        check(form, old, comparison, new);
    }
}

#[test]
fn a_narrow_field_matches_its_extension_and_takes_only_what_fits() {
    let form = "bind(&AUTO={@@, 0, []})";
    check(form, "0xa5", compare(4, 0xffff_ffa5, 0xffff_ff90), "0x90");
    check(form, "0xa5", compare(8, !0x5a, 0x12), "0x12");
    check(form, "0x59", compare(4, 0x59, 0xffff_fff0), "0xf0");
    let text = form.replace("@@", "0xa5");
    assert_eq!(all(&text, &[compare(4, 0xa5, 0x1234)]), []);
    assert_eq!(all(&text, &[compare(4, 0xa5, 0xffff_ff90)]), []);
}

#[test]
fn either_byte_order_matches() {
    let form = "bind(&AUTO={0, @@, []})";
    check(form, "0x12345678", compare(4, 0x1234_5678, 0xab), "0xab");
    let raw = compare(4, 0x7856_3412, 0x0100_007f);
    check(form, "0x12345678", raw, "0x7f000001");
    let port = compare(2, 0x214e, 0x5000);
    check("socket(@@, 0)", "0x4e21", port, "0x50");
    let swapped = compare(4, 0x7856_3412, 0xaabb_ccdd);
    check("seek(0, @@)", "0x12345678", swapped, "0xddccbbaa");
}

#[test]
fn hints_reach_into_arrays_and_unions_and_through_pointers() {
    let form = "bind(&AUTO={0, 0, [@short=1, @short=@@]})";
    check(form, "0x1357", compare(2, 0x1357, 0x42), "0x42");
    let form = "bind(&AUTO={0, 0, [@short=1, @far=&AUTO=@@]})";
    let comparison = compare(8, 0x1357, 0x1122_3344_5566_7788);
    check(form, "0x1357", comparison, "0x1122334455667788");
}

#[test]
fn a_bitfield_matches_shifted_down_or_where_it_lies() {
    let form = "bind$bits(&AUTO={1, @@, 2})";
    check(form, "0x95", compare(4, 0x95, 0x1f0), "0x1f0");
    check(form, "0x95", compare(2, 0x95 << 3, 0x33 << 3), "0x33");
    let text = form.replace("@@", "0x95");
    assert_eq!(all(&text, &[compare(4, 0x95, 0x400)]), []);
}

#[test]
fn a_buffer_matches_at_any_offset_width_and_order() {
    let (form, old) = ("write(&AUTO=\"@@\", AUTO)", "001259345678a1b2c3");
    for (comparison, new) in [
        (compare(1, 0x59, 0xee), "0012ee345678a1b2c3"),
        (compare(2, 0xc3b2, 0x0102), "001259345678a10201"),
        (compare(4, 0x5634_5912, 0xaabb), "00bbaa000078a1b2c3"),
        (compare(4, 0x1259_3456, 0xaabb), "000000aabb78a1b2c3"),
        (compare(4, 0x5678, 0xaabb), "00125934aabba1b2c3"),
        (compare(8, 0xc3b2_a178_5634_5912, 7), "000700000000000000"),
    ] {
        check(form, old, comparison, new);
    }
}

#[test]
fn a_constant_operand_is_never_taken_for_the_argument() {
    let mut comparison = compare(4, 0x77, 0x1357);
    assert_eq!(all("seek(0x1357, 0)", &[comparison]), []);
    comparison.constant = false;
    check("seek(@@, 0)", "0x1357", comparison, "0x77");
}

#[test]
fn neighbours_follow_the_operand_with_the_far_one_first() {
    let text = "seek(0x1357, 0)";
    assert_eq!(wanted(text, &[compare(8, 0x1357, 100)]), [100, 99, 101]);
    assert_eq!(
        wanted(text, &[compare(8, 0x1357, 9000)]),
        [9000, 9001, 8999]
    );
    assert_eq!(wanted(text, &switch(0x1357, &[10, 20, 30])), [10, 20, 30]);
}

#[test]
fn confidence_falls_with_common_values_rivals_and_long_buffers() {
    let confidence = |text: &str, bytes, seen| {
        let hints = all(text, &[compare(bytes, seen, 0x42)]);
        hints.first().map_or(0.0, |hint| hint.confidence)
    };
    assert!(confidence("seek(0x13579bdf, 7)", 4, 0x1357_9bdf) > 0.99);
    assert!((0.4..0.6).contains(&confidence("seek(0x1357, 0x1357)", 4, 0x1357)));
    for common in [0, 1, 0xffff_ffff] {
        let found = confidence(&format!("seek({common}, 7)"), 4, common);
        assert!(found > 0.0 && found < 0.1, "{common}: {found}");
    }
    let long = "write(&AUTO=\"0059a1b2c3\"/3000, AUTO)";
    assert!(confidence(long, 1, 0x59) < 0.02);
    assert!(confidence(long, 4, 0) < 0.02);
    assert!(confidence(long, 4, 0xc3b2_a159) > 0.9);
}

#[test]
fn a_hint_may_leave_the_range_at_a_price() {
    let comparisons = switch(0x1357, &[20_000, 5000, 0x1357]);
    assert_eq!(wanted("poll(0x1357, 0)", &comparisons), [5000, 20_000]);
}

#[test]
fn names_outputs_pointers_and_resources_are_left_alone() {
    let text = "open(&(0x7f0000001350)='./file0\\x00', &AUTO='regular\\x00', &AUTO=0x1357)";
    let seen = [*b"file", *b"regu"].map(u32::from_le_bytes).map(u64::from);
    for seen in seen.into_iter().chain([0x1357, 0x1350]) {
        assert_eq!(all(text, &[compare(4, seen, 0x42)]), []);
    }
    assert_eq!(
        all("ioctl$three(0x1357, AUTO)", &[compare(4, 0x1357, 2)]),
        []
    );
}

#[test]
fn commands_that_no_variant_names_come_first_and_last_through_a_refresh() {
    let text = "ioctl$one(0, AUTO, 0)";
    let cases = switch(0x5401, &[0x5401, 0x5402, 0x8901, 0x5437]);
    assert_eq!(wanted(text, &cases), [0x5437, 0x8901]);
    let found = all(text, &cases)[0].apply(&KINDS, &parse(text));
    let mut stored = parse(&found.to_text(&KINDS));
    assert!(!stored.refresh_constants(&KINDS));
    assert!(stored.to_text(&KINDS).contains("0x5437"));
}

#[test]
fn an_option_counts_as_named_only_at_its_own_level() {
    let hints = all("setsockopt$a(0, AUTO, AUTO)", &switch(2, &[2, 3, 4]));
    assert!(
        matches!(hints[..], [Hint { wanted: 4, confidence, .. }] if confidence > 0.5),
        "{hints:?}"
    );
}

#[test]
fn a_command_that_copies_memory_gets_some() {
    let grown = best(
        "ioctl$two(0, AUTO, &AUTO='a')",
        compare(4, 0x5402, 0x4040_5430),
    );
    assert!(grown.to_text(&KINDS).contains("/64)"), "{grown:?}");
    let address = format!("{:#x})", kernel_protocol::step::DATA_START);
    let has_address = |command| {
        let program = best("ioctl$one(0, AUTO, 7)", compare(4, 0x5401, command));
        program.to_text(&KINDS).contains(&address)
    };
    assert!(has_address(0x8004_5430) && !has_address(0x5430));
}
