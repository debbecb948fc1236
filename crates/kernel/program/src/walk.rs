//! Visiting arguments together with their types, parents first.

use syzlang::{BufferKind, Dir, Field, Kind, Target, Type, TypeId};

use crate::tree::{Arg, Call, count_range};

/// Where an argument stands.
#[derive(Clone, Copy)]
pub(crate) struct Site<'t> {
    pub target: &'t Target,
    pub id: TypeId,
    pub ty: &'t Type,
    pub dir: Dir,
    /// Zero for a call's own arguments, which travel in registers.
    pub depth: usize,
}

impl<'t> Site<'t> {
    pub fn argument(target: &'t Target, field: &Field) -> Self {
        Self {
            target,
            id: field.ty,
            ty: &target[field.ty],
            dir: Dir::In,
            depth: 0,
        }
    }

    fn inner(self, id: TypeId, dir: Dir) -> Self {
        Self {
            id,
            ty: &self.target[id],
            dir,
            depth: self.depth + 1,
            ..self
        }
    }

    /// What the argument holds, which for a `fmt` buffer is the value before formatting.
    pub fn kind(self) -> &'t Kind {
        match &self.ty.kind {
            Kind::Buffer(BufferKind::Formatted { value, .. }) => &self.target[*value].kind,
            kind => kind,
        }
    }

    /// A struct's fields or a union's options.
    pub fn fields(self) -> &'t [Field] {
        match &self.ty.kind {
            Kind::Struct(layout) => &layout.fields,
            Kind::Union(options) => options,
            _ => &[],
        }
    }

    /// The site of what a pointer points to.
    pub fn pointee(self, squashed: bool) -> Self {
        if squashed {
            self.inner(self.target.squashed, Dir::InOut)
        } else {
            self.child(0)
        }
    }

    /// The site of a field, option, element or described pointee. Only the first two heed `index`.
    pub fn child(self, index: usize) -> Self {
        match self.ty.kind {
            Kind::Pointer { dir, to } => self.inner(to, dir),
            Kind::Array { element, .. } => self.inner(element, self.dir),
            _ => {
                let field = &self.fields()[index];
                self.inner(field.ty, field.dir.unwrap_or(self.dir))
            }
        }
    }

    /// How many members a struct or an array must have, if its type says.
    pub fn fixed_count(self) -> Option<u64> {
        match &self.ty.kind {
            Kind::Struct(layout) => Some(layout.fields.len() as u64),
            kind => {
                let (min, max) = count_range(kind);
                (min == max).then_some(min)
            }
        }
    }

    /// The least and the most bytes that a buffer takes.
    pub fn length_range(self) -> (u64, u64) {
        match (self.ty.size, &self.ty.kind) {
            (Some(size), _) => (size, size),
            (
                None,
                Kind::Buffer(BufferKind::Blob {
                    length: Some(range),
                }),
            ) => *range,
            _ => (0, u64::MAX),
        }
    }

    pub fn walk<'a>(self, arg: &'a Arg, visit: &mut impl FnMut(Site<'t>, &'a Arg)) {
        visit(self, arg);
        match arg {
            Arg::Pointer { to, squashed, .. } => self.pointee(*squashed).walk(to, visit),
            Arg::Union { option, value } => self.child(*option).walk(value, visit),
            Arg::Group(members) => {
                for (index, member) in members.iter().enumerate() {
                    self.child(index).walk(member, visit);
                }
            }
            _ => {}
        }
    }

    /// `visit` says whether to go on inside an argument.
    pub fn walk_mut_while(self, arg: &mut Arg, visit: &mut impl FnMut(Site<'t>, &mut Arg) -> bool) {
        if !visit(self, arg) {
            return;
        }
        match arg {
            Arg::Pointer { to, squashed, .. } => self.pointee(*squashed).walk_mut_while(to, visit),
            Arg::Union { option, value } => self.child(*option).walk_mut_while(value, visit),
            Arg::Group(members) => {
                for (index, member) in members.iter_mut().enumerate() {
                    self.child(index).walk_mut_while(member, visit);
                }
            }
            _ => {}
        }
    }
}

impl Call {
    pub(crate) fn arguments<'t>(
        &self,
        target: &'t Target,
    ) -> impl Iterator<Item = (Site<'t>, &Arg)> {
        let sites = target[self.id]
            .args
            .iter()
            .map(move |field| Site::argument(target, field));
        sites.zip(&self.args)
    }

    /// The arguments, with the chosen option in the place of a union.
    pub(crate) fn registers<'t>(
        &self,
        target: &'t Target,
    ) -> impl Iterator<Item = (Site<'t>, &Arg)> {
        self.arguments(target).map(|(site, arg)| match arg {
            Arg::Union { option, value } => (site.child(*option), &**value),
            _ => (site, arg),
        })
    }

    pub(crate) fn walk<'t, 'a>(
        &'a self,
        target: &'t Target,
        mut visit: impl FnMut(Site<'t>, &'a Arg),
    ) {
        for (site, arg) in self.arguments(target) {
            site.walk(arg, &mut visit);
        }
    }

    pub(crate) fn walk_mut<'t>(
        &mut self,
        target: &'t Target,
        mut visit: impl FnMut(Site<'t>, &mut Arg),
    ) {
        self.walk_mut_while(target, |site, arg| {
            visit(site, arg);
            true
        });
    }

    pub(crate) fn walk_mut_while<'t>(
        &mut self,
        target: &'t Target,
        mut visit: impl FnMut(Site<'t>, &mut Arg) -> bool,
    ) {
        for (field, arg) in target[self.id].args.iter().zip(&mut self.args) {
            Site::argument(target, field).walk_mut_while(arg, &mut visit);
        }
    }

    /// Hands `change` the argument that a walk reaches after `position` others.
    pub(crate) fn change_at<'t>(
        &mut self,
        target: &'t Target,
        position: usize,
        mut change: impl FnMut(Site<'t>, &mut Arg),
    ) {
        let mut passed = 0;
        self.walk_mut(target, |site, arg| {
            if passed == position {
                change(site, arg);
            }
            passed += 1;
        });
    }
}
