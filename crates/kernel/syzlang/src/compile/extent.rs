//! Refuses types whose smallest value is infinite or absurdly large.

use super::{Compiler, MAX_DEPTH, may_be_empty};
use crate::errors::{Checked, Mistake};
use crate::reach::children;
use crate::{BufferKind, Kind, TypeId};

const MAX_PARTS: u64 = 1 << 20;
const MAX_BYTES: u64 = 4 * super::MAX_SIZE;

/// What a value must hold, with all that it must point to. A union counts as its largest option,
/// since any may be picked.
#[derive(Clone, Copy, Default)]
struct Extent {
    depth: usize,
    parts: u64,
    bytes: u64,
}

#[derive(Clone, Copy)]
enum Visit {
    New,
    Open,
    Done(Extent),
}

impl Compiler<'_> {
    pub(super) fn check_extents(&mut self) {
        let mut visits = vec![Visit::New; self.notes.len()];
        for id in self.type_ids() {
            let outcome = self.extent(id, &mut visits, 0);
            self.report(outcome);
        }
    }

    fn extent(&mut self, id: TypeId, visits: &mut [Visit], depth: usize) -> Checked<Extent> {
        let at = id.0 as usize;
        match visits[at] {
            Visit::Done(extent) => Ok(extent),
            Visit::Open => Err(self.infinite(id)),
            Visit::New => {
                visits[at] = Visit::Open;
                let outcome = self.measure(id, visits, depth);
                // A refused type counts as empty from here on, so that it is reported once.
                visits[at] = Visit::Done(outcome.as_ref().copied().unwrap_or_default());
                outcome.or_else(|mistake| self.blame(id, mistake).map(|()| Extent::default()))
            }
        }
    }

    fn measure(&mut self, id: TypeId, visits: &mut [Visit], depth: usize) -> Checked<Extent> {
        let span = self.note(id).span;
        let too_deep = || span.mistake(format!("types nest more than {MAX_DEPTH} deep here"));
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let mut all = Extent::default();
        let ty = &self.target[id];
        let needed = Vec::from_iter(children(&ty.kind).filter(|_| !may_be_empty(ty)));
        for child in needed {
            let inner = self.extent(child, visits, depth + 1)?;
            let combine = |sum: u64, part: u64| match self.target[id].kind {
                Kind::Union(_) => sum.max(part),
                Kind::Array {
                    count: Some((min, _)),
                    ..
                } => part * min,
                _ => sum + part,
            };
            all.depth = all.depth.max(inner.depth + 1);
            all.parts = combine(all.parts, inner.parts);
            all.bytes = combine(all.bytes, inner.bytes);
        }
        let ty = &self.target[id];
        all.parts += 1;
        all.bytes += match ty.kind {
            Kind::Buffer(BufferKind::Blob {
                length: Some((min, _)),
            }) => min,
            _ => ty.size.or(self.note(id).shape.size).unwrap_or(0),
        };
        if all.depth > MAX_DEPTH {
            return Err(too_deep());
        }
        if all.parts > MAX_PARTS || all.bytes > MAX_BYTES {
            return Err(span
                .mistake(format!("`{}` is too large", ty.name))
                .help(format!(
                    "a value may need at most {MAX_PARTS} parts and {MAX_BYTES} bytes, \
                 with all that it points to"
                )));
        }
        Ok(all)
    }

    fn infinite(&self, id: TypeId) -> Mistake {
        let name = &self.target[id].name;
        (self
            .note(id)
            .span
            .mistake(format!("`{name}` contains itself without end")))
        .help("recurse through `ptr[in, TYPE, opt]` or `array[TYPE]`")
    }
}
