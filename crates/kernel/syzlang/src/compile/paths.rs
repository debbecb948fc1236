//! Checks that the path of every length, checksum and condition names something, wherever its
//! type is used.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Compiler;
use crate::errors::{Checked, Mistake};
use crate::reach::Holders;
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

/// What a path must end at.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Goal {
    Anything,
    Field,
    Integer,
}

fn fields_of(ty: &Type) -> Option<&[Field]> {
    match &ty.kind {
        _ if ty.is_conditional_field() => None,
        Kind::Struct(Struct { fields, .. }) | Kind::Union(fields) => Some(fields),
        _ => None,
    }
}

fn paths_of(ty: &Type) -> Vec<(&[String], Goal)> {
    match &ty.kind {
        Kind::Int { values, .. } => match values {
            IntValues::Length { of, unit } if *unit == LengthUnit::Offset => {
                vec![(of.as_slice(), Goal::Field)]
            }
            IntValues::Length { of, .. } | IntValues::Checksum { of, .. } => {
                vec![(of.as_slice(), Goal::Anything)]
            }
            _ => Vec::new(),
        },
        Kind::Union(options) => {
            let conditions = options.iter().filter_map(|it| it.condition.as_ref());
            let paths = conditions.flat_map(|condition| condition.paths());
            paths.map(|path| (path, Goal::Integer)).collect()
        }
        _ => Vec::new(),
    }
}

impl Compiler<'_> {
    pub(super) fn check_paths(&mut self) {
        let holders = Holders::new(&self.target.types);
        let mut callers = FxHashMap::<TypeId, Vec<usize>>::default();
        for (at, call) in self.target.calls.iter().enumerate() {
            for arg in &call.args {
                callers.entry(arg.ty).or_default().push(at);
            }
        }
        for id in self.type_ids() {
            let (mut faults, mut steps) = (Vec::new(), 0);
            for (names, goal) in paths_of(&self.target[id]) {
                let mut path = Path {
                    compiler: self,
                    id,
                    names,
                    goal,
                    steps: 0,
                };
                path.check(&holders, &callers, &mut faults);
                steps += path.steps;
                if self.steps + steps > self.max_steps {
                    break;
                }
            }
            if let Err(mistake) = self.spend(steps, self.note(id).span) {
                return self.mistakes.push(mistake);
            }
            for (holder, mistake) in faults {
                let outcome = self.blame_holder(holder, id, mistake);
                if self.report(outcome).is_none() {
                    break;
                }
            }
        }
    }

    /// A user's path may fail only because a type of the base holds their type.
    fn blame_holder(&mut self, holder: Holder, id: TypeId, mistake: Mistake) -> Checked<()> {
        match holder {
            Holder::Call(at) if self.is_overridden(self.call_notes[at].0.span.file) => {
                self.call_notes[at].1 = Some(self.excuse_for(true, mistake)?);
                Ok(())
            }
            Holder::Type(holder) if self.note(holder).in_base => self.blame(holder, mistake),
            _ => self.blame(id, mistake),
        }
    }
}

struct Path<'c, 'a> {
    compiler: &'c Compiler<'a>,
    /// The type that has the path.
    id: TypeId,
    names: &'c [String],
    goal: Goal,
    steps: usize,
}

impl Path<'_, '_> {
    /// Walks outwards along every way to the type, each until the path's start is found.
    fn check(
        &mut self,
        holders: &Holders,
        callers: &FxHashMap<TypeId, Vec<usize>>,
        faults: &mut Vec<(Holder, Mistake)>,
    ) {
        let target = &self.compiler.target;
        let start = match (self.parents(), self.names[0].as_str()) {
            (0, "syscall") => Seek::Call,
            (0, _) => Seek::Sibling,
            (parents, _) => Seek::Parent(parents),
        };
        let mut seen = FxHashSet::default();
        // The conditions of a union's options start at the union itself.
        let mut queue = vec![(self.id, start)];
        while let Some((id, seek)) = queue.pop() {
            self.steps += 1;
            let seek = match self.reach_type(&target[id], seek) {
                Ok(Some(seek)) => seek,
                Ok(None) => continue,
                Err(mistake) => {
                    faults.push((Holder::Type(id), mistake));
                    continue;
                }
            };
            for &at in callers.get(&id).into_iter().flatten() {
                self.steps += 1;
                let outcome = self.reach_call(&target.calls[at], seek);
                faults.extend(outcome.err().map(|mistake| (Holder::Call(at), mistake)));
            }
            for holder in holders.of(id) {
                self.steps += 1;
                queue.extend(seen.insert((holder, seek)).then_some((holder, seek)));
            }
        }
    }

    fn parents(&self) -> usize {
        self.names.iter().take_while(|it| *it == "parent").count()
    }

    fn reach_call(&mut self, call: &CallDef, seek: Seek) -> Checked<()> {
        match seek {
            Seek::Call if self.names.len() > 1 => self.descend(&call.args, &self.names[1..], true),
            Seek::Sibling => self.descend(&call.args, self.names, true),
            _ => Err(self.not_found(&self.names[0], &call.name)),
        }
    }

    /// Returns what is still to be sought further out.
    fn reach_type(&mut self, ty: &Type, seek: Seek) -> Checked<Option<Seek>> {
        let Some(fields) = fields_of(ty) else {
            return Ok(Some(seek));
        };
        let is_struct = matches!(ty.kind, Kind::Struct(_));
        let first = &self.names[0];
        let skip = match seek {
            Seek::Sibling if is_struct && self.field(fields, first).is_some() => 0,
            Seek::Sibling | Seek::Named if ty.name == *first => 1,
            Seek::Sibling if is_struct => return Ok(Some(Seek::Named)),
            Seek::Parent(1) => self.parents(),
            Seek::Parent(levels) => return Ok(Some(Seek::Parent(levels - 1))),
            _ => return Ok(Some(seek)),
        };
        self.descend(fields, &self.names[skip..], false)
            .map(|()| None)
    }

    fn field<'f>(&mut self, fields: &'f [Field], name: &str) -> Option<&'f Field> {
        self.steps += fields.len() / 16;
        fields.iter().find(|field| field.name == name)
    }

    fn descend(&mut self, fields: &[Field], path: &[String], are_args: bool) -> Checked<()> {
        let target = &self.compiler.target;
        let span = self.compiler.note(self.id).span;
        if self.goal == Goal::Field && path.len() <= usize::from(are_args) {
            return Err(span.mistake("`offsetof` needs a field of a struct"));
        }
        let (mut fields, mut is_integer) = (fields, false);
        for (at, name) in path.iter().enumerate() {
            let field = self.field(fields, name);
            let field = field.ok_or_else(|| span.mistake(format!("there is no `{name}` here")))?;
            let mut ty = &target[field.ty];
            while let Kind::Pointer { to, .. } = ty.kind {
                ty = &target[to];
            }
            // A length or a checksum could depend on the outcome of the condition.
            is_integer = matches!(&ty.kind, Kind::Int { values, .. }
                if !matches!(values, IntValues::Length { .. } | IntValues::Checksum { .. }));
            if at + 1 < path.len() {
                let dead_end = || span.mistake(format!("`{name}` has no fields"));
                fields = fields_of(ty).ok_or_else(dead_end)?;
            }
        }
        if self.goal == Goal::Integer && !is_integer {
            let mistake = span.mistake(format!("`{}` is not an integer", self.names.join(":")));
            return Err(mistake
                .help("a condition reads integers, flags and constants that are always there"));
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
