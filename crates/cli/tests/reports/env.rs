//! A campaign on a recorded program.

use std::fs;

use rustix::process::Signal;

use crate::browser::Browser;
use crate::harness::Scratch;
use crate::{tool, url};

const MARKUP: &str = "<img src=x onerror=alert(1)>";

const SOURCE: &str = r#"#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
volatile int sink;
void unused(void) {
    sink = 1; /* </script><img src=x onerror=alert(1)> */
}
int main(void) {
    char text[64] = "";
    long length = read(open("input", O_RDONLY), text, sizeof text);
    if (length > 0 && length < 20)
        sink = 2; /* only when it is cut short */
    if (length >= 20 && text[0] != '<')
        abort();
    return 0;
}
"#;

pub fn recorded(flags: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("parser.c", SOURCE);
    scratch.write("input", MARKUP);
    tool(&scratch, &format!("gcc {flags} -o parser parser.c"));
    scratch.ok("env record c -- ./parser");
    scratch
}

#[test]
fn a_recorded_program_is_shown_while_it_is_fuzzed_and_reported_afterwards() {
    let (scratch, mut browser) = (recorded("-g"), Browser::start());
    let mut fuzzing = scratch.start("env fuzz c --seed 1 --http 0");
    let home = url(&scratch, &mut fuzzing, "err");
    browser.open(&home);
    browser.see("figure:has(polyline)", "Speed");
    browser.click("td a", "main");
    browser.see("details[open]", "trapline patch");
    browser.click("nav a", "Search");
    browser.see("tr:has(progress)", "exit");
    browser.click("nav a", "Recording");
    browser.click("td.code a", "input");
    browser.see("h1", "Messages");
    browser.click("td a", "");
    browser.see("details[open] pre", MARKUP);

    fuzzing.until(|| scratch.ok("cover c --format lcov").out.contains("DA:12,1"));
    browser.click("nav a", "Coverage");
    browser.click("td a", "parser.c");
    browser.see(".source .missed", MARKUP);
    browser.click("#L12 a[href*=program]", "");
    browser.see("aside pre", "\ncontent ");
    assert_eq!(browser.evaluate("document.images.length"), 0);
    browser.assert_quiet(&home);
    assert_eq!(fuzzing.end_with(Signal::INT), Some(0));

    scratch.write("trace.info", &scratch.ok("cover c --format lcov").out);
    tool(&scratch, "genhtml -o pages trace.info");
    let addresses = scratch.ok("cover c").out.trim().replace('\n', " ");
    assert!(tool(&scratch, &format!("addr2line -e parser {addresses}")).contains("parser.c:12"));

    fs::create_dir(scratch.path("moved")).unwrap();
    fs::rename(scratch.path("parser.c"), scratch.path("moved/parser.c")).unwrap();
    assert!(
        scratch
            .ok("cover c --format lcov")
            .err
            .contains("not found")
    );
    assert!(
        scratch
            .ok("cover c --format lcov --source moved")
            .out
            .contains("/moved/parser.c\n")
    );
    tool(&scratch, "gcc -O2 -o parser moved/parser.c");
    let rebuilt = scratch.ok("cover c --format lcov");
    assert!(rebuilt.err.contains("no debug information") && rebuilt.out.contains("FNDA:1,main\n"));
}

#[test]
fn a_program_without_debug_information_is_reported_by_function() {
    let scratch = recorded("-O1");
    scratch.ok("env fuzz c --max-execs 50");
    let lcov = scratch.ok("cover c --format lcov");
    assert!(lcov.err.contains("no debug information"), "{}", lcov.err);
    assert!(lcov.out.contains("FNDA:1,main\n") && lcov.out.contains("FNDA:0,unused\n"));

    scratch.ok("cover c --format html -o report.html");
    let report = format!("file://{}", scratch.path("report.html").display());
    let mut browser = Browser::start();
    browser.open(&report);
    browser.see(".warning", "no debug information");
    browser.see("tr:not(:has(a))", "unused");
    browser.click("td a[href*=program]", "");
    browser.see("aside pre", "trapline patch");
    browser.assert_quiet(&report);
}
