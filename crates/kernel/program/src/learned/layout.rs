//! The fields of a command's argument, and what each is for.

use serde::{Deserialize, Serialize};
use syzlang::{BufferKind, CallDef, Dir, IntValues, Kind, Target};

use super::row::{ARGUMENT, LARGEST_ROW, Link, Row, leaves, whole_bytes};
use super::{Lesson, Source, takes_any_command};
use crate::defaults::Defaults;
use crate::limits::Budget;
use crate::tree::Arg;
use crate::walk::Site;

/// How much of an untyped argument is taken to be words, and how much of what that points to.
const ARGUMENT_WORDS: u32 = 40;
const POINTEE_WORDS: u32 = 8;
const MOST_POINTERS: usize = 4;
const MOST_VALUES: usize = 24;

/// Some bytes of an argument.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Span {
    /// The offsets of the pointers that lead to its row. The register has none, and is at offset 0.
    pub pointers: Vec<u32>,
    pub offset: u32,
    pub bytes: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Role {
    /// The description says what goes there.
    Described,
    /// Likewise, and it is a resource of this name.
    Resource(String),
    /// Likewise, and it is a pointer.
    DescribedPointer,
    Number,
    /// To `size` bytes, or with a `count`, to as many times that as the field at that offset says.
    Pointer {
        size: u32,
        count: Option<u32>,
    },
    Handle(Vec<Source>),
    /// With the names of the resources that have been accepted.
    Descriptor(Vec<String>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Field {
    pub span: Span,
    pub role: Role,
    /// Some with which the command has succeeded.
    pub values: Vec<u64>,
    /// Set if the command refuses most values: the bits in which it lets those differ. A field
    /// that must be zero has none.
    pub free_bits: Option<u64>,
}

impl Span {
    pub fn register() -> Self {
        Self::new(&[], 0, 8)
    }

    pub fn new(pointers: &[u32], offset: u32, bytes: u32) -> Self {
        Self {
            pointers: pointers.to_vec(),
            offset,
            bytes,
        }
    }

    pub(super) fn is_sound(&self) -> bool {
        self.offset.max(self.bytes) <= LARGEST_ROW && self.pointers.len() <= MOST_POINTERS
    }

    pub fn is_number(&self) -> bool {
        matches!(self.bytes, 1 | 2 | 4 | 8)
    }

    pub fn end(&self) -> u32 {
        self.offset + self.bytes
    }

    /// The pointers to the row that it points to.
    pub fn inside(&self) -> Vec<u32> {
        [&self.pointers[..], &[self.offset]].concat()
    }

    pub fn can_point(&self) -> bool {
        self.bytes == 8 && self.pointers.len() < MOST_POINTERS
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.pointers == other.pointers && self.offset < other.end() && other.offset < self.end()
    }

    pub fn number(&self, row: &Row) -> Option<u64> {
        row.inner(&self.pointers)?.number(self.offset, self.bytes)
    }

    pub fn link<'r>(&self, row: &'r Row) -> Option<&'r Link> {
        row.inner(&self.pointers)?.links.get(&self.offset)
    }

    pub fn set_number(&self, row: &mut Row, number: u64) {
        if let Some(row) = row.inner_mut(&self.pointers) {
            row.set_number(self.offset, self.bytes, number);
        }
    }

    pub fn set_link(&self, row: &mut Row, link: Link) {
        if let Some(row) = row.inner_mut(&self.pointers) {
            row.set_link(self.offset, link);
        }
    }
}

impl Role {
    pub fn is_pointer(&self) -> bool {
        matches!(self, Self::Pointer { .. } | Self::DescribedPointer)
    }
}

impl Field {
    /// Whether anything is known of it that its type does not say.
    pub fn is_learned(&self) -> bool {
        match self.role {
            Role::Described | Role::Resource(_) | Role::DescribedPointer => false,
            Role::Number => !self.values.is_empty(),
            Role::Pointer { .. } | Role::Handle(_) | Role::Descriptor(_) => true,
        }
    }

    pub fn accept(&mut self, value: u64) {
        if self.values.contains(&value) {
            return;
        }
        // The first stays, since the free bits were found around it.
        if self.values.len() == MOST_VALUES {
            self.values.remove(1);
        }
        self.values.push(value);
    }
}

impl Lesson {
    pub(crate) fn fields_in<'l>(&'l self, pointers: &[u32]) -> &'l [Field] {
        let start = (self.fields).partition_point(|it| it.span.pointers[..] < *pointers);
        let rest = &self.fields[start..];
        &rest[..rest.partition_point(|it| it.span.pointers == pointers)]
    }

    pub(crate) fn field(&self, span: &Span) -> Option<&Field> {
        let found = self.fields.binary_search_by(|it| it.span.cmp(span));
        found.ok().map(|at| &self.fields[at])
    }

    /// A span that is no field yet counts as a number.
    pub(crate) fn role(&self, span: &Span) -> &Role {
        self.field(span).map_or(&Role::Number, |it| &it.role)
    }

    /// A new field takes the place of those that it overlaps.
    pub(crate) fn field_mut(&mut self, span: &Span) -> &mut Field {
        (self.fields).retain(|it| it.span == *span || !it.span.overlaps(span));
        let found = self.fields.binary_search_by(|it| it.span.cmp(span));
        let at = found.unwrap_or_else(|at| {
            let field = Field {
                span: span.clone(),
                role: Role::Number,
                values: Vec::new(),
                free_bits: None,
            };
            self.fields.insert(at, field);
            at
        });
        &mut self.fields[at]
    }

    /// The links and the fields that `row` has, and words where it has neither.
    pub(crate) fn spans(&self, row: &Row) -> Vec<Span> {
        let mut spans = Vec::new();
        self.add_spans(row, &[], 8, &mut spans);
        spans.retain(Span::is_number);
        spans
    }

    fn add_spans(&self, row: &Row, pointers: &[u32], words_end: u32, spans: &mut Vec<Span>) {
        let fields = self.fields_in(pointers).iter().map(|it| &it.span);
        let links = row.links.iter().map(|(&offset, it)| (offset, it.bytes()));
        let mut known = Vec::from_iter(links.chain(fields.map(|it| (it.offset, it.bytes))));
        known.retain(|(offset, bytes)| offset + bytes <= row.size());
        known.sort_by_key(|it| it.0);
        let mut at = 0;
        for (offset, bytes) in known.into_iter().chain([(row.size(), 0)]) {
            while at < offset.min(words_end) {
                let most = if pointers.is_empty() { 8 } else { 4 };
                let bytes = 1 << (offset - at).min(most).ilog2().min(at.trailing_zeros());
                spans.push(Span::new(pointers, at, bytes));
                at += bytes;
            }
            if offset < at || bytes == 0 {
                continue;
            }
            let span = Span::new(pointers, offset, bytes);
            at = span.end();
            spans.push(span.clone());
            if let Some(inner) = row.inner(&[offset]).filter(|_| span.can_point()) {
                let words_end = match *self.role(&span) {
                    _ if pointers.is_empty() => 4 * ARGUMENT_WORDS,
                    // The other elements are like the first.
                    Role::Pointer {
                        size: size @ 4..,
                        count: Some(_),
                    } => size,
                    _ => 4 * POINTEE_WORDS,
                };
                self.add_spans(inner, &span.inside(), words_end, spans);
            }
        }
    }

    pub(super) fn add_described_fields(&mut self, target: &Target, def: &CallDef) {
        let Some(field) = def.args.get(ARGUMENT) else {
            return;
        };
        let site = Site::argument(target, field);
        let arg = Defaults::Plain.value(site, &mut Budget::default());
        if let Some(arg) = arg.filter(|_| !takes_any_command(target, def)) {
            self.add_described(site, &arg, Span::register());
        }
    }

    fn add_described(&mut self, site: Site<'_>, arg: &Arg, span: Span) {
        let role = match site.kind() {
            // A blob, or no room at all, is left to be taken as words.
            Kind::Buffer(BufferKind::Blob { .. }) => return,
            // So is a register that may be a number or a pointer.
            Kind::Union(_) => return,
            _ if span.bytes == 0 || !span.is_sound() => return,
            Kind::Pointer { .. } => Role::DescribedPointer,
            Kind::Resource { id, .. } => Role::Resource(site.target[*id].name.clone()),
            Kind::Int { values, .. }
                if whole_bytes(site).is_some()
                    && matches!(values, IntValues::Any)
                    && site.dir != Dir::Out =>
            {
                Role::Number
            }
            _ => Role::Described,
        };
        self.field_mut(&span).role = role;
        if let Arg::Pointer { to, .. } = arg {
            let pointers = span.inside();
            for (site, arg, offset) in leaves(site.child(0), to) {
                let span = Span::new(&pointers, offset, site.size_of(arg) as u32);
                self.add_described(site, arg, span);
            }
        }
    }
}
