//! Chooses the values of an integer from what the code does with it.

use crate::flow::Facts;
use crate::model::Values;

/// Sizes and offsets up to this fit most objects that a short program has made.
pub const SMALL: i64 = 64;
/// Keys that programs choose must often be the same in two calls.
const KEYS: i64 = 3;
/// Stand for all the values that the code does not single out.
const USUAL: [i64; 7] = [1, 2, 3, 8, 16, SMALL, 4096];

pub fn set(numbers: impl IntoIterator<Item = i64>, bytes: u8) -> Values {
    let mask = u64::MAX >> (64 - u32::from(bytes.clamp(1, 8)) * 8);
    let mut all = Vec::from_iter(numbers.into_iter().map(|it| it as u64 & mask));
    all.sort_unstable();
    all.dedup();
    match all[..] {
        [] => Values::Any,
        [only] => Values::Constant(only),
        _ => Values::Set(all),
    }
}

pub fn flags(mask: u64, bytes: u8) -> Values {
    let bits = (0..64).map(|at| (mask & 1 << at) as i64);
    set(bits.chain([0]), bytes)
}

/// The part of a range that an integer of this size can hold.
pub fn range(min: i64, max: i64, bytes: u8) -> Values {
    let bits = u32::from(bytes.clamp(1, 8)) * 8;
    let largest = (u64::MAX >> (64 - bits)).min(i64::MAX as u64) as i64;
    match (min.max(i64::MIN >> (64 - bits)), max.min(largest)) {
        (min, max) if min > max => Values::Any,
        (0, max) if max == largest => Values::Any,
        (min, max) if min == max => set([min], bytes),
        (min, max) => Values::Range(min, max),
    }
}

pub fn keys(bytes: u8) -> Values {
    range(0, KEYS, bytes)
}

pub fn choose(facts: &Facts<'_>, bytes: u8) -> Values {
    let min = facts.min.unwrap_or(0);
    let has_other_uses = facts.selects
        || facts.is_small
        || facts.is_key
        || facts.bits != 0
        || facts.max.is_some()
        || !facts.values.is_empty();
    let compared = facts.values.iter().copied().chain(facts.exact);
    let step = facts.step.unwrap_or(1);
    let within = |numbers: Vec<i64>| {
        let allowed = min..=facts.max.unwrap_or(i64::MAX);
        let last = facts
            .max
            .map(|it| it / step * step)
            .filter(|it| !facts.is_power_of_two || it.count_ones() == 1);
        set(
            numbers
                .into_iter()
                .filter(|it| allowed.contains(it))
                .chain(last),
            bytes,
        )
    };
    match (facts.exact, facts.max) {
        (Some(exact), _) if !has_other_uses && (exact != 0 || !facts.is_kept) => {
            set([exact], bytes)
        }
        _ if facts.selects && facts.values.len() > if facts.is_small { 3 } else { 1 } => {
            set(compared, bytes)
        }
        _ if facts.is_power_of_two => within((0..=16).map(|it| 1 << it).collect()),
        _ if step > 1 => {
            let first = min.saturating_add(step - 1) / step;
            within(
                [0, 1, 2, 3, 4, 8, 16]
                    .map(|it| first.saturating_add(it).saturating_mul(step))
                    .into(),
            )
        }
        _ if facts.bits != 0 && facts.max.is_none() && !facts.is_small && !facts.is_key => {
            flags(facts.bits, bytes)
        }
        (_, Some(max)) if facts.is_key && max.saturating_sub(min) > 2 * KEYS => {
            set((min..=min + KEYS).chain([max]), bytes)
        }
        (_, Some(max)) => range(min, max, bytes),
        // The lowest keys often stand for all entries, or for the next one.
        _ if facts.is_key => range(
            if min <= KEYS { 0 } else { min },
            min.saturating_add(KEYS),
            bytes,
        ),
        _ if min > 1 => range(min, min.saturating_mul(2).saturating_add(SMALL), bytes),
        _ if facts.values.iter().any(|it| !(-1..=1).contains(it)) => {
            set(compared.chain([min]).chain(USUAL), bytes)
        }

        _ => Values::Any,
    }
}
