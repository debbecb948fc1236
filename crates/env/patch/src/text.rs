//! The stored form of a patch, which `docs/reference/patches.md` describes.

use std::fmt;
use std::str::FromStr;

use base::errno;

use crate::model::{MAX_DATA, MAX_EDITS, MAX_SPLICES, MAX_STEPS, MAX_TOTAL_DATA};
use crate::quoted::{self, Problem, Quoted, excerpt};
use crate::{Edit, Error, Patch, Result, Rewrite, Splice, Step};

/// The format that has `content` and `replace`. A patch that needs neither is written in format 1,
/// which earlier releases can read.
const SPLICING: u32 = 2;
/// Holds the largest patch, at four characters a byte.
pub const MAX_TEXT: usize = 16 << 20;
/// The kernel's own limit.
pub(crate) const MAX_ERRNO: i32 = 4095;

impl fmt::Display for Patch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let version = if self.rewrites.is_empty() {
            1
        } else {
            SPLICING
        };
        writeln!(out, "trapline patch {version}")?;
        writeln!(out, "process {}\nbranch {}", self.process, self.branch)?;
        for Rewrite { content, splices } in &self.rewrites {
            writeln!(out, "content {content}")?;
            for Splice { at, removed, bytes } in splices {
                writeln!(out, "  replace {at} {removed} {}", Quoted(bytes))?;
            }
        }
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
                    Step::Error(number) => writeln!(out, "  error {}", errno::name(*number)),
                }?;
            }
        }
        Ok(())
    }
}

fn parse_error(name: &[u8]) -> Option<i32> {
    let number = quoted::number(name)
        .or_else(|| errno::number(&String::from_utf8_lossy(name).to_uppercase()));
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
        let version = match version.ok_or(Error::NoPatch)? {
            known @ 1..=SPLICING => known,
            other => return Err(Error::Version(other)),
        };
        let (second, line) = lines.next().unwrap_or((first, b""));
        let process = field(line, "process").map_err(at(second))?;
        let (mut last, line) = lines.next().unwrap_or((second, b""));
        let mut reader = Reader {
            patch: Patch::new(process, field(line, "branch").map_err(at(last))?),
            version,
            in_content: false,
            dropped: false,
            splices: 0,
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
    version: u32,
    /// Whether the last heading was a `content`, and not a `message`.
    in_content: bool,
    /// Whether the last edit says `drop`.
    dropped: bool,
    splices: usize,
    data_bytes: usize,
}

impl Reader {
    fn read(&mut self, line: &[u8]) -> std::result::Result<(), Problem> {
        let step = match split(line) {
            (b"message", _) => return self.start_edit(field(line, "message")?),
            (b"content" | b"replace", _) if self.version < SPLICING => {
                return Err(format!(
                    "{} needs format {SPLICING}: start with `trapline patch {SPLICING}`",
                    excerpt(split(line).0)
                ));
            }
            (b"content", _) => return self.start_rewrite(field(line, "content")?),
            (b"replace", rest) => return self.add_splice(rest),
            (b"drop", []) => None,
            (b"recorded", []) => Some(Step::Recorded),
            (b"short", _) => match field(line, "short")? {
                0 => return Err("a short transfer moves at least one byte".into()),
                most => Some(Step::Short(most)),
            },
            (b"error", name) => Some(Step::Error(parse_error(name).ok_or_else(|| {
                format!("{} is no error: write a name such as EIO", excerpt(name))
            })?)),
            (b"data", pieces) => Some(Step::Data(self.bytes(pieces)?)),
            _ => {
                return Err(format!(
                    "expected message, data, recorded, short, error, drop, content or replace, and found {}",
                    excerpt(line)
                ));
            }
        };
        let edit = self.patch.edits.last_mut().filter(|_| !self.in_content);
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

    fn bytes(&mut self, pieces: &[u8]) -> std::result::Result<Vec<u8>, Problem> {
        let bytes = quoted::parse_pieces(pieces, MAX_DATA)?;
        self.data_bytes += bytes.len();
        if self.data_bytes > MAX_TOTAL_DATA {
            return Err(format!("the patch has more than {MAX_TOTAL_DATA} bytes"));
        }
        Ok(bytes)
    }

    fn add_splice(&mut self, rest: &[u8]) -> std::result::Result<(), Problem> {
        let (at, after) = split(rest);
        let (removed, pieces) = split(after);
        let (Some(at), Some(removed)) = (quoted::number(at), quoted::number(removed)) else {
            return Err(format!(
                "expected an offset and a count, and found {}",
                excerpt(rest)
            ));
        };
        let bytes = self.bytes(pieces)?;
        let rewrite = self.patch.rewrites.last_mut().filter(|_| self.in_content);
        let splices = &mut rewrite
            .ok_or("`replace` needs a `content` line before it")?
            .splices;
        if splices.last().is_some_and(|last| last.end() > at) {
            return Err(format!("byte {at} is replaced twice, or out of order"));
        }
        self.splices += 1;
        if self.splices > MAX_SPLICES {
            return Err(format!(
                "the patch has more than {MAX_SPLICES} of `replace`"
            ));
        }
        splices.push(Splice { at, removed, bytes });
        Ok(())
    }

    fn start_rewrite(&mut self, content: u64) -> std::result::Result<(), Problem> {
        self.start_heading()?;
        let rewrites = &mut self.patch.rewrites;
        if rewrites.last().is_some_and(|last| last.content >= content) {
            return Err(format!("content {content} is repeated or out of order"));
        }
        let splices = Vec::new();
        rewrites.push(Rewrite { content, splices });
        self.in_content = true;
        Ok(())
    }

    fn start_heading(&self) -> std::result::Result<(), Problem> {
        self.end_edit()?;
        if self.patch.len() == MAX_EDITS {
            return Err(format!("the patch changes more than {MAX_EDITS} messages"));
        }
        Ok(())
    }

    fn start_edit(&mut self, message: u64) -> std::result::Result<(), Problem> {
        self.start_heading()?;
        let Patch { branch, edits, .. } = &mut self.patch;
        if message < *branch {
            return Err(format!("message {message} is before the branch, {branch}"));
        }
        if edits.last().is_some_and(|last| last.message >= message) {
            return Err(format!("message {message} is repeated or out of order"));
        }
        edits.push(Edit {
            message,
            steps: Vec::new(),
        });
        (self.dropped, self.in_content) = (false, false);
        Ok(())
    }

    /// A file that was cut off must not read as one that drops a message.
    fn end_edit(&self) -> std::result::Result<(), Problem> {
        if let Some(last) = self
            .patch
            .rewrites
            .last()
            .filter(|it| it.splices.is_empty())
        {
            return Err(format!("content {} has no `replace`", last.content));
        }
        match self.patch.edits.last() {
            Some(Edit { message, steps }) if steps.is_empty() && !self.dropped => Err(format!(
                "message {message} has no step: write `drop` to drop it"
            )),
            _ => Ok(()),
        }
    }
}
