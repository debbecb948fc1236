//! Smaller versions of a program. Pointers keep their addresses, unless their values grow.

use std::ops::Range;

use syzlang::{BufferKind, Kind, Target};

use crate::tree::{Arg, Manner, Program, count_range};
use crate::walk::Site;

/// Longer arrays lose halves rather than single elements, since each try costs a run.
const FEW_ELEMENTS: usize = 8;

/// A way to simplify one call. Arguments go by their position in a walk.
enum Edit {
    Manner(Manner),
    Whole(Program),
    Unthread(usize),
    Cut(usize, Range<usize>),
}

impl Program {
    /// Users of the call's results get default values.
    pub fn without_call(&self, target: &Target, index: usize) -> Self {
        let others = self.calls.iter().enumerate().filter(|(at, _)| *at != index);
        let mut program = Self {
            calls: others.map(|(_, call)| call.clone()).collect(),
        };
        program.forget_lost_results(target);
        program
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
            plainer_manners(call.manner).for_each(|manner| offer(Edit::Manner(manner)));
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
            Edit::Manner(manner) => call.manner = manner,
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
    fn through_64_bit_entry(&self, target: &Target, index: usize) -> Option<Self> {
        let twin = Some(&self.calls[index]).filter(|call| target[call.id].compat)?;
        let mut program = self.clone();
        program.calls[index] = twin.through_twin(target)?;
        program.forget_lost_results(target);
        program.place_remaining(target);
        program.first_excess(target).is_none().then_some(program)
    }

    fn forget_lost_results(&mut self, target: &Target) {
        self.mend_uses(target, |_, _| None);
        self.renumber();
    }
}

/// The manner without each of its properties in turn.
fn plainer_manners(manner: Manner) -> impl Iterator<Item = Manner> {
    let mut all = [manner; 4];
    all[0].fail_nth = 0;
    all[1].concurrent = false;
    all[2].rerun = 0;
    all[3].remote = false;
    all.into_iter().filter(move |plainer| *plainer != manner)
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
        (Kind::Buffer(BufferKind::Blob { .. }), _) => {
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
