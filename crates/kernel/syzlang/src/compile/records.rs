//! Instantiates structs and unions.

use super::Compiler;
use super::integers::path;
use super::lacks::Lack;
use super::types::{Position, direction};
use crate::ast::{Body, Decl, Expr, Member};
use crate::errors::{Checked, Span};
use crate::{BufferKind, Condition, Dir, Field, Kind, Operator, Struct, TypeId};

const MAX_ALIGN: u64 = 1 << 16;

/// The attributes of a struct or union.
#[derive(Clone, Copy, Default)]
pub(super) struct Shape {
    pub packed: bool,
    pub varlen: bool,
    pub align: Option<u64>,
    pub size: Option<u64>,
    /// Its file counts on syzkaller's layout, which leaves out some of C's final padding.
    pub tight: bool,
}

impl Shape {
    /// Whether a union's size is independent of its largest option.
    pub fn has_own_size(self) -> bool {
        self.varlen || self.size.is_some()
    }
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
        let (mut fields, mut overlay) = (Vec::new(), None);
        for member in &record.members {
            let outcome = self.field(member, record.union, &decl.params, args);
            let outcome = outcome.and_then(|(field, starts_output)| {
                if starts_output && (fields.is_empty() || overlay.replace(fields.len()).is_some()) {
                    let rule = "only one field can have `out_overlay`, and not the first";
                    return Err(member.span.mistake(rule));
                }
                fields.push(field);
                Ok(())
            });
            self.report_part(id, outcome);
            if self.exhausted() {
                return;
            }
        }
        if let (Some(last), Some(field)) = (record.members.last(), fields.last())
            && field.name == last.name
            && field.condition.is_some()
        {
            let mistake = last.span.mistake("the last option cannot have a condition");
            self.report_part(id, Err(mistake.help("add one to fall back on")));
        }
        for (index, field) in fields.iter_mut().enumerate() {
            let side = |first| if index < first { Dir::In } else { Dir::Out };
            field.dir = overlay.map(side).or(field.dir);
        }
        let mut shape = Shape {
            tight: self.sources[decl.span.file].is_syzkallers(),
            ..Shape::default()
        };
        for attribute in &record.attributes {
            let outcome = self
                .substitute(attribute, &decl.params, args)
                .and_then(|attribute| self.attribute(&attribute, record.union, &mut shape));
            self.report_part(id, outcome);
        }
        self.notes[id.0 as usize].shape = shape;
        self.type_mut(id).kind = match record.union {
            true => Kind::Union(fields),
            false => Kind::Struct(Struct {
                fields,
                packed: shape.packed,
                padded: !shape.tight || shape.align.is_some(),
                overlay,
            }),
        };
    }

    /// A constant that an attribute or a condition lacks is missing from the record too.
    fn report_part(&mut self, id: TypeId, outcome: Checked<()>) {
        let note = &mut self.notes[id.0 as usize];
        note.missing = note.missing.or(self.missing.map(Lack::Constant));
        note.size_guessed |= note.missing.is_some();
        let outcome = outcome.or_else(|mistake| self.blame(id, mistake));
        self.report(outcome);
    }

    fn substitute(
        &mut self,
        expr: &Expr<'a>,
        params: &[&str],
        args: &[Expr<'a>],
    ) -> Checked<Expr<'a>> {
        let filled = expr.substitute(params, args);
        // A substitution fails when it grows too large, so a failure costs the most.
        self.spend(
            filled.as_ref().map_or(1000, |filled| 2 * filled.terms()),
            expr.span,
        )?;
        filled
    }

    /// Also says whether it has `out_overlay`.
    fn field(
        &mut self,
        member: &Member<'a>,
        union: bool,
        params: &[&str],
        args: &[Expr<'a>],
    ) -> Checked<(Field, bool)> {
        let (mut dir, mut test, mut starts_output) = (None, None, false);
        for attribute in &member.attributes {
            let mut attribute = self.substitute(attribute, params, args)?;
            let span = attribute.span;
            let is_repeated = match (attribute.name(), attribute.args.len()) {
                (Some("if"), 1) => std::mem::replace(&mut test, attribute.args.pop()).is_some(),
                (Some("out_overlay"), 0) if !union => std::mem::replace(&mut starts_output, true),
                _ => dir.replace(direction(&attribute)?).is_some(),
            };
            if is_repeated {
                return Err(span.mistake("a field has one direction, and one condition"));
            }
        }
        let position = match union || test.is_some() {
            true => Position::Element,
            false => Position::Field,
        };
        let written = self.substitute(&member.ty, params, args)?;
        let mut field = Field::new(member.name, self.ty(&written, position, 0)?);
        field.dir = dir;
        match test {
            Some(test) if union => field.condition = Some(self.condition(&test)?),
            Some(test) => field.ty = self.conditional_field(field.ty, &test)?,
            None => {}
        }
        Ok((field, starts_output))
    }

    fn conditional_field(&mut self, ty: TypeId, test: &Expr<'a>) -> Checked<TypeId> {
        let length = Some((0, 0));
        let void = Kind::Buffer(BufferKind::Blob { length });
        let void = self.add("void", void, Some(0), test.span)?;
        let condition = self.condition(test)?;
        let option = |name, ty, condition| Field {
            condition: Some(condition),
            ..Field::new(name, ty)
        };
        let options = vec![
            option("value", ty, condition.clone()),
            option("void", void, condition.negated()),
        ];
        let id = self.add("optional", Kind::Union(options), None, test.span)?;
        self.notes[id.0 as usize].shape.varlen = true;
        Ok(id)
    }

    fn condition(&mut self, expr: &Expr<'a>) -> Checked<Condition> {
        let operator = expr.name().and_then(Operator::with_sign);
        Ok(match (operator, &expr.args[..]) {
            (Some(operator), [left, right]) => {
                let sides = [self.condition(left)?, self.condition(right)?];
                Condition::Binary(operator, Box::new(sides))
            }
            (_, [of]) if expr.name() == Some("value") => Condition::Value(path(of)?),
            _ => Condition::Number(self.value(expr)?),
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
