//! `--module`, with a module of our own on the kasan kernel.

use std::fs;
use std::process::Command;

use rustix::process::Signal;

use crate::debugging::{has_frames, under_gdb};
use crate::harness::{Scratch, kasan_kernel};

const SOURCE: &str = include_str!("module/finch.c");
const DESCRIPTIONS: &str = "resource fd_finch[fd]\n\
    open$finch(path ptr[in, string[\"/dev/finch\"]], flags const[2]) fd_finch\n\
    ioctl$finch(fd fd_finch, command int32[0xf101:0xf102])\n";

fn line_of(comment: &str) -> usize {
    let mut lines = SOURCE.lines();
    lines
        .position(|line| line.ends_with(&format!("/* {comment} */")))
        .unwrap()
        + 1
}

/// What the lcov report says of the line with that comment.
fn is_reached(scratch: &Scratch, comment: &str) -> Option<bool> {
    let lcov = scratch.ok("cover c --format lcov").out;
    let record = lcov.split("SF:").find(|it| it.contains("finch_ioctl"))?;
    let start = format!("DA:{},", line_of(comment));
    let count = record.lines().find_map(|line| line.strip_prefix(&start))?;
    Some(count != "0")
}

fn built() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("finch.c", SOURCE);
    scratch.write("Kbuild", include_str!("module/Kbuild"));
    scratch.write("finch.txt", DESCRIPTIONS);
    make(&scratch);
    scratch
}

/// Builds the modules that the folder's Kbuild names.
pub fn make(scratch: &Scratch) {
    let mut make = Command::new("make");
    make.args(["-C", &kasan_kernel(), "modules"])
        .env_remove("MAKEFLAGS");
    let made = make
        .arg(format!("M={}", scratch.path(".").display()))
        .output()
        .unwrap();
    assert!(
        made.status.success(),
        "{}",
        String::from_utf8_lossy(&made.stderr)
    );
}

#[test]
fn a_module_gets_parameters_symbols_and_lasting_coverage() {
    let (scratch, kernel) = (built(), kasan_kernel());
    let options = format!("--kernel {kernel} --descriptions finch.txt");
    scratch.write(
        "warn",
        "r0 = open$finch(&AUTO='/dev/finch\\x00', 0x2)\n\
         ioctl$finch(r0, 0xf101)\nioctl$warn(r0, 0xf103, 0x7)\n",
    );
    scratch.write(
        "warn.txt",
        "ioctl$warn(fd fd_finch, command int32, value int32)\n",
    );
    let more = "--descriptions warn.txt --module finch.ko --append finch.answer=42";
    scratch.write("locks", &scratch.read("warn").replace("0xf103", "0xf104"));
    let runs = scratch.list(&format!("kernel run warn locks {options} {more}"));
    let (run, deadlock) = (&runs[0], &runs[1]["finding"]);
    assert_eq!(deadlock["title"], "possible deadlock in finch_lock_both");
    let site = format!("finch.c:{}\n", line_of("locks"));
    assert!(deadlock["report"].as_str().unwrap().contains(&site));
    assert_eq!(run["calls"][1]["result"], 42);
    assert_eq!(run["finding"]["title"], "WARNING in finch_missed");
    let report = run["finding"]["report"].as_str().unwrap();
    for (comment, mark) in [("warns", " [inline]"), ("missed", "")] {
        let end = format!("finch.c:{}{mark}\n", line_of(comment));
        assert!(report.contains(&end), "{end}\n{report}");
    }

    let line = format!("locks {options} {more} --trace --gdb");
    let debugged = under_gdb(&scratch, &line, "frame\nprint 'finch.c'::answer\nbt\n");
    let frames = ["finch_lock_both", "finch_lock_both", "finch_ioctl"];
    assert!(has_frames(&debugged, &frames), "{}", debugged.out);
    for text in ["$1 = 42", "/* locks */", "  finch_reached [finch]"] {
        assert!(debugged.out.contains(text), "{text}\n{}", debugged.out);
    }

    scratch.write("modules.toml", "module = ['finch.ko']\n");
    let only = "--enable ioctl$finch --arch 64 --without hints,faults,races";
    let mut fuzzing = scratch.start(&format!(
        "kernel fuzz c {options} --config-file modules.toml {only}"
    ));
    fuzzing.until(|| {
        let corpus = scratch.run("corpus list c --programs").out;
        let calls = || corpus.lines().filter(|it| it.contains("ioctl$finch(r"));
        let has = |command| calls().any(|it| it.contains(command));
        has("0xf101")
            && has("0xf102")
            && ["reached", "rare"]
                .iter()
                .all(|it| is_reached(&scratch, it) == Some(true))
    });
    assert_eq!(fuzzing.end_with(Signal::INT), Some(0));
    let in_module = |pc: &str| pc.starts_with("0xffffffffa00");
    assert!(
        scratch
            .ok("cover c --format pcs")
            .out
            .lines()
            .any(in_module)
    );
    assert_eq!(is_reached(&scratch, "missed"), Some(false));

    fs::rename(scratch.path("finch.ko"), scratch.path("moved.ko")).unwrap();
    scratch.refused("corpus audit c", "finch.ko");
    let audit = scratch.json("corpus audit c --module moved.ko");
    let mut missing = audit["missing"].as_array().unwrap().iter();
    assert!(
        !missing.any(|pc| in_module(pc.as_str().unwrap())),
        "{audit}"
    );

    let mut changed = fs::read(scratch.path("moved.ko")).unwrap();
    changed.push(0);
    fs::write(scratch.path("finch.ko"), changed).unwrap();
    scratch.refused("corpus audit c", "was not measured on");
    scratch.refused("cover c --format lcov", "modules");
    let twice = "--module finch.ko --module moved.ko";
    scratch.refused(
        &format!("kernel run warn {options} {more} {twice}"),
        "given twice",
    );
}

#[test]
fn an_unreached_line_gets_its_branch_a_program_and_the_operands() {
    let (scratch, kernel) = (built(), kasan_kernel());
    let number = line_of("missed");
    let text = SOURCE.lines().nth(number - 1).unwrap();
    let patch = format!("--- a/finch.c\n+++ b/finch.c\n@@ -{number},0 +{number} @@\n+{text}\n");
    scratch.write("change.patch", &patch);
    scratch.fuzz_until(
        &format!(
            "--kernel {kernel} --descriptions finch.txt --module finch.ko --no-derive --jobs 1 \
             --enable ioctl$finch --arch 64 --without hints,faults,races --focus-diff change.patch"
        ),
        &[("/run/executions", 1000), ("/corpus", 2)],
    );
    let explanation = &scratch.json("status c")["run"]["focus"]["explanations"][0];
    assert_eq!(explanation["function"], "finch_missed");
    assert_eq!(explanation["entered"], false);
    let nearest = &explanation["nearest"];
    assert_eq!(nearest["function"], "finch_ioctl", "{explanation}");
    // The switch, or the test before it if the search has strayed that far.
    assert!(nearest["source"].as_str().unwrap().contains("(cmd"));
    let call = nearest["program"]["call"].as_u64().unwrap() as usize;
    let mut calls = nearest["program"]["text"].as_str().unwrap().lines();
    assert!(calls.nth(call).unwrap().contains("ioctl$finch"));
    let mut operands = nearest["comparisons"].as_array().unwrap().iter();
    assert!(operands.any(|it| it["constant"] == true && it["bytes"] == 4));
}

#[test]
fn what_cannot_be_loaded_is_refused_before_any_boot() {
    let (scratch, kernel) = (Scratch::new(), kasan_kernel());
    scratch.write("text.ko", "no module\n");
    scratch.refused("kernel fuzz c --module text.ko", "lacks CONFIG_MODULES");
    for (module, cause) in [("text.ko", "give a .ko file"), ("none.ko", "No such file")] {
        scratch.refused(
            &format!("kernel fuzz c --kernel {kernel} --module {module}"),
            cause,
        );
    }
    assert!(!scratch.path("c").exists());
}
