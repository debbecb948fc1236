//! What `kernel run` says of faults, comparisons and sandboxes.

use crate::harness::Scratch;

const PROGRAM: &str = "\
    r0 = openat$canary(0xffffffffffffff9c, &AUTO='/dev/canary\\x00', 0x2, 0x0)\n\
    ioctl$CANARY_ALLOC(r0, AUTO) (fail_nth: 1)\n\
    ioctl$CANARY_MAGIC32(r0, AUTO, 0x77) (fail_nth: 1, remote)\n\
    getuid()\n";

#[test]
fn faults_and_comparisons_are_shown() {
    let scratch = Scratch::new();
    scratch.write("program", PROGRAM);
    let shown = scratch.ok("kernel run program --comparisons --sandbox user");
    for expected in [
        "(allocation 1 was made to fail)",
        "= 0 (no allocation was made to fail)",
        "32 bits: 0x5ca1ab1e (constant) with 0x77",
        "= 65534",
    ] {
        assert!(shown.out.contains(expected), "{expected}\n{}", shown.out);
    }
    assert_eq!(shown.err, "");
}

#[test]
fn a_program_runs_without_what_the_guest_lacks_and_the_user_is_told() {
    let scratch = Scratch::new();
    scratch.write("program", PROGRAM);
    let shown = scratch.ok("kernel run program --blind --json");
    assert!(shown.err.contains("no remote coverage"), "{}", shown.err);
    let runs: serde_json::Value = serde_json::from_str(&shown.out).unwrap();
    assert_eq!(runs[0]["calls"][1]["fault_injected"], true);
    assert_eq!(runs[0]["calls"][2]["fault_injected"], false);
    assert_eq!(runs[0]["calls"][2]["result"], 0);
    scratch.refused(
        "kernel run program --sandbox root",
        "none, user or namespace",
    );
}
