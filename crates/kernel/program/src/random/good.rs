//! Arguments that have served a call well, for use in other programs.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use syzlang::CallId;

use super::builder::Builder;
use super::dice::Dice;
use crate::defaults::Defaults;
use crate::tree::{Arg, Call, Handle};

const KEPT_PER_CALL: usize = 4;
/// In values, a word of a buffer counting as one. With 3,000 calls, all that is kept stays under
/// 4 * 3,000 * 128 * 40 bytes = 60 MB, and is a twentieth of that in practice.
const LARGEST_KEPT: usize = 128;

/// The latest few for each call.
#[derive(Default)]
pub struct GoodArguments(FxHashMap<CallId, VecDeque<Vec<Arg>>>);

impl GoodArguments {
    pub fn keep(&mut self, call: &Call) {
        if call.has_pinned() || call.args.iter().map(values).sum::<usize>() > LARGEST_KEPT {
            return;
        }
        let kept = self.0.entry(call.id).or_default();
        kept.truncate(KEPT_PER_CALL - 1);
        kept.push_front(call.args.clone());
    }

    /// The number of calls for which any are kept.
    pub fn calls(&self) -> usize {
        self.0.len()
    }
}

impl Builder<'_> {
    /// Gives the call the values of a kept one, or of two spliced together. It keeps its own
    /// objects. Says whether any are kept.
    pub fn use_good_arguments(&mut self, call: &mut Call) -> bool {
        let Some(kept) = self.good.0.get(&call.id) else {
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

fn values(arg: &Arg) -> usize {
    1 + match arg {
        Arg::Pointer { to: inner, .. } | Arg::Union { value: inner, .. } => values(inner),
        Arg::Group(members) => members.iter().map(values).sum(),
        Arg::Data(bytes) => bytes.len() / 8,
        _ => 0,
    }
}
