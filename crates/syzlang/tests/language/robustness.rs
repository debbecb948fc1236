use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use trapline_syzlang::outline;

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
call$a(fd fd, arg ptr[inout, choice], n len[arg], area vma[1:4]) sock (no_minimize)
"#;

const SPLINTERS: &str = "[ ] { } ( ) , : - = \" ` ' # \n \r é \u{feff} 0 1 7 64 -1 0xffffffffffffffff \
    16777216 int8 int64 void opt header choice attr small BODY INT bits names fd parent GONE array \
    ptr string len packed varlen size type";

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let saved = format!("\u{feff}{}", SAMPLE.trim_end().replace('\n', " \t\r\n\r\n"));
    assert_eq!(
        format!("{:?}", target(&saved)),
        format!("{:?}", target(SAMPLE))
    );
    assert_refused("\u{feff}call(a x)\r\n", "test.txt:1:8");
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
                prop_assert!(target.types.iter().all(|ty| holds_its_fields(&target, ty)));
            }
        }
    }
}

fn holds_its_fields(target: &Target, ty: &Type) -> bool {
    let (Kind::Struct(layout), Some(size)) = (&ty.kind, ty.size) else {
        return true;
    };
    // A type that names a constant with no value has no true layout, and no call reaches it.
    target.calls.is_empty()
        || layout
            .fields
            .iter()
            .all(|field| field.place.unwrap().offset + target[field.ty].size.unwrap() <= size)
}
