//! From a finding to a reproducer, a report and the check of a fix.

use std::fs;

use rustix::process::Signal;
use serde_json::json;
use store::{Build, Campaign, Generation, Mode, Occurrence};

use crate::harness::{Scratch, canary_program};

const OPEN: &str = "r0 = openat$canary(AUTO, &AUTO='/dev/canary\\x00', AUTO, AUTO)\n";

/// Stores a finding in campaign `c` as the first release did, and returns its id.
pub fn plant(scratch: &Scratch, title: &str, programs: &str) -> String {
    let folder = kbuild::cached(kbuild::Profile::Fast).unwrap();
    let kernel = kbuild::Kernel::open(Some(&folder)).unwrap();
    let build = Build {
        identity: kernel.identity().unwrap(),
        release: kernel.release,
        path: kernel.image.to_str().unwrap().into(),
        ..Build::default()
    };
    let mut campaign = Campaign::create_or_open(&scratch.path("c"), Mode::Kernel).unwrap();
    campaign.use_build(&build, Generation::Latest).unwrap();
    let occurrence = Occurrence {
        title,
        kind: "oops",
        kernel: &format!("{} ({})", build.release, build.path),
        report: "Call Trace:\n ```<b>\n",
        programs,
        ..Occurrence::default()
    };
    campaign.record_finding(&occurrence).unwrap().id
}

#[test]
fn a_finding_is_shrunk_counted_written_up_and_used_to_check_a_fix() {
    let (scratch, title) = (Scratch::new(), canary_program("sequence").1);
    let programs = format!(
        "# 1 before the end\ngetpid()\n\n# running, and 6 calls in\ngetuid()\n{OPEN}\
         ioctl$CANARY_ARM(r0, AUTO) (arch: 32)\nioctl$CANARY_RESIZE(r0, AUTO, 0x1)\nr1 = dup(r0)\n\
         ioctl$CANARY_FIRE(r1, AUTO) (rerun: 2)\nioctl$CANARY_WARN(r0, AUTO)\n"
    );
    let id = plant(&scratch, &title, &programs);
    let early = scratch.ok(&format!("findings c --markdown {id}"));
    assert!(early.out.contains("## Last program") && !early.out.contains("getpid"));
    assert!(early.out.contains("````\nCall Trace:"));
    assert!(early.err.contains("no finished reproducer"));

    let cut = scratch.json(&format!("repro c {id} --time 0s"));
    assert_eq!(cut["calls"], 6);
    assert_ne!(cut["stage"], "done");
    let repro = scratch.json(&format!("repro c {} --tries 2", &id[..6]));
    assert_eq!(
        (&repro["stage"], &repro["calls"]),
        (&json!("done"), &json!(3))
    );
    let (listed, both) = (
        &scratch.list("findings c")[0],
        json!({"hits": 2, "tries": 2}),
    );
    assert_eq!(
        (&listed["reproduced"], &listed["reproduced_c"]),
        (&both, &both)
    );
    let program = fs::read_to_string(repro["program"].as_str().unwrap()).unwrap();
    assert!(
        !program.contains("arch") && !program.contains("rerun"),
        "{program}"
    );
    let c_file = format!("c/findings/{id}/repro.c");
    let annotated = scratch.read(&c_file) + "/* A note for the maintainer. */\n";
    scratch.write(&c_file, &annotated);
    let known = scratch.ok(&format!("repro c {id} --tries 2"));
    assert_eq!(scratch.read(&c_file), annotated);
    assert!(known.out.contains("2 of 2 fresh guests") && known.err.contains("--again"));

    let report = scratch.ok(&format!("findings c --markdown {id}"));
    assert!(report.out.starts_with(&format!("# {title}\n")));
    for part in ["RIP: 0010:canary_fire", "```c\n", "CANARY_FIRE", &program] {
        assert!(report.out.contains(part), "{part}\n{}", report.out);
    }
    let first = scratch.read(&format!("c/findings/{id}/report-1.txt"));
    assert!(first.contains("```<b>") && !report.out.contains("```<b>"));
    assert!(!report.out.contains("bzImage") && report.err.contains("security-bugs"));

    scratch.write("unfixed", &program);
    let unfixed = scratch.run("kernel run --expect-clean unfixed");
    assert_eq!(unfixed.code, Some(3), "{}", unfixed.err);
    assert!(unfixed.out.contains("the bug is still there"));
}

#[test]
fn a_reproducer_that_the_user_wrote_is_kept_when_it_is_replaced() {
    let (scratch, (program, title)) = (Scratch::new(), canary_program("warn"));
    let id = plant(&scratch, &title, "getpid()\n");
    let own = format!("# Mine.\ngetuid()\n{program}");
    scratch.write(&format!("c/findings/{id}/repro.prog"), &own);
    let kept = format!("c/findings/{id}/repro-edited.prog");
    scratch.ok(&format!("repro c {id} --tries 1 --console-log console"));
    assert_eq!(scratch.read(&kept), own);
    assert!(scratch.read("console").contains("canary_warn"));
    scratch.ok(&format!("repro c {id} --again --time 0s"));
    assert_eq!(scratch.read(&kept), own);
}

#[test]
fn programs_that_give_another_title_are_no_reproducer() {
    let scratch = Scratch::new();
    let id = plant(&scratch, "WARNING in another", &canary_program("warn").0);
    let outcome = scratch.run(&format!("repro c {id} --time 0s"));
    assert_eq!(outcome.code, Some(1));
    assert!(outcome.err.contains("another bug: WARNING in canary_warn"));
    let all = scratch.list("findings c");
    assert_eq!(all[1]["title"], "WARNING in canary_warn");
    let listed = &all[0];
    assert_eq!(listed["reproduced"], json!({"hits": 0, "tries": 1}));
    assert!(
        !scratch
            .path(&format!("c/findings/{id}/repro.prog"))
            .exists()
    );
}

#[test]
fn a_check_takes_its_guests_and_options_from_the_reproducer() {
    let scratch = Scratch::new();
    let header = "# trapline reproducer 1\n# reproduced: 20 of 20\n# guest: {\"sandbox\":\"User\"}\n\
                  # worker: shared\n# rounds: 3\n";
    let programs = "getuid()\n# next program\numask(0x5)\n";
    scratch.write("fixed", &format!("{header}{programs}"));
    let runs = scratch.list("kernel run --expect-clean fixed");
    let results = Vec::from_iter(runs.iter().map(|run| &run["calls"][0]["result"]));
    // Two guests, in each of which an earlier round has left the worker its mask.
    assert_eq!(results, [65534, 5, 65534, 5]);
}

#[test]
fn a_kernel_that_cannot_show_the_bug_is_not_called_clean() {
    let scratch = Scratch::new();
    let header = "# trapline reproducer 1\n# reproduced: 10 of 10\n";
    let (program, title) = canary_program("use-after-free");
    scratch.write("freed", &format!("{header}# title: {title}\n{program}"));
    scratch.refused("kernel run --expect-clean freed", "lacks CONFIG_KASAN");

    let elsewhere = program.replace("/dev/canary", "/dev/absent");
    scratch.write("absent", &format!("{header}{elsewhere}"));
    let outcome = scratch.run("kernel run --expect-clean absent --repeat 1");
    assert_eq!(outcome.code, Some(1), "{}", outcome.err);
    assert!(outcome.out.contains("unclear: openat$canary failed"));

    let lone = OPEN.replace("/dev/canary", "/dev/absent");
    for (program, doubt) in [
        (&*lone, "openat$canary failed"),
        ("exit_group(0x0)\ngetuid()\n", "getuid was never made"),
    ] {
        scratch.write("idle", &format!("{header}{program}"));
        let outcome = scratch.run("kernel run --expect-clean idle --repeat 1");
        assert_eq!(outcome.code, Some(1), "{}", outcome.err);
        assert!(outcome.out.contains(doubt), "{}", outcome.out);
    }
    scratch.write("unfailed", &format!("{header}getuid() (fail_nth: 1)\n"));
    let outcome = scratch.run("kernel run --expect-clean unfailed --repeat 1");
    assert_eq!(outcome.code, Some(1), "{}", outcome.err);
    assert!(outcome.out.contains("never got to the allocation"));

    let folder = kbuild::cached(kbuild::Profile::Fast).unwrap();
    fs::copy(folder.join("arch/x86/boot/bzImage"), scratch.path("bare")).unwrap();
    let outcome = scratch.run("kernel run --expect-clean freed --kernel bare --repeat 1");
    assert_eq!(outcome.code, Some(1), "{}", outcome.err);
    assert!(outcome.out.contains("may lack CONFIG_KASAN"));

    scratch.write("own.txt", "futex$unknown(word const[0], op const[99])\n");
    scratch.write("lacked", &format!("{header}futex$unknown(0x0, 0x63)\n"));
    let outcome = scratch.run("kernel run --expect-clean lacked --descriptions own.txt --repeat 1");
    assert_eq!(outcome.code, Some(1), "{}", outcome.err);
    assert!(outcome.out.contains("unclear: futex$unknown failed"));
}

#[test]
fn a_run_reproduces_its_findings_and_repro_goes_on_beside_it() {
    let scratch = Scratch::new();
    let mut fuzzing = scratch.start(
        "kernel fuzz c --canary --enable ioctl$CANARY_WARN --without hints --repro-share 100",
    );
    fuzzing.until(|| scratch.run("findings c").out.contains(" 1 of 1 "));
    assert_eq!(fuzzing.end_with(Signal::INT), Some(0));
    let run = &scratch.json("status c")["run"];
    let seconds = |name: &str| run[name].as_f64().unwrap();
    assert!(0.0 < seconds("repro_seconds") && seconds("repro_seconds") < seconds("seconds"));

    let mut fuzzing = scratch.start("kernel fuzz c --enable getpid --repro-share 0");
    fuzzing.until(|| scratch.read("err").contains("calls enabled"));
    let id = scratch.list("findings c")[0]["id"].clone();
    let repro = scratch.json(&format!("repro c {} --tries 1", id.as_str().unwrap()));
    assert_eq!(
        (&repro["stage"], &repro["calls"]),
        (&json!("done"), &json!(2))
    );
    assert_eq!(scratch.list("findings c")[0]["reproduced_c"]["hits"], 1);
    assert_eq!(fuzzing.end_with(Signal::INT), Some(0));
}

#[test]
fn bad_input_is_refused() {
    let scratch = Scratch::new();
    let id = plant(&scratch, "WARNING in f", "# nothing\n");
    scratch.refused(&format!("repro c {id}"), "holds no program");
    scratch.refused("repro c zz", "zz");
    scratch.refused("findings c --markdown zz", "zz");
    scratch.write(&format!("c/findings/{id}/repro.prog"), "gone()\n");
    scratch.refused(&format!("repro c {id}"), "mend the file");
    scratch.write("later", "# trapline reproducer 2\ngetpid()\n");
    scratch.refused("kernel run later", "update trapline");
    scratch.refused("kernel fuzz d --repro-share 101", "from 0 to 100");
}
