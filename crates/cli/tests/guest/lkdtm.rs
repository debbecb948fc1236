//! The kernel's own test module sets off the kinds of report that the canary has not.

use crate::harness::{Scratch, kasan_kernel};

/// Each crash type, and the title that it must get.
fn each_gives_its_title(crashes: &[(&str, &str)], options: &str) {
    let scratch = Scratch::new();
    let open = "open$lkdtm(path ptr[in, string], flags const[1]) fd\n";
    scratch.write("lkdtm.txt", open);
    for (name, _) in crashes {
        let path = "/sys/kernel/debug/provoke-crash/DIRECT";
        let write = format!("write(r0, &AUTO='{name}', {:#x})", name.len());
        scratch.write(
            name,
            &format!("r0 = open$lkdtm(&AUTO='{path}\\x00', 0x1)\n{write}\n"),
        );
    }
    let names = Vec::from_iter(crashes.iter().map(|it| it.0)).join(" ");
    let kernel = kasan_kernel();
    let line = format!("kernel run {names} --descriptions lkdtm.txt --kernel {kernel} {options}");
    let runs = scratch.list(&line);
    let titles = Vec::from_iter(runs.iter().map(|run| run["finding"]["title"].as_str()));
    assert_eq!(titles, Vec::from_iter(crashes.iter().map(|it| Some(it.1))));
}

#[test]
fn reports_are_titled_by_the_caller_of_their_helpers() {
    let crashes = [
        (
            "SLAB_FREE_DOUBLE",
            "KASAN: double-free in lkdtm_SLAB_FREE_DOUBLE",
        ),
        (
            "ARRAY_BOUNDS",
            "UBSAN: array-index-out-of-bounds in lkdtm_ARRAY_BOUNDS",
        ),
        ("REFCOUNT_INC_ZERO", "WARNING in lkdtm_REFCOUNT_INC_ZERO"),
    ];
    each_gives_its_title(&crashes, "");
}

#[test]
fn a_loop_with_interrupts_off_is_a_hard_lockup() {
    let crashes = [("HARDLOCKUP", "BUG: hard lockup in lkdtm_HARDLOCKUP")];
    each_gives_its_title(&crashes, "--hang-timeout 3s");
}
