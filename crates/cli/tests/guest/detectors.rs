//! Leaks and data races become findings.

use rustix::process::Signal;

use crate::harness::{Scratch, canary_program, kasan_kernel};

const OPEN: &str = "r0 = openat$canary(AUTO, &AUTO='/dev/canary\\x00', AUTO, AUTO)\n";

#[test]
fn a_scan_shows_a_programs_leak_and_nothing_else() {
    let (scratch, (text, title)) = (Scratch::new(), canary_program("leak"));
    scratch.write(
        "sound",
        &format!("{OPEN}ioctl$CANARY_LABEL(r0, AUTO, 0x1)\n"),
    );
    // One stale pointer can hide one object.
    scratch.write("leak", &text.replace("# guest", "# rounds: 8\n# guest"));
    let runs = scratch.list(&format!(
        "kernel run sound leak --leaks --kernel {}",
        kasan_kernel()
    ));
    assert!(runs[0]["finding"].is_null(), "{}", runs[0]);
    assert_eq!(runs[1]["finding"]["title"], title);

    let source = scratch.ok("kernel c leak").out;
    assert!(source.contains("\twatch_for_leaks();"), "{source}");
    scratch.compile("leaking", &source);
    scratch.refused("kernel run leak", "lacks CONFIG_DEBUG_KMEMLEAK");
}

#[test]
fn a_run_finds_a_leak_that_takes_no_new_path() {
    let (scratch, title) = (Scratch::new(), canary_program("leak").1);
    let mut fuzzing = scratch.start(&format!(
        "kernel fuzz c --kernel {} --canary --enable ioctl$CANARY_LABEL --no-derive \
         --without hints --repro-share 0 --fail-on-finding",
        kasan_kernel()
    ));
    fuzzing.until(|| scratch.run("findings c").out.contains(&title));
    assert_eq!(fuzzing.end_with(Signal::INT), Some(3));
    let findings = scratch.list("findings c");
    // A changed command may meet another of the canary's bugs.
    let leaks = findings.iter().filter(|it| it["kind"] == "leak");
    let titles = Vec::from_iter(leaks.map(|it| it["title"].as_str().unwrap()));
    assert_eq!(titles, [title.as_str()]);
}

#[test]
fn kcsan_reports_the_race() {
    let folder = kbuild::cached(kbuild::Profile::Kcsan).expect("`make test` builds this kernel");
    let (scratch, (text, title)) = (Scratch::new(), canary_program("race"));
    // The title keeps the kernel's own races out, and the first report ends the rounds.
    let header = format!("# trapline reproducer 1\n# title: {title}\n# rounds: 5000\n");
    scratch.write("race", &(header + &text));
    let runs = scratch.list(&format!("kernel run race --kernel {}", folder.display()));
    assert_eq!(runs[0]["finding"]["title"], title);
}
