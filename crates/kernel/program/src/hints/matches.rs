//! Finding operands among a call's arguments.

use std::ptr;

use rustc_hash::FxHashMap;
use syzlang::{BufferKind, Dir, IntFormat, IntValues, Kind, Target};

use super::operands::{Operand, Operands, Want, rarity};
use crate::layout::low_bits;
use crate::tree::{Arg, Call};
use crate::walk::Site;

const WIDTHS: [u32; 4] = [8, 16, 32, 64];
/// Only this much of a buffer's start is searched.
const MAX_BUFFER_BYTES: usize = 4096;
/// Numbers and offsets in buffers, in one call.
const MAX_SPOTS: usize = 8192;
/// A lone number of this rarity is as likely to be the operand as not.
const EVEN_RARITY: f32 = 5.0;

/// A number, or up to eight bytes of a buffer read as a little-endian one.
#[derive(Clone, Copy)]
pub(super) struct Spot<'a> {
    pub site: Site<'a>,
    pub position: u32,
    /// `Some` in a buffer.
    pub offset: Option<u32>,
    pub value: u64,
    bits: u32,
}

/// How the kernel may have read a spot.
#[derive(Clone, Copy)]
struct View {
    shift: u32,
    bits: u32,
    swapped: bool,
    /// A bitfield may be compared where it lies, this far up.
    lift: u32,
}

pub(super) struct Match<'a> {
    pub spot: Spot<'a>,
    view: View,
    pub operand: Operand,
    pub wants: &'a [Want],
    /// The odds that the operand came from this spot, and not from elsewhere.
    pub odds: f32,
    /// The sum of the odds of the operand's other matches.
    pub rivals: f32,
}

impl<'a> Spot<'a> {
    /// `None` in a buffer.
    pub fn described(&self) -> Option<(IntFormat, &'a IntValues)> {
        match self.site.kind() {
            Kind::Int { format, values } => Some((*format, values)),
            _ => None,
        }
    }

    /// Whether a value near a right one can be right too.
    pub fn is_quantity(&self) -> bool {
        !matches!(
            self.described(),
            Some((_, IntValues::Const(_) | IntValues::Flags { .. }))
        )
    }
}

impl View {
    fn order(self, value: u64) -> u64 {
        if self.swapped {
            value.swap_bytes() >> (64 - self.bits)
        } else {
            value
        }
    }

    fn read(self, value: u64) -> u64 {
        self.order((value >> self.shift) & low_bits(self.bits))
    }

    fn zero_extended(self, part: u64, bits: u32) -> u64 {
        (part << self.lift) & low_bits(bits)
    }

    fn sign_extended(self, part: u64, bits: u32) -> u64 {
        let spare = 64 - self.bits;
        let extended = ((part << spare).cast_signed() >> spare).cast_unsigned();
        self.zero_extended(extended, bits)
    }
}

impl Match<'_> {
    /// The bits of the spot that must change for the kernel to see `wanted`. `None` if none must,
    /// or if the spot cannot hold it.
    pub fn flip_for(&self, wanted: u64) -> Option<u64> {
        let (view, Operand { bits, value: seen }) = (self.view, self.operand);
        let old = view.read(self.spot.value);
        let new = (wanted >> view.lift) & low_bits(view.bits);
        let fits = [View::zero_extended, View::sign_extended]
            .iter()
            .any(|extend| extend(view, old, bits) == seen && extend(view, new, bits) == wanted);
        (fits && new != old).then(|| view.order(old ^ new) << view.shift)
    }
}

/// The bytes of a buffer that may be anything. File names and listed strings may not.
fn free_bytes(site: Site<'_>, bytes: &[u8]) -> usize {
    match site.kind() {
        Kind::Buffer(BufferKind::Blob { .. }) => bytes.len(),
        Kind::Buffer(BufferKind::String { values, terminated }) if values.is_empty() => {
            bytes.len().saturating_sub(usize::from(*terminated))
        }
        _ => 0,
    }
}

/// The likeliest first.
pub(super) fn find<'a>(target: &'a Target, call: &Call, operands: &'a Operands) -> Vec<Match<'a>> {
    let mut matcher = Matcher {
        operands,
        found: Vec::new(),
        spots: 0,
    };
    let mut next = 0;
    let mut lifts = FxHashMap::default();
    call.walk(target, |site, arg| {
        let position = next;
        next += 1;
        match (site.kind(), arg) {
            (Kind::Struct(_), Arg::Group(members)) => {
                site.place_members(members, |index, place| {
                    if place.shift > 0 {
                        lifts.insert(ptr::from_ref(&members[index]), u32::from(place.shift));
                    }
                });
            }
            _ if site.dir == Dir::Out => {}
            (_, Arg::Data(bytes)) => {
                matcher.buffer(site, position, &bytes[..free_bytes(site, bytes)]);
            }
            (Kind::Int { format, values }, _)
                if !matches!(values, IntValues::Proc { .. } | IntValues::Checksum { .. }) =>
            {
                let Some(value) = arg.number() else { return };
                // The kernel gets the whole register, however narrow the described type.
                let bits = if site.depth > 0 || format.big_endian {
                    format.bits.unwrap_or(8 * format.bytes).into()
                } else if target[call.id].compat {
                    32
                } else {
                    64
                };
                let spot = Spot {
                    site,
                    position,
                    offset: None,
                    value,
                    bits,
                };
                let lift = lifts.get(&ptr::from_ref(arg)).copied().unwrap_or(0);
                matcher.number(spot, *format, lift);
            }
            _ => {}
        }
    });
    let mut found = matcher.found;
    let mut totals: FxHashMap<_, f32> = FxHashMap::default();
    for one in &found {
        *totals.entry(one.operand).or_default() += one.odds;
    }
    for one in &mut found {
        one.rivals = (totals[&one.operand] - one.odds).max(0.0);
    }
    let share = |one: &Match<'_>| one.odds / (1.0 + one.odds + one.rivals);
    found.sort_by(|one, other| share(other).total_cmp(&share(one)));
    found
}

struct Matcher<'a> {
    operands: &'a Operands,
    found: Vec<Match<'a>>,
    spots: usize,
}

impl<'a> Matcher<'a> {
    fn number(&mut self, spot: Spot<'a>, format: IntFormat, lift: u32) {
        self.spots += 1;
        if self.spots > MAX_SPOTS {
            return;
        }
        let whole = View {
            shift: 0,
            bits: spot.bits,
            swapped: false,
            lift: 0,
        };
        if format.bits.is_some() {
            self.look(spot, whole, 1.0);
            // The compiler loads the field's whole unit, or starts at the byte that it needs.
            if lift > 0 {
                self.look(spot, View { lift, ..whole }, 0.5);
            }
            if lift > 8 && !lift.is_multiple_of(8) {
                let lift = lift % 8;
                self.look(spot, View { lift, ..whole }, 0.5);
            }
            return;
        }
        let swapped = if format.big_endian { 1.0 } else { 0.1 };
        for bits in WIDTHS.into_iter().filter(|bits| *bits <= spot.bits) {
            for shift in (0..spot.bits).step_by(bits as usize) {
                let view = View {
                    shift,
                    bits,
                    ..whole
                };
                // An upper part that is only the zeros or the sign of the rest tells nothing.
                if shift > 0 && rarity(view.read(spot.value), bits) == 0 {
                    continue;
                }
                let weight = if shift == 0 { 1.0 } else { 0.1 };
                self.look_both_ways(spot, view, weight, swapped);
            }
        }
    }

    fn buffer(&mut self, site: Site<'a>, position: u32, bytes: &[u8]) {
        let room = MAX_SPOTS.saturating_sub(self.spots);
        let offsets = bytes.len().min(MAX_BUFFER_BYTES).min(room);
        self.spots += offsets;
        for offset in 0..offsets {
            let window = &bytes[offset..bytes.len().min(offset + 8)];
            let mut padded = [0; 8];
            padded[..window.len()].copy_from_slice(window);
            let spot = Spot {
                site,
                position,
                offset: Some(offset as u32),
                value: u64::from_le_bytes(padded),
                bits: 8 << window.len().ilog2(),
            };
            for bits in WIDTHS.into_iter().filter(|bits| *bits <= spot.bits) {
                let view = View {
                    shift: 0,
                    bits,
                    swapped: false,
                    lift: 0,
                };
                // Every offset is another chance of a false match, and fields are mostly aligned.
                let aligned = offset.is_multiple_of(bits as usize / 8);
                let weight = if aligned { 1.0 } else { 0.25 } / offsets as f32;
                self.look_both_ways(spot, view, weight, 0.5);
            }
        }
    }

    fn look_both_ways(&mut self, spot: Spot<'a>, mut view: View, weight: f32, swapped: f32) {
        self.look(spot, view, weight);
        if view.bits > 8 {
            view.swapped = true;
            self.look(spot, view, weight * swapped);
        }
    }

    fn look(&mut self, spot: Spot<'a>, view: View, weight: f32) {
        let part = view.read(spot.value);
        for bits in WIDTHS {
            if bits < view.bits + view.lift {
                continue;
            }
            let (plain, signed) = (
                view.zero_extended(part, bits),
                view.sign_extended(part, bits),
            );
            let widest = bits.min(spot.bits);
            for value in std::iter::once(plain).chain((signed != plain).then_some(signed)) {
                let narrow = view.bits < widest;
                // Where more of the spot matches, it would be wrong to change only this part.
                if narrow && view.shift == 0 && (spot.value ^ value) & low_bits(widest) == 0 {
                    continue;
                }
                let operand = Operand { bits, value };
                let Some(wants) = self.operands.wants(operand) else {
                    continue;
                };
                let surplus_bits = rarity(part, view.bits) as f32 - EVEN_RARITY;
                self.found.push(Match {
                    spot,
                    view,
                    operand,
                    wants,
                    odds: surplus_bits.exp2() * weight * if narrow { 0.2 } else { 1.0 },
                    rivals: 0.0,
                });
            }
        }
    }
}
