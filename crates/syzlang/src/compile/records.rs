//! Instantiates structs and unions.

use super::Compiler;
use super::types::{Position, direction};
use crate::ast::{Body, Decl, Expr, Member};
use crate::errors::{Checked, Span};
use crate::{Field, Kind, Struct, TypeId};

const MAX_ALIGN: u64 = 1 << 16;

/// The attributes of a struct or union.
#[derive(Clone, Copy, Default)]
pub(super) struct Shape {
    pub packed: bool,
    pub varlen: bool,
    pub align: Option<u64>,
    pub size: Option<u64>,
}

impl<'a> Compiler<'a> {
    /// The one id of this record with these arguments. Its fields follow in `fill_record`.
    pub(super) fn record(
        &mut self,
        decl: &'a Decl<'a>,
        args: &[Expr<'a>],
        used_at: Span,
    ) -> Checked<TypeId> {
        let key = (decl.name, args.to_vec());
        if let Some(&id) = self.records.get(&key) {
            return Ok(id);
        }
        let span = if args.is_empty() { decl.span } else { used_at };
        let id = self.add(decl.name, Kind::Union(Vec::new()), None, span)?;
        self.records.insert(key, id);
        self.pending.push_back((id, decl, args.to_vec()));
        Ok(id)
    }

    pub(super) fn fill_record(&mut self, id: TypeId, decl: &'a Decl<'a>, args: &[Expr<'a>]) {
        let Body::Record(record) = &decl.body else {
            return;
        };
        if record.members.is_empty() {
            let mistake = decl.span.mistake(format!("`{}` has no fields", decl.name));
            self.mistakes.push(mistake.help("add one, or use `void`"));
        }
        let position = if record.union {
            Position::Element
        } else {
            Position::Field
        };
        let mut fields = Vec::new();
        for member in &record.members {
            let field = self.field(member, &decl.params, args, position);
            fields.extend(self.report(field));
            if self.exhausted() {
                return;
            }
        }
        let mut shape = Shape::default();
        for attribute in &record.attributes {
            let outcome = self
                .substitute(attribute, &decl.params, args)
                .and_then(|attribute| self.attribute(&attribute, record.union, &mut shape));
            let note = &mut self.notes[id.0 as usize];
            note.missing = note.missing.or(self.missing);
            note.size_guessed = note.missing.is_some();
            self.report(outcome);
        }
        self.notes[id.0 as usize].shape = shape;
        self.type_mut(id).kind = match record.union {
            true => Kind::Union(fields),
            false => Kind::Struct(Struct {
                fields,
                packed: shape.packed,
            }),
        };
    }

    fn substitute(
        &mut self,
        expr: &Expr<'a>,
        params: &[&str],
        args: &[Expr<'a>],
    ) -> Checked<Expr<'a>> {
        let filled = expr.substitute(params, args);
        // A failure has done the most work of all.
        self.spend(
            filled.as_ref().map_or(1000, |filled| 2 * filled.terms()),
            expr.span,
        )?;
        filled
    }

    fn field(
        &mut self,
        member: &Member<'a>,
        params: &[&str],
        args: &[Expr<'a>],
        position: Position,
    ) -> Checked<Field> {
        let dir = match &member.attributes[..] {
            [] => None,
            [dir] => Some(direction(&self.substitute(dir, params, args)?)?),
            [_, extra, ..] => return Err(extra.span.mistake("a field has one direction")),
        };
        let written = self.substitute(&member.ty, params, args)?;
        let ty = self.ty(&written, position, 0)?;
        Ok(Field {
            name: member.name.into(),
            ty,
            dir,
            place: None,
        })
    }

    fn attribute(&mut self, attribute: &Expr<'a>, union: bool, shape: &mut Shape) -> Checked<()> {
        let span = attribute.span;
        match (attribute.name(), &attribute.args[..], union) {
            (Some("packed"), [], false) => shape.packed = true,
            (Some("varlen"), [], true) => shape.varlen = true,
            (Some("size"), [size], _) => shape.size = Some(self.size(size)?),
            (Some("align"), [align], false) => {
                let align = self.value(align)?;
                if !align.is_power_of_two() || align > MAX_ALIGN {
                    return Err(span.mistake(format!("expected a power of two up to {MAX_ALIGN}")));
                }
                shape.align = Some(align);
            }
            (_, _, false) => return Err(span.mistake("expected `packed`, `align[N]` or `size[N]`")),
            (_, _, true) => return Err(span.mistake("expected `varlen` or `size[N]`")),
        }
        Ok(())
    }
}
