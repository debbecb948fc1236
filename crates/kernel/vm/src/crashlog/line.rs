//! Turns console bytes into lines of printable ASCII.

use crate::crashlog::pattern;

/// The kernel cuts its own messages at this length.
const MAX_LINE: usize = 1024;
const ESCAPE: u8 = 0x1b;

#[derive(Clone, Copy, Debug, Default)]
enum Escape {
    #[default]
    Outside,
    Begun,
    /// After `ESC [`, up to the sequence's final letter.
    Parameters,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Lines {
    current: String,
    escape: Escape,
}

impl Lines {
    /// Returns the line that this byte ends, if it ends one.
    pub(super) fn push(&mut self, byte: u8) -> Option<String> {
        match (std::mem::take(&mut self.escape), byte) {
            (_, b'\n') => {
                let line = self.current.trim_end().to_owned();
                self.current.clear();
                return Some(line);
            }
            (_, ESCAPE) => self.escape = Escape::Begun,
            (Escape::Begun, b'[') | (Escape::Parameters, b' '..=b'?') => {
                self.escape = Escape::Parameters;
            }
            (Escape::Begun | Escape::Parameters, _) => {}
            _ if self.current.len() == MAX_LINE => {}
            (_, b'\t') => self.current.push(' '),
            (_, b' '..=b'~') => self.current.push(char::from(byte)),
            (_, 0x80..) => self.current.push('?'),
            _ => {}
        }
        None
    }

    pub(super) fn unfinished(&self) -> &str {
        &self.current
    }
}

/// The line without its log level, timestamp and caller, each of which a kernel may leave out.
pub(super) fn message(line: &str) -> &str {
    let prefix = pattern!(r"^(?:<\d+>)?(?:\[ *\d+\.\d+\](?:\[ *[TC]\d+\])? ?|\[ *[TC]\d+\] ?)?");
    &line[prefix.find(line).map_or(0, |found| found.end())..]
}
