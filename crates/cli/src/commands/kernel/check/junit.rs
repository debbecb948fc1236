//! A check's report as JUnit XML: a case for the change, and one for each bug.

use base::text::{safe_line, safe_lines};
use kernel::check::{Bug, CheckReport, Conclusion};

use super::headline;

/// A case with none has passed.
#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Failure,
    Error,
    Skipped,
}

struct Case<'a> {
    class: &'static str,
    name: &'a str,
    fault: Option<Fault>,
    message: String,
    details: String,
}

pub fn of(report: &CheckReport) -> String {
    let is_unproven = report.result == Conclusion::Unproven;
    let focus = report.focus.iter().map(ToString::to_string);
    let mut cases = vec![Case {
        class: "change",
        name: "the change is tested",
        fault: is_unproven.then_some(Fault::Error),
        message: headline(report),
        details: Vec::from_iter(report.doubts.iter().cloned().chain(focus)).join("\n"),
    }];
    for (class, bugs, fault) in [
        ("new", &report.new, Some(Fault::Failure)),
        ("unclear", &report.unclear, Some(Fault::Error)),
        ("old", &report.old, Some(Fault::Skipped)),
        ("fixed", &report.fixed, None),
    ] {
        cases.extend(bugs.iter().map(|bug| Case::of(bug, class, fault)));
    }
    cases.extend(report.unbuilt.iter().map(|it| Case {
        class: "unbuilt",
        name: &it.file,
        fault: Some(Fault::Skipped),
        message: it.reason.clone(),
        details: String::new(),
    }));
    let [failures, errors, skipped] = [Fault::Failure, Fault::Error, Fault::Skipped]
        .map(|fault| cases.iter().filter(|it| it.fault == Some(fault)).count());
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  \
         <testsuite name=\"trapline kernel check\" tests=\"{}\" failures=\"{failures}\" \
         errors=\"{errors}\" skipped=\"{skipped}\" time=\"{:.0}\">\n{}  </testsuite>\n</testsuites>\n",
        cases.len(),
        report.seconds,
        String::from_iter(cases.iter().map(Case::to_xml)),
    )
}

impl<'a> Case<'a> {
    fn of(bug: &'a Bug, class: &'static str, fault: Option<Fault>) -> Self {
        let parts = Vec::from_iter(bug.calls.iter().chain([&bug.report]).map(String::as_str));
        Self {
            class,
            name: &bug.title,
            fault,
            message: bug.reason.clone(),
            details: parts.join("\n\n"),
        }
    }

    fn to_xml(&self) -> String {
        let [name, message] = [self.name, &self.message].map(|it| escaped(&safe_line(it)));
        let details = escaped(&safe_lines(&self.details));
        let faulty = |tag| format!("<{tag} message=\"{message}\">{details}</{tag}>");
        let body = match self.fault {
            Some(Fault::Failure) => faulty("failure"),
            Some(Fault::Error) => faulty("error"),
            Some(Fault::Skipped) => faulty("skipped"),
            None => format!("<system-out>{details}</system-out>"),
        };
        let class = self.class;
        format!("    <testcase classname=\"trapline.{class}\" name=\"{name}\">{body}</testcase>\n")
    }
}

fn escaped(text: &str) -> String {
    (text.replace('&', "&amp;").replace('"', "&quot;"))
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        // XML has no way to write these.
        .replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
