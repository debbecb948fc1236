//! How much a new value is worth trying, given what the descriptions say.

use rustc_hash::FxHashMap;
use syzlang::{IntValues, Target};

use super::commands;
use super::matches::{Match, Spot};
use super::operands::Want;
use crate::layout::low_bits;
use crate::tree::Call;

/// Option numbers are small, so their value says little. That a switch has a case for the very
/// number that was passed says as much as four more bits would.
const SWITCH_ODDS: f32 = 16.0;
/// Mutation soon tries every value of a range up to this size.
const SMALL_RANGE: u64 = 32;
const KERNEL_ADDRESSES: std::ops::Range<u64> = 0xffff_8000_0000_0000..0xffff_ffff_ff00_0000;

pub(super) struct Appraiser<'a> {
    target: &'a Target,
    call: &'a Call,
    /// What [`commands::named_elsewhere`] gives, by the argument's position.
    named: FxHashMap<u32, FxHashMap<u32, f32>>,
}

impl<'a> Appraiser<'a> {
    pub fn new(target: &'a Target, call: &'a Call) -> Self {
        Self {
            target,
            call,
            named: FxHashMap::default(),
        }
    }

    pub fn confidence(&mut self, found: &Match<'_>, want: &Want, flip: u64) -> f32 {
        let spot = &found.spot;
        let selects = want.switch_taken && !spot.is_quantity() && spot.site.depth == 0;
        let odds = found.odds * if selects { SWITCH_ODDS } else { 1.0 };
        // A variable may hold something else in the next run, and an address surely will.
        let steady = if want.constant {
            1.0
        } else if KERNEL_ADDRESSES.contains(&want.value) {
            0.05
        } else {
            0.6
        };
        odds / (1.0 + odds + found.rivals) * steady * self.worth(spot, want, spot.value ^ flip)
    }

    fn worth(&mut self, spot: &Spot<'_>, want: &Want, new: u64) -> f32 {
        let Some((format, values)) = spot.described() else {
            return 1.0;
        };
        let mask = low_bits(format.bits.unwrap_or(8 * format.bytes).into());
        match values {
            IntValues::Any | IntValues::Proc { .. } => 1.0,
            IntValues::Length { .. } => 0.5,
            IntValues::Checksum { .. } => 0.0,
            IntValues::Range { min, max, .. } => {
                let span = max.wrapping_sub(*min) & mask;
                if new.wrapping_sub(*min) & mask > span {
                    0.6
                } else if span < SMALL_RANGE {
                    0.3
                } else {
                    1.0
                }
            }
            IntValues::Flags { values, .. } if values.iter().any(|v| (v ^ new) & mask == 0) => 0.2,
            // Commands are compared with constants, so a match with a variable is chance.
            IntValues::Const(_) if !want.constant => 0.0,
            // A constant in a struct is mostly its type or size, which must stay right.
            IntValues::Const(_) if spot.site.depth > 0 => 0.5,
            IntValues::Flags { .. } if spot.site.depth > 0 => 1.0,
            IntValues::Const(_) | IntValues::Flags { .. } => {
                let (target, call) = (self.target, self.call);
                let named = self.named.entry(spot.position);
                let named =
                    named.or_insert_with(|| commands::named_elsewhere(target, call, spot.position));
                named.get(&(new as u32)).copied().unwrap_or(1.0)
            }
        }
    }
}
