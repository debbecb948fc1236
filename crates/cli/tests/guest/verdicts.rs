//! Exit code 0 from a check means that the work was done, and that nothing is open.

use crate::harness::{Outcome, Scratch, canary_program};
use crate::reproducing::plant;

const COUNTED: &str = "# trapline reproducer 1\n# reproduced: 200 of 200\n";
const GATE: &str = "kernel fuzz c --enable getpid --max-execs 20 --repro-share 0 --fail-on-finding";

#[track_caller]
fn ends(outcome: Outcome, code: i32, words: &str) {
    let said = outcome.out + &outcome.err;
    assert_eq!(outcome.code, Some(code), "{said}");
    assert!(said.contains(words), "no {words:?} in {said}");
}

#[test]
fn a_call_that_was_not_made_as_written_proves_nothing() {
    let scratch = Scratch::new();
    for (program, options, doubt) in [
        (
            "getpid() (arch: 32)",
            "--append ia32_emulation=0",
            "32-bit entry may be off",
        ),
        ("munmap$all(0x0, 0x7ffffffff000)", "", "its worker died"),
        ("syslog$off(0x6)", "", "the agent refuses it"),
        ("pause()", "", "cut short"),
        (
            "getpid()",
            "--append kfence.sample_interval=0",
            "detectors off",
        ),
        (
            &format!("{}getpid()", "pause() (async)\n".repeat(5)),
            "",
            "got no thread",
        ),
    ] {
        let own =
            "munmap$all(start const[0], size const[0x7ffffffff000])\nsyslog$off(to const[6])\n";
        scratch.write("own.txt", own);
        scratch.write("program", program);
        let line = "kernel run --expect-clean program --repeat 1 --descriptions own.txt";
        ends(scratch.run(&format!("{line} {options}")), 1, doubt);
    }
}

#[test]
fn a_last_call_that_ends_its_process_and_a_first_round_that_makes_a_file_are_proof() {
    let scratch = Scratch::new();
    scratch.write("exits", "getpid()\nexit_group(0x0)\n");
    let once = "r0 = open$once(&AUTO='/once\\x00', 0xc2, 0x180)\nclose(r0)\n";
    scratch.write("makes", &format!("{COUNTED}# rounds: 2\n{once}"));
    let own =
        "open$once(path ptr[in, string[\"/once\"]], flags const[0xc2], mode const[0x180]) fd\n";
    scratch.write("own.txt", own);
    scratch.ok("kernel run --expect-clean exits makes --repeat 1 --descriptions own.txt");
}

#[test]
fn the_options_of_a_syzkaller_reproducer_are_followed_or_named() {
    let scratch = Scratch::new();
    let options = r#"#{"repeat":true,"repeat_times":2,"procs":4,"sandbox":"setuid"}"#;
    scratch.write("program", &format!("{options}\ngetuid()\n"));
    let outcome = scratch.run("kernel run program --expect-clean --repeat 1 --json");
    assert!(outcome.out.contains("65534"), "{}", outcome.out);
    ends(outcome, 1, "unclear: it ran without syzkaller's procs=4");
}

#[test]
fn a_stored_finding_fails_a_run_until_its_reproducer_is_clean() {
    let (scratch, (program, title)) = (Scratch::new(), canary_program("warn"));
    let id = plant(&scratch, &title, "getpid()\n");
    ends(scratch.run(GATE), 1, "it has no reproducer");
    scratch.ok(&format!("{GATE} --ignore-finding canary_warn"));

    let reproducer = format!("c/findings/{id}/repro.prog");
    scratch.write(&reproducer, &format!("{COUNTED}{program}"));
    ends(scratch.run(GATE), 3, &title);
    assert_eq!(scratch.list("findings c")[0]["count"], 2);

    let absent = program.replace("/dev/canary", "/dev/absent");
    scratch.write(&reproducer, &format!("{COUNTED}{absent}"));
    ends(scratch.run(GATE), 1, "openat$canary failed");
    scratch.write(&reproducer, &format!("{COUNTED}getpid()\n"));
    ends(scratch.run(GATE), 0, "is gone");
}

#[test]
fn the_last_program_of_a_finding_without_a_reproducer_is_tried() {
    let (scratch, (program, title)) = (Scratch::new(), canary_program("warn"));
    plant(&scratch, &title, &program);
    ends(scratch.run(GATE), 3, &title);
}

/// Resets the guest when a program opens `/trap`.
const TRAP: &str = r#"
#include <fcntl.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <unistd.h>
int main(void) {
    if (access("/trapline-token", F_OK) || mkfifo("/trap", 0666))
        return 1;
    if (!fork() && open("/trap", O_RDONLY) >= 0)
        reboot(RB_AUTOBOOT);
    return 0;
}
"#;

#[test]
fn a_run_that_lost_every_guest_or_made_no_call_fails() {
    let scratch = Scratch::new();
    scratch.compile("setup", TRAP);
    scratch.write("trap.txt", "open$trap(path ptr[in, filename_trap], flags const[2])\ntype filename_trap string[\"/trap\"]\n");
    scratch.write("program", "open$trap(&AUTO='/trap\\x00', 0x2)\npause()\n");
    let options = "--setup setup --descriptions trap.txt";
    let lost = scratch.run(&format!(
        "kernel run program {options} --repeat 1 --fail-on-finding"
    ));
    ends(lost, 1, "reset itself");

    let lost = scratch.run(&format!(
        "kernel fuzz c {options} --enable open$trap --time 5s"
    ));
    assert!(lost.out.contains("guests lost: reset"), "{}", lost.out);
    ends(lost, 1, "guest");
    ends(
        scratch.run("kernel fuzz d --enable getpid --max-execs 0"),
        1,
        "made no call",
    );
}

#[test]
fn a_report_during_boot_is_a_finding_until_the_kernel_boots_quietly() {
    let scratch = Scratch::new();
    let line = "kernel fuzz c --enable getpid --max-execs 20 --fail-on-finding";
    // RCU warns of a fanout below two, and goes on with its default.
    let warned = scratch.run(&format!("{line} --append rcutree.rcu_fanout_leaf=1"));
    assert_eq!(warned.code, Some(3), "{}", warned.err);
    let findings = scratch.list("findings c");
    assert_eq!(findings.len(), 1);
    assert_eq!(findings[0]["title"], "WARNING in rcu_init_geometry");
    assert!(scratch.figure("/run/calls") > 0);
    let quiet = scratch.ok(&format!("{line} --forget append"));
    assert!(quiet.err.contains("boots quietly"), "{}", quiet.err);
}
