//! Lessons as description text, for a user to read and refine.

use std::collections::BTreeMap;

use syzlang::{CallId, Target};

use super::row::ARGUMENT;
use super::{Field, Lesson, Lessons, Role, Source, Span, takes_any_command};

struct Writer<'a> {
    target: &'a Target,
    lessons: &'a Lessons,
    /// The name of each value that some command takes.
    resources: Vec<(&'a Source, String)>,
    /// By name.
    declarations: BTreeMap<String, String>,
}

impl Lessons {
    /// A call for each command of the wanted calls of which anything has been learned. The text
    /// needs the descriptions of those calls beside it.
    pub fn describe(&self, target: &Target, is_wanted: impl Fn(CallId) -> bool) -> String {
        let lessons = (0..self.all.len()).filter_map(|at| Some((at, self[at].id?)));
        let lessons = Vec::from_iter(lessons.filter(|&(_, id)| is_wanted(id)));
        let mut writer = Writer {
            target,
            lessons: self,
            resources: Vec::new(),
            declarations: BTreeMap::new(),
        };
        (lessons.iter()).for_each(|&(at, _)| writer.name_resources(&self[at]));
        let mut calls = Vec::new();
        for (at, id) in lessons {
            if takes_any_command(target, &target[id])
                || self[at].fields.iter().any(Field::is_learned)
                || writer.resources.iter().any(|it| it.0.lesson == at)
            {
                calls.push(writer.call(at, id));
            }
        }
        calls.sort();
        let declarations = writer.declarations.into_values();
        (calls
            .into_iter()
            .chain(declarations.map(|it| format!("\n{it}"))))
        .collect()
    }
}

fn name(lesson: &Lesson) -> String {
    let variant = lesson.call.split_once('$').map_or("", |it| it.1);
    let (variant, number) = (
        variant.trim_start_matches("auto_"),
        format!("_{:x}", lesson.number),
    );
    format!("learned_{}{number}", variant.trim_end_matches(&number))
}

fn int(bytes: u32) -> String {
    format!("int{}", 8 * bytes)
}

impl<'a> Writer<'a> {
    /// Values that one field takes are of one resource.
    fn name_resources(&mut self, lesson: &'a Lesson) {
        let handles = lesson.fields.iter().filter_map(|field| match &field.role {
            Role::Handle(sources) => Some((&sources[..], false)),
            _ => None,
        });
        for (sources, is_descriptor) in handles.chain([(lesson.on.as_slice(), true)]) {
            let Some(first) = sources.first() else {
                continue;
            };
            let known = sources.iter().find_map(|it| self.resource(it));
            let name = known.unwrap_or_else(|| {
                let place = first
                    .span
                    .as_ref()
                    .map_or("result".into(), |it| format!("at{}", it.offset));
                let name = format!("{}_{place}", name(&self.lessons[first.lesson]));
                let parent = match &first.span {
                    _ if is_descriptor => "fd".into(),
                    span => int(span.as_ref().map_or(4, |it| it.bytes)),
                };
                (self.declarations).insert(name.clone(), format!("resource {name}[{parent}]\n"));
                name
            });
            self.resources
                .extend(sources.iter().map(|it| (it, name.clone())));
        }
    }

    fn resource(&self, source: &Source) -> Option<String> {
        let found = self.resources.iter().find(|it| it.0 == source);
        found.map(|it| it.1.clone())
    }

    fn output(&self, lesson: usize, span: Option<Span>) -> Option<String> {
        self.resource(&Source { lesson, span })
    }

    fn call(&mut self, at: usize, id: CallId) -> String {
        let (lesson, def) = (&self.lessons[at], &self.target[id]);
        let own = || self.target[def.args[0].ty].name.clone();
        let descriptor = lesson
            .on
            .as_ref()
            .and_then(|it| self.resource(it))
            .unwrap_or_else(own);
        let argument = match lesson.field(&Span::register()) {
            Some(field) => format!(", arg {}", self.field_type(at, field)),
            None if def.args.len() > ARGUMENT => ", arg intptr".into(),
            None => String::new(),
        };
        let described = def.returns.map(|it| self.target[it].name.clone());
        let returned = self.output(at, None).or(described);
        let returned = returned.map(|it| format!(" {it}")).unwrap_or_default();
        let (name, number) = (name(lesson), lesson.number);
        format!("ioctl${name}(fd {descriptor}, cmd const[{number:#x}]{argument}){returned}\n")
    }

    fn field_type(&mut self, at: usize, field: &Field) -> String {
        let (lesson, span) = (&self.lessons[at], &field.span);
        let (plain, width) = match span.pointers.is_empty() {
            true => ("intptr".into(), String::new()),
            false => (int(span.bytes), format!(", {}", int(span.bytes))),
        };
        let pointer = if span.pointers.is_empty() {
            "ptr"
        } else {
            "ptr64"
        };
        let counted = lesson.fields_in(&span.pointers).iter().find(
            |it| matches!(it.role, Role::Pointer { count, .. } if count == Some(span.offset)),
        );
        match (&field.role, counted, field.free_bits) {
            _ if !span.is_number() => format!("array[int8, {}]", span.bytes),
            (
                Role::Pointer {
                    size: 1,
                    count: Some(_),
                },
                ..,
            ) => format!("{pointer}[inout, array[int8]]"),
            (&Role::Pointer { size, count }, ..) => {
                let record = self.record(at, &span.inside(), size);
                match count {
                    Some(_) => format!("{pointer}[inout, array[{record}]]"),
                    None => format!("{pointer}[inout, {record}]"),
                }
            }
            (Role::DescribedPointer, ..) => {
                format!("{pointer}[inout, {}]", self.record(at, &span.inside(), 0))
            }
            (Role::Resource(name), ..) => name.clone(),
            (Role::Handle(sources), ..) => sources
                .first()
                .and_then(|it| self.resource(it))
                .unwrap_or(plain),
            (Role::Descriptor(kinds), ..) => kinds.first().map_or("fd", |it| it).into(),
            (_, Some(pointer), _) => format!("len[at{}{width}]", pointer.span.offset),
            (_, _, Some(0)) if field.values.len() == 1 => {
                format!("const[{:#x}{width}]", field.values[0])
            }
            (_, _, Some(free)) => {
                let bits = (0..64).map(|bit| 1 << bit).filter(|bit| free & bit != 0);
                let mut values = Vec::from_iter(field.values.iter().copied().chain(bits));
                values.sort_unstable();
                values.dedup();
                let set = format!("{}_values", self.path(at, &span.inside()));
                let values = Vec::from_iter(values.iter().map(|it| format!("{it:#x}")));
                (self.declarations).insert(set.clone(), format!("{set} = {}\n", values.join(", ")));
                format!("flags[{set}{width}]")
            }
            _ => plain,
        }
    }

    fn path(&self, at: usize, pointers: &[u32]) -> String {
        let offsets = pointers.iter().skip(1).map(|offset| format!("_{offset}"));
        format!(
            "{}_arg{}",
            name(&self.lessons[at]),
            String::from_iter(offsets)
        )
    }

    /// The type of at least `size` bytes behind these pointers. Fields are named by their offsets.
    fn record(&mut self, at: usize, pointers: &[u32], size: u32) -> String {
        let mut members = BTreeMap::new();
        for field in self.lessons[at].fields_in(pointers) {
            let is_input = matches!(field.role, Role::Handle(_) | Role::Descriptor(_));
            let ty = self.field_type(at, field) + if is_input { " (in)" } else { "" };
            let bytes = match &field.role {
                Role::Descriptor(_) => 4,
                Role::Handle(sources) => sources
                    .iter()
                    .flat_map(|it| &it.span)
                    .next()
                    .map_or(4, |it| it.bytes),
                _ => field.span.bytes,
            };
            members.insert(field.span.offset, (bytes, ty));
        }
        for (source, name) in self.resources.iter().filter(|it| it.0.lesson == at) {
            if let Some(span) = source.span.as_ref().filter(|it| it.pointers == pointers) {
                members.insert(span.offset, (span.bytes, format!("{name} (out)")));
            }
        }
        if members.is_empty() {
            return if size == 0 {
                "array[int8]".into()
            } else {
                format!("array[int8, {size}]")
            };
        }
        let (name, mut end, mut body) = (self.path(at, pointers), 0, String::new());
        for (offset, (bytes, ty)) in members.into_iter().chain([(size, (0, String::new()))]) {
            if offset > end {
                body += &format!("\tat{end}\tarray[int8, {}]\n", offset - end);
            }
            if offset >= end && bytes > 0 {
                body += &format!("\tat{offset}\t{ty}\n");
                end = offset + bytes;
            }
        }
        (self.declarations).insert(name.clone(), format!("{name} {{\n{body}}} [packed]\n"));
        name
    }
}
