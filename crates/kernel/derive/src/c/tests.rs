//! The C compiler is the judge of what the reader makes of declarations.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use bumpalo::Bump;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::{Expr, Program, Ty};

fn assert_compiles(text: &str) {
    let mut gcc = Command::new("gcc");
    gcc.args(["-fsyntax-only", "-w", "-xc", "-"])
        .stdin(Stdio::piped());
    let mut gcc = gcc.spawn().unwrap();
    gcc.stdin
        .take()
        .unwrap()
        .write_all(text.as_bytes())
        .unwrap();
    assert!(gcc.wait().unwrap().success(), "{text}");
}

#[test]
fn layouts_are_the_compilers() {
    let member = prop::sample::select(vec![
        "char @",
        "unsigned short @",
        "int @[3]",
        "long long @",
        "void *@",
        "int (*@)(int, char)",
        "unsigned @ : 3",
        "unsigned char @ : 7",
        "long @ : 40",
        "int : 0",
        "short @[2][3]",
        "struct before @",
        "struct { char a@; long b@; }",
        "union { short a@; char b@[3]; } @",
        "char @ __attribute__((aligned(16)))",
        "long @ __attribute__((packed))",
        "enum { A@ } @",
    ]);
    let ending = prop::sample::select(vec![
        "",
        "",
        "__attribute__((packed))",
        "__attribute__((aligned(32)))",
    ]);
    let records = prop::collection::vec((prop::collection::vec(member, 1..7), ending), 300);
    let records = records
        .new_tree(&mut TestRunner::deterministic())
        .unwrap()
        .current();
    let mut text = String::from("struct before { short a; char b; };\n");
    for (at, (members, ending)) in records.iter().enumerate() {
        let members = members
            .iter()
            .enumerate()
            .map(|(index, it)| it.replace('@', &format!("m{at}_{index}")) + ";");
        let record = format!(
            "struct r{at} {{ {} }} {ending};\n",
            String::from_iter(members)
        );
        text += &match at % 5 == 0 && !record.contains(':') {
            true => format!("#pragma pack(push, 2)\n{record}#pragma pack(pop)\n"),
            false => record,
        };
    }
    let arena = Bump::new();
    let mut program = Program::new(&arena, Vec::new());
    let scope = program.read_text(Path::new("a.c"), Vec::new(), &text);
    for at in 0..records.len() {
        let record = program
            .record(Ty::Tag(arena.alloc_str(&format!("r{at}"))), scope)
            .unwrap();
        text += &format!(
            "_Static_assert(sizeof(struct r{at}) == {}, \"\");\n",
            record.size.unwrap()
        );
        for member in record
            .members
            .iter()
            .filter(|it| it.bits.is_none() && !it.name.is_empty())
        {
            let (name, offset) = (member.name, member.offset);
            text += &format!(
                "_Static_assert(__builtin_offsetof(struct r{at}, {name}) == {offset}, \"\");\n"
            );
        }
    }
    assert_compiles(&text);
}

#[test]
fn constants_are_the_compilers() {
    let mut text = String::from(
        "#define JOIN(a, b) a##b\n#define TWICE(x) (2 * (x))\n\
         #define QUOTE(x) #x\n#define CALLED TWICE\n#define SELF SELF\n#define TEN 10\n\
         #if defined(TEN) && TEN > 20\n#define CHOSEN 1\n#elif !defined GONE && GONE == 0\n#define CHOSEN 2\n\
         #else\n#define CHOSEN 3\n#endif\n#undef TEN\n#define TEN /* one\nmore */ 11 \\\n + 1\n\
         enum { FIRST = 010, SELF, A = JOIN(0x, 1f), B = CALLED(TWICE(SELF)), C = sizeof(QUOTE(four)),\n\
         D = CHOSEN, E = TEN * 2, F = (unsigned char)-1 >> 4 | '\\n' << 8, G = A > B ? 0b11 : -7 % 4, H };\n",
    );
    let arena = Bump::new();
    let mut program = Program::new(&arena, Vec::new());
    let scope = program.read_text(Path::new("a.c"), Vec::new(), &text);
    for name in ["SELF", "A", "B", "C", "D", "E", "F", "G", "H"] {
        let value = program.constant(&Expr::Name(name), scope).unwrap();
        text += &format!("_Static_assert({name} == {value}, \"{name}\");\n");
    }
    assert_compiles(&text);
}
