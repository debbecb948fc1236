use trapline_program::Program;

use crate::{BUILT_IN, KINDS, brief, parse};

#[test]
fn every_form_prints_as_it_was_read() {
    let text = r#"r0 = open(0xffffffffffffff9c, &(0x7f0000000000)='./file0\x00', 0x40)
pipe(&(0x7f0000000040)={0xffffffffffffffff, <r1=>0xffffffffffffffff})
read(r0/2+1, &(0x7f0000000080)=""/16, 0x10)
write(r1, &(0x7f0000000080)="00ff", 0x3)
write(r1, &(0x7f0000000080)='a\'\\\n\x00'/100, 0x0)
write(r1, &(0x7f0000000080), 0x0)
write(r1, 0xffffffffffffffff, 0x0)
mmap(&(0x7f0000001000/0x2000)=nil, 0x2000, 0x0)
ioctl$choice(r0, &(0x7f0000000100)=[@file=r1, @nothing], 0x10)
ioctl$padded(r0, &(0x7f0000000100)={0x0, 0x1})
"#;
    assert_eq!(parse(text).to_text(&KINDS), text);
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let messy = "\u{feff}# é\r\n\r\n\tr5=socket( 3 ,07,0X0 )  # why\r\n  \r\nclose( r5 ) ";
    let clean = parse("r0 = socket(0x3, 0x7, 0x0)\nclose(r0)\n");
    let file = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("as-saved.prog");
    for saved in [messy, &messy.replace('\n', "")] {
        std::fs::write(&file, saved).unwrap();
        assert_eq!(parse(&base::file::read_text(&file, 1).unwrap()), clean);
        assert_eq!(Program::parse_stored(&KINDS, saved).unwrap().0, clean);
    }
}

#[test]
fn a_program_is_carried_to_a_struct_that_has_changed() {
    let target = |command: u32, fields: &str| {
        let text = format!(
            "syz_set(command const[{command}], to ptr[in, s])\ns {{\n size bytesize[parent, int32]\n{fields}}}\n"
        );
        let path = "s.txt".into();
        syzlang::compile(&[syzlang::Source { path, text }], &Default::default()).unwrap()
    };
    let old = target(1, " a int32\n b int32\n");
    let new = target(2, " added int32\n b int32\n a int32\n");
    let carried = |members: &str| {
        let text = format!("syz_set(0x1, &(0x7f0000000000)={{{members}}})");
        let program = Program::parse(&old, &text).unwrap();
        program.carried(&old, &new).unwrap().to_text(&new)
    };
    let fitted = "syz_set(0x2, &(0x7f0000000000)={0x10, 0x0, 0x8, 0x7})\n";
    assert_eq!(carried("0xc, 0x7, 0x8"), fitted);
    assert_eq!(carried("0x99, 0x7, 0x8"), fitted.replace("0x10", "0x99"));
}

#[test]
fn the_example_in_the_manual_parses() {
    let example = include_str!("../../../../../docs/reference/programs.md")
        .split("```")
        .nth(1)
        .unwrap();
    assert_eq!(
        Program::parse(&BUILT_IN, example).unwrap().dependencies(2),
        [0]
    );
}

#[test]
fn the_manuals_other_examples_parse() {
    let blocks = include_str!("../../../../../docs/reference/programs.md").split("```");
    let examples = Vec::from_iter(blocks.skip(3).step_by(2).take(2));
    assert_eq!(examples.len(), 2);
    for example in examples {
        let program = Program::parse(&BUILT_IN, example).unwrap();
        assert_eq!(program.dependencies(1), [0]);
    }
}

#[test]
fn automatic_addresses_avoid_given_ones() {
    let text = "write(1, &AUTO='0123456789', AUTO)\nread(1, &(0x7f0000000008)=\"\"/9, nil)";
    let expected = "write(0x1, &(018)='0123456789', 0xa)\nread(0x1, &(008)=\"\"/9, 0x0)\n";
    assert_eq!(brief(&parse(text)), expected);
}

#[test]
fn errors_name_the_place_and_the_cause() {
    let cases = [
        ("", 1, 1, "no calls"),
        ("close(1)\n  shut(1)", 2, 3, "no call `shut`"),
        ("close(r0)", 1, 7, "no earlier call makes `r0`"),
        ("r0 = open(r0, 0, 0)", 1, 11, "no earlier call makes `r0`"),
        ("r0 = close(1)\nclose(r0)", 2, 7, "returns no resource"),
        ("close(<r0=>1)", 1, 7, "writes no resource"),
        ("close(1, 2)", 1, 1, "takes 1 argument, not 2"),
        ("close(1", 1, 8, "expected `,` or `)`"),
        ("close({})", 1, 7, "expected a number or a result"),
        ("close(0x10000000000000000)", 1, 7, "64-bit"),
        ("write(1, &AUTO='é', x)", 1, 21, "expected a value"),
        ("write(1, &AUTO='a, 0)", 1, 16, "no closing"),
        ("write(1, &AUTO=\"abc\", 0)", 1, 19, "two hex digits"),
        (
            "write(1, &(0x7f0000ffffff)='ab', 0)",
            1,
            10,
            "not in the data area",
        ),
        ("pipe(&AUTO={1, 2, 3})", 1, 19, "room for 2"),
        (
            "ioctl$choice(1, &AUTO=[@huge], 0)",
            1,
            24,
            "no option `huge`",
        ),
        ("write(1, &AUTO=ANY=[@ANYPTR], 0)", 1, 21, "no option"),
        ("write(1, &AUTO=\"$eJw?\", 0)", 1, 16, "not base64"),
        ("close(1) (soon)", 1, 11, "unknown property `soon`"),
        ("close(1) (async, async)", 1, 18, "given twice"),
        ("close(1) (async remote)", 1, 17, "expected `,` or `)`"),
        ("close(1) (rerun)", 1, 16, "expected `:`"),
        ("close(1) (rerun: 1001)", 1, 18, "at most 1000"),
        ("close(1) (fail_nth: 0x100000000)", 1, 21, "at most 100000"),
        ("close(1) (arch: 16)", 1, 17, "32 or 64"),
        ("close(1) (arch: 32)", 1, 1, "no 32-bit form"),
        ("close(r0 or 1)", 1, 7, "no earlier call makes `r0`"),
        ("close(1!)", 1, 7, "expected a number or a result"),
    ];
    for (text, line, column, cause) in cases {
        let error = Program::parse(&KINDS, text).unwrap_err();
        assert_eq!(
            (error.line, error.column),
            (line, column),
            "{text}: {error}"
        );
        assert!(error.message.contains(cause), "{text}: {error}");
    }
}

#[test]
fn programs_past_a_limit_are_refused() {
    parse(&"close(1)\n".repeat(64));
    let cases = [
        ("close(1)\n".repeat(65), "more than 64 calls"),
        ("write(1, &AUTO=\"\"/1100000, 0)\n".repeat(2), "2 MiB"),
        ("write(1, &AUTO=\"\"/0xffffffffffffffff, 0)".into(), "2 MiB"),
        (
            "read(1, &AUTO=\"\"/0xffffffffffffffff, AUTO)".into(),
            "data area",
        ),
        (format!("close({}", "[".repeat(100_000)), "nest more than"),
        (format!("close([{}])", "0,".repeat(100_000)), "65536 values"),
        (" ".repeat(9 << 20), "8 MiB"),
    ];
    for (text, cause) in cases {
        let error = Program::parse(&KINDS, &text).unwrap_err();
        assert!(error.message.contains(cause), "{cause}: {error}");
    }
}

#[test]
fn a_rendered_error_shows_its_line_without_control_characters() {
    let text = "close(1)\nwrite(1, &AUTO='\x1b[2J\u{9b}', ?)\n";
    let rendered = Program::parse(&KINDS, text)
        .unwrap_err()
        .render("a.prog", text);
    assert!(
        rendered.contains("a.prog:2:25") && rendered.contains("help: "),
        "{rendered}"
    );
    assert!(
        !rendered.contains(|c: char| c.is_control() && c != '\n'),
        "{rendered}"
    );
}

#[test]
fn repair_keeps_what_still_fits() {
    let text = "r0 = gone(1)
        r1 = socket(3, 7)
        close(r0, 5)
        ioctl$choice(r1, &AUTO=[@huge=1, @large='a', @small=2], 0x99)";
    let (program, repairs) = Program::repair(&KINDS, text).unwrap();
    let expected = "r0 = socket(0x3, 0x7, 0x0)
close(0xffffffffffffffff)
ioctl$choice(r0, &(000)=[@small, @large, @small=0x2], 0x18)
";
    assert_eq!(brief(&program), expected);
    let lines: Vec<_> = repairs.iter().map(|repair| repair.line).collect();
    assert_eq!(lines, [1, 2, 3, 3, 4, 4, 4]);
}

#[test]
fn repair_fails_when_no_call_is_left() {
    let error = Program::repair(&KINDS, "gone(1)").unwrap_err();
    assert_eq!(
        error.message,
        "no call `gone` is described, and no call is left"
    );
}
