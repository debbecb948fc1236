//! Reading words, numbers and signs.

use winnow::Parser;
use winnow::ascii::space0;
use winnow::combinator::{opt, terminated};
use winnow::token::take_while;

use super::error::{CALL_HELP, Fault};

pub(super) type Parsed<T> = Result<T, Fault>;

pub(super) fn number(input: &mut &str) -> Parsed<u64> {
    let rest = input.len();
    let text = word(input, "a number")?;
    let parsed = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => u64::from_str_radix(&text[2..], 16),
        [b'0', b'b' | b'B', ..] => u64::from_str_radix(&text[2..], 2),
        [b'0', b'o' | b'O', ..] => u64::from_str_radix(&text[2..], 8),
        [b'0', ..] => u64::from_str_radix(text, 8),
        _ => text.parse(),
    };
    let help = "write a number below 2^64 as 0x1f, 31 or 037";
    parsed.map_err(|_| Fault::new(rest, "this is not a 64-bit number", help))
}

pub(super) fn word<'a>(input: &mut &'a str, what: &str) -> Parsed<&'a str> {
    let letters = take_while(1.., |c: char| {
        c.is_ascii_alphanumeric() || c == '_' || c == '$'
    });
    let word = terminated(letters, space0).parse_next(input);
    word.map_err(|fault: Fault| Fault::new(fault.rest, format!("expected {what}"), CALL_HELP))
}

pub(super) fn eat(input: &mut &str, sign: char) -> Parsed<bool> {
    Ok(opt(terminated(sign, space0)).parse_next(input)?.is_some())
}

pub(super) fn expect(input: &mut &str, sign: char) -> Parsed<()> {
    let found = eat(input, sign)?.then_some(());
    found.ok_or_else(|| Fault::new(input.len(), format!("expected `{sign}`"), CALL_HELP))
}
