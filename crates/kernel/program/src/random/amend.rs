//! Changing a netlink request in the way that its rejection suggests.

use syzlang::{IntValues, Kind};

use super::Maker;
use super::builder::{Builder, Draft};
use super::dice::Dice;
use crate::attributes::{attribute_at, can_have_type, is_attribute};
use crate::places::{Placed, outwards};
use crate::replies::Rejection;
use crate::tree::{Arg, Call, Program, count_range};
use crate::walk::Site;

/// For the calls that make what a new attribute names.
const ROOM: usize = 4;
/// How many types may wrap an attribute. It ends the search in a recursive type.
const DEEPEST_WRAPPING: usize = 6;

impl Maker<'_> {
    /// The program up to call `index`, in which the missing attribute is added, or the bad one
    /// is made anew or dropped. `None` if its description allows no such change.
    pub fn amend_request(
        &mut self,
        program: &Program,
        index: usize,
        rejection: &Rejection,
    ) -> Option<Program> {
        let mut builder = Builder::over(self, program);
        let old = builder.rewind(index).swap_remove(0);
        builder.room = ROOM;
        builder.draft = Draft {
            zeros: 30,
            ..Draft::default()
        };
        let mut new = builder.amended(&old, rejection).filter(|new| *new != old)?;
        builder.settle(&mut new);
        new.update_lengths(builder.target);
        builder.calls.push(new);
        let planned = builder.calls.len();
        Some(builder.into_program()).filter(|it| it.calls.len() == planned)
    }
}

impl<'a> Builder<'a> {
    fn amended(&mut self, call: &Call, rejection: &Rejection) -> Option<Call> {
        let places = call.places(self.target);
        let messages = rejection.messages(&places);
        let message = *messages.get(self.rng.index(messages.len()))?;
        let mut new = call.clone();
        if let Some(wanted) = rejection.missing_type {
            let holder = match rejection.missing_nest {
                Some(offset) => attribute_at(&places, message, offset)?,
                None => message,
            };
            let gaps = gaps(&places, holder, wanted);
            let gap = *gaps.get(self.rng.index(gaps.len()))?;
            new.change_at(self.target, gap, |site, arg| {
                self.fill_gap(site, arg, wanted)
            });
            return Some(new);
        }
        let bad = attribute_at(&places, message, rejection.bad_offset?)?;
        let mut inside = outwards(&places, bad).take_while(|&at| at != message);
        let optional =
            inside.find(|&at| places[at].parent.is_some_and(|it| is_choice(&places[it])));
        match optional
            .filter(|_| self.rng.percent(40))
            .map(|at| places[at])
        {
            Some(Placed { parent, index, .. }) => {
                new.change_at(self.target, parent?, |site, arg| match arg {
                    Arg::Group(members) => drop(members.remove(index)),
                    _ => self.make_anew(site, arg),
                });
            }
            None => new.change_at(self.target, bad, |site, arg| self.make_anew(site, arg)),
        }
        Some(new)
    }

    fn make_anew(&mut self, site: Site<'a>, arg: &mut Arg) {
        if let Some(new) = self.value(site) {
            *arg = new;
        }
    }

    /// `arg` is one of the [`gaps`].
    fn fill_gap(&mut self, site: Site<'a>, arg: &mut Arg, wanted: u16) {
        match arg {
            Arg::Group(members) => members.extend(self.holding(site.child(0), wanted, 1)),
            _ => {
                if let Some(new) = self.holding(site, wanted, 0) {
                    *arg = new;
                }
            }
        }
    }

    /// A value that is or holds an attribute of the wanted type.
    fn holding(&mut self, site: Site<'a>, wanted: u16, depth: usize) -> Option<Arg> {
        let mut value = self.value(site)?;
        let ways = Vec::from_iter(ways_to(site, wanted, depth));
        let way = ways.get(self.rng.index(ways.len())).copied();
        match (&mut value, way) {
            (Arg::Group(fields), _) if is_attribute(site) => {
                let is_fixed = matches!(
                    site.child(1).kind(),
                    Kind::Int {
                        values: IntValues::Const(_),
                        ..
                    }
                );
                if !is_fixed {
                    fields[1] = Arg::Int(wanted.into());
                }
            }
            (Arg::Group(members), Some(way)) => {
                let member = self.holding(site.child(way), wanted, depth + 1)?;
                match members.get_mut(way) {
                    Some(old) => *old = member,
                    None => members.push(member),
                }
            }
            (Arg::Union { .. }, Some(way)) => {
                value = Arg::union(way, self.holding(site.child(way), wanted, depth + 1)?);
            }
            _ => return None,
        }
        Some(value)
    }
}

/// Whether it can do without a member that it has.
fn is_choice(it: &Placed<'_>) -> bool {
    match (it.site.kind(), it.arg) {
        (kind @ Kind::Array { .. }, Arg::Group(members)) => {
            members.len() as u64 > count_range(kind).0
        }
        // A union in an array goes with the attribute in it.
        (Kind::Union(options), _) => {
            (options.iter()).any(|option| it.site.target[option.ty].size == Some(0))
        }
        _ => false,
    }
}

/// The members through which a value can hold an attribute of the wanted type.
fn ways_to(site: Site<'_>, wanted: u16, depth: usize) -> impl Iterator<Item = usize> {
    let members = match site.kind() {
        _ if depth > DEEPEST_WRAPPING || is_attribute(site) => 0,
        Kind::Array { .. } => 1,
        _ => site.fields().len(),
    };
    (0..members).filter(move |&index| {
        site.fields().get(index).is_none_or(|field| field.usable)
            && can_hold(site.child(index), wanted, depth + 1)
    })
}

fn can_hold(site: Site<'_>, wanted: u16, depth: usize) -> bool {
    if is_attribute(site) {
        return can_have_type(site, wanted);
    }
    ways_to(site, wanted, depth).next().is_some()
}

/// The positions where a message or a nest can take the wanted attribute: arrays with room and
/// unions with nothing chosen, or failing those, unions that would lose what they hold.
fn gaps(places: &[Placed<'_>], holder: usize, wanted: u16) -> Vec<usize> {
    let is_directly_inside = |at: usize| {
        let mut around = outwards(places, at).skip(1);
        around.find(|&it| it == holder || is_attribute(places[it].site)) == Some(holder)
    };
    let (mut free, mut taken) = (Vec::new(), Vec::new());
    for (at, it) in places.iter().enumerate().skip(holder + 1) {
        let list = match (it.site.kind(), it.arg) {
            (kind @ Kind::Array { .. }, Arg::Group(members))
                if (members.len() as u64) < count_range(kind).1 =>
            {
                &mut free
            }
            (_, Arg::Union { .. }) if it.site.size_of(it.arg) == 0 => &mut free,
            (_, Arg::Union { .. }) => &mut taken,
            _ => continue,
        };
        if is_directly_inside(at) && can_hold(it.site, wanted, 0) {
            list.push(at);
        }
    }
    if free.is_empty() { taken } else { free }
}
