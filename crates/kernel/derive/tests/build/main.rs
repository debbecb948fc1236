//! Reads drivers of different styles, from object files that the tests compile and never run.

mod summary;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;
use trapline_derive::build;
use trapline_derive::model::ParameterValue;

const DRIVERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/build/drivers");
const FULL: &[&str] = &["-g"];
const REDUCED: &[&str] = &["-g", "-femit-struct-debug-baseonly"];
const NO_DEBUG: &[&str] = &[];
const NAMES: [&str; 6] = ["vault", "relay", "ledger", "mux", "parcel", "beacon"];

/// A module with its source, in a folder of its own.
struct Module {
    folder: TempDir,
    source: PathBuf,
    object: PathBuf,
}

impl Module {
    fn build(name: &str, flags: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let source = folder.path().join(format!("{name}.c"));
        fs::copy(format!("{DRIVERS}/{name}.c"), &source).unwrap();
        fs::copy(format!("{DRIVERS}/vault.h"), folder.path().join("vault.h")).unwrap();
        let object = source.with_extension("ko");
        let mut gcc = Command::new("gcc");
        gcc.args([
            "-c",
            "-O2",
            "-fno-builtin",
            "-fno-pie",
            "-mcmodel=kernel",
            "-fno-jump-tables",
        ]);
        gcc.arg("-fsanitize-coverage=trace-pc,trace-cmp")
            .args(flags);
        gcc.arg(format!("-I{DRIVERS}/include"))
            .arg(&source)
            .arg("-o")
            .arg(&object);
        assert!(gcc.status().unwrap().success());
        Self {
            folder,
            source,
            object,
        }
    }

    fn read(&self) -> (Vec<String>, Vec<String>) {
        let tree = Path::new(DRIVERS);
        let (model, warnings) =
            build::read(None, std::slice::from_ref(&self.object), Some((tree, tree)));
        (summary::lines(&model), warnings)
    }

    fn without_source(self) -> Vec<String> {
        fs::remove_file(&self.source).unwrap();
        let (lines, warnings) = self.read();
        let name = self.source.file_name().unwrap().to_str().unwrap();
        assert!(
            matches!(&warnings[..], [only] if only.contains(name)),
            "{warnings:?}"
        );
        lines
    }
}

fn assert_reads(name: &str, expected: &[&str]) {
    let (lines, warnings) = Module::build(name, REDUCED).read();
    assert_eq!(lines, expected);
    assert_eq!(warnings, [""; 0]);
}

#[test]
fn a_switch_shows_handles_pointers_lengths_and_flags() {
    assert_reads(
        "vault",
        &[
            "vault_ioctl: /dev/vault",
            "VAULT_DROP <vault_boxes>",
            "VAULT_RUN *In {steps *In [{kind u8(1, 2, 7), box In <vault_boxes>}; 2:8], n count(steps), notify In <fd>}",
            "VAULT_WRITE *In {box In <vault_boxes>, amount bytes(where), secret In <box_secret>, where *In [u8; 0:100]}",
            "VAULT_CREATE *InOut {size u32[1:512], flags u32(0, 1, 8), box Out <vault_boxes>, spare u32=0x0, secret Out <box_secret>}",
        ],
    );
}

#[test]
fn a_table_of_handlers_is_followed_and_so_is_a_new_file() {
    assert_reads(
        "relay",
        &[
            "relay_ioctl:",
            "RELAY_BURST *In {line In <lines>, many count(levels), levels [u16; 0:5]}",
            "RELAY_TAP *InOut {line In <lines>, result Out <fd_tap_fops>}",
            "RELAY_OPEN *InOut {line Out <lines>, label text(left, right)}",
            "tap_ioctl:",
            "TAP_GAIN *In u32[0:11]",
            "TAP_COUNT *Out u32",
        ],
    );
}

#[test]
fn commands_without_types_get_those_that_their_code_copies() {
    assert_reads(
        "ledger",
        &[
            "ledger_ioctl, ledger_write:",
            "0x4c01 u64 -> <account_number>",
            "0x4c02 *In {account In <account_number>, bytes bytes(trailing_data), trailing_data [u8; 0:32]}",
            "0x4c03 *In {mode u32(0, 1, 2, 3, 8, 16, 64, 90, 4096), ceiling u32}",
            "0x4c04 *Out {mode u32, ceiling u32}",
            "0x4c05 *In {total bytes(parent), magic u32=0x1ed9e4, trailing_data [u8; 0:128]}",
            "write {magic u32=0xe27, account In <account_number>}",
            "control: depth=%d[0:9]",
            "control: move %d %x",
            "control: slow",
            "control: fast",
        ],
    );
}

#[test]
fn a_command_is_split_by_the_field_that_says_what_it_does() {
    assert_reads(
        "mux",
        &[
            "mux_ioctl:",
            "MUX_DO_0 *InOut {op u32=0x0, value Out <pipes>, extra u64}",
            "MUX_DO_1 *InOut {op u32=0x1, value In <pipes>, extra *In [u8; 24]}",
            "MUX_DO_2 *InOut {op u32=0x2, value u32[20:90], extra u64}",
        ],
    );
}

#[test]
fn helpers_that_take_any_memory_lose_no_types() {
    assert_reads(
        "parcel",
        &[
            "parcel_ioctl, parcel_write:",
            "PARCEL_NEW *Out <shelves>",
            "PARCEL_SIZE *In {kind u8, shelf In <shelves>, rows u32(4, 8, 16), bytes u32(32, 64, 96, 128)}",
            "write {type u16=0x1, length u16, trailing_data [{shelf In <shelves>, weight u32[0:7]}; 1:1]}",
            "write {type u16=0x2, length bytes(trailing_data), trailing_data [u8; 0:16]}",
        ],
    );
}

/// The kernel's real headers and tables, with reduced debug information.
#[test]
fn a_whole_kernel_is_read() {
    let folder = kbuild::cached(kbuild::Profile::Kasan).expect("`make test` builds this kernel");
    let (model, warnings) = build::read(Some(&folder.join("vmlinux")), &[], None);
    assert_eq!(warnings, [""; 0]);
    let configure = model.drivers["lo_fops"]
        .ioctls
        .iter()
        .find(|it| it.name == "LOOP_CONFIGURE");
    assert_eq!(configure.unwrap().number, 0x4c0a);
    assert_eq!(model.records["loop_config$LOOP_CONFIGURE"].size, 304);
    let lines = summary::lines(&model);
    for expected in [
        "tun_chr_ioctl: /dev/net/tun",
        "LOOP_SET_FD <fd>",
        "TUNSETTXFILTER *In {flags u16(0, 1), count count(addr), addr [[u8; 6]]}",
        "netdev 1 in all",
        "1 {NETDEV_A_DEV_IFINDEX! <ifindex>}",
        "affinity_scope: numa",
    ] {
        assert!(lines.iter().any(|it| it == expected), "{expected}");
    }
    let errors = model.file_systems["ext4"]
        .parameters
        .iter()
        .find(|it| it.name == "errors");
    let words = ["continue", "panic", "remount-ro"].map(String::from);
    assert_eq!(errors.unwrap().value, ParameterValue::Text(words.into()));
    assert!(
        model
            .requests
            .iter()
            .any(|it| it.name == "RTM_NEWADDR_PF_INET" && it.policy.is_some())
    );
    assert!(
        model
            .socket_options
            .iter()
            .any(|it| (&*it.name, it.level, it.number) == ("TCP_CORK", 6, 3))
    );
}

#[test]
fn each_operation_gets_the_attributes_that_it_reads() {
    assert_reads(
        "beacon",
        &[
            "beacon 3 in the first namespace",
            "1 {BEACON_A_LEVEL! u8[2:9], BEACON_A_FLAGS u32(0, 4, 16), BEACON_A_WINDOW! {start u16, width u16[0:40]}, \
         BEACON_A_AREA {AREA_A_RADIUS u16}, BEACON_A_KEY bytes[24:24]}",
            "2 {BEACON_A_HOPS [{HOP_A_KIND! u32(3, 70)}]}",
            "3 dumps",
        ],
    );
}

#[test]
fn source_is_found_without_debug_information_and_after_a_move() {
    let expected = Module::build("vault", FULL).read();
    assert_eq!(Module::build("vault", NO_DEBUG).read(), expected);

    let (mut module, elsewhere) = (Module::build("vault", FULL), tempfile::tempdir().unwrap());
    fs::rename(module.folder.path(), elsewhere.path()).unwrap();
    module.object = elsewhere.path().join("vault.ko");
    assert_eq!(module.read(), expected);
}

#[test]
fn without_source_the_binary_gives_commands_and_structs() {
    // Two structs have the size that these commands name.
    let either = "union {vault_write {box u32, amount u16, secret u64, where u64}, \
                  vault_create {size u32, flags u32, box u32, spare u32, secret u64}}";
    let expected = [
        "vault_ioctl: /dev/vault",
        "0x7603 ?",
        "0x40107602 *In {steps u64, n u32, notify u32}",
        &format!("0x40187601 *In {either}"),
        &format!("0xc0187610 *InOut {either}"),
    ];
    assert_eq!(Module::build("vault", FULL).without_source(), expected);
    assert_eq!(
        Module::build("vault", &["-gdwarf-4"]).without_source(),
        expected
    );
}

#[test]
fn without_source_the_binary_gives_policies() {
    let policy = "{BEACON_A_LEVEL u8[2:9], BEACON_A_FLAGS u32(0, 4, 16), BEACON_A_WINDOW bytes[4:4], \
                  BEACON_A_AREA {AREA_A_RADIUS u16}, BEACON_A_HOPS {HOP_A_KIND u32}, BEACON_A_KEY bytes[0:64]}";
    let expected = [
        "beacon 3 in the first namespace",
        &format!("1 {policy}"),
        &format!("2 {policy}"),
        "3 dumps",
    ];
    assert_eq!(Module::build("beacon", FULL).without_source(), expected);
}

#[test]
fn symbols_alone_give_the_commands() {
    let expected = [
        "ledger_ioctl:",
        "0x4c01 ?",
        "0x4c02 ?",
        "0x4c03 ?",
        "0x4c04 ?",
        "0x4c05 ?",
    ];
    assert_eq!(Module::build("ledger", NO_DEBUG).without_source(), expected);
}

#[test]
fn a_handler_that_cannot_be_followed_gets_the_commands_of_its_header() {
    let module = Module::build("vault", NO_DEBUG);
    let text = fs::read_to_string(&module.source).unwrap();
    fs::write(
        &module.source,
        text.replace("switch (cmd)", "switch (elsewhere(cmd))"),
    )
    .unwrap();
    let lines = module.read().0;
    let names = Vec::from_iter(lines.iter().skip(1).map(|it| it.split(' ').next().unwrap()));
    for name in ["VAULT_DROP", "VAULT_RUN", "VAULT_WRITE", "VAULT_CREATE"] {
        assert!(names.contains(&name), "{lines:?}");
    }
}

#[test]
fn a_file_that_is_no_binary_gets_a_warning() {
    let (model, warnings) = build::read(Some(Path::new(&format!("{DRIVERS}/vault.c"))), &[], None);
    assert_eq!(model, Default::default());
    assert!(
        matches!(&warnings[..], [only] if only.contains("vault.c")),
        "{warnings:?}"
    );
}

fn runner(cases: u32) -> proptest::test_runner::TestRunner {
    proptest::test_runner::TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })
}

/// A reader that panics gives a warning, and damaged source must give none.
#[test]
fn damaged_source_is_read_as_far_as_it_goes() {
    for name in NAMES {
        let module = Module::build(name, NO_DEBUG);
        let text = fs::read_to_string(&module.source).unwrap();
        let words =
            Vec::from_iter(text.split_inclusive(|it: char| !it.is_alphanumeric() && it != '_'));
        let swaps = prop::collection::vec((0..words.len(), 0..words.len()), 1..12);
        let result = runner(60).run(&swaps, |swaps| {
            let mut damaged = words.clone();
            swaps
                .iter()
                .for_each(|&(to, from)| damaged[to] = words[from]);
            fs::write(&module.source, damaged.concat()).unwrap();
            prop_assert_eq!(module.read().1, [""; 0]);
            Ok(())
        });
        result.unwrap();
    }
}

#[test]
fn a_damaged_binary_is_read_as_far_as_it_goes() {
    for name in ["vault", "beacon"] {
        let module = Module::build(name, FULL);
        fs::remove_file(&module.source).unwrap();
        let bytes = fs::read(&module.object).unwrap();
        let changes = prop::collection::vec((0..bytes.len(), any::<u8>()), 1..40);
        let result = runner(100).run(&changes, |changes| {
            let mut damaged = bytes.clone();
            changes.iter().for_each(|&(at, byte)| damaged[at] = byte);
            fs::write(&module.object, damaged).unwrap();
            prop_assert!(module.read().1.iter().all(|it| it.contains(name)));
            Ok(())
        });
        result.unwrap();
    }
}
