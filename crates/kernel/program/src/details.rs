//! What a program says beyond its calls and their links, and the program without some of that.
//!
//! Unlike the steps of [`Program::simplified`], any set of details can go at once.

use syzlang::{BufferKind, Dir, IntValues, Kind, Target};

use crate::defaults::Defaults;
use crate::tree::{Arg, Program, Removal, count_range};
use crate::walk::Site;

enum Detail {
    /// A property of the call, and how to take it away.
    Property(Removal),
    Entry32,
    /// The value at this position of a walk is not the plainest.
    Value(usize),
    /// The array at this position could do without this element.
    Element(usize, usize),
}

impl Program {
    /// How many details it has: properties, numbers that are not zero, optional pointers, bytes,
    /// and spare elements.
    pub fn details(&self, target: &Target) -> usize {
        self.each_detail(target).len()
    }

    /// The program with only the details that `keeps` wants. Right lengths stay right, and wrong
    /// ones stay as they are.
    pub fn with_details(&self, target: &Target, keeps: impl Fn(usize) -> bool) -> Self {
        let (mut program, mut widened) = (self.clone(), Vec::new());
        (program.calls.iter_mut()).for_each(|call| call.forget_right_lengths(target));
        let details = self.each_detail(target).into_iter().enumerate();
        // Backwards, so that no edit moves the positions of those still to come.
        for (_, (index, detail)) in details.rev().filter(|(number, _)| !keeps(*number)) {
            let call = &mut program.calls[index];
            match detail {
                Detail::Property(remove) => remove(&mut call.properties),
                Detail::Entry32 => widened.push(index),
                Detail::Value(at) => call.change_at(target, at, |site, arg| {
                    if let Some(plain) = plainest(site, arg) {
                        *arg = plain;
                    }
                }),
                Detail::Element(at, element) => call.change_at(target, at, |site, arg| {
                    if let Arg::Group(members) = arg
                        && members.len() as u64 > count_range(site.kind()).0
                    {
                        members.remove(element);
                    }
                }),
            }
        }
        (program.calls.iter_mut()).for_each(|call| call.fill_pending_lengths(target));
        program.forget_lost_results(target);
        let program = widened.into_iter().fold(program, |program, index| {
            (program.through_64_bit_entry(target, index)).unwrap_or(program)
        });
        program.settled(target)
    }

    /// Each with the index of its call, in the order of a walk.
    fn each_detail(&self, target: &Target) -> Vec<(usize, Detail)> {
        let mut details = Vec::new();
        for (index, call) in self.calls.iter().enumerate() {
            let mut offer = |detail| details.push((index, detail));
            (call.properties.removals()).for_each(|remove| offer(Detail::Property(remove)));
            if target[call.id].attributes.no_minimize {
                continue;
            }
            if target[call.id].compat {
                offer(Detail::Entry32);
            }
            let mut position = 0;
            call.walk(target, |site, arg| {
                if let (kind @ Kind::Array { .. }, Arg::Group(members)) = (site.kind(), arg) {
                    if members.len() as u64 > count_range(kind).0 {
                        (0..members.len()).for_each(|it| offer(Detail::Element(position, it)));
                    }
                } else if plainest(site, arg).is_some_and(|plain| plain != *arg) {
                    offer(Detail::Value(position));
                }
                position += 1;
            });
        }
        details
    }
}

/// `None` for a value that says nothing of its own, such as a constant, a length or a name.
fn plainest(site: Site<'_>, arg: &Arg) -> Option<Arg> {
    match (site.kind(), arg) {
        (_, Arg::Threaded { .. }) => {
            let mut plain = arg.clone();
            plain.unthread(site);
            Some(plain)
        }
        (_, Arg::Pointer { .. }) if site.ty.optional => Some(Arg::NULL),
        (Kind::Int { values, .. }, Arg::Int(_) | Arg::Pinned(_)) if site.dir != Dir::Out => {
            match values {
                IntValues::Length { .. } | IntValues::Proc { .. } => None,
                _ => Some(Defaults::Omitted.int(values)),
            }
        }
        (Kind::Buffer(BufferKind::Blob { .. } | BufferKind::Text(_)), Arg::Data(bytes)) => {
            let least = site.length_range().0.min(bytes.len() as u64);
            Some(Arg::Data(vec![0; least as usize]))
        }
        _ => None,
    }
}
