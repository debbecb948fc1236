//! Debug information in each form that compilers and distributions give it.

use std::fs;
use std::path::Path;
use std::process::Command;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use trapline_symbols::{DebugInfo, Dwarf, Elf};

const MARK: (&str, u64) = ("mark", 0x1000);
const SOURCE: &str = "void mark(void);
static inline __attribute__((always_inline)) void inner(void) {
    mark();
}
int outer(void) {
    inner();
    return 1;
}
struct a_type_that_is_long_enough_to_be_worth_compressing { int one, two, three, four; } some[4];
";
const LINK: &str = "cc -nostdlib -static -Wl,-e,outer,--defsym=mark=0x1000 src/tiny.o -o tiny";
const STRIP: &str = "objcopy --only-keep-debug tiny tiny.dbg && strip tiny";

/// Compiles `src/tiny.o` with these flags, and runs the script.
fn build(flags: &str, script: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("src")).unwrap();
    fs::write(folder.path().join("src/tiny.c"), SOURCE).unwrap();
    let script = format!("cc -c -g -O1 -fno-pie {flags} src/tiny.c -o src/tiny.o && {script}");
    let mut sh = Command::new("sh");
    sh.args(["-c", &script]).current_dir(&folder);
    assert!(sh.status().unwrap().success(), "{script}");
    folder
}

/// The functions and lines at the call of `mark`, if there is debug information.
fn frames(elf: &Elf) -> Option<Vec<String>> {
    let binary = elf.binary().unwrap();
    let debug = DebugInfo::load(&binary).unwrap()?;
    let functions = binary.functions();
    let outer = functions.iter().find(|it| it.symbol == "outer").unwrap();
    let frames = debug.frames(binary.calls(outer, MARK.1)[0] - 1).unwrap();
    Some(
        (frames
            .iter()
            .map(|it| format!("{}:{}", it.function, it.line)))
        .collect(),
    )
}

fn assert_is_whole(elf: &Elf, form: &str) {
    assert_eq!(frames(elf).unwrap(), ["inner:3", "outer:6"], "{form}");
    let binary = elf.binary().unwrap();
    let debug = DebugInfo::load(&binary).unwrap().unwrap();
    let functions = binary.functions();
    let outer = functions.iter().find(|it| it.symbol == "outer").unwrap();
    let call = binary.calls(outer, MARK.1)[0] - 1;
    // Before any `.dwo` file is read, and after.
    for _ in 0..2 {
        let unit = debug.unit_at(call).unwrap();
        assert!(unit.path().unwrap().ends_with("/src/tiny.c"), "{form}");
        assert!(unit.statements().unwrap().iter().any(|it| it.line == 3));
        assert!(unit.function_names().unwrap().contains(&"inner"), "{form}");
        let declared = unit.declaration(&debug.frames(call).unwrap()[0]);
        let declared = declared.unwrap().unwrap();
        assert_eq!(declared.line, 2, "{form}");
        assert!(unit.files().unwrap()[declared.file].ends_with("/src/tiny.c"));
    }
    let dwarf = Dwarf::load(&binary).unwrap().unwrap();
    let whole = dwarf.whole(dwarf.units().next().unwrap());
    assert_eq!(whole.get().name.unwrap().slice(), b"src/tiny.c", "{form}");
}

#[test]
fn a_program_has_its_lines_in_every_form() {
    let link = format!("{STRIP} && objcopy --add-gnu-debuglink=tiny.dbg tiny");
    let by_sum = format!("objcopy -R .note.gnu.build-id tiny && {link}");
    for (flags, script) in [
        ("", "true"),
        ("", "objcopy --compress-debug-sections=zlib tiny"),
        ("", "objcopy --compress-debug-sections=zlib-gnu tiny"),
        ("", "objcopy --compress-debug-sections=zstd tiny"),
        ("-gsplit-dwarf -gdwarf-5", "true"),
        ("-gsplit-dwarf -gdwarf-4", "true"),
        ("-gsplit-dwarf -gz", "true"),
        ("-gsplit-dwarf -fdebug-prefix-map=$PWD=/moved", "true"),
        ("-gsplit-dwarf -gdwarf-4", "dwp -e tiny && rm src/tiny.dwo"),
        ("", &link),
        ("", &by_sum),
        ("", &format!("{STRIP} && mv tiny.dbg tiny.debug")),
    ] {
        let folder = build(flags, &format!("{LINK} -Wl,--build-id && {script}"));
        let elf = Elf::read(&folder.path().join("tiny")).unwrap();
        assert_is_whole(&elf, &format!("{flags} {script}"));
    }
}

#[test]
fn a_module_has_its_lines_in_every_form() {
    let separate = "objcopy --only-keep-debug --compress-debug-sections src/tiny.o src/tiny.dbg \
        && objcopy --strip-debug --add-gnu-debuglink=src/tiny.dbg src/tiny.o";
    for (flags, script) in [
        ("-gz", "true"),
        ("", "objcopy --compress-debug-sections=zstd src/tiny.o"),
        ("-gsplit-dwarf -gz", "true"),
        ("", separate),
    ] {
        let folder = build(flags, script);
        let elf = Elf::read(&folder.path().join("src/tiny.o")).unwrap();
        assert_is_whole(
            &elf.linked(0x10_0000, MARK).unwrap(),
            &format!("{flags} {script}"),
        );
    }
}

#[test]
fn files_of_another_build_are_not_used() {
    let rebuild =
        "sed -i s/inner/other/ src/tiny.c && cc -c -g -O1 -gsplit-dwarf src/tiny.c -o src/tiny.o";
    let folder = build("-gsplit-dwarf", &format!("{LINK} && {rebuild}"));
    let elf = Elf::read(&folder.path().join("tiny")).unwrap();
    assert_eq!(frames(&elf).unwrap(), [":3"]);

    let other = format!("{LINK} -Wl,--build-id=0x01 && mv tiny tiny.debug");
    let folder = build("", &format!("{other} && {LINK} -Wl,--build-id=0x02,-S"));
    assert_eq!(
        frames(&Elf::read(&folder.path().join("tiny")).unwrap()),
        None
    );
}

#[test]
fn damage_to_compressed_sections_gives_an_error_or_less() {
    let object = fs::read(build("-gz", "true").path().join("src/tiny.o")).unwrap();
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let damages = prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..6);
    proptest!(config, |(damage in damages)| {
        let mut object = object.clone();
        for (at, byte) in damage {
            *at.get_mut(&mut object) = byte;
        }
        let length = object.len();
        if let Ok(elf) = Elf::new(Path::new("/absent/tiny.o"), object).linked(0x10_0000, MARK) {
            prop_assert!((length..length * 2).contains(&elf.len()));
            let debug = elf.binary().and_then(|it| DebugInfo::load(&it));
            let _ = debug.map(|it| it.map(|it| it.frames(0x10_0004).map(|it| it.len())));
        }
    });
}
