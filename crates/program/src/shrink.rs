//! Smaller versions of a program. Pointers keep their addresses.

use std::ops::Range;

use syzlang::{BufferKind, Kind, Target};

use crate::tree::{Arg, Program, count_range};
use crate::walk::Site;

/// Longer arrays lose halves rather than single elements, since each try costs a run.
const FEW_ELEMENTS: usize = 8;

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
        let mut cuts = Vec::new();
        for (index, call) in self.calls.iter().enumerate() {
            if target[call.id].attributes.no_minimize {
                continue;
            }
            let mut position = 0;
            call.walk(target, |site, arg| {
                each_cut(site, arg, |cut| cuts.push((index, position, cut)));
                position += 1;
            });
        }
        let (index, position, cut) = cuts.into_iter().nth(step)?;
        let mut program = self.clone();
        program.calls[index].change_at(target, position, |_, arg| match arg {
            Arg::Group(members) => drop(members.drain(cut.clone())),
            Arg::Data(bytes) => bytes.truncate(cut.start),
            Arg::Space(length) => *length = cut.start as u64,
            _ => *arg = Arg::NULL,
        });
        program.calls[index].update_lengths(target);
        program.forget_lost_results(target);
        Some(program)
    }

    fn forget_lost_results(&mut self, target: &Target) {
        self.mend_uses(target, |_, _| None);
        self.renumber();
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
