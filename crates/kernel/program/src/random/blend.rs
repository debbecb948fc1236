//! Giving a new call the values of arguments that have served it well.

use super::builder::Builder;
use super::dice::Dice;
use crate::defaults::Defaults;
use crate::tree::{Arg, Call, Handle};

impl Builder<'_> {
    /// Gives the call the values of a kept one, or of two spliced together. It keeps its own
    /// objects. Says whether any are kept.
    pub fn use_good_arguments(&mut self, call: &mut Call) -> bool {
        let Some(kept) = self.good.of(call.id) else {
            return false;
        };
        let (one, other) = (self.rng.index(kept.len()), self.rng.index(kept.len()));
        self.blend_all(&mut call.args, &kept[one], 90);
        if other != one {
            self.blend_all(&mut call.args, &kept[other], 35);
        }
        call.settle_with(self.target, Defaults::Plain);
        call.update_lengths(self.target);
        true
    }

    fn blend_all(&mut self, own: &mut [Arg], kept: &[Arg], percent: usize) {
        for (own, kept) in own.iter_mut().zip(kept) {
            self.blend(own, kept, percent);
        }
    }

    fn blend(&mut self, own: &mut Arg, kept: &Arg, percent: usize) {
        if stands_alone(own) && stands_alone(kept) && self.rng.percent(percent) {
            return own.clone_from(kept);
        }
        match (own, kept) {
            (
                Arg::Pointer {
                    to: own, squashed, ..
                },
                Arg::Pointer {
                    to: kept,
                    squashed: same,
                    ..
                },
            ) if squashed == same => {
                self.blend(own, kept, percent);
            }
            (Arg::Group(own), Arg::Group(kept)) => self.blend_all(own, kept, percent),
            (
                Arg::Union { option, value: own },
                Arg::Union {
                    option: same,
                    value: kept,
                },
            ) if option == same => self.blend(own, kept, percent),
            _ => {}
        }
    }
}

/// Whether it means the same in any program.
fn stands_alone(arg: &Arg) -> bool {
    match arg {
        Arg::Pointer { to: inner, .. } | Arg::Union { value: inner, .. } => stands_alone(inner),
        Arg::Group(members) => members.iter().all(stands_alone),
        Arg::Resource { value, defines } => matches!(value, Handle::Plain(_)) && defines.is_none(),
        _ => matches!(
            arg,
            Arg::Int(_) | Arg::Address(_) | Arg::Data(_) | Arg::Space(_)
        ),
    }
}
