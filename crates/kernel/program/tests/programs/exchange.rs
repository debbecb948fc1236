//! Reading what syzkaller writes, and writing what it reads.

use std::io::Write;

use base64::Engine;
use flate2::write::ZlibEncoder;
use rand::SeedableRng;
use trapline_program::{MAX_IMAGE_BYTES, Program, RepairKind, Rng, Stripped, generate, mutate};

use crate::language::{IMAGE, LANGUAGE, assert_writes, brief, parse};
use crate::properties::check;
use crate::{BUILT_IN, table};

const SQUASHED: &str = r#"r0 = open()
ioctl$nest(r0, &(0x7f0000000000)=ANY=[@ANYBLOB="0102", @ANYRES32=r0/2+1, @ANYRES8=<r1=>0x5, @ANYRESHEX=r0, @ANYRES16], 0x1b, 0x9)
ioctl$exchange(r1, &(0x7f0000000040)=ANY=[], 0x0)
"#;

fn repairs(text: &str) -> (String, Vec<RepairKind>) {
    assert!(Program::parse(&LANGUAGE, text).is_err());
    let (program, repairs) = Program::repair(&LANGUAGE, text).unwrap();
    (brief(&program), repairs.iter().map(|it| it.kind).collect())
}

#[test]
fn squashed_pointers_and_images_print_as_they_were_read() {
    let text = format!("{SQUASHED}write$image(r0, &(0x7f0000000080)=\"{IMAGE}\", 0x11)\n");
    let program = parse(&text);
    assert_eq!(program.to_text(&LANGUAGE), text);
    assert_eq!(program.to_syzkaller(&LANGUAGE), (text, Stripped::default()));
    assert_eq!(program.dependencies(2), [0, 1]);
    let again = Program::parse_again(&LANGUAGE, &program.to_text(&LANGUAGE));
    assert_eq!(again, Ok(program));
}

#[test]
fn a_squashed_pointee_is_a_row_with_no_padding() {
    let row = "ANY=[@ANYBLOB='a', @ANYRES32=7, @ANYRES16, @ANYRES64=1]";
    let text = format!("ioctl$nest(1, &AUTO={row}, AUTO, 3)");
    assert_writes(&text, "61 07000000 ffff 0100000000000000");
    // Its bytes can still be counted, but its elements cannot.
    let (repaired, _) = repairs(&text.replace("AUTO, 3)", "0, 3, 0)"));
    assert!(repaired.ends_with(", 0xf, 0x3)\n"), "{repaired}");
}

#[test]
fn squashed_programs_mutate_and_shrink_soundly() {
    let (table, mut rng) = (table(&LANGUAGE), Rng::seed_from_u64(1));
    let mut grown = 0;
    for _ in 0..40 {
        let mut program = parse(SQUASHED);
        for _ in 0..8 {
            mutate(&LANGUAGE, &table, &mut rng, &mut program, None);
            check(&LANGUAGE, &program);
        }
        grown += usize::from(brief(&program).matches("@ANY").count() > 5);
        check(
            &LANGUAGE,
            &program.with_details(&LANGUAGE, |it| it % 2 == 0),
        );
    }
    assert!(grown > 3, "{grown}");
    let program = parse(SQUASHED);
    for simpler in (0..).map_while(|step| program.simplified(&LANGUAGE, step)) {
        check(&LANGUAGE, &simpler);
    }
    assert!(!brief(&program.without_call(&LANGUAGE, 0)).contains("=r0"));
}

#[test]
fn arrays_of_constants_are_bytes_to_syzkaller() {
    let theirs = "ioctl$reserved(0x1, &(0x7f0000000000)={\"0001\", \"01020304\", 0x0})\n";
    let program = parse(theirs);
    let ours = "ioctl$reserved(0x1, &(000)={[0x100], [0x102, 0x304], 0x0})\n";
    assert_eq!(brief(&program), ours);
    let (exported, _) = program.to_syzkaller(&LANGUAGE);
    assert_eq!(exported, theirs);
    assert_writes(
        theirs,
        "000100000000 01020304 000000000000 0000000000000000",
    );
}

#[test]
fn its_laxer_syntax_is_read() {
    assert_eq!(
        parse("ioctl$ragged(0b11, &AUTO={0o17, 'a',}, 5,) (async, rerun: 2)"),
        parse("ioctl$ragged(3, &AUTO={15, 'a'}, 5) (async, rerun: 2)")
    );
}

#[test]
fn each_repair_is_reported_with_its_kind() {
    use RepairKind::*;
    let cases = [
        ("gone()\nopen()", "open()", vec![Call]),
        ("open(1)", "open()", vec![Arguments]),
        (
            "open() (later: 3, async, soon)",
            "open() (async)",
            vec![Property; 2],
        ),
        (
            "open() (rerun: 5000)",
            "open() (rerun: 1000)",
            vec![Property],
        ),
        (
            "ioctl$either(r1, @file=1)",
            "(0xffffffffffffffff, @file=0x1)",
            vec![Result],
        ),
        (
            "ioctl$partial(1, &(0x1000))",
            "(0x1, &(000))",
            vec![Address],
        ),
        (
            "write$image(1, &AUTO=\"$eJxLySzO\", 6)",
            "&(000), 0x0)",
            vec![Value, Lengths],
        ),
    ];
    for (text, end, kinds) in cases {
        let (repaired, found) = repairs(text);
        assert!(repaired.trim_end().ends_with(end), "{repaired}");
        assert_eq!(found, kinds, "{text}");
    }
    let many = format!("ioctl$counted(1, &AUTO={{AUTO, [{}]}})", "'a', ".repeat(20));
    let (_, told) = Program::repair(&LANGUAGE, &many).unwrap();
    assert_eq!(told.len(), 17);
    assert_eq!(told[16].to_string(), "line 1: 4 more values do not fit");
}

#[test]
fn images_that_inflate_too_far_are_refused() {
    // A flush ends on a whole byte, and zeros refer only to zeros, so the second part can repeat.
    let mut encoder = ZlibEncoder::new(Vec::new(), flate2::Compression::default());
    let mut lengths = Vec::new();
    for _ in 0..2 {
        encoder.write_all(&vec![0; 1 << 20]).unwrap();
        encoder.flush().unwrap();
        lengths.push(encoder.get_ref().len());
    }
    let (head, mebibyte) = encoder.get_ref().split_at(lengths[0]);
    let stream = [head, &mebibyte.repeat((MAX_IMAGE_BYTES >> 20) as usize)[..]].concat();
    let text = base64::engine::general_purpose::STANDARD.encode(stream);
    let text = format!("write$image(1, &AUTO=\"${text}\", 0)");
    let message = Program::repair(&LANGUAGE, &text).unwrap_err().message;
    assert!(
        message.contains("inflate to more than 132 MiB"),
        "{message}"
    );
}

#[test]
fn export_strips_and_counts_each_extension() {
    let text = "r0 = getuid() (remote, arch: 32)
        umask(r0 or 0x12) (fail_nth: 2, async, rerun: 3, remote)
        umask(0x7!)
        pipe2(0x8, 0x0)";
    let program = Program::parse(&BUILT_IN, text).unwrap();
    let pure = "getuid()\numask(0x12) (async, rerun: 3)\numask(0x7)\n\
                pipe2(0xffffffffffffffff, 0x0)\n";
    let stripped = Stripped {
        pointers: 0,
        threaded: 1,
        pinned: 1,
        remote: 2,
        arch: 1,
        fail_nth: 1,
    };
    assert_eq!(program.to_syzkaller(&BUILT_IN), (pure.into(), stripped));
}

#[test]
fn export_gives_the_values_that_syzkaller_insists_on() {
    let text = "ioctl$options(1, &AUTO={1, @void, @void}, 0)\nwrite$frame(1, &AUTO={5}, 0)";
    let (pure, stripped) = parse(text).to_syzkaller(&LANGUAGE);
    let expected = "ioctl$options(0x1, &(000)={0x1, @value, @void}, 0x6)\n\
                    write$frame(0x1, &(008), 0x0)\n";
    assert_eq!(pure.replace("0x7f0000000", ""), expected);
    assert_eq!(stripped.pinned, 1);
}

#[test]
fn an_exported_program_has_nothing_left_to_strip() {
    for target in [&*BUILT_IN, &*LANGUAGE] {
        let (table, mut rng) = (table(target), Rng::seed_from_u64(1));
        for _ in 0..200 {
            let (pure, _) = generate(target, &table, &mut rng).to_syzkaller(target);
            let again = Program::parse(target, &pure).unwrap().to_syzkaller(target);
            assert_eq!(again, (pure, Stripped::default()));
        }
    }
}
