//! `kernel run` with gdb, with C reproducers, and with traces.

use std::fs;

use rustix::process::Signal;

use crate::harness::{Outcome, Scratch, canary_program, parent_of_living, wait_until};

const WARNS: &str = r#"
#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>
int main(int argc, char **argv)
{
	printf("%d \033[2J\n", argc);
	return ioctl(open("/dev/canary", O_RDWR), 0xcb01);
}
"#;

/// Runs `line` with `--gdb` and these commands.
pub fn under_gdb(scratch: &Scratch, line: &str, commands: &str) -> Outcome {
    scratch.write("commands", commands);
    scratch.run(&format!("kernel run {line} -- -nx -batch -x commands"))
}

/// Whether a backtrace has these functions, in this order.
pub fn has_frames(outcome: &Outcome, functions: &[&str]) -> bool {
    let mut frames = outcome.out.lines().filter(|it| it.starts_with('#'));
    (functions.iter()).all(|name| frames.any(|it| it.contains(&format!(" {name} ("))))
}

#[test]
fn gdb_stops_in_the_code_at_fault_and_stays_there() {
    let scratch = Scratch::new();
    for (name, function) in [("warn", "canary_warn"), ("state-machine", "panic")] {
        let (program, title) = canary_program(name);
        scratch.write(name, &program);
        let line = format!("{name} --gdb --fail-on-finding");
        let outcome = under_gdb(&scratch, &line, "continue\nbt\n");
        let all = format!("{}{}", outcome.out, outcome.err);
        assert_eq!(outcome.code, Some(3), "{all}");
        assert!(all.contains(&format!("finding: {title}")), "{all}");
        assert!(all.contains("cannot go on"), "{all}");
        assert!(has_frames(&outcome, &[function, "canary_ioctl"]), "{all}");
    }
}

#[test]
fn a_stop_at_the_prompt_is_no_hang_and_ctrl_c_is_left_to_gdb() {
    let scratch = Scratch::new();
    scratch.write("p", "eventfd2(0x2a, 0x0)\n");
    scratch.write(
        "commands",
        "break do_eventfd\ncontinue\nprint count\n\
         shell touch stopped; until test -e go; do sleep 0.1; done; sleep 4\n\
         continue\nshell touch ended\nshell while test -e go; do sleep 0.1; done\n",
    );
    let line = "kernel run p --hang-timeout 1s --gdb=start -- -nx -batch -x commands";
    let mut running = scratch.start(line);
    running.until(|| scratch.path("stopped").exists());
    rustix::process::kill_process(running.pid(), Signal::INT).unwrap();
    scratch.write("go", "");
    running.until(|| scratch.path("ended").exists());
    let children = running.guests();
    fs::remove_file(scratch.path("go")).unwrap();
    assert_eq!(running.wait(), Some(0));
    let all = scratch.read("out") + &scratch.read("err");
    assert!(
        all.contains("$1 = 42") && all.contains("reported nothing"),
        "{all}"
    );
    assert_eq!(children.len(), 2);
    wait_until(|| children.iter().all(|&it| parent_of_living(it).is_none()));
}

#[test]
fn what_cannot_be_debugged_or_traced_is_refused_with_the_reason() {
    let scratch = Scratch::new();
    scratch.write("p", "getuid()\n");
    scratch.write("a.c", WARNS);
    scratch.write("wrong.c", "int main(void)\n{\n\treturn nothing;\n}\n");
    let kernel = kbuild::Kernel::open(None).unwrap();
    fs::copy(kernel.image, scratch.path("bzImage")).unwrap();
    for (options, cause) in [
        ("p --gdb --kernel bzImage --no-derive", "no vmlinux"),
        ("p --trace --kernel bzImage --no-derive", "no vmlinux"),
        ("p p --gdb", "one file"),
        ("p --gdb --json", "standard output"),
        ("p --gdb --expect-clean", "fresh guests"),
        ("a.c --trace", "no coverage"),
        ("a.c --sandbox user", "as root"),
        ("wrong.c", "wrong.c:3"),
    ] {
        scratch.refused(&format!("kernel run {options}"), cause);
    }
    let outcome = scratch.run_with("kernel run p --gdb", &[("PATH", "/nowhere")]);
    assert!(outcome.code == Some(2) && outcome.err.contains("install gdb"));
}

#[test]
fn anyones_c_runs_in_a_guest_and_its_output_stays_text() {
    let scratch = Scratch::new();
    scratch.write("download", WARNS);
    scratch.write("quiet.c", "int main(void) { return 7; }\n");
    let outcome = scratch.run("kernel run download quiet.c --json");
    assert_eq!(outcome.code, Some(3), "{}", outcome.err);
    let runs: serde_json::Value = serde_json::from_str(&outcome.out).unwrap();
    assert_eq!(runs[0]["finding"]["title"], "WARNING in canary_warn");
    let output = runs[0]["c"]["output"].as_str().unwrap();
    assert!(
        output.starts_with('1') && !output.contains('\x1b'),
        "{output}"
    );
    assert!(runs[1]["c"]["exit_code"] == 7 && runs[1]["finding"].is_null());
}

#[test]
fn our_c_brings_its_guest_and_can_check_a_fix() {
    let scratch = Scratch::new();
    let header = "# trapline reproducer 1\n# guest: {\"append\": [\"a=1 b\"]}\n";
    scratch.write("p", &format!("{header}getuid()\n"));
    scratch.write("p.c", &scratch.ok("kernel c p --print-results").out);
    let outcome = scratch.ok("kernel run p.c --expect-clean --repeat 1");
    assert!(outcome.err.contains("p.c runs with --append a=1 b"));
    assert!(outcome.out.contains("p.c: clean"), "{}", outcome.out);
}

#[test]
fn a_trace_nests_each_function_under_its_caller_up_to_the_crash() {
    let scratch = Scratch::new();
    scratch.write("p", &canary_program("warn").0);
    let calls = &scratch.json("kernel run p --trace")[0]["calls"];
    let depth = |call: usize, name: &str| {
        let mut visits = calls[call]["trace"].as_array().unwrap().iter();
        let visit = visits.find(|it| it["function"] == name);
        visit.and_then(|it| it["depth"].as_u64())
    };
    let opening = depth(0, "do_sys_openat2").unwrap();
    assert_eq!(depth(0, "do_filp_open"), Some(opening + 1));
    assert_eq!(depth(0, "path_openat"), Some(opening + 2));
    assert_eq!(depth(0, "fd_install"), Some(opening + 1));
    assert_eq!(depth(0, "canary_ioctl"), None);
    assert!(depth(1, "canary_ioctl").unwrap() < depth(1, "canary_warn").unwrap());
    assert_eq!(depth(1, "panic"), None);
}
