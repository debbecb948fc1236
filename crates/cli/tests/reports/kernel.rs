//! A campaign on the test kernel.

use std::fs;

use rustix::process::Signal;

use crate::browser::Browser;
use crate::harness::Scratch;
use crate::{tool, url};

const EXECUTIONS: &str = "document.querySelectorAll('.card b')[2]?.textContent";

#[test]
fn a_kernel_campaign_is_shown_while_it_runs_and_reported_afterwards() {
    let (scratch, mut browser) = (Scratch::new(), Browser::start());
    let calls = "--canary --enable eventfd,close,ioctl$CANARY_WARN";
    let mut fuzzing = scratch.start(&format!("kernel fuzz c {calls} --seed 1 --http 0"));
    let home = url(&scratch, &mut fuzzing, "err");
    assert!(home.starts_with("http://127.0.0.1:"));

    browser.open(&home);
    browser.see("#state", "running");
    browser.see("figure:has(polyline)", "Coverage");
    let executions = browser.evaluate(EXECUTIONS);
    browser.until(&format!("{EXECUTIONS} != {executions}"));
    browser.click("td a", "WARNING in canary_warn");
    browser.see("details[open] pre", "Call Trace");
    browser.see("summary", "programs-1.txt");
    fuzzing.until(|| {
        scratch
            .ok("corpus list c --programs")
            .out
            .contains("eventfd")
    });
    // The pages of the stopped campaign must show all three.
    fuzzing.until(|| {
        let search = scratch.json("status c --verbose")["run"]["search"].take();
        let choosers = search["choosers"].to_string();
        let is_held = scratch.json("status c")["run"]["held_back"][0].is_object();
        is_held && choosers.contains("heuristic") && search["calls"].to_string().contains("EINVAL")
    });
    browser.open(&home);
    browser.see("#state", "running");
    browser.assert_quiet(&home);
    assert_eq!(fuzzing.end_with(Signal::INT), Some(0));
    browser.see("#state", "finished");
    browser.see("#table-time tr:has(progress)", "restarts");

    stopped_campaign_is_served(&scratch);
    coverage_is_reported(&scratch);
}

fn stopped_campaign_is_served(scratch: &Scratch) {
    let files =
        || ["db", "db-wal"].map(|it| fs::read(scratch.path(&format!("c/campaign.{it}"))).unwrap());
    let before = files();
    let (mut serving, mut browser) = (scratch.start("serve c --http 0"), Browser::start());
    let home = url(scratch, &mut serving, "out");
    browser.open(&home);
    browser.see("#state", "stopped");
    browser.click("nav a", "Search");
    browser.see("tr:has(progress)", "heuristic");
    browser.see("#table-mechanisms tr", "bursts");
    browser.see("#table-held tr", "WARNING in canary_warn");
    browser.click("nav a", "Overview");
    browser.see("#table-gaps td", "disabled: ");
    browser.click("nav a", "Calls");
    browser.see("td.code", "EINVAL");
    browser.click("td a[href$='call=eventfd']", "");
    browser.see("h1", "Corpus");
    browser.click("td a", "");
    browser.see("pre", "eventfd");
    browser.assert_quiet(&home);

    let taken = home.trim_start_matches("http://").trim_end_matches('/');
    scratch.refused(&format!("kernel fuzz new --http {taken}"), "cannot listen");
    assert!(!scratch.path("new").exists());
    assert_eq!(serving.end_with(Signal::INT), Some(0));
    assert!(before == files(), "serving changed the campaign");
}

fn coverage_is_reported(scratch: &Scratch) {
    let lcov = scratch.ok("cover c --format lcov").out;
    let mut records = lcov.split_inclusive("end_of_record\n");
    let eventfd = records.find(|it| it.contains("/fs/eventfd.c\n")).unwrap();
    // Nothing in this kernel calls the second.
    for line in [
        "FNDA:1,do_eventfd\n",
        "FNDA:0,eventfd_ctx_remove_wait_queue\n",
    ] {
        assert!(eventfd.contains(line), "{eventfd}");
    }
    // The whole kernel would take genhtml minutes.
    scratch.write("eventfd.info", eventfd);
    tool(scratch, "genhtml -o pages eventfd.info");

    scratch.ok("cover c --format html --output report.html");
    let report = format!("file://{}", scratch.path("report.html").display());
    let mut browser = Browser::start();
    browser.open(&report);
    browser.click("a[href='#folder=fs%2F']", "");
    browser.click("td a", "eventfd.c");
    browser.see(".source .missed", "__remove_wait_queue(");
    browser.click(".source div:has(code) a[href*=program]", "");
    browser.see("aside pre", "(");
    browser.open(&format!("{report}#find=do_eventfd"));
    browser.click("td a[href*=program]", "");
    browser.see("aside pre", "eventfd");
    browser.assert_quiet(&report);

    // A copy of the image is the same build. With a byte more it is another.
    let image = scratch.json("status c")["run"]["kernel"].take();
    let mut bytes = fs::read(image.as_str().unwrap()).unwrap();
    fs::write(scratch.path("bzImage"), &bytes).unwrap();
    scratch.refused(
        "cover c --format lcov --kernel bzImage",
        "neither a vmlinux",
    );
    bytes.push(0);
    fs::write(scratch.path("bzImage"), &bytes).unwrap();
    scratch.refused(
        "cover c --format html --kernel bzImage -o report.html",
        "another build",
    );
    scratch.refused("serve c --http 0 --kernel bzImage", "another build");
    assert!(scratch.read("report.html").contains("do_eventfd"));
}

#[test]
fn a_kernel_that_is_gone_is_named() {
    let scratch = Scratch::new();
    let mut campaign =
        store::Campaign::create_new(&scratch.path("c"), store::Mode::Kernel).unwrap();
    scratch.refused("cover c --format lcov", "no coverage yet");
    let build = store::Build {
        path: "moved/bzImage".into(),
        ..store::Build::default()
    };
    campaign
        .use_build(&build, store::Generation::Latest)
        .unwrap();
    scratch.refused("cover c --format lcov", "moved/bzImage is gone");
    scratch.refused("serve c --http 0 --source nowhere", "nowhere");
    scratch.refused("serve c --http somewhere", "expected a port");
    scratch.refused("serve other --http 0", "not a campaign");
}
