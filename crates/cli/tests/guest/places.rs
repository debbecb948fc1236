//! Bugs whose reports give one title, in a module of our own on the kasan kernel.

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{Scratch, kasan_kernel};
use crate::modules::make;

const SOURCE: &str = include_str!("module/twins.c");
const DESCRIPTIONS: &str = "resource fd_twins[fd]\n\
    open$twins(path ptr[in, string[\"/dev/twins\"]], flags const[2]) fd_twins\n\
    ioctl$get(fd fd_twins, command const[0xf201])\n\
    ioctl$set(fd fd_twins, command const[0xf202])\n\
    ioctl$any(fd fd_twins, command int32, value int32)\n";
const OPEN: &str = "r0 = open$twins(&AUTO='/dev/twins\\x00', 0x2)\n";

/// Returns the options that use it.
fn build(scratch: &Scratch, source: &str, flags: &str) -> String {
    scratch.write("twins.c", source);
    scratch.write(
        "Kbuild",
        &format!("obj-m += twins.o\nccflags-y += {flags}\n"),
    );
    scratch.write("twins.txt", DESCRIPTIONS);
    make(scratch);
    let kernel = kasan_kernel();
    format!("--kernel {kernel} --descriptions twins.txt --module twins.ko")
}

fn findings(scratch: &Scratch) -> Vec<Value> {
    serde_json::from_str(&scratch.run("findings c --json").out).unwrap_or_default()
}

fn fuzz_until(scratch: &Scratch, options: &str, reached: impl Fn(&[Value]) -> bool) {
    let only = "--enable ioctl$get,ioctl$set --arch 64 --without hints,faults,races";
    let mut fuzzing = scratch.start(&format!(
        "kernel fuzz c {options} {only} --jobs 1 --repro-share 0"
    ));
    fuzzing.until(|| reached(&findings(scratch)));
    assert_eq!(fuzzing.end_with(Signal::INT), Some(0));
}

/// How a report names the line with that comment.
fn place(source: &str, comment: &str) -> String {
    let line = source.lines().position(|it| it.contains(comment)).unwrap();
    format!("twins.c:{} twins_ioctl", line + 1)
}

#[test]
fn two_warnings_in_one_function_stay_two_findings_through_a_fix() {
    let scratch = Scratch::new();
    let options = build(&scratch, SOURCE, "");
    fuzz_until(&scratch, &options, |all| all.len() == 2);
    let before = findings(&scratch);
    let index_of = |comment| {
        let report = |it: &Value| format!("c/findings/{}/report.txt", it["id"].as_str().unwrap());
        let has_place = |it| scratch.read(&report(it)).contains(&place(SOURCE, comment));
        before.iter().position(has_place).unwrap()
    };
    let (first, second) = (index_of("/* first"), index_of("/* second"));
    assert!(
        before
            .iter()
            .any(|it| it["title"] == "WARNING in twins_ioctl")
    );

    // The second comes to stand on the line of the first, and there is no debug information.
    let start = SOURCE
        .find("static __always_inline long twins_get")
        .unwrap();
    let end = SOURCE
        .find("static __always_inline long twins_set")
        .unwrap();
    let fixed = [&SOURCE[..start], &SOURCE[end..]].concat();
    let fixed = fixed.replace("twins_get(cmd) + ", "");
    assert_eq!(place(&fixed, "/* second"), place(SOURCE, "/* first"));
    let id = |index: usize| before[index]["id"].as_str().unwrap();
    scratch.ok(&format!("repro c {} --time 0s", id(first)));
    build(&scratch, &fixed, "-g0");
    let crashes = |all: &[Value]| -> u64 { all.iter().filter_map(|it| it["count"].as_u64()).sum() };
    let resumed = format!("{options} --no-retry");
    fuzz_until(&scratch, &resumed, |all| crashes(all) > crashes(&before));
    let after = findings(&scratch);
    assert_eq!(
        (after.len(), &after[first]["count"]),
        (2, &before[first]["count"])
    );

    scratch.ok(&format!("repro c {} --time 0s", id(second)));
    let report = scratch.ok(&format!("findings c --markdown {}", id(second)));
    assert!(
        report.out.contains(&place(&fixed, "/* second")),
        "{}",
        report.out
    );
    assert!(!report.out.contains(&place(SOURCE, "/* second")));

    for (index, verdict) in [(first, "another bug"), (second, "still there")] {
        let program = scratch.read(&format!("c/findings/{}/repro.prog", id(index)));
        let header = program.lines().take_while(|it| it.starts_with('#'));
        let header = String::from_iter(header.flat_map(|it| [it, "\n"]));
        scratch.write("check", &format!("{header}{OPEN}ioctl$set(r0, 0xf202)\n"));
        let outcome = scratch.run(&format!("kernel run --expect-clean check {options}"));
        assert!(
            outcome.out.contains(verdict),
            "{}{}",
            outcome.out,
            outcome.err
        );
    }
}

#[test]
fn faults_in_two_inlined_functions_get_two_titles() {
    let scratch = Scratch::new();
    let options = build(&scratch, SOURCE, "");
    for (name, command) in [("load", "0xf203"), ("store", "0xf204")] {
        scratch.write(
            name,
            &format!("{OPEN}ioctl$any(r0, {command}, 0x7a11ed01)\n"),
        );
    }
    let runs = scratch.list(&format!("kernel run load store {options}"));
    let plain = "general protection fault in twins_ioctl";
    assert_eq!(runs[0]["finding"]["title"], plain);
    assert_eq!(
        runs[1]["finding"]["title"],
        format!("{plain} (twins_store, *READ_ONCE(nothing) = 1)")
    );
}
