//! What patches and dictionaries share: lines, and bytes between quotes.

use std::fmt;

/// Runs of one byte are counted from this length on.
const SHORTEST_RUN: usize = 16;

/// What is wrong with a line.
pub(crate) type Problem = String;

/// The lines that say something, trimmed and numbered from one.
pub(crate) fn lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let all = text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
    (1..)
        .zip(all)
        .filter(|(_, line)| !line.is_empty() && !line.starts_with(b"#"))
}

/// The start of some text, safe to show in an error.
pub(crate) fn excerpt(text: &[u8]) -> String {
    format!("`{}`", text[..text.len().min(24)].escape_ascii())
}

/// Undoes the escapes in what stood between quotes.
pub(crate) fn unescape(mut text: &[u8]) -> Result<Vec<u8>, Problem> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16).map(|digit| digit as u8);
    let mut bytes = Vec::with_capacity(text.len());
    loop {
        let (byte, rest) = match text {
            [] => return Ok(bytes),
            [b'\\', b'n', rest @ ..] => (b'\n', rest),
            [b'\\', b'r', rest @ ..] => (b'\r', rest),
            [b'\\', b't', rest @ ..] => (b'\t', rest),
            [b'\\', byte @ (b'\\' | b'"' | b'\''), rest @ ..] => (*byte, rest),
            [b'\\', b'x', high, low, rest @ ..]
                if let (Some(high), Some(low)) = (digit(high), digit(low)) =>
            {
                (high << 4 | low, rest)
            }
            [b'\\', rest @ ..] => {
                let rest = excerpt(&rest[..rest.len().min(3)]);
                return Err(format!(
                    r#"a backslash before {rest} is no escape: write \xNN, \\, \", \n, \r or \t"#
                ));
            }
            [byte, rest @ ..] => (*byte, rest),
        };
        bytes.push(byte);
        text = rest;
    }
}

/// Shows bytes as quoted pieces, such as `"GET /" 300*"A" "\r\n"`.
pub(crate) struct Quoted<'a>(pub &'a [u8]);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut written, mut end, mut gap) = (0, 0, "");
        for run in self.0.chunk_by(|a, b| a == b) {
            let plain = &self.0[written..end];
            end += run.len();
            if run.len() >= SHORTEST_RUN {
                if !plain.is_empty() {
                    write!(out, "{gap}\"{}\"", plain.escape_ascii())?;
                    gap = " ";
                }
                write!(out, "{gap}{}*\"{}\"", run.len(), run[0].escape_ascii())?;
                (written, gap) = (end, " ");
            }
        }
        if written < end || end == 0 {
            write!(out, "{gap}\"{}\"", self.0[written..].escape_ascii())?;
        }
        Ok(())
    }
}

/// Reads what [`Quoted`] shows.
pub(crate) fn parse_pieces(mut text: &[u8], most: usize) -> Result<Vec<u8>, Problem> {
    let mut bytes = Vec::new();
    loop {
        let unexpected = || format!("expected bytes in quotes, and found {}", excerpt(text));
        let open = text.iter().position(|byte| *byte == b'"');
        let (before, rest) = text.split_at(open.ok_or_else(unexpected)?);
        let count = match before {
            [] => Some(1),
            [digits @ .., b'*'] => number(digits),
            _ => None,
        };
        let count: usize = count.ok_or_else(unexpected)?;
        let mut close = 1;
        while *rest.get(close).ok_or("a quote is not closed")? != b'"' {
            close += 1 + usize::from(rest[close] == b'\\');
        }
        let piece = unescape(&rest[1..close])?;
        if piece.len().saturating_mul(count) > most - bytes.len() {
            return Err(format!("a step has more than {most} bytes"));
        }
        bytes.extend(piece.iter().cycle().take(piece.len() * count));
        text = rest[close + 1..].trim_ascii_start();
        if text.is_empty() {
            return Ok(bytes);
        }
    }
}

pub(crate) fn number<T: std::str::FromStr>(digits: &[u8]) -> Option<T> {
    str::from_utf8(digits).ok()?.parse().ok()
}
