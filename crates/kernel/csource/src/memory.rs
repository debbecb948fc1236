//! What a call's pointers point to.

use std::collections::VecDeque;

use kernel_protocol::step::{DATA_START, Encoding, Operand, Step};
use program::view::{Content, Value};
use syzlang::Register;

use crate::declarations::Declarations;
use crate::expr::Expr;
use crate::literals::narrowed;
use crate::numbers::Number;
use crate::structs::{self, Form, Layout};
use crate::text::string;

/// A long string is written in pieces of this size, one a line.
const PIECE_BYTES: usize = 56;

/// The base of a number that is written as text.
pub fn base(encoding: Encoding) -> Option<u32> {
    match encoding {
        Encoding::Little { .. } | Encoding::Big { .. } => None,
        Encoding::Decimal => Some(10),
        Encoding::Hex => Some(16),
        Encoding::Octal => Some(8),
    }
}

pub fn address(offset: u32) -> Expr {
    Expr::atom(format!("{:#x}", DATA_START + u64::from(offset)))
}

pub fn swapped(encoding: Encoding, number: Expr) -> Expr {
    match encoding {
        Encoding::Big { bytes } => Expr::apply(&format!("htobe{}", 8 * bytes), vec![number]),
        _ => number,
    }
}

/// How a call's memory is filled.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Filling {
    /// Each pointee stands where its pointer is passed. C leaves the order open.
    Inline,
    /// Pointees overlap, so statements write them in the agent's order.
    Ordered,
    /// C has no type for some value, or no register for its pointer, so statements write bytes.
    Raw,
}

impl Filling {
    pub fn of(values: &[Value<'_>], places: &[Register]) -> Self {
        let (mut ranges, mut is_raw) = (Vec::new(), false);
        for (arg, value) in (0..).zip(values) {
            let is_passed = places.contains(&Register { arg, shift: 0 });
            is_raw |= !is_passed && matches!(value.content, Content::Pointer { .. });
            value.walk(&mut |value| match &value.content {
                Content::Pointer { offset, to } if to.size > 0 => {
                    let start = u64::from(*offset);
                    ranges.push((start, start + to.size));
                }
                Content::Number { input, .. } => {
                    let is_result = matches!(input, Some(Operand::Result { .. }));
                    is_raw |= is_result && structs::is_text(value);
                    is_raw |= structs::is_big_endian_bitfield(value);
                }
                Content::Members(members) => is_raw |= structs::overlap(members),
                _ => {}
            });
        }
        ranges.sort_unstable();
        if is_raw {
            Self::Raw
        } else if ranges.is_sorted_by(|(_, end), (next_start, _)| end <= next_start) {
            Self::Inline
        } else {
            Self::Ordered
        }
    }
}

/// Writes the pointees of one call.
pub struct Pointees<'w, 'v, 'a> {
    pub declared: &'w mut Declarations,
    filling: Filling,
    waiting: VecDeque<(u32, &'v Value<'a>)>,
}

impl<'w, 'v, 'a> Pointees<'w, 'v, 'a> {
    pub fn new(declared: &'w mut Declarations, filling: Filling) -> Self {
        Self {
            declared,
            filling,
            waiting: VecDeque::new(),
        }
    }

    pub fn pointer(&mut self, offset: u32, to: &'v Value<'a>) -> Expr {
        match self.filling {
            _ if to.size == 0 => {}
            Filling::Inline => return self.pointee(offset, to),
            Filling::Ordered => self.waiting.push_back((offset, to)),
            Filling::Raw => {}
        }
        address(offset)
    }

    /// For the pointees that did not stand with their pointers.
    pub fn statements(mut self) -> Vec<Expr> {
        let mut statements = Vec::new();
        while let Some((offset, to)) = self.waiting.pop_front() {
            statements.push(self.pointee(offset, to));
        }
        statements
    }

    fn pointee(&mut self, offset: u32, value: &'v Value<'a>) -> Expr {
        if is_blank(value) {
            return zeroed(offset, value.size);
        }
        let layout = self.declared.structs.lay_out(value);
        let literal = match layout.form {
            Form::Leaf(&Value {
                content: Content::Bytes(bytes),
                ..
            }) => bytes_literal(bytes, structs::is_text(value)),
            _ => {
                let ty = format!("({}{})", layout.ty.base, layout.ty.dimensions);
                braced(self.initialiser(&layout)).with_prefix(&ty)
            }
        };
        Expr::apply("at", vec![address(offset), literal])
    }

    /// An initialiser of nothing but zeros is `{}`, which draws no warning at any depth.
    fn initialiser(&mut self, layout: &Layout<'v, 'a>) -> Expr {
        match &layout.form {
            Form::Leaf(value) => self.leaf(value),
            Form::Array(items) => {
                let shown = items.iter().rposition(|item| !is_all_blank(item));
                let items = items[..shown.map_or(0, |last| last + 1)].iter();
                Expr::braces(items.map(|item| self.initialiser(item)).collect())
            }
            Form::Struct(fields) => {
                let fields = fields.iter().filter(|(_, field)| !is_all_blank(field));
                let fields = fields
                    .map(|(name, it)| self.initialiser(it).with_prefix(&format!(".{name} = ")));
                Expr::braces(fields.collect())
            }
        }
    }

    fn leaf(&mut self, value: &'v Value<'a>) -> Expr {
        let bits = structs::bits(value).min(64) as u32;
        match value.content {
            Content::Pointer { offset, ref to } => self.pointer(offset, to),
            Content::Bytes(bytes) => bytes_initialiser(bytes, structs::is_text(value)),
            Content::Number {
                input: Some(Operand::Const(number)),
                encoding,
                ..
            } => match base(encoding) {
                Some(_) => bytes_initialiser(&encoding.write(number)[..encoding.width()], true),
                None => {
                    let number = Number::new(value.ty, number, bits);
                    swapped(encoding, number.expr(&mut self.declared.constants))
                }
            },
            Content::Number {
                input: Some(result),
                encoding,
                ..
            } => swapped(encoding, self.declared.variables.expr(result, bits)),
            _ if structs::is_text(value) => Expr::braces(Vec::new()),
            _ => Expr::atom("0"),
        }
    }
}

/// The statement for a step that writes.
pub fn raw(declared: &Declarations, step: &Step<'_>) -> Option<Expr> {
    let at = |offset, literal| Expr::apply("at", vec![address(offset), literal]);
    Some(match *step {
        Step::Write { offset, bytes } => at(offset, bytes_literal(bytes, false)),
        Step::Zero { offset, length } => zeroed(offset, length.into()),
        Step::WriteResult {
            offset,
            encoding,
            value,
        } => {
            let width = encoding.width();
            let value = declared.variables.expr(value, 64.min(8 * width as u32));
            match base(encoding) {
                Some(base) => {
                    let form = Expr::atom(format!("{width}, {base}"));
                    Expr::apply("put_digits", vec![address(offset), form, value])
                }
                None => {
                    let ty = format!("(u{})", 8 * width);
                    at(offset, braced(swapped(encoding, value)).with_prefix(&ty))
                }
            }
        }
        Step::Seventh(_) | Step::Call { .. } | Step::ReadResult { .. } => return None,
    })
}

/// The number that a call has written.
pub fn fetched(offset: u32, encoding: Encoding) -> Expr {
    let mut arguments = vec![address(offset), Expr::atom(encoding.width().to_string())];
    arguments.extend(base(encoding).map(|base| Expr::atom(base.to_string())));
    match encoding {
        Encoding::Little { .. } => Expr::apply("fetch", arguments),
        Encoding::Big { bytes } => {
            let fetched = Expr::apply("fetch", arguments);
            Expr::apply(&format!("be{}toh", 8 * bytes), vec![fetched])
        }
        _ => Expr::apply("fetch_digits", arguments),
    }
}

fn zeroed(offset: u32, size: u64) -> Expr {
    Expr::apply(
        "zeroed",
        vec![address(offset), Expr::atom(size.to_string())],
    )
}

fn braced(initialiser: Expr) -> Expr {
    match initialiser.has_braces() {
        true => initialiser,
        false => Expr::braces(vec![initialiser]),
    }
}

/// Whether it is all zeros, none of which has a name.
fn is_blank(value: &Value<'_>) -> bool {
    match &value.content {
        Content::Number { input: None, .. } => true,
        Content::Number {
            input: Some(Operand::Const(number)),
            ..
        } if !structs::is_text(value) => {
            let bits = structs::bits(value) as u32;
            narrowed(*number, bits) == 0 && Number::new(value.ty, 0, bits).is_blank()
        }
        Content::Number { .. } | Content::Pointer { .. } => false,
        Content::Bytes(bytes) => bytes.iter().all(|&byte| byte == 0),
        Content::Members(members) => members.iter().all(|member| is_blank(&member.value)),
    }
}

fn is_all_blank(layout: &Layout<'_, '_>) -> bool {
    match &layout.form {
        Form::Leaf(value) => is_blank(value),
        Form::Array(items) => items.iter().all(is_all_blank),
        Form::Struct(fields) => fields.iter().all(|(_, field)| is_all_blank(field)),
    }
}

/// The bytes without the zeros at their end, and whether they are best shown as a string.
fn content(bytes: &[u8], is_text: bool) -> (&[u8], bool) {
    let length = bytes.iter().rposition(|&byte| byte != 0);
    let content = &bytes[..length.map_or(0, |last| last + 1)];
    let printable = content
        .iter()
        .filter(|it| matches!(it, b' '..=b'~' | b'\n'));
    let is_readable = match printable.count() {
        count if is_text => 2 * count >= content.len(),
        count => count == content.len() && count >= 3,
    };
    (content, is_readable)
}

fn bytes_initialiser(bytes: &[u8], is_text: bool) -> Expr {
    match content(bytes, is_text) {
        (text, true) if text.len() <= PIECE_BYTES => Expr::atom(string(text)),
        (text, true) => {
            let pieces = text.chunks(PIECE_BYTES).map(string);
            Expr::strings(pieces.map(Expr::atom).collect())
        }
        (bytes, false) => {
            let numbers = bytes.iter().map(|byte| Expr::atom(format!("{byte:#04x}")));
            Expr::braces(numbers.collect())
        }
    }
}

fn bytes_literal(bytes: &[u8], is_text: bool) -> Expr {
    match content(bytes, is_text) {
        (text, true) if text.len() + 1 == bytes.len() => Expr::atom(string(text)),
        (_, is_string) => {
            let element = if is_string { "char" } else { "u8" };
            braced(bytes_initialiser(bytes, is_text))
                .with_prefix(&format!("({element}[{}])", bytes.len()))
        }
    }
}
