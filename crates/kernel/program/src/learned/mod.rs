//! What is known of ioctl commands from the kernel's behaviour, beyond what their types say.
//!
//! [`crate::study`] finds it out, and generation and mutation use it.

mod describe;
mod layout;
pub(crate) mod row;

use std::collections::VecDeque;
use std::ops::{Index, IndexMut, Range};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use syzlang::{BufferKind, CallDef, CallId, Dir, IntValues, Kind, Target};

pub(crate) use self::layout::{Field, Role, Span};
use self::row::{ARGUMENT, Link, Row};
use crate::tree::{Arg, Call, Handle, Var};

/// A driver that takes any number must not fill the memory.
const MOST_COMMANDS: usize = 256;

/// Where a command leaves a value that others take.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Source {
    /// The index of its lesson.
    pub lesson: usize,
    /// `None` for what it returns.
    pub span: Option<Span>,
}

/// One command of one call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lesson {
    call: String,
    /// `None` while that call is not described.
    #[serde(skip)]
    pub(crate) id: Option<CallId>,
    pub(crate) number: u32,
    /// The descriptor that it is made on, unless that is the call's own.
    pub(crate) on: Option<Source>,
    /// In order, and apart from one another.
    pub(crate) fields: Vec<Field>,
    /// The latest arguments that succeeded and found something. They show which values go together.
    #[serde(skip)]
    pub(crate) examples: VecDeque<Row>,
}

/// Cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct Lessons {
    all: Vec<Arc<Lesson>>,
    /// A 32-bit twin has those of its call.
    by_call: Arc<FxHashMap<CallId, Vec<usize>>>,
}

impl Serialize for Lessons {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.all.iter().map(|it| &**it))
    }
}

impl Lessons {
    /// Reads saved lessons, for use with these descriptions. `None` if they are damaged.
    pub fn read<'de>(saved: impl Deserializer<'de>, target: &Target) -> Option<Self> {
        let all = Vec::<Lesson>::deserialize(saved).ok()?;
        let (mut bound, count) = (Self::default(), all.len());
        for lesson in all {
            let is_sound = |it: &Source| it.lesson < count && it.span.iter().all(Span::is_sound);
            if !lesson.sources().all(is_sound) || !lesson.fields.iter().all(|it| it.span.is_sound())
            {
                return None;
            }
            let id = target.call_named(&lesson.call);
            let id = id.filter(|&id| can_be_studied(target, &target[id]));
            bound.push(target, Lesson { id, ..lesson });
        }
        Some(bound)
    }

    fn push(&mut self, target: &Target, lesson: Lesson) -> usize {
        let twin = lesson.id.and_then(|id| target[id].twin);
        for id in lesson.id.into_iter().chain(twin) {
            Arc::make_mut(&mut self.by_call)
                .entry(id)
                .or_default()
                .push(self.all.len());
        }
        self.all.push(Arc::new(lesson));
        self.all.len() - 1
    }

    /// Starts a lesson with what the call's type says. `None` if the call has too many.
    pub(crate) fn add(
        &mut self,
        target: &Target,
        id: CallId,
        number: u32,
        on: Option<Source>,
    ) -> Option<usize> {
        let mut lesson = Lesson {
            call: target[id].name.clone(),
            id: Some(id),
            number,
            on,
            fields: Vec::new(),
            examples: VecDeque::new(),
        };
        lesson.add_described_fields(target, &target[id]);
        (self.of_call(id).len() < MOST_COMMANDS).then(|| self.push(target, lesson))
    }

    pub(crate) fn of_call(&self, id: CallId) -> &[usize] {
        self.by_call.get(&id).map_or(&[], Vec::as_slice)
    }

    pub fn has_any(&self, id: CallId) -> bool {
        !self.of_call(id).is_empty()
    }

    pub(crate) fn find(&self, id: CallId, number: u32) -> Option<usize> {
        let mut own = self.of_call(id).iter().copied();
        own.find(|&at| self.all[at].number == number)
    }

    pub(crate) fn of(&self, call: &Call) -> Option<usize> {
        self.find(call.id, call.number_at(1)? as u32)
    }

    /// How many there are of each kind of thing that has been learned.
    pub fn counts(&self, target: &Target) -> [(&'static str, usize); 6] {
        let fields = || self.all.iter().flat_map(|lesson| &lesson.fields);
        let count =
            |is_wanted: fn(&Role) -> bool| fields().filter(|it| is_wanted(&it.role)).count();
        let ids = self.all.iter().filter_map(|it| it.id);
        let limited = fields().filter(|it| it.role == Role::Number && it.free_bits.is_some());
        [
            (
                "commands",
                ids.filter(|&id| takes_any_command(target, &target[id]))
                    .count(),
            ),
            ("pointers", count(|it| matches!(it, Role::Pointer { .. }))),
            (
                "lengths",
                count(|it| matches!(it, Role::Pointer { count: Some(_), .. })),
            ),
            ("handles", count(|it| matches!(it, Role::Handle(_)))),
            ("descriptors", count(|it| matches!(it, Role::Descriptor(_)))),
            ("limited", limited.count()),
        ]
    }
}

impl Index<usize> for Lessons {
    type Output = Lesson;
    fn index(&self, index: usize) -> &Lesson {
        &self.all[index]
    }
}

impl IndexMut<usize> for Lessons {
    fn index_mut(&mut self, index: usize) -> &mut Lesson {
        Arc::make_mut(&mut self.all[index])
    }
}

impl Lesson {
    fn sources(&self) -> impl Iterator<Item = &Source> {
        let taken = self.fields.iter().flat_map(|field| match &field.role {
            Role::Handle(sources) => sources.as_slice(),
            _ => &[],
        });
        taken.chain(&self.on)
    }
}

pub(crate) fn takes_any_command(target: &Target, def: &CallDef) -> bool {
    matches!(
        def.args.get(1).map(|arg| &target[arg.ty].kind),
        Some(Kind::Int {
            values: IntValues::Any,
            ..
        })
    )
}

/// Whether it is an ioctl on one kind of file, of which nobody has written down all there is.
pub(crate) fn can_be_studied(target: &Target, def: &CallDef) -> bool {
    let kind = |index: usize| def.args.get(index).map(|arg| &target[arg.ty].kind);
    let takes_plain_bytes = matches!(kind(ARGUMENT), Some(&Kind::Pointer { dir, to })
        if dir != Dir::Out
            && matches!(target[to].kind, Kind::Buffer(BufferKind::Blob { length: None }))
            && target[to].size.is_none());
    // A derived call keeps its name when a user copies it into a file.
    let is_guessed = def.attributes.automatic || def.name.contains("$auto_");
    // Such a tool also writes an untyped call that takes a pointer, and that can take numbers too.
    let is_spare = is_guessed && takes_any_command(target, def) && !takes_plain_bytes;
    def.base_name() == "ioctl"
        && !is_spare
        && !def.compat
        && matches!(kind(0), Some(&Kind::Resource { id, .. }) if target[id].parent.is_some())
        && matches!(kind(1), Some(Kind::Int { .. }))
        && (is_guessed || takes_any_command(target, def) || takes_plain_bytes)
}

/// How many bytes an ioctl's number says that it copies (include/uapi/asm-generic/ioctl.h).
pub(crate) fn copied_bytes(command: u64) -> Option<u64> {
    let (direction, size) = ((command >> 30) & 3, (command >> 16) & 0x3fff);
    (direction != 0 && size != 0).then_some(size)
}

impl Call {
    /// The part of the data area in which an ioctl can leave what a study looks for.
    pub fn watched(&self, target: &Target) -> Option<Range<u32>> {
        let (_, &Arg::Pointer { offset: start, .. }) = self.registers(target).nth(ARGUMENT)? else {
            return None;
        };
        can_be_studied(target, &target[self.id]).then(|| {
            let mut end = start;
            self.walk(target, |site, arg| {
                if let Arg::Pointer {
                    offset,
                    to,
                    squashed,
                } = arg
                {
                    let size = site.pointee(*squashed).size_of(to) as u32;
                    end = end.max(offset.saturating_add(size));
                }
            });
            start..end
        })
    }

    /// Names the value that the call leaves in `span`, or returns. `None` if it has no such span.
    pub(crate) fn define(
        &mut self,
        target: &Target,
        span: Option<&Span>,
        fresh: impl FnOnce() -> Var,
    ) -> Option<Var> {
        let Some(span) = span else {
            return Some(*self.result.get_or_insert_with(fresh));
        };
        let mut whole = self.row(target)?;
        let row = whole.inner_mut(&span.pointers)?;
        let (value, defines) = match row.links.get(&span.offset) {
            Some(&Link::Resource {
                bytes,
                value,
                defines,
            }) if bytes == span.bytes => (value, defines),
            Some(Link::Resource { defines: None, .. }) => (Handle::Plain(0), None),
            _ => (Handle::Plain(row.number(span.offset, span.bytes)?), None),
        };
        if defines.is_some() {
            return defines;
        }
        let (bytes, defines) = (span.bytes, Some(fresh()));
        let link = Link::Resource {
            bytes,
            value,
            defines,
        };
        row.set_link(span.offset, link);
        self.set_row(target, &whole);
        defines
    }

    pub(crate) fn is_squashed(&self, target: &Target) -> bool {
        let argument = self.registers(target).nth(ARGUMENT);
        matches!(argument, Some((_, Arg::Pointer { squashed: true, .. })))
    }

    /// The result that it takes as its descriptor.
    pub(crate) fn descriptor(&self) -> Option<Var> {
        match *self.args.first()? {
            Arg::Threaded { var, .. }
            | Arg::Resource {
                value: Handle::Result { var, .. },
                ..
            } => Some(var),
            _ => None,
        }
    }

    /// `var` need not be of the described type.
    pub(crate) fn set_descriptor(&mut self, var: Var) {
        let fallback = u64::MAX;
        self.args[0] = Arg::Threaded { var, fallback };
    }
}
