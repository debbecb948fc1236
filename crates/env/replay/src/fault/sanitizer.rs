//! Reading a sanitizer's report, whose frames are bare addresses.

use super::Kind;
use super::cause::{Cause, Part, Style};
use super::stack::{Frame, Unwinder};

/// A mutant's memory is capped, so these say nothing about the program.
const NO_BUG: [&str; 2] = ["out-of-memory", "rss-limit-exceeded"];
/// The complaints of a sanitizer that may not start its symboliser.
const NOISE: [&str; 3] = ["symbolizer", "readlink(", "reading executable name"];

/// The text without colours or other control characters.
pub(super) fn clean(report: &[u8]) -> String {
    let text = String::from_utf8_lossy(report);
    let mut parts = text.split("\x1b[");
    let first = parts.next().unwrap_or_default();
    let rest = parts.map(|part| part.split_once('m').map_or(part, |(_, rest)| rest));
    base::text::safe_lines(&String::from_iter([first].into_iter().chain(rest)))
}

/// The address in a line such as `#1 0x55d2 (/bin/x+0x12)`.
fn frame_address(line: &str) -> Option<u64> {
    let mut words = line.trim_start().strip_prefix('#')?.split_whitespace();
    words.next()?.parse::<u32>().ok()?;
    u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok()
}

/// The tool, the bug and the access, as in `AddressSanitizer: heap-buffer-overflow WRITE`.
fn heading(text: &str) -> Option<String> {
    let after = |mark| {
        let (tool, rest) = text
            .lines()
            .find_map(|line| line.split_once(mark))?
            .1
            .split_once(": ")?;
        let bug = rest.split(' ').find(|word| *word != "attempting")?;
        tool.ends_with("Sanitizer")
            .then_some((tool, bug.trim_end_matches(':')))
    };
    let (tool, bug) = ["SUMMARY: ", "==ERROR: ", "==WARNING: "]
        .into_iter()
        .find_map(after)?;
    let access = [" READ", " WRITE"].into_iter().find(|access| {
        let start = format!("{} of size", access.trim_start());
        text.lines().any(|line| line.starts_with(&start))
    });
    (!NO_BUG.contains(&bug)).then(|| format!("{tool}: {bug}{}", access.unwrap_or_default()))
}

/// `stopped` is our own unwinding. It is blamed if the report was cut short, or if it is that of a
/// fault, which a sanitizer unwinds only by frame pointers.
pub(super) fn cause(
    report: &[u8],
    stopped: Vec<Frame>,
    faulted: bool,
    unwinder: &Unwinder,
) -> Option<Cause> {
    let (text, mut parts) = (clean(report), Vec::new());
    let noise = |line: &&str| line.starts_with("==") && NOISE.iter().any(|it| line.contains(it));
    for line in text.lines().filter(|line| !noise(line)) {
        match (
            frame_address(line).map(|at| unwinder.frame(at)),
            parts.last_mut(),
        ) {
            (Some(frame), Some(Part::Stack(frames))) => frames.push(frame),
            (Some(frame), _) => parts.push(Part::Stack(vec![frame])),
            (None, _) => parts.push(Part::Line(line.to_owned())),
        }
    }
    let first = parts.iter().find_map(|part| match part {
        Part::Stack(frames) => Some(frames.clone()),
        _ => None,
    });
    if first.is_none() {
        parts.push(Part::Stack(stopped.clone()));
    }
    let mut cause = Cause {
        kind: Kind::Crash,
        what: heading(&text)?,
        style: Style::Called,
        blamed: first.filter(|_| !faulted).unwrap_or(stopped),
        source: None,
        parts,
    };
    if cause.what.ends_with("stack-overflow") {
        cause.blame_recursion(unwinder.plan);
    }
    Some(cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_heading_names_the_bug_and_the_access() {
        for (report, expected) in [
            (
                "\x1b[1m\x1b[31m==7==ERROR: AddressSanitizer: heap-use-after-free on address 0x1\n\
                 \x1b[1m\x1b[0mWRITE of size 1 at 0x1 thread T0\n",
                Some("AddressSanitizer: heap-use-after-free WRITE"),
            ),
            (
                "==7==ERROR: AddressSanitizer: attempting double-free on 0x1 in thread T0:\n",
                Some("AddressSanitizer: double-free"),
            ),
            (
                "==7==ERROR: AddressSanitizer: attempting free on address which was not\n\
                 SUMMARY: AddressSanitizer: bad-free (/lib/libasan.so+0x1)\n",
                Some("AddressSanitizer: bad-free"),
            ),
            (
                "==7==ERROR: AddressSanitizer: allocator is out of memory\n\
                 SUMMARY: AddressSanitizer: out-of-memory (/lib/libasan.so+0x1)\n",
                None,
            ),
            (
                "==7==ERROR: AddressSanitizer failed to allocate 0x1 (error code: 12)\n",
                None,
            ),
        ] {
            assert_eq!(heading(&clean(report.as_bytes())).as_deref(), expected);
        }
    }

    #[test]
    fn only_numbered_addresses_are_frames() {
        assert_eq!(frame_address("    #12 0x5f  (/bin/x+0x1f)"), Some(0x5f));
        for line in ["#x 0x5f", "#1 5f", "  0x0c04: fa fa", "#1", ""] {
            assert_eq!(frame_address(line), None, "{line}");
        }
    }
}
