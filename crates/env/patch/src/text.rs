//! The stored form of a patch, which `docs/reference/patches.md` describes.

use std::fmt;
use std::str::FromStr;

use nix::errno::Errno;

use crate::model::{MAX_DATA, MAX_EDITS, MAX_STEPS, MAX_TOTAL_DATA};
use crate::quoted::{self, Problem, Quoted, excerpt};
use crate::{Edit, Error, Patch, Result, Step};

const VERSION: u32 = 1;
/// Holds the largest patch, at four characters a byte.
pub const MAX_TEXT: usize = 16 << 20;
/// The kernel's own limit.
pub(crate) const MAX_ERRNO: i32 = 4095;

impl fmt::Display for Patch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "trapline patch {VERSION}")?;
        writeln!(out, "process {}\nbranch {}", self.process, self.branch)?;
        for edit in &self.edits {
            writeln!(out, "message {}", edit.message)?;
            if edit.steps.is_empty() {
                writeln!(out, "  drop")?;
            }
            for step in &edit.steps {
                match step {
                    Step::Data(bytes) => writeln!(out, "  data {}", Quoted(bytes)),
                    Step::Recorded => writeln!(out, "  recorded"),
                    Step::Short(most) => writeln!(out, "  short {most}"),
                    Step::Error(number) => writeln!(out, "  error {}", error_name(*number)),
                }?;
            }
        }
        Ok(())
    }
}

pub(crate) fn error_name(number: i32) -> String {
    match Errno::from_raw(number) {
        Errno::UnknownErrno => number.to_string(),
        known => format!("{known:?}"),
    }
}

fn parse_error(name: &[u8]) -> Option<i32> {
    let named = |number: &i32| error_name(*number).as_bytes().eq_ignore_ascii_case(name);
    let number = quoted::number(name).or_else(|| (1..=Errno::EHWPOISON as i32).find(named));
    number.filter(|number| (1..=MAX_ERRNO).contains(number))
}

/// A line's first word, and the rest.
fn split(line: &[u8]) -> (&[u8], &[u8]) {
    let end = line.iter().position(u8::is_ascii_whitespace);
    let (word, rest) = line.split_at(end.unwrap_or(line.len()));
    (word, rest.trim_ascii_start())
}

fn field<T: FromStr>(line: &[u8], name: &str) -> std::result::Result<T, Problem> {
    let (word, rest) = split(line);
    let value = quoted::number(rest).filter(|_| word == name.as_bytes());
    value.ok_or_else(|| match line {
        [] => format!("the patch ends before its `{name}`"),
        _ => format!(
            "expected `{name}` and a number, and found {}",
            excerpt(line)
        ),
    })
}

impl FromStr for Patch {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.len() > MAX_TEXT {
            return Err(Error::TooLarge(MAX_TEXT));
        }
        let at = |line| move |problem| Error::Line { line, problem };
        let mut lines = quoted::lines(text.as_bytes());
        let (first, head) = lines.next().ok_or(Error::NoPatch)?;
        let version = match split(head) {
            (b"trapline", rest) => field(rest, "patch").ok(),
            _ => None,
        };
        match version.ok_or(Error::NoPatch)? {
            VERSION => {}
            other => return Err(Error::Version(other)),
        }
        let (second, line) = lines.next().unwrap_or((first, b""));
        let process = field(line, "process").map_err(at(second))?;
        let (mut last, line) = lines.next().unwrap_or((second, b""));
        let mut reader = Reader {
            patch: Patch::new(process, field(line, "branch").map_err(at(last))?),
            dropped: false,
            data_bytes: 0,
        };
        for (number, line) in lines {
            last = number;
            reader.read(line).map_err(at(number))?;
        }
        reader.end_edit().map_err(at(last))?;
        Ok(reader.patch)
    }
}

struct Reader {
    patch: Patch,
    /// Whether the last edit says `drop`.
    dropped: bool,
    data_bytes: usize,
}

impl Reader {
    fn read(&mut self, line: &[u8]) -> std::result::Result<(), Problem> {
        let step = match split(line) {
            (b"message", _) => return self.start_edit(field(line, "message")?),
            (b"drop", []) => None,
            (b"recorded", []) => Some(Step::Recorded),
            (b"short", _) => match field(line, "short")? {
                0 => return Err("a short transfer moves at least one byte".into()),
                most => Some(Step::Short(most)),
            },
            (b"error", name) => Some(Step::Error(parse_error(name).ok_or_else(|| {
                format!("{} is no error: write a name such as EIO", excerpt(name))
            })?)),
            (b"data", pieces) => {
                let bytes = quoted::parse_pieces(pieces, MAX_DATA)?;
                self.data_bytes += bytes.len();
                if self.data_bytes > MAX_TOTAL_DATA {
                    return Err(format!("the patch has more than {MAX_TOTAL_DATA} bytes"));
                }
                Some(Step::Data(bytes))
            }
            _ => {
                return Err(format!(
                    "expected message, data, recorded, short, error or drop, and found {}",
                    excerpt(line)
                ));
            }
        };
        let edit = self.patch.edits.last_mut();
        let steps = &mut edit.ok_or("a step needs a `message` line before it")?.steps;
        if self.dropped || step.is_none() && !steps.is_empty() {
            return Err("`drop` must be its message's only step".into());
        }
        if steps.len() == MAX_STEPS {
            return Err(format!("a message has more than {MAX_STEPS} steps"));
        }
        self.dropped = step.is_none();
        steps.extend(step);
        Ok(())
    }

    fn start_edit(&mut self, message: u64) -> std::result::Result<(), Problem> {
        self.end_edit()?;
        let Patch { branch, edits, .. } = &mut self.patch;
        if message < *branch {
            return Err(format!("message {message} is before the branch, {branch}"));
        }
        if edits.last().is_some_and(|last| last.message >= message) {
            return Err(format!("message {message} is repeated or out of order"));
        }
        if edits.len() == MAX_EDITS {
            return Err(format!("the patch changes more than {MAX_EDITS} messages"));
        }
        edits.push(Edit {
            message,
            steps: Vec::new(),
        });
        self.dropped = false;
        Ok(())
    }

    /// A file that was cut off must not read as one that drops a message.
    fn end_edit(&self) -> std::result::Result<(), Problem> {
        match self.patch.edits.last() {
            Some(Edit { message, steps }) if steps.is_empty() && !self.dropped => Err(format!(
                "message {message} has no step: write `drop` to drop it"
            )),
            _ => Ok(()),
        }
    }
}
