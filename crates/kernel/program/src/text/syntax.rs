//! One line of text as a tree, before any description has a say.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use winnow::Parser;
use winnow::ascii::space0;
use winnow::combinator::{opt, terminated};
use winnow::token::take_till;

use super::error::{CALL_HELP, Fault};
use super::properties::Suffix;
use super::tokens::{Parsed, eat, expect, number, word};
use crate::limits::{Excess, MAX_DEPTH, MAX_VALUES};

const VALUE_HELP: &str = "a value is a number, a result such as `r0`, `&AUTO=..`, 'text', \"hex\", {..}, [..] or @option";
const BYTES_HELP: &str = "write bytes as 'text\\x00', or as pairs of hex digits such as \"00ff\"";

pub(super) struct Line<'a> {
    pub result: Option<&'a str>,
    pub name: &'a str,
    /// Of the name. Positions are the number of bytes left in the line.
    pub rest: usize,
    pub args: Vec<Node<'a>>,
    pub suffix: Suffix,
    /// The properties that are unknown, or past their limits.
    pub oddities: Vec<Fault>,
}

pub(super) struct Node<'a> {
    pub rest: usize,
    /// `<r1=>`.
    pub defines: Option<&'a str>,
    pub value: Value<'a>,
}

pub(super) enum Value<'a> {
    Nil,
    Auto,
    Int(u64),
    /// `0x5401!`.
    Pinned(u64),
    /// `r0 or 0x5`.
    Threaded {
        name: &'a str,
        fallback: u64,
    },
    Result {
        name: &'a str,
        divide: u64,
        add: u64,
    },
    /// No address means `AUTO`.
    Pointer {
        address: Option<u64>,
        size: Option<u64>,
        /// `=ANY=`.
        squashed: bool,
        to: Option<Box<Node<'a>>>,
    },
    Bytes {
        bytes: Vec<u8>,
        length: Option<u64>,
    },
    Struct(Vec<Node<'a>>),
    Array(Vec<Node<'a>>),
    Union {
        option: &'a str,
        value: Option<Box<Node<'a>>>,
    },
}

/// `None` for a blank line or a comment.
pub(super) fn line(mut text: &str) -> Parsed<Option<Line<'_>>> {
    let input = &mut text;
    space0.parse_next(input)?;
    if at_end(input) {
        return Ok(None);
    }
    let mut rest = input.len();
    let mut name = word(input, "the name of a call")?;
    let mut result = None;
    if eat(input, '=')? {
        result = Some(variable(name, rest)?);
        rest = input.len();
        name = word(input, "the name of a call")?;
    }
    expect(input, '(')?;
    let args = Values::default().list(input, ')', 0)?;
    let mut oddities = Vec::new();
    let suffix = Suffix::read(input, &mut oddities)?;
    if !at_end(input) {
        return Err(Fault::new(
            input.len(),
            "unexpected text after the call",
            CALL_HELP,
        ));
    }
    Ok(Some(Line {
        result,
        name,
        rest,
        args,
        suffix,
        oddities,
    }))
}

#[derive(Default)]
struct Values {
    count: u64,
}

impl Values {
    fn list<'a>(
        &mut self,
        input: &mut &'a str,
        close: char,
        depth: usize,
    ) -> Parsed<Vec<Node<'a>>> {
        let mut nodes = Vec::new();
        while !eat(input, close)? {
            if !nodes.is_empty() && !eat(input, ',')? {
                return Err(Fault::new(
                    input.len(),
                    format!("expected `,` or `{close}`"),
                    CALL_HELP,
                ));
            }
            if !nodes.is_empty() && eat(input, close)? {
                break;
            }
            nodes.push(self.node(input, depth)?);
        }
        Ok(nodes)
    }

    fn node<'a>(&mut self, input: &mut &'a str, depth: usize) -> Parsed<Node<'a>> {
        let rest = input.len();
        self.count += 1;
        if self.count > MAX_VALUES {
            return Err(Fault::excess(rest, Excess::Values));
        }
        // The `nil` of a memory area is one level more in the text than in the program.
        if depth > MAX_DEPTH + 1 {
            return Err(Fault::excess(rest, Excess::Depth));
        }
        let mut defines = None;
        if eat(input, '<')? {
            defines = Some(variable(word(input, "a name such as `r0`")?, rest)?);
            expect(input, '=')?;
            expect(input, '>')?;
        }
        let value = match input.as_bytes().first() {
            Some(b'0'..=b'9') => match (number(input)?, eat(input, '!')?) {
                (value, true) => Value::Pinned(value),
                (value, false) => Value::Int(value),
            },
            Some(b'\'' | b'"') => bytes(input)?,
            _ if eat(input, '&')? => self.pointer(input, depth)?,
            _ if eat(input, '{')? => Value::Struct(self.list(input, '}', depth + 1)?),
            _ if eat(input, '[')? => Value::Array(self.list(input, ']', depth + 1)?),
            _ if eat(input, '@')? => Value::Union {
                option: word(input, "the name of an option")?,
                value: self.assigned(input, depth)?,
            },
            _ => named(input)?,
        };
        Ok(Node {
            rest,
            defines,
            value,
        })
    }

    fn pointer<'a>(&mut self, input: &mut &'a str, depth: usize) -> Parsed<Value<'a>> {
        let (mut address, mut size) = (None, None);
        if !keyword(input, "AUTO")? {
            expect(input, '(')?;
            address = Some(number(input)?);
            size = number_after(input, '/')?;
            expect(input, ')')?;
        }
        let mut ahead = *input;
        let squashed = eat(&mut ahead, '=')? && keyword(&mut ahead, "ANY")?;
        if squashed {
            *input = ahead;
        }
        Ok(Value::Pointer {
            address,
            size,
            squashed,
            to: self.assigned(input, depth)?,
        })
    }

    fn assigned<'a>(&mut self, input: &mut &'a str, depth: usize) -> Parsed<Option<Box<Node<'a>>>> {
        eat(input, '=')?
            .then(|| self.node(input, depth + 1).map(Box::new))
            .transpose()
    }
}

fn named<'a>(input: &mut &'a str) -> Parsed<Value<'a>> {
    let rest = input.len();
    match word(input, "a value") {
        Ok("nil") => Ok(Value::Nil),
        Ok("AUTO") => Ok(Value::Auto),
        Ok(name) if is_variable(name) && keyword(input, "or")? => Ok(Value::Threaded {
            name,
            fallback: number(input)?,
        }),
        Ok(name) if is_variable(name) => Ok(Value::Result {
            name,
            divide: number_after(input, '/')?.unwrap_or(0),
            add: number_after(input, '+')?.unwrap_or(0),
        }),
        _ => Err(Fault::new(rest, "expected a value", VALUE_HELP)),
    }
}

fn bytes<'a>(input: &mut &'a str) -> Parsed<Value<'a>> {
    let (mut bytes, opening) = (Vec::new(), input.len());
    if opt("\"$").parse_next(input)?.is_some() {
        let help = "write a zlib stream as \"$BASE64\"";
        let decoded = STANDARD.decode(take_till(0.., '"').parse_next(input)?);
        bytes = decoded.map_err(|_| Fault::new(opening, "this is not base64", help))?;
        expect(input, '"')?;
    } else if opt('"').parse_next(input)?.is_some() {
        while !eat(input, '"')? {
            bytes.push(hex_byte(input)?);
        }
    } else {
        '\''.parse_next(input)?;
        loop {
            bytes.extend(take_till(0.., ['\'', '\\']).parse_next(input)?.as_bytes());
            if eat(input, '\'')? {
                break;
            }
            if input.is_empty() {
                return Err(Fault::new(
                    opening,
                    "this text has no closing `'`",
                    BYTES_HELP,
                ));
            }
            bytes.push(escape(input)?);
        }
    }
    Ok(Value::Bytes {
        bytes,
        length: number_after(input, '/')?,
    })
}

fn escape(input: &mut &str) -> Parsed<u8> {
    let byte = match input.as_bytes().get(1) {
        Some(b'x') => {
            *input = &input[2..];
            return hex_byte(input);
        }
        Some(b'a') => 7,
        Some(b'b') => 8,
        Some(b't') => b'\t',
        Some(b'n') => b'\n',
        Some(b'v') => 11,
        Some(b'f') => 12,
        Some(b'r') => b'\r',
        Some(&byte @ (b'\\' | b'\'' | b'"')) => byte,
        _ => return Err(Fault::new(input.len(), "unknown escape", BYTES_HELP)),
    };
    *input = &input[2..];
    Ok(byte)
}

fn hex_byte(input: &mut &str) -> Parsed<u8> {
    let digit = |at: usize| char::from(*input.as_bytes().get(at)?).to_digit(16);
    let (Some(high), Some(low)) = (digit(0), digit(1)) else {
        return Err(Fault::new(
            input.len(),
            "expected two hex digits",
            BYTES_HELP,
        ));
    };
    *input = &input[2..];
    Ok((high << 4 | low) as u8)
}

fn number_after(input: &mut &str, sign: char) -> Parsed<Option<u64>> {
    eat(input, sign)?.then(|| number(input)).transpose()
}

fn is_variable(name: &str) -> bool {
    name.strip_prefix('r')
        .is_some_and(|number| number.parse::<u64>().is_ok())
}

fn variable(name: &str, rest: usize) -> Parsed<&str> {
    let fault = || {
        Fault::new(
            rest,
            "this is not a name for a result",
            "use r0, r1 and so on",
        )
    };
    is_variable(name).then_some(name).ok_or_else(fault)
}

fn keyword(input: &mut &str, text: &str) -> Parsed<bool> {
    Ok(opt(terminated(text, space0)).parse_next(input)?.is_some())
}

fn at_end(input: &str) -> bool {
    input.trim_start().is_empty() || input.starts_with('#')
}
