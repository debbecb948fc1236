//! Making and changing an ioctl's argument by what has been learned of its command.

use rand::Rng as _;
use syzlang::{IntValues, ResourceId};

use super::builder::{Builder, Draft};
use super::dice::Dice;
use super::handles::MAX_CHAIN;
use super::scope::fresh;
use super::{bytes, ints};
use crate::learned::row::{Link, Row};
use crate::learned::{Field, Lesson, Role, Source, Span, takes_any_command};
use crate::tree::{Arg, Call, Handle, Var};
use crate::walk::Site;

/// The other calls keep a command that no lesson names.
const KNOWN_COMMAND_PERCENT: usize = 95;
/// What drivers mostly want of a descriptor that they are handed.
const USUAL_DESCRIPTORS: [&str; 5] = ["fd_eventfd", "fd_eventfd", "fd_memfd", "sock", "fd"];
/// A length may claim more, but the rest is then whatever lies behind the pointee.
const LARGEST_POINTEE: u64 = 4096;
/// Only so many elements get values of their own.
const MOST_FILLED_ELEMENTS: u32 = 8;

/// The call that is being made.
#[derive(Clone, Copy)]
struct Making<'a> {
    lesson: &'a Lesson,
    /// The descriptor of its device, and the site of that.
    device: Option<Var>,
    site: Site<'a>,
    /// Numbers that are known to go together.
    example: Option<&'a Row>,
    /// Whether its numbers come from a description, and so are worth keeping.
    is_typed: bool,
}

impl<'a> Builder<'a> {
    fn making(&self, call: &Call, lesson: usize) -> Making<'a> {
        let def = &self.target[call.id];
        Making {
            lesson: &self.good.lessons[lesson],
            device: call.descriptor(),
            site: Site::argument(self.target, &def.args[0]),
            example: None,
            is_typed: !takes_any_command(self.target, def),
        }
    }

    /// Gives a new call what its lesson says, and adds the calls that make its handles.
    pub fn apply_lesson(&mut self, call: &mut Call) {
        let (target, known) = (self.target, self.good.lessons.of_call(call.id));
        if known.is_empty() {
            return;
        }
        let is_typed = !takes_any_command(target, &target[call.id]);
        let lesson = match self.draft.lesson {
            Some(lesson) => Some(lesson),
            None if is_typed => self.good.lessons.of(call),
            None => (self.rng.percent(KNOWN_COMMAND_PERCENT)).then(|| self.rng.pick(known)),
        };
        let Some(mut making) = lesson.map(|it| self.making(call, it)) else {
            return;
        };
        let examples = &making.lesson.examples;
        if self.rng.percent(30) {
            making.example = examples.get(self.rng.index(examples.len()));
        }
        let row = if is_typed {
            call.row(target)
        } else {
            call.args[1] = Arg::Int(making.lesson.number.into());
            Some(Row::zeros(8))
        };
        let source = making.lesson.on.as_ref();
        if let Some(var) = source.and_then(|it| self.result_of(it, making.device)) {
            call.set_descriptor(var);
        }
        if let Some(mut row) = row {
            self.fill(making, &mut row, &[], 0);
            call.set_row(target, &row);
        }
    }

    /// A squashed argument has lost the types of its results, by which later calls choose them.
    pub fn restore_resource_types(&mut self, call: &Call) -> Option<()> {
        let lessons = &self.good.lessons;
        let lesson = &lessons[lessons.of(call).filter(|_| call.is_squashed(self.target))?];
        let row = call.row(self.target)?;
        for field in &lesson.fields {
            if let (Role::Resource(name), Some(&Link::Resource { defines, .. })) =
                (&field.role, field.span.link(&row))
            {
                let resource = self.resource_named(name)?;
                let mut objects = self.scope.objects.iter_mut();
                objects.find(|it| Some(it.var) == defines)?.resource = resource;
            }
        }
        Some(())
    }

    fn resource_named(&self, name: &str) -> Option<ResourceId> {
        let found = self.target.resources.iter().position(|it| it.name == name);
        found.map(|index| ResourceId(index as u32))
    }

    /// Changes one field and leaves the layout as it is. `None` leaves the call to other mutators.
    pub fn change_by_lesson(&mut self, call: &mut Call) -> Option<bool> {
        let making = self.making(call, self.good.lessons.of(call)?);
        let has_types = making.is_typed && !call.is_squashed(self.target);
        if !self.rng.percent(if has_types { 25 } else { 85 }) {
            return None;
        }
        let old = call.row(self.target)?;
        let mut spans = making.lesson.spans(&old);
        spans.retain(|it| !has_types || making.lesson.field(it).is_some_and(Field::is_learned));
        let promises = spans
            .iter()
            .map(|span| (span, promise(making.lesson, span)));
        let (span, mut new) = (self.rng.weighted(promises)?, old.clone());
        self.change_span(making, new.inner_mut(&span.pointers)?, span);
        call.set_row(self.target, &new);
        Some(new != old)
    }

    fn change_span(&mut self, making: Making<'a>, row: &mut Row, span: &Span) {
        let field = making.lesson.field(span);
        let old = row.number(span.offset, span.bytes);
        match (field, field.map(|it| &it.role)) {
            (_, Some(Role::Resource(name))) => {
                self.put_resource(making, row, span.offset, span, name)
            }
            (_, Some(role)) if role.is_pointer() && old.is_none() && self.rng.percent(80) => {
                if let Some(inner) = row.inner_mut(&[span.offset]) {
                    self.change_bytes(inner);
                }
            }
            (Some(field), Some(role))
                if *role != Role::Described
                    && self.rng.percent(if old.is_some() { 55 } else { 80 }) =>
            {
                self.fill_field(making, row, field, 0);
            }
            _ => {
                let new =
                    ints::changed(self.rng, old.unwrap_or(0), &IntValues::Any, 8 * span.bytes);
                row.set_number(span.offset, span.bytes, new);
            }
        }
        for sibling in making.lesson.fields_in(&span.pointers) {
            if let Role::Pointer { size, count } = sibling.role
                && count == Some(span.offset)
                && let Some(count) = row.number(span.offset, span.bytes)
                && let Some(pointee) = row.inner_mut(&[sibling.span.offset])
            {
                pointee.resize(count.saturating_mul(size.into()).min(LARGEST_POINTEE) as u32);
            }
        }
    }

    fn change_bytes(&mut self, row: &mut Row) {
        let size = row.size().into();
        bytes::mutate(self.rng, &mut row.bytes, (size, size));
        for (offset, link) in std::mem::take(&mut row.links) {
            row.set_link(offset, link);
        }
    }

    /// A row of which nothing is known. Reserved fields are common, so many words are zero.
    fn words(&mut self, size: u32) -> Row {
        let (mut row, zeros) = (Row::zeros(size), self.draft.zeros + 25);
        for offset in (0..row.size().min(256)).step_by(4) {
            let word = ints::valid(self.rng, &IntValues::Any, 32, zeros);
            row.set_number(offset, 4.min(row.size() - offset), word);
        }
        row
    }

    /// Fills in the fields behind `pointers`, in the element of `row` that starts at `start`.
    fn fill(&mut self, making: Making<'a>, row: &mut Row, pointers: &[u32], start: u32) {
        // A pointee's size depends on a number.
        for is_pointer in [false, true] {
            let fields = making.lesson.fields_in(pointers).iter();
            for field in fields.filter(|it| it.role.is_pointer() == is_pointer) {
                let is_taken = row.links.contains_key(&(start + field.span.offset));
                let chance = match field.free_bits {
                    // The description knows other calls that make this handle.
                    _ if is_taken && matches!(field.role, Role::Handle(_)) => 50,
                    _ if !making.is_typed || field.role != Role::Number => 100,
                    Some(_) => 80,
                    None if field.values.is_empty() => 0,
                    None => 60,
                };
                if start + field.span.end() <= row.size() && self.rng.percent(chance) {
                    self.fill_field(making, row, field, start);
                }
            }
        }
    }

    fn fill_field(&mut self, making: Making<'a>, row: &mut Row, field: &'a Field, start: u32) {
        let (span, at) = (&field.span, start + field.span.offset);
        match &field.role {
            Role::Described | Role::Resource(_) => {}
            Role::DescribedPointer => {
                if let Some(pointee) = row.inner_mut(&[at]) {
                    self.fill(making, pointee, &span.inside(), 0);
                }
            }
            _ if !span.is_number() => {}
            _ if self.strays() => {
                row.set_number(at, span.bytes, ints::any(self.rng, 8 * span.bytes))
            }
            &Role::Pointer { size, count } => {
                let siblings = making.lesson.fields_in(&span.pointers);
                let count = siblings.iter().find(|it| Some(it.span.offset) == count);
                let count = count.and_then(|it| row.number(start + it.span.offset, it.span.bytes));
                let pointee = self.pointee(making, span, size, count.unwrap_or(1));
                row.set_link(at, Link::Pointer(pointee));
            }
            Role::Handle(sources) if !sources.is_empty() && self.rng.percent(93) => {
                let source = &sources[self.rng.index(sources.len())];
                if let Some(var) = self.result_of(source, making.device) {
                    row.set_link(at, Link::using(span.bytes, Handle::of(var)));
                }
            }
            Role::Descriptor(accepted) => {
                let name = match accepted.get(self.rng.index(accepted.len())) {
                    Some(name) if self.rng.percent(75) => name,
                    _ => self.rng.pick(&USUAL_DESCRIPTORS),
                };
                self.put_resource(making, row, at, span, name);
            }
            Role::Number | Role::Handle(_) => {
                let example = making.example.and_then(|it| span.number(it));
                let number = example.filter(|_| self.rng.percent(85));
                let number = number.unwrap_or_else(|| self.number(field));
                row.set_number(at, span.bytes, number);
            }
        }
    }

    fn pointee(&mut self, making: Making<'a>, span: &Span, size: u32, count: u64) -> Row {
        let whole = match count {
            1 => size,
            _ => count.saturating_mul(size.into()).min(LARGEST_POINTEE) as u32,
        };
        let mut row = self.words(whole);
        if !span.pointers.is_empty() && self.rng.percent(if size < 4 { 70 } else { 15 }) {
            row.bytes = bytes::blob(self.rng, row.bytes.len());
        }
        let elements = if size < 4 { 1 } else { whole / size };
        for element in 0..elements.min(MOST_FILLED_ELEMENTS) {
            self.fill(making, &mut row, &span.inside(), element * size);
        }
        row
    }

    fn number(&mut self, field: &Field) -> u64 {
        let bits = 8 * field.span.bytes;
        let known = field.values.get(self.rng.index(field.values.len()));
        match (known, field.free_bits) {
            (Some(&known), Some(free)) => {
                let flips = match self.rng.index(100) {
                    0..40 => 0,
                    40..75 => ints::any(self.rng, bits),
                    _ => self.rng.next_u64(),
                };
                known ^ flips & free
            }
            (Some(&known), None) if self.rng.percent(45) => known,
            _ => ints::valid(self.rng, &IntValues::Any, bits, self.draft.zeros),
        }
    }

    fn put_resource(
        &mut self,
        making: Making<'a>,
        row: &mut Row,
        at: u32,
        span: &Span,
        name: &str,
    ) {
        if let Some(id) = self.resource_named(name) {
            let value = self.handle(making.site, id);
            row.set_link(at, Link::using(span.bytes, value));
        }
    }

    /// What an earlier call left at `source`, mostly a late one on the same device, or a new one.
    fn result_of(&mut self, source: &Source, device: Option<Var>) -> Option<Var> {
        let (lessons, table) = (&self.good.lessons, self.table);
        let id = lessons[source.lesson]
            .id
            .filter(|&id| table.can_generate(id));
        let id = id.filter(|_| self.room > 0 && self.draft.chain < MAX_CHAIN);
        let makers = self.calls.iter().enumerate();
        let makers = makers.filter(|(_, call)| lessons.of(call) == Some(source.lesson));
        let old = makers.map(|(index, call)| {
            let is_at_hand = call.descriptor() == device || lessons[source.lesson].on.is_some();
            let kinship = if is_at_hand { 1.0 } else { 0.02 };
            (Some(index), kinship * (1.0 + index as f64 / 4.0))
        });
        let new = (None, if id.is_some() { 0.12 } else { 0.0 });
        let index = match self.rng.weighted(old.chain([new]))? {
            Some(index) => index,
            None => {
                let draft = Draft {
                    focus: device,
                    chain: self.draft.chain + 1,
                    zeros: 40,
                    lesson: Some(source.lesson),
                    ..Draft::default()
                };
                self.add_call(id?, draft);
                self.calls.len() - 1
            }
        };
        let next_var = &mut self.next_var;
        self.calls[index].define(self.target, source.span.as_ref(), || fresh(next_var))
    }
}

/// How much there is to explore in a span.
fn promise(lesson: &Lesson, span: &Span) -> f64 {
    match lesson.field(span) {
        Some(field) if field.role.is_pointer() => 0.6,
        Some(field) if field.free_bits == Some(0) && field.values.len() < 2 => 0.15,
        Some(field) if field.free_bits.is_some() || field.role != Role::Number => 1.5,
        _ if span.pointers.len() > 1 => 0.3,
        _ => 1.0,
    }
}
