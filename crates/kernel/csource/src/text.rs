//! Foreign text, made safe for the place in C where it stands.

use std::fmt::Write;

/// One line of a block comment, in printable ASCII.
pub fn comment(text: &str) -> String {
    let mut out = String::new();
    for character in text.trim().chars() {
        let last = out.chars().next_back();
        if matches!(
            (last, character),
            (Some('*'), '/') | (Some('/'), '*') | (Some('?'), '?')
        ) {
            out.push(' ');
        }
        match character {
            ' '..='~' => out.push(character),
            _ => out.extend(character.escape_default()),
        }
    }
    // It would join the next line to this one.
    if out.ends_with('\\') {
        out.push('.');
    }
    out
}

/// A string literal.
pub fn string(bytes: &[u8]) -> String {
    let mut out = String::from('"');
    for &byte in bytes {
        match byte {
            b'"' | b'\\' => out.extend(['\\', byte.into()]),
            b'?' if out.ends_with('?') => out.push_str("\\?"),
            b'\n' => out.push_str("\\n"),
            b'\t' => out.push_str("\\t"),
            b' '..=b'~' => out.push(byte.into()),
            // A hexadecimal escape would swallow the digits after it.
            _ => drop(write!(out, "\\{byte:03o}")),
        }
    }
    out + "\""
}

/// Letters, digits and underscores that start with a letter. The compiler's own names all start
/// with an underscore, but for a few in lower case.
pub fn word(text: &str) -> String {
    let word = text.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
    let word = word.trim_start_matches('_');
    match word.starts_with(|it: char| it.is_ascii_alphabetic()) {
        true => word.into(),
        false => format!("x{word}"),
    }
}

/// The identifiers of C code outside its comments and literals, each with the text after it.
pub fn identifiers(code: &str) -> impl Iterator<Item = (&str, &str)> {
    let is_part = |it: char| it.is_ascii_alphanumeric() || it == '_';
    let mut rest = code;
    std::iter::from_fn(move || {
        loop {
            let first = rest.chars().next()?;
            let length = match first {
                '/' if rest.starts_with("/*") => rest[2..].find("*/").map(|end| end + 4),
                '"' | '\'' => literal_length(rest),
                _ if is_part(first) => rest.find(|it| !is_part(it)),
                _ => Some(first.len_utf8()),
            };
            let token;
            (token, rest) = rest.split_at(length.unwrap_or(rest.len()));
            if is_part(first) && !first.is_ascii_digit() {
                return Some((token, rest));
            }
        }
    })
}

fn literal_length(code: &str) -> Option<usize> {
    let (bytes, mut at) = (code.as_bytes(), 1);
    while *bytes.get(at)? != bytes[0] {
        at += if bytes[at] == b'\\' { 2 } else { 1 };
    }
    Some(at + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comment_cannot_be_ended_or_continued() {
        assert_eq!(comment("a */ b /*/ c"), "a * / b / * / c");
        assert_eq!(comment("???/"), "? ? ?/");
        assert_eq!(comment("a\nb\u{202e}\\ "), "a\\nb\\u{202e}\\.");
    }

    #[test]
    fn a_string_holds_no_trigraph_and_no_open_escape() {
        assert_eq!(string(b"???/\"\\\x001\xff"), r#""?\?\?/\"\\\0001\377""#);
    }

    #[test]
    fn identifiers_in_comments_and_literals_are_no_code() {
        let code = r#"a(/* b */ "c\"d", 'e', 0xf, g_1)"#;
        let found: Vec<_> = identifiers(code).map(|it| it.0).collect();
        assert_eq!(found, ["a", "g_1"]);
    }
}
