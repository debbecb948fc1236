//! Short transfers and failing calls. Each mutation says whether it changed anything.

use mutation::length;
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::order::delivering;
use crate::model::MAX_STEPS;
use crate::{Message, Step};

pub(super) fn fail(steps: &mut Vec<Step>, message: &Message, rng: &mut impl RngExt) -> bool {
    if steps.len() >= MAX_STEPS {
        return false;
    }
    let Some(&error) = message.errors().choose(rng) else {
        return false;
    };
    let at = rng.random_range(0..steps.len().max(1));
    // After a short transfer, it fails in the middle of the message.
    steps.insert(at, Step::Error(error));
    true
}

/// Splits a message once, or lets it trickle.
pub(super) fn cut_short(steps: &mut Vec<Step>, message: &Message, rng: &mut impl RngExt) -> bool {
    let Some((at, bytes)) = delivering(steps, message, rng) else {
        return false;
    };
    let earlier = steps[..at].iter().rev().map_while(|step| match step {
        Step::Short(most) => Some(*most as usize),
        Step::Error(_) => Some(0),
        Step::Data(_) | Step::Recorded => None,
    });
    // The most that can move while something is left.
    let most = bytes.len().saturating_sub(earlier.sum::<usize>() + 1);
    let most = most.min(u32::MAX as usize);
    if most == 0 || steps.len() >= MAX_STEPS {
        return false;
    }
    let (size, times) = match rng.random_range(0..8) {
        0 => (length(most.min(4), rng), length(MAX_STEPS, rng)),
        1 | 2 => (most + 1 - length(most, rng), 1),
        3 | 4 => (length(most, rng), 1),
        _ => (rng.random_range(1..=most), 1),
    };
    let times = times.min(most / size).min(MAX_STEPS - steps.len());
    steps.splice(at..at, std::iter::repeat_n(Step::Short(size as u32), times));
    true
}
