//! Campaigns of both halves as earlier releases stored them. Each archive holds a campaign, and in
//! `shown.json` what that release printed of it. Archives are never edited.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::Scratch;

/// Later releases may add fields.
#[track_caller]
fn assert_holds(now: &Value, then: &Value, place: &str) {
    match then {
        Value::Object(fields) => {
            for (name, field) in fields {
                let found = now
                    .get(name)
                    .unwrap_or_else(|| panic!("{place}/{name} is gone"));
                assert_holds(found, field, &format!("{place}/{name}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(now.as_array().unwrap().len(), items.len(), "{place}");
            for (at, item) in items.iter().enumerate() {
                assert_holds(&now[at], item, &format!("{place}/{at}"));
            }
        }
        Value::Number(number) => {
            let gap = now.as_f64().unwrap() - number.as_f64().unwrap();
            assert!(gap.abs() < 1e-6, "{place}: {now}, and it was {then}");
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

/// Unpacks the campaign, and checks that it reads as it did.
fn opened(archive: &str) -> (Scratch, Value) {
    let scratch = Scratch::new();
    let archive = format!(
        "{}/tests/guest/released/{archive}",
        env!("CARGO_MANIFEST_DIR")
    );
    let mut tar = Command::new("tar");
    assert!(
        tar.args(["-xf", &archive, "-C"])
            .arg(scratch.path(""))
            .status()
            .unwrap()
            .success()
    );
    let then = serde_json::from_str(&scratch.read("shown.json")).unwrap();
    let now = json!({
        "status": scratch.json("status c"),
        "findings": scratch.json("findings c"),
        "corpus": scratch.json("corpus list c"),
    });
    assert_holds(&now, &then, "");
    assert_eq!(scratch.json("corpus check c")["set_aside"], 0);
    (scratch, then)
}

/// Returns the id of the one finding, which the resumed run has met again.
fn assert_nothing_lost(scratch: &Scratch, then: &Value) -> String {
    let ids = scratch.ids();
    for entry in then["corpus"].as_array().unwrap() {
        assert!(ids.contains(&entry["id"].as_u64().unwrap()), "{entry}");
    }
    assert_eq!(scratch.figure("/set_aside"), 0);
    let (findings, old) = (scratch.list("findings c"), &then["findings"][0]);
    assert_eq!(findings.len(), 1, "{findings:?}");
    for field in ["id", "title", "first_seen"] {
        assert_eq!(findings[0][field], old[field]);
    }
    assert!(findings[0]["count"].as_u64() > old["count"].as_u64());
    old["id"].as_str().unwrap().to_owned()
}

#[test]
fn a_kernel_campaign_of_format_1_resumes_with_nothing_lost() {
    let (scratch, then) = opened("kernel-1.tar.xz");
    let options =
        "--forget kernel --canary --enable ioctl$CANARY_WARN,eventfd2,read,write --arch 64";
    // Every program can still run. Later, one may go dormant for its flaky coverage.
    scratch.ok(&format!("kernel fuzz c {options} --max-execs 1 --no-retry"));
    assert_eq!(scratch.figure("/dormant"), 0);
    let mut fuzzing = scratch.start("kernel fuzz c --repro-share 0");
    fuzzing.until(|| scratch.list("findings c")[0]["count"] != then["findings"][0]["count"]);
    assert_eq!(fuzzing.end_with(rustix::process::Signal::INT), Some(0));
    assert!(scratch.read("err").contains("--memory=512M"));
    let id = assert_nothing_lost(&scratch, &then);
    let checked = scratch.run(&format!(
        "kernel run --expect-clean c/findings/{id}/repro.prog"
    ));
    assert_eq!(checked.code, Some(3), "{}", checked.err);
}

#[test]
fn a_recordings_campaign_of_format_1_resumes_with_nothing_lost() {
    let (scratch, then) = opened("env-1.tar.xz");
    let resumed = scratch.run("env fuzz c --max-execs 2000 --fail-on-finding");
    assert_eq!(resumed.code, Some(3), "{}", resumed.err);
    let id = assert_nothing_lost(&scratch, &then);
    assert_eq!(scratch.figure("/dormant"), 0);
    scratch.ok(&format!("env replay c {id}"));
}
