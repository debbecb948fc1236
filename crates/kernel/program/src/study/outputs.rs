//! Finding the values that a command writes or returns, and that may be handles: those that
//! differ each time, or look like no count.

use std::sync::Arc;

use syzlang::Target;

use super::bench::Bench;
use super::{Asked, Outcome, Step};
use crate::learned::row::read;
use crate::learned::{Role, Source, Span};
use crate::tree::{Arg, Call};

const REPEATS: usize = 3;
const LEAST_TOKEN: u64 = 1 << 16;
const MOST_PER_COMMAND: usize = 5;
const MOST_PER_DEVICE: usize = 24;
/// The first three are the standard ones, and the device takes one.
const NEW_DESCRIPTORS: std::ops::Range<u64> = 4..256;

pub(super) struct Output {
    pub source: Source,
    pub bench: Arc<Bench>,
    /// One for each time in a row that the bench's call succeeded.
    pub values: Vec<u64>,
}

impl Step<'_> {
    pub(super) fn look_for_outputs(&mut self, bench: &Arc<Bench>) {
        self.ask(bench, vec![bench.call.clone(); REPEATS], Asked::Outputs);
    }

    pub(super) fn take_outputs(
        &mut self,
        bench: &Arc<Bench>,
        lesson: usize,
        calls: &[Call],
        outcomes: &[Outcome<'_>],
    ) {
        let made = Vec::from_iter(calls.iter().zip(outcomes).take_while(|it| it.1.succeeded()));
        let written = |span: &Span| {
            let each = made
                .iter()
                .map(|(call, it)| watched(self.target, call, it, span));
            let values: Vec<u64> = each.collect::<Option<_>>()?;
            may_be_handles(span.number(&bench.row), &values).then_some(values)
        };
        let returned = Vec::from_iter(made.iter().filter_map(|it| it.1.result));
        let mut found =
            Vec::from_iter(may_be_handles(Some(0), &returned).then_some((None, returned)));
        let known = &self.lessons[lesson];
        for span in known
            .spans(&bench.row)
            .into_iter()
            .filter(|it| it.bytes > 1)
        {
            let Some(values) = written(&span).filter(|_| !known.role(&span).is_pointer()) else {
                continue;
            };
            // An untyped word may be half of a handle, or hold a narrow one.
            let part = |offset, bytes| Span::new(&span.pointers, offset, bytes);
            let mut spans = vec![span.clone()];
            if span.bytes == 4 && span.offset % 8 == 4 {
                spans.push(part(span.offset - 4, 8));
            }
            if span.bytes == 4
                && values
                    .iter()
                    .all(|it| it % LEAST_TOKEN == values[0] % LEAST_TOKEN)
            {
                spans.push(part(span.offset + 2, 2));
            }
            found.extend(
                spans
                    .into_iter()
                    .filter_map(|it| Some((written(&it)?, it)))
                    .map(|it| (Some(it.1), it.0)),
            );
        }
        found.sort_by_key(|(_, values)| !differ(values));
        for (span, values) in found.into_iter().take(MOST_PER_COMMAND) {
            self.add_output(Output {
                source: Source { lesson, span },
                bench: Arc::clone(bench),
                values,
            });
        }
    }

    fn add_output(&mut self, output: Output) {
        let (bench, source) = (Arc::clone(&output.bench), output.source.clone());
        let is_typed = |span| matches!(self.lessons[source.lesson].role(span), Role::Resource(_));
        if output.values.iter().all(|it| NEW_DESCRIPTORS.contains(it))
            && !source.span.as_ref().is_some_and(is_typed)
        {
            self.look_for_commands_on(&bench, &source);
        }
        let outputs = &mut self.learner.outputs;
        if let Some(old) = outputs.iter_mut().find(|it| it.source == source) {
            if output.values.len() > old.values.len() {
                *old = output;
            }
            return;
        }
        if outputs
            .iter()
            .filter(|it| it.bench.device == bench.device)
            .count()
            == MOST_PER_DEVICE
        {
            return;
        }
        outputs.push(output);
        let index = outputs.len() - 1;
        let benches = self.learner.progress.iter();
        let benches = benches
            .flat_map(|(&lesson, it)| it.benches.iter().map(move |it| (lesson, Arc::clone(it))));
        for (lesson, bench) in Vec::from_iter(benches) {
            self.offer(&bench, lesson, index);
        }
    }
}

fn differ(values: &[u64]) -> bool {
    values.iter().any(|&it| it != values[0])
}

/// `given` is what the call had there, if that is known.
fn may_be_handles(given: Option<u64>, values: &[u64]) -> bool {
    let Some(&first) = values.first() else {
        return false;
    };
    // A command that succeeds only once has probably made something.
    let is_telling = first >= LEAST_TOKEN || values.len() == 1;
    differ(values) || is_telling && given.is_some_and(|given| given != first)
}

/// What the call left in `span`.
fn watched(target: &Target, call: &Call, outcome: &Outcome<'_>, span: &Span) -> Option<u64> {
    let places = call.places(target);
    let start = |at: usize| match places[at].arg {
        Arg::Pointer { offset, .. } => Some(*offset),
        _ => None,
    };
    let mut pointer = (0..places.len()).find(|&at| start(at).is_some())?;
    let first = start(pointer)?;
    for &offset in span.pointers.get(1..)? {
        let place = (Some(pointer), u64::from(offset));
        let is_there = |&at: &usize| (places[at].pointer, places[at].offset) == place;
        pointer = (0..places.len())
            .filter(is_there)
            .find(|&at| start(at).is_some())?;
    }
    let offset = start(pointer)?.checked_sub(first)? + span.offset;
    read(outcome.watched, offset, span.bytes)
}
