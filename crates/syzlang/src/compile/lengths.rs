//! Checks that every length names something, wherever its type is used.

use rustc_hash::FxHashSet;

use super::{Compiler, children};
use crate::errors::Checked;
use crate::{Field, IntValues, Kind, LengthUnit, TypeId};

/// What holds or points to a type.
#[derive(Clone, Copy)]
enum Holder {
    Type(TypeId),
    Call(usize),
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
    /// Walks outwards along every way to the length, each until the path's first name is found.
    fn check(&mut self, holders: &[Vec<Holder>]) -> Checked<()> {
        let target = &self.compiler.target;
        let (first, rest) = (self.path[0].as_str(), &self.path[1..]);
        let mut seen = FxHashSet::default();
        // With whether the nearest struct is still ahead.
        let mut queue = vec![(self.id, true)];
        while let Some((inner, nearest)) = queue.pop() {
            for &holder in &holders[inner.0 as usize] {
                self.steps += 1;
                match holder {
                    Holder::Call(at) => {
                        let call = &target.calls[at];
                        match first {
                            "syscall" if !rest.is_empty() => {
                                self.descend(&call.args, rest, true)?
                            }
                            _ if nearest => self.descend(&call.args, self.path, true)?,
                            _ => return Err(self.not_found(first, &call.name)),
                        }
                    }
                    Holder::Type(id) => {
                        let ty = &target[id];
                        let mut nearest = nearest;
                        if let Kind::Struct(layout) = &ty.kind {
                            if nearest && self.field(&layout.fields, first).is_some() {
                                self.descend(&layout.fields, self.path, false)?;
                                continue;
                            }
                            if (nearest && first == "parent") || ty.name == first {
                                self.descend(&layout.fields, rest, false)?;
                                continue;
                            }
                            nearest = false;
                        }
                        if seen.insert((id, nearest)) {
                            queue.push((id, nearest));
                        }
                    }
                }
            }
        }
        Ok(())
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
            let Kind::Struct(layout) = &ty.kind else {
                return Err(
                    span.mistake(format!("`{name}` is not a struct, so the path ends there"))
                );
            };
            fields = &layout.fields;
        }
        Ok(())
    }

    fn not_found(&self, name: &str, call: &str) -> crate::errors::Mistake {
        let span = self.compiler.note(self.id).span;
        span.mistake(format!(
            "`{name}` is neither a sibling nor an enclosing struct in `{call}`"
        ))
        .help("a path starts at a sibling field, `parent`, `syscall` or an enclosing struct")
    }
}
