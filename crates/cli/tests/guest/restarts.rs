//! A corpus across restarts, builds and changes of description.

use crate::harness::{SMALL, Scratch, kasan_kernel};

const RETRIAGE: &str = "/run/executions_by_purpose/retriage";

fn fuzzed() -> Scratch {
    let scratch = Scratch::new();
    let minimised = ("/run/executions_by_purpose/minimise", 0);
    scratch.fuzz_until(
        SMALL,
        &[("/corpus", 30), ("/coverage_corpus", 500), minimised],
    );
    scratch
}

#[test]
fn a_second_run_resumes_without_retriage_unless_it_is_cold() {
    let scratch = fuzzed();
    let (ids, coverage) = (scratch.ids(), scratch.ok("cover c --format pcs").out);
    assert_eq!(
        coverage.lines().count() as u64,
        scratch.figure("/coverage_corpus")
    );
    let (seen, flaky) = (
        scratch.figure("/coverage_seen"),
        scratch.ok("status c --flaky").out,
    );

    scratch.ok(&format!("kernel fuzz c {SMALL} --max-execs 1"));
    assert!(scratch.figure("/coverage_seen") >= seen);
    assert!(flaky.contains("timerfd_") && scratch.ok("status c --flaky").out.contains("timerfd_"));
    assert_eq!(
        (scratch.ids(), scratch.ok("cover c --format pcs").out),
        (ids, coverage)
    );

    scratch.ok(&format!("kernel fuzz c {SMALL} --max-execs 1000"));
    assert_eq!(scratch.figure(RETRIAGE), 0);
    assert!(scratch.figure("/run/executions_by_purpose/mutate") > 0);
    let ids = scratch.ids();

    scratch.ok(&format!("kernel fuzz c {SMALL} --cold --retriage-only"));
    assert!(scratch.figure(RETRIAGE) >= ids.len() as u64);
    assert_eq!(scratch.ids(), ids);
}

#[test]
fn another_build_gets_its_own_addresses() {
    let scratch = fuzzed();
    let texts = || {
        Vec::from_iter(
            scratch
                .list("corpus list c")
                .iter()
                .map(|it| it["text"].clone()),
        )
    };
    let (programs, coverage) = (texts(), scratch.ok("cover c --format pcs").out);

    let other = format!("--kernel {}", kasan_kernel());
    scratch.refused(&format!("corpus audit c {other}"), "was not measured on");
    scratch.ok(&format!("kernel fuzz c {SMALL} {other} --retriage-only"));
    assert!(scratch.figure(RETRIAGE) > 0);
    let theirs = scratch.ok("cover c --format pcs").out;
    let shared = theirs.lines().filter(|pc| coverage.contains(pc)).count();
    assert!(
        theirs.lines().count() > 500 && shared < 50,
        "{shared} addresses are shared"
    );

    scratch.ok(&format!(
        "kernel fuzz c {SMALL} --forget kernel --max-execs 1"
    ));
    assert_eq!(scratch.figure(RETRIAGE), 0);
    assert_eq!(
        (texts(), scratch.ok("cover c --format pcs").out),
        (programs, coverage)
    );
}

#[test]
fn programs_sleep_while_their_calls_are_disabled() {
    let scratch = fuzzed();
    let (ids, coverage) = (scratch.ids(), scratch.figure("/coverage_corpus"));

    scratch.ok(&format!(
        "kernel fuzz c {SMALL} --disable timerfd_create --max-execs 1"
    ));
    let dormant = scratch.ok("corpus list c --dormant").out;
    assert!(
        dormant.contains("timerfd_create is disabled: named by --disable"),
        "{dormant}"
    );
    assert!(scratch.figure("/coverage_corpus") < coverage);
    let asleep = scratch.figure("/dormant");

    scratch.ok(&format!(
        "kernel fuzz c {SMALL} --forget disable --max-execs 1"
    ));
    assert!(scratch.figure("/dormant") < asleep);
    assert_eq!(scratch.figure("/coverage_corpus"), coverage);
    assert_eq!(scratch.ids(), ids);
}

#[test]
fn programs_are_repaired_when_their_descriptions_change() {
    let scratch = Scratch::new();
    let fuzz = "kernel fuzz c --descriptions mine.txt --enable mine";
    scratch.write("mine.txt", "eventfd2$mine(count int32) fd\n");
    scratch.fuzz_until("--descriptions mine.txt --enable mine", &[("/corpus", 0)]);
    let original = scratch.list("corpus list c").remove(0);

    scratch.ok("kernel fuzz c --enable getpid --max-execs 1");
    let dormant = scratch.list("corpus list c").remove(0);
    assert!(
        dormant["reason"]
            .as_str()
            .unwrap()
            .contains("eventfd2$mine"),
        "{dormant}"
    );
    assert_eq!(dormant["text"], original["text"]);

    scratch.write(
        "mine.txt",
        "eventfd2$mine(count int32, flags ptr[in, int8, opt]) fd\n",
    );
    scratch.ok(&format!("{fuzz} --retriage-only"));
    let repaired = scratch.list("corpus list c").remove(0);
    assert_ne!(repaired["text"], original["text"]);
    assert_eq!(repaired["previous_texts"][0], original["text"]);

    scratch.write(
        "mine.txt",
        "eventfd2$mine(count const[0x4321], flags ptr[in, int8, opt]) fd\n",
    );
    scratch.ok(&format!("{fuzz} --retriage-only"));
    let repaired = scratch.list("corpus list c").remove(0);
    assert!(
        repaired["text"].as_str().unwrap().contains("(0x4321, "),
        "{repaired}"
    );
    assert_eq!(repaired["state"], "active");
}

#[test]
fn an_audit_regains_the_coverage_and_distilling_keeps_it() {
    let scratch = fuzzed();
    let number = |json: &serde_json::Value, key: &str| json[key].as_u64().unwrap();
    let (corpus, coverage) = (
        scratch.figure("/corpus"),
        scratch.figure("/coverage_corpus"),
    );
    let audit = scratch.json("corpus audit c");
    assert_eq!(number(&audit, "claimed"), coverage);
    assert!(
        (coverage * 9 / 10..=coverage).contains(&number(&audit, "regained")),
        "{audit}"
    );
    assert!(
        (corpus - scratch.figure("/dormant")..=3 * corpus).contains(&number(&audit, "executions"))
    );

    scratch.ok("corpus distill c small");
    let small = scratch.json("status small");
    assert!(
        number(&small, "corpus") < corpus && number(&small, "coverage_corpus") > coverage * 8 / 10
    );
    scratch.refused("corpus distill c small", "already");
    scratch.ok(&format!("kernel fuzz small {SMALL} --max-execs 20"));
    assert_eq!(scratch.json("status small").pointer(RETRIAGE).unwrap(), 0);
}

#[test]
fn an_audit_notices_coverage_that_does_not_come_back() {
    let scratch = Scratch::new();
    let setup = |body: &str| format!("#include <sys/stat.h>\nint main(void) {{ return {body}; }}");
    scratch.compile("setup", &setup("mkdir(\"/made\", 0777)"));
    scratch.write(
        "mine.txt",
        "open$made(path ptr[in, string[\"/made\"]], flags const[0]) fd\n",
    );
    scratch.fuzz_until(
        "--descriptions mine.txt --enable mine --setup setup",
        &[("/corpus", 0)],
    );
    scratch.compile("setup", &setup("0"));
    let audit = scratch.json("corpus audit c");
    let missing = audit["missing"].as_array().unwrap().len() as u64;
    assert!(missing > 10, "{audit}");
    assert_eq!(
        audit["regained"].as_u64().unwrap() + missing,
        audit["claimed"].as_u64().unwrap()
    );
}
