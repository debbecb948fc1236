//! The stacks that Go, Python, Java and JavaScript print, in which functions have their own names.

use std::ops::Range;

use base::text::head;

use super::cause::{Cause, Style};
use super::names::MAX_NAME;

/// The first elements of the paths of Go's standard packages.
const GO_LIBRARY: &str = "archive bufio bytes cmp compress container context crypto database debug \
    embed encoding errors flag fmt go hash html image index internal io iter \
    log maps math mime net os panic path reflect regexp runtime slices sort \
    strconv strings sync syscall text time unicode unique vendor";
/// How the frames of the libraries of Java and of Node.js start.
const OTHER_LIBRARIES: [&str; 5] = ["java.", "javax.", "jdk.", "sun.", "node:"];

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Traceback<'a> {
    /// The exception's type.
    what: &'a str,
    /// The program's own functions, the innermost first, each with its file and line.
    own: Vec<(&'a str, String)>,
}

impl Traceback<'_> {
    /// Gives a cause the title that this traceback calls for.
    pub fn name(&self, cause: &mut Cause) {
        let mut functions = Vec::from_iter(self.own.iter().map(|it| head(it.0, MAX_NAME)));
        functions.dedup();
        functions.truncate(2);
        let what = head(self.what, MAX_NAME);
        cause.what = match functions.is_empty() {
            true => what.to_owned(),
            false => format!("{what} in {}", functions.join(", from ")),
        };
        cause.source = (self.own.first()).map(|it| head(&it.1, MAX_NAME).to_owned());
        (cause.style, cause.blamed) = (Style::Told, Vec::new());
    }
}

/// Of the first goroutine that has functions of the program's own.
pub(super) fn of_go<'a>(what: &'a str, text: &'a str) -> Option<Traceback<'a>> {
    let own_frames = |stack: &'a str| {
        let pairs = stack.lines().zip(stack.lines().skip(1));
        let frames = pairs.filter_map(|(call, place)| {
            let function = call.strip_suffix(')')?.rsplit_once('(')?.0;
            let place = place.strip_prefix('\t')?.split(" +0x").next()?;
            let (package, rest) = function.split_once('/').unwrap_or((function, ""));
            let package = match rest {
                "" => package.split('.').next()?,
                _ => package,
            };
            (!GO_LIBRARY.split(' ').any(|it| it == package)).then(|| (function, place.to_owned()))
        });
        Some(Vec::from_iter(frames)).filter(|own| !own.is_empty())
    };
    let own = text.split("\ngoroutine ").skip(1).find_map(own_frames)?;
    Some(Traceback { what, own })
}

/// The traceback of Python, Java or JavaScript that has this line, and the lines that it takes.
pub(super) fn around<'a>(lines: &[&'a str], line: usize) -> Option<(Traceback<'a>, Range<usize>)> {
    let is_indented = |line: &&str| line.starts_with([' ', '\t']);
    let from = |first: usize| {
        let body = lines.get(first + 1..)?;
        let body = &body[..body.iter().take_while(|it| is_indented(it)).count()];
        let end = first + 1 + body.len();
        let (traceback, end) = match lines[first].ends_with("Traceback (most recent call last):") {
            true => (of_python(body, lines.get(end)?), end + 1),
            false => (of_java(lines[first], body)?, end),
        };
        (line < end).then_some((traceback, first..end))
    };
    // Python's last line is not indented either.
    let starts = (0..=line)
        .rev()
        .filter(|it| lines.get(*it).is_some_and(|it| !is_indented(it)));
    starts.take(2).find_map(from)
}

fn of_python<'a>(body: &[&'a str], last: &'a str) -> Traceback<'a> {
    let frames = body.iter().rev().filter_map(|line| {
        let (file, rest) = line
            .trim_start()
            .strip_prefix("File \"")?
            .split_once("\", line ")?;
        let (number, function) = rest.split_once(", in ")?;
        let is_library = file.starts_with("<frozen ")
            || (file.contains("/lib/python") && !file.contains("-packages/"));
        (!is_library).then(|| (function, format!("{file}:{number}")))
    });
    Traceback {
        what: last.split(':').next().unwrap_or(last),
        own: frames.collect(),
    }
}

/// JavaScript's have the same form.
fn of_java<'a>(first: &'a str, body: &[&'a str]) -> Option<Traceback<'a>> {
    body.first()?.trim_start().strip_prefix("at ")?;
    let frames = body.iter().filter_map(|line| {
        let (function, place) = line.trim_start().strip_prefix("at ")?.split_once('(')?;
        let is_library = |it: &&str| function.starts_with(it) || place.starts_with(it);
        (!OTHER_LIBRARIES.iter().any(is_library))
            .then(|| (function.trim_end(), place.trim_end_matches(')').to_owned()))
    });
    let thrown = first.strip_prefix("Caused by: ").unwrap_or(first);
    Some(Traceback {
        what: thrown.split(": ").next()?.rsplit(' ').next()?,
        own: frames.collect(),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fault::Kind;

    fn title(traceback: &Traceback) -> String {
        let mut cause = Cause::new(Kind::Output, "", String::new(), Vec::new());
        traceback.name(&mut cause);
        format!("{} at {}", cause.what, cause.source.unwrap_or_default())
    }

    const PYTHON: &str = "starting\nTraceback (most recent call last):
  File \"/srv/a.py\", line 9, in <module>
    load()
  File \"/srv/a.py\", line 4, in load
    json.loads(text)
  File \"/usr/lib/python3.11/json/__init__.py\", line 346, in loads
json.decoder.JSONDecodeError: Expecting value: line 1\nbye";
    const JAVA: &str =
        "Exception in thread \"main\" java.lang.NumberFormatException: For input: \"x\"
\tat java.base/java.lang.Integer.parseInt(Integer.java:668)
\tat app.Main.port(Main.java:7)
\tat app.Main.main(Main.java:3)";

    #[test]
    fn any_line_of_a_traceback_gives_its_title_and_no_other_line_does() {
        let python = "json.decoder.JSONDecodeError in load, from <module> at /srv/a.py:4";
        let java =
            "java.lang.NumberFormatException in app.Main.port, from app.Main.main at Main.java:7";
        for (text, inside, expected) in [(PYTHON, 1..8, python), (JAVA, 0..4, java)] {
            let lines = Vec::from_iter(text.lines());
            for line in 0..lines.len() {
                let found = around(&lines, line).map(|(it, range)| (title(&it), range));
                let expected = inside
                    .contains(&line)
                    .then(|| (expected.into(), inside.clone()));
                assert_eq!(found, expected, "{}", lines[line]);
            }
        }
    }

    #[test]
    fn the_frames_of_gos_library_are_skipped() {
        let text = "fatal error: sync: unlock of unlocked mutex\n\ngoroutine 1 [running]:
sync.(*Mutex).Unlock(...)\n\t/go/src/sync/mutex.go:223
encoding/json.Unmarshal({0x1?})\n\t/go/src/encoding/json/decode.go:1 +0x1e
go.example/db.(*Table).Put(0xc0)\n\t/src/db/table.go:11 +0xc9
main.main()\n\t/src/main.go:5 +0xc9\n";
        assert_eq!(
            title(&of_go("fatal error", text).unwrap()),
            "fatal error in go.example/db.(*Table).Put, from main.main at /src/db/table.go:11"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn a_traceback_holds_the_line_that_was_asked_for(
            picks in prop::collection::vec(0..13usize, 0..12),
            line in 0..14usize,
        ) {
            let all = Vec::from_iter(PYTHON.lines().chain(JAVA.lines()));
            let lines = Vec::from_iter(picks.iter().map(|pick| all[*pick]));
            if let Some((_, range)) = around(&lines, line) {
                prop_assert!(range.contains(&line) && range.end <= lines.len());
            }
        }
    }
}
