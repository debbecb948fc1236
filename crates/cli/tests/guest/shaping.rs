//! Options that shape a guest, and kernels that are not ours.

use crate::harness::{Scratch, stock_kernel};

const SHOW_MACHINE: &str = r#"
#include <stdio.h>
#include <sys/sysinfo.h>
static void show(const char *path) {
    FILE *file = fopen(path, "r");
    for (int c; file && (c = fgetc(file)) != EOF;) putchar(c);
}
int main(void) {
    struct sysinfo info;
    sysinfo(&info);
    printf("%d cpus, %lu GiB\n", get_nprocs_conf(), ((info.totalram * info.mem_unit) >> 30) + 1);
    show("/proc/cmdline");
    show("/proc/bus/pci/devices");
    fflush(stdout);
    extern int tcdrain(int);
    return tcdrain(1);
}
"#;

#[test]
fn the_options_shape_the_guest() {
    let scratch = Scratch::new();
    scratch.compile("setup", SHOW_MACHINE);
    scratch.write("program", "getpid()\n");
    let shape = "--cpus 2 --memory 5G --append greeting=hello --device edu --setup setup";
    let runs = scratch.list(&format!("kernel run program {shape} --console-log console"));
    assert!(runs[0]["calls"][0]["coverage"].as_u64().unwrap() > 0);
    let console = scratch.read("console");
    for expected in ["2 cpus, 5 GiB", "greeting=hello", "nokaslr", "123411e8"] {
        assert!(console.contains(expected), "no {expected} in {console}");
    }
}

#[test]
fn a_guest_that_cannot_start_says_why() {
    let scratch = Scratch::new();
    scratch.compile(
        "setup",
        "#include <stdio.h>\nint main(void) { puts(\"no luck\"); return 7; }",
    );
    let outcome = scratch.run("kernel fuzz c --setup setup");
    assert_eq!(outcome.code, Some(1));
    for cause in ["no luck", "the set-up program failed (exit status: 7)"] {
        assert!(outcome.err.contains(cause), "{}", outcome.err);
    }
    scratch.refused(
        "kernel fuzz c --device nonesuch",
        "'nonesuch' is not a valid device",
    );
}

#[test]
fn a_stock_kernel_is_fuzzed_blind() {
    let (scratch, kernel) = (Scratch::new(), stock_kernel());
    scratch.refused(&format!("kernel fuzz c --kernel {kernel}"), "pass --blind");
    let doctor = scratch.run(&format!("doctor --kernel {kernel}"));
    assert_eq!(doctor.code, Some(1));
    assert!(
        doctor.out.contains("set CONFIG_KCOV=y") && doctor.out.contains("came up without coverage")
    );

    let run = scratch.ok(&format!(
        "kernel fuzz c --kernel {kernel} --blind --enable files,pipes --max-execs 500"
    ));
    assert!(
        run.out.contains("cannot show: use-after-free"),
        "{}",
        run.out
    );
    let unseen = &scratch.json("status c")["run"]["cannot_show"];
    assert!(unseen.as_array().unwrap().contains(&"data races".into()));
    assert!(scratch.figure("/run/calls_succeeded") > 500);
    assert_eq!(scratch.figure("/coverage_seen"), 0);

    // With no configuration beside it, the guest itself must tell.
    std::fs::copy(&kernel, scratch.path("bzImage")).unwrap();
    scratch.refused("kernel fuzz d --kernel bzImage", "has no coverage support");
}

#[test]
fn doctor_passes_the_test_kernel() {
    let out = Scratch::new().ok("doctor").out;
    assert!(out.contains("came up with coverage"), "{out}");
    for kind in ["use-after-free", "memory leaks", "data races"] {
        assert!(out.contains(&format!("it cannot show {kind}")), "{out}");
    }
}

#[test]
fn calls_that_the_kernel_lacks_are_disabled_with_a_reason() {
    let scratch = Scratch::new();
    scratch.write(
        "mine.txt",
        "socket$can(family const[29], type const[3], protocol const[1]) fd\n\
         resource fd_absent[fd]\n\
         open$absent(path ptr[in, string[\"/dev/absent\"]], flags const[0]) fd_absent\n\
         open$second(path ptr[in, string[some_paths]], flags const[0]) fd\n\
         some_paths = \"/dev/absent\", \"/dev/null\"\n\
         ioctl$absent(file fd_absent, command const[1])\n",
    );
    let calls = scratch.list("kernel calls --descriptions mine.txt");
    let reason =
        |name: &str| calls.iter().find(|call| call["name"] == name).unwrap()["reason"].as_str();
    assert_eq!(reason("swapoff"), Some("the kernel lacks this system call"));
    assert_eq!(
        reason("socket$can"),
        Some("the kernel lacks this kind of socket")
    );
    assert_eq!(reason("open$absent"), Some("the guest has no /dev/absent"));
    assert_eq!(
        reason("ioctl$absent"),
        Some("no enabled call makes the fd_absent that it needs")
    );
    assert_eq!(reason("open$second"), None);
    assert_eq!(reason("reboot"), Some("it would stop the guest"));

    let enabled = calls.iter().filter(|call| call["enabled"] == true);
    let names = enabled.map(|call| call["name"].as_str().unwrap().split('$').next().unwrap());
    let system_calls = std::collections::BTreeSet::from_iter(names);
    assert!(
        system_calls.len() >= 250 && system_calls.contains("futex"),
        "{system_calls:?}"
    );
}
