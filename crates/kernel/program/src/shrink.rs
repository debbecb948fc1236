//! Smaller versions of a program. Pointers keep their addresses, unless their values grow.

use std::ops::Range;

use syzlang::{BufferKind, CallId, Field, IntValues, Kind, Target};

use crate::defaults::Defaults;
use crate::limits::Budget;
use crate::tree::{Arg, Call, Program, Removal, Var, count_range};
use crate::walk::Site;

/// Longer arrays lose halves rather than single elements, since each try costs a run.
const FEW_ELEMENTS: usize = 8;

/// A way to simplify one call. Arguments go by their position in a walk.
enum Edit {
    Property(Removal),
    Whole(Program),
    Unthread(usize),
    Cut(usize, Range<usize>),
}

impl Program {
    /// Users of the call's results get default values.
    pub fn without_call(&self, target: &Target, index: usize) -> Self {
        self.with_calls(target, |at| at != index)
    }

    /// Only the calls whose indexes `keeps` wants. Users of the others' results get default values.
    pub fn with_calls(&self, target: &Target, keeps: impl Fn(usize) -> bool) -> Self {
        let kept = self.calls.iter().enumerate().filter(|(at, _)| keeps(*at));
        let mut program = Self {
            calls: kept.map(|(_, call)| call.clone()).collect(),
        };
        program.forget_lost_results(target);
        program
    }

    /// Without call `index`, whose users get a like result instead: one that the call took, as
    /// `dup` does, or else the latest.
    pub fn bypassing(&self, target: &Target, index: usize) -> Self {
        let (mut program, mut taken) = (self.clone(), Vec::new());
        program.calls.remove(index).each_use(|var| taken.push(var));
        program.mend_uses(target, |known, want| {
            let like = (known.iter())
                .filter(|(_, have)| target.satisfies(*have, want) || target.satisfies(want, *have));
            like.map(|it| it.0).max_by_key(|var| taken.contains(var))
        });
        program.renumber();
        program
    }

    /// This program's calls and then those of `next`, unless that is past the limits.
    pub fn joined(&self, target: &Target, next: &Self) -> Option<Self> {
        let (mut program, mut results) = (self.clone(), 0);
        for call in &self.calls {
            call.each_definition(|_| results += 1);
        }
        for mut call in next.calls.iter().cloned() {
            call.rename_uses(|var| Var(var.0 + results));
            call.rename_definitions(|var| Some(Var(var.0 + results)));
            program.calls.push(call);
        }
        program.first_excess(target).is_none().then_some(program)
    }

    /// Where a pinned number makes call `index` act as another variant, the program with that
    /// variant in its place. Arguments that the variant cannot take become its defaults.
    pub fn unpinned(&self, target: &Target, index: usize) -> impl Iterator<Item = Self> {
        let call = &self.calls[index];
        let variants = target.call_ids().filter(|&id| call.acts_as(target, id));
        variants.filter_map(move |id| {
            let mut program = self.clone();
            program.calls[index] = call.as_variant(target, id)?;
            program.forget_lost_results(target);
            program.place_remaining(target);
            program.validate(target).ok()?;
            Some(program.settled(target))
        })
    }

    /// The first `len` calls.
    pub fn truncated(&self, len: usize) -> Self {
        let mut program = Self {
            calls: self.calls.iter().take(len).cloned().collect(),
        };
        program.renumber();
        program
    }

    /// The program with its `step`-th simplification made, or `None` past the last. After keeping
    /// one, ask for the same step again: the earlier ones have not moved.
    pub fn simplified(&self, target: &Target, step: usize) -> Option<Self> {
        let mut edits = Vec::new();
        for (index, call) in self.calls.iter().enumerate() {
            let mut offer = |edit| edits.push((index, edit));
            (call.properties.removals()).for_each(|remove| offer(Edit::Property(remove)));
            if target[call.id].attributes.no_minimize {
                continue;
            }
            if let Some(program) = self.through_64_bit_entry(target, index) {
                offer(Edit::Whole(program));
            }
            let mut position = 0;
            call.walk(target, |site, arg| {
                if let Arg::Threaded { .. } = arg {
                    offer(Edit::Unthread(position));
                }
                each_cut(site, arg, |cut| offer(Edit::Cut(position, cut)));
                position += 1;
            });
        }
        let (index, edit) = edits.into_iter().nth(step)?;
        let mut program = self.clone();
        let call = &mut program.calls[index];
        match edit {
            Edit::Property(remove) => remove(&mut call.properties),
            Edit::Whole(program) => return Some(program),
            Edit::Unthread(at) => call.change_at(target, at, |site, arg| arg.unthread(site)),
            Edit::Cut(at, cut) => {
                call.change_at(target, at, |_, arg| match arg {
                    Arg::Group(members) => drop(members.drain(cut.clone())),
                    Arg::Data(bytes) => bytes.truncate(cut.start),
                    Arg::Space(length) => *length = cut.start as u64,
                    _ => *arg = Arg::NULL,
                });
                call.update_lengths(target);
            }
        }
        program.forget_lost_results(target);
        Some(program)
    }

    /// `None` unless call `index` is a twin, and the program stays within the limits.
    pub(crate) fn through_64_bit_entry(&self, target: &Target, index: usize) -> Option<Self> {
        let twin = Some(&self.calls[index]).filter(|call| target[call.id].compat)?;
        let mut program = self.clone();
        program.calls[index] = twin.through_twin(target)?;
        program.forget_lost_results(target);
        program.place_remaining(target);
        program.first_excess(target).is_none().then_some(program)
    }

    pub(crate) fn forget_lost_results(&mut self, target: &Target) {
        self.mend_uses(target, |_, _| None);
        self.renumber();
    }
}

impl Call {
    /// Whether variant `id` names as constants all the numbers that are pinned in its registers.
    fn acts_as(&self, target: &Target, id: CallId) -> bool {
        let (own, other) = (&target[self.id], &target[id]);
        let mut pinned = (self.args.iter().enumerate())
            .filter(|(_, arg)| matches!(arg, Arg::Pinned(_)))
            .peekable();
        let constant = |field: &Field| match target[field.ty].kind {
            Kind::Int {
                values: IntValues::Const(value),
                ..
            } => Some(value),
            _ => None,
        };
        own.is_same_system_call(other)
            && pinned.peek().is_some()
            && pinned.all(|(at, arg)| other.args.get(at).and_then(constant) == arg.number())
    }

    fn as_variant(&self, target: &Target, id: CallId) -> Option<Self> {
        let (own, mut budget) = (&target[self.id], Budget::default());
        let args = target[id].args.iter().enumerate().map(|(at, field)| {
            let site = Site::argument(target, field);
            match (site.kind(), self.args.get(at)) {
                (Kind::Int { values, .. }, Some(Arg::Int(value) | Arg::Pinned(value)))
                    if !matches!(values, IntValues::Const(_)) =>
                {
                    Some(Arg::Int(*value))
                }
                (Kind::Resource { .. }, Some(arg @ Arg::Resource { .. })) => Some(arg.clone()),
                (Kind::Pointer { .. }, Some(arg)) if own.args[at].ty == field.ty => {
                    Some(arg.clone())
                }
                _ => Defaults::Omitted.value(site, &mut budget),
            }
        });
        Some(Self {
            id,
            properties: self.properties,
            args: args.collect::<Option<_>>()?,
            result: self.result.filter(|_| target[id].returns.is_some()),
        })
    }
}

/// Offers the parts of a value that could go, largest first. A pointer has one: its pointee.
fn each_cut(site: Site<'_>, arg: &Arg, mut offer: impl FnMut(Range<usize>)) {
    match (site.kind(), arg) {
        (_, Arg::Pointer { .. }) if site.ty.optional => offer(0..1),
        (kind @ Kind::Array { .. }, Arg::Group(members)) => {
            let (len, least) = (members.len(), count_range(kind).0 as usize);
            let spare = len.saturating_sub(least);
            if spare > 1 {
                offer(least..len);
            }
            if spare > 1 && len > FEW_ELEMENTS {
                offer(len - spare / 2..len);
                offer(0..spare / 2);
            } else if spare > 0 {
                (0..len)
                    .rev()
                    .take(FEW_ELEMENTS)
                    .for_each(|index| offer(index..index + 1));
            }
        }
        (Kind::Buffer(BufferKind::Blob { .. } | BufferKind::Text(_)), _) => {
            let (len, least) = (site.size_of(arg) as usize, site.length_range().0 as usize);
            if len > least {
                offer(least..len);
            }
            if len / 2 > least {
                offer(len / 2..len);
            }
        }
        _ => {}
    }
}
