//! Where each of a call's values lies in memory.

use syzlang::Target;

use crate::tree::{Arg, Call};
use crate::walk::Site;

/// Other values are named by their position in a walk of the call.
#[derive(Clone, Copy)]
pub(crate) struct Placed<'a> {
    pub site: Site<'a>,
    pub arg: &'a Arg,
    /// The value that holds it or points to it.
    pub parent: Option<usize>,
    /// Which field, option, element or argument it is.
    pub index: usize,
    /// The pointer to the memory that it lies in. `None` in a register.
    pub pointer: Option<usize>,
    /// From where that points.
    pub offset: u64,
}

impl Call {
    /// In the order of a walk.
    pub(crate) fn places<'a>(&'a self, target: &'a Target) -> Vec<Placed<'a>> {
        let mut all = Vec::with_capacity(32);
        for (index, (site, arg)) in self.arguments(target).enumerate() {
            let argument = Placed {
                site,
                arg,
                parent: None,
                index,
                pointer: None,
                offset: 0,
            };
            add(argument, &mut all);
        }
        all
    }
}

fn add<'a>(it: Placed<'a>, all: &mut Vec<Placed<'a>>) {
    let parent = Some(all.len());
    all.push(it);
    let member = |index: usize, arg: &'a Arg, offset: u64| Placed {
        site: it.site.child(index),
        arg,
        parent,
        index,
        offset: it.offset + offset,
        ..it
    };
    match it.arg {
        Arg::Pointer { to, squashed, .. } => {
            let pointee = Placed {
                site: it.site.pointee(*squashed),
                arg: to,
                parent,
                index: 0,
                pointer: parent,
                offset: 0,
            };
            add(pointee, all);
        }
        Arg::Union { option, value } => add(member(*option, value, 0), all),
        Arg::Group(members) => {
            it.site.place_members(members, |index, place| {
                add(member(index, &members[index], place.offset), all);
            });
        }
        _ => {}
    }
}

/// The positions from `position` outwards.
pub(crate) fn outwards<'p>(
    places: &'p [Placed<'_>],
    position: usize,
) -> impl Iterator<Item = usize> + 'p {
    std::iter::successors(Some(position), |&at| places[at].parent)
}
