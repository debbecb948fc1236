//! Resolves a type as written to a [`TypeId`].

use std::borrow::Cow;

use super::{Compiler, MAX_DEPTH};
use crate::ast::{Atom, Body, Decl, Expr, MAX_NESTING};
use crate::errors::{Checked, Mistake, Span};
use crate::scope::{Namespace, Primitive};
use crate::{BufferKind, Dir, IntFormat, IntValues, Kind, TypeId};

/// A template's last parameter of this name is `intptr` where a call's argument leaves it out.
const BASE_PARAMETER: &str = "BASE";

/// Where a type stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Position {
    /// In a register, where the underlying integer type may be left out.
    Argument,
    /// In a struct, the only place for a bitfield.
    Field,
    /// Anywhere else in memory.
    Element,
    /// In an alias that is checked on its own, and may later be used in any of these places.
    Alias,
}

/// With its size, where that needs no layout.
pub(super) type Resolved = (Kind, Option<u64>);

pub(super) fn too_deep(decl: &Decl<'_>) -> Mistake {
    let name = decl.name;
    decl.span.mistake(format!(
        "`{name}` refers to itself, or nests more than {MAX_NESTING} deep"
    ))
}

impl<'a> Compiler<'a> {
    pub(super) fn ty(
        &mut self,
        written: &Expr<'a>,
        position: Position,
        depth: usize,
    ) -> Checked<TypeId> {
        self.exact_type(written, position, depth)
            .or_else(|mistake| {
                let lack = self.excuse(mistake)?;
                let id = self.add("unfit", Kind::Vma { pages: None }, None, written.span)?;
                let note = &mut self.notes[id.0 as usize];
                (note.missing, note.size_guessed) = (Some(lack), true);
                Ok(id)
            })
    }

    fn exact_type(
        &mut self,
        written: &Expr<'a>,
        position: Position,
        depth: usize,
    ) -> Checked<TypeId> {
        let span = written.span;
        if depth > MAX_DEPTH {
            let mistake = span.mistake(format!("this type nests more than {MAX_DEPTH} deep"));
            return Err(mistake.help("only a struct or a union can refer to itself"));
        }
        let (expr, alias_optional) = self.expand(written, position)?;
        let name = expr.name().ok_or_else(|| span.mistake("expected a type"))?;
        let primitive = Primitive::named(name);
        let (args, optional) = match primitive {
            // Here `opt` can only be the name of a field.
            Some(Primitive::Length(_)) if expr.args.len() == 1 => (&expr.args[..], false),
            _ => expr.split_opt(),
        };
        if !expr.colons.is_empty() && !matches!(primitive, Some(Primitive::Int { .. })) {
            return Err(span.mistake(format!("`{name}` cannot be a bitfield")));
        }
        let (kind, size) = match primitive {
            Some(primitive) => self.primitive(primitive, &expr, args, position, depth)?,
            None => {
                let decl = self.scope.type_of(&expr);
                let decl = decl.ok_or_else(|| self.unknown_type(name, expr.span))?;
                check_arity(decl, args, span)?;
                if matches!(decl.body, Body::Record(_)) {
                    return self.record(decl, args, span);
                }
                let id = self.resource(decl, 0)?;
                let format = self.target[id].format;
                (Kind::Resource { id, format }, Some(format.bytes.into()))
            }
        };
        let constants = self.constants_of(&kind, args.first());
        let id = self.add(name, kind, size, span)?;
        self.type_mut(id).constants = constants;
        self.type_mut(id).optional = optional || alias_optional;
        Ok(id)
    }

    /// Replaces aliases by what they stand for. Also says whether one of them was marked `opt`.
    pub(super) fn expand<'e>(
        &mut self,
        written: &'e Expr<'a>,
        position: Position,
    ) -> Checked<(Cow<'e, Expr<'a>>, bool)> {
        let (mut expr, mut optional, mut depth) = (Cow::Borrowed(written), false, 0);
        while let Some(decl) = self.scope.type_of(&expr)
            && let Body::Alias(body) = &decl.body
        {
            depth += 1;
            if depth > MAX_NESTING {
                return Err(too_deep(decl));
            }
            let (args, marked) = expr.split_opt();
            let mut args = Cow::Borrowed(args);
            if position == Position::Argument
                && decl.params.get(args.len()..) == Some(&[BASE_PARAMETER][..])
            {
                (args.to_mut()).push(Expr::bare(expr.span, Atom::Name("intptr")));
            }
            check_arity(decl, &args, expr.span)?;
            let mut next = body.substitute(&decl.params, &args)?;
            drop(args);
            next.colons.extend_from_slice(&expr.colons);
            next.span = expr.span;
            self.spend(next.terms(), expr.span)?;
            optional |= marked;
            expr = Cow::Owned(next);
        }
        Ok((expr, optional))
    }

    pub(super) fn unknown_type(&self, name: &'a str, span: Span) -> Mistake {
        let help = if self.scope.get(Namespace::Flags, name).is_some() {
            format!("this is a set: use it as `flags[{name}]` or `string[{name}]`")
        } else if let Some(ours) = self.scope.type_like(name) {
            format!("did you mean `{ours}`?")
        } else {
            "check the spelling, or declare it as a struct, union, resource or alias".into()
        };
        span.mistake(format!("unknown type `{name}`")).help(help)
    }

    fn primitive(
        &mut self,
        primitive: Primitive,
        expr: &Expr<'a>,
        args: &[Expr<'a>],
        position: Position,
        depth: usize,
    ) -> Checked<Resolved> {
        let pointer_bytes = self.pointer_bytes;
        let width = |bytes: Option<u8>| Some(bytes.unwrap_or(pointer_bytes).into());
        Ok(match (primitive, args) {
            (Primitive::Pointer { bytes }, [dir, to]) => {
                let dir = direction(dir)?;
                (
                    Kind::Pointer {
                        dir,
                        to: self.ty(to, Position::Element, depth + 1)?,
                    },
                    width(bytes),
                )
            }
            (Primitive::Vma { bytes }, [] | [_]) => {
                let pages = args.first().map(|pages| self.count(pages)).transpose()?;
                (Kind::Vma { pages }, width(bytes))
            }
            (Primitive::Array, [element] | [element, _]) => {
                let element = self.ty(element, Position::Element, depth + 1)?;
                let count = args.get(1).map(|count| self.count(count)).transpose()?;
                match self.target[element].kind {
                    Kind::Int {
                        format: IntFormat { bytes: 1, .. },
                        values: IntValues::Any,
                    } if self.note(element).missing.is_none() => blob(count),
                    _ => (Kind::Array { element, count }, None),
                }
            }
            (Primitive::String { terminated }, [] | [_] | [_, _]) => {
                self.string(terminated, args)?
            }
            (Primitive::Fmt, [radix, value]) => self.formatted(radix, value, depth)?,
            (Primitive::Void, []) => blob(Some((0, 0))),
            (Primitive::Glob, [patterns]) => self.glob(patterns)?,
            (Primitive::Text, [machine]) => self.machine_code(machine)?,
            (Primitive::Image, []) => (Kind::Buffer(BufferKind::Image), None),
            _ => self.integer(primitive, expr, args, position)?,
        })
    }
}

pub(super) fn direction(expr: &Expr<'_>) -> Checked<Dir> {
    match expr.word() {
        Some("in") => Ok(Dir::In),
        Some("out") => Ok(Dir::Out),
        Some("inout") => Ok(Dir::InOut),
        _ => Err(expr.span.mistake("expected `in`, `out` or `inout`")),
    }
}

fn blob(length: Option<(u64, u64)>) -> Resolved {
    let size = length.and_then(|(min, max)| (min == max).then_some(min));
    (Kind::Buffer(BufferKind::Blob { length }), size)
}

fn check_arity(decl: &Decl<'_>, args: &[Expr<'_>], span: Span) -> Checked<()> {
    let name = decl.name;
    match &decl.params[..] {
        params if params.len() == args.len() => Ok(()),
        [] => Err(span.mistake(format!("`{name}` takes no arguments"))),
        params => Err(span
            .mistake(format!("wrong arguments for `{name}`"))
            .help(format!("write `{name}[{}]`", params.join(", ")))),
    }
}

pub(super) fn wrong_arguments(primitive: Primitive, expr: &Expr<'_>) -> Mistake {
    let usage = match primitive {
        Primitive::Int { .. } => "[MIN:MAX, STEP]",
        Primitive::Const => "[VALUE, INT]",
        Primitive::Flags => "[SET, INT]",
        Primitive::Length(_) => "[FIELD, INT]",
        Primitive::Proc => "[START, COUNT, INT]",
        Primitive::Pointer { .. } => "[DIRECTION, TYPE]",
        Primitive::Vma { .. } => "[PAGES]",
        Primitive::Array => "[TYPE, COUNT]",
        Primitive::String { .. } => "[VALUE, SIZE]",
        Primitive::Fmt => "[RADIX, TYPE]",
        Primitive::Checksum => "[PATH, inet, INT]` or `csum[PATH, pseudo, PROTOCOL, INT]",
        Primitive::Glob => "[\"PATTERN\"]",
        Primitive::Text => "[MACHINE]",
        Primitive::Void | Primitive::Image => "",
    };
    let name = expr.name().unwrap_or_default();
    let mistake = expr.span.mistake(format!("wrong arguments for `{name}`"));
    mistake.help(format!("its full form is `{name}{usage}`"))
}
