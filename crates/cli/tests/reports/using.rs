//! What a user does on the pages, on a recorded program's campaign.

use rustix::process::Signal;

use crate::browser::Browser;
use crate::env::recorded;
use crate::url;

const EXECUTIONS: &str = "document.querySelectorAll('.card b')[2]?.textContent";
const FITS_THE_SCREEN: &str = "document.documentElement.scrollWidth <= innerWidth";

#[test]
fn a_live_page_keeps_focus_and_selection_and_ends_with_the_run() {
    let (scratch, mut browser) = (recorded("-g"), Browser::start());
    let mut fuzzing = scratch.start("env fuzz c --seed 1 --http 0");
    let home = url(&scratch, &mut fuzzing, "err");
    browser.open(&home);
    browser.see(".note", "Coverage ");
    browser.see("td", "between runs");
    let link = browser.see("td a", "main");
    browser.evaluate(&format!(
        "(window.held = {link}).focus(), getSelection().selectAllChildren(document.querySelector('h1'))"
    ));
    let executions = browser.evaluate(EXECUTIONS);
    browser.until(&format!("{EXECUTIONS} != {executions}"));
    browser.until("document.activeElement === held && getSelection().toString() === 'Overview'");

    browser.assert_quiet(&home);
    assert_eq!(fuzzing.end_with(Signal::INT), Some(0));
    browser.see("#state", "finished");
    browser.see("#notice", "trapline serve");
    browser.see(".card", "on average");
    let last = scratch.figure("/run/executions");
    browser.until(&format!("{EXECUTIONS}.replaceAll(',', '') == {last}"));

    let mut serving = scratch.start("serve c --http 0");
    browser.open(&format!("{}corpus", url(&scratch, &mut serving, "out")));
    browser.see("#state", "stopped");
    assert_eq!(serving.end_with(Signal::INT), Some(0));
    browser.see("#state", "no answer");
    browser.see("#notice", "this page is from then");
}

#[test]
fn findings_messages_and_source_lead_to_one_another() {
    let (scratch, mut browser) = (recorded("-g"), Browser::start());
    let mut fuzzing = scratch.start("env fuzz c --seed 1");
    fuzzing.until(|| scratch.figure("/findings") > 0);
    assert_eq!(fuzzing.end_with(Signal::INT), Some(0));
    let mut serving = scratch.start("serve c --http 0");
    let home = url(&scratch, &mut serving, "out");
    browser.resize(360, 240);

    browser.open(&format!("{home}findings"));
    browser.click("td a", "main");
    browser.see("dl", "open");
    browser.see("details:has(a[download='patch.txt'])", "trapline patch");
    // The next refresh puts the label back, so it is read at once.
    let copy = "document.querySelector('button.copy')";
    browser.until(&format!(
        "({copy}.click(), {copy}.textContent === 'Copied')"
    ));
    browser.see("details[open] mark", "");
    browser.until(FITS_THE_SCREEN);
    browser.click("a", "as it was recorded");
    browser.see("a", "Previous message");
    browser.click("summary", "Bytes");
    browser.until("document.querySelector('pre.narrow').checkVisibility()");
    browser.until(FITS_THE_SCREEN);
    browser.click("dd a", "input");
    browser.click("th a", "Bytes");
    browser.see("th[aria-sort=descending]", "Bytes");
    browser.click("th a", "Bytes");
    browser.see("th[aria-sort=ascending]", "Bytes");

    browser.open(&format!("{home}findings"));
    browser.click("td a", "main");
    browser.click("pre a", "parser.c:14");
    browser.see(".chosen", "abort()");
    browser.see("nav a[aria-current]", "Coverage");
    browser.see("#state", "stopped");
    browser.until("document.title.includes('parser.c')");
    browser.click("#L10 a[href*=program]", "");
    browser.see("aside pre", "trapline patch");
    browser.evaluate("dispatchEvent(new KeyboardEvent('keydown', {key: 'Escape'}))");
    browser.until("document.getElementById('program').hidden");

    let top = "Math.round(document.getElementById('L14')?.getBoundingClientRect().top)";
    browser.evaluate("document.getElementById('L14').scrollIntoView({block: 'center'})");
    let place = browser.evaluate(top);
    browser.click("a", "The largest that are not reached");
    browser.see("td", "unused");
    browser.evaluate("history.back()");
    browser.until(&format!("scrollY > 0 && Math.abs({top} - {place}) < 2"));

    browser.open(&format!("{home}coverage#find=+UNUSED%2B0x1a/0x200"));
    browser.click("th button", "Function");
    browser.see("th[aria-sort=ascending]", "Function");
    browser.until("location.hash.includes('functions-sort=Function')");
    browser.see("td a", "unused");
    browser.assert_quiet(&home);
}
