//! Mutations of whole messages. Each says whether it changed anything.

use mutation::length;
use rand::RngExt;

use crate::model::{MAX_DATA, MAX_STEPS};
use crate::{Message, Patch, Step};

/// Repeating adds no more bytes than this, or else one copy.
const REPEATED_BYTES: usize = 16 << 10;

/// One of the steps that deliver bytes, by its index.
pub(super) fn delivering<'a>(
    steps: &'a [Step],
    message: &'a Message,
    rng: &mut impl RngExt,
) -> Option<(usize, &'a [u8])> {
    let indexed = steps.iter().enumerate();
    let mut all = indexed.filter_map(|(index, step)| Some((index, step.bytes(message)?)));
    let count = all.clone().count();
    all.nth(rng.random_range(0..count.max(1)))
}

/// Takes out one step, which drops the message if it is the only one.
pub(super) fn drop_step(steps: &mut Vec<Step>, rng: &mut impl RngExt) -> bool {
    let any = !steps.is_empty();
    if any {
        steps.remove(rng.random_range(0..steps.len()));
    }
    any
}

pub(super) fn repeat(steps: &mut Vec<Step>, message: &Message, rng: &mut impl RngExt) -> bool {
    let Some((at, bytes)) = delivering(steps, message, rng) else {
        return false;
    };
    let times = length(REPEATED_BYTES / bytes.len().max(1), rng).min(length(MAX_STEPS, rng));
    let times = times.min(MAX_STEPS.saturating_sub(steps.len()));
    let copies = std::iter::repeat_n(steps[at].clone(), times);
    steps.splice(at..at, copies);
    times > 0
}

/// Lets other bytes arrive before, after or in place of the message's own.
pub(super) fn add(steps: &mut Vec<Step>, other: &[u8], rng: &mut impl RngExt) -> bool {
    if steps.len() >= MAX_STEPS || !(1..=MAX_DATA).contains(&other.len()) {
        return false;
    }
    let new = Step::Data(other.to_vec());
    match rng.random_range(0..3) {
        0 => steps.insert(0, new),
        1 => steps.push(new),
        _ => *steps = vec![new],
    }
    true
}

/// Lets each of two messages arrive in the other's place.
pub(super) fn swap(patch: &mut Patch, first: &Message, second: &Message) -> bool {
    let portable = |message: &Message| -> Vec<Step> {
        let steps = patch.steps(message.number).unwrap_or(&[Step::Recorded]);
        let spelled = |step: &Step| match step {
            Step::Recorded => Step::Data(message.bytes.clone()),
            other => other.clone(),
        };
        steps.iter().map(spelled).collect()
    };
    if first.bytes.len().max(second.bytes.len()) > MAX_DATA {
        return false;
    }
    let (of_first, of_second) = (portable(first), portable(second));
    let changed = of_first != of_second;
    patch.edit(first, |steps| *steps = of_second);
    patch.edit(second, |steps| *steps = of_first);
    changed
}

/// Drops all of these messages, as when a peer hangs up or a file is cut off.
pub(super) fn drop_all<'a>(patch: &mut Patch, messages: impl Iterator<Item = &'a Message>) -> bool {
    let dropped = messages.map(|message| !patch.edit(message, std::mem::take).is_empty());
    dropped.filter(|changed| *changed).count() > 0
}
