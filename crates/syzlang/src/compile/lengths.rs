//! Checks that every length names something, wherever its type is used.

use rustc_hash::FxHashSet;

use super::{Compiler, children};
use crate::errors::{Checked, Mistake};
use crate::{CallDef, Field, IntValues, Kind, LengthUnit, Struct, Type, TypeId};

/// What holds or points to a type.
#[derive(Clone, Copy)]
enum Holder {
    Type(TypeId),
    Call(usize),
}

/// Where a path starts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Seek {
    /// At a field of the nearest struct, or else as for `Named`.
    Sibling,
    /// At the struct or union of that name.
    Named,
    /// This many structs and unions further out.
    Parent(usize),
    Call,
}

fn fields_of(ty: &Type) -> Option<&[Field]> {
    match &ty.kind {
        Kind::Struct(Struct { fields, .. }) | Kind::Union(fields) => Some(fields),
        _ => None,
    }
}

impl Compiler<'_> {
    pub(super) fn check_lengths(&mut self) {
        let mut holders = vec![Vec::new(); self.notes.len()];
        for id in self.type_ids() {
            for child in children(&self.target[id].kind) {
                holders[child.0 as usize].push(Holder::Type(id));
            }
        }
        for (at, call) in self.target.calls.iter().enumerate() {
            for arg in &call.args {
                holders[arg.ty.0 as usize].push(Holder::Call(at));
            }
        }
        for id in self.type_ids() {
            if let Kind::Int {
                values: IntValues::Length { of, unit },
                ..
            } = &self.target[id].kind
            {
                let mut length = Length {
                    compiler: self,
                    id,
                    path: of,
                    unit: *unit,
                    steps: 0,
                };
                let (outcome, steps) = (length.check(&holders), length.steps);
                let outcome = outcome.and(self.spend(steps, self.note(id).span));
                if self.report(outcome).is_none() && self.exhausted() {
                    return;
                }
            }
        }
    }
}

struct Length<'c, 'a> {
    compiler: &'c Compiler<'a>,
    id: TypeId,
    path: &'c [String],
    unit: LengthUnit,
    steps: usize,
}

impl Length<'_, '_> {
    /// Walks outwards along every way to the length, each until the path's start is found.
    fn check(&mut self, holders: &[Vec<Holder>]) -> Checked<()> {
        let parents = self
            .path
            .iter()
            .take_while(|name| *name == "parent")
            .count();
        let start = match (parents, self.path[0].as_str()) {
            (0, "syscall") => Seek::Call,
            (0, _) => Seek::Sibling,
            _ => Seek::Parent(parents),
        };
        let mut seen = FxHashSet::default();
        let mut queue = vec![(self.id, start)];
        while let Some((inner, seek)) = queue.pop() {
            for &holder in &holders[inner.0 as usize] {
                self.steps += 1;
                match holder {
                    Holder::Call(at) => self.reach_call(&self.compiler.target.calls[at], seek)?,
                    Holder::Type(id) => {
                        if let Some(seek) = self.reach_type(&self.compiler.target[id], seek)?
                            && seen.insert((id, seek))
                        {
                            queue.push((id, seek));
                        }
                    }
                }
            }
        }
        Ok(())
    }

    fn reach_call(&mut self, call: &CallDef, seek: Seek) -> Checked<()> {
        match seek {
            Seek::Call if self.path.len() > 1 => self.descend(&call.args, &self.path[1..], true),
            Seek::Sibling => self.descend(&call.args, self.path, true),
            _ => Err(self.not_found(&self.path[0], &call.name)),
        }
    }

    /// Returns what is still to be sought further out.
    fn reach_type(&mut self, ty: &Type, seek: Seek) -> Checked<Option<Seek>> {
        let Some(fields) = fields_of(ty) else {
            return Ok(Some(seek));
        };
        let is_struct = matches!(ty.kind, Kind::Struct(_));
        let first = &self.path[0];
        let skip = match seek {
            Seek::Sibling if is_struct && self.field(fields, first).is_some() => 0,
            Seek::Sibling | Seek::Named if ty.name == *first => 1,
            Seek::Sibling if is_struct => return Ok(Some(Seek::Named)),
            Seek::Parent(1) => self
                .path
                .iter()
                .take_while(|name| *name == "parent")
                .count(),
            Seek::Parent(levels) => return Ok(Some(Seek::Parent(levels - 1))),
            _ => return Ok(Some(seek)),
        };
        self.descend(fields, &self.path[skip..], false)
            .map(|()| None)
    }

    fn field<'f>(&mut self, fields: &'f [Field], name: &str) -> Option<&'f Field> {
        self.steps += fields.len() / 16;
        fields.iter().find(|field| field.name == name)
    }

    fn descend(&mut self, fields: &[Field], path: &[String], are_args: bool) -> Checked<()> {
        let target = &self.compiler.target;
        let span = self.compiler.note(self.id).span;
        if self.unit == LengthUnit::Offset && path.len() <= usize::from(are_args) {
            return Err(span.mistake("`offsetof` needs a field of a struct"));
        }
        let mut fields = fields;
        for (at, name) in path.iter().enumerate() {
            let field = self.field(fields, name);
            let field = field.ok_or_else(|| span.mistake(format!("there is no `{name}` here")))?;
            if at + 1 == path.len() {
                break;
            }
            let mut ty = &target[field.ty];
            while let Kind::Pointer { to, .. } = ty.kind {
                ty = &target[to];
            }
            let dead_end = || span.mistake(format!("`{name}` has no fields"));
            fields = fields_of(ty).ok_or_else(dead_end)?;
        }
        Ok(())
    }

    fn not_found(&self, name: &str, call: &str) -> Mistake {
        let span = self.compiler.note(self.id).span;
        span.mistake(format!(
            "`{name}` is neither a sibling nor an enclosing struct in `{call}`"
        ))
        .help("a path starts at a sibling field, `parent`, `syscall` or an enclosing struct")
    }
}
