//! `corpus import` and `corpus export`, driven through the binary.

use std::fs;
use std::process::Command;

use program::corpusdb;
use serde_json::{Value, json};
use tempfile::TempDir;

const DESCRIPTIONS: &str = "resource fd[int32]: -1\neventfd2(count int32, flags const[0]) fd\n\
    close(file fd)\numask(mask int32)\nsyz_usb_connect(speed int32)\n";
const CONSTANTS: &str = "arches = amd64\n__NR_close = 3\n__NR_eventfd2 = 290\n__NR_umask = 95\n";
const OWN: &str = "--no-builtin-descriptions --descriptions own.txt";
const PAIR: &str = "r0 = eventfd2(0x1, 0x0)\nclose(r0)\n";

struct Scratch(TempDir);

impl Scratch {
    fn new(files: &[(&str, &[u8])]) -> Self {
        let scratch = Self(tempfile::tempdir().unwrap());
        let described = [
            ("own.txt", DESCRIPTIONS.as_bytes()),
            ("own.txt.const", CONSTANTS.as_bytes()),
        ];
        for (name, bytes) in described.iter().chain(files) {
            let path = scratch.0.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, bytes).unwrap();
        }
        scratch
    }

    /// Returns the standard output, then the errors.
    #[track_caller]
    fn run(&self, line: &str, code: i32) -> (String, String) {
        let mut trapline = Command::new(env!("CARGO_BIN_EXE_trapline"));
        let output = trapline.args(line.split(' ')).current_dir(&self.0).output();
        let output = output.unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert_eq!(output.status.code(), Some(code), "{line}\n{out}{err}");
        (out, err)
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --json"), 0).0).unwrap()
    }

    #[track_caller]
    fn refused(&self, line: &str, expected: &str) {
        let (_, err) = self.run(line, 2);
        assert!(err.contains(expected), "{line}\n{err}");
    }

    /// One field of each program.
    fn listed(&self, campaign: &str, field: &str) -> Vec<Value> {
        let programs = self.json(&format!("corpus list {campaign}"));
        let programs = programs.as_array().unwrap().iter();
        programs.map(|program| program[field].clone()).collect()
    }
}

fn database(programs: &[&str]) -> Vec<u8> {
    let mut writer = corpusdb::Writer::new(Vec::new()).unwrap();
    (programs.iter()).for_each(|text| writer.add(text.as_bytes()).unwrap());
    writer.finish().unwrap()
}

#[test]
fn an_import_accounts_for_every_program_and_keeps_what_it_repairs() {
    let older = "umask(0x1, 0x2)\nretired()\n";
    let whole = database(&["umask(0x7)\n", "umask(0x8)\n"]);
    let scratch = Scratch::new(&[
        ("in/a", PAIR.as_bytes()),
        (
            "in/b",
            b"\xef\xbb\xbf# The same.\r\nr5 = eventfd2(1, 0)  \r\n\r\nclose(r5)\r\n",
        ),
        ("in/c", older.as_bytes()),
        ("in/d", b"syz_usb_connect(0x1)\n"),
        ("in/e\x1b[2J", b"retired()\n"),
        ("in/f", b"\xff\xfe"),
        ("in/g/h", PAIR.as_bytes()),
        ("cut.db", &whole[..whole.len() - 1]),
    ]);
    let report = scratch.json(&format!("corpus import new/campaign in cut.db {OWN}"));
    assert_eq!(
        (&report["imported"], &report["duplicates"]),
        (&json!(4), &json!(1))
    );
    let repaired = &report["repaired"][0];
    assert_eq!(repaired["source"], "in/c");
    assert_eq!(repaired["repairs"][1]["kind"], "calls dropped");
    assert_eq!(repaired["repairs"][1]["line"], 2);
    let reason = "syz_usb_connect: the agent has no such pseudo-call";
    assert_eq!(report["dormant"][0]["reason"], reason);
    assert_eq!(report["unusable"].as_array().unwrap().len(), 4);
    let texts = [
        PAIR,
        "umask(0x1)\n",
        "syz_usb_connect(0x1)\n",
        "umask(0x7)\n",
    ];
    assert_eq!(scratch.listed("new/campaign", "text"), texts);
    assert_eq!(
        scratch.listed("new/campaign", "previous_texts")[1],
        json!([older])
    );

    // The campaign remembers the descriptions.
    let (again, _) = scratch.run("corpus import new/campaign in cut.db", 0);
    for expected in [
        "imported    0 programs",
        "duplicates  5",
        "in/e\\u{1b}[2J: line 1: ",
        "in/f: it is not UTF-8 text",
        "in/g: it is a folder",
        "the record runs past the end of the file",
    ] {
        assert!(again.contains(expected), "{expected}\n{again}");
    }

    scratch.run(
        &format!("kernel fuzz new/campaign --retriage-only {OWN}"),
        0,
    );
    let states = ["active", "active", "dormant", "active"];
    assert_eq!(scratch.listed("new/campaign", "state"), states);
    assert!(scratch.listed("new/campaign", "locations")[0].as_u64() > Some(0));
}

#[test]
fn an_export_strips_the_extensions_and_comes_back_from_either_form() {
    let extended = "r0 = umask(0x1) (remote)\numask(r0 or 0x2)\neventfd2(0x0, 0x1!)\n";
    let scratch = Scratch::new(&[("in.db", &database(&[PAIR, extended]))]);
    scratch.run(&format!("corpus import campaign in.db {OWN}"), 0);
    for out in ["out/corpus.db", "out/programs"] {
        let report = scratch.json(&format!("corpus export campaign {out}"));
        let stripped = json!({"threaded": 1, "pinned": 1, "pointers": 0, "remote": 1, "arch": 0, "fail_nth": 0});
        assert_eq!(
            (&report["exported"], &report["stripped"]),
            (&json!(2), &stripped)
        );
        scratch.refused(&format!("corpus export campaign {out}"), "is there already");
    }
    let exported = |name: &str| fs::read(scratch.0.path().join("out").join(name)).unwrap();
    let records = corpusdb::read(&exported("corpus.db")).unwrap().records;
    let plain = "umask(0x1)\numask(0x2)\neventfd2(0x0, 0x1)\n";
    for (record, text) in records.iter().zip([PAIR, plain]) {
        assert_eq!(String::from_utf8_lossy(&record.value), text);
        assert_eq!(exported(&format!("programs/{}", record.key)), record.value);
    }
    let report = scratch.json(&format!(
        "corpus import back out/corpus.db out/programs campaign {OWN}"
    ));
    assert_eq!(
        (&report["imported"], &report["duplicates"]),
        (&json!(3), &json!(3))
    );
}

#[test]
fn a_source_that_is_of_no_use_changes_nothing() {
    let scratch = Scratch::new(&[
        ("good", PAIR.as_bytes()),
        ("bad", b"retired()\n"),
        ("future.db", b"\xdb\xad\x0b\0\x09\0\0\0"),
    ]);
    let import = |sources: &str| format!("corpus import campaign {sources} {OWN}");
    scratch.refused(&import("good missing"), "cannot read missing");
    scratch.refused(&import("good future.db"), "it has format 9");
    scratch.refused(&import("good /dev/zero"), "larger than 8 MiB");
    scratch.refused(&import("bad"), "no program that can be used");
    scratch.refused("corpus export campaign out", "campaign");
    assert!(!scratch.0.path().join("campaign").exists() && !scratch.0.path().join("out").exists());
}
