//! Cuts C into tokens, each of which is a piece of the text.

pub struct Lexer<'a> {
    text: &'a str,
    at: usize,
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' || !byte.is_ascii()
}

pub fn is_name(token: &str) -> bool {
    (token.as_bytes().first()).is_some_and(|&first| is_word(first) && !first.is_ascii_digit())
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        let text = text.trim_start_matches('\u{feff}');
        Self { text, at: 0 }
    }

    /// The tokens up to the end of a directive.
    pub fn rest_of_line(&mut self) -> Vec<&'a str> {
        std::iter::from_fn(|| self.token(true)).collect()
    }

    fn token(&mut self, within_line: bool) -> Option<&'a str> {
        let bytes = self.text.as_bytes();
        loop {
            let rest = bytes.get(self.at..)?;
            self.at += match rest {
                [] => return None,
                [b'\n', ..] if within_line => return None,
                [b' ' | b'\t'..=b'\r', ..] => 1,
                [b'\\', b'\n', ..] => 2,
                [b'\\', b'\r', b'\n', ..] => 3,
                [b'/', b'/', ..] => memchr::memchr(b'\n', rest).unwrap_or(rest.len()),
                [b'/', b'*', ..] => memchr::memchr_iter(b'/', rest)
                    .find(|&at| at > 2 && rest[at - 1] == b'*')
                    .map_or(rest.len(), |at| at + 1),
                _ => {
                    let start = self.at;
                    self.at += token_length(rest);
                    return self.text.get(start..self.at);
                }
            };
        }
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        self.token(false)
    }
}

fn token_length(rest: &[u8]) -> usize {
    match *rest {
        [first, ..] if is_word(first) => {
            let mut length = 1;
            while length < rest.len() && is_word(rest[length]) {
                length += 1;
            }
            length
        }
        [quote @ (b'"' | b'\''), ..] => {
            let mut length = 1;
            while length < rest.len() && rest[length] != quote && rest[length] != b'\n' {
                length += if rest[length] == b'\\' { 2 } else { 1 };
            }
            rest.len()
                .min(length + usize::from(rest.get(length) == Some(&quote)))
        }
        [b'.', b'.', b'.', ..] | [b'<', b'<', b'=', ..] | [b'>', b'>', b'=', ..] => 3,
        [b'-', b'>', ..] => 2,
        [
            first @ (b'+' | b'-' | b'&' | b'|' | b'<' | b'>' | b'#'),
            second,
            ..,
        ] if first == second => 2,
        [first, b'=', ..] if b"+-*/%&|^<>=!".contains(&first) => 2,
        _ => 1,
    }
}

/// The value of a number or a character.
pub fn number(token: &str) -> Option<i64> {
    if token.starts_with('\'') {
        return Some(unquoted(token).chars().next()? as i64);
    }
    let digits = token.trim_end_matches(['u', 'U', 'l', 'L']);
    let (digits, radix) = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&digits[2..], 16),
        [b'0', b'b' | b'B', ..] => (&digits[2..], 2),
        [b'0', ..] => (digits, 8),
        _ => (digits, 10),
    };
    u64::from_str_radix(digits, radix).ok().map(|it| it as i64)
}

/// What a string or a character stands for.
pub fn unquoted(token: &str) -> String {
    let mut inner = token.chars();
    inner.next();
    inner.next_back();
    let (mut inner, mut text) = (inner.peekable(), String::new());
    while let Some(next) = inner.next() {
        if next != '\\' {
            text.push(next);
            continue;
        }
        let (radix, most) = match inner.next_if_eq(&'x') {
            Some(_) => (16, 2),
            None => (8, 3),
        };
        let digits = std::iter::from_fn(|| inner.next_if(|it| it.is_digit(radix))).take(most);
        text.extend(
            match u8::from_str_radix(&String::from_iter(digits), radix) {
                Ok(byte) => Some(char::from(byte)),
                Err(_) => inner.next().map(|escaped| match escaped {
                    'n' => '\n',
                    't' => '\t',
                    'r' => '\r',
                    other => other,
                }),
            },
        );
    }
    text
}
