use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use trapline_syzlang::{Field, TypeId, outline};

use super::*;

const SAMPLE: &str = r#"include <linux/fs.h>
define THREE 3
resource fd[int32]: -1
resource sock[fd]

bits = ONE, TWO, 0x10 # a comment
names = "a", `62`
type small[INT] INT[0:THREE]
type attr[KIND, BODY] {
	size bytesize[parent, int16]
	kind const[KIND, int16]
	body BODY
} [packed, align[4]]
header {
	low small[int8]
	mid flags[bits, int16:5]
	top int16:11
	name string[names, 8]
	next ptr[in, header, opt]
	made sock (out)
} [size[64]]
choice [
	a attr[ONE, array[header, 1:2]]
	b attr['b', fmt[hex, proc[1, 2]]]
] [varlen]
packet {
	kind int8
	sum csum[parent, pseudo, 17, int16be]
	more choice (if[value[kind] & ONE != 0 || (value[packet:kind] == 2)])
	inner array[packet]
	reply int32 (out_overlay)
} [packed]
call$b(arg ptr[inout, packet], path ptr[in, glob["/a/*"]], code ptr[in, text[x86_32]])
call$a(fd fd, arg ptr[inout, choice], n len[arg], area vma[1:4]) sock (no_minimize)
"#;

const SPLINTERS: &str = "[ ] { } ( ) , : - = \" ` ' # \n \r é \u{feff} 0 1 7 64 -1 0xffffffffffffffff \
    16777216 int8 int64 void opt header choice attr small BODY INT bits names fd parent GONE array \
    ptr string len packed varlen size type if value & || packet";

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let saved = format!("\u{feff}{}", SAMPLE.trim_end().replace('\n', " \t\r\n\r\n"));
    let clean = format!("{:?}", target(SAMPLE));
    for saved in [saved.replace('\n', ""), saved] {
        assert_eq!(format!("{:?}", target(&through_a_file(&saved))), clean);
    }
    assert_refused(&through_a_file("\u{feff}call(a x)\r\n"), "test.txt:1:8");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn mutated_text_compiles_soundly_or_is_refused(
        edits in prop::collection::vec(
            (any::<Index>(), select(Vec::from_iter(SPLINTERS.split(' '))), any::<bool>()),
            1..4,
        ),
    ) {
        let is_word = |byte: &u8| byte.is_ascii_alphanumeric();
        let pieces = SAMPLE.as_bytes().chunk_by(|a, b| is_word(a) && is_word(b));
        let mut pieces: Vec<_> = pieces.map(|piece| str::from_utf8(piece).unwrap()).collect();
        for (at, splinter, delete) in edits {
            *at.get_mut(&mut pieces) = if delete { "" } else { splinter };
        }
        let mutant = source("test.txt", &pieces.concat());
        let _ = Consts::default().read(&mutant);
        let outlined = outline(&mutant, &[]);
        match attempt(&mutant.text) {
            Err(errors) => prop_assert!(errors.to_string().contains("-->")),
            Ok(target) => {
                prop_assert!(outlined.is_ok());
                prop_assert!(in_use(&target).into_iter().all(|id| holds_its_fields(&target, &target[id])));
            }
        }
    }
}

/// A type that names a constant with no value has no true layout, and no call makes one.
fn in_use(target: &Target) -> Vec<TypeId> {
    let usable =
        |fields: &[Field]| Vec::from_iter(fields.iter().filter(|it| it.usable).map(|it| it.ty));
    let mut pending = Vec::from_iter(target.calls.iter().flat_map(|call| usable(&call.args)));
    let mut found = Vec::new();
    while let Some(id) = pending.pop() {
        match &target[id].kind {
            _ if found.contains(&id) => continue,
            Kind::Pointer { to: inner, .. } | Kind::Array { element: inner, .. } => {
                pending.push(*inner)
            }
            Kind::Struct(layout) => pending.extend(usable(&layout.fields)),
            Kind::Union(options) => pending.extend(usable(options)),
            _ => {}
        }
        found.push(id);
    }
    found
}

fn holds_its_fields(target: &Target, ty: &Type) -> bool {
    let (Kind::Struct(layout), Some(size)) = (&ty.kind, ty.size) else {
        return true;
    };
    let mut fields = layout.fields.iter();
    fields.all(|field| field.place.unwrap().offset + target[field.ty].size.unwrap() <= size)
}

#[test]
fn an_outline_stops_expanding_a_large_template() {
    let uses = String::from_iter((0..30_000).map(|n| format!("type u{n} t[C{n}]\n")));
    let fields = String::from_iter((0..30_000).map(|n| format!("a{n} const[A, int8]\n")));
    let attributes = ["align[A]"; 30_000].join(", ");
    for body in [fields + "}", format!("a int8\n}} [{attributes}]")] {
        let text = format!("type t[A] {{\n{body}\n{uses}call(a const[LAST])");
        let constants = outline(&source("test.txt", &text), &[]).unwrap().constants;
        assert!(constants.contains("C0") && constants.contains("LAST"));
        assert!(constants.len() < 100, "{}", constants.len());
    }
}

#[test]
fn a_long_list_of_architectures_is_not_copied_for_each_call() {
    let target = target(&format!("meta arches[\"{}\"]\ncall()", "a".repeat(4000)));
    assert!(target.unavailable[0].reason.len() < 300);
}

#[test]
fn a_mistake_in_a_vast_line_keeps_its_place() {
    let gap = " ".repeat(1 << 20);
    assert_refused(&format!("call(a x{gap})"), "test.txt:1:8");
    let far = attempt(&format!("\ncall(a{gap}x)"))
        .unwrap_err()
        .to_string();
    assert!(
        far.contains("test.txt:2:1048583") && !far.contains('^'),
        "{far}"
    );
}

#[test]
fn a_glob_that_would_backtrack_without_end_is_refused() {
    let text = |stars| format!("call(a ptr[in, glob[\"/*/*:-/{}x\"]])", "*?".repeat(stars));
    assert_eq!(target(&text(6)).globs.len(), 1);
    assert_refused(&text(7), "more than 6 `*`");
}
