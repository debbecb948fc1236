//! Linking an object file that the C compiler made.

use std::process::Command;
use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use trapline_symbols::{Binary, DebugInfo, Module};

const BASE: u64 = 0xffff_ffff_a000_0000;
const MARK: (&str, u64) = ("mark", BASE - 16);
const SOURCE: &str = r#"void mark(void), other(void);
__attribute__((section(".modinfo"), used)) static const char info[] = "named=no\0name=tiny";
__attribute__((section(".text.rare"))) int rare(void) { other(); mark(); return 1; }
__attribute__((section(".init.text"))) int start(void) { mark(); return 2; }
int common(void) { mark(); return 3; }
"#;

static OBJECT: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("tiny.c"), SOURCE).unwrap();
    let mut cc = Command::new("cc");
    cc.args(["-c", "-g", "-O1", "tiny.c"]).current_dir(&folder);
    assert!(cc.status().unwrap().success());
    std::fs::read(folder.path().join("tiny.o")).unwrap()
});

#[test]
fn each_section_of_code_gets_its_calls_and_its_lines() {
    let module = Module::parse(&OBJECT).unwrap();
    assert_eq!(module.info("name"), Some("tiny"));
    assert!(module.imports("mark") && !module.imports("common"));
    let code = module.code();
    let names = Vec::from_iter(code.iter().map(|section| &*section.name));
    assert_eq!(names, [".text", ".text.rare"]);

    let linked = module.link(BASE, MARK).unwrap();
    let binary = Binary::parse(&linked).unwrap();
    let (functions, debug) = (
        binary.functions(),
        DebugInfo::load(&binary).unwrap().unwrap(),
    );
    for ((function, section), expected) in functions
        .iter()
        .zip(&code)
        .zip([("common", 5), ("rare", 3)])
    {
        assert_eq!(function.range.start, BASE + section.offset);
        let calls = binary.calls(function, MARK.1);
        assert_eq!(calls.len(), 1);
        let frame = debug.frames(calls[0] - 1).unwrap()[0];
        assert_eq!((frame.function, frame.line), expected);
    }
    assert_eq!(
        (functions[2].symbol, binary.code(&functions[2])),
        ("start", None)
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn damage_gives_an_error_or_a_copy_of_the_same_size(
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..12),
    ) {
        let mut object = OBJECT.clone();
        for (at, byte) in damage {
            *at.get_mut(&mut object) = byte;
        }
        if let Ok(module) = Module::parse(&object) {
            prop_assert!(module.code().is_sorted_by_key(|section| section.offset));
            if let Ok(linked) = module.link(BASE, MARK) {
                prop_assert_eq!(linked.len(), object.len());
            }
        }
    }
}
