//! Changing one argument of a call.

use syzlang::{BufferKind, Dir, IntValues, Kind, Target};

use super::builder::{Builder, Draft};
use super::dice::Dice;
use super::{bytes, code, disk, ints};
use crate::layout::low_bits;
use crate::tree::{Arg, Call, Handle, count_range};
use crate::walk::Site;

/// Draws that land on the old value are tried again this often, unless each inflates an image.
const TRIES: usize = 6;

/// How often a free number takes a neighbour's value: an empty range, or a copy onto itself, is
/// an edge that two independent draws seldom hit.
const NEIGHBOUR_PERCENT: usize = 15;

/// Says whether the argument is a free number, and now another one.
fn copy_number(site: Site<'_>, arg: &mut Arg, number: u64) -> bool {
    let (Kind::Int { format, values }, Arg::Int(old)) = (site.kind(), arg) else {
        return false;
    };
    let number = number & low_bits(ints::width(*format));
    matches!(values, IntValues::Any) && std::mem::replace(old, number) != number
}

/// How much there is to explore in an argument itself, its members aside.
fn promise(site: Site<'_>, arg: &Arg) -> f64 {
    let choices = |count: usize| (count as f64).log2();
    let output = site.dir == Dir::Out;
    match (site.kind(), arg) {
        (Kind::Int { .. } | Kind::Resource { .. }, _) if output => 0.0,
        (Kind::Int { format, values }, _) => match values {
            IntValues::Const(_) | IntValues::Checksum { .. } => 0.0,
            IntValues::Length { .. } => 0.6,
            IntValues::Proc { .. } => 0.7,
            IntValues::Any => 1.0 + f64::from(ints::width(*format).min(32)) / 24.0,
            IntValues::Range { min, max, .. } => {
                0.3 + 0.6 * choices(max.wrapping_sub(*min).min(31) as usize + 1)
            }
            IntValues::Flags { values, bitmask } => {
                0.5 + choices(values.len()) * if *bitmask { 1.1 } else { 0.9 }
            }
        },
        (Kind::Resource { .. }, _) => 1.2,
        (_, Arg::Address(_)) => 2.0,
        (Kind::Vma { .. }, _) => 2.5,
        (Kind::Pointer { .. }, _) if site.ty.optional => 0.6,
        (Kind::Pointer { .. }, _) => 0.2,
        (Kind::Buffer(_), _) if site.ty.size == Some(0) => 0.0,
        (Kind::Buffer(_), _) if output => f64::from(site.ty.size.is_none()),
        (Kind::Buffer(BufferKind::String { values, .. }), _) if !values.is_empty() => {
            choices(values.len())
        }
        (Kind::Buffer(BufferKind::Blob { .. }), Arg::Data(bytes)) => {
            1.0 + 0.4 * choices(bytes.len().clamp(4, 256))
        }
        (Kind::Buffer(BufferKind::Glob(glob)), _) => choices(glob.paths().len().min(32)),
        (Kind::Buffer(BufferKind::Text(_) | BufferKind::Image), _) => 4.0,
        (Kind::Buffer(_), _) => 1.5,
        (Kind::Array { .. }, _) if site.fixed_count().is_some() => 0.0,
        (Kind::Array { .. }, _) if output => 0.8,
        (Kind::Array { .. }, _) => 3.0,
        (Kind::Union(_) | Kind::Struct(_), _) if output => 0.0,
        (Kind::Union(_), _) if site.ty.is_conditional_field() => 0.0,
        (Kind::Union(options), _) => 1.5 * choices(options.len()),
        (Kind::Struct(_), _) => 0.3,
    }
}

/// The promise of each of a call's arguments, in the order of a walk.
pub(super) fn promises(target: &Target, call: &Call) -> Vec<f64> {
    let mut all = Vec::with_capacity(32);
    call.walk(target, |site, arg| all.push(promise(site, arg)));
    all
}

impl<'a> Builder<'a> {
    /// Changes an argument of a call that is to follow those in the builder.
    pub fn change_argument(&mut self, call: &mut Call) -> bool {
        let promises = promises(self.target, call);
        let Some(position) = self.rng.weighted(promises.iter().copied().enumerate()) else {
            return false;
        };
        self.draft = Draft {
            stray: 2,
            zeros: 20,
            ..Draft::default()
        };
        if let Some(changed) = self.change_by_lesson(call) {
            return changed;
        }
        let neighbour = (self.rng.percent(NEIGHBOUR_PERCENT))
            .then(|| self.neighbouring_number(call, position))
            .flatten();
        let (mut changed, mut reshaped) = (false, false);
        call.change_at(self.target, position, |site, arg| {
            let old_size = site.size_of(arg);
            let tries = match site.kind() {
                Kind::Buffer(BufferKind::Image) => 1,
                _ => TRIES,
            };
            changed = neighbour.is_some_and(|number| copy_number(site, arg, number))
                || (0..tries).any(|_| self.change(site, arg).is_some());
            // A length that is wrong on purpose stays wrong, unless what it measures changes.
            reshaped = site.size_of(arg) != old_size
                || !matches!(
                    arg,
                    Arg::Int(_) | Arg::Resource { .. } | Arg::Data(_) | Arg::Space(_)
                );
        });
        if changed && (self.settle(call) || reshaped) {
            call.update_lengths(self.target);
        }
        changed
    }

    /// The value of an integer near this position in a walk of the call.
    fn neighbouring_number(&mut self, call: &Call, position: usize) -> Option<u64> {
        let (mut near, mut at) = (Vec::new(), 0usize);
        call.walk(self.target, |_, arg| {
            if let (&Arg::Int(number), distance @ 1..=4) = (arg, at.abs_diff(position)) {
                near.push((number, 1.0 / distance as f64));
            }
            at += 1;
        });
        self.rng.weighted(near.into_iter())
    }

    /// `None` if the argument is as it was.
    fn change(&mut self, site: Site<'a>, arg: &mut Arg) -> Option<()> {
        let new = match (site.kind(), &mut *arg) {
            (Kind::Int { format, values }, Arg::Int(old)) => {
                Arg::Int(ints::changed(self.rng, *old, values, ints::width(*format)))
            }
            (Kind::Resource { id, .. }, Arg::Resource { value, defines }) => {
                if let Handle::Result { var, .. } = value {
                    self.draft.used.push(*var);
                }
                let odd = self.rng.percent(20);
                let value = if odd {
                    self.odd_handle(*id)
                } else {
                    self.handle(site, *id)
                };
                Arg::Resource {
                    value,
                    defines: *defines,
                }
            }
            (_, Arg::Address(_)) => self.good_address(site),
            (_, Arg::Area(_)) if self.rng.percent(90) => self.good_address(site),
            (_, Arg::Pointer { .. }) if site.ty.optional && self.rng.percent(80) => Arg::NULL,
            (_, Arg::Pointer { .. } | Arg::Area(_)) => self.bad_address(),
            (Kind::Buffer(BufferKind::Blob { .. }), Arg::Data(old)) if self.rng.percent(88) => {
                let mut new = old.clone();
                bytes::mutate(self.rng, &mut new, site.length_range());
                Arg::Data(new)
            }
            (Kind::Buffer(BufferKind::Text(machine)), Arg::Data(old)) if self.rng.percent(88) => {
                let mut new = old.clone();
                code::mutate(self.rng, &mut new, *machine);
                Arg::Data(new)
            }
            (Kind::Buffer(BufferKind::Image), Arg::Data(old)) => {
                Arg::Data(disk::mutated(self.rng, old)?)
            }
            (Kind::Array { .. }, Arg::Group(members)) => return self.change_array(site, members),
            _ => self.value(site)?,
        };
        (new != *arg).then(|| *arg = new)
    }

    fn change_array(&mut self, site: Site<'a>, members: &mut Vec<Arg>) -> Option<()> {
        let (min, max) = count_range(site.kind());
        let len = members.len();
        let spare = max.saturating_sub(len as u64);
        let (one, other) = (self.rng.index(len), self.rng.index(len));
        match self.rng.index(100) {
            0..50 if spare > 0 => {
                let at = if self.rng.percent(60) { len } else { one };
                members.insert(at, self.value(site.child(0))?);
            }
            // Copies are the cheap way to the counts at which the kernel leaves its fast paths.
            50..62 if spare > 0 && len > 0 => {
                let mut copy = members[one].clone();
                copy.forget_definitions();
                let mut values = 0;
                site.child(0).walk(&copy, &mut |site, arg| {
                    values += 1 + if let Arg::Data(_) = arg {
                        site.size_of(arg)
                    } else {
                        0
                    };
                });
                let count = self.rng.pick(&[1, 1, 1, 1, 2, 4, 8, 32]).min(spare);
                self.draft.budget.spend(values * count)?;
                members.extend(std::iter::repeat_n(copy, count as usize));
            }
            62..88 if len as u64 > min => drop(members.remove(one)),
            88..93 if len as u64 > min => members.truncate(one.max(min as usize)),
            93.. if members.get(one) != members.get(other) => members.swap(one, other),
            _ => return None,
        }
        Some(())
    }
}
