//! Integer types: plain ones, ranges, constants, flags, lengths and checksums.

use super::Compiler;
use super::types::{Position, Resolved, wrong_arguments};
use crate::ast::Expr;
use crate::errors::{Checked, Span};
use crate::scope::{Namespace, Primitive};
use crate::{IntFormat, IntValues, Kind};

impl<'a> Compiler<'a> {
    pub(super) fn integer(
        &mut self,
        primitive: Primitive,
        expr: &Expr<'a>,
        args: &[Expr<'a>],
        position: Position,
    ) -> Checked<Resolved> {
        let (mut values, base) = match (primitive, args) {
            (Primitive::Int { .. }, []) => (IntValues::Any, None),
            (Primitive::Int { .. }, [set]) if self.set_named(set).is_some() => {
                (self.flags(set)?, None)
            }
            (Primitive::Int { .. }, [value]) if value.is_bare() => {
                (IntValues::Const(self.value(value)?), None)
            }
            (Primitive::Int { .. }, [range] | [range, _]) => {
                let (min, max) = self.range(range)?;
                let step = args.get(1).map_or(Ok(1), |step| self.positive(step))?;
                (IntValues::Range { min, max, step }, None)
            }
            (Primitive::Const, [value] | [value, _]) => {
                (IntValues::Const(self.value(value)?), args.get(1))
            }
            (Primitive::Flags, [set] | [set, _]) => (self.flags(set)?, args.get(1)),
            (Primitive::Length(unit), [of] | [of, _]) => (
                IntValues::Length {
                    of: path(of)?,
                    unit,
                },
                args.get(1),
            ),
            (Primitive::Proc, [start, count] | [start, count, _]) => {
                let (start, count) = (self.value(start)?, self.positive(count)?);
                (IntValues::Proc { start, count }, args.get(2))
            }
            (Primitive::Checksum, [of, kind, base]) if kind.word() == Some("inet") => {
                let (of, protocol) = (path(of)?, None);
                (IntValues::Checksum { of, protocol }, Some(base))
            }
            (Primitive::Checksum, [of, kind, number, base]) if kind.word() == Some("pseudo") => {
                let too_large = |_| number.span.mistake("a protocol's number is below 256");
                let protocol = Some(u8::try_from(self.value(number)?).map_err(too_large)?);
                let of = path(of)?;
                (IntValues::Checksum { of, protocol }, Some(base))
            }
            _ => return Err(wrong_arguments(primitive, expr)),
        };
        let format = match primitive {
            Primitive::Int { .. } => self.int_format(expr, position)?,
            _ => self.base(base, position, expr.span)?,
        };
        let bits = format.bits.unwrap_or(format.bytes * 8);
        match &mut values {
            // `0:-1` is the way to give every value a step.
            IntValues::Range { min: 0, max, .. } if *max == u64::MAX => *max >>= 64 - bits,
            IntValues::Checksum { .. } if (format.bytes, format.bits) != (2, None) => {
                return Err(expr.span.mistake("a checksum has 16 bits"));
            }
            _ => {}
        }
        if self.missing.is_none() && !fits(&values, bits) {
            return Err(expr
                .span
                .mistake(format!("the value does not fit in {bits} bits")));
        }
        Ok((Kind::Int { format, values }, Some(format.bytes.into())))
    }

    fn positive(&mut self, expr: &Expr<'a>) -> Checked<u64> {
        match self.value(expr)? {
            0 => Err(expr.span.mistake("this must be at least 1")),
            value => Ok(value),
        }
    }

    /// The integer type that underlies a constant, a flag, a length or a resource.
    pub(super) fn base(
        &mut self,
        base: Option<&Expr<'a>>,
        position: Position,
        span: Span,
    ) -> Checked<IntFormat> {
        match base {
            Some(base) => {
                let (base, _) = self.expand(base, Position::Element)?;
                if let Some(name) = base.name()
                    && Primitive::named(name).is_none()
                    && self.scope.get(Namespace::Type, name).is_none()
                {
                    return Err(self.unknown_type(name, base.span));
                }
                if !base.args.is_empty() {
                    return Err(base
                        .span
                        .mistake("expected a plain integer type, such as `int32`"));
                }
                self.int_format(&base, position)
            }
            None if matches!(position, Position::Argument | Position::Alias) => Ok(IntFormat {
                bytes: self.pointer_bytes,
                big_endian: false,
                bits: None,
            }),
            None => Err(span
                .mistake("in memory, this type needs a size")
                .help("add an integer type as its last argument, as in `const[0, int32]`")),
        }
    }

    fn int_format(&mut self, expr: &Expr<'a>, position: Position) -> Checked<IntFormat> {
        let Some(Primitive::Int { bytes, big_endian }) = expr.name().and_then(Primitive::named)
        else {
            return Err(expr
                .span
                .mistake("expected an integer type, such as `int32`"));
        };
        let bytes = bytes.unwrap_or(self.pointer_bytes);
        let bits = match &expr.colons[..] {
            [] => None,
            [bits] if matches!(position, Position::Field | Position::Alias) => {
                let most = bytes * 8;
                let width = u8::try_from(self.positive(bits)?)
                    .ok()
                    .filter(|&bits| bits <= most);
                Some(width.ok_or_else(|| bits.span.mistake(format!("at most {most} bits fit")))?)
            }
            [_] => {
                return Err(expr
                    .span
                    .mistake("only a field of a struct can be a bitfield"));
            }
            _ => return Err(expr.span.mistake("a bitfield has one width")),
        };
        Ok(IntFormat {
            bytes,
            big_endian,
            bits,
        })
    }
}

pub(super) fn path(expr: &Expr<'_>) -> Checked<Vec<String>> {
    let mut names = Vec::new();
    match expr.name() {
        Some(name) if expr.args.is_empty() => names.push(name.into()),
        _ => return Err(expr.span.mistake("expected the name of a field")),
    }
    for step in &expr.colons {
        names.extend(path(step)?);
    }
    Ok(names)
}

/// As unsigned or as signed. Flags are exempt, since one set may serve fields of several widths.
fn fits(values: &IntValues, bits: u8) -> bool {
    let unsigned = |value: u64| bits == 64 || value >> bits == 0;
    let either = |value: u64| unsigned(value) || (value as i64) >> (bits - 1) == -1;
    match *values {
        IntValues::Const(value) => either(value),
        IntValues::Range { min, max, .. } => either(min) && either(max),
        IntValues::Proc { start, count } => start.checked_add(count - 1).is_some_and(unsigned),
        _ => true,
    }
}
