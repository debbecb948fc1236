//! Sizes, alignments and offsets, as a C compiler for x86 would choose them. In syzkaller's own
//! files, a union is not padded to its alignment.

use super::{Compiler, MAX_DEPTH, MAX_SIZE};
use crate::errors::Checked;
use crate::reach::children;
use crate::{Abi, Kind, Place, Struct, TypeId};

/// Where a described struct or union puts its fields, for comparing with C.
#[derive(Debug)]
pub struct Layout {
    pub abi: Abi,
    /// Of the source that declares it.
    pub path: String,
    pub name: String,
    pub size: Option<u64>,
    /// Those that are known, of a struct's fields other than bitfields.
    pub offsets: Vec<(String, u64)>,
}

#[derive(Clone, Copy)]
enum Visit {
    New,
    Open,
    Done { depth: usize },
}

struct Pass {
    /// By type.
    visits: Vec<Visit>,
    /// Whether a type was met again inside itself, when its alignment was not yet known.
    recurred: bool,
    /// Whether an alignment has changed.
    realigned: bool,
}

pub(super) fn bits(kind: &Kind) -> Option<u64> {
    match kind {
        Kind::Int { format, .. } => format.bits.map(u64::from),
        _ => None,
    }
}

impl Compiler<'_> {
    /// A type may hold an array of itself. Its size then varies, and its alignment takes some
    /// passes to get round the circle.
    pub(super) fn lay_out(&mut self) {
        loop {
            let mut pass = Pass {
                visits: vec![Visit::New; self.notes.len()],
                recurred: false,
                realigned: false,
            };
            for id in self.type_ids() {
                let outcome = self.visit(id, &mut pass, 0);
                self.report(outcome);
            }
            if pass.recurred && pass.realigned {
                let outcome = self.spend(self.notes.len(), self.note(TypeId(0)).span);
                self.report(outcome);
            }
            if !pass.recurred || !pass.realigned || !self.mistakes.is_empty() {
                return;
            }
        }
    }

    /// Returns how deep the type nests.
    fn visit(&mut self, id: TypeId, pass: &mut Pass, above: usize) -> Checked<usize> {
        let at = id.0 as usize;
        match pass.visits[at] {
            Visit::Done { depth } => Ok(depth),
            Visit::Open => {
                pass.recurred = true;
                Ok(0)
            }
            Visit::New => {
                pass.visits[at] = Visit::Open;
                let outcome = self.lay_out_type(id, pass, above);
                pass.visits[at] = Visit::Done {
                    depth: *outcome.as_ref().unwrap_or(&0),
                };
                // Keeps the types around a refused one from being blamed for it.
                self.notes[at].size_guessed |= outcome.is_err();
                outcome.or_else(|mistake| self.blame(id, mistake).map(|()| 0))
            }
        }
    }

    fn lay_out_type(&mut self, id: TypeId, pass: &mut Pass, above: usize) -> Checked<usize> {
        let span = self.note(id).span;
        let inner: Vec<TypeId> = match &self.target[id].kind {
            kind @ (Kind::Array { .. } | Kind::Struct(_) | Kind::Union(_)) => {
                children(kind).collect()
            }
            _ => return Ok(0),
        };
        let shape = self.note(id).shape;
        let is_insulated = matches!(self.target[id].kind, Kind::Union(_)) && shape.has_own_size();
        let (mut depth, mut is_guessed) = (0, self.note(id).size_guessed);
        for &child in &inner {
            if above <= MAX_DEPTH {
                depth = depth.max(self.visit(child, pass, above + 1)? + 1);
            }
            is_guessed |= self.note(child).size_guessed;
        }
        self.notes[id.0 as usize].size_guessed |= is_guessed && !is_insulated;
        if above.max(depth) > MAX_DEPTH {
            return Err(span.mistake(format!("types nest more than {MAX_DEPTH} deep here")));
        }
        let natural = inner
            .iter()
            .map(|&child| self.target[child].align)
            .max()
            .unwrap_or(1);
        let align = if shape.packed { 1 } else { natural }.max(shape.align.unwrap_or(1));
        let content = match self.target[id].kind {
            Kind::Array { element, count } => match (count, self.target[element].size) {
                (Some((min, max)), Some(size)) if min == max => Some(min * size),
                _ => None,
            },
            Kind::Struct(Struct { overlay, .. }) => {
                let (input, output) = inner.split_at(overlay.unwrap_or(inner.len()));
                let one = self.place_fields(id, input, 0, align)?;
                let other = self.place_fields(id, output, input.len(), align)?;
                one.zip(other).map(|(one, other)| one.max(other))
            }
            _ => self.union_size(id, &inner, is_guessed)?,
        };
        let size = match (content, shape.size) {
            (_, Some(size)) if is_guessed => Some(size),
            (Some(content), Some(size)) if content > size => {
                return Err(span.mistake(format!("{content} bytes do not fit in `size[{size}]`")));
            }
            (None, Some(_)) => {
                return Err(span.mistake("a type of variable size cannot have `size[N]`"));
            }
            (_, Some(size)) => Some(size),
            (_, None) if matches!(self.target[id].kind, Kind::Array { .. }) => content,
            (_, None) if shape.tight && matches!(self.target[id].kind, Kind::Union(_)) => content,
            (_, None) => content.map(|size| size.next_multiple_of(align)),
        };
        if size.is_some_and(|size| size > MAX_SIZE) {
            return Err(span.mistake(format!("this type is larger than {MAX_SIZE} bytes")));
        }
        let ty = self.type_mut(id);
        pass.realigned |= ty.align != align;
        (ty.size, ty.align) = (size, align);
        Ok(depth)
    }

    fn union_size(&self, id: TypeId, options: &[TypeId], is_guessed: bool) -> Checked<Option<u64>> {
        let note = self.note(id);
        let sizes = options.iter().map(|&option| self.target[option].size);
        if note.shape.varlen {
            Ok(None)
        } else if !is_guessed && sizes.clone().any(|size| size.is_none()) {
            let name = &self.target[id].name;
            let mistake = note
                .span
                .mistake(format!("`{name}` has an option of variable size"));
            Err(mistake.help("mark the union `[varlen]`"))
        } else {
            Ok(sizes.max().flatten())
        }
    }

    /// Sets the places of the fields from the `first` on, which starts at offset zero. Returns
    /// their size before the final padding.
    fn place_fields(
        &mut self,
        id: TypeId,
        fields: &[TypeId],
        first: usize,
        align: u64,
    ) -> Checked<Option<u64>> {
        let note = self.note(id);
        let (packed, guessed) = (note.shape.packed, note.size_guessed);
        // In bits. `end` stops at the first field of variable size.
        let (mut starts, mut end, mut fixed) = (Vec::new(), 0u64, true);
        for &field in fields {
            let ty = &self.target[field];
            let unit = if packed { 8 } else { ty.align * 8 };
            let width = ty.size.unwrap_or(0) * 8;
            let start = match bits(&ty.kind) {
                _ if !fixed => break,
                Some(bits) if packed || end % unit + bits <= width => end,
                _ => end.next_multiple_of(unit),
            };
            starts.push(start);
            end = start + bits(&ty.kind).unwrap_or(width);
            fixed = ty.size.is_some();
        }
        let content = end.div_ceil(8);
        let room = note
            .shape
            .size
            .unwrap_or(content.next_multiple_of(align))
            .max(content);

        let mut places = Vec::new();
        for (&field, start) in fields.iter().zip(starts) {
            let ty = &self.target[field];
            let place = match (bits(&ty.kind), ty.size) {
                (Some(bits), Some(unit)) => unit_place(start, bits, unit, room),
                _ => Some(Place {
                    offset: start / 8,
                    shift: 0,
                }),
            };
            if place.is_none() && !guessed {
                let mistake = self
                    .note(field)
                    .span
                    .mistake("this bitfield's unit does not fit");
                return Err(mistake.help("use an integer type that covers just the field's bytes"));
            }
            places.push(place);
        }
        if let Kind::Struct(layout) = &mut self.type_mut(id).kind {
            layout.fields[first..]
                .iter_mut()
                .zip(places)
                .for_each(|(field, place)| field.place = place);
        }
        Ok(fixed.then_some(content))
    }

    pub(super) fn layouts_from(&self, first_file: usize) -> Vec<Layout> {
        let plain = self.records.iter().filter(|((_, args), _)| args.is_empty());
        let mut ids: Vec<TypeId> = plain.map(|(_, &id)| id).collect();
        ids.retain(|&id| self.note(id).span.file >= first_file && !self.note(id).size_guessed);
        ids.retain(|&id| self.abi == Abi::Amd64 || !self.files[self.note(id).span.file].no_twins);
        ids.sort_by_key(|&id| self.note(id).span);
        ids.into_iter().map(|id| self.layout(id)).collect()
    }

    fn layout(&self, id: TypeId) -> Layout {
        let ty = &self.target[id];
        let fields = match &ty.kind {
            Kind::Struct(layout) => &layout.fields[..],
            _ => &[],
        };
        let offsets = (fields
            .iter()
            .filter(|field| bits(&self.target[field.ty].kind).is_none()))
        .filter_map(|field| Some((field.name.clone(), field.place?.offset)));
        Layout {
            abi: self.abi,
            path: self.sources[self.note(id).span.file].path.clone(),
            name: ty.name.clone(),
            size: ty.size,
            offsets: offsets.collect(),
        }
    }
}

/// A unit of `unit` bytes that holds the bits and lies within the struct: the aligned one if it
/// will do, which in a packed struct it may not.
fn unit_place(start: u64, bits: u64, unit: u64, room: u64) -> Option<Place> {
    let last = room.checked_sub(unit)?;
    [start / 8 / unit * unit, start / 8]
        .into_iter()
        .find_map(|offset| {
            let offset = offset.min(last);
            let shift = start - offset * 8;
            (shift + bits <= unit * 8).then_some(Place {
                offset,
                shift: shift as u8,
            })
        })
}
