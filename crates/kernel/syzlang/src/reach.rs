//! Which types hold or point to which.

use crate::{BufferKind, Kind, Struct, Target, Type, TypeId};

/// The types that a type holds or points to.
pub fn children(kind: &Kind) -> impl Iterator<Item = TypeId> {
    let (inner, fields) = match kind {
        Kind::Pointer { to: inner, .. }
        | Kind::Array { element: inner, .. }
        | Kind::Buffer(BufferKind::Formatted { value: inner, .. }) => (Some(*inner), &[][..]),
        Kind::Struct(Struct { fields, .. }) | Kind::Union(fields) => (None, fields.as_slice()),
        _ => (None, &[][..]),
    };
    inner.into_iter().chain(fields.iter().map(|field| field.ty))
}

/// Each type's holders, as pairs of the type and a holder, sorted.
pub(crate) struct Holders {
    pairs: Vec<(TypeId, TypeId)>,
    /// By type: where its pairs start. One more marks their end.
    starts: Vec<usize>,
}

impl Holders {
    pub fn new(types: &[Type]) -> Self {
        let mut pairs: Vec<(TypeId, TypeId)> = Vec::new();
        let mut starts = vec![0; types.len() + 1];
        for (holder, ty) in (0..).map(TypeId).zip(types) {
            pairs.extend(children(&ty.kind).map(|child| (child, holder)));
        }
        pairs.sort_unstable();
        for (child, _) in &pairs {
            starts[child.0 as usize + 1] += 1;
        }
        for at in 1..starts.len() {
            starts[at] += starts[at - 1];
        }
        Self { pairs, starts }
    }

    /// A holder comes once for each field that has the type.
    pub fn of(&self, id: TypeId) -> impl Iterator<Item = TypeId> {
        let at = id.0 as usize;
        let pairs = &self.pairs[self.starts[at]..self.starts[at + 1]];
        pairs.iter().map(|pair| pair.1)
    }

    /// As [`Target::reaching`].
    pub fn reaching(&self, types: &[Type], wanted: impl Fn(&Type) -> bool) -> Vec<bool> {
        let mut found: Vec<bool> = types.iter().map(wanted).collect();
        let ids = (0..types.len() as u32).map(TypeId);
        let mut pending: Vec<TypeId> = ids.filter(|id| found[id.0 as usize]).collect();
        while let Some(id) = pending.pop() {
            for holder in self.of(id) {
                if !std::mem::replace(&mut found[holder.0 as usize], true) {
                    pending.push(holder);
                }
            }
        }
        found
    }
}

impl Target {
    /// By type: whether it is, holds or points to one that is `wanted`.
    pub fn reaching(&self, wanted: impl Fn(&Type) -> bool) -> Vec<bool> {
        Holders::new(&self.types).reaching(&self.types, wanted)
    }
}
